"""A table's cells, from a file or a DataFrame, as columns of numbers or text."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from jaxnn.tables.layout import GAPS, name_key


@dataclass
class Table(ABC):
    source: str  # What a message calls it.
    names: list[str]  # Of every field, even the empty one after a trailing separator.
    width: int  # The columns up to the last that has a name or a value.
    has_header: bool
    decimal: str
    notes: list[str]
    has_dialect: ClassVar[bool] = False  # Whether the user can say how it is written.

    @abstractmethod
    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> pd.DataFrame:
        """Columns of plain numbers have NaN for a gap. The rest is text, or a DataFrame's dates.

        Those `as_text` are text if they were written down as such. `place` explains the index.
        """

    @abstractmethod
    def text(self, names: Sequence[str]) -> pd.DataFrame:
        """Columns as they are written, less the spaces around each cell."""

    @abstractmethod
    def place(self, index: int) -> str:
        """A row, for a message."""

    @staticmethod
    @abstractmethod
    def option(name: str) -> str:
        """A setting, as whoever gave this table would write it."""

    def has_leading_zeros(self) -> bool:
        """Whether any cell is written like 007, which `read` gives as 7."""
        return False

    def find(self, name: str, purpose: str) -> str:
        """The column that the user means by `name`, in any letter case."""
        names = self.names[: self.width]
        if name.strip() in names:
            return name.strip()
        alike = [own for own in names if own.casefold() == name.strip().casefold()]
        alike = alike or [own for own in names if name_key(own) == name_key(name)]
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise ValueError(f"{purpose} {name!r} could be any of the columns {alike}; match one")
        raise ValueError(f"{self.source} has no column {name!r} for {purpose}{self._what_it_has()}")

    def find_all(self, names: Sequence[str], option: str) -> list[str]:
        """Each of `names` is a column, or several with commas between them."""
        known = {name.casefold() for name in self.names}
        parts: list[str] = []
        for name in names:
            parts += [name] if name.casefold() in known else name.split(",")
        return list(dict.fromkeys(self.find(part, self.option(option)) for part in parts))

    def _what_it_has(self) -> str:
        shown = ", ".join(map(repr, self.names[: min(self.width, 12)]))
        return f"; it has {shown}{', ...' if self.width > 12 else ''}."

    def numbers(self, column: pd.Series) -> pd.Series:
        """A column as finite floats, with NaN for whatever is not one."""
        if column.dtype.kind in "iuf":
            return column.astype(np.float64)
        places, cells = pd.factorize(column, use_na_sentinel=False)
        cells = pd.Series(cells).astype(str)
        if self.decimal == ",":
            cells = cells.mask(cells.str.contains(".", regex=False)).str.replace(",", ".")
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)[places]
        return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan), column.index)


def numbered_names(count: int) -> list[str]:
    """For the columns of a table without a header."""
    return [str(at + 1) for at in range(count)]


def refuse_repeated(names: Sequence[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{source} has more than one column named {repeated[0]!r}; rename one")


def gaps(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iufM":
        return column.isna()
    return column.isin([cell for cell in column.unique() if cell.lower() in GAPS])
