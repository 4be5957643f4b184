"""How auto's networks and its regression see a table's values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxnn.models.binned import Bins, centred_features
from jaxnn.runtime.memory import padded
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables import dates
from jaxnn.tables.columns import Column
from jaxnn.tables.labels import UNSEEN
from jaxnn.training.scaling.outliers import ordinary_bounds

_AMPLE_NUMBERS = 20  # A table with more shares out the ramps of so many.
_MOST_RAMPS_OF_EFFECTS = 16
_MOST_FLAGS = 64
_SQUASH = 10  # In interquartile ranges.
_SQUASHED_SCALE, _FLAG_SCALE = 4 * _SQUASH, 1.5  # Beside a ramp's 1.
_SAMPLE_ROWS = 20_000


def ordinary_range(values: PerRow) -> tuple[float, float]:
    """Without any far outliers, such as a stray 99999."""
    extremes = np.array([[values.min()], [values.max()]])
    bounds = ordinary_bounds(values[:, None], extremes)
    low, high = (extremes if bounds is None else bounds).ravel().tolist()
    return low, high


def deviation_of(values: PerRow, typical: float) -> float:
    """The standard deviation, or 1 if it is 0. In units of the range, no square can overflow."""
    span = float(np.ptp(values)) or 1.0
    return span * float(np.std((values - typical) / span)) or 1.0


@dataclass(frozen=True)
class Number:
    """A column of numbers, or a part of a date."""

    column: int
    part: str | None
    median: float
    quartile_range: float
    deviation: float
    edges: np.ndarray  # Of its ramps: quantiles, or all of its values if they are few.
    has_gaps: bool

    @classmethod
    def learn(cls, values: Matrix, column: int, part: str | None, ramps: int) -> Number | None:
        """None if it never varies."""
        own = _part(values, column, part)
        if not len(known := np.sort(own[~np.isnan(own)])):
            return None
        if known[0] == known[-1] and (part or len(known) == len(own)):
            return None
        known = known.clip(*ordinary_range(known))
        if len(edges := np.unique(known)) > ramps + 1:
            edges = np.unique(np.quantile(known, np.linspace(0, 1, ramps + 1)))
        low, median, high = np.quantile(known, [0.25, 0.5, 0.75]).tolist()
        span = float(edges[-1] - edges[0]) or 1.0
        deviation = deviation_of(known, median)
        has_gaps = len(known) < len(own) and not part
        return cls(column, part, median, high - low or span / 2, deviation, edges, has_gaps)

    def for_regression(self, values: Matrix) -> list[PerRow]:
        own, is_gap = self._filled(values)
        return [(own - self.median) / self.deviation, *([is_gap] if self.has_gaps else [])]

    def ramps(self, values: Matrix) -> Matrix:
        return np.clip(self.for_networks(values)[0][:, None] - np.arange(len(self.edges) - 1), 0, 1)

    def for_networks(self, values: Matrix) -> list[PerRow]:
        """Its place among the edges; its squashed distance from the median; whether it is a gap."""
        own, is_gap = self._filled(values)
        inputs = [np.interp(own, self.edges, np.arange(len(self.edges)))]
        if len(self.edges) > 2:
            distance = (own - self.median) / self.quartile_range
            inputs.append((1 + distance / np.hypot(_SQUASH, distance)) / 2)
        return [*inputs, is_gap] if self.has_gaps else inputs

    def features(self) -> list[tuple[int, bool, float]]:
        """For each of those inputs: how many it gives, whether they are flags, and their scale."""
        each = [(len(self.edges) - 1, False, 1.0), (1, False, _SQUASHED_SCALE)]
        each = each if len(self.edges) > 2 else [(1, False, _FLAG_SCALE)]
        return [*each, (1, False, _FLAG_SCALE)] if self.has_gaps else each

    @property
    def reach(self) -> tuple[float, float]:
        """A trend goes on for the width of the training range, and no outlier pulls beyond that."""
        low, high = self.edges[[0, -1]]
        return 2 * low - high, 2 * high - low

    def _filled(self, values: Matrix) -> tuple[PerRow, PerRow]:
        own = _part(values, self.column, self.part)
        is_gap = np.isnan(own)
        return np.where(is_gap, self.median, own).clip(*self.reach), is_gap


@dataclass(frozen=True)
class Category:
    """The flags of a column of labels. Its rarer labels have none."""

    column: int
    places: np.ndarray  # Each label's flag, or one past the last.
    shares: np.ndarray  # Of the rows, for each flag.

    @classmethod
    def learn(cls, values: Matrix, column: int) -> Category | None:
        counts = np.bincount(values[:, column].astype(int))
        # Beside its effect, a small label's flag would let a network work out its rows' targets.
        least = max(100, len(values) / _MOST_FLAGS) if len(counts) > _MOST_FLAGS else 3
        flagged = np.flatnonzero(counts >= least)[: len(counts) - 1 if len(counts) < 3 else None]
        if not len(flagged):
            return None
        places = np.full(len(counts), len(flagged))
        places[flagged] = np.arange(len(flagged))
        return cls(column, places, counts[flagged] / len(values))

    def for_regression(self, values: Matrix) -> list[PerRow]:
        [places] = self.for_networks(values)
        flags = places == np.arange(len(self.shares))[:, None]
        return list(np.where(places == UNSEEN, self.shares[:, None], flags))

    def for_networks(self, values: Matrix) -> list[PerRow]:
        return [np.append(self.places, UNSEEN)[values[:, self.column].astype(int)]]

    def features(self) -> list[tuple[int, bool, float]]:
        return [(len(self.shares), True, _FLAG_SCALE)]


def has_many_labels(column: Column) -> bool:
    """Too many for a flag each. They then have `Effects`."""
    return len(column.categories or ()) > _MOST_FLAGS


@dataclass(frozen=True)
class Encoding:
    numbers: Sequence[Number]
    categories: Sequence[Category]

    @classmethod
    def learn(cls, values: Matrix, columns: Sequence[Column], most_ramps: int) -> Encoding:
        plain = [at for at, column in enumerate(columns) if column.categories is None]
        parts = [(at, part) for at in plain if columns[at].is_date for part in dates.PARTS]
        ramps = max(most_ramps * _AMPLE_NUMBERS // max(len(plain) + len(parts), _AMPLE_NUMBERS), 2)
        numbers = [Number.learn(values, at, None, ramps) for at in plain]
        numbers += [Number.learn(values, at, part, ramps) for at, part in parts]
        labelled = [at for at, column in enumerate(columns) if column.categories]
        categories = [Category.learn(values, at) for at in labelled]
        return cls(list(filter(None, numbers)), list(filter(None, categories)))

    def with_numbers(self, added: Matrix, first: int) -> Encoding:
        """With columns that will follow the table's own, from the place `first` on."""
        ramps = int(np.clip(128 // added.shape[1], 2, _MOST_RAMPS_OF_EFFECTS))
        learned = filter(
            None, (Number.learn(added, at, None, ramps) for at in range(added.shape[1]))
        )
        numbers = [replace(own, column=first + own.column) for own in learned]
        return replace(self, numbers=[*self.numbers, *numbers])

    @classmethod
    def restored(cls, numbers: Any, categories: Any) -> Encoding:
        return cls([Number(**own) for own in numbers], [Category(**own) for own in categories])

    def out_of_reach(self, values: Matrix) -> dict[int, int]:
        """How many of a table's values are clipped, for each column that has any."""
        counts = {}
        for own in self.numbers:
            if own.part is None and own.column < values.shape[1]:  # Effects come after those.
                column, (low, high) = values[:, own.column], own.reach
                counts[own.column] = int(np.count_nonzero((column < low) | (column > high)))
        return {column: count for column, count in counts.items() if count}

    def for_regression(self, values: Matrix) -> Matrix:
        """Standard scores and flags."""
        inputs = [column for own in self._all for column in own.for_regression(values)]
        return np.column_stack(inputs or [np.zeros(len(values))]).astype(np.float64, copy=False)

    @property
    def network_inputs(self) -> int:
        """Like the features, they are padded so that similar tables share a program."""
        return _rounded_up(sum(len(own.features()) for own in self._all), 8)

    def for_networks(self, values: Matrix) -> Matrix:
        """What `bins` reads."""
        x = np.zeros((len(values), self.network_inputs), np.float32)
        for at, column in enumerate(each for own in self._all for each in own.for_networks(values)):
            x[:, at] = column
        return x

    def bins(self, x: Matrix) -> Bins:
        """Centred on the rows `x`."""
        features = [
            (source, start, is_flag, 0.0, scale)
            for source, (count, is_flag, scale) in enumerate(
                each for own in self._all for each in own.features()
            )
            for start in range(count)
        ]
        table = padded(np.array(features).reshape(-1, 5), _rounded_up(len(features), 16), 5)
        source, start, is_flag, centre, scale = table.T.astype(np.float32)
        bins = Bins(source.astype(np.int32), start, is_flag > 0, centre, scale)
        sample = x[:: -(-len(x) // _SAMPLE_ROWS)]
        return bins._replace(
            centre=centred_features(bins, sample).mean(axis=0),
            scale=scale * (len(scale) / max(len(features), 1)) ** 0.5,  # Padding is no fan-in.
        )

    @property
    def _all(self) -> list[Number | Category]:
        return [*self.numbers, *self.categories]


def _part(values: Matrix, column: int, part: str | None) -> PerRow:
    return values[:, column] if part is None else dates.part_of(values[:, column], part)


def _rounded_up(count: int, step: int) -> int:
    return -(-max(count, 1) // step) * step
