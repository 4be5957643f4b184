"""What to record along the way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from jaxnn import require
from jaxnn.costs import targets_like, weighted_mean
from jaxnn.data import Data
from jaxnn.models import Model, Params, outputs_of
from jaxnn.shapes import Scalar

type Watcher = Callable[[Params, Model, Data], Any]


def _accuracy(params: Params, model: Model, data: Data) -> Scalar:
    outputs = outputs_of(model, params, data.x, data.h)
    targets = targets_like(outputs, data.y, model)
    if outputs.shape[1] == 1:
        is_right = (outputs[:, 0] > 0.5) == (targets[:, 0] > 0.5)
    else:
        is_right = outputs.argmax(axis=1) == targets.argmax(axis=1)
    share = weighted_mean(is_right.astype(outputs.dtype), data.weight)
    return jnp.where(jnp.isfinite(outputs).all(), share, jnp.nan)


def _mse(params: Params, model: Model, data: Data) -> Scalar:
    outputs = outputs_of(model, params, data.x, data.h)
    errors = outputs - targets_like(outputs, data.y, model)
    return weighted_mean((errors**2).mean(axis=1), data.weight)


READY_MADE: dict[str, Watcher] = {
    "accuracy": _accuracy,
    "mse": _mse,
    "params": lambda params, model, data: params,
}


@dataclass(frozen=True, eq=False)
class Watch:
    """Something to work out and record inside the compiled loop.

    Attributes:
        function: "accuracy", "mse", "params", or a JAX function of `(params, model, data)` that
            gives any pytree of arrays. Like a cost it gets your units, and `data.y` as
            `(rows, columns)`. The parameters are the present ones, not the best so far.
        data: Rows of your own, or "validation" for the held-out ones. By default the training rows.
        every: How many checks lie between two points. By default there is a check each epoch.
        unit: "epochs" or "steps", for `every` to count those instead.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe, watch = jn.Recipe(sgd, steps=3), {"error": jn.Watch("mse", every=2)}
    >>> error = jn.fit(jn.LinearRegression(), line, recipe=recipe, watch=watch).watched["error"]
    >>> error.steps.tolist(), error.values.round(1).tolist()
    ([0, 2, 3], [21.0, 2.4, 0.8])
    """

    function: Watcher | str
    data: Data | str | None = None
    every: int = 1
    unit: str = "checks"

    def __post_init__(self) -> None:
        if not callable(self.function):
            require.choice("a watch that is not a function", self.function, READY_MADE)
        is_held_out = isinstance(self.data, str) and self.data == "validation"
        if not (self.data is None or is_held_out or isinstance(self.data, Data)):
            raise ValueError(
                f'data must be a jaxnn.Data or "validation", got {type(self.data).__name__}'
            )
        require.choice("unit", self.unit, ("checks", "epochs", "steps"))
        require.settle(self, every=require.count("every", self.every))

    @property
    def is_ready_made(self) -> bool:
        return isinstance(self.function, str)


type Watches = Mapping[str, Watch | Watcher | str]


def as_watches(watch: Watches | None) -> dict[str, Watch]:
    """A bare function or name stands for a `Watch` of it."""
    if watch is None:
        return {}
    if not isinstance(watch, Mapping) or not all(isinstance(name, str) for name in watch):
        raise ValueError(
            'watch must be a dict by name, such as {"accuracy": jaxnn.Watch("accuracy")}, '
            f"got {type(watch).__name__}"
        )
    return {name: own if isinstance(own, Watch) else Watch(own) for name, own in watch.items()}
