"""A table as training and held-out rows, with the schema that encodes more rows the same way."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnn.data import Data
from jaxnn.models.layers import output_for
from jaxnn.tables import columns
from jaxnn.tables.columns import Column
from jaxnn.tables.reading import Dialect, TableFile, open_table
from jaxnn.training.validation import split_rows


@dataclass(frozen=True)
class Schema:
    """What a model file remembers of its table."""

    target: str
    classes: Sequence[str] | None  # None for a regression.
    columns: Sequence[Column]
    modulator: str | None
    all_names: Sequence[str]  # Of the whole table, for placing the columns of one without a header.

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

    def read(self, path: Path, dialect: Dialect) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
        """Another table's inputs and modulator, with columns matched by name, and notes."""
        needed = [column.name for column in self.columns] + [self.modulator or ""][
            : bool(self.modulator)
        ]
        table = open_table(path, dialect, needed)
        if not table.dialect.header:
            self._name_by_position(table)
        found = {table.find(name, "the model"): name for name in needed}
        text = [
            own
            for own, name in found.items()
            if any(c.name == name and c.categories is not None for c in self.columns)
        ]
        frame = table.read(text)[list(found)].set_axis(list(found.values()), axis=1)
        x, notes = columns.encode(table, frame, self.columns)
        if len(empty := pd.RangeIndex(frame.index[0], frame.index[-1]).difference(frame.index)):
            notes.append(
                f"Skipped {len(empty)} empty rows, the first on line {empty[0]}. "
                "To have such a row predicted, write NA in it."
            )
        return x, _modulator(table, frame, self.modulator), table.notes + notes

    def _name_by_position(self, table: TableFile) -> None:
        without_target = [name for name in self.all_names if name != self.target]
        fitting = [
            names for names in (self.all_names, without_target) if len(names) == len(table.names)
        ]
        if not fitting or not all(name.isdigit() for name in self.all_names):
            raise ValueError(
                f"{table.path} seems to have no header. It needs one that names the model's columns"
                + f", or {len(without_target)} columns in the training order"
                * self.target.isdigit()
                + "; pass --header if its first row is one."
            )
        table.names, table.notes = list(fitting[0]), []


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    train: Data
    test: Data | None
    notes: list[str]  # Whatever was decided for the user, to be shown to them.


def load_dataset(
    path: Path,
    target: str,
    dialect: Dialect,
    *,
    task: str | None = None,
    modulator: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    holdout: float = 0.2,
    seed: int = 0,
) -> Dataset:
    """Categories and fillings come from the training rows alone."""
    if not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, got {holdout}")
    table = open_table(path, dialect, [target])
    target = table.find(target, "--target")
    modulator = modulator and table.find(modulator, "--modulator")
    ignored = _find_all(table, ignore, "--ignore")
    categories = _find_all(table, categorical, "--categorical")
    if target == modulator or target in ignored:
        raise ValueError(f"the target {target!r} cannot also be the modulator, or be ignored")
    frame, notes = table.read([target, *categories]), table.notes
    if unlabelled := int(frame[target].isna().sum()):
        frame = frame[frame[target].notna()]
        notes.append(f"Left out {unlabelled} rows with no {target}.")
    if frame.empty:
        raise ValueError(f"{path}: column {target!r} has no values")

    y, classes = _targets(table, frame[target], "classification" if target in categories else task)
    train, test = np.arange(len(y)), None
    if holdout:
        train, test = split_rows(len(y), holdout, classes=y if classes else None, seed=seed)

    inputs = []
    for name in table.names:
        if name in (target, modulator) or name in ignored:
            continue
        kind = "category" if name in categories else columns.classify(table, frame[name])
        if kind in ("number", "category"):
            inputs.append(columns.learn(table, frame[name].iloc[train], kind == "category"))
        else:
            notes.append(f"Ignored column {name!r}: {kind}. --categorical would keep it.")
    for name, labels in [(target, classes), *((each.name, each.categories) for each in inputs)]:
        notes += columns.near_twins(name, labels)
    schema = Schema(target, classes, inputs, modulator, table.names)
    if not schema.inputs:
        raise ValueError(f"{path} has no usable input column besides {target!r}. {' '.join(notes)}")
    x, filled = columns.encode(table, frame, inputs)
    rows = Data(x, y, _modulator(table, frame, modulator))
    return Dataset(
        schema, rows.take(train), None if test is None else rows.take(test), notes + filled
    )


def _find_all(table: TableFile, names: Sequence[str], option: str) -> set[str]:
    """Each of `names` is a column, or several with commas between them."""
    known = {name.casefold() for name in table.names}
    parts = (
        part for name in names for part in ([name] if name.casefold() in known else name.split(","))
    )
    return {table.find(part, option) for part in parts}


def _targets(table: TableFile, target: pd.Series, task: str | None) -> tuple[np.ndarray, Any]:
    if task == "regression" or (task is None and not columns.looks_like_classes(table, target)):
        return columns.strict_numbers(table, target), None
    distinct = target.nunique()
    if distinct > columns.MAX_CATEGORIES or distinct > max(len(target) / 2, 4):
        raise ValueError(
            f"the target {target.name!r} has {distinct:,} labels in {len(target):,} rows, "
            "too many to be classes"
        )
    if distinct < 2:
        raise ValueError(f"the target {target.name!r} is {target.iloc[0]!r} in every row")
    classes = columns.ordered(table, target.unique())
    return pd.Index(classes).get_indexer(target), classes


def _modulator(table: TableFile, frame: pd.DataFrame, name: str | None) -> np.ndarray | None:
    return None if name is None else columns.strict_numbers(table, frame[name], gaps_allowed=False)
