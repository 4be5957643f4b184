"""Reads a delimited file into columns of numbers or text, or says what stops it."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

GAPS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
MAX_COLUMNS = 50_000
_SAMPLE_ROWS = 200
_SEPARATORS = ("\t", ";", "|", ",")  # On a tie the first wins: commas may be decimal ones.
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


@dataclass
class TableFile:
    """A file whose layout is known. `read` then loads it."""

    path: Path
    dialect: Dialect  # With nothing left at None.
    names: list[str]
    first_line: int  # Of the rows, counting from 0.
    sample: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def find(self, name: str, option: str) -> str:
        """The column that the user means by `name`, in any letter case."""
        wanted = name.strip()
        alike = [own for own in self.names if own.casefold() == wanted.casefold()]
        if wanted in alike or len(alike) == 1:
            return wanted if wanted in alike else alike[0]
        if alike:
            raise ValueError(
                f"{option} {name!r} could be any of the columns {alike}; match its case"
            )
        if not self.dialect.header:
            raise ValueError(
                f"{self.path} has no column {name!r} for {option}: it seems to have no header, "
                f"so its columns are 1 to {len(self.names)}. Give a number, or pass --header if "
                "its first row is one."
            )
        shown = ", ".join(map(repr, self.names[:12])) + ", ..." * (len(self.names) > 12)
        raise ValueError(f"{self.path} has no column {name!r} for {option}; it has {shown}")

    def read(self, as_text: Collection[str] = ()) -> pd.DataFrame:
        """The rows, indexed by line number. Columns not wholly numeric stay text, gaps as NaN."""
        dialect, width = self.dialect, len(self.names)
        # pandas parses numbers far faster than text, so let it wherever the sample allows.
        fast = dialect.separator != dialect.decimal
        text = {
            at: "str"
            for at, name in enumerate(self.names)
            if name in as_text or not fast or not all(_is_number(row[at]) for row in self.sample)
        }
        try:
            frame = pd.read_csv(
                self.path,
                encoding=dialect.encoding,
                sep=dialect.separator,
                decimal=dialect.decimal if fast else ".",
                header=None,
                names=range(_width_with_trailing(self)),
                index_col=False,
                skiprows=self.first_line,
                dtype=text,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                compression=None,
            )
        except UnicodeError as error:
            raise _encoding_error(self.path, dialect, error) from None
        except pd.errors.ParserError as error:
            raise ValueError(
                f"{self.path}: {str(error).rpartition('error: ')[2].strip()}"
            ) from None
        frame.index += self.first_line + 1
        words = [at for at in frame if frame[at].dtype.kind not in "iuf"]
        for at in words:
            frame[at] = frame[at].astype("str").str.strip().replace("", np.nan)
        frame = frame.dropna(how="all")
        if (spilled := frame.iloc[:, width:].notna().any(axis=1)).any():
            raise ValueError(
                f"{self.path}, line {spilled.idxmax()}: more fields than the {width} columns"
            )
        for at in words:
            frame[at] = frame[at].mask(frame[at].str.lower().isin(GAPS))
        return frame.iloc[:, :width].set_axis(self.names, axis=1)

    def numbers(self, column: pd.Series) -> pd.Series:
        """A column as finite floats, with NaN for whatever is not one."""
        if column.dtype.kind not in "iuf":
            if self.dialect.decimal == ",":
                column = column.mask(column.str.contains(".", regex=False)).str.replace(",", ".")
            column = pd.to_numeric(column, errors="coerce")
        return column.astype(np.float64).replace([np.inf, -np.inf], np.nan)


def open_table(path: Path, dialect: Dialect, expected: Sequence[str] = ()) -> TableFile:
    """Work out the layout. A first row that holds one of the `expected` names is a header."""
    lines = _first_lines(path, dialect)
    separator = {"tab": "\t", "\\t": "\t"}.get(dialect.separator or "", dialect.separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator must be one character or 'tab', got {separator!r}")
    separator = separator or max(_SEPARATORS, key=lambda each: _regularity(lines, each))
    numbered = [(at + dialect.skip_rows, row) for at, row in _rows(lines, separator)]
    if not numbered:
        raise ValueError(f"{path} has no rows")
    rows = [row for _, row in numbered]
    _refuse_title(path, numbered, dialect)

    names = {name.casefold() for name in expected if not name.isdigit()}
    header = dialect.header
    if header is None:
        header = any(cell.casefold() in names for cell in rows[0]) or not _starts_with_data(rows)
    body = rows[header:]
    if not body:
        raise ValueError(f"{path} has a header and no rows; if that row is data, pass --no-header")
    width = _filled(rows[0]) if header else max(map(_filled, rows))
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    titles = rows[0][:width] if header else [str(at + 1) for at in range(width)]
    titles = [title or f"unnamed {at + 1}" for at, title in enumerate(titles)]
    if repeated := [title for title, count in Counter(titles).items() if count > 1]:
        raise ValueError(f"{path} has more than one column named {repeated[0]!r}; rename one")

    decimal = dialect.decimal or _decimal_mark(path, body, separator)
    if decimal not in (".", ","):
        raise ValueError(f"--decimal must be '.' or ',', got {decimal!r}")
    settled = Dialect(dialect.encoding, separator, decimal, header, dialect.skip_rows)
    sample = [row + [""] * (width - len(row)) for row in body]
    notes = [] if header else [f"No header: the columns are named 1 to {width}."]
    return TableFile(path, settled, titles, numbered[header][0], sample, notes)


def _first_lines(path: Path, dialect: Dialect) -> list[str]:
    try:
        with path.open(encoding=dialect.encoding, newline="") as file:
            lines = list(
                itertools.islice(file, dialect.skip_rows, dialect.skip_rows + _SAMPLE_ROWS)
            )
    except LookupError:
        raise ValueError(
            f"--encoding {dialect.encoding!r} is not an encoding that Python knows"
        ) from None
    except UnicodeError as error:
        raise _encoding_error(path, dialect, error) from None
    if any("\0" in line for line in lines):
        raise _encoding_error(path, dialect, "it holds zero bytes")
    return lines


def _encoding_error(path: Path, dialect: Dialect, cause: object) -> ValueError:
    name = dialect.encoding.removesuffix("-sig")
    return ValueError(
        f"{path} is not {name} text ({getattr(cause, 'reason', cause)}). Give its encoding, "
        "such as --encoding cp1252 or --encoding utf-16; save a spreadsheet as CSV first."
    )


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, each with its position."""
    try:
        parsed = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"the first rows are not a table: {error}") from None
    stripped = ([cell.strip() for cell in row] for row in parsed)
    return [(at, row) for at, row in enumerate(stripped) if any(row)]


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that have the usual number of fields, if that is at least two."""
    widths = Counter(len(row) for _, row in _rows(lines, separator))
    [(width, count)] = widths.most_common(1) or [(0, 0)]
    return round(count / widths.total(), 1) if width > 1 else 0.001 * (separator == ",")


def _filled(row: list[str]) -> int:
    """The fields up to the last that is not empty."""
    return max(at for at, cell in enumerate(row, 1) if cell)


def _width_with_trailing(table: TableFile) -> int:
    return max(len(table.names), *map(len, table.sample)) + 1


def _refuse_title(path: Path, numbered: list[tuple[int, list[str]]], dialect: Dialect) -> None:
    usual = Counter(_filled(row) for _, row in numbered).most_common(1)[0][0]
    line, first = numbered[0]
    if _filled(first) >= usual or (
        dialect.header is not True and _starts_with_data([r for _, r in numbered])
    ):
        return
    start = next(at for at, row in numbered if _filled(row) >= usual)
    raise ValueError(
        f"{path}, line {line + 1}: {first[0][:40]!r} has {_filled(first)} of the usual "
        f"{usual} fields. If a title, pass --skip-rows {start}; if the header, name all columns "
        "or set --separator."
    )


def _is_number(cell: str) -> bool:
    return not cell or bool(_POINT_NUMBER.fullmatch(cell) or _COMMA_NUMBER.fullmatch(cell))


def _starts_with_data(rows: list[list[str]]) -> bool:
    """Whether most cells of the first row look like the cells below them."""
    first, votes = rows[0], []
    if len(first) > 3 and first[:4] == ["0", "1", "2", "3"]:
        return False  # The names that pandas gives.
    for at, cell in enumerate(first):
        below = [row[at] for row in rows[1:] if at < len(row)]
        known = [other for other in below if other.lower() not in GAPS]
        numeric = sum(map(_is_number, known)) >= len(known) / 2
        if cell.lower() not in GAPS and (numeric or len(set(known)) <= len(known) / 2):
            votes.append(_is_number(cell) if numeric else cell in known)
    return sum(votes) > len(votes) / 2


def _decimal_mark(path: Path, rows: list[list[str]], separator: str) -> str:
    cells = list(itertools.chain.from_iterable(rows))
    commas = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    points = [cell for cell in cells if "." in cell and _POINT_NUMBER.fullmatch(cell)]
    # Only where the mark is unexpected is 1,234 or 1.234 more likely a thousand than a fraction.
    unexpected = points if separator == ";" else commas
    if unexpected and not (commas and points) and all(map(_GROUPED.fullmatch, unexpected)):
        raise ValueError(
            f"{path}: {unexpected[0]!r} could be a decimal or thousands. For a decimal pass "
            f"--decimal '{unexpected[0][-4]}'; for thousands, save the file without grouping."
        )
    sure = [sum(not _GROUPED.fullmatch(cell) for cell in own) for own in (points, commas)]
    return "," if sure[1] > sure[0] or (commas and not points) else "."
