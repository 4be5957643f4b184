"""Resamples of one regression share work, and each is still the fit that it would be alone."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import jaxnn as jn
from jaxnn.testing import assert_close
from tests.helpers import uneven_table

X, SIGNAL = uneven_table(200, 6)
RNG = np.random.default_rng(1)
LABELS = 1 * (RNG.random(200) < expit(SIGNAL))
RARE = np.isin(np.arange(200), [LABELS.argmin(), LABELS.argmax()])  # A resample may miss either.


@pytest.mark.long
@pytest.mark.parametrize("x", [X, np.column_stack([X, RARE])], ids=["plain", "rare flag"])
@pytest.mark.parametrize(
    ("model", "y", "cost"),
    [
        (jn.LinearRegression(), SIGNAL + RNG.normal(size=200), None),
        (jn.LinearRegression(), SIGNAL + RNG.normal(size=200), jn.SquaredError(l1=10)),
        (jn.LogisticRegression(), LABELS, None),
        (jn.LinearRegression(link="log"), RNG.poisson(np.exp(SIGNAL)), jn.Poisson(0.5)),
    ],
    ids=["linear", "lasso", "logistic", "poisson"],
)
def test_each_resample_is_its_lone_fit(model, x, y, cost):
    resamples = jn.datasets.bootstrap(jn.Data(x, y), 16)
    with warnings.catch_warnings(action="ignore", category=jn.ConvergenceWarning):
        runs = jn.fit_many(model, resamples, cost)
        alone = [jn.fit(model, rows, cost) for rows in resamples]
    for number, expected in enumerate(alone):
        member = runs[number, 0]
        assert member.status == expected.status
        if expected.status == "converged":
            assert_close(member.params, expected.params, rtol=1e-6, atol=1e-7)
            assert member.cost == pytest.approx(expected.cost, rel=1e-9)


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "y", "kind"),
    [
        (jn.LinearRegression(), SIGNAL, jn.SquaredError),
        (jn.LogisticRegression(), LABELS, jn.CrossEntropy),
    ],
)
def test_each_fold_at_each_penalty_is_its_lone_fit(model, y, kind):
    tables = [jn.Data(X, y, weight=1.0 * (np.arange(200) % 3 != fold)) for fold in range(3)]
    rates = [9.0, 2.0, 0.0, (3, 3, 0, 1, 1, 1), (8, 8, 0, 2, 2, 2), (0, 8, 8, 2, 2, 2)]
    costs = [kind(l2, l1=l1) for l1 in rates for l2 in (0, 5)]
    runs = jn.fit_many(model, tables, costs)
    for fold, at in np.ndindex(3, len(costs)):
        member, expected = runs[fold, at, 0], jn.fit(model, tables[fold], costs[at])
        assert member.cost_function == costs[at]
        assert_close(member.params, expected.params, rtol=1e-6, atol=1e-7)


@pytest.mark.long
@pytest.mark.parametrize("l2", [1e-9, 30])
def test_folds_of_a_tall_ridge_regression_are_their_lone_fits(l2):
    """The targets have no noise, so the weaker penalty leaves a cost that squares would lose."""
    x = uneven_table(5000, 20)[0]
    x[:, 0] = np.arange(5000) == 3  # One fold never sees it.
    y = x @ np.arange(20.0)
    tables = [jn.Data(x, y, weight=1.0 * (np.arange(5000) % 3 != fold)) for fold in (1, 2, 0)]
    model, cost = jn.LinearRegression(), jn.SquaredError(l2)
    runs = jn.fit_many(model, tables, cost)
    close = {"rtol": 1e-8, "atol": 1e-9 * y.std()}  # The stop rule goes by the targets' spread.
    for member, rows in zip(runs[:, 0], tables, strict=True):
        expected = jn.fit(model, rows, cost)
        assert_close(member.params, expected.params, **close)
        squares = rows.weight @ (member.predict(x) - y) ** 2 + l2 * (member.params.weight**2).sum()
        assert member.cost == pytest.approx(squares / 2 / rows.weight.sum(), rel=1e-8, abs=0)
        assert_close(jn.resume(member, rows, steps=3).params, expected.params, **close)


def test_a_block_of_regressions_forms_its_hessians_only_when_they_are_due():
    """Under `vmap`, a `cond` on a member's own count would become a `select` of both branches."""
    optimizer, point = jn.newton(), jnp.ones(3)

    def step(memory):
        cost = lambda at: jnp.cosh(at).sum()  # noqa: E731
        slope = jax.grad(cost)(point)
        return optimizer.update(slope, memory, point, value=cost(point), grad=slope, value_fn=cost)

    memories = jax.vmap(optimizer.init)(jnp.ones((4, 3)))
    steps = jax.make_jaxpr(jax.vmap(step))(memories).eqns
    assert [own.primitive.name for own in steps if "cholesky" in str(own)] == ["cond"]
