"""Reads dates and times, however they are spelled, as days since 1970."""

import re

import numpy as np
import pandas as pd

from jaxnn.shapes import PerRow
from jaxnn.tables.table import Table, gaps

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
DATE = (
    r"(?i)(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    rf"|((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(\d{{1,2}}[- ])?{_MONTH}\.?[- ]\d)"
)
"""What a date or a time begins with."""
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{2,4})"
_BEFORE_SHORT_YEAR = r"(?i)^(\d{1,2}[-/. ](?:\d{1,2}|[a-z]+)[-/. ]|[a-z]+ \d{1,2},? |[a-z]+-)"
_MICROSECONDS_IN_A_DAY = 86_400e6


def looks_like_dates(known: pd.Series) -> bool:
    """Not so if most only begin as dates do, as the version 1.20.300 and the lap time 75:10 do."""
    if known.dtype.kind == "M":
        return True
    cells = known.iloc[:1000]
    return bool(cells.str.match(DATE).mean() > 0.5 and _parsed(cells, False).notna().mean() > 0.9)


def is_day_first(table: Table, column: pd.Series, otherwise: bool | None = None) -> bool | None:
    """Whether 03/04/2024 is in April here. None if no cell is written in that way.

    `otherwise` decides where the column does not show it.
    """
    if column.dtype.kind != "O":
        return None
    cells = column.drop_duplicates()
    parts = cells.str.extract(_YEAR_LAST).dropna().astype(int)
    # Years vary less than days do.
    may_lead = parts[1].max() <= 12 and parts[2].max() <= 31
    if may_lead and parts[2].nunique() > max(parts[0].nunique(), 3):
        raise ValueError(
            f"{table.place(parts.index[0])}: {cells[parts.index[0]]!r} in column {column.name!r} "
            "could have the year first or last. Write dates as 2024-01-31."
        )
    days_first, days_second = (parts.index[parts[at] > 12] for at in (0, 1))
    if len(days_first) and len(days_second):
        raise ValueError(
            f"{table.place(max(days_first[0], days_second[0]))}: column {column.name!r} has the "
            f"day first in {cells[days_first[0]]!r}, and the month first in "
            f"{cells[days_second[0]]!r}. Write all dates in one way, such as 2024-01-31."
        )
    if len(days_first) or len(days_second):
        return bool(len(days_first))
    if otherwise is None and len(unclear := parts.index[parts[0] != parts[1]]):
        raise ValueError(
            f"{table.place(unclear[0])}: {cells[unclear[0]]!r} in column {column.name!r} could "
            "have the day or the month first. Write dates as 2024-01-31."
        )
    return otherwise


def days(table: Table, column: pd.Series, day_first: bool | None) -> PerRow:
    """NaN for a gap. Times with a zone are taken in UTC."""
    missing = gaps(column)
    if column.dtype.kind == "M":
        moments = pd.to_datetime(column, utc=True)
    else:
        cells = column[~missing].astype(str).astype(object)
        moments = _parsed(cells, bool(is_day_first(table, cells, day_first))).reindex(column.index)
    if (wrong := moments.isna() & ~missing).any():
        raise ValueError(
            f"{table.place(wrong.idxmax())}: column {column.name!r} holds dates, but "
            f"{str(column[wrong.idxmax()])[:40]!r} is not one. Mend it, or write NA for a gap."
        )
    ticks = moments.dt.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64)
    return np.where(missing, np.nan, ticks / _MICROSECONDS_IN_A_DAY)


def part_of(days: PerRow, part: str) -> PerRow:
    """One of `PARTS`, with NaN for a gap."""
    whole = np.floor(days)
    if part == "weekday":
        return (whole + 3) % 7
    if part == "time of day":  # Rounded, or one time would differ from day to day.
        return np.round(24 * (days - whole), 6)
    dates = np.nan_to_num(whole).astype("datetime64[D]")
    start = dates.astype("datetime64[Y]" if part == "day of year" else "datetime64[M]")
    return whole - start.astype("datetime64[D]").astype(np.int64)


PARTS = ("day of year", "day of month", "weekday", "time of day")


def _parsed(cells: pd.Series, day_first: bool) -> pd.Series:
    places, spellings = pd.factorize(cells)
    text = pd.Series(spellings, dtype=str)
    text = text.where(text.str.match(DATE))  # pandas would take "now", or a bare number.
    text = text.mask(text.str.match(r"\d{1,2}:"), "1970-01-01 " + text)  # And not today.
    # pandas would take Jan-24 for a day, choose a century by today's date, and GMT+2 for -2.
    for digits, century in (("[0-4]", 20), ("[5-9]", 19)):
        year = rf"{_BEFORE_SHORT_YEAR}({digits}\d)(?=$|\s)"
        text = text.str.replace(re.compile(year), rf"\g<1>{century}\2", regex=True)
    text = text.str.replace(r"(?:GMT|UTC)([-+]\d)", r"\1", regex=True)
    # Told that the day is first, pandas would read 2024-01-02 in that way too.
    swapped = text.str.match(_YEAR_LAST) & day_first
    parts = [
        pd.to_datetime(own, format="mixed", dayfirst=swaps, utc=True, errors="coerce")
        for own, swaps in ((text[~swapped], False), (text[swapped], True))
    ]
    moments = pd.concat([part.dt.as_unit("us") for part in parts]).sort_index()
    return moments.iloc[places].set_axis(cells.index)
