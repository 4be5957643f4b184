"""Other shapes, options and interfaces, most of them also at ten times the size."""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import networks, regressions
from benchmarks.datasets import classes, digits, mnist
from benchmarks.jobs import logistic_job, mlp_job, prediction_job
from benchmarks.timing import Job, Run

PEERS = {name: networks.SIDES[name] for name in ("jaxnn", "scikit-learn", "PyTorch", "JAX by hand")}


def with_options(ours, theirs):
    return {
        "jaxnn": partial(networks.in_jaxnn, **ours),
        "scikit-learn": partial(networks.in_sklearn, **theirs),
        "JAX by hand": networks.in_jax,
    }


def shuffling(x, y, shuffle):
    import optax

    import jaxnn as jn

    data = jn.datasets.pair(x, y, (y + 1) % 3)
    recipe = jn.Recipe(
        jn.Optimizer(optax.adam, learning_rate=0.003), epochs=10, batch_size=64, shuffle=shuffle
    )
    return Run(
        lambda: jn.fit(jn.HInput((32,), "relu", "softmax"), data, recipe=recipe),
        lambda fit: fit.cost,
    )


def grid_search(x, y, ours):
    from sklearn.model_selection import GridSearchCV

    if ours:
        from jaxnn.sklearn import MLPClassifier
    else:
        from sklearn.neural_network import MLPClassifier
    grid = {"alpha": [1e-4, 1e-2, 1], "learning_rate_init": [0.001, 0.01]}
    search = GridSearchCV(networks.estimator(MLPClassifier, (32,), 32, 30), grid, cv=4, n_jobs=-1)
    return Run(lambda: search.fit(x, y), lambda done: done.best_score_)


def loading(members):
    import jaxnn as jn

    folder, data = tempfile.TemporaryDirectory(), jn.datasets.boolean("xor")
    recipe = jn.Recipe(jn.default_recipe(jn.MLP((4,)), data).optimizer, steps=10)
    jn.save(
        jn.fit_many(jn.MLP((4,)), data, recipe=recipe, seeds=range(members)),
        Path(folder.name, "runs"),
    )
    return Run(lambda: jn.load(Path(folder.name, "runs")), lambda runs: runs.size)


def command(rows, words):
    """A whole `jaxnn` command, on a table of `rows` by 20. Later calls find programs stored."""
    folder = tempfile.TemporaryDirectory()
    table = np.column_stack(regressions.table(rows, 20))
    header = ",".join([*(f"x{at}" for at in range(20)), "y"])
    np.savetxt(Path(folder.name, "t.csv"), table, "%.6g", ",", header=header, comments="")

    def run(words):
        line = [sys.executable, "-m", "jaxnn.cli", *words.split()]
        xor = b"2 2 2" + b" 4 3 0 0 0 0 1 1 1 0 1 1 1 0" * 2
        return subprocess.run(
            line,
            cwd=folder.name,
            env={"XDG_CACHE_HOME": folder.name},
            input=xor,
            capture_output=True,
            check=True,
        )

    if words.startswith("predict"):
        run("fit t.csv --target y")
    return Run(partial(run, words), lambda done: done.returncode)


def command_job(words, rows=None):
    shown = re.sub(r" (t.csv|--target y|jaxnn-out\S+)", "", words)
    title = f"`jaxnn {shown}`" + (f", {rows:,} × 20" if rows else "")
    return Job(title, lambda: (rows or 10, words), {"jaxnn": command})


JOBS = {}
for _rows in (10_000, 100_000):
    _data, _of = partial(classes, _rows), f"{_rows:,} × 30"
    JOBS |= {
        f"deep-{_rows}": mlp_job(
            f"MLP of 6 × 64 units, {_of}", _data, (64,) * 6, 128, 3, sides=PEERS
        ),
        f"wide-{_rows}": mlp_job(f"MLP of 2,048 units, {_of}", _data, (2048,), 256, 2, sides=PEERS),
        f"float64-{_rows}": mlp_job(
            f"MLP in float64, {_of}",
            partial(_data, dtype=float),
            (64,),
            64,
            5,
            sides=with_options({"dtype": "float64"}, {}),
        ),
        f"validation-{_rows}": mlp_job(
            f"MLP with validation, {_of}",
            _data,
            (64,),
            64,
            5,
            sides=with_options({"validation": 0.1}, {"early_stopping": True}),
        ),
        f"shuffles-{_rows}": Job(
            f"Modulated MLP by shuffle, {_of} twice",
            _data,
            {
                f"jaxnn {name}": partial(shuffling, shuffle=name)
                for name in ("rows", "stride", "alternate", "none")
            },
        ),
        f"multinomial-{_rows}": logistic_job(
            f"Multinomial, 5 classes, {_of}",
            partial(regressions.table, _rows, 30, 5),
            "newton-cholesky",
            "lbfgs",
        ),
        f"fit-{_rows}": command_job("fit t.csv --target y", _rows),
        f"predict-{_rows}": command_job("predict jaxnn-out/model.safetensors t.csv", _rows),
        f"load-{_rows}": Job(
            f"Load a population of {_rows:,}", lambda n=_rows: (n,), {"jaxnn": loading}
        ),
    }
JOBS = dict(sorted(JOBS.items(), key=lambda item: item[0].rpartition("-")[0]))
JOBS |= {
    "mnist-multinomial": logistic_job(
        "Multinomial on MNIST's test images",
        lambda: (np.float64((d := mnist("t10k"))[0]), d[1]),
        "newton-cg",
    ),
    "features-logistic": logistic_job(
        "Logistic, 4,000 × 5,000", partial(regressions.table, 4000, 5000), "newton-cg", "lbfgs"
    ),
    "features-linear": Job(
        "Least squares, 8,000 × 5,000",
        partial(regressions.table, 8000, 5000, 0),
        regressions.linear_sides("Ridge"),
        "MSE",
        1e-6,
    ),
    "small-linear": Job(
        "Least squares, 500 × 10",
        partial(regressions.table, 500, 10, 0),
        regressions.linear_sides("LinearRegression", "Ridge"),
        "MSE",
        1e-9,
    ),
    "grid": Job(
        "Grid search, 25 MLP fits",
        partial(classes, 2000),
        {
            "jaxnn estimator": partial(grid_search, ours=True),
            "scikit-learn": partial(grid_search, ours=False),
        },
        "accuracy",
        0.03,
    ),
    **{
        f"predict-mlp-{n}": prediction_job(f"Predict {n:,} rows, MLP", digits, n, "mlp")
        for n in (100, 10_000)
    },
    **{
        f"predict-logistic-{n}": prediction_job(
            f"Logistic predictions, {n:,} × 20", partial(regressions.table, 5000, 20), n, "logistic"
        )
        for n in (1, 10**6)
    },
    "compare": command_job("compare"),
    "trials": command_job("trials xor --max-tries 1000"),
    "nn": command_job("nn"),
}
