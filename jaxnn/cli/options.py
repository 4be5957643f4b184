"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from jaxnn.tables.layout import Dialect

if TYPE_CHECKING:
    from jaxnn.tables.dataset import Dataset

OUT = Path("jaxnn-out")
Modulated = Literal["uesmann", "blending", "hinput"]
Out = Annotated[Path, Option(help="The folder for what is written.", file_okay=False)]
Hidden = Annotated[str | None, Option(help="Units in each hidden layer, such as 32,16.")]
BatchSize = Annotated[int | None, Option(help="Rows per step.")]

column = functools.partial(Option, rich_help_panel="Columns")
_reading = functools.partial(Option, rich_help_panel="Reading the table")


@dataclass(frozen=True)
class DialectOptions(Dialect):
    encoding: Annotated[str, _reading(help="Such as cp1252 or utf-16.")] = Dialect.encoding
    separator: Annotated[str | None, _reading(help="One character, 'tab' or 'space'.")] = None
    decimal: Annotated[str | None, _reading(help="The decimal mark: . or ,")] = None
    header: Annotated[bool | None, _reading(help="Whether the first row names the columns.")] = None
    skip_rows: Annotated[int, _reading(min=0, help="Lines above the table.")] = 0
    quotes: Annotated[
        bool | None, _reading(help='Whether a " encloses a cell, or is ordinary text.')
    ] = None


@dataclass(frozen=True)
class Columns:
    target: Annotated[str | None, column(help="The column to predict.")] = None
    task: Annotated[
        Literal["regression", "classification"] | None,
        column(help="By default, chosen from the target's values."),
    ] = None
    ignore: Annotated[list[str] | None, column(help="Columns to leave out.")] = None
    categorical: Annotated[list[str] | None, column(help="Columns to treat as categories.")] = None
    numeric: Annotated[
        list[str] | None, column(help="Columns to keep as numbers, such as a row counter.")
    ] = None

    def of(self, table: Path, reading: DialectOptions, **settings: Any) -> "Dataset":
        from jaxnn.tables.dataset import load_dataset  # Late, as it imports pandas.

        if self.target is None:
            raise ValueError("a table needs --target COLUMN, the column to predict")
        given = {name: value for name, value in vars(self).items() if value}
        return load_dataset(table, dialect=reading, **settings | given)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` for Typer, with an option for each field of a parameter that is a dataclass."""
    groups, parameters = {}, []
    for name, parameter in inspect.signature(command).parameters.items():
        own = [parameter]
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name], own = group, list(inspect.signature(group).parameters.values())
        parameters += [each.replace(kind=each.KEYWORD_ONLY) for each in own]

    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{own.name: given.pop(own.name) for own in fields(group)})
        command(**given)

    functools.update_wrapper(gathered, command, assigned=("__name__", "__doc__"))
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathered


def layer_sizes(hidden: str | None) -> tuple[int, ...]:
    return whole_numbers("--hidden", hidden or "", example="32,16", fewest=1)


def whole_numbers(option: str, text: str, example: str, fewest: int = 0) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if len(words) < fewest or not all(word.isdecimal() for word in words):
        raise ValueError(f"{option} must be whole numbers such as {example}, got {text!r}")
    return tuple(map(int, words))
