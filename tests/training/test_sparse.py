"""Sparse rows give what dense ones do, without being made dense."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import jaxnn as jn
from jaxnn.testing import assert_close
from tests.helpers import assert_same, cost_of, python, sgd

RNG = np.random.default_rng(0)
X = sparse.random_array((3000, 400), density=0.02, format="csr", rng=RNG)
X = X @ sparse.diags_array(np.exp(RNG.uniform(-1, 1, 400)) * (np.arange(400) % 7 > 0))
SIGNAL = X @ RNG.normal(0, 0.5, 400)
LABELS = 1 * (RNG.random(3000) < expit(SIGNAL))
LOGISTIC = jn.LogisticRegression()
CASES = {
    "least squares": (jn.LinearRegression(), SIGNAL + RNG.normal(size=3000), None),
    "lasso": (jn.LinearRegression(), SIGNAL + RNG.normal(size=3000), jn.SquaredError(l1=5)),
    "logistic": (LOGISTIC, LABELS, jn.CrossEntropy(1)),
    "multinomial": (LOGISTIC, LABELS + (SIGNAL > 1), jn.CrossEntropy(1)),
    "poisson": (jn.LinearRegression(link="log"), RNG.poisson(np.exp(SIGNAL / 2)), jn.Poisson(1)),
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_the_optimum_is_that_of_the_dense_rows(case):
    model, y, cost = CASES[case]
    rows = [jn.Data(x, y, weight=np.arange(3000) % 4) for x in (X, X.toarray())]
    fit, expected = (jn.fit(model, data, cost) for data in rows)
    assert (fit.status, fit.problem.sparse) == ("converged", True)
    assert_close(fit.params, expected.params, rtol=0, atol=1e-4)
    assert ((fit.params.weight == 0) == (expected.params.weight == 0)).all()
    assert fit.cost == pytest.approx(cost_of(expected, rows[1]), rel=1e-9)
    assert_close(fit.predict(X), fit.predict(X.toarray()), atol=1e-9)


@pytest.mark.long
def test_mini_batches_take_the_same_steps_and_resume_from_a_file(tmp_path):
    def fitted(x, steps, **more):
        recipe = jn.Recipe(sgd(0.5), steps=steps, batch_size=128, dtype="float64")
        return jn.fit(LOGISTIC, jn.Data(x, LABELS), jn.CrossEntropy(1), recipe, **more)

    whole = fitted(X, 60)
    assert_close(whole.params, fitted(X.toarray(), 60).params, rtol=0, atol=1e-12)
    jn.save(fitted(X, 30), tmp_path / "half")
    resumed = jn.resume(jn.load(tmp_path / "half"), jn.Data(X, LABELS), steps=30)
    assert_same(resumed.params, whole.params)


def test_any_layout_gives_the_same_fit_and_is_left_as_it_was():
    entries = X.tocoo()
    places = tuple(np.tile(own, 2) for own in entries.coords)
    halves = sparse.coo_array((np.tile(entries.data / 2, 2), places), X.shape)
    expected, *others = (
        jn.fit(LOGISTIC, jn.Data(x, LABELS), jn.CrossEntropy(1)).params
        for x in (X, sparse.csc_matrix(X), halves)
    )
    assert_close(others, [expected] * 2, rtol=0, atol=1e-6)
    assert halves.nnz == 2 * X.nnz


@pytest.mark.long
def test_start_and_end_times_are_told_apart():
    rng = np.random.default_rng(0)
    start, duration = 1.7e12 + rng.integers(10**11, size=3000), rng.integers(4, size=3000)
    x = sparse.hstack([X, np.column_stack([start, start + duration])])
    fit = jn.fit(jn.LinearRegression(), jn.Data(x, 3 * duration + rng.normal(size=3000)))
    assert fit.params.weight[0, -1] == pytest.approx(3, abs=0.1)
    wide = sparse.hstack([x, sparse.csr_array((3000, 10**5))])  # Too large to be made dense.
    with pytest.warns(jn.ConvergenceWarning, match="nearly the same"):
        jn.fit(jn.LinearRegression(), jn.Data(wide, 3.0 * duration))


def test_a_gap_is_refused_with_its_row():
    x = X.tolil()
    x[17, 3] = np.nan
    with pytest.raises(ValueError, match=r"(?i)nan.*17|17.*nan"):
        jn.fit(LOGISTIC, jn.Data(x, LABELS))


@pytest.mark.long
def test_hashed_text_fits_in_far_less_than_its_dense_size():
    peak = python(
        """
import numpy as np, scipy.sparse
from pathlib import Path
from jaxnn.sklearn import LogisticRegression

x = scipy.sparse.random_array((20_000, 2**18), density=2e-4, format="csr", rng=0)
y = x @ np.random.default_rng(0).normal(size=2**18) > 0
assert LogisticRegression().fit(x, y).score(x, y) > 0.95
status = Path("/proc/self/status")
print(status.read_text().split("VmHWM:")[1].split()[0] if status.exists() else 0)
"""
    )
    assert int(peak) < 2**20  # KiB. Dense, the rows alone would take 40 GiB.
