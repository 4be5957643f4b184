"""The base of all costs."""

import copy
from annotationlib import Format, get_annotations
from collections.abc import Hashable
from dataclasses import Field, dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.data import Data, as_columns, count_rows
from jaxnn.models import Model, Params, outputs_of, weights_of
from jaxnn.models.state import penalised
from jaxnn.ownership import overrides
from jaxnn.shapes import Number
from jaxnn.targets import are_labels


@dataclass(frozen=True)
class Cost:
    """The base of all costs: the number that a fit makes as small as it can.

        cost = (1 / m) Σ loss(output, target) + (l2 / 2m) Σw² + (l1 / m) Σ|w|

    The first sum is over rows and outputs, each row by its weight. m is the rows' total weight,
    by default their count. The other two, the penalty, are over the weights but not the biases.
    `cost(params, model, data)` gives the value. For a cost of your own, subclass this and define
    `loss`.

    A subclass's annotated fields become its arguments, and `l2` then goes by keyword.

    Attributes:
        l2: The penalty on weights: scikit-learn's `Ridge(alpha)`, and its `1 / C`. For a
            regression it may be one number per input, as `l1` may.
        l1: The penalty that sets weights to zero: `m` times `Lasso(alpha)`. It goes by keyword.
        reads_only_errors: Set it on a class whose loss depends on outputs - targets alone.
            `scale=True` then standardises the targets. The loss still gets your units.
        outputs_per_target: How many outputs a model is asked for, for each column of y: 2 for a
            mean and a variance. `loss` gets all of them, beside the targets as they are.
        traced: The names of the numbers in it that may change without compiling again.

    >>> class AbsoluteError(jn.Cost):
    ...     def loss(self, outputs, targets):
    ...         return abs(outputs - targets)
    >>> double = jn.Layer(weight=np.array([[2.0]]), bias=np.array([0.0]))
    >>> data = jn.Data([1.0, 2.0], [2.0, 7.0])
    >>> print(AbsoluteError(l2=1)(double, jn.LinearRegression(), data))  # (0 + 3) / 2 + 2² / 4
    2.5
    """

    l2: Any = 0.0
    l1: Any = field(default=0.0, kw_only=True)
    reads_only_errors: ClassVar[bool] = False
    outputs_per_target: ClassVar[int] = 1
    traced: ClassVar[tuple[str, ...]] = ()
    _is_function: ClassVar[bool] = False

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        own = get_annotations(cls, format=Format.FORWARDREF)
        has_fields = any("ClassVar" not in str(kind) for kind in own.values())
        if (
            has_fields
            and "__init__" not in vars(cls)
            and not isinstance(vars(cls).get("l2"), Field)
        ):
            cls.__annotations__ = own | {"l2": own.get("l2", Any)}
            cls.l2 = field(default=getattr(cls.l2, "default", cls.l2), kw_only="l2" not in own)

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        # Not in `__init_subclass__`, which runs before a `@dataclass` of the user's own.
        for kind in reversed(cls.__mro__):
            if isinstance(vars(kind).get("l2"), Field):
                _declare_fields(kind)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        _require_annotated(self)
        for name, value in (("l2", self.l2), ("l1", self.l1)):
            if isinstance(value, jax.core.Tracer):
                continue
            if np.ndim(value) == 1:
                require.settle(
                    self, **{name: tuple(require.number(f"each {name}", n) for n in value)}
                )
            else:
                require.settle(self, **{name: require.number(name, value)})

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
        weights = weights_of(params)
        if np.ndim(self.l2):
            squares = jnp.sum((jnp.sqrt(jnp.asarray([self.l2])) * weights[0]) ** 2)
            penalty = squares / (2 * total_weight)
        else:
            penalty = self.l2 / (2 * total_weight) * sum(jnp.sum(weight**2) for weight in weights)
        if isinstance(self.l1, int | float) and not self.l1:
            return jnp.asarray(penalty)
        rates = jnp.asarray([self.l1]) if np.ndim(self.l1) else self.l1
        # Unlike that of `abs`, this slope is 0 at 0.
        sizes = (weight * jnp.sign(jax.lax.stop_gradient(weight)) for weight in weights)
        return penalty + sum(jnp.sum(rates * size) for size in sizes) / total_weight

    def __call__(self, params: Params, model: Model, data: Data) -> jax.Array:
        """The cost of `params`, a scalar."""
        mean = self.mean_loss(params, model, data)
        rows = count_rows(data.x)
        total = rows if data.weight is None else _per_row(data.weight, rows, mean.dtype).sum()
        return mean + self.penalty(penalised(model, params), total)


def _declare_fields(kind: type) -> None:
    """Give a plain class the arguments of a dataclass, without the limits of one."""
    for name in get_annotations(kind, format=Format.FORWARDREF):
        if not isinstance(default := vars(kind).get(name), Hashable):
            setattr(kind, name, field(default_factory=partial(copy.copy, default)))
    dataclass(frozen=True)(kind)
    del kind.__setattr__, kind.__delattr__


def _require_annotated(cost: Cost) -> None:
    """A dataclass ignores a subclass's new default for a field, unless it has an annotation."""
    for own in fields(cost):
        shown = getattr(type(cost), own.name, own.default)
        if shown is not own.default and vars(cost).get(own.name, cost) is own.default:
            raise ValueError(
                f"{type(cost).__name__} sets {own.name} without an annotation, so it would be "
                f"ignored; write {own.name}: {type(shown).__name__} = {shown!r}"
            )


def takes_whole_batches(cost: Cost) -> bool:
    """Whether the cost is known only as a function of several rows at once."""
    return cost._is_function or overrides(cost, "mean_loss")


def sees_parameters(cost: Cost) -> bool:
    """Whether code of the user's gets the parameters, and not only the model's outputs."""
    return takes_whole_batches(cost) or overrides(cost, "row_losses", "penalty")


def takes_spare_outputs(cost: Cost) -> bool:
    """Whether it may know what to do with more outputs than the targets have columns."""
    is_own = sees_parameters(cost) or overrides(cost, "loss")
    return is_own and not cost.reads_only_errors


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


def mixed(strength: float, l1_ratio: float) -> dict[str, float]:
    """An elastic net's `l1` and `l2`."""
    if require.number("l1_ratio", l1_ratio) > 1:
        raise ValueError(f"l1_ratio must lie from 0 to 1, got {l1_ratio!r}")
    return {"l1": strength * l1_ratio, "l2": strength * (1 - l1_ratio)}
