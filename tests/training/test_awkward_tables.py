"""Random tables with the faults of real ones. Each status is held to an independent reference.

For the full run: JAXNN_CASES=2000 pytest tests/training/test_awkward_tables.py
"""

import os
import warnings

import numpy as np
import pytest

import jaxnn as jn
from reference import exact

CASES = int(os.environ.get("JAXNN_CASES", 48))
EPSILON = np.finfo(float).eps


def table_of(seed):
    """(x, how its last column copies others, y, weight, l2, classes).

    The shape follows the seed in a short cycle, so that few programs are compiled.
    """
    rng = np.random.default_rng(seed)
    classes, is_wide = (0, 2, 3, 2)[seed % 4], seed % 12 in (4, 5)
    rows, width = (12, 16) if is_wide else (90 if seed < 1000 else 500, 5)
    z = rng.normal(size=(rows, width))
    signal = z @ rng.normal(size=(width, classes or 1)) * rng.choice([0.3, 1, 3])
    y = signal[:, 0] + rng.normal(size=rows)
    if classes:
        y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
        y[:classes] = range(classes)
    weight = rng.choice([rng.integers(4, size=rows), rng.lognormal(0, 2, rows), np.ones(rows)])
    weight[: classes + 1] = 1

    # On a grid, so that whole-number shifts and sums are exact and their dependence is known.
    x = np.round(z * 1024) / 1024
    shift, unit = rng.choice([2006, 20_240_301, 1.7e9]), rng.choice([1, 1e3, 1e6, 1e9])
    copies = rng.choice(["shifted", "summed", "shares", "times"])
    if copies == "times":  # A start, a duration and an end, which is rounded.
        x[:, 0] = (1.7e9 + rng.choice([1e4, 1e7]) * z[:, 0]) * unit
        x[:, 1] = np.round(600 + 100 * z[:, 1])
    else:
        x[:, 0] += shift * rng.integers(2)
    extra = {
        "shifted": x[:, 0] - shift + 1,
        "summed": x[:, 0] + x[:, 1],
        "shares": rng.dirichlet(np.ones(4), rows).sum(axis=1),
        "times": x[:, 0] + x[:, 1] * unit,
    }[copies]

    for column in (2, 3, 4):
        few = rng.choice(rows, rng.integers(1, 4), replace=False)
        match rng.choice(["plain", "filler", "flag", "easy flag", "tail", "amount", "units"]):
            case "filler" if not is_wide:
                x[few, column] = rng.choice([99_999, -9999, 999_999_999, 999_999_999_999])
            case "flag":
                x[:, column] = np.isin(np.arange(rows), few)
            case "easy flag":
                order = np.argsort(signal[:, 0] - signal[:, -1] * bool(classes))
                x[:, column] = np.isin(np.arange(rows), order[[0, 1, -2, -1]])
            case "tail":
                x[:, column] = np.exp(rng.choice([1, 3]) * z[:, column])
            case "amount":
                x[:, column] = (y == y[-1]) * (rng.random(rows) < 0.3) * rng.lognormal(4, 3, rows)
            case "units":
                x[:, column] *= 10.0 ** rng.integers(-9, 9)
    l2 = rng.choice([0, 0, 1e-3, 1]) if not is_wide else rng.choice([0, 1])
    return np.column_stack([x, extra]), copies, y, weight, l2, classes


@pytest.mark.long
@pytest.mark.parametrize("seed", range(CASES))
def test_each_status_holds(seed):
    x, copies, y, weight, l2, classes = table_of(seed)
    model, cost = jn.LinearRegression(), jn.SquaredError(l2)
    if classes:
        model, cost = jn.LogisticRegression(), jn.CrossEntropy(l2)
    with warnings.catch_warnings(action="ignore", category=jn.ConvergenceWarning):
        fit = jn.fit(model, jn.Data(x, y, weight=weight), cost)

    used = weight > 0
    x, y, weight = x[used], y[used], weight[used]
    params = np.column_stack([fit.params.bias, fit.params.weight])
    true_cost = exact.Regression(x, y, weight, l2, classes).cost(params)
    # No float64 coefficients can do better than the rounding of the sums that they make.
    blur = weight @ (EPSILON * abs(x) @ abs(params[:, 1:]).T).max(axis=1) / weight.sum()
    assert fit.cost == pytest.approx(true_cost, rel=1e-9, abs=1e-13 + 4 * min(blur, 1e-5))

    if classes and not l2 and exact.is_separable(x[:, :-1], y, classes):
        assert fit.status == "separable"
        return
    assert fit.status == "converged"
    reference = exact.Regression(x, y, weight, l2, classes)
    if copies == "times":  # In exact arithmetic, the end is the start plus the duration.
        unit = np.round(np.log10((x[0, -1] - x[0, 0]) / x[0, 1]))
        reference.make_last_a_sum([0, 1, 10**unit])
    if copies == "shares":
        reference.make_last_a_sum([1])
    least = reference.least_cost(params)
    assert true_cost == pytest.approx(least, rel=1e-8, abs=1e-10 + 4 * min(blur, 1e-5))
