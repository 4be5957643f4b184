"""Small problems and shorthands that many tests share. Shared shapes also share compilations."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
from sklearn.datasets import load_iris

import jaxnn as jn

ROOT = Path(__file__).parent.parent
LINE = jn.Data(np.arange(5.0), 2 * np.arange(5.0) + 1)
IRIS = jn.Data(*load_iris(return_X_y=True))
IRIS_NET = jn.MLP((8,), "tanh", "softmax")
XOR_AND = jn.datasets.boolean_pairing("xor", "and")


def sgd(rate, **more):
    return jn.Optimizer(optax.sgd, learning_rate=rate, **more)


def adam(rate=0.01):
    return jn.Optimizer(optax.adam, learning_rate=rate)


def online(steps, rate=0.1, **more):
    return jn.Recipe(sgd(rate), steps=steps, batch_size=1, **{"shuffle": "stride", **more})


def uneven_table(rows, columns, seed=0):
    """Correlated columns with their own units and offsets, and a signal from the first five."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    x += np.roll(x, 1, axis=1) / 2
    signal = x[:, :5] @ rng.normal(0, 0.4, 5)
    return x * np.exp(rng.uniform(-2, 2, columns)) + rng.normal(0, 3, columns), signal


def coefficients(fitted):
    """A fit's or an estimator's intercepts, and then its weights."""
    if isinstance(fitted, jn.Fit):
        return np.append(fitted.params.bias, fitted.params.weight)
    return np.append(fitted.intercept_, fitted.coef_)


def assert_same(a, b):
    """Two pytrees are equal to the last bit."""
    jax.tree.map(np.testing.assert_array_equal, a, b)


def cost_of(fit, data):
    """The cost of a fit's own parameters, worked out afresh."""
    with jax.enable_x64():
        params = jax.tree.map(lambda leaf: leaf.astype(float), fit.params)
        return float(fit.cost_function(params, fit.model, data))


def python(code, *arguments, **options):
    """Runs `code` in a new process, and gives what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
