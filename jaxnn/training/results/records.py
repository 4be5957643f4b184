"""What was recorded along the way: the history, and the watches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.shapes import PerMember
from jaxnn.training.loop.state import Outcome
from jaxnn.training.problem import Problem


@dataclass(frozen=True, eq=False)
class History:
    """Costs along the way. As an array or a sequence, it is `cost`.

    It has a point for each check (by default, each epoch) up to 2,048, then for every second
    check until their number has doubled, and so on. A population's costs have its axes in front,
    and are NaN where a member has no point.

    Attributes:
        steps: `(points,)`.
        cost: The training cost, `(points,)`. With mini-batches it is the mean over the batches
            since the last check, unless a stop rule or `keep` needs it measured afresh.
        validation_cost: `(points,)`, without the penalty; None without validation.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> history = jn.fit(jn.LinearRegression(), line, recipe=jn.Recipe(sgd, steps=2)).history
    >>> history.steps.tolist(), history.cost.round(1).tolist()
    ([0, 1, 2], [10.5, 3.5, 1.2])
    """

    steps: np.ndarray
    cost: np.ndarray
    validation_cost: np.ndarray | None

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, index: Any) -> Any:
        return self.cost[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.cost, dtype, copy=copy)


@dataclass(frozen=True, eq=False)
class Watched:
    """What a `Watch` recorded. The last point is at the end of the run, due or not.

    A population's values have its axes in front, and are NaN where a member has no point.

    Attributes:
        steps: `(points,)`.
        values: The function's pytree, with each leaf `(points, ...)`.
        last: The same for each member's last parameters, whenever it stopped.
        kept: The same for those that `predict` uses, which with validation are the best.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe, watch = jn.Recipe(sgd, steps=2), {"path": jn.Watch("params")}
    >>> path = jn.fit(jn.LinearRegression(), line, recipe=recipe, watch=watch).watched["path"]
    >>> path.steps.tolist(), path.values.weight.shape, path.last.weight.shape
    ([0, 1, 2], (3, 1, 1), (1, 1))
    """

    steps: np.ndarray
    values: Any
    last: Any
    kept: Any


class Source(NamedTuple):
    """Members that ran in one program."""

    problem: Problem  # That of any of them.
    outcome: Outcome
    rows: Any  # Theirs in the outcome,
    places: Any  # and in the flattened result.


class _Series(NamedTuple):
    """Each leaf has a member axis first."""

    steps: np.ndarray
    values: list[np.ndarray]
    last: list[np.ndarray]


def history_of(sources: Sequence[Source], shape: tuple[int, ...]) -> History:
    def series(outcome: Outcome) -> _Series:
        costs = outcome.log.values
        held_out = costs.get(
            "validation_cost", np.broadcast_to(np.float32("nan"), costs["cost"].shape)
        )
        last = [outcome.last_cost, outcome.last_validation_cost]
        return _Series(outcome.log.steps, [costs["cost"], held_out], last)

    steps, (cost, held_out), _ = _aligned(sources, [series(own.outcome) for own in sources], shape)
    is_validated = any("validation_cost" in own.outcome.log.values for own in sources)
    return History(steps, cost, held_out if is_validated else None)


class Records(Mapping[str, Watched]):
    """A `Watched` for each name, put together when it is first asked for."""

    def __init__(self, sources: Sequence[Source], shape: tuple[int, ...]) -> None:
        self._sources, self._shape = sources, shape
        self._made: dict[str, Watched] = {}
        self._names = [
            name
            for name in sources[0].problem.watches
            if all(name in own.problem.watches for own in sources)
        ]

    def __getitem__(self, name: str) -> Watched:
        if name not in self._made:
            (steps, values, last), arrange = self._assembled(name, _aligned)
            self._made[name] = Watched(steps, arrange(values), arrange(last), self.kept(name))
        return self._made[name]

    def kept(self, name: str) -> Any:
        """`self[name].kept`, without the work of the rest."""
        leaves, arrange = self._assembled(name, _lasts, "kept_watched")
        return arrange(leaves)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Records({self._names})"

    def scalars(self) -> list[str]:
        """The names of those that give one number."""

        def is_scalar(name: str, source: Source) -> bool:
            layout, series = _record(source, name)
            return isinstance(layout, int) and series.last[0].ndim == 1

        return [name for name in self if all(is_scalar(name, own) for own in self._sources)]

    def _assembled(
        self, name: str, join: Callable[..., Any], end: str = "last_watched"
    ) -> tuple[Any, Callable[..., Any]]:
        """What `join` makes of the series, and a function from leaves to the watch's pytree."""
        if name not in self._names:
            raise KeyError(f"{name!r} was not watched; the watches are {self._names}")
        layouts, series = zip(*(_record(own, name, end) for own in self._sources), strict=True)
        if len({tuple(leaf.shape[1:] for leaf in own.last) for own in series}) > 1:
            raise ValueError(f"the members' {name!r} differ in shape; index one model or data set")
        joined = join(self._sources, series, self._shape)
        return joined, lambda leaves: jax.tree.map(leaves.__getitem__, layouts[0])


def _record(source: Source, name: str, end: str = "last_watched") -> tuple[Any, _Series]:
    at, outcome = list(source.problem.watches).index(name), source.outcome
    return source.problem.layouts[at], _Series(*outcome.watched[at], getattr(outcome, end)[at])


def _lasts(
    sources: Sequence[Source], series: Sequence[_Series], shape: tuple[int, ...]
) -> list[np.ndarray]:
    order = np.argsort(np.concatenate([own.places for own in sources]))

    def whole(*leaves: np.ndarray) -> np.ndarray:
        picked = [leaf[own.rows] for leaf, own in zip(leaves, sources, strict=True)]
        return np.concatenate(picked)[order].reshape((*shape, *leaves[0].shape[1:]))

    return jax.tree.map(whole, *(own.last for own in series))


def _aligned(
    sources: Sequence[Source], series: Sequence[_Series], shape: tuple[int, ...]
) -> _Series:
    """On every step at which a member has a point, and that at which each program's last ended."""
    ends: list[PerMember] = [own.outcome.steps[own.rows] for own in sources]
    logged = [own.steps[own.steps <= end.max()] for own, end in zip(series, ends, strict=True)]
    steps = np.unique(np.concatenate([*logged, [end.max() for end in ends]])).astype(np.int32)
    last = _lasts(sources, series, (-1,))
    values = [np.zeros((len(leaf), len(steps), *leaf.shape[1:]), leaf.dtype) for leaf in last]
    is_there = np.zeros((len(last[0]), len(steps)), bool)
    for source, own, end, at in zip(sources, series, ends, logged, strict=True):
        cells = np.ix_(source.places, np.searchsorted(steps, at))
        is_there[cells] = at <= end[:, None]
        closes = np.isin(end, steps) & ~np.isin(end, at)
        closing = (source.places[closes], np.searchsorted(steps, end[closes]))
        is_there[closing] = True
        for whole, leaf, final in zip(values, own.values, last, strict=True):
            whole[cells], whole[closing] = leaf[source.rows, : len(at)], final[closing[0]]

    def shaped(leaf: np.ndarray) -> np.ndarray:
        return leaf.reshape((*shape, *leaf.shape[1:]))

    if not is_there.all():
        values = [leaf.astype(np.result_type(leaf, np.float32), copy=False) for leaf in values]
        for leaf in values:
            leaf[~is_there] = np.nan
    return _Series(steps, list(map(shaped, values)), list(map(shaped, last)))
