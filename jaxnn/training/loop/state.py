"""What the loop carries and leaves. Files store each leaf by its name, so fields may be added."""

from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
import optax

from jaxnn.models import Params
from jaxnn.shapes import Array, PerMember, Scalar

Named: TypeAlias = dict[str, Array]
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
    """What the checks recorded."""

    steps: Any  # `(points,)`.
    values: dict[str, Any]  # In an `Outcome`, `(members, points)`, and NaN past a member's end.


class Outcome(NamedTuple):
    """What a run leaves, in NumPy. All but the log's steps have a member axis first."""

    params: Params  # The kept ones, in the descent's coordinates until they are folded.
    cost: PerMember  # Theirs, in the user's units.
    validation_cost: PerMember
    last_cost: PerMember  # That of the last ones.
    last_validation_cost: PerMember
    status: PerMember
    steps: PerMember
    last_check: PerMember
    state: Named
    log: Log

    def members(self, index: Any) -> "Outcome":
        """The outcome of the members that `index` picks."""
        own = self._replace(log=Log(None, self.log.values))
        picked = jax.tree.map(lambda leaf: np.asarray(leaf)[index], own)
        return picked._replace(log=Log(self.log.steps, picked.log.values))


COSTS = Outcome._fields[1:5]
