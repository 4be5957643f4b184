"""The optimizer for a `BinnedMLP`."""

from typing import Any

import jax.numpy as jnp
import optax

from jaxnn.models.binned import BinnedParams
from jaxnn.training.networks.averaged_adam import weight_mask
from jaxnn.training.recipe.optimizer import declared
from jaxnn.training.recipe.stepper import Average


@declared()
def selecting_adam(
    learning_rate: optax.ScalarOrSchedule, l1: float, weight_decay: float, memory: float
) -> optax.GradientTransformation:
    """AdamW on the cost plus `l1` Σ|factor|, which switches off features that do not help.

    As in `averaged_adam`, its result is the mean of the weights over about `memory` steps.
    """
    inner = optax.adamw(learning_rate, b2=0.95, weight_decay=weight_decay, mask=weight_mask)

    def init(params: Any) -> optax.OptState:
        return inner.init(params), Average.of(params)

    def update(gradient: BinnedParams, state: optax.OptState, params: Any = None) -> Any:
        moments, mean = state
        pulled = gradient._replace(factors=gradient.factors + l1 * jnp.sign(params.factors))
        updates, moments = inner.update(pulled, moments, params)
        return updates, (moments, mean.including(optax.apply_updates(params, updates), memory))

    return optax.GradientTransformation(init, update)
