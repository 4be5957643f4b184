"""Rules that end a fit before its last step. They are tried at every check."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn import checks
from jaxnn.training.status import Status


class Reading(NamedTuple):
    """What the rules see at a check. XLA drops whatever none of them reads."""

    cost: jax.Array
    previous_cost: jax.Array
    gradient_norm: jax.Array
    max_error: jax.Array
    mean_error: jax.Array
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
        checks.settle(self, tolerance=checks.number("tolerance", self.tolerance))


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
    """

    status = Status.converged

    def met(self, reading: Reading) -> jax.Array:
        return reading.gradient_norm <= self.tolerance


@dataclass(frozen=True)
class MaxError(_Tolerance):
    """Stop once every output on every training row is within `tolerance` of its target."""

    status = Status.target_met

    def met(self, reading: Reading) -> jax.Array:
        return reading.max_error <= self.tolerance


@dataclass(frozen=True)
class MeanError(_Tolerance):
    """Stop once the mean absolute error over training rows and outputs is within `tolerance`."""

    status = Status.target_met

    def met(self, reading: Reading) -> jax.Array:
        return reading.mean_error <= self.tolerance


@dataclass(frozen=True)
class Patience(StopRule):
    """Stop after `checks` checks in a row on which the best cost fell by no more than `gain`.

    It watches the validation cost, or the training cost if there is no validation.
    `gain` is a share of the best cost so far: 0.01 is one percent.
    """

    checks: int
    gain: float = 0.0
    status = Status.stopped_early

    def __post_init__(self) -> None:
        checks.settle(
            self,
            checks=checks.count("Patience's checks", self.checks),
            gain=checks.number("Patience's gain", self.gain),
        )

    def met(self, reading: Reading) -> jax.Array:
        return reading.checks_without_gain >= self.checks
