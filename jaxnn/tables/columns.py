"""Decides what each column of a table is, and turns it into numbers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables.layout import GAPS
from jaxnn.tables.table import Table

MAX_CATEGORIES = 1000
MAX_ENCODED_VALUES = 1_000_000_000
_MOST_NUMERIC_CLASSES = 10
_FEWEST_COUNTED_ROWS = 20  # In a shorter table, a measurement may well run 1, 2, 3.
_MOST_SMALL_MEASURE = 150  # Ages and temperatures run in steps of one, but not from the start.
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_DATE = (
    r"(?i)(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    rf"|(\d{{1,2}}[- ])?{_MONTH}\.?[- ]\d)"
)
_CALENDAR_NUMBER = re.compile(r"((1[5-9]|20)\d\d|2100)((0[1-9]|1[0-2])([0-3]\d)?)?")  # YYYY[MM[DD]]
_DRESSED_NUMBER = r"[-+(−]?\s?[$€£¥]?\s?[-−]?\d[\d.,'\s]*[%$€£¥)-]?"
_NUMBER_WITH_UNIT = r"[<>~]?\s?\d[\d.,]*(\s\D+|[a-z+]*)"
_ZERO_FRACTION = re.compile(r"^([-+]?\d+)[.,]0$")  # Not 250.00, a code, nor 5,000.
_ROW_NUMBER_NAME = re.compile(r"(?i:(.*[ _.])?(id|index)|row|no\.?|unnamed.*)|.*[a-z]I[dD]")


class Kind(Enum):
    """What a column holds. All but the first two are reasons to leave it out."""

    number = "numbers"
    category = "categories"
    empty = "it is empty"
    counter = "a row number or identifier"
    code = "an identifier or free text"
    date = "dates or times"
    too_varied = f"over {MAX_CATEGORIES:,} different values"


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


def gaps(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":
        return column.isna()
    return column.isin([cell for cell in column.unique() if cell.lower() in GAPS])


def classify(table: Table, column: pd.Series) -> Kind:
    known = column[~gaps(column)]
    if known.empty:
        return Kind.empty
    if not _has_codes(table, known) and is_numeric(table, known):
        numbers = table.numbers(known).to_numpy()
        if len(known) < len(column) and numbers.min() == numbers.max():
            return Kind.category  # A tick, such as 1 or nothing: the median would erase it.
        return Kind.counter if _counts_rows(str(column.name), numbers) else Kind.number
    if known.iloc[:1000].str.match(_DATE).mean() > 0.5:
        return Kind.date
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


def is_numeric(table: Table, known: pd.Series, mend: str = "--categorical") -> bool:
    """Whether all values are numbers. Numbers with a stray word among them are an error."""
    numbers = table.numbers(known)
    if numbers.notna().all():
        return True
    strays = known[numbers.isna()]
    words = strays.drop_duplicates()
    dressed = strays.isin(words[words.str.fullmatch(_DRESSED_NUMBER) & ~words.str.match(_DATE)])
    mostly_numbers = numbers.notna().sum() + dressed.sum() >= len(known) / 2
    if mostly_numbers or numbers.nunique() > max(len(words), 4):
        advice = "Mend it, or write NA for a gap"
        if dressed.iloc[0]:
            advice = "Save plain numbers, or set --decimal"
        other_way = f"pass {mend} to treat it as labels"
        if _nearly_unique(known) and mend == "--categorical":
            other_way = "pass --ignore to leave it out"
        raise ValueError(
            f"{table.source}, line {strays.index[0]}: column {known.name!r} holds numbers, but "
            f"{strays.iloc[0][:40]!r} is not one. {advice}; or {other_way}."
        )
    return False


def learn_number(table: Table, training: pd.Series) -> Column:
    known = table.numbers(training).dropna().to_numpy()
    return Column(str(training.name), float(np.median(known)) if len(known) else 0.0)


def learn_category(table: Table, training: pd.Series) -> Column:
    name = str(training.name)
    categories, codes = labelled(table, training)
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"column {name!r} has {len(categories):,} categories; the limit is {MAX_CATEGORIES:,}"
        )
    shares = np.bincount(codes) / len(codes)
    return Column(name, categories[shares.argmax()], categories, shares.tolist())


def labelled(table: Table, column: pd.Series) -> tuple[tuple[str, ...], PerRow]:
    """The labels, each in its commonest spelling, and each row's place among them.

    They go by value if all are numbers, and otherwise as text. Gaps come last.
    """
    meanings = {spelling: _meaning(spelling) for spelling in column.value_counts().index}
    spellings = {meaning: spelling for spelling, meaning in reversed(meanings.items())}
    text = pd.Series(sorted(spellings), dtype=object)
    known, missing = text[~gaps(text)], text[gaps(text)]
    numbers = table.numbers(known)
    if numbers.notna().all():
        known = known[numbers.sort_values(kind="stable").index]
    places = {meaning: place for place, meaning in enumerate([*known, *missing])}
    codes = column.map({spelling: places[meaning] for spelling, meaning in meanings.items()})
    return tuple(spellings[meaning] for meaning in places), codes.to_numpy(np.int64)


def _meaning(label: str) -> str:
    """The same for 1.0 and 1, or for an accent stored with its letter and after it."""
    return unicodedata.normalize("NFC", _ZERO_FRACTION.sub(r"\1", label))


def near_twins(name: str, labels: Sequence[str] | None) -> list[str]:
    """A note on labels that may be one label typed in two ways. Merging them would be a guess."""
    seen: dict[str | None, str] = {}
    for label in labels or ():
        key = _plain_form(label)
        if seen.setdefault(key, label) != label:
            return [
                f"Column {name!r} has both {seen[key]!r} and {label!r}, which count as different."
            ]
    return []


def _plain_form(label: str) -> str | None:
    """The same for TRUE and True, or for 1.0 and 1. None for a gap, however it is written."""
    if label.lower() in GAPS:
        return None
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".").removesuffix(".0")


def _codes(column: Column, values: pd.Series) -> PerRow:
    """Each value's category, or the only one that it is another spelling of; else -1."""
    categories = column.categories or ()
    spelling = str if column.shares is None else _meaning  # Without shares, none were merged.
    places = {spelling(category): place for place, category in enumerate(categories)}
    by_form: dict[str | None, int] = {}
    for place, form in enumerate(map(_plain_form, categories)):
        by_form[form] = -1 if form in by_form else place
    codes = {
        value: places.get(spelling(value), by_form.get(_plain_form(value), -1))
        for value in values.unique()
    }
    return values.map(codes).to_numpy(np.int64)


def looks_like_classes(table: Table, target: pd.Series) -> bool:
    """Text, codes such as 007, two values, or a few whole numbers that each recur."""
    if _has_codes(table, target) or not is_numeric(table, target, "--task classification"):
        return True
    numbers = table.numbers(target)
    few = numbers.nunique() <= min(_MOST_NUMERIC_CLASSES, max(len(numbers) / 5, 2))
    return bool(few and (numbers % 1 == 0).all())


def strict_numbers(table: Table, column: pd.Series, gaps_allowed: bool = True) -> PerRow:
    numbers, missing = table.numbers(column), gaps(column)
    wrong = numbers.isna() & ~missing if gaps_allowed else numbers.isna()
    if wrong.any():
        line = wrong.idxmax()
        found = "a gap" if missing[line] else repr(str(column[line])[:40])
        raise ValueError(
            f"{table.source}, line {line}: column {column.name!r} needs a number, got {found}"
        )
    return numbers.to_numpy()


def encode(
    table: Table, frame: pd.DataFrame, columns: Sequence[Column]
) -> tuple[Matrix, list[str]]:
    """The inputs `(rows, inputs)`, and notes on gaps and unseen labels."""
    width = sum(len(column.inputs) for column in columns)
    if len(frame) * width > MAX_ENCODED_VALUES:
        raise ValueError(
            f"{len(frame):,} rows of {width:,} inputs is over {MAX_ENCODED_VALUES:,} values; "
            "--ignore the columns with the most categories"
        )
    x, at, notes = np.zeros((len(frame), width)), 0, []
    filled, kept = {}, {}
    for column in columns:
        values = frame[column.name]
        missing = gaps(values).to_numpy()
        if column.categories is None:
            x[:, at] = np.where(missing, float(column.fill), strict_numbers(table, values))
            filled[column.name] = missing.sum()
        elif column.categories:
            codes = _codes(column, values)
            x[codes > 0, at + codes[codes > 0] - 1] = 1
            x[codes < 0, at : at + len(column.inputs)] = _unseen_inputs(column)
            filled[column.name] = (missing & (codes < 0)).sum()
            kept[column.name] = (missing & (codes >= 0)).sum()
            if len(unseen := values[(codes < 0) & ~missing]):
                meaning = "an average label" if column.shares else repr(column.fill)
                notes.append(
                    f"Values of {column.name!r} that no training row has count as {meaning}: "
                    f"{len(unseen):,}, such as {unseen.iloc[0][:40]!r}."
                )
        at += len(column.inputs)
    if total := sum(filled.values()):
        notes.append(
            f"Filled {counted(total, 'gap')} (empty, NA or ?) from the training rows: "
            f"{_by_column(filled)}."
        )
    if any(kept.values()):
        notes.append(f"Gaps among labels are a category of their own: {_by_column(kept)}.")
    return x, notes


def _unseen_inputs(column: Column) -> Sequence[float]:
    if column.shares is not None:
        return column.shares[1:]
    return [float(label == column.fill) for label in column.categories or ()][1:]


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _by_column(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} in {name!r}" for name, count in counts.items() if count)
