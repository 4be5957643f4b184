"""Costs: pure functions of `(params, model, data)`.

A cost is the weighted mean of a loss per row, plus (l2 / 2m) times the summed squared weights,
where m is the number of rows or their total weight.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn import checks
from jaxnn.data import Data, as_columns
from jaxnn.models import Model, Params, output_kind, outputs_of


@dataclass(frozen=True)
class Cost:
    """The base of all costs. For one of your own, subclass it and define `loss`.

    Attributes:
        l2: The penalty on weights: scikit-learn's `Ridge(alpha)`, and its `1 / C`.
    """

    l2: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.l2, jax.core.Tracer):
            checks.settle(self, l2=checks.number("l2", self.l2))

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """The loss of each entry of `outputs`, `(rows, outputs)`. Each row's are summed."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(outputs, targets)")

    def row_losses(self, params: Params, model: Model, data: Data) -> jax.Array:
        """`(rows,)` losses, before row weights and the penalty."""
        outputs = outputs_of(model, params, data.x, data.h)
        losses = self.loss(outputs, targets_like(outputs, data.y, model))
        return losses.reshape(len(outputs), -1).sum(axis=1)

    def mean_loss(self, params: Params, model: Model, data: Data) -> jax.Array:
        """The cost without its penalty."""
        return weighted_mean(self.row_losses(params, model, data), data.weight)

    def penalty(self, params: Params, total_weight: Any) -> jax.Array:
        squares = sum(jnp.sum(weight**2) for weight in weights_of(params))
        return jnp.asarray(self.l2 / (2 * total_weight) * squares)

    def __call__(self, params: Params, model: Model, data: Data) -> jax.Array:
        """The cost of `params`, a scalar."""
        mean = self.mean_loss(params, model, data)
        rows = len(data.x)
        total = rows if data.weight is None else _per_row(data.weight, rows, mean.dtype).sum()
        return mean + self.penalty(params, total)


@dataclass(frozen=True)
class SquaredError(Cost):
    """(1 / 2m) times the sum of (output - target)² over rows and outputs, plus the penalty."""

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return 0.5 * (outputs - targets) ** 2


@dataclass(frozen=True)
class CrossEntropy(Cost):
    """The mean negative log-likelihood of the targets, plus the penalty.

    It is Bernoulli for sigmoid outputs and categorical for a softmax. It reads the model's
    logits, so a confident mistake costs its logit and never infinity.
    """

    def row_losses(self, params: Params, model: Model, data: Data) -> jax.Array:
        self.require_logits(model)
        logits = outputs_of(model, params, data.x, data.h, "logits")
        targets = targets_like(logits, data.y, model)
        if output_kind(model, logits.shape[1]) == "softmax":
            return -(targets * jax.nn.log_softmax(logits)).sum(axis=1)
        return (_softplus(logits) - targets * logits).sum(axis=1)

    @staticmethod
    def require_logits(model: Model) -> None:
        if getattr(model, "output", "linear") == "linear" or not hasattr(model, "logits"):
            raise ValueError(
                "cost CrossEntropy needs a model with logits and a sigmoid or softmax output, "
                f"got {model!r}"
            )


@jax.custom_jvp
def _softplus(z: jax.Array) -> jax.Array:
    return jnp.maximum(z, 0) + jnp.log1p(jnp.exp(-jnp.abs(z)))


@_softplus.defjvp
def _softplus_jvp(primals: Any, tangents: Any) -> Any:
    """The slope is the sigmoid, from the same exponential as the value."""
    [z], [dz] = primals, tangents
    small = jnp.exp(jnp.where(z > 0, -z, z))
    return jnp.maximum(z, 0) + jnp.log1p(small), dz * (jnp.where(z > 0, 1, small) / (1 + small))


@dataclass(frozen=True)
class _FunctionCost(Cost):
    """A plain `function(params, model, data)`, which must be a mean over rows."""

    function: Any = None

    def mean_loss(self, params: Params, model: Model, data: Data) -> jax.Array:
        if data.weight is None:
            return self.function(params, model, data)
        return super().mean_loss(params, model, data)

    def row_losses(self, params: Params, model: Model, data: Data) -> jax.Array:
        # One row at a time, so that weights and padding hold though the function knows of neither.
        rows = jax.tree.map(lambda field: field[:, None], Data(data.x, data.y, data.h))
        return jax.vmap(lambda row: self.function(params, model, row))(rows)


CostLike = Cost | Callable[[Params, Model, Data], jax.Array]


def as_cost(cost: CostLike) -> Cost:
    if isinstance(cost, Cost):
        return cost
    if isinstance(cost, type) or not callable(cost):
        raise ValueError(
            "cost must be a value such as jaxnn.SquaredError(), or a function of "
            f"(params, model, data), got {cost!r}"
        )
    return _FunctionCost(function=cost)


def default_cost(model: Model) -> Cost:
    """`SquaredError` for a linear output, and `CrossEntropy` for a sigmoid or softmax."""
    has_logits = getattr(model, "output", "linear") != "linear" and hasattr(model, "logits")
    return CrossEntropy() if has_logits else SquaredError()


def weights_of(params: Params) -> list[Any]:
    """The leaves that `l2` penalises: matrices, and so not biases."""
    return [leaf for leaf in jax.tree.leaves(params) if leaf.ndim >= 2]


def weighted_mean(values: jax.Array, weight: Any) -> jax.Array:
    if weight is None:
        return values.mean()
    weight = _per_row(weight, len(values), values.dtype)
    return (weight * values).sum() / weight.sum()


def targets_like(outputs: jax.Array, y: Any, model: Model) -> jax.Array:
    """`y` in the shape of `outputs`. One column against several class outputs holds labels."""
    y = as_columns(jnp.asarray(y, outputs.dtype))
    rows, n_outputs = outputs.shape
    if y.shape == outputs.shape:
        return y
    if y.shape != (rows, 1) or output_kind(model, n_outputs) == "linear":
        raise ValueError(f"y must match the outputs' shape {outputs.shape}, got shape {y.shape}")
    # Traced code cannot raise, so a label with no output makes the cost NaN.
    known = (y >= 0) & (y < n_outputs) & (y == jnp.floor(y))
    one_hot = y == jnp.arange(n_outputs, dtype=y.dtype)[None, :]
    return jnp.where(known, one_hot.astype(y.dtype), jnp.nan)


def _per_row(values: Any, rows: int, dtype: Any) -> jax.Array:
    return jnp.broadcast_to(jnp.asarray(values, dtype).reshape(-1), (rows,))
