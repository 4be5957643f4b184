"""A file's cells, once it is known where each begins and ends."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxnn.tables.layout import GAPS
from jaxnn.tables.table import Table

# ASCII's own marks for the ends of cells and rows. No cell holds them, so nothing needs quoting.
CELL_END, ROW_END = "\x1f", "\x1e"
_GAP_SPELLINGS = [*GAPS, *map(str.upper, GAPS), "NaN", " "]
_LEADING_ZERO = re.compile(rb"0(?<![^\x1e\x1f\s]0)\d+\s*[\x1e\x1f]")


@dataclass
class TextTable(Table):
    """The cells stay packed in one block, which takes a fraction of the memory of strings."""

    lines: Sequence[int]  # Where each row starts.
    cells: bytes
    has_dialect = True

    def place(self, index: int) -> str:
        return f"{self.source}, line {index}"

    @staticmethod
    def option(name: str) -> str:
        return "--" + {"learning_rate": "rate"}.get(name, name).replace("_", "-")

    def _what_it_has(self) -> str:
        if not self.has_header:
            return (
                f": it seems to have no header, so its columns are 1 to {self.width}. Give a "
                "number, or pass --header if its first row is one."
            )
        advice = "If those are not its names, pass --skip-rows or --separator."
        return f"{super()._what_it_has()} {advice}"

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> pd.DataFrame:
        wanted = [name for name in names if name not in as_text]
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = self._convert(wanted, decimal=self.decimal, na_values=_GAP_SPELLINGS)
        numbers = frame.select_dtypes("number")
        numbers = numbers.loc[:, ~np.isinf(numbers).any().to_numpy(bool)]
        text = self.text([name for name in names if name not in numbers])
        return pd.concat([numbers, text], axis=1)[list(names)]

    def has_leading_zeros(self) -> bool:
        return bool(_LEADING_ZERO.search(self.cells))

    def text(self, names: Sequence[str]) -> pd.DataFrame:
        frame = self._convert(names, dtype=object, na_filter=False)
        stripped = {name: list(map(str.strip, frame[name].to_numpy())) for name in names}
        return pd.DataFrame(stripped, frame.index, dtype=object)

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
