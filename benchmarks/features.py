"""Each cost, penalty and tool, on a small and a large table, through each interface that has it.

Sides that fit the same model are held to the same mean absolute error on the training rows.
"""

from functools import partial

import numpy as np

from benchmarks import networks
from benchmarks.datasets import classes
from benchmarks.jobs import mlp_job
from benchmarks.regressions import table
from benchmarks.statistical import peer, with_ones
from benchmarks.timing import Job, Run
from benchmarks.wide import command_job

SIZES = {"small": (700, 12), "large": (60_000, 40)}


def rows_for(kind, rows, columns):
    x, signal = table(rows, columns, 0)
    rng = np.random.default_rng(2)
    return x, {
        "numbers": signal,
        "outliers": signal + rng.standard_t(2, rows),
        "counts": rng.poisson(np.exp(0.3 * signal)) * 1.0,
        "amounts": rng.gamma(3, np.exp(0.3 * signal)),
        "labels": (signal > 0) * 1,
    }[kind]


def scored(call, predict, y):
    return Run(call, lambda fitted: np.abs(predict(fitted) - y).mean())


def in_function(make, x, y):
    """`make(jn, rows)` gives the model and the cost."""
    import jaxnn as jn

    model, cost = make(jn, len(x))
    return scored(lambda: jn.fit(model, jn.Data(x, y), cost), lambda fit: fit.predict(x), y)


def in_estimator(module, make, x, y):
    """`make(module, rows)` gives the estimator."""
    estimator = make(peer(module), len(x))

    def predict(fitted):
        is_classifier = hasattr(fitted, "predict_proba")
        return fitted.predict_proba(x)[:, 1] if is_classifier else fitted.predict(x)

    return scored(lambda: estimator.fit(x, y), predict, y)


def in_statsmodels(fit, x, y):
    api = peer("statsmodels.api")
    return scored(lambda: fit(api, y, with_ones(x)), lambda fitted: fitted.predict(), y)


def sides(function, estimator=None, *, sklearn=None, statsmodels=None):
    """`estimator` serves both libraries, and `sklearn` holds that one's own, by name."""
    found = {"jaxnn": partial(in_function, function)}
    if estimator:
        found["jaxnn estimator"] = partial(in_estimator, "jaxnn.sklearn", estimator)
    for name, make in (sklearn or ({"": estimator} if estimator else {})).items():
        found[f"scikit-learn {name}".strip()] = partial(in_estimator, "sklearn.linear_model", make)
    if statsmodels:
        found["statsmodels"] = partial(in_statsmodels, statsmodels)
    return found


def errors_in_jaxnn(x, y, robust):
    import jaxnn as jn

    model = jn.LinearRegression() if y.dtype == float else jn.LogisticRegression()

    def call():
        return jn.inference(jn.fit(model, data := jn.Data(x, y)), data, robust)

    return Run(call, lambda found: found.standard_error.mean())


def errors_in_statsmodels(x, y, robust):
    api = peer("statsmodels.api")

    def call():
        if y.dtype == float:
            return (
                api.OLS(y, with_ones(x))
                .fit(method="qr", cov_type="HC0" if robust else "nonrobust")
                .bse
            )
        return api.MNLogit(y, with_ones(x), check_rank=False).fit(disp=0).bse

    return Run(call, np.mean)


def errors(robust):
    return {
        "jaxnn": partial(errors_in_jaxnn, robust=robust),
        "statsmodels": partial(errors_in_statsmodels, robust=robust),
    }


def path_in_jaxnn(x, y, l1_ratio):
    import jaxnn as jn

    return scored(
        lambda: jn.penalty_path(jn.LinearRegression(), jn.Data(x, y), l1_ratio=l1_ratio),
        lambda path: path.best.predict(x),
        y,
    )


def path_sides(l1_ratio, estimator):
    return {
        "jaxnn": partial(path_in_jaxnn, l1_ratio=l1_ratio),
        "scikit-learn": partial(in_estimator, "sklearn.linear_model", estimator),
    }


def lasso(module, rows, **settings):
    return module.Lasso(0.02, tol=1e-6, **settings)


REGRESSIONS = {
    "ridge": (
        "Ridge",
        "numbers",
        sides(
            lambda jn, rows: (jn.LinearRegression(), jn.SquaredError(l2=10)),
            lambda module, rows: module.Ridge(10),
        ),
    ),
    "lasso": (
        "Lasso",
        "numbers",
        sides(
            lambda jn, rows: (jn.LinearRegression(), jn.SquaredError(l1=0.02 * rows)),
            lasso,
            sklearn={"": lasso, "Gram": partial(lasso, precompute=True)},
        ),
    ),
    "lasso-path": (
        "Lasso path with 5 folds",
        "numbers",
        path_sides(1, lambda module, rows: module.LassoCV(alphas=50)),
    ),
    "ridge-path": (
        "Ridge path with 5 folds",
        "numbers",
        path_sides(0, lambda module, rows: module.RidgeCV(np.logspace(-2, 6, 50))),
    ),
    "l1-logistic": (
        "Logistic with l1",
        "labels",
        sides(
            lambda jn, rows: (jn.LogisticRegression(), jn.CrossEntropy(l1=rows / 200)),
            lambda module, rows: module.LogisticRegression(C=200 / rows, l1_ratio=1),
            sklearn={
                "newton-cd-gram": lambda module, rows: module.LogisticRegression(
                    C=200 / rows, l1_ratio=1, solver="newton-cd-gram", tol=1e-6
                )
            },
        ),
    ),
    "poisson": (
        "Poisson",
        "counts",
        sides(
            lambda jn, rows: (jn.LinearRegression(link="log"), jn.Poisson()),
            lambda module, rows: module.PoissonRegressor(
                alpha=0, solver="newton-cholesky", tol=1e-6
            ),
        ),
    ),
    "gamma": (
        "Gamma",
        "amounts",
        sides(
            lambda jn, rows: (jn.LinearRegression(link="log"), jn.Gamma()),
            sklearn={
                "": lambda module, rows: module.GammaRegressor(
                    alpha=0, solver="newton-cholesky", tol=1e-6
                )
            },
        ),
    ),
    "huber": (
        "Huber",
        "outliers",
        sides(
            lambda jn, rows: (jn.LinearRegression(), jn.Huber(2)),
            statsmodels=lambda api, y, x: api.RLM(y, x, api.robust.norms.HuberT(2)).fit(
                start_scale=1.0, update_scale=False
            ),
        ),
    ),
    "quantile": (
        "Quantile",
        "outliers",
        sides(
            lambda jn, rows: (jn.LinearRegression(), jn.Quantile(0.8)),
            statsmodels=lambda api, y, x: api.QuantReg(y, x).fit(0.8),
        ),
    ),
    "errors": ("Least squares with robust standard errors", "numbers", errors(robust=True)),
}


def with_dropout(x, y, hidden, *shape):
    import jaxnn as jn

    return networks.in_jaxnn(
        x, y, hidden, *shape, model=jn.MLP(hidden, "relu", "softmax", dropout=0.1)
    )


def with_watch(x, y, *shape):
    return networks.in_jaxnn(x, y, *shape, watch={"accuracy": "accuracy"})


def in_flax(x, y, hidden, *shape):
    import jaxnn as jn

    nn = peer("flax.linen")
    module = nn.Sequential([nn.Dense(*hidden), nn.relu, nn.Dense(y.max() + 1)])
    return networks.in_jaxnn(x, y, hidden, *shape, model=jn.from_flax(module, "softmax"))


def in_equinox(x, y, hidden, *shape):
    import jaxnn as jn

    make = partial(peer("equinox").nn.MLP, x.shape[1], int(y.max()) + 1, *hidden, 1)
    model = jn.from_equinox(lambda key: make(key=key), "softmax")
    return networks.in_jaxnn(x, y, hidden, *shape, model=model)


OWN_MODELS = {
    "jaxnn": networks.in_jaxnn,
    "jaxnn with dropout": with_dropout,
    "jaxnn with a watch": with_watch,
    "jaxnn from Flax": in_flax,
    "jaxnn from Equinox": in_equinox,
    "JAX by hand": networks.in_jax,
}

JOBS = {}
for _name, (_title, _kind, _sides) in REGRESSIONS.items():
    for _size, _shape in SIZES.items():
        _of = "{:,} × {}".format(*_shape)
        _data = partial(rows_for, _kind, *_shape)
        JOBS[f"{_name}-{_size}"] = Job(f"{_title}, {_of}", _data, _sides, "error", 2e-3)
for _size, _shape in SIZES.items():
    _of = "{:,} × {}".format(*_shape)
    JOBS[f"multinomial-errors-{_size}"] = Job(
        f"Multinomial with standard errors, {_of}",
        partial(table, *_shape, 3),
        errors(robust=False),
        "error",
        1e-6,
    )
    JOBS[f"own-{_size}"] = mlp_job(
        f"MLP of 32 units, {_of}", partial(classes, *_shape), (32,), 64, 20, sides=OWN_MODELS
    )
    JOBS[f"cv-{_size}"] = command_job("fit t.csv --target y --l2 cv", _shape[0])
    JOBS[f"auto-{_size}"] = command_job("fit t.csv --target y --model auto", _shape[0])
