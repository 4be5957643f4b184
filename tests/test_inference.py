"""Standard errors against NIST's certified ones, and against statsmodels."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, special

import jaxnn as jn
from jaxnn.testing import assert_close
from reference.datasets import nist as nist_problem
from reference.datasets import nist_deviations
from tests.helpers import IRIS, IRIS_NET, sgd

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(300, 3)) @ np.array([[1, 0.5, 0], [0, 1, 0.5], [0, 0, 1]])
X = pd.DataFrame(Z * [1, 100, 0.01] + [5, -300, 0], columns=["age", "income", "dose"])
SIGNAL = Z @ [0.5, -0.3, 0.1]
DESIGN, NEW = sm.add_constant(X.to_numpy()), X.iloc[:5] * 1.1
LINE, LOG, LOGISTIC = (
    jn.LinearRegression(),
    jn.LinearRegression(link="log"),
    jn.LogisticRegression(),
)
NORMAL = SIGNAL + RNG.normal(size=300) * (1 + abs(Z[:, 0]))
BINARY = (SIGNAL + RNG.logistic(size=300) > 0) * 1
COUNTS = RNG.poisson(3 * np.exp(SIGNAL))
AMOUNTS = RNG.gamma(3, 1e-3 * np.exp(SIGNAL))
CLASSES = (np.outer(SIGNAL, [0, 1, -1]) + RNG.gumbel(size=(300, 3))).argmax(axis=1)
FAMILIES = {
    "binary": (LOGISTIC, None, BINARY, sm.families.Binomial()),
    "poisson": (LOG, jn.Poisson(), COUNTS, sm.families.Poisson()),
    "deviance": (LOG, jn.Poisson(deviance=True), COUNTS, sm.families.Poisson()),
    "gamma": (LOG, jn.Gamma(), AMOUNTS, sm.families.Gamma(sm.families.links.Log())),
}


def inferred(model, data, cost=None, recipe=None, **settings):
    return jn.inference(jn.fit(model, data, cost, recipe), data, **settings)


def assert_agrees(table, theirs, level=0.05):
    columns = [
        np.ravel(getattr(theirs, name), "F") for name in ("params", "bse", "tvalues", "pvalues")
    ]
    expected = np.column_stack([*columns, np.reshape(theirs.conf_int(level), (-1, 2))])
    np.testing.assert_allclose(table.to_frame(), expected, rtol=1e-6, atol=1e-12)
    assert (table.log_likelihood, table.aic) == pytest.approx((theirs.llf, theirs.aic), rel=1e-9)


@pytest.mark.parametrize("name", ["Filip", "Longley", "NoInt1", "Norris", "Pontius", "Wampler1"])
def test_nists_standard_deviations_to_six_digits(data_folder, name):
    x, y, estimates = nist_problem(data_folder, name)
    table = inferred(jn.LinearRegression(intercept=name != "NoInt1"), jn.Data(x, y))
    certified = nist_deviations(data_folder, name)
    # Wampler1 is a perfect fit, whose deviations are 0.
    allowed = 1e-6 * np.where(certified > 0, certified, np.abs(estimates))
    assert (np.abs(table.standard_error - certified) <= allowed).all()


@pytest.mark.parametrize("robust", [False, True])
def test_least_squares(robust):
    table = inferred(LINE, jn.Data(X, NORMAL), robust=robust, confidence=0.9)
    theirs = sm.OLS(NORMAL, DESIGN).fit(cov_type="HC0" if robust else "nonrobust")
    assert_agrees(table, theirs, 0.1)
    assert list(table.to_frame().index) == ["(intercept)", "age", "income", "dose"]
    predicted = theirs.get_prediction(sm.add_constant(NEW.to_numpy()))
    for observation in (False, True):
        ends = np.column_stack(
            table.predict(NEW[["dose", "age", "income"]], observation=observation)[1:]
        )
        np.testing.assert_allclose(ends, predicted.conf_int(observation, 0.1), rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_generalised_linear_models(name, robust):
    model, cost, y, family = FAMILIES[name]
    table = inferred(model, jn.Data(X, y), cost, robust=robust)
    theirs = sm.GLM(y, DESIGN, family).fit(tol=1e-13, cov_type="HC0" if robust else "nonrobust")
    assert_agrees(table, theirs)
    ends = theirs.get_prediction(sm.add_constant(NEW.to_numpy())).conf_int()
    np.testing.assert_allclose(np.column_stack(table.predict(NEW)[1:]), ends, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
def test_classes_are_relative_to_the_first(robust):
    table = inferred(LOGISTIC, jn.Data(X, CLASSES), robust=robust)
    kind = "HC0" if robust else "nonrobust"
    assert_agrees(
        table, theirs := sm.MNLogit(CLASSES, DESIGN).fit(disp=0, tol=1e-12, cov_type=kind)
    )
    assert table.to_frame().index[5] == (2, "age")

    def log_odds(params):
        logits = jnp.append(0.0, params.reshape(2, 4) @ DESIGN[0])
        return jax.scipy.special.logit(jax.nn.softmax(logits))

    with jax.enable_x64():
        slopes = np.asarray(jax.jacfwd(log_odds)(jnp.asarray(theirs.params.ravel("F"))))
    estimate, _, high = (own[0] for own in table.predict(X))
    reach = special.ndtri(0.975) * np.sqrt(np.diag(slopes @ theirs.cov_params() @ slopes.T))
    np.testing.assert_allclose(special.logit(high) - special.logit(estimate), reach, rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("model", "cost", "y"),
    [(LINE, None, NORMAL), FAMILIES["gamma"][:3], (LOGISTIC, None, CLASSES)],
    ids=["squares", "gamma", "classes"],
)
def test_a_weight_counts_as_copies_of_its_row(model, cost, y, robust):
    weight = np.arange(300) % 4
    weighted = inferred(model, jn.Data(X, y, weight=weight), cost, robust=robust)
    copies = np.repeat(np.arange(300), weight)
    repeated = inferred(model, jn.Data(X.iloc[copies], y[copies]), cost, robust=robust)
    np.testing.assert_allclose(weighted.to_frame(), repeated.to_frame(), rtol=1e-6, atol=1e-12)
    assert weighted.aic == pytest.approx(repeated.aic)


def test_outputs_on_other_scales_each_have_their_own_variance():
    table = inferred(LINE, jn.Data(X, pd.DataFrame({"small": AMOUNTS, "large": 1e6 * NORMAL})))
    np.testing.assert_allclose(
        table.to_frame().loc["small"].standard_error, sm.OLS(AMOUNTS, DESIGN).fit().bse, rtol=1e-6
    )


class Probit(jn.Cost):
    def loss(self, outputs, targets):
        return -jax.scipy.special.log_ndtr((2 * targets - 1) * outputs)


def probit(params, model, data):
    return Probit().loss(model.apply(params, data.x), data.y).mean()


@pytest.mark.long
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("cost", [Probit(), probit], ids=["class", "function"])
def test_a_likelihood_of_the_users_own(cost, robust):
    theirs = sm.Probit(BINARY, DESIGN).fit(
        disp=0, tol=1e-12, cov_type="HC0" if robust else "nonrobust"
    )
    assert_agrees(table := inferred(LINE, jn.Data(X, BINARY), cost, robust=robust), theirs)
    assert "only robust=True holds" not in str(table)


@pytest.mark.long
def test_a_cost_that_is_no_likelihood_is_pointed_out():
    def mean_square(params, model, data):
        return ((model.apply(params, data.x) - data.y) ** 2).mean()

    assert "only robust=True holds" in str(inferred(LINE, jn.Data(X, NORMAL), mean_square))
    assert "these errors are too small" in str(inferred(LOG, jn.Data(X, 10 * COUNTS)))
    huber = inferred(LINE, jn.Data(X, NORMAL), jn.Huber(1e3))
    expected = sm.OLS(NORMAL, DESIGN).fit(cov_type="HC0").bse
    np.testing.assert_allclose(huber.standard_error, expected, rtol=1e-6)


def test_only_aliased_coefficients_lose_their_figures():
    data = jn.Data(X.assign(born=2020 - X.age, none=0.0), NORMAL)
    table, theirs = inferred(LINE, data), sm.OLS(NORMAL, DESIGN).fit()
    assert table.reasons == ["aliased", "aliased", "", "", "aliased", "aliased"]
    np.testing.assert_allclose(table.standard_error[2:4], theirs.bse[2:], rtol=1e-6)
    assert table.aic == pytest.approx(theirs.aic) and "'age', 'born', 'none'" in str(table)
    assert np.isfinite(table.predict(data.x).low).all()
    assert np.isnan(table.predict(data.x.assign(born=1990.0)).low).all()
    twice = inferred(LINE, jn.Data(X.assign(again=X.age), NORMAL))
    assert twice.reasons == ["", "aliased", "", "", "aliased"]


@pytest.mark.parametrize("name", ["binary", "poisson"])
def test_only_separated_coefficients_lose_their_figures(name):
    model, cost, y, family = FAMILIES[name]
    flag = (y == 0) & (np.arange(300) < 100)
    data = jn.Data(X.assign(flag=flag), y)
    with pytest.warns(jn.ConvergenceWarning, match="separable"):
        table = inferred(model, data, cost)
    assert table.reasons == ["", "", "", "", "separated"]
    theirs = sm.GLM(y[~flag], DESIGN[~flag], family).fit(tol=1e-13)
    np.testing.assert_allclose(table.standard_error[:4], theirs.bse, rtol=1e-6)
    assert (np.isnan(table.predict(data.x).low) == flag).all()


def test_a_far_value_on_a_settled_row_changes_nothing():
    x, y = X.copy(), BINARY.copy()
    x.loc[0, "age"], y[0] = 1e12, 1
    theirs = sm.Logit(y[1:], DESIGN[1:]).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(
        inferred(LOGISTIC, jn.Data(x, y)).standard_error, theirs.bse, rtol=1e-5
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("reason", "cost", "recipe"),
    [
        ("penalised", jn.SquaredError(l2=1.0), None),
        ("penalised", jn.SquaredError(l1=1.0), None),
        ("no curvature", jn.Quantile(0.5), None),
        ("not at the optimum", None, jn.Recipe(sgd(0.1), steps=20, scale=True)),
    ],
)
def test_figures_that_would_mislead_are_withheld(reason, cost, recipe):
    table = inferred(LINE, jn.Data(X, NORMAL), cost, recipe)
    assert table.reasons == [reason] * 4 and reason in str(table) and len(table.notes) == 1
    assert table.to_frame().isna().sum().tolist() == [0, 4, 4, 4, 4, 4]
    assert np.isnan([table.aic, *table.predict(NEW).low]).all()


def test_any_recipe_will_do_once_it_has_arrived():
    recipe = jn.Recipe(
        sgd(0.5), steps=60, scale=True, validation=jn.Validation(0.2, last=True), keep="last"
    )
    table = inferred(LINE, jn.Data(sparse.csr_array(X), NORMAL), None, recipe)
    assert_agrees(table, sm.OLS(NORMAL[:240], DESIGN[:240]).fit())
    split = inferred(
        LOGISTIC, jn.Data([-2, -1, 1, 2], [0, 0, 1, 1]), None, replace(recipe, validation=None)
    )
    assert np.isnan(split.standard_error).all()


def test_other_rows_and_other_models_are_refused():
    with pytest.raises(ValueError, match="that the fit was given"):
        jn.inference(jn.fit(LINE, jn.Data(X, NORMAL)), jn.Data(X, -NORMAL))
    with pytest.raises(ValueError, match="fit of a regression"):
        inferred(IRIS_NET, IRIS, None, jn.Recipe(sgd(0.1), steps=1))
    assert inferred(LINE, jn.Data([0, 1], [1, 3])).reasons == ["too few rows"] * 2


@pytest.mark.parametrize("robust", [False, True])
def test_rates_weighted_by_exposure_are_counts_with_an_offset(robust):
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=(300, 2)), rng.integers(1, 1000, 300)
    counts = rng.poisson(exposure * rng.gamma(2, np.exp(x[:, 0]) / 100))
    data = jn.Data(x, counts / exposure, weight=exposure)
    table = jn.inference(jn.fit(jn.LinearRegression(link="log"), data), data, robust)
    theirs = sm.GLM(counts, sm.add_constant(x), sm.families.Poisson(), exposure=exposure)
    theirs = theirs.fit(tol=1e-12, cov_type="HC0" if robust else "nonrobust")
    assert_close((table.standard_error, table.aic), (theirs.bse, theirs.aic), rtol=1e-6, atol=0)
    assert robust or "too small" in table.notes[0]


@pytest.mark.parametrize("robust", [False, True])
def test_weights_as_precisions_are_weighted_least_squares(robust):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(300, 2)), rng.uniform(0.1, 50, 300)
    data = jn.Data(x, x[:, 0] + rng.normal(size=300) / weight**0.5, weight=weight)
    table = jn.inference(jn.fit(jn.LinearRegression(), data), data, robust, weights="precisions")
    theirs = sm.WLS(data.y, sm.add_constant(x), weight).fit(
        cov_type="HC0" if robust else "nonrobust"
    )
    assert_close((table.low, table.aic), (theirs.conf_int()[:, 0], theirs.aic), rtol=1e-6, atol=0)


@pytest.mark.long
def test_huber_gives_no_errors_from_a_handful_of_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    data = jn.Data(x, 1e4 * (x + noise))
    table = jn.inference(jn.fit(jn.LinearRegression(), data, jn.Huber()), data)
    assert table.reasons == ["no curvature"] * 2


@pytest.mark.filterwarnings("ignore::jaxnn.ConvergenceWarning")
@pytest.mark.parametrize(
    ("means", "reasons"), [([1e6, 2, 0], ["", "", "separated"]), ([0, 0, 0], ["separated"] * 3)]
)
def test_only_groups_of_zeros_are_separated(means, reasons):
    group = np.arange(300) % 3
    data = jn.Data(np.eye(3)[group, 1:], np.random.default_rng(0).poisson(np.take(means, group)))
    assert jn.inference(jn.fit(jn.LinearRegression(link="log"), data), data).reasons == reasons
