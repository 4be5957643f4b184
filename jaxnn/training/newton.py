"""The default optimizer for regressions: quasi-Newton steps with a line search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

DENSE_LIMIT = 1024
"""The most parameters for which the inverse Hessian is kept as a matrix."""


class _Curvature(NamedTuple):
    steps: jax.Array
    point: jax.Array
    gradient: jax.Array
    inverse_hessian: jax.Array


def newton(curvature: float = 1.0) -> optax.GradientTransformationExtraArgs:
    """Quasi-Newton descent for a smooth cost on the full batch. It has no rate to tune.

    Use it as `Optimizer(jaxnn.newton)`, best with `scale=True`. Up to 1,024 parameters it is
    BFGS, refreshed now and then with the exact Hessian; beyond that it is L-BFGS. `curvature`
    is a guess at the Hessian at the start, as a multiple of the identity.
    """

    def for_size(params: Any) -> Any:
        dense = sum(leaf.size for leaf in jax.tree.leaves(params)) <= DENSE_LIMIT
        return optax.chain(
            _refreshed_bfgs(curvature) if dense else optax.scale_by_lbfgs(memory_size=20),
            optax.scale(-1.0),
            # Near the optimum the cost changes by less than its rounding. The slack lets such
            # steps through, which takes the gradient from 1e-8 down to 1e-15.
            optax.scale_by_backtracking_linesearch(
                max_backtracking_steps=40,
                decrease_factor=0.4,
                increase_factor=1e30,
                rtol=64 * jnp.finfo(jax.tree.leaves(params)[0].dtype).eps,
                atol=64 * jnp.finfo(jax.tree.leaves(params)[0].dtype).eps,
                store_grad=True,
            ),
        )

    def update(gradient: Any, state: Any, params: Any, **extra: Any) -> Any:
        return for_size(params).update(gradient, state, params, **extra)

    return optax.GradientTransformationExtraArgs(
        lambda params: for_size(params).init(params), update
    )  # type: ignore[arg-type]


def _refreshed_bfgs(curvature: float) -> optax.GradientTransformationExtraArgs:
    def init(params: Any) -> _Curvature:
        point = ravel_pytree(params)[0]
        identity = jnp.eye(len(point), dtype=point.dtype)
        return _Curvature(
            jnp.zeros((), jnp.int32), point, jnp.zeros_like(point), identity / curvature
        )

    def update(updates: Any, state: Any, params: Any, *, value_fn: Any, **_: Any) -> Any:
        point, (gradient, unravel) = ravel_pytree(params)[0], ravel_pytree(updates)
        inverse = _bfgs(state.inverse_hessian, point - state.point, gradient - state.gradient)
        # A Hessian costs about as much as `period` gradients. Paying for one that often at most
        # doubles the work on an easy problem, and gives Newton's convergence on a hard one.
        period = 4 + len(point) // 2
        inverse = jax.lax.cond(
            state.steps % period == period - 1,
            lambda: _exact_inverse(lambda flat: value_fn(unravel(flat)), point, gradient, inverse),
            lambda: inverse,
        )
        return unravel(inverse @ gradient), _Curvature(state.steps + 1, point, gradient, inverse)

    return optax.GradientTransformationExtraArgs(init, update)  # type: ignore[arg-type]


def _bfgs(inverse: jax.Array, step: jax.Array, change: jax.Array) -> jax.Array:
    """The inverse Hessian, corrected to map the gradient's `change` to the `step` behind it."""
    curvature = step @ change
    mapped = inverse @ change
    # A logistic cost flattens as the fit sharpens, in all directions at once.
    stretch = jnp.clip(curvature / (change @ mapped), 1.0, 8.0)
    mapped = stretch * mapped
    lean = (1 + change @ mapped / curvature) / 2 * step - mapped
    corrected = stretch * inverse + (jnp.outer(step, lean) + jnp.outer(lean, step)) / curvature
    return jnp.where((curvature > 0) & jnp.isfinite(corrected).all(), corrected, inverse)


def _exact_inverse(
    cost: Callable[[jax.Array], jax.Array], point: jax.Array, gradient: jax.Array, fallback: Any
) -> jax.Array:
    identity = jnp.eye(len(point), dtype=point.dtype)
    # A few columns at a time, so that memory stays a small multiple of one gradient's.
    _, times_hessian = jax.linearize(jax.grad(cost), point)
    width = min(len(point), 8)
    columns = jnp.pad(identity, ((0, -len(point) % width), (0, 0)))
    hessian = jax.lax.map(times_hessian, columns, batch_size=width)[: len(point)]
    # Damping covers flat directions, such as a constant added to every logit of a softmax.
    damping = 1e-3 * jnp.linalg.norm(gradient) + jnp.finfo(point.dtype).eps * jnp.trace(hessian)
    factor = jnp.linalg.cholesky(hessian + damping * identity)
    inverse = jax.scipy.linalg.cho_solve((factor, True), identity)
    return jnp.where(jnp.isfinite(inverse).all(), inverse, fallback)  # NaN if not convex here.
