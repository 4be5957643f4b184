"""Counts, amounts, outliers and quantiles, against TensorFlow, scikit-learn and statsmodels."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import QuantileRegressor

import jaxnn as jn
from jaxnn.testing import assert_close
from tests.helpers import coefficients, sgd, uneven_table

LINEAR, LOG_LINEAR = jn.LinearRegression(), jn.LinearRegression(link="log")
X, SIGNAL = uneven_table(300, 6)
COUNTS = np.random.default_rng(1).poisson(np.exp(SIGNAL))
AMOUNTS = np.random.default_rng(1).gamma(2, np.exp(SIGNAL))
HEAVY_TAILED = SIGNAL + np.random.default_rng(1).standard_t(2, 300)
WEIGHT = np.arange(300) % 4


@pytest.mark.parametrize("hidden", [(), (4,)], ids=["regression", "network"])
@pytest.mark.parametrize("case", ["poisson", "gamma", "huber", "quantile"])
def test_same_steps_as_tensorflow(tensorflow_fits, case, hidden):
    tf = tensorflow_fits
    cost, loss, y, output = {
        "poisson": (jn.Poisson(), tf.poisson, COUNTS, "exp"),
        "gamma": (jn.Gamma(), tf.gamma, AMOUNTS, "exp"),
        "huber": (jn.Huber(delta=0.6), tf.huber(0.6), HEAVY_TAILED, "linear"),
        "quantile": (jn.Quantile(q=0.8), tf.pinball(0.8), HEAVY_TAILED, "linear"),
    }[case]
    line = LOG_LINEAR if output == "exp" else LINEAR
    model = jn.MLP(hidden, "sigmoid", output) if hidden else line
    data, penalty = jn.Data((X - X.mean(axis=0)) / X.std(axis=0), y), {"l2": 0.8, "l1": 1.5}
    recipe = jn.Recipe(sgd(0.03), steps=100, batch_size=64, shuffle="none", dtype="float64")
    start = jn.fit(model, data, cost, replace(recipe, steps=0)).params
    layers = [tuple(layer) for layer in (start if hidden else [start])]
    expected = tf.descend(
        tf.mlp(), loss, layers, data.x, y, rate=0.03, steps=100, batch_size=64, **penalty
    )
    fit = jn.fit(model, data, replace(cost, **penalty), recipe)
    assert_close(fit.params, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("size", [1e-5, 1, 1e5])
@pytest.mark.parametrize(
    ("cost", "y", "family"),
    [(None, COUNTS, sm.families.Poisson), (jn.Gamma(), AMOUNTS, sm.families.Gamma)],
    ids=["poisson", "gamma"],
)
def test_a_log_link_reaches_statsmodels_optimum_in_any_units(cost, y, family, size):
    fit = jn.fit(LOG_LINEAR, jn.Data(X, size * y, weight=WEIGHT), cost)
    theirs = sm.GLM(y, sm.add_constant(X), family(sm.families.links.Log()), freq_weights=WEIGHT)
    theirs = theirs.fit(tol=1e-14, tol_criterion="params")
    assert fit.status == "converged"
    assert_close(fit.params.weight[0], theirs.params[1:], rtol=1e-6, atol=0)
    assert_close(fit.predict(X) / size, theirs.predict(), rtol=1e-6, atol=0)


@pytest.mark.long
@pytest.mark.parametrize("size", [1, 1e5])
@pytest.mark.parametrize(("q", "alpha"), [(0.5, 0), (0.93, 0), (0.3, 0.03)])
def test_a_quantile_reaches_the_linear_programmes_optimum(q, alpha, size):
    data = jn.Data(X, size * HEAVY_TAILED, weight=WEIGHT)
    fit = jn.fit(LINEAR, data, jn.Quantile(q=q, l1=alpha * WEIGHT.sum()))
    theirs = QuantileRegressor(quantile=q, alpha=alpha).fit(X, HEAVY_TAILED, WEIGHT)
    assert fit.status == "converged"
    assert_close(coefficients(fit) / size, coefficients(theirs), rtol=1e-6, atol=0)


@pytest.mark.long
@pytest.mark.parametrize("delta", [1e-4, 1, 1e4])
def test_hubers_clipped_errors_balance(delta):
    fit = jn.fit(LINEAR, jn.Data(X, HEAVY_TAILED), jn.Huber(delta=delta))
    pulls = np.clip(HEAVY_TAILED - fit.predict(X), -delta, delta) / min(delta, 1)
    assert fit.status == "converged"
    assert abs(sm.add_constant(X / X.std(axis=0)).T @ pulls).max() < 1e-6 * len(X)


@pytest.mark.long
@pytest.mark.parametrize("cost", [jn.Poisson(), jn.SquaredError(), jn.Huber()])
def test_a_group_of_zeros_leaves_a_log_link_no_optimum(cost):
    flag = np.arange(300) < 20
    data = jn.Data(np.column_stack([X, flag]), COUNTS * ~flag)
    with pytest.warns(jn.ConvergenceWarning, match="separa"):
        fit = jn.fit(LOG_LINEAR, data, cost)
    assert jn.inference(fit, data).reasons == [""] * 7 + ["separated"]


@pytest.mark.long
@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
@pytest.mark.parametrize("cost", [jn.Poisson(), jn.Gamma(), jn.SquaredError()])
def test_a_column_of_ones_serves_as_a_log_links_intercept(cost, size):
    model, y = jn.LinearRegression(link="log", intercept=False), size * AMOUNTS
    fit = jn.fit(model, jn.Data(sm.add_constant(X), y), cost)
    assert fit.status == "converged"
    expected = coefficients(jn.fit(LOG_LINEAR, jn.Data(X, y), cost))
    assert_close(fit.params.weight[0], expected, rtol=1e-6, atol=0)


def test_a_quantile_lasso_that_fillers_defeat_says_so():
    x = X.copy()
    x[:5, 1:3] = 999_999_999
    with pytest.warns(jn.ConvergenceWarning, match="too far"):
        jn.fit(LINEAR, jn.Data(x, HEAVY_TAILED), jn.Quantile(l1=3))


def test_small_counts_are_fitted_beside_huge_ones():
    group = np.arange(300) % 3
    x, y = np.eye(3)[group, 1:], COUNTS * np.where(group, 1, 1e12)
    expected = np.bincount(group, y) / 100
    assert_close(jn.fit(LOG_LINEAR, jn.Data(x, y)).predict(x[:3]), expected, rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("cost", [jn.Huber(), jn.Quantile()])
def test_a_filler_among_the_targets_does_not_spoil_a_network(cost):
    x = np.random.default_rng(0).uniform(-2, 2, 2000)
    y = np.where(np.arange(2000) % 100 == 0, 999_999_999, np.sin(2 * x))
    assert abs(jn.fit(jn.MLP(), jn.Data(x, y), cost).predict(x) - np.sin(2 * x)).mean() < 0.05


@pytest.mark.parametrize(
    ("model", "cost", "y", "message"),
    [
        (LOG_LINEAR, jn.Poisson(), [1, -2, 0], "at least 0.*-2"),
        (LOG_LINEAR, jn.Gamma(), [1, 2, 0], "above 0"),
        (LINEAR, jn.Poisson(), [1, 2, 0], 'link="log"'),
        (jn.MLP(), jn.Gamma(), [1, 2, 3], 'output="exp"'),
    ],
)
def test_what_a_cost_cannot_take_is_refused(model, cost, y, message):
    with pytest.raises(ValueError, match=message):
        jn.fit(model, jn.Data([0, 1, 2], y), cost)


@pytest.mark.parametrize(("kind", "name"), [(jn.Quantile, "q"), (jn.Huber, "delta")])
@pytest.mark.parametrize("value", [0, -1, np.nan])
def test_a_setting_out_of_range_is_refused(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})


@pytest.mark.long
def test_default_networks_find_a_mean_a_quantile_and_a_curve_among_outliers():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 2000)
    mean = 500 * np.exp(np.sin(2 * x))

    def ratios(model, y, cost=None):
        return jn.fit(model, jn.Data(x, y), cost).predict(x) / mean

    assert abs(ratios(jn.MLP(output="exp"), rng.poisson(mean)) - 1).mean() < 0.05
    wild = np.where(rng.random(2000) < 0.03, 20 * mean, mean)
    assert abs(ratios(jn.MLP(), wild, jn.Huber(delta=20)) - 1).mean() < 0.1
    spread = mean * rng.uniform(0, 2, 2000)
    assert np.median(ratios(jn.MLP(), spread, jn.Quantile(q=0.9))) == pytest.approx(1.8, abs=0.1)


@pytest.mark.long
@pytest.mark.parametrize("cost", [jn.SquaredError(), jn.Huber(0.2), jn.Quantile(q=0.3)], ids=repr)
@pytest.mark.parametrize("sizes", [(1e4, 1, 1), (1, 1e9, 1), (1e12, 1e6, 1)], ids=str)
def test_a_log_link_fits_each_group_as_it_would_alone(cost, sizes):
    group = np.arange(213) % 3
    y = np.random.default_rng(1).lognormal(0, 0.5, 213) * np.take(sizes, group)
    flags = np.eye(3)[:, 1:]
    fit = jn.fit(jn.LinearRegression(link="log"), jn.Data(flags[group], y), cost)
    alone = [
        jn.fit(jn.LinearRegression(), jn.Data(np.zeros(71), y[group == own]), cost).params.bias[0]
        for own in range(3)
    ]
    assert fit.status == "converged"
    np.testing.assert_allclose(fit.predict(flags), alone, rtol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("cost", [jn.SquaredError(), jn.Huber(), jn.Quantile()], ids=repr)
def test_a_faint_group_gets_its_own_slope(cost):
    x, group = np.random.default_rng(0).normal(size=600), np.arange(600) % 2
    data = jn.Data(np.c_[group, x * (1 - group), x * group], 10.0 ** (12 * group) * np.exp(x))
    fit = jn.fit(jn.LinearRegression(link="log"), data, cost)
    np.testing.assert_allclose(fit.predict(data.x), data.y, rtol=1e-6)
