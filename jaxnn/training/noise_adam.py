"""The default optimizer for an MLP: Adam with a weight penalty that follows the noise."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

_MEMORY_STEPS = 1000


def noise_adam(learning_rate: Any, penalty: float, weight_decay: float = 0.0, **adam: Any) -> Any:
    """Adam on the cost plus (`penalty` × recent cost / 2) times the summed squared weights.

    No fixed penalty suits both clean and noisy tables. Under a Gaussian prior the right one is
    proportional to the noise variance, which the training cost estimates. The running mean of
    that cost starts at zero, so that the network finds the signal before the penalty sets in.
    `weight_decay` is AdamW's. Neither touches the biases.
    """

    def add_penalty(gradient: Any, recent: Any, params: Any, *, value: Any, **_: Any) -> Any:
        recent += (jnp.clip(value, 0, 1) - recent) / _MEMORY_STEPS
        pull = penalty * recent
        return jax.tree.map(
            lambda g, p: g + pull * p if p.ndim >= 2 else g, gradient, params
        ), recent

    follow = optax.GradientTransformationExtraArgs(lambda params: jnp.zeros(()), add_penalty)  # type: ignore[arg-type]
    return optax.chain(
        follow, optax.adamw(learning_rate, weight_decay=weight_decay, mask=_is_weight, **adam)
    )


def _is_weight(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim >= 2, params)
