"""What `newton` does on a small table. It compiles in half the time, and needs no LAPACK."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from jaxnn.models import Params
from jaxnn.models.sizes import count_params
from jaxnn.shapes import Scalar
from jaxnn.training.recipe.optimizer import declared
from jaxnn.training.regression.line_search import backtracked


class _Memory(NamedTuple):
    inverse: jax.Array  # Near that of the Hessian, `(parameters, parameters)`.
    step: jax.Array  # The last one,
    slope: jax.Array  # and the gradient before it.
    value: Scalar  # Where it ended.
    grad: Params


@declared(searches=True)
def bfgs(curvature: float = 1.0) -> optax.GradientTransformationExtraArgs:
    """BFGS for a convex cost. Parameters whose gradient is zero, such as padding, play no part."""

    def init(params: Params) -> _Memory:
        zeros = jnp.zeros(count_params(params))
        return _Memory(
            jnp.eye(len(zeros)) / curvature,
            zeros,
            zeros,
            jnp.asarray(jnp.inf),
            optax.tree.zeros_like(params),
        )

    def update(
        gradient: Params,
        memory: _Memory,
        params: Params,
        *,
        value: Scalar,
        value_fn: Callable[[Params], Scalar],
        **_: object,
    ) -> tuple[Params, _Memory]:
        slope, unravel = ravel_pytree(gradient)
        inverse = _informed(memory.inverse, memory.step, slope - memory.slope)
        point, direction = ravel_pytree(params)[0], -inverse @ slope
        found = backtracked(
            lambda step: value_fn(unravel(point + step)),
            lambda length: length * direction,
            value,
            slope,
        )
        return unravel(found.step), _Memory(
            inverse, found.step, slope, found.cost, unravel(found.gradient)
        )

    return optax.GradientTransformationExtraArgs(init, update)


def _informed(inverse: jax.Array, step: jax.Array, change: jax.Array) -> jax.Array:
    """`inverse`, corrected to turn this `change` of the gradient into this `step`."""
    guess = inverse @ change
    found, expected = step @ change, guess @ change
    # BFGS is slow to learn that a cost has flattened, so the whole is scaled up (Al-Baali, 1998).
    growth = jnp.maximum(found / expected, 1)
    half = ((1 + growth * expected / found) / 2 * step - growth * guess) / found
    informed = growth * inverse + jnp.outer(half, step) + jnp.outer(step, half)
    return jnp.where((found > 1e-200) & (expected > 1e-200), informed, inverse)
