"""Repeated trials towards a goal, after Donald Tveter's Backprop."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn import require
from jaxnn.costs import CostLike, targets_like
from jaxnn.data import Data, as_arrays
from jaxnn.io.saving import save
from jaxnn.models import Model, Network, Params, outputs_of
from jaxnn.population.fitting import MAX_MEMBERS, fit_many
from jaxnn.runtime.atomic import PathLike, write_atomically
from jaxnn.shapes import Matrix, PerMember
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import Optimizer
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Status
from jaxnn.training.recipe.stopping import MaxError, MeanError, StopRule
from jaxnn.training.recipe.watch import Watch
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import GROUP, Population
from jaxnn.training.results.summary import Summary, summarise

_REPORT_VERSION = 2  # Version 1 is the same without held-out figures.
_REPORT_NAME = "report.json"
_STATUS = ("status", "held-out status")  # The names of their watches.


@dataclass(frozen=True)
class Try:
    """One network's line in the report, measured on its training rows.

    Attributes:
        seed, iterations, success: Its seed, its passes over the rows, and whether it succeeded.
        percent_right: Of the rows. One is right if all its outputs are within the tolerance.
        error: The mean absolute error.
    """

    seed: int
    iterations: int
    percent_right: float
    error: float
    success: bool


@dataclass(frozen=True)
class ValidatedTry(Try):
    """A `Try` under a recipe with validation, with the same two figures for the held-out rows."""

    held_out_percent_right: float
    held_out_error: float


@dataclass(frozen=True)
class TrialReport:
    """The `tries` in order, each a `Try`. Printing it gives their lines and their statistics."""

    tries: tuple[Try, ...]
    seconds: float

    def summary(self) -> Summary:
        """The success rate and the iterations to succeed, as a `Summary`."""
        success = np.array([each.success for each in self.tries])
        return summarise(success, np.array([each.iterations for each in self.tries]), self.seconds)

    def __str__(self) -> str:
        lines = [f"{'try':>5} {'seed':>10} {'iterations':>10} {'right':>8} {'error':>9}"]
        held_out = []
        for number, each in enumerate(self.tries, 1):
            line = f"{number:>5} {each.seed:>10} {each.iterations:>10} "
            line += f"{each.percent_right:>7.2f}% {each.error:>9.5f}"
            if isinstance(each, ValidatedTry):
                held_out.append((each.held_out_percent_right, each.held_out_error))
                line += f" {each.held_out_percent_right:>14.2f}% {each.held_out_error:>15.5f}"
            lines.append(f"{line}  {'success' if each.success else 'failure'}")
        lines += ["", str(self.summary())]
        if held_out:
            lines[0] += f" {'held-out right':>15} {'held-out error':>15}"
            lines.append(f"held-out rows, mean of the tries: {in_words(*np.mean(held_out, 0))}")
        return "\n".join(lines)

    @classmethod
    def load(cls, folder: PathLike) -> TrialReport:
        """The report that `Trials.save` left in `folder`."""
        path = Path(folder) / _REPORT_NAME
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] not in (1, _REPORT_VERSION):
                raise ValueError(f"its format version is {stored['format_version']}")
            kind = ValidatedTry if "held_out_error" in stored["tries"][0] else Try
            report = cls(tuple(kind(**each) for each in stored["tries"]), stored["seconds"])
            str(report)  # Printing reads every field.
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"{path} is not a trials report that this jaxnn reads: {error}"
            ) from None
        return report


@dataclass(frozen=True, eq=False)
class Trials:
    """What `trials` returns. Printing it gives its report.

    Attributes:
        report: A `TrialReport`.
        runs: The networks, as a `Population`. `runs.ensemble()` averages their outputs.
    """

    report: TrialReport
    runs: Population
    data: Data
    tolerance: float

    def __str__(self) -> str:
        return str(self.report)

    def averaged(self, *, held_out: bool = False) -> tuple[float, float]:
        """The percent right and the error of the networks' averaged outputs.

        They are for the training rows, or with `held_out` for the recipe's validation rows.
        """
        train, *held = _rows_of(self.runs[0], self.data)
        if held_out and not held:
            raise ValueError("held_out=True needs trials whose recipe has validation")
        rows = held if held_out else [train]
        right, error = _figures(self.runs.ensemble().predict, rows, self.tolerance)[:, 0]
        return float(right), float(error)

    def status(self, index: int, every: int | None = None) -> Iterator[Try]:
        """How try `index` stood after each `every` iterations; by default, `status_every`.

        At any other interval than one that was recorded, that seed is trained again.
        """
        fit: Fit = self.runs[index]
        recorded = fit.problem.watches[_STATUS[0]].every if fit.problem.watches else None
        every = require.count("the status interval", recorded if every is None else every)
        if recorded is None or every % recorded:
            again = replace(fit.recipe, steps=fit.steps, epochs=None, stop=None)
            watch = _status_watches(again, self.tolerance, every)
            arguments = (fit.model, self.data, fit.cost_function, again)
            fit = fit_many(*arguments, seeds=[fit.seed], watch=watch, progress=False)[0]
        iterations = fit.watched[_STATUS[0]].steps / fit.problem.steps_per_epoch
        figures = np.concatenate([own.values for own in fit.watched.values()], axis=1)
        for done, own in zip(iterations.tolist(), figures.tolist(), strict=True):
            if 0 < done < self.report.tries[index].iterations and done % every == 0:
                yield _try(fit.seed, int(done), False, own)

    def save(self, folder: PathLike, *, networks: bool = False, notes: Any = None) -> None:
        """Write the report and, if asked, each network as `network-1.safetensors` and so on."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        if networks:
            for number, fit in enumerate(self.runs, 1):
                save(_unwatched(fit), Path(folder) / f"network-{number}.safetensors", notes=notes)
        stored = {"format_version": _REPORT_VERSION, **asdict(self.report)}
        write_atomically(Path(folder) / _REPORT_NAME, json.dumps(stored, indent=1).encode())


def trials(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    *,
    goal: int | None = None,
    max_tries: int | None = None,
    seeds: Iterable[int] | None = None,
    tolerance: float = 0.1,
    mean_tolerance: float | None = None,
    iterations: int | None = None,
    init_range: float | None = None,
    status_every: int | None = None,
    progress: bool | None = None,
) -> Trials:
    """Train from one seed after another until `goal` networks succeed or the tries are spent.

    The seeds run side by side, and the result is cut off where trying them in turn would stop.
    It gives `Trials`, which prints as a table of the tries and their statistics.

    Args:
        recipe: By default, full-batch descent at rate 0.5 with momentum 0.9, in float64 so that
            a replay agrees to the iteration. The tolerances are added to its stop rules. With
            validation, each try is also scored on the held-out rows.
        goal: The successes to stop at. By default all tries are made.
        max_tries: By default 100, or as many as `seeds` lists.
        seeds: By default 0, 1, 2 and so on.
        tolerance: A network succeeds once every output on every row is this close.
        mean_tolerance: It also succeeds once its mean absolute error is this small.
        iterations: The most passes over the rows. By default the recipe's, or 1000.
        init_range: Weights start uniform in ± this, in place of the network's own range.
        status_every: Record how each try stands every so many iterations, for `Trials.status`.

    >>> net = jn.MLP((4,), "sigmoid", "sigmoid")
    >>> result = jn.trials(net, jn.datasets.boolean("or"), goal=3)
    >>> [(each.seed, each.percent_right) for each in result.report.tries]
    [(0, 100.0), (1, 100.0), (2, 100.0)]
    """
    goal = None if goal is None else require.count("goal", goal)
    if max_tries is None:
        max_tries = 100 if seeds is None else MAX_MEMBERS
    max_tries = require.count("max_tries", max_tries, most=MAX_MEMBERS)
    if init_range is not None:
        require.instance("a model with init_range", model, Network)
        model = replace(model, init_range=init_range)  # type: ignore[type-var]
    recipe = _with_goal(recipe or plain_backprop(), tolerance, mean_tolerance, iterations)

    watch = None if status_every is None else _status_watches(recipe, tolerance, status_every)

    waiting = itertools.islice(itertools.count() if seeds is None else seeds, max_tries)
    batches: list[Population] = []
    size = max_tries if goal is None else 2 * goal
    while goal is None or sum(_met(batch).sum() for batch in batches) < goal:
        next_seeds = list(itertools.islice(waiting, size))
        if batches and not next_seeds:
            break
        batches.append(
            fit_many(model, data, cost, recipe, seeds=next_seeds, watch=watch, progress=progress)
        )
        if len(batches) >= 4:  # A new size compiles again, so change it seldom.
            size *= 2
    runs = _chained(batches)
    seconds = sum(batch.summary().seconds for batch in batches)
    if goal is not None:
        runs = runs[: int(np.searchsorted(np.cumsum(_met(runs)), goal)) + 1]

    rows = _rows_of(runs[0], data)
    step = max((1 << 22) // max(part.y.size for part in rows), 1)
    parts = (runs[at : at + step] for at in range(0, len(runs), step))
    figures = np.concatenate([_figures(part.predict, rows, tolerance) for part in parts], axis=1)
    columns = (runs.seeds, np.ceil(runs.epochs).astype(int), _met(runs), figures.T)
    tries = tuple(map(_try, *(column.tolist() for column in columns), strict=True))
    return Trials(TrialReport(tries, seconds), runs, data, tolerance)


def in_words(percent_right: float, error: float) -> str:
    return f"{percent_right:.2f}% right, error {error:.5f}"


def plain_backprop(learning_rate: float = 0.5, momentum: float = 0.9) -> Recipe:
    """The default recipe of `trials`."""
    optimizer = Optimizer(optax.sgd, learning_rate=learning_rate, momentum=momentum)
    return Recipe(optimizer, epochs=1000, dtype="float64")


def _with_goal(
    recipe: Recipe, tolerance: float, mean_tolerance: float | None, iterations: int | None
) -> Recipe:
    require.instance("recipe", recipe, Recipe)
    rules: list[StopRule] = [MaxError(tolerance)]
    if mean_tolerance is not None:
        rules.append(MeanError(mean_tolerance))
    recipe = replace(recipe, stop=(*rules, *recipe.rules))
    if iterations is None:
        return recipe
    return replace(recipe, steps=None, epochs=require.count("iterations", iterations))


def _status_watches(recipe: Recipe, tolerance: float, every: int) -> dict[str, Watch]:
    def figures(params: Params, model: Model, data: Data) -> jax.Array:
        outputs = outputs_of(model, params, data.x, data.h)
        errors = jnp.abs(outputs - targets_like(outputs, data.y, model))
        return _right_and_error(errors, data.weight, tolerance)

    every = require.count("the status interval", every)
    rows = (None,) if recipe.validation is None else (None, "validation")
    return {
        name: Watch(figures, own, every, "epochs") for name, own in zip(_STATUS, rows, strict=False)
    }


def _right_and_error(errors: Any, weight: Any, tolerance: float) -> Any:
    """`(2, ...)` from absolute errors `(..., rows, outputs)`, in NumPy or in JAX as they come."""
    xp = errors.__array_namespace__()
    weight = xp.ones(errors.shape[-2], errors.dtype) if weight is None else weight
    is_counted = (weight > 0).astype(errors.dtype)
    right = (errors <= tolerance).all(axis=-1) @ is_counted / is_counted.sum()
    return xp.stack([100 * right, errors.mean(axis=-1) @ weight / weight.sum()])


def _unwatched(fit: Fit) -> Fit:
    """So that whoever resumes it is not asked for the status lines' function."""
    problem = replace(fit.problem, watches={}, layouts=())
    return Fit(
        problem, fit.seed, fit.outcome._replace(watched=[], last_watched=[], kept_watched=[])
    )


def _met(runs: Population) -> PerMember:
    return runs.status == Status.target_met


def _chained(batches: list[Population]) -> Population:
    """Populations of one problem, end to end."""
    members = [batch.members + np.eye(4, dtype=int)[GROUP] * at for at, batch in enumerate(batches)]
    groups = tuple(batch.groups[0] for batch in batches)
    return replace(batches[0], members=np.concatenate(members), groups=groups)


def _rows_of(fit: Fit, data: Data) -> list[Data]:
    """The training rows, and then any held-out rows."""
    rows = prepare(fit.model, data, fit.cost_function, fit.recipe, earlier=fit.problem).rows
    return [_scorable(part, fit.problem) for part in (rows.train, rows.held) if part]


def _scorable(rows: Data, problem: Problem) -> Data:
    """The rows that count, with one column of y per output."""
    n_outputs, row = problem.n_outputs, problem.row_shape or (problem.n_inputs,)
    rows = replace(rows, x=rows.x.reshape(len(rows.x), *row))
    if rows.weight is not None:
        rows = rows.take(rows.weight > 0)
    if rows.y.shape[1] != n_outputs:
        rows = replace(rows, y=rows.y == np.arange(n_outputs))
    return as_arrays(rows)


def _figures(predict: Callable[..., np.ndarray], parts: list[Data], tolerance: float) -> Matrix:
    """Percent right and error on each part in turn, `(2 × parts, networks)`."""
    figures = []
    for rows in parts:
        outputs = predict(rows.x, rows.h).reshape(-1, *rows.y.shape)
        with np.errstate(over="ignore", invalid="ignore"):  # A diverged network's outputs.
            errors = np.abs(outputs - rows.y, dtype=np.float64)
            figures.append(_right_and_error(errors, rows.weight, tolerance))
    return np.concatenate(figures)


def _try(seed: int, iterations: int, success: bool, figures: list[float]) -> Try:
    right, error, *held_out = figures
    kind = ValidatedTry if held_out else Try
    return kind(seed, iterations, right, error, success, *held_out)
