"""Splits a table's text into rows. Each line is used, counted in a note, or named in an error."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jaxnn.tables import layout, sources
from jaxnn.tables.layout import Dialect, Expected
from jaxnn.tables.table import numbered_names, refuse_repeated
from jaxnn.tables.text_table import CELL_END, ROW_END, TextTable

MAX_COLUMNS = 50_000
_SAMPLE_LINES = 200
_NOT_MARKS = bytes(set(range(256)) - {ord(CELL_END), ord(ROW_END)})
_QUOTED_OR_TAB = re.compile(r'("[^"]*")|\t')
_QUOTED_OR_LAST_SPACES = re.compile(r'("[^"]*")| +(?=[\r\n]|\Z)')

Record = tuple[int, int, list[str]]  # The lines that it spans, as a slice's ends, and its cells.


def read_table(path: Path, dialect: Dialect, expected: Expected) -> TextTable:
    """`path` may be `-`, for standard input."""
    source = "standard input" if path == sources.STANDARD_INPUT else str(path)
    dialect = _spelled_out(dialect)
    text, dialect, notes = sources.read_text(path, dialect)
    content = _cleaned(text, dialect, source)
    del text
    lines = _first_lines(content, dialect.skip_rows)
    dialect = replace(dialect, separator=dialect.separator or _separator(lines, dialect, expected))
    sample = _sample(lines, dialect)
    if not sample:
        raise ValueError(f"{source} has no rows")
    rows = [cells for _, _, cells in sample]
    start, has_header = layout.find_start(rows, expected, dialect.header)
    header = rows[start] if has_header else []
    n_above = start + 1 if has_header else start
    body = rows[n_above:]
    fields = _field_count(header, body)
    if fields > MAX_COLUMNS:
        raise ValueError(f"{source} has {fields:,} columns; the limit is {MAX_COLUMNS:,}")
    if header[:1] == ["#"] and len(header) == fields + 1:
        header = header[1:]  # NumPy writes "# a b" above columns that spaces separate.
    fields = max(fields, layout.filled(header))

    for record in sample[: start + 1]:
        _refuse_stray_quote(record, lines, dialect, fields, source)
    if start:
        first, last = sample[0][0] + 1, sample[start - 1][1]
        span = f"line {first}" if first == last else f"lines {first} to {last}"
        notes.append(f"Skipped {span}, above the table: {lines[first - 1].strip()[:40]!r}.")
    begin = sample[n_above - 1][1] if n_above else dialect.skip_rows
    offset = len("".join(lines[:begin]).encode())
    if cells := _plain_rows(content[offset:], str(dialect.separator), fields):
        numbers: Sequence[int] = range(begin + 1, begin + 1 + cells.count(ord(ROW_END)))
    else:
        numbers, cells = _rows(list(_lines(content)), begin, dialect, fields, source, notes)
    if not numbers:
        raise ValueError(f"{source} has a header and no rows; if it is data, pass --no-header")

    width = _width(header, cells, numbers, fields, source)
    decimal = dialect.decimal or layout.guess_decimal_mark(body, str(dialect.separator), source)
    names = _names(header, fields, source)
    return TextTable(source, names, width, has_header, decimal, notes, numbers, cells)


def _spelled_out(dialect: Dialect) -> Dialect:
    named = {"tab": "\t", "\\t": "\t", "space": " "}
    separator = named.get(dialect.separator or "", dialect.separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator must be one character, 'tab' or 'space', got {separator!r}")
    if dialect.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', got {dialect.decimal!r}")
    return replace(dialect, separator=separator)


def _cleaned(text: str, dialect: Dialect, source: str) -> bytes:
    if "\0" in text[:2]:
        raise ValueError(f"{source} starts with a zero byte; try --encoding utf-16-le or utf-16-be")
    for padding in {"\0", CELL_END, ROW_END} - {dialect.separator}:
        text = text.replace(padding, " ")
    if text.startswith("```"):  # The fence that opens a Markdown block is skipped as a title.
        text = text.rstrip().removesuffix("```")
    return text.removeprefix("\ufeff").encode()


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _first_lines(content: bytes, skip_rows: int) -> list[str]:
    """Enough to judge the table by, however many comments are above it."""
    rest = itertools.islice(_lines(content), skip_rows, None)
    remarks = list(itertools.takewhile(lambda line: line.isspace() or line[0] == "#", rest))
    return list(itertools.islice(_lines(content), skip_rows + len(remarks) + _SAMPLE_LINES))


def _records(lines: Sequence[str], begin: int, dialect: Dialect) -> Iterator[Record]:
    rest = lines[begin:]
    if dialect.separator == " ":
        text = _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", "".join(rest))
        rest = io.StringIO(_QUOTED_OR_LAST_SPACES.sub(r"\1", text), newline="").readlines()
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        rest,
        delimiter=str(dialect.separator),
        quoting=csv.QUOTE_NONE if dialect.quotes is False else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )
    start = begin
    for cells in reader:
        end = begin + reader.line_num
        yield start, end, cells
        start = end


def _sample(lines: Sequence[str], dialect: Dialect) -> list[Record]:
    """The first records that hold anything, with their cells stripped."""
    return [
        (start, end, [cell.strip() for cell in cells])
        for start, end, cells in _records(lines, dialect.skip_rows, dialect)
        if "".join(cells).strip()
    ]


def _separator(lines: Sequence[str], dialect: Dialect, expected: Expected) -> str:
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        return declared[1]
    samples = {
        each: [cells for _, _, cells in _sample(lines, replace(dialect, separator=each))]
        for each in layout.SEPARATORS
    }
    return layout.guess_separator(samples, expected)


def _field_count(header: Sequence[str], body: layout.Rows) -> int:
    """What every row must have. All may end in a separator that the header lacks."""
    if not body or len(header) in statistics.multimode(map(len, body)):
        return len(header)
    return layout.commonest(map(len, body))


def _plain_rows(body: bytes, separator: str, fields: int) -> bytes | None:
    """What `_rows` would pack, many times sooner, if nothing is quoted and every line is full."""
    if b'"' in body or not separator.isascii() or separator == " " or fields == 1:
        return None
    if b"\r" in body:
        body = body.replace(b"\r\n", b"\n")
    if not body.endswith((b"\n", b"\r")):
        body += b"\n"
    to_marks = bytes.maketrans(f"{separator}\n\r".encode(), (CELL_END + ROW_END * 2).encode())
    cells = body.translate(to_marks)
    full_row = (CELL_END * (fields - 1) + ROW_END).encode()
    marks = cells.translate(None, _NOT_MARKS)
    return cells if marks == full_row * (len(marks) // fields) else None


def _rows(
    lines: Sequence[str], begin: int, dialect: Dialect, fields: int, source: str, notes: list[str]
) -> tuple[list[int], bytes]:
    """Each row's line, and the packed cells. A blank line is a row only in a single column."""
    numbers, packed, blank = [], [], []
    for record in _records(lines, begin, dialect):
        start, end, cells = record
        if end - start > 1:
            _refuse_stray_quote(record, lines, dialect, fields, source)
        if len(cells) != fields:
            if "".join(cells).strip() or (fields == 1 and len(cells) > 1):
                raise _misfit(source, start + 1, len(cells), fields)
            if len(cells) < 2 and fields > 1:
                blank.append(start + 1)
                continue
            cells = [""] * fields
        numbers.append(start + 1)
        row = CELL_END.join(cells) or " "  # pandas finds no column in a row without a character.
        packed.append((row + ROW_END).encode())
    if between := [line for line in blank if numbers and numbers[0] < line < numbers[-1]]:
        notes.append(f"Skipped blank lines: {len(between):,}, the first on line {between[0]}.")
    return numbers, b"".join(packed)


def _misfit(source: str, line: int, found: int, fields: int) -> ValueError:
    if found > fields:
        problem, advice = "more", "Quote any cell that holds the separator, and name every column."
    else:
        problem, advice = "fewer", "Keep the separator of an empty cell; remove lines of remarks."
    return ValueError(
        f"{source}, line {line}: {problem} fields than the table has columns "
        f"({found} for {fields}). {advice}"
    )


def _refuse_stray_quote(
    record: Record, lines: Sequence[str], dialect: Dialect, fields: int, source: str
) -> None:
    """A cell may span lines, but not if it is closed badly or its lines would pass for rows."""
    start, end, cells = record
    if end - start == 1 or dialect.quotes:
        return
    own = lines[start:end]
    numbers = sum(layout.is_number(cell.strip()) for cell in cells)
    rows = sum(
        len(row) == fields and sum(layout.is_number_or_gap(c.strip()) for c in row) >= numbers
        for _, _, row in _records(own, 0, replace(dialect, quotes=False))
    )
    try:
        list(csv.reader(own, delimiter=str(dialect.separator), skipinitialspace=True, strict=True))
        if fields == 1 or rows <= max(len(own) / 2, 1):
            return
    except csv.Error:
        pass
    raise ValueError(
        f"{source}, line {start + 1}: a quote opens a cell that runs on to line {end}. "
        "If quotes are ordinary text here, pass --no-quotes; if that is one cell, --quotes."
    )


def _width(
    header: Sequence[str], cells: bytes, numbers: Sequence[int], fields: int, source: str
) -> int:
    """The columns up to the last that has a name or a value."""
    width = layout.filled(header)
    if width == fields:
        return width
    for line, row in zip(numbers, cells.decode().split(ROW_END), strict=False):
        width = max(width, row.rstrip().count(CELL_END) + 1)  # CELL_END counts as a space.
        if header and width > len(header):
            raise _misfit(source, line, width, len(header))
    return width


def _names(header: Sequence[str], fields: int, source: str) -> list[str]:
    if not header:
        return numbered_names(fields)
    padded = [*header, *[""] * fields][:fields]
    names = [name or f"unnamed {at + 1}" for at, name in enumerate(padded)]
    refuse_repeated(names, source)
    return names
