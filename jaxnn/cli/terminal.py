"""Output in which a user's text stays text: no markup, escape codes or formulas."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plain(value: object) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(value))


def say(*lines: object) -> None:
    for line in lines:
        print(plain(line), flush=True)


def complain(message: str) -> None:
    print(plain(" ".join(message.splitlines())), file=sys.stderr)


def show_table(header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left and the rest right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, title in enumerate(header):
        table.add_column(
            Text(plain(title)), justify="left" if at < left else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 1000)
    console.print()
    console.print(table)
    console.print()


def spreadsheet_text(label: str) -> str:
    """A leading apostrophe stops a spreadsheet from running a label such as =1+1."""
    is_formula = label.startswith(("=", "+", "-", "@", "\t", "\r"))
    return "'" + label if is_formula and not re.fullmatch(r"[-+][\d.]*", label) else label


def save_figures(figures: Mapping[str, "Figure"], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.png" for name in figures]
    for path, figure in zip(paths, figures.values(), strict=True):
        figure.savefig(path)
    return paths
