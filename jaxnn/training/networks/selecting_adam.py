"""The optimizer for a `BinnedMLP`."""

from typing import Any

import jax.numpy as jnp
import optax

from jaxnn.models.binned import BinnedParams
from jaxnn.training.networks.averaged_adam import weight_mask
from jaxnn.training.recipe.optimizer import declared


@declared()
def selecting_adam(
    learning_rate: optax.ScalarOrSchedule, l1: float, weight_decay: float
) -> optax.GradientTransformation:
    """AdamW on the cost plus `l1` Σ|factor|, which switches off features that do not help."""
    inner = optax.adamw(learning_rate, b2=0.95, weight_decay=weight_decay, mask=weight_mask)

    def update(gradient: BinnedParams, state: optax.OptState, params: Any = None) -> Any:
        pulled = gradient._replace(factors=gradient.factors + l1 * jnp.sign(params.factors))
        return inner.update(pulled, state, params)

    return optax.GradientTransformation(inner.init, update)
