"""The default optimizer for a network."""

from typing import Any

import jax
import optax

from jaxnn.models import Params, is_weight
from jaxnn.shapes import Number
from jaxnn.training.recipe.optimizer import declared
from jaxnn.training.recipe.stepper import Average


@declared()
def averaged_adam(
    learning_rate: optax.ScalarOrSchedule,
    penalty: optax.ScalarOrSchedule = 0.0,
    weight_decay: float = 0.0,
    memory: float = 100.0,
    **adam: Any,
) -> optax.GradientTransformation:
    """AdamW on the cost plus `penalty` / 2 times the summed squared weights. Biases go free.

    Its result is the running mean of the weights over about `memory` steps, which is steady even
    while the rate is high, so that any check can be the one to keep. `penalty` may be a schedule:
    the run then passes through simple networks and flexible ones, for validation to choose from.
    `weight_decay` and any other keywords go to `optax.adamw`.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> recipe = jn.Recipe(jn.Optimizer(jn.averaged_adam, learning_rate=0.1), steps=2000)
    >>> jn.fit(jn.LinearRegression(), line, recipe=recipe).params.weight.round(1)
    array([[2.]])
    """
    inner = optax.adamw(learning_rate, weight_decay=weight_decay, mask=weight_mask, **adam)

    def init(params: Params) -> optax.OptState:
        return inner.init(params), Average.of(params)

    def update(gradient: Params, state: optax.OptState, params: Params = None) -> Any:
        moments, mean = state
        pull = penalty(mean.steps) if callable(penalty) else penalty
        gradient = with_penalty(gradient, params, pull)
        updates, moments = inner.update(gradient, moments, params)
        return updates, (moments, mean.including(optax.apply_updates(params, updates), memory))

    return optax.GradientTransformation(init, update)


def with_penalty(gradient: Params, params: Params, pull: Number) -> Params:
    return jax.tree.map(lambda g, p: g + pull * p if is_weight(p) else g, gradient, params)


def weight_mask(params: Params) -> Params:
    return jax.tree.map(is_weight, params)
