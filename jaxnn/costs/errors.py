"""Costs of the errors alone: outputs less targets. Each `loss` works in NumPy and in JAX."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax

from jaxnn import require
from jaxnn.costs.base import Cost


@dataclass(frozen=True)
class SquaredError(Cost):
    """Least squares: the loss is (output - target)² / 2. `Cost` has the mean and the penalty.

    It is the default for a linear output. With one output, the cost is half the mean squared error.

    >>> jn.SquaredError().loss(outputs=np.array([1.0, 5.0]), targets=np.array([1.0, 2.0]))
    array([0. , 4.5])
    """

    reads_only_errors: ClassVar[bool] = True

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return 0.5 * (outputs - targets) ** 2


@dataclass(frozen=True)
class Huber(Cost):
    """A robust loss: e² / 2 for an error e within ±`delta`, and delta (|e| - delta / 2) beyond.

    So an outlier pulls no harder than an error of `delta`, which is in the targets' units.

    >>> jn.Huber(delta=2).loss(outputs=np.array([1.0, 10.0]), targets=np.zeros(2))
    array([ 0.5, 18. ])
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
    """The pinball loss: q e for a target that is e above its output, and (1 - q) e if e below.

    Its mean is least where a share `q` of the targets lie below the outputs: 0.5 fits the median.

    >>> jn.Quantile(q=0.75).loss(outputs=np.zeros(2), targets=np.array([4.0, -4.0]))
    array([3., 1.])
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
