"""A table's cells, once it is known where each begins and ends, as columns of numbers or text."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxnn.tables.layout import GAPS, name_key

# ASCII's own marks for the ends of cells and rows. No cell holds them, so nothing needs quoting.
CELL_END, ROW_END = "\x1f", "\x1e"
_GAP_SPELLINGS = [*GAPS, *map(str.upper, GAPS), "NaN", " "]
_LEADING_ZERO = re.compile(rb"0(?<![^\x1e\x1f\s]0)\d+\s*[\x1e\x1f]")


@dataclass
class Table:
    """The cells stay packed in one block, which takes a fraction of the memory of strings."""

    source: str  # What a message calls it.
    names: list[str]  # Of every field, even the empty one after a trailing separator.
    width: int  # The columns up to the last that has a name or a value.
    has_header: bool
    decimal: str
    lines: Sequence[int]  # Where each row starts.
    cells: bytes
    notes: list[str]

    def find(self, name: str, option: str) -> str:
        """The column that the user means by `name`, in any letter case."""
        names = self.names[: self.width]
        if name.strip() in names:
            return name.strip()
        alike = [own for own in names if own.casefold() == name.strip().casefold()]
        alike = alike or [own for own in names if name_key(own) == name_key(name)]
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise ValueError(f"{option} {name!r} could be any of the columns {alike}; match one")
        if not self.has_header:
            raise ValueError(
                f"{self.source} has no column {name!r} for {option}: it seems to have no header, "
                f"so its columns are 1 to {self.width}. Give a number, or pass --header if "
                "its first row is one."
            )
        shown = ", ".join(map(repr, names[:12]))
        if len(names) > 12:
            shown += ", ..."
        raise ValueError(
            f"{self.source} has no column {name!r} for {option}; it has {shown}. "
            "If those are not its names, pass --skip-rows or --separator."
        )

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> pd.DataFrame:
        """Columns, indexed by line. Those of plain numbers have NaN for a gap; the rest is text."""
        wanted = [name for name in names if name not in as_text]
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = self._convert(wanted, decimal=self.decimal, na_values=_GAP_SPELLINGS)
        numbers = frame.select_dtypes("number")
        numbers = numbers.loc[:, ~np.isinf(numbers).any().to_numpy(bool)]
        text = self.text([name for name in names if name not in numbers])
        return pd.concat([numbers, text], axis=1)[list(names)]

    def has_leading_zeros(self) -> bool:
        """Whether any cell is written like 007, which `read` gives as 7."""
        return bool(_LEADING_ZERO.search(self.cells))

    def text(self, names: Sequence[str]) -> pd.DataFrame:
        """Columns as they are written, less the spaces around each cell."""
        frame = self._convert(names, dtype=object, na_filter=False)
        stripped = {name: list(map(str.strip, frame[name].to_numpy())) for name in frame}
        return pd.DataFrame(stripped, frame.index, dtype=object)

    def numbers(self, column: pd.Series) -> pd.Series:
        """A column as finite floats, with NaN for whatever is not one."""
        if column.dtype.kind in "iuf":
            return column.astype(np.float64)
        if self.decimal == ",":
            column = column.mask(column.str.contains(".", regex=False)).str.replace(",", ".")
        numbers = pd.to_numeric(column, errors="coerce").astype(np.float64)
        return numbers.where(np.isfinite(numbers))

    def _convert(self, names: Sequence[str], **how: Any) -> pd.DataFrame:
        index = pd.Index(self.lines)
        if not names:
            return pd.DataFrame(index=index)
        frame = pd.read_csv(
            io.BytesIO(self.cells),
            sep=CELL_END,
            lineterminator=ROW_END,
            quoting=csv.QUOTE_NONE,
            names=self.names,
            usecols=names,
            keep_default_na=False,
            skip_blank_lines=False,
            **how,
        )
        return frame.set_axis(index)
