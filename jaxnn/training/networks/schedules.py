"""The default recipe's schedules. Unlike Optax's, any of their numbers can change for free."""

from typing import Any

import jax.numpy as jnp
import optax

from jaxnn.shapes import Scalar
from jaxnn.training.recipe.optimizer import declared


@declared()
def warm_cosine(
    peak_value: float, end_value: float, warmup_steps: float, steps: float
) -> optax.Schedule:
    """A line from a hundredth of the peak up to it, then half a cosine down to `end_value`."""

    def rate(count: Any) -> Scalar:
        rise = count / jnp.maximum(warmup_steps, 1)
        fall = jnp.minimum((count - warmup_steps) / (steps - warmup_steps), 1)
        cooled = end_value + (peak_value - end_value) * (1 + jnp.cos(jnp.pi * fall)) / 2
        return jnp.where(count < warmup_steps, peak_value * (0.01 + 0.99 * rise), cooled)

    return rate


@declared()
def geometric(init_value: float, end_value: float, steps: float) -> optax.Schedule:
    """By equal factors to `end_value`, where it stays."""
    return lambda count: init_value * (end_value / init_value) ** jnp.minimum(count / steps, 1)
