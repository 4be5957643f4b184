"""Turns a table's columns into *values*, one number to a cell, and those into a model's inputs.

A number is itself, a date is its days since 1970, and either is NaN for a gap. A category is its
place among the labels of the training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables import dates
from jaxnn.tables.kinds import Kind
from jaxnn.tables.labels import TRUTHS, UNSEEN, labelled, places_among
from jaxnn.tables.table import Table, gaps
from jaxnn.wording import counted


@dataclass(frozen=True)
class Column:
    """One input column, as the training rows define it.

    A number is one input, and `fill`, the median, stands in for a gap. A category is one input
    for each label but the first, and a gap is a label like any other. An unseen label is each
    label by its share of the training rows. A model file without `shares` takes it for `fill`,
    the commonest label.
    """

    name: str
    fill: float | str
    categories: Sequence[str] | None = None
    shares: Sequence[float] | None = None
    is_date: bool = False
    day_first: bool | None = None  # How the training rows wrote 03/04/2024, if they did.

    @property
    def inputs(self) -> list[str]:
        if self.categories is None:
            return [self.name]
        return list(map(self._named, self.categories[1:]))

    @property
    def reference(self) -> str:
        """The category that has no input, and that the others' coefficients are relative to."""
        return self._named((self.categories or [""])[0])

    def _named(self, category: str) -> str:
        return f"{self.name} = {category or '(empty)'}"


def learn(table: Table, cells: pd.Series, training: np.ndarray, kind: Kind) -> Column:
    """Only how dates are spelled comes from all of the `cells`."""
    name = str(cells.name)
    if kind is Kind.date:
        return Column(name, 0.0, is_date=True, day_first=dates.is_day_first(table, cells))
    if kind is Kind.number:
        known = table.numbers(cells.iloc[training]).dropna().to_numpy()
        return Column(name, float(np.median(known)) if len(known) else 0.0)
    categories, codes = labelled(table, cells.iloc[training])
    shares = np.bincount(codes) / len(codes)
    return Column(name, categories[shares.argmax()], categories, shares.tolist())


def strict_numbers(table: Table, column: pd.Series, gaps_allowed: bool = True) -> PerRow:
    missing = gaps(column)
    if column.dtype.kind == "O":
        column = column.replace(
            {own: TRUTHS[own.lower()] for own in column.unique() if own.lower() in TRUTHS}
        )
    numbers = table.numbers(column)
    wrong = numbers.isna() & ~missing if gaps_allowed else numbers.isna()
    if wrong.any():
        at = wrong.idxmax()
        found = "a gap" if missing[at] else repr(str(column[at])[:40])
        raise ValueError(f"{table.place(at)}: column {column.name!r} needs a number, got {found}")
    return numbers.to_numpy()


def values_of(
    table: Table, frame: pd.DataFrame, columns: Sequence[Column]
) -> tuple[Matrix, list[str]]:
    """`(rows, columns)`, and notes on gaps and unseen labels."""
    values, notes = np.empty((len(frame), len(columns)), order="F"), []
    filled, kept = {}, {}
    for own, column in zip(values.T, columns, strict=True):
        cells = frame[column.name]
        if column.categories is None:
            is_date, day_first = column.is_date, column.day_first
            own[:] = (
                dates.days(table, cells, day_first) if is_date else strict_numbers(table, cells)
            )
            filled[column.name] = np.isnan(own).sum()
            continue
        own[:] = places_among(table, column.categories, cells, merged=column.shares is not None)
        missing, is_unseen = gaps(cells).to_numpy(), own == UNSEEN
        filled[column.name] = (missing & is_unseen).sum()
        kept[column.name] = (missing & ~is_unseen).sum()
        if len(unseen := cells[is_unseen & ~missing]):
            meaning = "an average label" if column.shares else repr(column.fill)
            notes.append(
                f"Values of {column.name!r} that no training row has count as {meaning}: "
                f"{len(unseen):,}, such as {str(unseen.iloc[0])[:40]!r}."
            )
    if total := sum(filled.values()):
        notes.append(
            f"Filled {counted(total, 'gap')} (empty, NA or ?) from the training rows: "
            f"{_by_column(filled)}."
        )
    if any(kept.values()):
        notes.append(f"Gaps among labels are a category of their own: {_by_column(kept)}.")
    return values, notes


def inputs_of(values: Matrix, columns: Sequence[Column]) -> Matrix:
    """`(rows, inputs)`, as `Column.inputs` names them."""
    widths = [len(column.inputs) for column in columns]
    x = np.zeros((len(values), sum(widths)))
    blocks = np.split(x, np.cumsum(widths)[:-1], axis=1)
    for block, own, column in zip(blocks, values.T, columns, strict=True):
        if column.categories is None:
            block[:, 0] = np.where(np.isnan(own), float(column.fill), own)
        else:
            block[own > 0, own[own > 0].astype(int) - 1] = 1
            block[own == UNSEEN] = _unseen_inputs(column)
    return x


def _unseen_inputs(column: Column) -> Sequence[float]:
    if column.shares is not None:
        return column.shares[1:]
    return [float(label == column.fill) for label in column.categories or ()][1:]


def _by_column(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} in {name!r}" for name, count in counts.items() if count)
