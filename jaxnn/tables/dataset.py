"""A table as training and held-out rows, with the schema that encodes more rows the same way."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnn.data import Data
from jaxnn.models.layers import output_for
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables import columns
from jaxnn.tables.columns import Column, Kind
from jaxnn.tables.layout import Dialect, Expected, is_number
from jaxnn.tables.reading import read_table
from jaxnn.tables.table import Table
from jaxnn.training.recipe.validation import split_rows


@dataclass(frozen=True)
class Schema:
    """What a model file remembers of its table."""

    target: str
    classes: Sequence[str] | None  # None for a regression.
    columns: Sequence[Column]
    modulator: str | None
    all_names: Sequence[str]  # Of the whole table, for placing the columns of one without a header.
    has_header: bool = False  # True if even names such as 1, 2, 3 stood in a header.

    @property
    def inputs(self) -> list[str]:
        return [name for column in self.columns for name in column.inputs]

    @property
    def output(self) -> str:
        """The output layer that suits the target."""
        return output_for(self.classes)

    def to_notes(self) -> dict[str, Any]:
        return {"table": asdict(self)}

    @classmethod
    def from_notes(cls, notes: Any, path: Path) -> "Schema":
        try:
            stored = notes["table"]
            return cls(**{**stored, "columns": [Column(**column) for column in stored["columns"]]})
        except (TypeError, KeyError):
            raise ValueError(
                f"{path} names no table columns: it was not written by `jaxnn fit`. "
                "Load it in Python, with jaxnn.load or jaxnn.sklearn.load."
            ) from None

    def read(self, path: Path, dialect: Dialect) -> tuple[Matrix, PerRow | None, list[str]]:
        """Another table's inputs and modulator, with columns matched by name, and notes."""
        needed = [column.name for column in self.columns]
        if self.modulator:
            needed.append(self.modulator)
        numbered = list(self.all_names) == [str(at + 1) for at in range(len(self.all_names))]
        if numbered and not self.has_header and dialect.header is None:
            dialect = replace(dialect, header=False)
        table = read_table(path, dialect, Expected(needed))
        if not table.has_header:
            self._name_by_position(table)
        found = self._match(table, needed)
        text = [found[column.name] for column in self.columns if column.categories is not None]
        frame = table.read(list(found.values()), text).set_axis(needed, axis=1)
        x, notes = columns.encode(table, frame, self.columns)
        return x, _modulator(table, frame, self.modulator), table.notes + notes

    def _match(self, table: Table, needed: Sequence[str]) -> dict[str, str]:
        """The table's own name for each needed column. `t` cannot stand for both `t` and `T`."""
        found, taken = {}, set(self.all_names)
        for name in needed:
            found[name] = own = table.find(name, "the model")
            if own != name and own in taken:
                raise ValueError(
                    f"{table.source} has no column {name!r} for the model; {own!r} is another one"
                )
            taken.add(own)
        return found

    def _name_by_position(self, table: Table) -> None:
        without_target = [name for name in self.all_names if name != self.target]
        fitting = [
            list(names)
            for names in (self.all_names, without_target)
            if table.width <= len(names) <= len(table.names)
        ]
        if not all(name.isdigit() for name in self.all_names):
            raise ValueError(
                f"{table.source} seems to have no header. It needs one that names the model's "
                "columns; pass --header if its first row is one."
            )
        if not fitting:
            raise ValueError(
                f"{table.source}, line {table.lines[0]}: without a header a row needs the model's "
                f"{len(self.all_names)} columns in their order, or all but the target, "
                f"got {len(table.names)}. Pass --header if the first row is one."
            )
        if len(fitting) > 1 and self.all_names[-1] != self.target:
            raise ValueError(
                f"{table.source}, line {table.lines[0]}: the empty last field could be a gap, or "
                "the row may lack the target. Write NA for a gap, or remove the last separator."
            )
        table.width = len(fitting[0])
        table.names = fitting[0] + [f"unnamed {at}" for at in range(table.width, len(table.names))]


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    train: Data
    test: Data | None
    notes: list[str]  # Whatever was decided for the user, to be shown to them.

    @property
    def scored(self) -> Data:
        """The held-out rows, or the training rows if none are held out."""
        return self.test or self.train

    @property
    def named_train(self) -> Data:
        """`train` with its inputs' names, so that a fit on it matches a DataFrame's by name."""
        x = pd.DataFrame(self.train.x, columns=self.schema.inputs, copy=False)
        return replace(self.train, x=x)


def load_dataset(
    path: Path,
    target: str,
    dialect: Dialect,
    *,
    task: str | None = None,
    modulator: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    holdout: float = 0.2,
    seed: int = 0,
) -> Dataset:
    """Categories and fillings come from the training rows alone."""
    if not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, got {holdout}")
    table = read_table(path, dialect, Expected([target], may_be_positions=True))
    names, notes = table.names[: table.width], table.notes
    if not table.has_header:
        notes.append(f"No header: the columns are named 1 to {table.width}.")
    elif all(map(is_number, names)):
        notes.append("The first row's numbers are taken as names; if data, pass --no-header.")
    target = table.find(target, "--target")
    modulator = modulator and table.find(modulator, "--modulator")
    ignored = _find_all(table, ignore, "--ignore")
    chosen = _chosen_kinds(table, categorical, numeric)
    if target == modulator or target in ignored:
        raise ValueError(f"the target {target!r} cannot also be the modulator, or be ignored")
    if target in chosen:
        task = "classification" if chosen[target] is Kind.category else "regression"

    frame = table.read([name for name in names if name == modulator or name not in ignored])
    numbers = frame.select_dtypes("number")
    whole = [name for name in numbers if not (numbers[name] > np.floor(numbers[name])).any()]
    if whole and table.has_leading_zeros():
        frame = _with_text(table, frame, whole)
    if (unlabelled := columns.gaps(frame[target])).any():
        frame = frame[~unlabelled]
        notes.append(
            f"Left out {columns.counted(unlabelled.sum(), 'row')} with no {target} "
            f"(empty, NA or ?), the first on line {unlabelled.idxmax()}."
        )
    if frame.empty:
        raise ValueError(f"{table.source}: column {target!r} has no values")
    if table.has_header and len(frame.columns) > 1 and frame.select_dtypes("number").empty:
        repeats = frame.eq(frame.columns).all(axis=1)
        if repeats.any():
            raise ValueError(
                f"{table.source}, line {repeats.idxmax()}: the header again; remove it"
            )
    y, classes = _targets(table, frame[target], task)
    train, test = np.arange(len(y)), None
    if holdout:
        train, test = split_rows(len(y), holdout, classes=y if classes else None, seed=seed)

    kinds = _kinds(table, frame.drop(columns=[target, modulator], errors="ignore"), chosen)
    frame = _with_text(table, frame, [name for name in kinds if kinds[name] is Kind.category])
    inputs = []
    for name, kind in kinds.items():
        if kind is Kind.number:
            inputs.append(columns.learn_number(table, frame[name].iloc[train]))
        elif kind is Kind.category:
            inputs.append(columns.learn_category(table, frame[name].iloc[train]))
        else:
            notes.append(_left_out(table, frame[name], kind))
    for name, labels in [(target, classes), *((each.name, each.categories) for each in inputs)]:
        notes += columns.near_twins(name, labels)
    schema = Schema(target, classes, inputs, modulator, names, table.has_header)
    if not schema.inputs:
        raise ValueError(
            f"{table.source} has no usable input column besides {target!r}. {' '.join(notes)}"
        )
    x, filled = columns.encode(table, frame, inputs)
    rows = Data(x, y, _modulator(table, frame, modulator))
    held = None if test is None else rows.take(test)
    return Dataset(schema, rows.take(train), held, notes + filled)


def _find_all(table: Table, names: Sequence[str], option: str) -> set[str]:
    """Each of `names` is a column, or several with commas between them."""
    known = {name.casefold() for name in table.names}
    parts: list[str] = []
    for name in names:
        parts += [name] if name.casefold() in known else name.split(",")
    return {table.find(part, option) for part in parts}


def _chosen_kinds(
    table: Table, categorical: Sequence[str], numeric: Sequence[str]
) -> dict[str, Kind]:
    categories = _find_all(table, categorical, "--categorical")
    numbers = _find_all(table, numeric, "--numeric")
    if both := categories & numbers:
        raise ValueError(f"column {min(both)!r} cannot be both --categorical and --numeric")
    return dict.fromkeys(categories, Kind.category) | dict.fromkeys(numbers, Kind.number)


def _kinds(table: Table, frame: pd.DataFrame, chosen: dict[str, Kind]) -> dict[str, Kind]:
    kinds = {name: chosen.get(name) or columns.classify(table, frame[name]) for name in frame}
    counters = [name for name, kind in kinds.items() if kind is Kind.counter]
    if counters and not {Kind.number, Kind.category} & set(kinds.values()):
        kinds[counters[-1]] = Kind.number  # The only input. An index would come before it.
    return kinds


def _with_text(table: Table, frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """`frame` with these columns as they are written, even if they hold numbers."""
    converted = [name for name in names if frame[name].dtype.kind in "iuf"]
    return frame.drop(columns=converted).join(table.text(converted))[frame.columns]


def _left_out(table: Table, column: pd.Series, kind: Kind) -> str:
    note = f"Ignored column {column.name!r}: {kind.value}."
    if kind is Kind.empty:
        return note
    if (table.numbers(column).notna() | columns.gaps(column)).all():
        return f"{note} --numeric would keep it."
    if column.nunique() <= columns.MAX_CATEGORIES:
        return f"{note} --categorical would keep it."
    return note


def _targets(
    table: Table, target: pd.Series, task: str | None
) -> tuple[PerRow, Sequence[str] | None]:
    if task == "regression" or (task is None and not columns.looks_like_classes(table, target)):
        return columns.strict_numbers(table, target), None
    name = str(target.name)
    classes, y = columns.labelled(table, _with_text(table, target.to_frame(), [name])[name])
    if len(classes) > columns.MAX_CATEGORIES or len(classes) > max(len(target) / 2, 4):
        raise ValueError(
            f"the target {name!r} has {len(classes):,} labels in {len(target):,} rows, "
            "too many to be classes"
        )
    if len(classes) < 2:
        raise ValueError(f"the target {name!r} is {classes[0]!r} in every row")
    return y, classes


def _modulator(table: Table, frame: pd.DataFrame, name: str | None) -> PerRow | None:
    return None if name is None else columns.strict_numbers(table, frame[name], gaps_allowed=False)
