"""Decides what each column of a table is."""

import re
from enum import Enum

import numpy as np
import pandas as pd

from jaxnn.shapes import PerRow
from jaxnn.tables.dates import DATE, looks_like_dates
from jaxnn.tables.table import Table, gaps

MAX_CATEGORIES = 1000
_MOST_NUMERIC_CLASSES = 10
_FEWEST_COUNTED_ROWS = 20  # In a shorter table, a measurement may well run 1, 2, 3.
_MOST_SMALL_MEASURE = 150  # Ages and temperatures run in steps of one, but not from the start.
_CALENDAR_NUMBER = re.compile(r"((1[5-9]|20)\d\d|2100)((0[1-9]|1[0-2])([0-3]\d)?)?")  # YYYY[MM[DD]]
_DRESSED_NUMBER = r"[-+(−]?\s?[$€£¥]?\s?[-−]?\d[\d.,'\s]*[%$€£¥)-]?"
_NUMBER_WITH_UNIT = r"[<>~]?\s?\d[\d.,]*(\s\D+|[a-z+]*)"
_ROW_NUMBER_NAME = re.compile(r"(?i:(.*[ _.])?(id|index)|row|no\.?|unnamed.*)|.*[a-z]I[dD]")


class Kind(Enum):
    """What a column holds. The value says why it may be left out."""

    number = "numbers"
    category = "categories"
    empty = "it is empty"
    counter = "a row number or identifier"
    code = "an identifier or free text"
    date = "dates or times"
    too_varied = f"over {MAX_CATEGORIES:,} different values"


def classify(table: Table, column: pd.Series, takes_many: bool) -> Kind:
    """A model that `takes_many` categories comes to no harm from labels that seldom recur."""
    known = column[~gaps(column)]
    if known.empty:
        return Kind.empty
    if known.dtype.kind == "M":
        return Kind.date
    if not _has_codes(table, known) and is_numeric(table, known):
        numbers = table.numbers(known).to_numpy()
        if len(known) < len(column) and numbers.min() == numbers.max():
            return Kind.category  # A tick, such as 1 or nothing: the median would erase it.
        return Kind.counter if _counts_rows(str(column.name), numbers) else Kind.number
    if looks_like_dates(known):
        return Kind.date
    if takes_many:
        return Kind.code if known.nunique() > max(0.8 * len(known), 4) else Kind.category
    if _nearly_unique(known):
        return Kind.code
    return Kind.category if column.nunique() <= MAX_CATEGORIES else Kind.too_varied


def _nearly_unique(known: pd.Series) -> bool:
    return known.nunique() > max(len(known) / 2, 4)


def _has_codes(table: Table, known: pd.Series) -> bool:
    """Whether digits here are no quantity: 02116, or ticket numbers among which is PC 17599."""
    if known.dtype.kind in "iuf":
        return False
    labels = pd.Series(known.unique(), dtype=object)
    digits = labels.str.isdecimal()
    others = labels[~digits]
    if (table.numbers(others) % 1 > 0).any():
        return False
    # Padding gives codes one width. A lone padded cell among numbers of other widths is a slip.
    padded = labels[digits].str.match(r"0\d").sum()
    if padded > 1 or (padded and labels[digits].str.len().nunique() == 1):
        return True
    quantities = others.str.fullmatch(f"{_DRESSED_NUMBER}|{_NUMBER_WITH_UNIT}")
    lettered = others.str.contains(r"\d") & ~quantities
    more_than_typos = lettered.sum() > max(len(others) / 2, len(labels) / 50, 1)
    return _nearly_unique(known) and more_than_typos


def _counts_rows(name: str, numbers: PerRow) -> bool:
    """Whether whole numbers, all different, are named or spaced as row numbers are."""
    if (numbers != np.floor(numbers)).any():
        return False
    in_order = np.sort(numbers)
    steps = np.diff(in_order)
    if not steps.all():
        return False
    if _ROW_NUMBER_NAME.fullmatch(name):
        return True
    rows, low, high = len(numbers), int(in_order[0]), int(in_order[-1])
    if rows < _FEWEST_COUNTED_ROWS or low < 0 or steps.min() > 1:
        return False
    if low >= 10 and high <= _MOST_SMALL_MEASURE:
        return False
    if all(_CALENDAR_NUMBER.fullmatch(str(end)) for end in (low, high)):
        return False
    if np.array_equal(numbers, in_order) or np.array_equal(numbers[::-1], in_order):
        # Rows may have been filtered out. Measurements this close would have repeated ten times.
        return high - low <= max(rows**2 / 20, 2 * rows)
    return high - low <= 2 * rows


def is_numeric(table: Table, known: pd.Series, mend: str | None = None) -> bool:
    """Whether all values are numbers. Numbers with a stray word among them are an error."""
    numbers = table.numbers(known)
    if numbers.notna().all():
        return True
    strays = known[numbers.isna()]
    words = strays.drop_duplicates()
    dressed = strays.isin(words[words.str.fullmatch(_DRESSED_NUMBER) & ~words.str.match(DATE)])
    mostly_numbers = numbers.notna().sum() + dressed.sum() >= len(known) / 2
    if mostly_numbers or numbers.nunique() > max(len(words), 4):
        advice = "Mend it, or write NA for a gap"
        if dressed.iloc[0]:
            advice = "Save plain numbers" + (", or set --decimal" if table.has_dialect else "")
        other_way = f"pass {mend or table.option('categorical')} to treat it as labels"
        if _nearly_unique(known) and not mend:
            other_way = f"pass {table.option('ignore')} to leave it out"
        raise ValueError(
            f"{table.place(strays.index[0])}: column {known.name!r} holds numbers, but "
            f"{strays.iloc[0][:40]!r} is not one. {advice}; or {other_way}."
        )
    return False


def looks_like_classes(table: Table, target: pd.Series) -> bool:
    """Text, codes such as 007, two values, or a few whole numbers that each recur."""
    if _has_codes(table, target) or not is_numeric(table, target, "--task classification"):
        return True
    numbers = table.numbers(target)
    few = numbers.nunique() <= min(_MOST_NUMERIC_CLASSES, max(len(numbers) / 5, 2))
    return bool(few and (numbers % 1 == 0).all())
