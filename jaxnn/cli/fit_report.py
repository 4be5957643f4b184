"""What `jaxnn fit` prints."""

import math
from typing import TYPE_CHECKING

from jaxnn.cli.terminal import say, show_table
from jaxnn.wording import counted, plain_number

if TYPE_CHECKING:
    from jaxnn import Inference
    from jaxnn.tables.dataset import Dataset
    from jaxnn.tables.report import Report
    from jaxnn.tables.schema import Schema

COEFFICIENTS = "coefficients.csv"
_IN_TARGETS_UNITS = ("RMSE", "mean absolute error")
_MOST_CLASSES, _MOST_COEFFICIENTS, _MOST_COLUMNS = 20, 200, 15


def show_dataset(dataset: "Dataset", with_inputs: bool) -> None:
    schema, held = dataset.schema, len(dataset.held_out.y) if dataset.held_out else 0
    if schema.classes:
        say(f"Task: classification of {schema.target}, {len(schema.classes)} classes (see --task).")
    else:
        say(f"Task: regression of {schema.target} (see --task).")
    columns = counted(len(schema.columns), "column")
    say(
        f"Rows: {len(dataset.training.y):,} for training, {held:,} held out.",
        f"Inputs: {len(schema.inputs):,}, from {columns}."
        if with_inputs
        else f"Inputs: {columns}.",
        *dataset.notes,
    )


def show_scores(report: "Report", is_balanced: bool) -> None:
    classes, scores = report.model.schema.classes, report.scores
    say(f"Model: {report.description}")
    baseline = f"baseline ({'commonest class' if classes else 'the mean'})"
    titles = {"regression": "regression alone", "baseline": baseline}
    show_table(
        [f"{report.rows_name} score", *(titles.get(name, name) for name in scores)],
        (
            [name, *(_figure(name, own[name]) for own in scores.values())]
            for name in scores["model"]
        ),
    )
    if own := report.intervals:
        say(
            f"Its {own['confidence']:.0%} prediction intervals hold {own['covered']:.1%} of these "
            f"rows, and are typically {plain_number(own['median_width'])} wide."
        )
    if not classes or report.confusion is None:
        return
    rarer = None if report.rarer is None else classes[report.rarer]
    if rarer is not None:
        say(f"Average precision is for {rarer}, the rarer class.")
    if len(classes) <= _MOST_CLASSES:
        counts = ([f"{count:,}" for count in column] for column in report.confusion.T)
        show_table(("actual ↓  predicted →", *classes), zip(classes, *counts, strict=True))
    if not is_balanced and scores["model"]["balanced accuracy"] < scores["model"]["accuracy"] - 0.2:
        say("The rarer classes are mostly missed; --balanced gives them equal weight.")
        if rarer is not None:
            say(f"Or pick P from threshold.png, and predict with --threshold '{rarer}=P'.")


def show_coefficients(table: "Inference", schema: "Schema") -> None:
    classes = schema.classes or ()
    if len(table.terms) > _MOST_COEFFICIENTS:
        say(f"The {len(table.terms):,} coefficients are in {COEFFICIENTS}.")
    else:
        header, rows = table.cells()
        names = ["class", "coefficient"] if table.outputs else ["coefficient"]
        show_table([*names, *header[len(names) :]], rows, left=len(names))
    if classes:
        which = classes[1] if len(classes) == 2 else "each class"
        say(f"The coefficients are log-odds of {which} against {classes[0]}.")
    if schema.references:
        say(f"Reference categories: {', '.join(schema.references)}.")
    say(*table.footer())


def show_importance(report: "Report") -> None:
    rises = list(report.importance.items())
    header = ("column", f"rise in {report.rows_name} {report.loss_name} when it is shuffled")
    # To one number of places, so that they can be compared down the column.
    largest = max(abs(rise) for _, rise in rises) or 1.0
    places = max(3 - math.floor(math.log10(largest)), 0) if math.isfinite(largest) else 0
    show_table(header, ((name, f"{rise:z,.{places}f}") for name, rise in rises[:_MOST_COLUMNS]))
    if len(rises) > _MOST_COLUMNS:
        say(f"All {len(rises):,} columns are in report.json.")


def _figure(score: str, value: float) -> str:
    if math.isnan(value):
        return "none"
    return plain_number(value) if score in _IN_TARGETS_UNITS else f"{value:z,.4f}"
