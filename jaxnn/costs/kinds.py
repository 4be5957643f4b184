"""What kind of cost a value is, a user's own included."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.costs.base import Cost, sees_parameters
from jaxnn.costs.classes import CrossEntropy, gives_probabilities
from jaxnn.costs.errors import SquaredError
from jaxnn.costs.positive import Poisson
from jaxnn.data import Data
from jaxnn.models import Model, Params, has_log_link
from jaxnn.ownership import overrides


@dataclass(frozen=True)
class _FunctionCost(Cost):
    """A plain `function(params, model, data)`."""

    function: Any = None
    _is_function: ClassVar[bool] = True

    def mean_loss(self, params: Params, model: Model, data: Data) -> jax.Array:
        value = jnp.asarray(self.function(params, model, data))
        if value.size != 1:
            raise ValueError(f"cost must give one number, such as a mean, got shape {value.shape}")
        return value.reshape(())


CostLike = Cost | Callable[[Params, Model, Data], jax.Array]


def as_cost(cost: CostLike) -> Cost:
    """`cost` as a mean loss and a penalty, which mini-batches must be able to tell apart."""
    if isinstance(cost, Cost) and overrides(cost, "__call__"):
        if cost.l2 or cost.l1:
            raise ValueError(
                f"{type(cost).__name__} overrides __call__, so its penalty cannot be shared among "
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


def is_least_squares(cost: Cost) -> bool:
    """Whether it is `SquaredError` unaltered, and so the same cost in any units."""
    return type(cost).loss is SquaredError.loss and not sees_parameters(cost)


def row_by_row(cost: Cost, params: Params, model: Model, data: Data) -> jax.Array:
    """`(rows,)` losses from `mean_loss`, so that weights hold though it may know of none."""
    rows = Data(data.x, data.y, data.h, jnp.ones(len(data.x), data.y.dtype))
    rows = jax.tree.map(lambda column: column[:, None], rows)
    return jax.vmap(lambda row: cost.mean_loss(params, model, row))(rows)


def default_cost(model: Model) -> Cost:
    """`SquaredError` for a linear output, `CrossEntropy` for classes, and `Poisson` for "exp"."""
    if has_log_link(model):
        return Poisson()
    return CrossEntropy() if gives_probabilities(model) else SquaredError()


def has_l1(cost: Cost) -> bool:
    """Whether it has the built-in one, with its kink at zero."""
    return cost.l1 != 0 and bool(np.any(cost.l1)) and not overrides(cost, "penalty")
