"""`jaxnn trials`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import jaxnn as jn
from jaxnn.cli import options
from jaxnn.cli.terminal import say
from jaxnn.datasets import BOOLEAN_FUNCTIONS
from jaxnn.models import MODULATED
from jaxnn.population.trials import TrialReport, Try, ValidatedTry, in_words, plain_backprop


def trials(
    problem: Annotated[
        str, Argument(help="A Boolean function (xor), a pairing (xor:and), or a table.")
    ] = "xor",
    goal: Annotated[int | None, Option(help="Stop after this many successes.")] = None,
    max_tries: Annotated[
        int | None, Option(help="By default 100, or all the listed seeds.")
    ] = None,
    seeds: Annotated[str | None, Option(help="Seeds to try in turn, such as 7,11,13.")] = None,
    tolerance: Annotated[float, Option(help="Succeed once every output is this close.")] = 0.1,
    mean_tolerance: Annotated[
        float | None, Option(help="Or once the mean error is this small.")
    ] = None,
    iterations: Annotated[int, Option(help="The most passes over the rows.")] = 1000,
    init_range: Annotated[float, Option(help="Weights start within ± this.")] = 1.0,
    hidden: options.Hidden = "2",
    kind: Annotated[options.Modulated, Option(help="The network for a pairing.")] = "uesmann",
    rate: Annotated[float, Option(help="The learning rate.")] = 0.5,
    momentum: Annotated[float, Option(help="0 for plain descent.")] = 0.9,
    batch_size: options.BatchSize = None,
    status_every: Annotated[
        int | None, Option(help="Show each try's status every so many iterations.")
    ] = None,
    average: Annotated[
        bool, Option("--average", help="Also score the networks' averaged outputs.")
    ] = False,
    save: Annotated[
        Literal["last", "best"] | None,
        Option(help="Save each network's last weights, or its best."),
    ] = None,
    validation: Annotated[
        float | None,
        Option(help="The share of rows held out, to score each try and pick its best."),
    ] = None,
    show: Annotated[
        bool, Option("--show", help="Show the report saved in --out, and train nothing.")
    ] = False,
    out: options.Out = options.OUT,
    *,
    columns: options.Columns,
    reading: options.DialectOptions,
) -> None:
    """Train from one seed after another, and report how often and how fast it succeeds."""
    if show:
        say(TrialReport.load(out))
        return
    recipe = replace(
        plain_backprop(rate, momentum),
        batch_size=batch_size,
        validation=validation,
        keep=save or "last",
    )
    sizes, notes = options.layer_sizes(hidden), None
    if columns.target is None and not Path(problem).is_file():
        model, data = _built_in(problem, kind, sizes)
    else:
        dataset = columns.of(Path(problem), reading, holdout=0)
        say(*dataset.notes)
        model, data = jn.MLP(sizes, "sigmoid", dataset.schema.output), dataset.named_train
        recipe, notes = replace(recipe, scale=True), dataset.schema.to_notes()

    result = jn.trials(
        model,
        data,
        recipe=recipe,
        goal=goal,
        max_tries=max_tries,
        seeds=None if seeds is None else options.whole_numbers("--seeds", seeds, example="7,11,13"),
        tolerance=tolerance,
        mean_tolerance=mean_tolerance,
        iterations=iterations,
        init_range=init_range,
        status_every=status_every,
    )
    result.save(out, networks=save is not None, notes=notes)
    if status_every is not None:
        for index in range(len(result.runs)):
            for now in result.status(index):
                say(_status_line(now))
    say(result)
    if average and validation is None:
        say(f"averaged outputs: {in_words(*result.averaged())}")
    elif average:
        say(f"held-out rows, averaged outputs: {in_words(*result.averaged(held_out=True))}")
        say(f"training rows, averaged outputs: {in_words(*result.averaged())}")
    say(f"Saved the report{' and the networks' if save else ''} in {out}")


def _status_line(now: Try) -> str:
    line = f"seed {now.seed}, iteration {now.iterations}: {in_words(now.percent_right, now.error)}"
    if isinstance(now, ValidatedTry):
        line += f"; held out: {in_words(now.held_out_percent_right, now.held_out_error)}"
    return line


def _built_in(problem: str, kind: str, hidden: tuple[int, ...]) -> tuple[jn.Model, jn.Data]:
    names = problem.lower().split(":")
    if len(names) > 2 or not set(names) <= set(BOOLEAN_FUNCTIONS):
        raise ValueError(
            f"{problem!r} is neither a file nor a built-in problem: use one of "
            f"{', '.join(BOOLEAN_FUNCTIONS)}, or a pairing such as xor:and"
        )
    if len(names) == 2:
        return MODULATED[kind](hidden), jn.datasets.boolean_pairing(*names)
    return jn.MLP(hidden, "sigmoid", "sigmoid"), jn.datasets.boolean(names[0])
