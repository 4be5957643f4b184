"""The default optimizer for regressions: quasi-Newton steps with a line search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from jaxnn.models import Params
from jaxnn.runtime.trees import select
from jaxnn.shapes import Number, Scalar
from jaxnn.training.recipe.optimizer import declared
from jaxnn.training.regression.line_search import rounding_of

DENSE_LIMIT = 1024
"""The most parameters for which a Hessian is ever formed."""


class _Memory(NamedTuple):
    steps: jax.Array
    root: jax.Array  # R with R'R near the Hessian: a matrix, or one number beyond the limit.
    inverse_root: jax.Array
    lbfgs: Any  # In the coordinates R θ.


@declared(searches=True)
def newton(curvature: float = 1.0) -> optax.GradientTransformationExtraArgs:
    """Quasi-Newton descent for a smooth cost on the full batch. It has no rate to tune.

    Each step goes along -H⁻¹ g, for the gradient g and an estimate H of the second derivatives,
    the Hessian. It is shortened until the cost falls.

    Use it as `Optimizer(jaxnn.newton)`, best with `scale=True`. It is L-BFGS, restarted now and
    then from the exact Hessian if there are at most 1,024 parameters. `curvature` is a guess at
    the Hessian at the start, as a multiple of the identity. For a small regression under its
    default cost, `fit` runs it as plain BFGS. With an L1 penalty or on sparse rows, it runs it as
    L-BFGS alone, in a form that stops weights at exactly zero.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> recipe = jn.Recipe(jn.Optimizer(jn.newton), steps=10, scale=True)
    >>> jn.fit(jn.LinearRegression(), line, recipe=recipe).params.weight.round(3)
    array([[2.]])
    """

    def search(slack: Number) -> optax.GradientTransformationExtraArgs:
        return optax.scale_by_backtracking_linesearch(
            max_backtracking_steps=40,
            decrease_factor=0.4,
            increase_factor=1e30,
            atol=slack,
            store_grad=True,
        )

    def update(*arguments: Any, value: Scalar, **rest: Any) -> Any:
        return search(rounding_of(value)).update(*arguments, value=value, **rest)

    searching = optax.GradientTransformationExtraArgs(search(0.0).init, update)
    return optax.chain(_direction(curvature), searching)


def ample_steps(n_params: int) -> int:
    """More than it needs on a convex cost, unless far values have left it crawling."""
    return 60 + 4 * _period(n_params) if n_params <= DENSE_LIMIT else 10_000


def _period(n_params: int) -> int:
    return 6 + n_params // 2


def _direction(curvature: float) -> optax.GradientTransformationExtraArgs:
    lbfgs = optax.scale_by_lbfgs(memory_size=10)

    def init(params: Params) -> _Memory:
        point = ravel_pytree(params)[0]
        one = jnp.eye(len(point), dtype=point.dtype) if len(point) <= DENSE_LIMIT else jnp.ones(())
        root = jnp.sqrt(curvature)
        return _Memory(jnp.zeros((), jnp.int32), one * root, one / root, lbfgs.init(point))

    def update(
        updates: Params, memory: _Memory, params: Params, *, value_fn: Any, **_: object
    ) -> Any:
        point, (gradient, unravel) = ravel_pytree(params)[0], ravel_pytree(updates)

        def restart() -> _Memory:
            roots = _hessian_roots(lambda flat: value_fn(unravel(flat)), point, gradient)
            is_convex = jnp.isfinite(roots[1]).all()
            return select(is_convex, _Memory(memory.steps, *roots, lbfgs.init(point)), memory)

        if memory.root.ndim:
            # A Hessian costs about as much as `period` gradients. Paying for one that often at
            # most doubles the work on an easy problem, and gives Newton's pace on a hard one.
            period = _period(len(point))
            is_due = _of_those_running(memory.steps) % period == period - 1
            memory = jax.lax.cond(is_due, restart, lambda: memory)
        slope = jnp.dot(gradient, memory.inverse_root)
        step, history = lbfgs.update(slope, memory.lbfgs, jnp.dot(memory.root, point))
        step = jnp.where(jnp.vdot(step, slope) > 0, step, slope)  # Else it would go uphill.
        memory = memory._replace(steps=memory.steps + 1, lbfgs=history)
        return unravel(-jnp.dot(memory.inverse_root, step)), memory

    return optax.GradientTransformationExtraArgs(init, update)


@jax.custom_batching.custom_vmap
def _of_those_running(steps: Scalar) -> Scalar:
    """One count for a whole block. A `cond` on each member's own would always do both branches."""
    return steps


_of_those_running.def_vmap(lambda size, is_batched, steps: (steps.max(), False))


def _hessian_roots(
    cost: Callable[[jax.Array], jax.Array], point: jax.Array, gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The Hessian's Cholesky factor and its inverse; NaN if the cost is not convex here."""
    identity = jnp.eye(len(point), dtype=point.dtype)
    # A few columns at a time, so that memory stays a small multiple of one gradient's.
    _, times_hessian = jax.linearize(jax.grad(cost), point)
    width = min(len(point), 8)
    columns = jnp.pad(identity, ((0, -len(point) % width), (0, 0)))
    hessian = jax.lax.map(times_hessian, columns, batch_size=width)[: len(point)]
    # Damping covers flat directions, such as a constant added to every logit of a softmax.
    damping = 1e-3 * jnp.linalg.norm(gradient) + jnp.finfo(point.dtype).eps * jnp.trace(hessian)
    root = jnp.linalg.cholesky(hessian + damping * identity).T
    return root, jax.scipy.linalg.solve_triangular(root, identity)
