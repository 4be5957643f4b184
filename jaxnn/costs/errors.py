"""Costs of the errors alone: outputs less targets. Each `loss` works in NumPy and in JAX."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax

from jaxnn import require
from jaxnn.costs.base import Cost


@dataclass(frozen=True)
class SquaredError(Cost):
    """(1 / 2m) times the sum of (output - target)² over rows and outputs, plus the penalty."""

    reads_only_errors: ClassVar[bool] = True

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return 0.5 * (outputs - targets) ** 2


@dataclass(frozen=True)
class Huber(Cost):
    """The mean of e² / 2 for an error e within ±`delta`, and of delta (|e| - delta / 2) beyond.

    So an outlier pulls no harder than an error of `delta`, which is in the targets' units.
    """

    delta: float = 1.0
    reads_only_errors: ClassVar[bool] = True
    traced: ClassVar[tuple[str, ...]] = ("delta",)

    def __post_init__(self) -> None:
        super().__post_init__()
        require.settle(self, delta=require.number("delta", self.delta, positive=True))

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        errors = outputs - targets
        xp: Any = errors.__array_namespace__()
        is_near = abs(errors) <= self.delta
        near = xp.where(is_near, errors, 0)  # A far error's square might overflow.
        return xp.where(is_near, near**2 / 2, self.delta * (abs(errors) - self.delta / 2))


@dataclass(frozen=True)
class Quantile(Cost):
    """The pinball loss: the mean of q e for a target e above its output, and (1 - q) e below it.

    It is least where a share `q` of the targets lie below the outputs.
    """

    q: float = 0.5
    reads_only_errors: ClassVar[bool] = True
    traced: ClassVar[tuple[str, ...]] = ("q",)

    def __post_init__(self) -> None:
        super().__post_init__()
        require.settle(self, q=require.share("q", self.q))

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        excess = targets - outputs
        xp: Any = excess.__array_namespace__()
        return xp.where(excess > 0, self.q * excess, (self.q - 1) * excess)
