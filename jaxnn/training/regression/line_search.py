"""How far a regression's optimizers step."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.shapes import Scalar


class Trial(NamedTuple):
    length: Scalar  # The next to try.
    step: jax.Array
    cost: Scalar
    gradient: jax.Array


def rounding_of(cost: Scalar) -> Scalar:
    """Near the optimum a cost changes by less than this.

    A line search must let such steps through, which takes the gradient from 1e-8 down to 1e-15.
    """
    return 64 * jnp.finfo(cost.dtype).eps * (1 + jnp.abs(cost))


def backtracked(
    cost_after: Callable[[jax.Array], Scalar],
    step_of: Callable[[Scalar], jax.Array],
    value: Scalar,
    slope: jax.Array,
) -> Trial:
    """The first step, from a length of 1 down, that gains some of what `slope` offers."""

    def tried(before: Trial) -> Trial:
        step = step_of(before.length)
        return Trial(0.4 * before.length, step, *jax.value_and_grad(cost_after)(step))

    def is_too_long(trial: Trial) -> Scalar:
        wanted = value + rounding_of(value) + 1e-4 * jnp.minimum(trial.step @ slope, 0)
        return ~(trial.cost <= wanted) & (trial.length > 1e-30)

    untried = Trial(jnp.ones_like(value), slope, jnp.full_like(value, jnp.nan), slope)
    return jax.lax.while_loop(is_too_long, tried, untried)
