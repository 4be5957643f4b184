"""A statistician's regressions: standard errors, the bootstrap, a lasso path and sparse rows.

The quality is the cost that each side reaches, as a mean over its fits.
"""

import importlib
from dataclasses import replace
from functools import partial

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy import sparse

from benchmarks.regressions import table
from benchmarks.timing import Job, NotInstalled, Run

TOLERANCE = 1e-6
FOLDS = 5
LIBRARIES = ("scikit-learn", "statsmodels", "glum")


def peer(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        raise NotInstalled(f"{name} is not installed") from None


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def joined(fitted):
    return np.append(fitted.intercept_, fitted.coef_)


def flat(params):
    return np.concatenate([params.bias, params.weight[..., 0, :]], axis=-1)


def on_all_cores(work, tasks):
    """`work` takes a share of the `tasks`, and gives an array with a row for each."""
    shares = np.array_split(tasks, min(len(tasks), 5 * cpu_count()))
    return np.concatenate(Parallel(n_jobs=-1)(map(delayed(work), shares)))


def log_loss(x, y, coefficients, weights=None):
    """Of each row of `coefficients`, whose intercept comes first."""
    logits = coefficients[..., 1:] @ x.T + coefficients[..., :1]
    return np.average(np.logaddexp(0, logits) - y * logits, -1, weights)


def to_tolerance(model, data):
    import jaxnn as jn

    return replace(jn.default_recipe(model, data), stop=jn.GradientNorm(TOLERANCE))


def counts():
    x, signal = table(200_000, 50, 0)
    return x, np.random.default_rng(1).poisson(np.exp(0.3 * signal)).astype(float)


def poisson_in_jaxnn(x, y):
    import jaxnn as jn

    model, data = jn.LinearRegression(link="log"), jn.Data(x, y)
    found = jn.inference(jn.fit(model, data, recipe=to_tolerance(model, data)), data)
    return found.estimate, found.standard_error


def poisson_in_sklearn(x, y, solver):
    """It has no standard errors, so they are worked out as its users do."""
    from sklearn.linear_model import PoissonRegressor

    fitted = PoissonRegressor(alpha=0, solver=solver, tol=TOLERANCE, max_iter=10_000).fit(x, y)
    rows = with_ones(x) * np.sqrt(fitted.predict(x))[:, None]
    return joined(fitted), np.sqrt(np.linalg.inv(rows.T @ rows).diagonal())


def poisson_in_glum(x, y):
    model = peer("glum").GeneralizedLinearRegressor(
        family="poisson", alpha=0, gradient_tol=TOLERANCE
    )
    model.fit(x, y)
    return joined(model), model.std_errors(x, y, robust=False, dispersion=1.0)


def poisson_in_statsmodels(x, y):
    fitted = (
        peer("statsmodels.api")
        .Poisson(y, with_ones(x), check_rank=False)
        .fit(disp=0, tol=TOLERANCE)
    )
    return fitted.params, fitted.bse


def _newton(design, y, weight, mean_of, start):
    """The loop that a JAX user would write. It gives the coefficients and the last Hessian."""
    import jax
    import jax.numpy as jnp

    def step(state):
        coefficients = state[0]
        mean, variance = jax.jvp(mean_of, (design @ coefficients,), (jnp.ones(len(y)),))
        hessian = (design.T * (weight * variance)) @ design
        change = jnp.linalg.solve(hessian, (weight * (y - mean)) @ design)
        return coefficients + change, hessian, jnp.abs(change).max()

    state = (start, jnp.eye(len(start)), jnp.inf)
    return jax.lax.while_loop(lambda state: state[2] > TOLERANCE**0.5, step, state)[:2]


def poisson_in_jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def fitted(x, y):
        design = jnp.column_stack([jnp.ones(len(x)), x])
        start = jnp.zeros(design.shape[1]).at[0].set(jnp.log(y.mean()))
        coefficients, hessian = _newton(design, y, 1.0, jnp.exp, start)
        return coefficients, jnp.sqrt(jnp.linalg.inv(hessian).diagonal())

    return lambda x, y: jax.device_get(fitted(x, y))


def poisson_side(fitted, x, y, needs=None):
    def cost(result):
        logits = with_ones(x) @ result[0]
        return np.mean(np.exp(logits) - y * logits)

    peer(needs or "numpy")
    return Run(partial(fitted, x, y), cost)


def resamples():
    x, y = table(2000, 10)
    return x, y, np.random.default_rng(1).multinomial(2000, np.full(2000, 1 / 2000), 1000) * 1.0


def resamples_in_jaxnn(x, y, weights):
    import jaxnn as jn

    model, tables = jn.LogisticRegression(), [jn.Data(x, y, weight=weight) for weight in weights]
    return flat(jn.fit_many(model, tables, recipe=to_tolerance(model, tables[0])).params)[:, 0]


def resample_in_sklearn(x, y, weight, solver):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=np.inf, solver=solver, tol=TOLERANCE, max_iter=10_000)
    return joined(model.fit(x, y, weight))


def resample_in_glum(x, y, weight):
    model = peer("glum").GeneralizedLinearRegressor(
        family="binomial", alpha=0, gradient_tol=TOLERANCE
    )
    return joined(model.fit(x, y, weight))


def resample_in_statsmodels(x, y, weight):
    rows = np.repeat(np.arange(len(y)), weight.astype(int))
    model = peer("statsmodels.api").Logit(y[rows], with_ones(x[rows]), check_rank=False)
    return model.fit(disp=0, tol=TOLERANCE**0.5, skip_hessian=True).params


def one_by_one(fitted, x, y, weights):
    def work(share):
        import warnings

        warnings.simplefilter("ignore")  # A worker has its own filters.
        return np.array([fitted(x[own > 0], y[own > 0], own[own > 0]) for own in share])

    return on_all_cores(work, weights)


def resamples_in_jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def fitted(design, y, weights):
        one = partial(_newton, design, y, mean_of=jax.nn.sigmoid, start=jnp.zeros(design.shape[1]))
        return jax.lax.map(lambda weight: one(weight)[0], weights, batch_size=50)

    return lambda x, y, weights: np.asarray(fitted(with_ones(x), y, weights))


def resamples_side(fitted, x, y, weights, needs=None):
    peer(needs or "numpy")
    return Run(partial(fitted, x, y, weights), lambda found: log_loss(x, y, found, weights).mean())


def path():
    """Standard columns, of which a tenth matter; each fold's training rows; and the penalties."""
    rng, x = np.random.default_rng(1), table(5000, 200)[0]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = (x[:, ::10] @ rng.normal(0, 0.4, 20) + rng.logistic(size=5000) > 0) * 1.0
    is_trained = rng.permutation(5000) % FOLDS != np.arange(FOLDS)[:, None]
    return x, y, is_trained, np.abs((y - y.mean()) @ x).max() * 0.8 * np.geomspace(1, 1e-3, 50)


def path_in_jaxnn(x, y, is_trained, penalties):
    import jaxnn as jn

    folds = [jn.Data(x, y, weight=own) for own in is_trained]
    costs = [jn.CrossEntropy(l1=penalty) for penalty in penalties]
    model = jn.LogisticRegression()
    recipe = to_tolerance(model, folds[0])
    return flat(jn.fit_many(model, folds, costs, recipe).params)[:, :, 0]


def path_in_sklearn(x, y, penalties, solver):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(l1_ratio=1, solver=solver, tol=1e-4, max_iter=1000, warm_start=True)
    return [joined(model.set_params(C=1 / penalty).fit(x, y)) for penalty in penalties]


def path_in_glum(x, y, penalties):
    settings = {"alpha": list(penalties / len(y)), "alpha_search": True, "gradient_tol": 1e-4}
    model = (
        peer("glum").GeneralizedLinearRegressor(family="binomial", l1_ratio=1, **settings).fit(x, y)
    )
    return np.column_stack([model.intercept_path_, model.coef_path_])


def path_in_skglm(x, y, penalties):
    model, x = (
        peer("skglm").SparseLogisticRegression(tol=1e-4, warm_start=True),
        np.asfortranarray(x),
    )
    return [joined(model.set_params(alpha=penalty / len(y)).fit(x, y)) for penalty in penalties]


def fold_by_fold(fitted, x, y, is_trained, penalties):
    def work(share):
        import warnings

        warnings.simplefilter("ignore")
        return np.array([fitted(x[own], y[own], penalties) for own in share])

    return on_all_cores(work, is_trained)


def path_side(fitted, x, y, is_trained, penalties, needs=None):
    def cost(found):
        sizes = penalties * np.abs(found[..., 1:]).sum(axis=-1) / is_trained[0].sum()
        return np.mean(
            [log_loss(x, y, *fold) for fold in zip(found, is_trained, strict=True)] + sizes
        )

    peer(needs or "numpy")
    return Run(partial(fitted, x, y, is_trained, penalties), cost)


def hashed_words():
    """TF-IDF of 20,000 texts of 80 words, drawn by Zipf's law and hashed to 2¹⁸ columns."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng, shape = np.random.default_rng(0), (20_000, 2**18)
    columns = rng.zipf(1.2, shape[0] * 80) % 300_000 * 2654435761 % shape[1]
    places = (np.repeat(np.arange(shape[0]), 80).astype(np.int32), columns.astype(np.int32))
    x = TfidfTransformer().fit_transform(sparse.csr_array((np.ones(len(columns)), places), shape))
    return x, (3 * x @ rng.normal(size=shape[1]) + rng.logistic(size=shape[0]) > 0) * 1


def sparse_side(x, y, solver=None):
    if solver is None:
        from jaxnn.sklearn import LogisticRegression
    else:
        from sklearn.linear_model import LogisticRegression
    model = LogisticRegression(solver=solver, tol=TOLERANCE, max_iter=10_000)
    return Run(
        lambda: model.fit(x, y),
        lambda fitted: log_loss(x, y, joined(fitted)) + (fitted.coef_**2).sum() / 2 / len(y),
    )


def by_solver(side, fitted, *solvers):
    return {f"scikit-learn {solver}": partial(side, fitted(solver)) for solver in solvers}


JOBS = {
    "poisson": Job(
        "Poisson, 200,000 × 50, with standard errors",
        counts,
        {
            "jaxnn": partial(poisson_side, poisson_in_jaxnn),
            **by_solver(
                poisson_side,
                lambda solver: partial(poisson_in_sklearn, solver=solver),
                "newton-cholesky",
                "lbfgs",
            ),
            "glum": partial(poisson_side, poisson_in_glum, needs="glum"),
            "statsmodels": partial(poisson_side, poisson_in_statsmodels, needs="statsmodels"),
            "JAX by hand": lambda *data: poisson_side(poisson_in_jax(), *data),
        },
        "cost",
        1e-6,
        2,
        LIBRARIES,
    ),
    "bootstrap": Job(
        "1,000 bootstrap logistic fits, 2,000 × 10",
        resamples,
        {
            "jaxnn": partial(resamples_side, resamples_in_jaxnn),
            **by_solver(
                resamples_side,
                lambda solver: partial(one_by_one, partial(resample_in_sklearn, solver=solver)),
                "newton-cholesky",
            ),
            "glum": partial(resamples_side, partial(one_by_one, resample_in_glum), needs="glum"),
            "statsmodels": partial(
                resamples_side, partial(one_by_one, resample_in_statsmodels), needs="statsmodels"
            ),
            "JAX by hand": lambda *data: resamples_side(resamples_in_jax(), *data),
        },
        "cost",
        1e-6,
        5,
        LIBRARIES,
    ),
    "path": Job(
        "5 folds × 50 L1 penalties, logistic, 5,000 × 200",
        path,
        {
            "jaxnn": partial(path_side, path_in_jaxnn),
            **by_solver(
                path_side,
                lambda solver: partial(fold_by_fold, partial(path_in_sklearn, solver=solver)),
                "newton-cd-gram",
                "newton-cd",
                "saga",
            ),
            "glum": partial(path_side, partial(fold_by_fold, path_in_glum), needs="glum"),
            "skglm": partial(path_side, partial(fold_by_fold, path_in_skglm), needs="skglm"),
        },
        "cost",
        1e-6,
        2,
        "scikit-learn",
    ),
    "sparse": Job(
        "Sparse logistic, 20,000 × 262,144",
        hashed_words,
        {"jaxnn estimator": sparse_side}
        | {
            f"scikit-learn {solver}": partial(sparse_side, solver=solver)
            for solver in ("newton-cg", "liblinear", "lbfgs")
        },
        "cost",
        1e-6,
        1,
    ),
}
