"""`jaxnn predict`."""

import sys
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument

from jaxnn import io, metrics
from jaxnn.cli import options
from jaxnn.cli.terminal import complain, plain, spreadsheet_text


def predict(
    model: Annotated[Path, Argument(help="A model file from `jaxnn fit`.")],
    table: Annotated[
        Path, Argument(help="Rows to predict. Columns are matched by name. - is standard input.")
    ],
    reading: options.DialectOptions,
) -> None:
    """Write one CSV row per input row: the prediction, then any probabilities."""
    import pandas as pd  # Commands import heavy libraries late, so that the others start quickly.

    from jaxnn.tables.dataset import Schema

    fit, stored = io.load_with_notes(model)
    schema = Schema.from_notes(stored, model)
    x, h, notes = schema.read(table, reading)
    for note in notes:
        complain(note)
    outputs = fit.predict(x, h)
    columns = {"prediction": outputs}
    if schema.classes is not None:
        chances = metrics.per_class(outputs)
        names = [plain(label) if sys.stdout.isatty() else label for label in schema.classes]
        cells = np.array([spreadsheet_text(name) for name in names])
        columns["prediction"] = cells[metrics.labels(chances)]
        columns |= {f"probability_{name}": own for name, own in zip(names, chances.T, strict=True)}
    pd.DataFrame(columns).to_csv(sys.stdout, index=False, lineterminator="\n")
