"""Guesses from a table's first rows what the user has not said: separator, header, decimal mark.

Nothing here parses text. A row is a list of stripped cells, at least one of which is not empty.
"""

import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

Rows = Sequence[Sequence[str]]

GAPS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
SEPARATORS = ("\t", ";", "|", ",", " ")  # On a tie the first wins: commas may be decimal ones.
_MOST_TITLES = 10
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Dialect:
    """How a file is written. What is left at None is worked out from its first rows."""

    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    quotes: bool | None = None


@dataclass(frozen=True)
class Expected:
    """Names that a header would hold. If `may_be_positions`, "3" may mean the third column."""

    names: Sequence[str] = ()
    may_be_positions: bool = False

    def found_in(self, row: Sequence[str]) -> int:
        """How many of the names `row` holds. A number may be there by chance, unless all are."""
        wanted = set(map(name_key, self.names))
        found = wanted.intersection(map(name_key, row))
        if self.may_be_positions:
            found -= set(map(str, range(len(row) + 1)))
        if found == wanted:
            return len(found)
        return sum(not is_number(name) for name in found)


def name_key(name: str) -> str:
    """The same for `Body Mass`, `body_mass`, and the `# body_mass` that NumPy writes."""
    words = unicodedata.normalize("NFC", name).casefold().replace("_", " ").split()
    return " ".join(words).removeprefix("# ")


def is_number(cell: str) -> bool:
    return bool(_POINT_NUMBER.fullmatch(cell) or _COMMA_NUMBER.fullmatch(cell))


def is_number_or_gap(cell: str) -> bool:
    return is_number(cell) or cell.lower() in GAPS


def filled(row: Sequence[str]) -> int:
    """The fields up to the last that is not empty."""
    return max((at for at, cell in enumerate(row, 1) if cell), default=0)


def commonest(counts: Iterable[int]) -> int:
    """The larger wins a tie, as a title is narrower than its table."""
    return max(statistics.multimode(counts), default=0)


def guess_separator(samples: Mapping[str, Rows], expected: Expected) -> str:
    """`samples` has the first rows as each of `SEPARATORS` splits them."""
    scores = {each: _score(rows, expected) for each, rows in samples.items()}
    by_spaces = scores.pop(" ")
    best = max(scores, key=lambda each: (*scores[each], each == "," and not scores[each][1]))
    names_fit, regularity = scores[best]
    if by_spaces[0] and not names_fit:
        return " "
    # Any text has spaces. They separate numbers where nothing else does, or beside a tab.
    aligned = best == "\t" and all("  " in "|".join(row) for row in _table_rows(samples[best]))
    has_numbers = any(map(is_number, itertools.chain.from_iterable(samples[" "])))
    if has_numbers and (aligned or regularity < 0.5) and by_spaces > (names_fit, 0.5):
        return " "
    return best


def _score(rows: Rows, expected: Expected) -> tuple[bool, float]:
    """Whether the names head rows that fit them; and the share of rows of the usual width."""
    widths = [len(row) for row in _table_rows(rows)]
    usual = commonest(widths)
    regularity = round(widths.count(usual) / len(widths), 1) if usual > 1 else 0.0
    header = _named_row(rows, expected)
    if header is None or header + 1 == len(rows):
        return False, regularity
    splits_rows = commonest(map(len, rows[header + 1 :])) > 1
    return splits_rows == (len(rows[header]) > 1), regularity


def _table_rows(rows: Rows) -> Rows:
    return list(itertools.dropwhile(_is_comment, rows)) or rows


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#")


def find_start(rows: Rows, expected: Expected, header: bool | None) -> tuple[int, bool]:
    """The table's first row, below any titles and comments, and whether it is a header."""
    if header is not False and (named := _named_row(rows, expected)) is not None:
        return named, True
    width = commonest(map(len, _table_rows(rows)))
    start = 0
    while start + 1 < len(rows) and _is_title(rows[start:], width, header):
        start += 1
    if header is None:
        header = not _starts_with_data(rows[start:])
    return start, header


def _named_row(rows: Rows, expected: Expected) -> int | None:
    """The row with the most expected names, down to the first that fills the table's width.

    Of two such rows, the one that looks less like a title, data or a remark is the header.
    """
    variety = commonest(len({*row} - {""}) for row in _table_rows(rows))
    if variety == 1:  # In a single column, no row is fuller than a title.
        rows = rows[: len(rows) - len(_table_rows(rows)) + _MOST_TITLES]
    candidates = []
    for at, row in enumerate(rows):
        cells = {*row} - {""}
        if found := expected.found_in(row):
            is_title, is_remark = filled(row) == 1 and variety > 1, row[0].startswith("# ")
            candidates.append((-found, is_title, any(map(is_number, row)), is_remark, at))
        if len(cells) >= max(variety, 2) and not _is_comment(row):
            break
    return min(candidates)[-1] if candidates else None


def _is_title(rows: Rows, width: int, header: bool | None) -> bool:
    """Whether the first row is a comment or a lone text, which is neither names nor data."""
    first = rows[0]
    if filled(first) > 1 or is_number_or_gap(first[0]):
        return _is_comment(first) and len(first) != width
    if len(first) != width:
        return True
    return width > 1 and header is not False and not _starts_with_data(rows[1:])


def _starts_with_data(rows: Rows) -> bool:
    """Whether most cells of the first row look like the cells below them."""
    first, votes = list(rows[0]), []
    counts_from_zero = first[:4] == ["0", "1", "2", "3"][: max(len(first), 2)]
    if counts_from_zero and (len(first) > 3 or any("." in row[0] for row in rows)):
        return False  # The names that pandas gives.
    for at, cell in enumerate(first):
        below = [row[at] for row in rows[1:] if at < len(row)]
        known = [other for other in below if other.lower() not in GAPS]
        numeric = sum(map(is_number, known)) >= len(known) / 2
        if cell.lower() not in GAPS and (numeric or len(set(known)) <= len(known) / 2):
            votes.append(is_number(cell) if numeric else cell in known)
    return sum(votes) > len(votes) / 2


def guess_decimal_mark(rows: Rows, separator: str, source: str) -> str:
    cells = list(itertools.chain.from_iterable(rows))
    commas = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    points = [cell for cell in cells if "." in cell and _POINT_NUMBER.fullmatch(cell)]
    # Only where the mark is unexpected is 1,234 or 1.234 more likely a thousand than a fraction.
    unexpected = points if separator == ";" else commas
    if unexpected and not (commas and points) and all(map(_GROUPED.fullmatch, unexpected)):
        raise ValueError(
            f"{source}: {unexpected[0]!r} could be a decimal or thousands. For a decimal pass "
            f"--decimal '{unexpected[0][-4]}'; for thousands, save the file without grouping."
        )
    sure_points = sum(not _GROUPED.fullmatch(cell) for cell in points)
    sure_commas = sum(not _GROUPED.fullmatch(cell) for cell in commas)
    return "," if sure_commas > sure_points or (commas and not points) else "."
