"""Finds a column's labels, and matches other rows' spellings to them."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from jaxnn.shapes import PerRow
from jaxnn.tables.layout import GAPS
from jaxnn.tables.table import Table, gaps

UNSEEN = -1
_ZERO_FRACTION = re.compile(r"^([-+]?\d+)[.,]0$")  # Not 250.00, a code, nor 5,000.
_LOST_BY_PANDAS = {"none", "<na>"}  # `read_csv` makes these gaps, so a gap may stand for them.
TRUTHS = {"true": "1", "false": "0"}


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
    """The same for TRUE, True, 1.0 and 1. None for a gap, however it is written."""
    if label.lower() in GAPS or label.lower() in _LOST_BY_PANDAS:
        return None
    form = unicodedata.normalize("NFKC", label).casefold().rstrip(".").removesuffix(".0")
    form = form.removesuffix(" 00:00:00")
    return TRUTHS.get(form, form)


def places_among(
    table: Table, labels: Sequence[str], column: pd.Series, merged: bool = True
) -> PerRow:
    """Each cell's label, or the only one that it is another spelling of; else `UNSEEN`.

    Labels that are not `merged` may have 1 and 1.0 apart.
    """
    spelling = _meaning if merged else str
    exact = {spelling(label): place for place, label in enumerate(labels)}
    by_form = _sole_places(map(_plain_form, labels))
    rows, cells = pd.factorize(column)
    text = pd.Series([*map(str, cells), ""], dtype=object)  # A gap's row is -1, the last.
    places = np.array(
        [exact.get(spelling(own), by_form.get(_plain_form(own), UNSEEN)) for own in text], np.int64
    )
    if merged and (places[:-1] == UNSEEN).any():  # pandas would have made 2116 of the label 02116.
        by_value = _sole_places(table.numbers(pd.Series(labels, dtype=object)))
        for at, value in table.numbers(text[places == UNSEEN]).items():
            places[at] = by_value.get(value, UNSEEN) if abs(value) < 2**53 else UNSEEN
    return places[rows]


def _sole_places(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    places: dict[Hashable, int] = {}
    for place, key in enumerate(keys):
        places[key] = UNSEEN if key in places else place
    return places
