"""The l1 penalty and its path, against scikit-learn."""

import io
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import linear_model

import jaxnn as jn
from jaxnn import plot
from jaxnn.testing import assert_close
from jaxnn.training.preparing.prepare import prepare
from tests.helpers import IRIS, coefficients, uneven_table

LINEAR, EXACTLY = jn.LinearRegression(), {"tol": 1e-14, "max_iter": 10**6}


def noisy(rows, columns):
    x, signal = uneven_table(rows, columns)
    return x, signal + np.random.default_rng(1).normal(0, 0.3, rows)


def assert_same_zeros_and_close(fit, theirs):
    assert fit.status == "converged"
    assert 0 < np.count_nonzero(theirs.coef_) < theirs.coef_.size
    assert_close(coefficients(fit), coefficients(theirs), rtol=0, atol=1e-6)
    assert ((coefficients(fit) == 0) == (coefficients(theirs) == 0)).all()


@pytest.mark.long
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@pytest.mark.parametrize(
    ("shape", "alpha"), [((300, 12), 0.05), ((50, 200), 0.05), ((60, 1500), 0.01)]
)
def test_scikit_learns_zeros_and_coefficients(shape, alpha, l1_ratio):
    x, y = noisy(*shape)
    weight = 1.0 + np.arange(len(y)) % 3
    total = alpha * weight.sum()
    cost = jn.SquaredError(l1=total * l1_ratio, l2=total * (1 - l1_ratio))
    theirs = linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, **EXACTLY).fit(x, y, weight)
    assert_same_zeros_and_close(jn.fit(LINEAR, jn.Data(x, y, weight=weight), cost), theirs)


@pytest.mark.parametrize("intercept", [True, False])
def test_condensed_rows_have_the_tables_cost_at_any_coefficients(intercept):
    (x, y), rng = noisy(300, 6), np.random.default_rng(2)
    x = np.column_stack([x * [1e-9, 1, 1, 1, 1e12, 1], x[:, 1], np.full(300, 7.0), 1e6 + x[:, 2]])
    data = jn.Data(x, np.column_stack([y, 50 - y**2]), weight=np.arange(300.0) % 3)
    problem = prepare(jn.LinearRegression(intercept), data, jn.SquaredError(l1=1))
    few, scaling = problem.condensed, problem.scaling
    assert few.x.shape == (22, 9)
    weight, bias = rng.normal(size=(9, 2)) * scaling.x_map[:, None], rng.normal(size=2)
    errors = (x - scaling.x_shift) @ weight + bias - (data.y - scaling.y_shift) / scaling.y_scale
    expected = np.average(errors**2, 0, data.weight)
    assert_close(((few.x @ weight + bias - few.y) ** 2).mean(axis=0), expected, rtol=1e-12, atol=0)


@pytest.mark.long
@pytest.mark.parametrize("rows", [30, 5000], ids=["as they are", "condensed"])
@pytest.mark.parametrize("unit", [1, 1e-4])
def test_the_difference_of_two_times_is_found(rows, unit):
    rng = np.random.default_rng(0)
    x, duration = rng.normal(size=(rows, 8)), rng.exponential(size=rows)
    x[:, 0] = rng.uniform(1.7e9, 1.73e9, rows)
    x[:, 1] = x[:, 0] + unit * duration
    data = jn.Data(x, duration + x[:, 2] + rng.normal(0, 0.1, rows))
    cost, folds = jn.SquaredError(l1=1e-3 * unit * rows), jn.datasets.folds(data, 5)
    for fit in (jn.fit(LINEAR, data, cost), *jn.fit_many(LINEAR, folds, cost)[:, 0]):
        assert fit.status == "converged"
        assert fit.params.weight[0, 1] * unit == pytest.approx(1, abs=0.15)
        assert fit.cost < 0.01


@pytest.mark.long
def test_a_small_output_beside_a_large_one_is_fitted_as_it_is_alone():
    x, y = noisy(300, 12)
    both = jn.fit(LINEAR, jn.Data(x, np.column_stack([1e9 * y[::-1], y])), jn.SquaredError(l1=15))
    alone = linear_model.Lasso(0.05, **EXACTLY).fit(x, y).coef_
    assert_close(both.params.weight[1], alone, rtol=1e-8, atol=0)


@pytest.mark.long
def test_a_rule_on_each_rows_error_sees_the_real_rows():
    data = jn.Data(*noisy(300, 12))
    recipe = replace(jn.default_recipe(LINEAR, data), stop=jn.MaxError(1.2))
    fit = jn.fit(LINEAR, data, jn.SquaredError(l1=1), recipe)
    assert fit.status == "target_met"
    assert np.abs(fit.predict(data.x) - data.y).max() <= 1.2


@pytest.mark.long
def test_a_penalty_for_each_input_is_one_on_standardised_columns():
    x, y = noisy(300, 12)
    own = jn.fit(LINEAR, jn.Data(x, y), jn.SquaredError(l1=20 * x.std(axis=0)))
    shared = jn.fit(LINEAR, jn.Data(x / x.std(axis=0), y), jn.SquaredError(l1=20))
    assert_close(own.params.weight * x.std(axis=0), shared.params.weight, rtol=1e-7, atol=0)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["binary", "multinomial", "poisson"])
def test_other_likelihoods_meet_the_conditions_for_an_optimum(kind):
    x, signal = uneven_table(300, 12)
    rng, logistic = np.random.default_rng(1), jn.LogisticRegression()
    model, cost, mean, x, y = {
        "binary": (logistic, jn.CrossEntropy, expit, x, rng.random(300) < expit(2 * signal)),
        "multinomial": (logistic, jn.CrossEntropy, lambda z: softmax(z, 1), IRIS.x, IRIS.y),
        "poisson": (
            jn.LinearRegression(link="log"),
            jn.Poisson,
            np.exp,
            x,
            rng.poisson(np.exp(signal)),
        ),
    }[kind]
    weight, bias = jn.fit(model, jn.Data(x, y), cost(l1=8)).params
    pulls = (np.eye(3)[y] if kind == "multinomial" else y[:, None]) - mean(x @ weight.T + bias)
    slopes, is_used = pulls.T @ x, weight != 0
    assert 0 < is_used.sum() < is_used.size
    assert_close(slopes[is_used], 8 * np.sign(weight[is_used]), rtol=0, atol=1e-5)
    assert (abs(slopes[~is_used]) < 8).all()
    assert abs(pulls.sum(axis=0)).max() < 1e-5


@pytest.fixture(scope="module")
def path():
    return jn.penalty_path(LINEAR, jn.Data(*noisy(120, 12)), penalties=12, folds=3)


@pytest.mark.long
def test_a_path_is_scikit_learns_on_the_same_folds(path):
    x, y = noisy(120, 12)
    folds = [part.weight > 0 for part in jn.datasets.folds(jn.Data(x, y), 3, 0)]
    splits = [(np.flatnonzero(own), np.flatnonzero(~own)) for own in folds]
    alphas = path.penalties / 120
    assert_close(alphas, linear_model.LassoCV(alphas=12).fit(x, y).alphas_, rtol=1e-5)
    theirs = linear_model.LassoCV(alphas=alphas, cv=splits, **EXACTLY).fit(x, y)
    assert_close(2 * path.scores, theirs.mse_path_.T, rtol=1e-6)
    assert_same_zeros_and_close(path.best, theirs)
    used = np.count_nonzero(path.runs[0].params.weight[:, 0], axis=1)
    assert used[0] == 0 < used[1]
    assert path.sparsest_index < path.best_index


@pytest.mark.long
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_a_path_with_an_l2_suits_targets_in_any_units(path, l1_ratio, size):
    x, y = noisy(120, 12)
    own = jn.penalty_path(LINEAR, jn.Data(x, size * y), l1_ratio=l1_ratio, penalties=12, folds=3)
    scores = own.scores.mean(axis=0) / size**2
    assert scores.min() < 1.2 * path.scores.mean(axis=0).min() < scores[0] / 2


@pytest.mark.long
def test_a_path_starts_from_the_fit_to_the_inputs_without_a_penalty():
    x, y = noisy(120, 12)
    cost = jn.SquaredError(l1=[1] * 11 + [0])
    own = jn.penalty_path(LINEAR, jn.Data(x, y + 1e3 * x[:, -1]), cost, penalties=12, folds=3)
    used = np.count_nonzero(own.runs[0].params.weight[:, 0], axis=1)
    assert used[0] == 1 < used[1]


def test_a_path_that_ends_too_soon_says_so():
    x, y = noisy(120, 12)
    with pytest.warns(UserWarning, match="still falling"):
        jn.penalty_path(LINEAR, jn.Data(x, y + 1e3 * x[:, -1]), penalties=12, folds=3)


def test_a_paths_figure_shows_its_coefficients_and_scores(path):
    figure = plot.penalty_path(path, [rf"$\bad{n}$" for n in range(12)])
    figure.savefig(io.BytesIO(), dpi=30)
    left, right = figure.axes
    weights = path.runs[0].params.weight[:, 0].T
    assert {tuple(line.get_ydata()) for line in left.lines[:-2]} == {
        tuple(own) for own in weights if own.any()
    }
    assert_close(right.lines[0].get_ydata(), path.scores.mean(axis=0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cost": jn.SquaredError(l1=1.0)}, "no penalty"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"penalties": [1, -1]}, "each penalty"),
        ({"folds": 1}, "folds"),
    ],
)
def test_a_path_refuses_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        jn.penalty_path(LINEAR, jn.Data(*noisy(120, 12)), **settings)
