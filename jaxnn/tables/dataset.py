"""A table as training and held-out rows, with the schema that reads more rows the same way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnn.data import Data
from jaxnn.shapes import PerRow, RowNumbers
from jaxnn.tables import columns
from jaxnn.tables.kinds import MAX_CATEGORIES, Kind, classify, looks_like_classes
from jaxnn.tables.labels import labelled, near_twins
from jaxnn.tables.layout import Dialect, Expected, is_number
from jaxnn.tables.reading import read_table
from jaxnn.tables.schema import Schema, modulator_of, with_targets
from jaxnn.tables.table import Table, gaps
from jaxnn.training.recipe.validation import split_rows

MAX_ENCODED_VALUES = 1_000_000_000


@dataclass(frozen=True)
class Dataset:
    """`training` and `held_out` have the columns' values; `train` and `test`, their inputs."""

    schema: Schema
    training: Data
    held_out: Data | None
    notes: list[str]  # Whatever was decided for the user, to be shown to them.
    option: Callable[[str], str]  # See `Table.option`.

    @cached_property
    def train(self) -> Data:
        return self.schema.encoded(self.training)

    @cached_property
    def test(self) -> Data | None:
        return self.held_out and self.schema.encoded(self.held_out)

    @property
    def scored(self) -> Data:
        """The values of the held-out rows, or of the training rows if none are held out."""
        return self.held_out or self.training

    @property
    def named_train(self) -> Data:
        """`train` with its inputs' names, so that a fit on it matches a DataFrame's by name."""
        x = pd.DataFrame(self.train.x, columns=self.schema.inputs, copy=False)
        return replace(self.train, x=x)

    def tested_on(self, path: Path, dialect: Dialect) -> Dataset:
        """With another table for its held-out rows."""
        rows, notes = self.schema.rows_of(self.schema.read(path, dialect), labelled=True)
        return replace(self, held_out=rows, notes=self.notes + [f"{path}: {own}" for own in notes])


class Target(NamedTuple):
    name: str
    y: PerRow
    classes: Sequence[str] | None


class Roles(NamedTuple):
    """What the user has said of some columns, under the table's own names."""

    modulator: str | None
    ignored: set[str]
    kinds: dict[str, Kind]

    @classmethod
    def of(
        cls,
        table: Table,
        modulator: str | None = None,
        ignore: Sequence[str] = (),
        categorical: Sequence[str] = (),
        numeric: Sequence[str] = (),
    ) -> Roles:
        categories = set(table.find_all(categorical, "categorical"))
        numbers = set(table.find_all(numeric, "numeric"))
        if both := categories & numbers:
            options = " and ".join(map(table.option, ("categorical", "numeric")))
            raise ValueError(f"column {min(both)!r} cannot be both {options}")
        return cls(
            modulator and table.find(modulator, table.option("modulator")),
            set(table.find_all(ignore, "ignore")),
            dict.fromkeys(categories, Kind.category) | dict.fromkeys(numbers, Kind.number),
        )

    def read(self, table: Table) -> pd.DataFrame:
        """The columns that are not ignored."""
        names = table.names[: table.width]
        frame = table.read([n for n in names if n == self.modulator or n not in self.ignored])
        numbers = frame.select_dtypes("number")
        whole = [name for name in numbers if not (numbers[name] > np.floor(numbers[name])).any()]
        return _with_text(table, frame, whole) if whole and table.has_leading_zeros() else frame


def load_dataset(
    path: Path,
    target: str,
    dialect: Dialect,
    *,
    task: str | None = None,
    holdout: float = 0.2,
    seed: int = 0,
    for_auto: bool = False,
    **given: Any,
) -> Dataset:
    """What else is `given` goes to `Roles.of`."""
    if not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, got {holdout}")
    table = read_table(path, dialect, Expected([target], may_be_positions=True))
    if not table.has_header:
        table.notes.append(f"No header: the columns are named 1 to {table.width}.")
    elif all(map(is_number, table.names[: table.width])):
        table.notes.append("The first row's numbers are taken as names; if data, pass --no-header.")
    target, roles = table.find(target, "--target"), Roles.of(table, **given)
    if target == roles.modulator or target in roles.ignored:
        raise ValueError(f"the target {target!r} cannot also be the modulator, or be ignored")
    if target in roles.kinds:
        task = "classification" if roles.kinds[target] is Kind.category else "regression"

    frame = with_targets(table, roles.read(table), target)
    if table.has_header and len(frame.columns) > 1 and frame.select_dtypes("number").empty:
        repeats = frame.eq(frame.columns).all(axis=1)
        if repeats.any():
            raise ValueError(f"{table.place(repeats.idxmax())}: the header again; remove it")
    aim, split = _target(table, frame.pop(target), task), None
    if holdout:
        split = split_rows(len(frame), holdout, classes=aim.y if aim.classes else None, seed=seed)
    return dataset_of(table, frame, aim, roles, for_auto, split)


def dataset_of(
    table: Table,
    frame: pd.DataFrame,
    target: Target,
    roles: Roles,
    for_auto: bool,
    split: tuple[RowNumbers, RowNumbers] | None = None,
) -> Dataset:
    """Categories and fillings come from the training rows alone.

    The model auto takes dates, and any number of categories.
    """
    kinds = _kinds(table, frame.drop(columns=[roles.modulator], errors="ignore"), roles, for_auto)
    frame = _with_text(table, frame, [name for name in kinds if kinds[name] is Kind.category])
    training = split[0] if split else np.arange(len(frame))
    inputs, notes = [], list(table.notes)
    for name, kind in kinds.items():
        if _is_usable(kind, for_auto):
            inputs.append(columns.learn(table, frame[name], training, kind))
        else:
            notes.append(_left_out(table, frame[name], kind))
    notes += near_twins(target.name, target.classes)
    for column in inputs:
        if (count := len(column.categories or ())) > MAX_CATEGORIES and not for_auto:
            raise ValueError(
                f"column {column.name!r} has {count:,} categories; the limit is "
                f"{MAX_CATEGORIES:,}, except for the model auto"
            )
        notes += near_twins(column.name, column.categories)
    names = table.names[: table.width]
    schema = Schema(target.name, target.classes, inputs, roles.modulator, names, table.has_header)
    if not schema.inputs:
        raise ValueError(
            f"{table.source} has no usable input column besides {target.name!r}. {' '.join(notes)}"
        )
    if len(frame) * len(schema.inputs) > MAX_ENCODED_VALUES and not for_auto:
        raise ValueError(
            f"{len(frame):,} rows of {len(schema.inputs):,} inputs is over {MAX_ENCODED_VALUES:,} "
            "values; ignore the columns with the most categories, or use the model auto"
        )
    values, filled = columns.values_of(table, frame, inputs)
    rows = Data(values, target.y, modulator_of(table, frame, roles.modulator))
    held_out = rows.take(split[1]) if split else None
    return Dataset(
        schema, rows.take(training) if split else rows, held_out, notes + filled, table.option
    )


def _kinds(table: Table, frame: pd.DataFrame, roles: Roles, for_auto: bool) -> dict[str, Kind]:
    kinds = {
        name: roles.kinds.get(name) or classify(table, frame[name], for_auto) for name in frame
    }
    counters = [name for name, kind in kinds.items() if kind is Kind.counter]
    if counters and not any(_is_usable(kind, for_auto) for kind in kinds.values()):
        kinds[counters[-1]] = Kind.number  # The only input. An index would come before it.
    return kinds


def _is_usable(kind: Kind, for_auto: bool) -> bool:
    return kind in (Kind.number, Kind.category) or (kind is Kind.date and for_auto)


def _with_text(table: Table, frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """`frame` with these columns as they are written, even if they hold numbers."""
    converted = [name for name in names if frame[name].dtype.kind in "iufM"]
    return frame.drop(columns=converted).join(table.text(converted))[frame.columns]


def _left_out(table: Table, column: pd.Series, kind: Kind) -> str:
    note = f"Ignored column {column.name!r}: {kind.value}."
    if kind is Kind.empty:
        return note
    if kind in (Kind.date, Kind.too_varied):
        return f"{note} The model auto would use it."
    if (table.numbers(column).notna() | gaps(column)).all():
        return f"{note} {table.option('numeric')} would keep it."
    if column.nunique() <= MAX_CATEGORIES:
        return f"{note} {table.option('categorical')} would keep it."
    return note


def _target(table: Table, cells: pd.Series, task: str | None) -> Target:
    name = str(cells.name)
    if task == "regression" or (task is None and not looks_like_classes(table, cells)):
        return Target(name, columns.strict_numbers(table, cells), None)
    classes, y = labelled(table, _with_text(table, cells.to_frame(), [name])[name])
    if len(classes) > MAX_CATEGORIES or len(classes) > max(len(cells) / 2, 4):
        raise ValueError(
            f"the target {name!r} has {len(classes):,} labels in {len(cells):,} rows, "
            "too many to be classes"
        )
    if len(classes) < 2:
        raise ValueError(f"the target {name!r} is {classes[0]!r} in every row")
    return Target(name, y, classes)
