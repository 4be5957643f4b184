"""The same regression in each library. The quality is the cost that each reaches."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from benchmarks.timing import Run

TOLERANCE = 1e-6


def table(rows, columns, classes=2):
    """Raw columns as tables have them: correlated, with different units and offsets."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    x += 0.5 * np.roll(x, 1, axis=1)
    signal = x @ rng.normal(size=(columns, classes or 1)) * 1.5 / columns**0.5
    y = (
        (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
        if classes
        else signal[:, 0] + rng.normal(size=rows)
    )
    x *= np.exp(rng.uniform(-1, 1, columns))
    x += rng.normal(size=columns)
    return x, y


def standardised(rows, columns):
    """Independent standard columns: the best case for L-BFGS."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    return x, (x @ rng.normal(size=columns) * 2 / columns**0.5 + rng.logistic(size=rows) > 0) * 1


def _log_loss(x, y, weight, bias):
    logits = x @ weight.T + bias
    logits = np.column_stack([np.zeros(len(x)), logits]) if len(weight) == 1 else logits
    return np.mean(logsumexp(logits, axis=1) - logits[np.arange(len(x)), y]) + (
        weight**2
    ).sum() / 2 / len(x)


def logistic_in_jaxnn(x, y):
    import jaxnn as jn

    model = jn.LogisticRegression()
    recipe = replace(jn.default_recipe(model, jn.Data(x, y)), stop=jn.GradientNorm(TOLERANCE))
    return Run(
        lambda: jn.fit(model, jn.Data(x, y), jn.CrossEntropy(1), recipe).params,
        lambda p: _log_loss(x, y, *p),
    )


def logistic_in_estimator(x, y, solver=None):
    if solver is None:
        from jaxnn.sklearn import LogisticRegression
    else:
        from sklearn.linear_model import LogisticRegression
    estimator = LogisticRegression(solver=solver, tol=TOLERANCE, max_iter=10_000)
    return Run(
        lambda: estimator.fit(x, y), lambda fitted: _log_loss(x, y, fitted.coef_, fitted.intercept_)
    )


def logistic_sides(*solvers):
    ours = {"jaxnn": logistic_in_jaxnn, "jaxnn estimator": logistic_in_estimator}
    return ours | {
        f"scikit-learn {solver}": partial(logistic_in_estimator, solver=solver)
        for solver in solvers
    }


def _fitted(call, x, y):
    return Run(call, lambda fitted: np.mean((fitted.predict(x) - y) ** 2))


def linear_in_jaxnn(x, y):
    import jaxnn as jn

    return _fitted(lambda: jn.fit(jn.LinearRegression(), jn.Data(x, y)), x, y)


def linear_in_sklearn(x, y, name):
    from sklearn import linear_model

    estimator = linear_model.Ridge(1e-9) if name == "Ridge" else linear_model.LinearRegression()
    return _fitted(lambda: estimator.fit(x, y), x, y)


def linear_sides(*names):
    return {"jaxnn": linear_in_jaxnn} | {
        f"scikit-learn {n}": partial(linear_in_sklearn, name=n) for n in names
    }
