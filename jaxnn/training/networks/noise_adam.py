"""Adam with a weight penalty that follows the training cost. Files of format 1 use it."""

from typing import Any

import jax.numpy as jnp
import optax

from jaxnn.models import Params
from jaxnn.shapes import Number
from jaxnn.training.networks.averaged_adam import weight_mask, with_penalty
from jaxnn.training.recipe.optimizer import declared

_MEMORY_STEPS = 1000


@declared()
def noise_adam(
    learning_rate: optax.ScalarOrSchedule, penalty: float, weight_decay: float = 0.0, **adam: Any
) -> Any:
    """Adam on the cost plus (`penalty` × recent cost / 2) times the summed squared weights.

    No fixed penalty suits both clean and noisy tables. Under a Gaussian prior the right one is
    proportional to the noise variance, which the training cost estimates. The running mean of
    that cost starts at zero, so that the network finds the signal before the penalty sets in.
    `weight_decay` is AdamW's. Neither touches the biases.

    It cannot tell noise from a function that it has yet to learn, and may flatten that too.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> adam = jn.Optimizer(jn.noise_adam, learning_rate=0.01, penalty=0.1)
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=jn.Recipe(adam, steps=3000))
    >>> fit.params.weight.round(1)  # With no noise, the penalty fades.
    array([[2.]])
    """

    def add_penalty(
        gradient: Params, recent: Number, params: Params, *, value: Number, **_: object
    ) -> Any:
        recent += (jnp.clip(value, 0, 1) - recent) / _MEMORY_STEPS
        return with_penalty(gradient, params, penalty * recent), recent

    follow = optax.GradientTransformationExtraArgs(lambda params: jnp.zeros(()), add_penalty)
    return optax.chain(
        follow, optax.adamw(learning_rate, weight_decay=weight_decay, mask=weight_mask, **adam)
    )
