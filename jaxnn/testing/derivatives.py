"""Checks automatic derivatives against finite differences."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxnn.costs import CostLike
from jaxnn.models import Model
from jaxnn.models.state import has_training_mode, in_training, parted
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Scalar
from jaxnn.testing.differences import assert_close
from jaxnn.testing.subjects import POINTS, Sampler, is_model, passed

_STEP = 1e-6


def check_derivatives(
    subject: Model | CostLike, *, tolerance: float = 1e-6, **sampling: Any
) -> None:
    """Check a model's or cost's gradient in float64, at random parameters and at zero.

    Each slope must be near (f(w + ε) - f(w - ε)) / 2ε, within a relative `tolerance`.
    Code that stops the gradient or casts to float32 fails. At zero, where a ReLU has its kink,
    any slope between the two one-sided ones passes. A model with a training mode is checked in
    that too. `sampling` is as for `verify_cost`.

    >>> import jax
    >>> from jaxnn import testing
    >>> class Blocked(jn.Cost):
    ...     def loss(self, outputs, targets):
    ...         return jax.lax.stop_gradient(outputs - targets) ** 2
    >>> testing.check_derivatives(Blocked())
    Traceback (most recent call last):
    AssertionError: Blocked, gradient against finite differences at random point 0: ...
    """
    __tracebackhide__ = True
    sampler = Sampler(subject, **sampling)
    with precision("float64"):
        _check(sampler, sampler, tolerance, "gradient")
        if is_model(subject) and has_training_mode(sampler.model):
            training = Sampler(in_training(subject, jax.random.key(0)), **sampling)
            _check(sampler, training, tolerance, "gradient in training")
    passed("derivatives", subject)


def _check(sampler: Sampler, judged: Sampler, tolerance: float, what: str) -> None:
    __tracebackhide__ = True
    data = sampler.data()
    trained, with_state = parted(sampler.model, sampler.params())
    zero, unravel = ravel_pytree(jax.tree.map(np.zeros_like, trained))
    shape = np.shape(judged.evaluate(with_state(unravel(zero)), data))
    mix = sampler.rng.uniform(0.5, 1.5, shape)

    def scalar(flat: jax.Array) -> Scalar:
        return jnp.sum(mix * judged.evaluate(with_state(unravel(flat)), data))

    value, gradient = jax.jit(scalar), jax.jit(jax.grad(scalar))
    points = {
        f"random point {n}": ravel_pytree(parted(sampler.model, sampler.params())[0])[0]
        for n in range(POINTS)
    }
    for name, point in {**points, "zero": zero}.items():
        at = np.asarray(point)
        automatic: Any = np.asarray(gradient(point))
        ahead, behind = (_slopes(value, at, step) for step in (_STEP, -_STEP))
        expected = (ahead + behind) / 2
        if name == "zero":
            expected = np.clip(automatic, np.minimum(ahead, behind), np.maximum(ahead, behind))
        assert_close(
            unravel(automatic),
            unravel(expected),
            rtol=tolerance,
            atol=tolerance * max(abs(float(value(at))), 1) / 10,
            what=sampler.label(f"{what} against finite differences at {name}"),
        )


def _slopes(function: Callable[[np.ndarray], Scalar], at: np.ndarray, step: float) -> np.ndarray:
    moved = (np.where(np.arange(len(at)) == index, at + step, at) for index in range(len(at)))
    return (np.array([float(function(point)) for point in moved]) - float(function(at))) / step
