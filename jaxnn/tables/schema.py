"""What a model remembers of its table, by which it reads other rows in the same way."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxnn.data import Data
from jaxnn.models import Linear, LinearRegression, LogisticRegression
from jaxnn.models.layers import output_for
from jaxnn.shapes import PerRow
from jaxnn.tables import columns
from jaxnn.tables.columns import Column
from jaxnn.tables.labels import UNSEEN, places_among
from jaxnn.tables.layout import Dialect, Expected
from jaxnn.tables.reading import read_table
from jaxnn.tables.table import Table, gaps, numbered_names
from jaxnn.tables.text_table import TextTable
from jaxnn.wording import counted


@dataclass(frozen=True)
class Schema:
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
    def without_target(self) -> list[str]:
        """The table's other columns, even those that the model does not read."""
        return [name for name in self.all_names if name != self.target]

    @property
    def references(self) -> list[str]:
        return [column.reference for column in self.columns if column.categories]

    @property
    def output(self) -> str:
        """The output layer that suits the target."""
        return output_for(self.classes)

    @property
    def regression(self) -> Linear:
        return LogisticRegression() if self.classes else LinearRegression()

    def to_notes(self) -> dict[str, Any]:
        return {"table": asdict(self)}

    @classmethod
    def from_notes(cls, notes: Any, path: object) -> Schema:
        try:
            stored = notes["table"]
            return cls(**{**stored, "columns": [Column(**column) for column in stored["columns"]]})
        except TypeError, KeyError:
            raise ValueError(
                f"{path} names no table columns: it was not written by `jaxnn fit`, nor by a "
                "table estimator. Load it in Python, with jaxnn.load or jaxnn.sklearn.load."
            ) from None

    def encoded(self, rows: Data) -> Data:
        """With `inputs` in place of values."""
        return replace(rows, x=columns.inputs_of(rows.x, self.columns))

    def read(self, path: Path, dialect: Dialect) -> Table:
        """Another table, whose columns have the model's names if it has no header."""
        numbered = list(self.all_names) == numbered_names(len(self.all_names))
        if numbered and not self.has_header and dialect.header is None:
            dialect = replace(dialect, header=False)
        table = read_table(path, dialect, Expected(self.needed))
        if not table.has_header:
            self._name_by_position(table)
        return table

    def rows_of(self, table: Table, labelled: bool = False) -> tuple[Data, list[str]]:
        """Its values and its modulator, with columns matched by name, and notes.

        If it is `labelled`, its targets too; rows without one are then left out.
        """
        needed = [*self.needed, self.target] if labelled else self.needed
        found = self._match(table, needed)
        text = [found[own.name] for own in self.columns if own.categories or own.is_date]
        text += [found[self.target]] if labelled and self.classes else []
        frame = table.read(list(found.values()), text).set_axis(needed, axis=1)
        y = None
        if labelled:
            frame = with_targets(table, frame, self.target)
            y = self._targets(table, frame[self.target])
        values, notes = columns.values_of(table, frame, self.columns)
        return Data(values, y, modulator_of(table, frame, self.modulator)), table.notes + notes

    @property
    def needed(self) -> list[str]:
        """The columns that a prediction reads."""
        names = [column.name for column in self.columns]
        return [*names, self.modulator] if self.modulator else names

    def _targets(self, table: Table, cells: pd.Series) -> PerRow:
        if self.classes is None:
            return columns.strict_numbers(table, cells)
        if len(unseen := cells[(y := places_among(table, self.classes, cells)) == UNSEEN]):
            raise ValueError(
                f"{table.place(unseen.index[0])}: no training row has the {self.target} "
                f"{unseen.iloc[0][:40]!r}"
            )
        return y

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

    def _name_by_position(self, table: TextTable) -> None:
        fitting = [
            list(names)
            for names in (self.all_names, self.without_target)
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


def with_targets(table: Table, frame: pd.DataFrame, target: str) -> pd.DataFrame:
    """The rows of a file that have a target. The table's notes tell of any others."""
    if (unlabelled := gaps(frame[target])).all():
        raise ValueError(f"{table.source}: column {target!r} has no values")
    if not unlabelled.any():
        return frame
    table.notes.append(
        f"Left out {counted(unlabelled.sum(), 'row')} with no {target} "
        f"(empty, NA or ?), the first on line {unlabelled.idxmax()}."
    )
    return frame[~unlabelled]


def modulator_of(table: Table, frame: pd.DataFrame, name: str | None) -> PerRow | None:
    return None if name is None else columns.strict_numbers(table, frame[name], gaps_allowed=False)
