"""`jaxnn fit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from jaxnn import Data, Fit, Inference, Layer, io, metrics
from jaxnn.cli import options
from jaxnn.cli.terminal import save_figures, say, show_table, spreadsheet_text
from jaxnn.models import Linear
from jaxnn.runtime.atomic import write_atomically

if TYPE_CHECKING:
    from jaxnn.tables.dataset import Schema

_MOST_CLASSES_SHOWN = 20
_MOST_COEFFICIENTS_SHOWN = 200
_COEFFICIENTS = "coefficients.csv"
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
    robust: Annotated[
        bool, Option("--robust", help="Standard errors that allow for unequal variances (HC0).")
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
    if robust and not isinstance(chosen, Linear):
        raise ValueError("--robust is for the standard errors of a regression")
    training = {"epochs": epochs, "learning_rate": rate, "batch_size": batch_size}
    result, notes = modelling.fit_dataset(dataset, chosen, l2, balanced, seed, **training)
    result = replace(result, problem=replace(result.problem, columns=tuple(schema.inputs)))
    _remove_earlier_results(out)
    io.save(result, out / "model.safetensors", notes=schema.to_notes())
    say(*notes, f"Model: {type(chosen).__name__}, {result.status} after {result.steps:,} steps.")

    scores, baseline = modelling.scores(result, dataset)
    rows = ((name, *(f"{value:.4g}" for value in pair)) for name, pair in scores.items())
    title = "held-out score" if held else "training score"
    show_table((title, "model", f"baseline ({baseline})"), rows)
    written = ["model.safetensors"]
    if isinstance(result.params, Layer):
        coefficients = modelling.coefficients(result, dataset, balanced, robust)
        _show_coefficients(coefficients, schema)
        _write_coefficients(coefficients, out / _COEFFICIENTS)
        written.append(_COEFFICIENTS)
    _show_confusion(result, schema, dataset.scored)
    may_balance = schema.classes and not balanced
    if may_balance and scores["balanced accuracy"][0] < scores["accuracy"][0] - 0.2:
        say("The rarer classes are mostly missed; --balanced gives them equal weight.")
    written += [path.name for path in save_figures(modelling.figures(result, dataset), out)]
    say(f"Wrote {', '.join(written)} to {out}")


def _remove_earlier_results(out: Path) -> None:
    """They show the model that is about to be replaced."""
    if (out / "model.safetensors").exists():
        for name in (*(f"{figure}.png" for figure in _FIGURES), _COEFFICIENTS):
            (out / name).unlink(missing_ok=True)


def _show_coefficients(table: Inference, schema: "Schema") -> None:
    classes = schema.classes or ()
    if len(table.terms) > _MOST_COEFFICIENTS_SHOWN:
        say(f"The {len(table.terms):,} coefficients are in {_COEFFICIENTS}.")
    else:
        header, rows = table.cells()
        names = ["class", "coefficient"] if table.outputs else ["coefficient"]
        show_table([*names, *header[len(names) :]], rows, left=len(names))
    if classes:
        which = classes[1] if len(classes) == 2 else "each class"
        say(f"The coefficients are log-odds of {which} against {classes[0]}.")
    if references := [column.reference for column in schema.columns if column.categories]:
        say(f"Reference categories: {', '.join(references)}.")
    say(*table.footer())


def _write_coefficients(table: Inference, path: Path) -> None:
    frame = table.to_frame().assign(note=table.reasons).reset_index()
    frame = frame.rename(columns={"output": "class"})
    for name in {"class", "term"} & set(frame):
        frame[name] = frame[name].map(spreadsheet_text)
    write_atomically(path, frame.to_csv(index=False).encode())


def _show_confusion(result: Fit, schema: "Schema", scored: Data) -> None:
    if (classes := schema.classes) and len(classes) <= _MOST_CLASSES_SHOWN:
        counts = metrics.confusion(scored.y, result.predict(scored.x, scored.h), len(classes))
        show_table(("actual ↓  predicted →", *classes), zip(classes, *counts.T, strict=True))
