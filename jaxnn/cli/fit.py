"""`jaxnn fit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from typer import Argument, Option

from jaxnn import Data, Fit, Layer, io, metrics
from jaxnn.cli import options
from jaxnn.cli.terminal import save_figures, say, show_table

if TYPE_CHECKING:
    from jaxnn.tables.dataset import Schema

_MOST_CLASSES_SHOWN = 20
_MOST_INPUTS_SHOWN = 200
_FIGURES = ("cost", "confusion", "predictions", "coefficients")  # All that any model has.


def fit(
    table: Annotated[
        Path, Argument(help="CSV or similar text, .gz, .parquet, .xlsx, or - for a pipe.")
    ],
    model: Annotated[
        Literal["linear", "logistic", "mlp", "uesmann", "blending", "hinput"] | None,
        Option(help="By default a linear or logistic regression, or uesmann with --modulator."),
    ] = None,
    hidden: options.Hidden = None,
    activation: Annotated[str | None, Option(help="relu, tanh, sigmoid, gelu and others.")] = None,
    l2: Annotated[
        float | None, Option("--l2", help="The penalty on weights. By default none.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Passes over the rows, for a network.")] = None,
    rate: Annotated[float | None, Option(help="The starting learning rate, for a network.")] = None,
    batch_size: options.BatchSize = None,
    balanced: Annotated[
        bool, Option("--balanced", help="Weight the rows so that all classes count equally.")
    ] = False,
    holdout: Annotated[float, Option(help="The share of rows kept back for scoring.")] = 0.2,
    seed: Annotated[
        int, Option(min=0, help="Picks the held-out rows and the starting weights.")
    ] = 0,
    out: options.Out = options.OUT,
    *,
    columns: options.Columns,
    modulator: Annotated[str | None, options.column(help="The column that holds h.")] = None,
    reading: options.DialectOptions,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it with figures."""
    from jaxnn.tables import modelling

    task = {"linear": "regression", "logistic": "classification"}.get(model or "")
    dataset = columns.of(table, reading, task=task, modulator=modulator, holdout=holdout, seed=seed)
    schema = dataset.schema
    if schema.classes:
        say(f"Task: classification of {schema.target}, {len(schema.classes)} classes (see --task).")
    else:
        say(f"Task: regression of {schema.target} (see --task).")
    held = 0 if dataset.test is None else len(dataset.test.x)
    say(
        f"Rows: {len(dataset.train.x):,} for training, {held:,} held out.",
        f"Inputs: {len(schema.inputs):,}, from {len(schema.columns):,} columns.",
        *dataset.notes,
    )

    out.mkdir(parents=True, exist_ok=True)
    sizes = None if hidden is None else options.layer_sizes(hidden)
    chosen = modelling.choose_model(schema, model, hidden=sizes, activation=activation)
    training = {"epochs": epochs, "learning_rate": rate, "batch_size": batch_size}
    result, notes = modelling.fit_dataset(dataset, chosen, l2, balanced, seed, **training)
    result = replace(result, problem=replace(result.problem, columns=tuple(schema.inputs)))
    _remove_earlier_figures(out)
    io.save(result, out / "model.safetensors", notes=schema.to_notes())
    say(*notes, f"Model: {type(chosen).__name__}, {result.status} after {result.steps:,} steps.")

    scores, baseline = modelling.scores(result, dataset)
    rows = ((name, *(f"{value:.4g}" for value in pair)) for name, pair in scores.items())
    title = "held-out score" if held else "training score"
    show_table((title, "model", f"baseline ({baseline})"), rows)
    _show_details(result, schema, dataset.scored)
    may_balance = schema.classes and not balanced
    if may_balance and scores["balanced accuracy"][0] < scores["accuracy"][0] - 0.2:
        say("The rarer classes are mostly missed; --balanced gives them equal weight.")
    paths = save_figures(modelling.figures(result, dataset), out)
    say(f"Wrote model.safetensors, {', '.join(path.name for path in paths)} to {out}")


def _remove_earlier_figures(out: Path) -> None:
    """They show the model that is about to be replaced."""
    if (out / "model.safetensors").exists():
        for name in _FIGURES:
            (out / f"{name}.png").unlink(missing_ok=True)


def _show_details(result: Fit, schema: "Schema", scored: Data) -> None:
    classes = schema.classes or ()
    if len(classes) > _MOST_CLASSES_SHOWN:
        return
    if isinstance(result.params, Layer) and len(schema.inputs) <= _MOST_INPUTS_SHOWN:
        titles = classes or ["value"]
        if len(classes) == 2:
            titles = [f"log-odds of {classes[1]}"]
        names = ["(intercept)", *schema.inputs]
        columns = np.char.mod("%.6g", np.column_stack([result.params.bias, result.params.weight]))
        show_table(("coefficient", *titles), zip(names, *columns, strict=True))
    if classes:
        counts = metrics.confusion(scored.y, result.predict(scored.x, scored.h), len(classes))
        show_table(("actual ↓  predicted →", *classes), zip(classes, *counts.T, strict=True))
