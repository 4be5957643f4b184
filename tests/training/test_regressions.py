"""The default recipe reaches the optimum, whatever the units."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import make_classification

import jaxnn as jn
from jaxnn.testing import assert_close
from tests.helpers import IRIS, LINE, cost_of

LINEAR, LOGISTIC = jn.LinearRegression(), jn.LogisticRegression()
OVERLAPPING = jn.Data(*make_classification(100, 2, n_redundant=0, flip_y=0.3, random_state=0))
RNG = np.random.default_rng


def test_a_large_offset_loses_no_precision():
    x, y = 1_700_000_000 + np.arange(10), np.arange(10.0)
    assert jn.fit(LINEAR, jn.Data(x, y)).params.weight[0, 0] == pytest.approx(1, rel=1e-12)
    np.testing.assert_allclose(jn.fit(jn.MLP(), jn.Data(x, y)).predict(x), y, atol=0.2)


@pytest.mark.parametrize(
    ("shift", "x_unit", "y_unit"),
    [(1e6, 1, 1), (0, 1, 1e-6), (0, 1, 1e6), (0, 1e-200, 1), (0, 1e200, 1)],
)
def test_no_false_convergence(shift, x_unit, y_unit):
    fit = jn.fit(LINEAR, jn.Data((LINE.x + shift) * x_unit, LINE.y * y_unit))
    assert fit.status == "converged"
    assert fit.params.weight[0, 0] == pytest.approx(2 * y_unit / x_unit, rel=1e-9, abs=0)
    assert fit.params.bias[0] == pytest.approx((1 - 2 * shift) * y_unit, rel=1e-9, abs=0)


def test_units_do_not_change_probabilities():
    x, y = OVERLAPPING.x, OVERLAPPING.y
    stretched = x * [1, 10_000]
    expected = jn.fit(LOGISTIC, OVERLAPPING).predict(x)
    assert_close(jn.fit(LOGISTIC, jn.Data(stretched, y)).predict(stretched), expected)


@pytest.mark.parametrize("shape", ["duplicate", "wide"])
def test_collinear_columns_give_the_smallest_least_squares_solution(shape):
    x = RNG(0).normal(size=(6, 9 if shape == "wide" else 2))
    x, y = np.column_stack([x, 3 * x[:, 0]]), RNG(1).normal(size=6)
    expected = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[0]
    assert_close(jn.fit(LINEAR, jn.Data(x, y)).params.weight[0], expected)


def test_a_constant_column_is_ignored_and_a_tiny_one_is_not():
    x, y = np.column_stack([np.full(3, 0.1), [1e-12, 2e-12, 3e-12]]), np.array([1.0, 2, 3])
    assert_close(jn.fit(LINEAR, jn.Data(x, y)).params.weight, np.array([[0, 1e12]]))
    network = jn.fit(jn.MLP(), jn.Data(x, y))
    np.testing.assert_allclose(network.predict(x + np.array([5, 0])), y, atol=0.05)


def test_outputs_on_far_apart_scales_are_each_exact():
    y = np.column_stack([LINE.y * 1e9, -LINE.y * 1e-9])
    assert_close(
        jn.fit(LINEAR, jn.Data(LINE.x, y)).params.weight, np.array([[2e9], [-2e-9]]), atol=0
    )


@pytest.mark.parametrize(
    "data",
    [
        jn.Data([-2, -1, 1, 2], [0, 0, 1, 1]),
        jn.Data([-2, 0, 0, 2], [0, 0, 1, 1]),  # The classes only touch.
        jn.Data(
            np.column_stack([OVERLAPPING.x[:, 0], OVERLAPPING.y * (np.arange(100) < 9)]),
            OVERLAPPING.y,
        ),
        IRIS,  # One class of the three stands apart.
    ],
    ids=["whole", "touching", "rare-category", "one-class"],
)
def test_separable_classes_have_no_optimum_without_a_penalty(data):
    with pytest.warns(jn.ConvergenceWarning, match="separable"):
        fit = jn.fit(LOGISTIC, data)
    assert fit.status == "separable"
    assert np.isfinite(fit.predict(data.x)).all()
    assert jn.fit(LOGISTIC, data, jn.CrossEntropy(l2=1)).status == "converged"


def test_a_confident_outlier_is_not_separation():
    x, y = OVERLAPPING.x.copy(), OVERLAPPING.y.copy()
    fit = jn.fit(LOGISTIC, OVERLAPPING)
    x[0], y[0] = 1e4 * fit.params.weight[0], 1
    assert jn.fit(LOGISTIC, jn.Data(x, y)).status == "converged"


def test_reported_cost_and_starting_point_are_in_the_users_units():
    data, cost = jn.Data(IRIS.x[:, :3] * [1, 100, 0.01], 50 * IRIS.x[:, 3]), jn.SquaredError(l2=3)
    fit = jn.fit(LINEAR, data, cost)
    assert fit.cost == pytest.approx(cost_of(fit, data), rel=1e-12)
    assert jn.fit(LINEAR, data, cost, init=fit.params).history[0] == pytest.approx(
        fit.cost, rel=1e-12
    )


@pytest.mark.long
def test_more_parameters_than_a_dense_hessian_allows():
    x = RNG(0).normal(size=(1100, 1030)) * RNG(1).uniform(0.1, 10, 1030)
    y, l2 = (x[:, 0] + RNG(2).normal(size=1100) > 0) * 1, 50.0
    fit = jn.fit(LOGISTIC, jn.Data(x, y), jn.CrossEntropy(l2))
    gradient = (x.T @ (fit.predict(x) - y) + l2 * fit.params.weight[0]) / len(x)
    assert fit.status == "converged"
    assert abs(gradient).max() < 1e-6


@pytest.mark.parametrize("shift", [2006, 1.7e9])
def test_a_shifted_copy_shares_the_coefficient_and_changes_no_score(shift):
    x, y = RNG(0).integers(3, size=(90, 2)) + np.array([shift, 0]), RNG(1).normal(size=90)
    plain = jn.fit(LINEAR, jn.Data(x, y))
    copied = jn.fit(LINEAR, jn.Data(np.column_stack([x, x[:, 0] - shift]), y))
    assert copied.cost == pytest.approx(plain.cost)
    assert_close(copied.params.weight, plain.params.weight[:, [0, 1, 0]] / [2, 1, 2])


def test_a_small_signal_beside_a_large_offset_is_kept_and_costed_as_it_is():
    signal = RNG(0).normal(size=90)
    data = jn.Data(1e9 + 1e-5 * signal, signal)
    fit = jn.fit(LINEAR, data)
    assert (fit.status, fit.params.weight[0, 0]) == ("converged", pytest.approx(1e5, rel=1e-2))
    assert fit.cost == pytest.approx(jn.metrics.mse(data.y, fit.predict(data.x)) / 2)


def test_float32_shares_total_a_constant():
    shares = RNG(0).dirichlet([1, 1, 1], 90).astype(np.float32)
    x = np.column_stack([shares[:, 0], shares.sum(axis=1)])
    assert jn.fit(LINEAR, jn.Data(x, RNG(1).normal(size=90))).params.weight[0, 1] == 0


@pytest.mark.parametrize("size", [1, 1e9], ids=["fractions", "past whole numbers"])
@pytest.mark.parametrize("model", [LINEAR, LOGISTIC], ids=["linear", "logistic"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float32_total_adds_nothing_whatever_the_tables_type(dtype, model, size):
    a, b = (RNG(0).normal(5, 1, (2, 300)) * size).astype(np.float32)
    count = RNG(1).integers(9, size=300)
    y = (a - b) / size + RNG(2).normal(size=300) > 0
    with_total, without = (
        jn.fit(model, jn.Data(np.column_stack(columns).astype(dtype), y))
        for columns in ([a, b, count, a + b], [a, b, count])
    )
    assert with_total.cost == pytest.approx(without.cost, rel=1e-5)
    assert abs(with_total.params.weight[0, [0, 1, 3]]).max() * size < 3


def test_short_fractions_and_whole_numbers_are_exact_beside_an_offset():
    steps = np.arange(40) % 3
    offsets = (2**16 + steps / 16, 1e6 + steps / 16, 20_240_102 + 2.0 * steps)
    for column in (*offsets, (2**24 - 4 + steps).astype(np.float32)):
        assert jn.fit(LINEAR, jn.Data(column, steps)).cost < 1e-12
    bid = RNG(0).integers(4 * 10**6, 8 * 10**6, 40) / 4
    fit = jn.fit(LINEAR, jn.Data(np.column_stack([bid, bid + steps / 4]), steps))
    assert_close(fit.params.weight, np.array([[-4.0, 4]]), rtol=1e-6)


@pytest.mark.long
def test_validation_added_to_the_default_recipe_scores_the_optimum():
    x, y = RNG(0).normal(size=(60, 20)), RNG(1).normal(size=60)  # Zeros would score better.
    data, held = jn.Data(x[:40], y[:40]), jn.Data(x[40:], y[40:])
    fit = jn.fit(LINEAR, data, recipe=replace(jn.default_recipe(LINEAR, data), validation=held))
    assert fit.status == "converged"
    assert_close(fit.params, jn.fit(LINEAR, data).params)


def with_filler(value, columns=(0,)):
    """Rows, and the same with a far value in one that is then sure to be right."""
    x, y = OVERLAPPING.x.copy(), OVERLAPPING.y
    weight = jn.fit(LOGISTIC, OVERLAPPING).params.weight[0]
    x[0, columns] = value * np.sign(weight[list(columns)]) * (2 * y[0] - 1)
    return OVERLAPPING.take(slice(1, None)), jn.Data(x, y)


@pytest.mark.long
@pytest.mark.parametrize("value", [1e9, 999_999_999_999, 1e20, 9.97e36])
@pytest.mark.parametrize("columns", [(0,), (0, 1)])
def test_a_far_value_does_not_stall_a_logistic_regression(value, columns):
    others, data = with_filler(value, columns)
    runs = jn.fit_many(LOGISTIC, data, seeds=range(2))
    for fit in (jn.fit(LOGISTIC, data), runs[1], jn.resume(runs[0], data, steps=1)):
        assert fit.status == "converged"
        assert_close(fit.params, jn.fit(LOGISTIC, others).params, atol=1e-7)
        assert fit.cost == pytest.approx(cost_of(fit, data))
    assert_close(runs.predict(others.x)[0], fit.predict(others.x))


class Poisson(jn.Cost):
    def loss(self, outputs, targets):
        return jnp.exp(outputs) - targets * outputs


@pytest.mark.long
def test_a_far_value_does_not_stall_a_loss_of_ones_own():
    x = RNG(0).normal(size=(100, 2))
    y = RNG(1).poisson(np.exp(x[:, 0]))
    x[0, 0], y[0] = -999_999_999_999, 0
    fit, expected = (jn.fit(LINEAR, jn.Data(x[at:], y[at:]), Poisson()) for at in (0, 1))
    assert fit.status == "converged"
    assert_close(fit.params, expected.params, atol=1e-7)


@pytest.mark.long
def test_what_cannot_reach_its_optimum_says_so():
    x = OVERLAPPING.x.copy()
    x[0] = 1e30
    with pytest.warns(jn.ConvergenceWarning, match="short of its optimum"):
        assert jn.fit(LINEAR, jn.Data(x, OVERLAPPING.x[:, 0])).status == "stalled"
    with pytest.warns(jn.ConvergenceWarning, match="short of its optimum"):
        jn.fit(LOGISTIC, with_filler(1e13)[1], lambda *arguments: jn.CrossEntropy()(*arguments))


def test_a_wide_ridge_regression_minds_no_unit_of_time():
    x, when = RNG(0).normal(size=(20, 30)), 1.7e9 + 3e7 * RNG(1).random((20, 1))
    seconds, nanoseconds = (
        jn.fit(LINEAR, jn.Data(np.hstack([when * unit, x]), x[:, 0]), jn.SquaredError(1))
        for unit in (1, 1e9)
    )
    assert nanoseconds.cost == pytest.approx(seconds.cost, rel=1e-9)


def test_a_penalty_for_each_input():
    l2, x = np.array([0, 50.0]), OVERLAPPING.x - OVERLAPPING.x.mean(axis=0)
    fit = jn.fit(LINEAR, OVERLAPPING, jn.SquaredError(l2))
    assert_close(fit.params.weight[0], np.linalg.solve(x.T @ x + np.diag(l2), x.T @ OVERLAPPING.y))
    with pytest.raises(ValueError, match="one for each of the 4 inputs"):
        jn.fit(LINEAR, IRIS, jn.SquaredError(l2))
