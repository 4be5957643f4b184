"""Gets a table's text from a file, a pipe or a workbook, which is read exactly once."""

import gzip
import io
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jaxnn.tables.layout import Dialect

STANDARD_INPUT = Path("-")
_READERS = {".parquet": ("pyarrow", "parquet"), ".xlsx": ("openpyxl", "xlsx")}  # Package, extra.


def read_text(path: Path, dialect: Dialect) -> tuple[str, Dialect, list[str]]:
    """The text, how it is written, and notes. Other formats become CSV, to mean what CSV does."""
    content = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
    suffix = path.suffix.lower()
    as_csv = replace(dialect, separator=",", quotes=True)
    try:
        if suffix == ".parquet":
            return _parquet_text(content), replace(as_csv, header=True, skip_rows=0), []
        if suffix == ".xlsx":
            text, notes = _first_sheet(content)
            return text, as_csv, notes
        if suffix == ".gz":
            content = gzip.decompress(content)
    except ImportError:
        package, extra = _READERS[suffix]
        raise ValueError(
            f"{path}: reading {suffix} needs {package}. Run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in jaxnn\'s folder.'
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise ValueError(f"{path} is not a readable {suffix} file: {error}") from None
    return _decoded(content, dialect.encoding, path), dialect, []


def _parquet_text(content: bytes) -> str:
    frame = pd.read_parquet(io.BytesIO(content), engine="pyarrow")
    return frame.to_csv(index=any(frame.index.names), lineterminator="\r\n")


def _first_sheet(content: bytes) -> tuple[str, list[str]]:
    with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
        cells = pd.read_excel(book, header=None, dtype=object, na_filter=False)
        notes = []
        if len(book.sheet_names) > 1:
            notes = [f"Read {book.sheet_names[0]!r}, the first of {len(book.sheet_names)} sheets."]
    return cells.to_csv(header=False, index=False, lineterminator="\r\n"), notes


def _decoded(content: bytes, encoding: str, path: Path) -> str:
    try:
        return content.decode(encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not an encoding that Python knows") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}, line {line}: not {encoding.removesuffix('-sig')} text. Give its encoding, "
            "such as --encoding cp1252 or --encoding utf-16. Other formats are known by their "
            "suffix: .gz, .parquet or .xlsx."
        ) from None
