"""Regressions and MLPs against live TensorFlow and scikit-learn fits."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import make_classification, make_regression

import jaxnn as jn
from jaxnn.testing import assert_close
from tests.helpers import IRIS, LINE, sgd


def easynn(rate, threshold):
    return jn.Recipe(sgd(rate), steps=3000, stop=jn.CostChange(threshold))


def two_classes(seed):
    return make_classification(100, 2, n_redundant=0, n_clusters_per_class=1, random_state=seed)


def test_the_worked_line():
    first = jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(sgd(0.1), steps=1))
    assert_close(first.params, ([[1.4]] * np.ones((1, 1)), np.array([0.5])))
    fit = jn.fit(jn.LinearRegression(), LINE, recipe=easynn(0.1, 1e-9))
    assert (fit.status, fit.steps) == ("converged", 224)
    assert_close(fit.params, (np.array([[2.0]]), np.array([1.0])), atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "features", "noise"), [(100, 2, 100), (500, 2, 50), (500, 10, 50)]
)
def test_linear_regression_against_tensorflow(tensorflow_fits, rows, features, noise):
    x, y = make_regression(rows, features, noise=noise, bias=20, random_state=1)
    fit = jn.fit(jn.LinearRegression(), jn.Data(x, y), recipe=easynn(0.07, 1e-9))
    weight, bias = tensorflow_fits.easynn_linear(x, y)
    assert jn.metrics.mse(y, fit.predict(x)) == pytest.approx(
        jn.metrics.mse(y, x @ weight + bias), rel=1e-3
    )
    assert_close(fit.params, (weight[None], np.array([bias])), atol=0.01)


@pytest.mark.filterwarnings("ignore::jaxnn.ConvergenceWarning")
@pytest.mark.parametrize("seed", [0, 7])
def test_logistic_regression_against_keras(tensorflow_fits, seed):
    x, y = two_classes(seed)
    fit = jn.fit(jn.LogisticRegression(), jn.Data(x, y), recipe=easynn(0.3, 1e-5))
    ours = jn.metrics.accuracy(y, fit.predict(x))
    theirs = jn.metrics.accuracy(y, tensorflow_fits.easynn_logistic(x, y)(x))
    assert ours > 0.85
    assert round(100 * abs(ours - theirs)) <= 2


@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize("case", ["linear", "binary", "multinomial", "mlp"])
def test_same_steps(tensorflow_fits, case, batch_size):
    tf = tensorflow_fits
    model, data, loss = {
        "linear": (
            jn.LinearRegression(),
            jn.Data(*make_regression(100, 2, bias=7, random_state=0)),
            tf.half_squared_error,
        ),
        "binary": (jn.LogisticRegression(), jn.Data(*two_classes(3)), tf.binary_cross_entropy),
        "multinomial": (jn.LogisticRegression(), IRIS, tf.categorical_cross_entropy),
        "mlp": (jn.MLP((5, 4), "sigmoid", "softmax"), IRIS, tf.categorical_cross_entropy),
    }[case]
    cost = replace(jn.costs.default_cost(model), l2=0.8)
    recipe = jn.Recipe(sgd(0.03), steps=200, batch_size=batch_size, shuffle="none", dtype="float64")
    start = jn.fit(model, data, cost, replace(recipe, steps=0), seed=2).params
    layers = [tuple(layer) for layer in (start if case == "mlp" else [start])]
    expected = tf.descend(
        tf.mlp(), loss, layers, data.x, data.y, rate=0.03, steps=200, batch_size=batch_size, l2=0.8
    )
    fit = jn.fit(model, data, cost, recipe, seed=2)
    assert_close(fit.params, expected, rtol=0, atol=1e-9)
    assert all(abs(bias).min() > 0 for bias in jax.tree.leaves(fit.params)[1::2])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("l2", [0.0, 5.0])
def test_same_optimum_linear(l2, weighted):
    x, y = make_regression(100, 2, n_targets=2, noise=10, bias=30, random_state=0)
    x = x * [1, 300] + [5, -900]
    weight = np.random.default_rng(0).uniform(0, 3, 100) if weighted else None
    fit = jn.fit(jn.LinearRegression(), jn.Data(x, y, weight=weight), jn.SquaredError(l2))
    ridge = linear_model.Ridge(l2, solver="svd").fit(x, y, weight)
    assert_close(fit.params, (ridge.coef_, ridge.intercept_), rtol=0, atol=1e-6)


@pytest.mark.parametrize("l2", [0.1, 5.0])
@pytest.mark.parametrize("data", [jn.Data(*two_classes(3)), IRIS], ids=["binary", "multinomial"])
def test_same_optimum_logistic(data, l2):
    fit = jn.fit(jn.LogisticRegression(), data, jn.CrossEntropy(l2))
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13)
    theirs.set_params(**({"alpha": l2} if "alpha" in theirs.get_params() else {"C": 1 / l2}))
    theirs.fit(data.x, data.y)
    assert fit.status == "converged"
    assert_close(fit.params, (theirs.coef_, theirs.intercept_), rtol=0, atol=1e-6)
