"""Costs of counts and of amounts, whose mean is positive."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import require
from jaxnn.costs.base import Cost, targets_like
from jaxnn.costs.errors import SquaredError
from jaxnn.data import Data
from jaxnn.models import Model, Params, has_log_link, has_own_equation, is_dense, outputs_of
from jaxnn.ownership import overrides
from jaxnn.shapes import Array
from jaxnn.targets import refuse

_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@dataclass(frozen=True)
class _OfLogMean(Cost):
    """A negative log-likelihood, worked out from the logits where the model has a log link."""

    l2: Any = 0.0  # Named again, so that it stays the first argument.
    deviance: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require.choice("deviance", self.deviance, (True, False))

    def half_deviance(self, log_mean: Array, targets: Array) -> Any:
        """What a mean costs beyond the target itself as the mean, in NumPy or in JAX."""
        raise NotImplementedError

    def least(self, targets: jax.Array) -> jax.Array:
        """What the target itself costs as the mean."""
        raise NotImplementedError

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return self._of_logarithm(jnp.log(outputs), targets)

    def row_losses(self, params: Params, model: Model, data: Data) -> jax.Array:
        if overrides(self, "loss") or not has_log_link(model):
            return super().row_losses(params, model, data)
        logits = outputs_of(model, params, data.x, data.h, "logits")
        return self._of_logarithm(logits, targets_like(logits, data.y, model)).sum(axis=1)

    def require_suitable(self, model: Model, data: Data, n_outputs: int, name: str) -> None:
        if is_dense(model) and not has_own_equation(model) and not has_log_link(model):
            raise ValueError(
                f"cost {type(self).__name__} needs a model whose outputs are positive means: "
                f'LinearRegression(link="log"), or a network with output="exp"; got {model!r}'
            )

    def _of_logarithm(self, log_mean: jax.Array, targets: jax.Array) -> jax.Array:
        losses = self.half_deviance(log_mean, targets)
        return losses if self.deviance else losses + self.least(targets)


@dataclass(frozen=True)
class Poisson(_OfLogMean):
    """For counts y ≥ 0: the loss is μ - y log μ + log y!, where μ is the output.

    The model's outputs must be positive: `LinearRegression(link="log")`, or a network with
    `output="exp"`. It is the default for those.

    Attributes:
        deviance: Leave out what even μ = y would cost. What remains is half the deviance, as in
            scikit-learn. The optimum is the same.

    >>> import jax.numpy as jnp
    >>> loss = jn.Poisson().loss(outputs=jnp.array([1.0, 3.0]), targets=jnp.array([1.0, 0.0]))
    >>> print(loss.round(2))
    [1. 3.]
    """

    def half_deviance(self, log_mean: Array, targets: Array) -> Any:
        # In this form, large counts lose no digits.
        xp: Any = log_mean.__array_namespace__()
        gap = log_mean - xp.log(xp.where(targets > 0, targets, 1))
        return xp.where(targets > 0, targets * (xp.expm1(gap) - gap), xp.exp(gap))

    def least(self, targets: jax.Array) -> jax.Array:
        # log y! - y log y + y, by Stirling's series at y + 9. From `gammaln` it would take a third
        # of a descent's time, and large counts would cancel its digits.
        z = targets + 9.0
        series = jnp.polyval(jnp.array(_STIRLING, jnp.result_type(z)), z**-2) / z
        skipped = math.prod((targets + k) / z for k in range(1, 9))
        rise = targets * jnp.log1p(9 / jnp.maximum(targets, 1e-30)) - 9
        return rise + jnp.log(2 * np.pi * z / skipped**2) / 2 + series

    def require_suitable(self, model: Model, data: Data, n_outputs: int, name: str) -> None:
        super().require_suitable(model, data, n_outputs, name)
        refuse(name, data.y, data.y < 0, "be at least 0 under a Poisson cost")


@dataclass(frozen=True)
class Gamma(_OfLogMean):
    """For amounts y > 0 whose spread grows with their size: the loss is y / μ + log μ.

    Here μ is the output. That is the gamma distribution's negative log-likelihood at a shape of 1.
    Any other shape has the same optimum. See `Poisson` for the models and for `deviance`.

    >>> import jax.numpy as jnp
    >>> loss = jn.Gamma().loss(outputs=jnp.array([1.0, 1.0]), targets=jnp.array([1.0, 3.0]))
    >>> print(loss.round(2))
    [1. 3.]
    """

    def half_deviance(self, log_mean: Array, targets: Array) -> Any:
        xp: Any = log_mean.__array_namespace__()
        gap = xp.log(targets) - log_mean
        return xp.expm1(gap) - gap

    def least(self, targets: jax.Array) -> jax.Array:
        return jnp.log(targets) + 1

    def require_suitable(self, model: Model, data: Data, n_outputs: int, name: str) -> None:
        super().require_suitable(model, data, n_outputs, name)
        refuse(name, data.y, data.y <= 0, "be above 0 under a gamma cost")


@dataclass(frozen=True)
class StandardPoisson(Cost):
    """`Poisson`'s half deviance in standard units, for a linear output.

    With s the `spread`, a target t stands for the amount 1 + s t, and an output z for exp(s z).
    So one learning rate suits amounts of any spread. As s falls to 0 this becomes `SquaredError`,
    and fits under the two can share a program.
    """

    spread: float = 0.0
    traced: ClassVar[tuple[str, ...]] = ("spread",)

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        deviance = Poisson().half_deviance(self.spread * outputs, 1 + self.spread * targets)
        scaled = deviance / jnp.where(self.spread > 0, self.spread**2, 1)
        return jnp.where(self.spread > 0, scaled, SquaredError().loss(outputs, targets))
