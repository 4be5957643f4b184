"""Decides what each column of a table is, and turns it into numbers."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnn.tables.reading import TableFile

MAX_CATEGORIES = 1000
MAX_ENCODED_VALUES = 1_000_000_000
_MOST_NUMERIC_CLASSES = 10
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    rf"|(\d{{1,2}}[- ])?{_MONTH}\.?[- ]\d)"
)
_DRESSED_NUMBER = r"[-+(−]?\s?[$€£¥]?\s?[-−]?\d[\d.,'\s\u00a0\u202f]*[%$€£¥)-]?"
_ROW_NUMBER_NAME = re.compile(r"(?i:(.*[ _.])?(id|index)|row|no\.?|unnamed.*)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class Column:
    """One input column, as the training rows define it.

    A number is one input. A category is one input for each value but the first. `fill` stands
    in for a gap: the median, or the commonest category.
    """

    name: str
    fill: float | str
    categories: Sequence[str] | None = None

    @property
    def inputs(self) -> list[str]:
        if self.categories is None:
            return [self.name]
        return [f"{self.name} = {category}" for category in self.categories[1:]]


def classify(table: TableFile, column: pd.Series) -> str:
    """ "number" or "category", or else the reason to leave the column out."""
    known = column.dropna()
    if known.empty:
        return "it is empty"
    if is_numeric(table, known):
        numbers = table.numbers(known)
        counts_rows = numbers.is_unique and (numbers % 1 == 0).all()
        return (
            "an identifier"
            if counts_rows and _ROW_NUMBER_NAME.fullmatch(str(column.name))
            else "number"
        )
    if known.iloc[:1000].str.match(_DATE).mean() > 0.5:
        return "dates or times"
    distinct = known.nunique()
    if distinct > max(len(known) / 2, 4):
        return "an identifier or free text"
    return "category" if distinct <= MAX_CATEGORIES else f"over {MAX_CATEGORIES:,} different values"


def is_numeric(table: TableFile, known: pd.Series, mend: str = "--categorical") -> bool:
    """Whether all values are numbers. Numbers with a stray word among them are an error."""
    numbers = table.numbers(known)
    if numbers.notna().all():
        return True
    strays = known[numbers.isna()].astype("str")
    dressed = strays.str.fullmatch(_DRESSED_NUMBER) & ~strays.str.match(_DATE)
    if numbers.notna().sum() + dressed.sum() >= len(known) / 2 or numbers.nunique() > max(
        strays.nunique(), 4
    ):
        advice = (
            "Save plain numbers, or set --decimal"
            if dressed.iloc[0]
            else "Mend it, or write NA for a gap"
        )
        raise ValueError(
            f"{table.path}, line {strays.index[0]}: column {known.name!r} holds numbers, but "
            f"{strays.iloc[0][:40]!r} is not one. {advice}; or pass {mend} to treat it as labels."
        )
    return False


def learn(table: TableFile, training: pd.Series, is_category: bool) -> Column:
    name, known = str(training.name), training.dropna()
    if not is_category:
        return Column(name, float(table.numbers(known).median()) if len(known) else 0.0)
    counts = known.value_counts()
    if len(counts) > MAX_CATEGORIES:
        raise ValueError(
            f"column {name!r} has {len(counts):,} categories; the limit is {MAX_CATEGORIES:,}"
        )
    categories = ordered(table, counts.index)
    return Column(name, max(categories, key=counts.__getitem__, default=""), categories)


def ordered(table: TableFile, labels: Collection[str]) -> tuple[str, ...]:
    """Labels by value if they are all numbers, and otherwise as text."""
    text = pd.Series(sorted(labels), dtype="str")
    numbers = table.numbers(text)
    return tuple(text if numbers.isna().any() else text[numbers.sort_values(kind="stable").index])


def near_twins(name: str, labels: Sequence[str] | None) -> list[str]:
    """A note on labels that may be one label typed in two ways. Merging them would be a guess."""
    seen: dict[str, str] = {}
    for label in labels or ():
        key = _plain_form(label)
        if seen.setdefault(key, label) != label:
            return [
                f"Column {name!r} has both {seen[key]!r} and {label!r}, which count as different."
            ]
    return []


def _plain_form(label: str) -> str:
    """The same for TRUE and True, or for 1.0 and 1."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".").removesuffix(".0")


def _codes(categories: Sequence[str], values: pd.Series) -> np.ndarray:
    """Each value's category, or the only one that it is another spelling of; else -1."""
    forms = [_plain_form(category) for category in categories]
    codes = {category: code for code, category in enumerate(categories)}
    for value in set(values.dropna().unique()) - set(codes):
        if forms.count(form := _plain_form(value)) == 1:
            codes[value] = forms.index(form)
    return values.map(codes).fillna(-1).to_numpy(np.int64)


def looks_like_classes(table: TableFile, target: pd.Series) -> bool:
    """Text, codes such as 007, two values, or a few whole numbers that each recur."""
    if not is_numeric(table, target, "--task classification") or target.str.match(r"0\d+$").any():
        return True
    numbers = table.numbers(target)
    few = numbers.nunique() <= min(_MOST_NUMERIC_CLASSES, max(len(numbers) / 5, 2))
    return bool(few and (numbers % 1 == 0).all())


def strict_numbers(table: TableFile, column: pd.Series, gaps_allowed: bool = True) -> np.ndarray:
    numbers = table.numbers(column)
    if (wrong := numbers.isna() & (column.notna() | (not gaps_allowed))).any():
        line = wrong.idxmax()
        found = "a gap" if pd.isna(column[line]) else repr(str(column[line])[:40])
        raise ValueError(
            f"{table.path}, line {line}: column {column.name!r} needs a number, got {found}"
        )
    return numbers.to_numpy()


def encode(
    table: TableFile, frame: pd.DataFrame, columns: Sequence[Column]
) -> tuple[np.ndarray, list[str]]:
    """The inputs `(rows, inputs)`, and notes on what had to be filled in."""
    width = sum(len(column.inputs) for column in columns)
    if len(frame) * width > MAX_ENCODED_VALUES:
        raise ValueError(
            f"{len(frame):,} rows of {width:,} inputs is over {MAX_ENCODED_VALUES:,} values; "
            "--ignore the columns with the most categories"
        )
    x, at, gaps, notes = np.zeros((len(frame), width)), 0, {}, []
    for column in columns:
        values = frame[column.name]
        gaps[column.name] = int(values.isna().sum())
        if column.categories is None:
            x[:, at] = np.nan_to_num(strict_numbers(table, values), nan=float(column.fill))
        elif column.categories:
            codes = _codes(column.categories, values)
            if len(unseen := values[(codes < 0) & values.notna()]):
                notes.append(
                    f"{len(unseen)} values of {column.name!r}, such as {unseen.iloc[0]!r}, "
                    f"were not in the training rows and count as {column.fill!r}."
                )
            codes = np.where(codes < 0, list(column.categories).index(str(column.fill)), codes)
            x[np.flatnonzero(codes), at + codes[codes > 0] - 1] = 1
        at += len(column.inputs)
    if total := sum(gaps.values()):
        places = ", ".join(f"{name} {count}" for name, count in gaps.items() if count)
        notes.append(f"Filled {total} gaps (empty, NA or ?) from the training rows: {places}.")
    return x, notes
