"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

_TABLE, _COLUMNS = "Reading the table", "Columns"

Out = Annotated[Path, Option(help="The folder for what is written.", file_okay=False)]
Hidden = Annotated[str | None, Option(help="Units in each hidden layer, such as 32,16.")]
Activation = Annotated[str | None, Option(help="relu, tanh, sigmoid, gelu and others.")]
BatchSize = Annotated[int | None, Option(help="Rows per step.")]

Target = Annotated[str | None, Option(help="The column to predict.", rich_help_panel=_COLUMNS)]
Task = Annotated[
    Literal["regression", "classification"] | None,
    Option(help="By default, chosen from the target's values.", rich_help_panel=_COLUMNS),
]
Ignore = Annotated[list[str] | None, Option(help="Columns to leave out.", rich_help_panel=_COLUMNS)]
Categorical = Annotated[
    list[str] | None, Option(help="Columns to treat as categories.", rich_help_panel=_COLUMNS)
]
Numeric = Annotated[
    list[str] | None,
    Option(help="Columns to keep as numbers, such as a row counter.", rich_help_panel=_COLUMNS),
]

Encoding = Annotated[str, Option(help="Such as cp1252 or utf-16.", rich_help_panel=_TABLE)]
Separator = Annotated[
    str | None, Option(help="One character, 'tab' or 'space'.", rich_help_panel=_TABLE)
]
Decimal = Annotated[str | None, Option(help="The decimal mark: . or ,", rich_help_panel=_TABLE)]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        help="Whether the first row names the columns.",
        rich_help_panel=_TABLE,
    ),
]
SkipRows = Annotated[int, Option(min=0, help="Lines above the table.", rich_help_panel=_TABLE)]
Quotes = Annotated[
    bool | None,
    Option(
        "--quotes/--no-quotes",
        help='Whether a " encloses a cell, or is ordinary text.',
        rich_help_panel=_TABLE,
    ),
]

UTF8 = "utf-8-sig"
OUT = Path("jaxnn-out")


def layer_sizes(hidden: str) -> tuple[int, ...]:
    sizes = hidden.replace(",", " ").split()
    if not sizes or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"--hidden must be whole numbers such as 32,16, got {hidden!r}")
    return tuple(map(int, sizes))


def required_target(target: str | None) -> str:
    if target is None:
        raise ValueError("a table needs --target COLUMN, the column to predict")
    return target
