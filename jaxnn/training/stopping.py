"""Rules that end a fit before its last step. They are tried at every check."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn import require
from jaxnn.training.status import Status


class Reading(NamedTuple):
    """What the rules see at a check. XLA drops whatever none of them reads."""

    steps: jax.Array
    cost: jax.Array
    previous_cost: jax.Array
    gradient_norm: jax.Array | float
    max_error: jax.Array | float
    mean_error: jax.Array | float
    checks_without_gain: jax.Array


@dataclass(frozen=True)
class StopRule:
    status: ClassVar[Status]

    def met(self, reading: Reading) -> jax.Array:
        raise NotImplementedError


@dataclass(frozen=True)
class _Tolerance(StopRule):
    tolerance: float

    def __post_init__(self) -> None:
        require.settle(self, tolerance=require.number("tolerance", self.tolerance))


@dataclass(frozen=True)
class CostChange(_Tolerance):
    """Stop once the training cost changes by less than `tolerance` from one check to the next."""

    status = Status.converged

    def met(self, reading: Reading) -> jax.Array:
        return jnp.abs(reading.cost - reading.previous_cost) < self.tolerance


@dataclass(frozen=True)
class GradientNorm(_Tolerance):
    """Stop once the Euclidean norm of the full gradient is at most `tolerance`.

    With `scale=True` this is the gradient in the scaled coordinates, which have no units.
    The rule waits until `after` steps are done.
    """

    after: int = 0
    status = Status.converged

    def __post_init__(self) -> None:
        super().__post_init__()
        require.settle(self, after=require.count("after", self.after, least=0))

    def met(self, reading: Reading) -> jax.Array:
        return (reading.steps >= self.after) & (reading.gradient_norm <= self.tolerance)


@dataclass(frozen=True)
class MaxError(_Tolerance):
    """Stop once every output on every training row is within `tolerance` of its target."""

    status = Status.target_met

    def met(self, reading: Reading) -> jax.Array:
        return jnp.less_equal(reading.max_error, self.tolerance)


@dataclass(frozen=True)
class MeanError(_Tolerance):
    """Stop once the mean absolute error over training rows and outputs is within `tolerance`."""

    status = Status.target_met

    def met(self, reading: Reading) -> jax.Array:
        return jnp.less_equal(reading.mean_error, self.tolerance)


@dataclass(frozen=True)
class Patience(StopRule):
    """Stop after `checks` checks in a row that beat the best cost by no more than `tolerance`.

    It watches the validation cost, or the training cost if there is no validation. Where
    targets are scaled, `tolerance` is in the scaled units.
    """

    checks: int
    tolerance: float = 0.0
    status = Status.stopped_early

    def __post_init__(self) -> None:
        require.settle(
            self,
            checks=require.count("Patience's checks", self.checks),
            tolerance=require.number("tolerance", self.tolerance),
        )

    def met(self, reading: Reading) -> jax.Array:
        return reading.checks_without_gain >= self.checks
