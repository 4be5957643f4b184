"""What the loop carries and leaves. Files store each leaf by its name, so fields may be added."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from jaxnn.models import Params
from jaxnn.shapes import Array, PerMember, Scalar

type Named = dict[str, Array]
"""A `State` outside the program, where only the optimizer would know its own structure."""
PARAMS, OPTIMIZER = "point.params", "point.optimizer"  # How the names of those leaves begin.


class Point(NamedTuple):
    """What a step changes."""

    params: Params
    optimizer: optax.OptState
    loss_sum: Scalar  # Of the rows since the last check.


class State(NamedTuple):
    """All that one member carries, and so all that an exact resume needs."""

    point: Point
    cost: Scalar  # At the last check, in the descent's units.
    gradient: Params | None  # Of that cost, in a stepwise program.
    best: Params | None
    best_score: Scalar
    streaks: tuple[Scalar, ...]  # For each stop rule, at how many checks in a row it was met.
    start_cost: Scalar  # Its size, by which to judge divergence. Infinite until it is measured.
    status: Scalar
    steps: Scalar


class Log(NamedTuple):
    """What the checks or a watch recorded."""

    steps: Any  # `(points,)`.
    values: Any  # A pytree. In an `Outcome` each leaf is `(members, points, ...)`.


class Outcome(NamedTuple):
    """What a run leaves, in NumPy. All but the logs' steps have a member axis first.

    A log's points past a member's own steps mean nothing.
    """

    params: Params  # The kept ones, in the descent's coordinates until they are folded.
    cost: PerMember  # Theirs, in the user's units.
    validation_cost: PerMember
    last_cost: PerMember  # That of the last ones.
    last_validation_cost: PerMember
    status: PerMember
    steps: PerMember
    last_check: PerMember
    state: Named
    log: Log  # Its values are a dict of costs.
    watched: list[Log]  # For each of the problem's watches. The values are a list of leaves,
    last_watched: list[list[np.ndarray]]  # as are those for the last parameters,
    kept_watched: list[list[np.ndarray]]  # and for the kept ones.

    @property
    def logs(self) -> list[Log]:
        return [self.log, *self.watched]

    def with_logs(self, logs: Iterable[Log]) -> Outcome:
        history, *watched = logs
        return self._replace(log=history, watched=watched)

    def members(self, index: Any) -> Outcome:
        """The outcome of the members that `index` picks."""
        own = self.with_logs(Log(None, log.values) for log in self.logs)
        picked = jax.tree.map(lambda leaf: np.asarray(leaf)[index], own)
        return picked.with_logs(
            Log(a.steps, b.values) for a, b in zip(self.logs, picked.logs, strict=True)
        )


COSTS = Outcome._fields[1:5]
