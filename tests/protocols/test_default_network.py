"""The default network neither flattens a clean function nor fits a table's noise."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxnn as jn
from jaxnn.sklearn import MLPClassifier, MLPRegressor
from jaxnn.training.recipe.validation import split_rows

RNG = np.random.default_rng


@pytest.mark.long
@pytest.mark.parametrize(
    "model", [jn.MLP((32, 32), "tanh"), jn.MLP(), MLPRegressor(random_state=0)]
)
def test_a_sine(model):
    x = np.linspace(-3, 3, 200)[:, None]
    y = np.sin(2 * x[:, 0])
    fit = jn.fit(model, jn.Data(x, y)) if isinstance(model, jn.MLP) else model.fit(x, y)
    assert root_mean_squared_error(y, fit.predict(x)) < 0.05


SMOOTH = {
    "cubic": lambda x: x**3 - 4 * x,
    "damped wave": lambda x: np.exp(-x / 3) * np.cos(3 * x),
    "peak": lambda x: 1 / (1 + 4 * x**2),
    "saddle": lambda x, y: x * y,
    "egg box": lambda x, y: np.sin(x) * np.cos(y),
    "hill": lambda x, y: np.exp(-(x**2 + y**2) / 2),
}


@pytest.mark.long
@pytest.mark.parametrize("name", SMOOTH)
def test_clean_smooth_functions_to_a_twentieth_of_their_spread(name):
    function = SMOOTH[name]
    n_inputs = function.__code__.co_argcount
    x, new = RNG(1).uniform(-3, 3, (2, 200 if n_inputs == 1 else 1000, n_inputs))
    new = np.clip(new, x.min(axis=0), x.max(axis=0))
    fit, truth = jn.fit(jn.MLP(), jn.Data(x, function(*x.T))), function(*new.T)
    assert root_mean_squared_error(truth, fit.predict(new)) < 0.05 * truth.std()


def test_a_small_noisy_table_is_not_followed():
    x = RNG(0).normal(size=(2060, 5))
    y = x[:, 0] + RNG(1).normal(size=2060)
    assert r2_score(y[60:], jn.fit(jn.MLP(), jn.Data(x[:60], y[:60])).predict(x[60:])) > 0.2


@pytest.mark.long
def test_a_few_rows_are_all_trained_on():
    xor = jn.datasets.boolean("xor")
    fit = jn.fit(jn.MLP(output="sigmoid"), xor)
    assert fit.recipe.validation is None
    np.testing.assert_allclose(fit.predict(xor.x), xor.y, atol=0.05)


class Poisson(jn.Cost):
    constant: bool

    def loss(self, outputs, targets):
        return jnp.exp(outputs) - targets * outputs + self.constant * gammaln(targets + 1)


@pytest.mark.long
def test_a_constant_in_the_loss_changes_nothing():
    x = RNG(0).uniform(-3, 3, 200)
    data = jn.Data(x, RNG(1).poisson(np.exp(2 + np.sin(2 * x))))
    full, bare = (jn.fit(jn.MLP(), data, Poisson(each)).predict(x) for each in (True, False))
    np.testing.assert_allclose(full, bare, atol=0.02)
    assert root_mean_squared_error(2 + np.sin(2 * x), full) < 0.2


@pytest.mark.long
def test_rare_positives_cost_no_more_than_in_a_logistic_regression():
    x = RNG(7).normal(size=(23_000, 20))
    y = RNG(8).logistic(size=len(x)) < x[:, :5] @ [0.8, -0.6, 0.5, 0.3, 0.2] - 3.5
    ours, linear = (
        log_loss(y[3000:], model.fit(x[:3000], y[:3000]).predict_proba(x[3000:]))
        for model in (MLPClassifier(random_state=0), LogisticRegression())
    )
    assert ours <= 1.05 * linear


@pytest.mark.long
def test_the_suite_of_tables(data_folder):
    index = pd.read_csv(data_folder / "suite" / "index.csv", index_col="table")
    for name, task in index.task.items():
        table = pd.read_csv(data_folder / "suite" / f"{name}.csv.gz")
        x, y, end = table.iloc[:, :-1], table.iloc[:, -1], 3 * len(table) // 4
        encoder = make_column_transformer(
            (
                make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        network = (MLPRegressor if task == "regression" else MLPClassifier)(random_state=0)
        fitted = make_pipeline(encoder, network).fit(x[:end], y[:end])
        if task == "regression":
            index.loc[name, "mlp"] = root_mean_squared_error(y[end:], fitted.predict(x[end:]))
        else:
            index.loc[name, "mlp"] = log_loss(y[end:], fitted.predict_proba(x[end:]))
    against_catboost = np.exp(np.log(index.mlp / index.catboost).mean())
    print((index.mlp / index.linear).round(3).to_dict(), f"{against_catboost:.3f}")
    assert (index.mlp <= 1.05 * index.linear).all()
    assert against_catboost <= 1.16


@pytest.mark.long
@pytest.mark.parametrize(("rows", "value"), [([0], 99_999), (slice(0, 500, 100), -1e30)])
def test_outliers_cost_the_other_rows_next_to_nothing(rows, value):
    x = RNG(0).normal(size=(500, 3))
    y, others = np.sin(2 * x[:, 0]) + x[:, 1], np.ones(500, bool)
    x[rows, 0], others[rows] = value, False
    fit = jn.fit(jn.MLP((32,)), jn.Data(x, y))
    assert r2_score(y[others], fit.predict(x[others])) > 0.97


def test_the_cost_is_that_of_the_rows_as_given():
    x = RNG(0).normal(size=(30, 2))
    y = x * [1e3, 1e-2]
    x[0, 0] = 9999
    fit = jn.fit(jn.MLP((8,)), jn.Data(x, y))
    assert fit.cost == pytest.approx(0.5 * ((fit.predict(x) - y) ** 2).sum(1).mean(), rel=1e-3)


@pytest.mark.long
def test_heavy_tails():
    z = RNG(0).normal(size=(500, 3))
    x, y = np.exp(3 * z), np.sin(2 * z[:, 0]) + z[:, 1]
    assert r2_score(y, jn.fit(jn.MLP((32,)), jn.Data(x, y)).predict(x)) > 0.34  # scikit-learn's.


@pytest.mark.parametrize(("start", "span"), [(20_240_301, 30), (1.7e9, 600)])
def test_the_parameters_hold_a_large_offset(start, span):
    x = RNG(0).uniform(size=(500, 3))
    y = np.sin(6 * x[:, 0]) + x[:, 1]
    x[:, 0] = start + np.floor(span * x[:, 0])
    fitted = MLPRegressor((32,), random_state=0).fit(x, y)
    (w1, w2), (b1, b2) = fitted.coefs_, fitted.intercepts_
    np.testing.assert_allclose(
        (np.maximum(x @ w1 + b1, 0) @ w2 + b2)[:, 0], fitted.predict(x), atol=1e-6
    )


@pytest.mark.long
def test_a_column_that_is_constant_but_for_rounding_is_ignored():
    x = np.column_stack([RNG(0).normal(size=(150, 2)), RNG(1).dirichlet([2] * 3, 150).sum(axis=1)])
    new = [[1, 1, 1], [1, 1, 0.9999999]]
    for model in (jn.LinearRegression(), jn.MLP()):
        here, near = jn.fit(model, jn.Data(x, x[:, :2] @ [1, 2])).predict(new)
        assert here == near == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_the_split_is_independent_of_the_users_stream(seed):
    _, held = split_rows(4000, 0.2, seed=seed)
    assert RNG(seed).random(4000)[held].mean() == pytest.approx(0.5, abs=0.04)
