"""A DataFrame as a table, which then means what the same table in a file does."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxnn.tables.table import Table, numbered_names, refuse_repeated


@dataclass
class FrameTable(Table):
    frame: pd.DataFrame

    @classmethod
    def of(cls, frame: pd.DataFrame) -> FrameTable:
        """Columns that pandas has merely counted are named 1, 2, 3, as a file's would be."""
        names = [str(name).strip() for name in frame.columns]
        if not (has_header := names != list(map(str, range(len(names))))):
            names = numbered_names(len(names))
        refuse_repeated(names, "X")
        return cls("X", names, len(names), has_header, ".", [], frame)

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> pd.DataFrame:
        columns = {
            name: _as_text(own) if name in as_text and own.dtype.kind != "M" else _plain(own)
            for name, own in self._columns(names).items()
        }
        return pd.DataFrame(columns, pd.RangeIndex(len(self.frame)), copy=False)

    def text(self, names: Sequence[str]) -> pd.DataFrame:
        columns = {name: _as_text(column) for name, column in self._columns(names).items()}
        return pd.DataFrame(columns, pd.RangeIndex(len(self.frame)), copy=False)

    def place(self, index: int) -> str:
        return f"X, row {index}"

    @staticmethod
    def option(name: str) -> str:
        return f"{name}="

    def names_of(self, columns: Any) -> list[str]:
        """For one of the frame's own column labels, several, or None."""
        if columns is None:
            return []
        own = dict(zip(self.frame.columns, self.names, strict=True))
        listed = columns if pd.api.types.is_list_like(columns) else [columns]
        return [own.get(label, str(label)) for label in listed]

    @property
    def coded_categories(self) -> list[str]:
        """The columns whose type says that their numbers are labels."""
        return [
            name
            for name, dtype in zip(self.names, self.frame.dtypes, strict=True)
            if isinstance(dtype, pd.CategoricalDtype)
            and self.numbers(dtype.categories.to_series()).notna().any()
        ]

    def _columns(self, names: Sequence[str]) -> dict[str, pd.Series]:
        places = {name: at for at, name in enumerate(self.names)}
        return {name: self.frame.iloc[:, places[name]].reset_index(drop=True) for name in names}


def as_pandas_reads(labels: Sequence[str]) -> np.ndarray:
    """A file's labels as numbers or truth values, if all are; but 007 stays text."""
    text = pd.Series(labels, dtype=object)
    if sorted(text.str.lower()) == ["false", "true"]:
        return (text.str.lower() == "true").to_numpy()
    numbers = pd.to_numeric(text, errors="coerce")
    is_exact = numbers.notna().all() and numbers.is_unique and not text.str.match(r"0\d").any()
    return (numbers if is_exact else text).to_numpy()


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    column = column.infer_objects()
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind == "M":
        return column
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        if not np.isinf(numbers).any():  # Else it is refused, as a word among numbers is.
            return pd.Series(numbers, copy=False)
    return _as_text(column)


def _as_text(column: pd.Series) -> pd.Series:
    try:
        places, values = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"column {column.name!r} must hold numbers, text or dates, one to a cell: {error}"
        ) from None
    if values.dtype.kind == "f":  # As Python's own float, a float32 0.1 would be 0.10000000149.
        values = values.to_numpy()
    cells = np.array([*(str(value).strip() for value in values), ""], object)
    return pd.Series(cells[places], dtype=object)  # A gap's place is -1.
