"""`jaxnn predict`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from jaxnn import io
from jaxnn.cli import options
from jaxnn.cli.terminal import complain, plain, spreadsheet_text
from jaxnn.shapes import Matrix, PerRow


def predict(
    model: Annotated[Path, Argument(help="A model file from `jaxnn fit` or a table estimator.")],
    table: Annotated[
        Path, Argument(help="Rows to predict. Columns are matched by name. - is standard input.")
    ],
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Columns to copy in front, such as an identifier."),
    ] = None,
    threshold: Annotated[
        str | None,
        Option(
            metavar="[CLASS=]P",
            help="Of two classes, predict CLASS from the probability P up. By default the second.",
        ),
    ] = None,
    interval: Annotated[
        float | None,
        Option(help="Add a prediction interval, such as 0.9. For a regression by --model auto."),
    ] = None,
    *,
    reading: options.DialectOptions,
) -> None:
    """Write one CSV row per input row: the prediction, then any probabilities."""
    import pandas as pd  # Commands import heavy libraries late, so that the others start quickly.

    from jaxnn.tables.model import TableModel

    fitted = TableModel.restored(*io.load_with_notes(model), model)
    classes = fitted.schema.classes or ()
    line = None if threshold is None else _line(threshold, classes)
    source = fitted.schema.read(table, reading)
    kept = source.text(source.find_all(keep or (), "keep"))
    rows, notes = fitted.schema.rows_of(source)
    for note in notes + fitted.cautions(rows):
        complain(note)

    outputs = fitted.outputs(rows)
    columns: dict[str, Any] = {"prediction": outputs}
    if classes:
        columns["prediction"] = np.array(list(map(_cell, classes)))[_picks(outputs, line)]
        names = [f"probability_{label}" for label in classes]
        columns |= dict(zip(names, outputs.T, strict=True))
    if interval is not None:
        columns["low"], columns["high"] = fitted.intervals(outputs, interval).T
    if clash := set(kept) & set(columns):
        raise ValueError(f"--keep {min(clash)!r} has the name of a column that is predicted")
    columns = {name: kept[name].map(_cell).to_numpy() for name in kept} | columns
    frame = pd.DataFrame(columns).rename(columns=_cell)
    frame.to_csv(sys.stdout, index=False, lineterminator="\n")


def _cell(text: str) -> str:
    return spreadsheet_text(plain(text) if sys.stdout.isatty() else text)


def _line(threshold: str, classes: Sequence[str]) -> tuple[int, float]:
    """A class, and the least probability at which to predict it."""
    if len(classes) != 2:
        raise ValueError("--threshold is for a model of two classes")
    label, _, number = threshold.rpartition("=")
    if label and label not in classes:
        raise ValueError(f"--threshold names {label!r}, but the classes are {list(classes)}")
    try:
        least = float(number)
    except ValueError:
        least = np.nan
    if not 0 <= least <= 1:
        raise ValueError(f"--threshold needs a probability from 0 to 1, got {number!r}")
    if not label:
        complain(f"Predicting {classes[1]} from a probability of {least:g} up.")
    return classes.index(label or classes[1]), least


def _picks(chances: Matrix, line: tuple[int, float] | None) -> PerRow:
    if line is None:
        return chances.argmax(axis=1)
    chosen, least = line
    return np.where(chances[:, chosen] >= least, chosen, 1 - chosen)
