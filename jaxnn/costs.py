"""Costs: pure functions of `(params, model, data)`.

A cost is the weighted mean of a loss per row, plus (l2 / 2m) times the summed squared weights,
where m is the number of rows or their total weight.
"""

import copy
import inspect
from collections.abc import Callable, Hashable
from dataclasses import Field, dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.data import Data, as_columns
from jaxnn.models import Model, OutputBlending, Params, output_kind, outputs_of, weights_of
from jaxnn.models.state import penalised
from jaxnn.ownership import overrides
from jaxnn.shapes import Number
from jaxnn.targets import are_labels, refuse


@dataclass(frozen=True)
class Cost:
    """The base of all costs. For one of your own, subclass it and define `loss`.

    A subclass's annotated fields become its arguments, and `l2` then goes by keyword.

    Attributes:
        l2: The penalty on weights: scikit-learn's `Ridge(alpha)`, and its `1 / C`. For a
            regression it may be one number per input.
        reads_only_errors: Set it on a class whose loss depends on outputs - targets alone.
            `scale=True` then standardises the targets. The loss still gets your units.
        outputs_per_target: How many outputs a model is asked for, for each column of y: 2 for a
            mean and a variance. `loss` gets all of them, beside the targets as they are.
    """

    l2: Any = 0.0
    reads_only_errors: ClassVar[bool] = False
    outputs_per_target: ClassVar[int] = 1

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        own = inspect.get_annotations(cls)
        has_fields = any("ClassVar" not in str(kind) for kind in own.values())
        if has_fields and "l2" not in own and "__init__" not in vars(cls):
            cls.__annotations__ = {**own, "l2": Any}
            cls.l2 = field(default=getattr(cls.l2, "default", cls.l2), kw_only=True)

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        # Not in `__init_subclass__`, which runs before a `@dataclass` of the user's own.
        for kind in reversed(cls.__mro__):
            if isinstance(vars(kind).get("l2"), Field):
                _declare_fields(kind)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if isinstance(self.l2, jax.core.Tracer):
            return
        if np.ndim(self.l2) == 1:
            require.settle(self, l2=tuple(require.number("each l2", each) for each in self.l2))
        else:
            require.settle(self, l2=require.number("l2", self.l2))

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """The loss of each entry of `outputs`, `(rows, outputs)`. Each row's are summed."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(outputs, targets)")

    def require_suitable(self, model: Model, data: Data, n_outputs: int, name: str) -> None:
        """Raise `ValueError` for rows, in NumPy, that it cannot take. `name` is that of their y."""

    def row_losses(self, params: Params, model: Model, data: Data) -> jax.Array:
        """`(rows,)` losses, before row weights and the penalty."""
        outputs = outputs_of(model, params, data.x, data.h)
        losses = self.loss(outputs, targets_like(outputs, data.y, model, takes_spare_outputs(self)))
        if losses.size % len(outputs):
            raise ValueError(
                f"loss must give the outputs' shape {outputs.shape}, got {losses.shape}"
            )
        return losses.reshape(len(outputs), -1).sum(axis=1)

    def mean_loss(self, params: Params, model: Model, data: Data) -> jax.Array:
        """The cost without its penalty."""
        return weighted_mean(self.row_losses(params, model, data), data.weight)

    def penalty(self, params: Params, total_weight: Number) -> jax.Array:
        """What is added to the mean loss. `total_weight` is m."""
        if np.ndim(self.l2):
            [weight] = weights_of(params)
            return jnp.sum((jnp.sqrt(jnp.asarray([self.l2])) * weight) ** 2) / (2 * total_weight)
        squares = sum(jnp.sum(weight**2) for weight in weights_of(params))
        return jnp.asarray(self.l2 / (2 * total_weight) * squares)

    def __call__(self, params: Params, model: Model, data: Data) -> jax.Array:
        """The cost of `params`, a scalar."""
        mean = self.mean_loss(params, model, data)
        rows = len(data.x)
        total = rows if data.weight is None else _per_row(data.weight, rows, mean.dtype).sum()
        return mean + self.penalty(penalised(model, params), total)


def _declare_fields(kind: type) -> None:
    """Give a plain class the arguments of a dataclass, without the limits of one."""
    for name in inspect.get_annotations(kind):
        if not isinstance(default := vars(kind).get(name), Hashable):
            setattr(kind, name, field(default_factory=partial(copy.copy, default)))
    dataclass(frozen=True)(kind)
    del kind.__setattr__, kind.__delattr__


@dataclass(frozen=True)
class SquaredError(Cost):
    """(1 / 2m) times the sum of (output - target)² over rows and outputs, plus the penalty."""

    reads_only_errors: ClassVar[bool] = True

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return 0.5 * (outputs - targets) ** 2


@dataclass(frozen=True)
class CrossEntropy(Cost):
    """The mean negative log-likelihood of the targets, plus the penalty.

    It is Bernoulli for sigmoid outputs and categorical for a softmax. It reads the model's
    logits, so a confident mistake costs its logit and never infinity. A subclass's own `loss`
    gets the probabilities, as that of any cost gets the outputs.
    """

    _categorical: ClassVar[bool] = False

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        least = jnp.finfo(outputs.dtype).tiny ** 0.5  # Keeps the slope of the logarithm finite.
        losses = -targets * jnp.log(jnp.maximum(outputs, least))
        if self._categorical:
            return losses
        return losses - (1 - targets) * jnp.log(jnp.maximum(1 - outputs, least))

    def row_losses(self, params: Params, model: Model, data: Data) -> jax.Array:
        _require_logits(model)
        logits = outputs_of(model, params, data.x, data.h, "logits")
        categorical = output_kind(model, logits.shape[1]) == "softmax"
        if overrides(self, "loss"):
            informed = require.with_fields(self, _categorical=categorical)
            return Cost.row_losses(informed, params, model, data)
        targets = targets_like(logits, data.y, model)
        if categorical:
            return -(targets * jax.nn.log_softmax(logits)).sum(axis=1)
        # `jax.nn.softplus` takes a second exponential for its slope. On JAX 0.12 that costs a
        # logistic descent a tenth of its time, though on 0.10 it is the quicker by a fifth.
        small = jnp.exp(jnp.where(logits > 0, -logits, logits))
        return (jnp.where(logits > 0, logits, 0) + jnp.log1p(small) - targets * logits).sum(axis=1)

    def require_suitable(self, model: Model, data: Data, n_outputs: int, name: str) -> None:
        _require_logits(model)
        if not are_labels(model, y := data.y, n_outputs):
            refuse(name, y, (y < 0) | (y > 1), "lie from 0 to 1 under cross-entropy")
            if output_kind(model, n_outputs) == "softmax":
                sums = y.sum(axis=1, keepdims=True, dtype=np.float64)
                refuse(
                    name, sums, abs(sums - 1) > 1e-3, "sum to 1 in each row for a softmax output"
                )
        if isinstance(model, OutputBlending):
            h = data.h[:, None]
            refuse("h", h, (h < 0) | (h > 1), "lie from 0 to 1 for blending under cross-entropy")


def _gives_probabilities(model: Model) -> bool:
    return getattr(model, "output", "linear") != "linear" and hasattr(model, "logits")


def _require_logits(model: Model) -> None:
    if not _gives_probabilities(model):
        raise ValueError(
            "cost CrossEntropy needs a model with logits and a sigmoid or softmax output, "
            f"got {model!r}"
        )


@dataclass(frozen=True)
class _FunctionCost(Cost):
    """A plain `function(params, model, data)`."""

    function: Any = None

    def mean_loss(self, params: Params, model: Model, data: Data) -> jax.Array:
        value = jnp.asarray(self.function(params, model, data))
        if value.size != 1:
            raise ValueError(f"cost must give one number, such as a mean, got shape {value.shape}")
        return value.reshape(())


CostLike = Cost | Callable[[Params, Model, Data], jax.Array]


def as_cost(cost: CostLike) -> Cost:
    """`cost` as a mean loss and a penalty, which mini-batches must be able to tell apart."""
    if isinstance(cost, Cost) and overrides(cost, "__call__"):
        if cost.l2:
            raise ValueError(
                f"{type(cost).__name__} overrides __call__, so its l2 cannot be shared among "
                "batches; override mean_loss or penalty instead"
            )
        return _FunctionCost(function=cost)
    if isinstance(cost, Cost):
        return cost
    if isinstance(cost, type) or not callable(cost):
        raise ValueError(
            "cost must be a value such as jaxnn.SquaredError(), or a function of "
            f"(params, model, data), got {cost!r}"
        )
    return _FunctionCost(function=cost)


def takes_whole_batches(cost: Cost) -> bool:
    """Whether the cost is known only as a function of several rows at once."""
    return isinstance(cost, _FunctionCost) or overrides(cost, "mean_loss")


def sees_parameters(cost: Cost) -> bool:
    """Whether code of the user's gets the parameters, and not only the model's outputs."""
    return takes_whole_batches(cost) or overrides(cost, "row_losses", "penalty")


def is_least_squares(cost: Cost) -> bool:
    """Whether it is `SquaredError` unaltered, and so the same cost in any units."""
    return type(cost).loss is SquaredError.loss and not sees_parameters(cost)


def takes_spare_outputs(cost: Cost) -> bool:
    """Whether it may know what to do with more outputs than the targets have columns."""
    is_own = sees_parameters(cost) or overrides(cost, "loss")
    return is_own and not cost.reads_only_errors


def row_by_row(cost: Cost, params: Params, model: Model, data: Data) -> jax.Array:
    """`(rows,)` losses from `mean_loss`, so that weights hold though it may know of none."""
    rows = Data(data.x, data.y, data.h, jnp.ones(len(data.x), data.y.dtype))
    rows = jax.tree.map(lambda column: column[:, None], rows)
    return jax.vmap(lambda row: cost.mean_loss(params, model, row))(rows)


def default_cost(model: Model) -> Cost:
    """`SquaredError` for a linear output, and `CrossEntropy` for a sigmoid or softmax."""
    return CrossEntropy() if _gives_probabilities(model) else SquaredError()


def weighted_mean(values: jax.Array, weight: ArrayLike | None) -> jax.Array:
    if weight is None:
        return values.mean()
    weight = _per_row(weight, len(values), values.dtype)
    return (weight * values).sum() / weight.sum()


def targets_like(
    outputs: jax.Array, y: ArrayLike, model: Model, allows_spare: bool = False
) -> jax.Array:
    """`y` in the shape of `outputs`. One column against several class outputs holds labels."""
    y = as_columns(jnp.asarray(y, outputs.dtype))
    rows, n_outputs = outputs.shape
    if y.shape == outputs.shape:
        return y
    if len(y) != rows or not are_labels(model, y, n_outputs):
        if allows_spare and len(y) == rows and y.shape[1] < n_outputs:
            return y
        raise ValueError(f"y must match the outputs' shape {outputs.shape}, got shape {y.shape}")
    # Traced code cannot raise, so a label with no output makes the cost NaN.
    known = (y >= 0) & (y < n_outputs) & (y == jnp.floor(y))
    one_hot = y == jnp.arange(n_outputs, dtype=y.dtype)[None, :]
    return jnp.where(known, one_hot.astype(y.dtype), jnp.nan)


def _per_row(values: ArrayLike, rows: int, dtype: np.dtype) -> jax.Array:
    return jnp.broadcast_to(jnp.asarray(values, dtype).reshape(-1), (rows,))
