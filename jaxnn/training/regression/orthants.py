"""What `newton` does under an L1 penalty, or on sparse rows: L-BFGS within an orthant.

While no weight changes its sign the penalty is smooth. So each step stops a weight at zero, and
only a slope beyond the kink frees it again (Andrew and Gao, 2007).
"""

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
from jaxnn.training.recipe.stepper import steepest
from jaxnn.training.regression.line_search import backtracked

_PAIRS, _PAIRS_IF_WIDE, _WIDE = 10, 4, 20_000  # With many parameters, they outweigh the rows.


class _Memory(NamedTuple):
    taken: jax.Array  # Steps so far.
    steps: jax.Array  # The latest few, `(pairs, parameters)`, in a ring;
    changes: jax.Array  # and what each did to the gradient of the smooth part.
    value: Scalar  # Where the last step ended.
    grad: Params


@declared(searches=True)
def orthant_lbfgs(curvature: float = 1.0) -> optax.GradientTransformationExtraArgs:
    """Without `kinks`, it is plain L-BFGS."""

    def init(params: Params) -> _Memory:
        size = count_params(params)
        ring = jnp.zeros((_PAIRS if size < _WIDE else _PAIRS_IF_WIDE, size))
        return _Memory(
            jnp.int32(0), ring, ring, jnp.asarray(jnp.inf), optax.tree.zeros_like(params)
        )

    def update(
        gradient: Params,
        memory: _Memory,
        params: Params,
        *,
        value: Scalar,
        value_fn: Callable[[Params], Scalar],
        kinks: Params | None = None,
        **unused: object,
    ) -> tuple[Params, _Memory]:
        (point, unravel), whole = ravel_pytree(params), ravel_pytree(gradient)[0]
        rates = None if kinks is None else ravel_pytree(kinks)[0]
        slope = whole if rates is None else steepest(whole, point, rates)
        is_free = True if rates is None else (point != 0) | (slope != 0) | (rates == 0)
        direction = -_over_hessian(slope, memory, is_free, curvature)

        def step_of(length: Scalar) -> jax.Array:
            step = length * direction
            if rates is None:
                return step
            side = jnp.sign(jnp.where(point == 0, -slope, point))
            return jnp.where((rates > 0) & ((point + step) * side <= 0), -point, step)

        found = backtracked(lambda step: value_fn(unravel(point + step)), step_of, value, slope)
        step, change = found.step, found.gradient - whole
        if rates is not None:
            change -= rates * (jnp.sign(point + step) - jnp.sign(point))
        at = memory.taken % len(memory.steps)
        pairs = (memory.steps.at[at].set(step), memory.changes.at[at].set(change))
        return unravel(step), _Memory(memory.taken + 1, *pairs, found.cost, unravel(found.gradient))

    return optax.GradientTransformationExtraArgs(init, update)


def _over_hessian(
    slope: jax.Array, memory: _Memory, is_free: jax.Array | bool, curvature: float
) -> jax.Array:
    """The two-loop recursion, on the free parameters alone. It skips a pair that does not curve."""
    size = len(memory.steps)

    def pair(age: Scalar | int) -> tuple[jax.Array, jax.Array]:
        at = (memory.taken - 1 - age) % size
        return jnp.where(is_free, memory.steps[at], 0), jnp.where(is_free, memory.changes[at], 0)

    def newest_first(rest: jax.Array, age: Scalar) -> tuple[jax.Array, tuple[Scalar, ...]]:
        step, change = pair(age)
        inverse = jnp.where((bend := step @ change) > 1e-200, 1 / bend, 0)
        share = inverse * (step @ rest)
        return rest - share * change, (age, inverse, share)

    def oldest_first(result: jax.Array, found: tuple[Scalar, ...]) -> tuple[jax.Array, None]:
        (step, change), (_, inverse, share) = pair(found[0]), found
        return result + (share - inverse * (change @ result)) * step, None

    rest, found = jax.lax.scan(newest_first, slope, jnp.arange(size, dtype=jnp.int32))
    change, inverse = pair(0)[1], found[1][0]
    rest /= jnp.where(inverse > 0, inverse * (change @ change), curvature)
    return jax.lax.scan(oldest_first, rest, found, reverse=True)[0]
