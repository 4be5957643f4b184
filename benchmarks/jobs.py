"""The headline jobs. Each side imports its own library, in its own process."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets

from benchmarks import fann, networks, regressions
from benchmarks.timing import Job, Run

BITS = np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], 2, axis=0)  # Eight rows, as in the map.


def truth(function):
    return np.repeat(function >> np.arange(3, -1, -1) & 1, 2)


def mnist(part="train"):
    from jaxnn.io import read_idx

    folder = Path(os.environ["JAXNN_DATA"], "mnist")
    images = read_idx(folder / f"{part}-images-idx3-ubyte.gz").reshape(-1, 784)
    return images / np.float32(255), read_idx(folder / f"{part}-labels-idx1-ubyte.gz")


def iris():
    x, y = datasets.load_iris(return_X_y=True)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return np.resize(x, (160, 4)).astype(np.float32), np.resize(y, 160)


def digits():
    x, y = datasets.load_digits(return_X_y=True)
    return np.float32(x[:1792] / 16), y[:1792]


def _online(epochs, shuffle="rows"):
    import optax

    import jaxnn as jn

    return jn.Recipe(
        jn.Optimizer(optax.sgd, learning_rate=0.1), epochs=epochs, batch_size=1, shuffle=shuffle
    )


def _share_right(outputs, y):
    return ((outputs > 0.5) == y).all(axis=-1).mean()


def map_in_jaxnn(seeds):
    """FANN has no modulator, so the quality is that of the pairings of a function with itself."""
    import jaxnn as jn
    from jaxnn.population.boolean_map import boolean_map

    return Run(
        lambda: boolean_map(jn.UESMANN((2,)), range(seeds)), lambda shares: shares.diagonal().mean()
    )


def map_in_fann(seeds):
    tasks = [(BITS, truth(function), 75_000, seed) for function in range(16) for seed in range(4)]
    targets = np.array([task[1] for task in tasks])
    return Run(
        fann.tiny_population(tasks),
        lambda outputs: _share_right(outputs, targets),
        len(tasks) / (256 * seeds),
    )


def seeds_in_jaxnn(seeds, epochs):
    import jaxnn as jn

    model, data = jn.MLP((2,), "sigmoid", "sigmoid"), jn.Data(BITS, truth(6 if seeds > 1 else 7))
    fit = jn.fit if seeds == 1 else partial(jn.fit_many, seeds=range(seeds))
    return Run(
        lambda: fit(model, data, jn.SquaredError(), _online(epochs)).predict(BITS),
        lambda out: _share_right(out, data.y),
    )


def seeds_in_fann(seeds, epochs):
    y, done = truth(6 if seeds > 1 else 7), -(-seeds // 4)
    call = fann.tiny_population([(BITS, y, epochs, seed) for seed in range(done)])
    return Run(call, lambda outputs: _share_right(outputs, y), done / seeds)


def online_mnist_in_jaxnn(x, y):
    import jaxnn as jn

    model, data = jn.MLP((16,), "sigmoid", "sigmoid"), jn.Data(x, np.eye(10, dtype=np.float32)[y])
    return Run(
        lambda: jn.fit(model, data, jn.SquaredError(), _online(3)).predict(x[:1000]),
        lambda outputs: (outputs.argmax(axis=1) == y[:1000]).mean(),
    )


def online_mnist_in_fann(x, y):
    rows = fann.rows(x, np.eye(10)[y])
    return Run(
        lambda: fann.train(rows, (784, 16, 10), 3, 0.1, 0.05, 0, x[:1000]),
        lambda outputs: (outputs.argmax(axis=1) == y[:1000]).mean(),
    )


def many_in_jaxnn(x, y, hidden, batch_size, epochs, seeds):
    import optax

    import jaxnn as jn

    model, adam = jn.MLP(hidden, "relu", "softmax"), jn.Optimizer(optax.adam, learning_rate=0.001)
    recipe = jn.Recipe(adam, epochs=epochs, batch_size=batch_size)
    return Run(
        lambda: jn.fit_many(model, jn.Data(x, y), recipe=recipe, seeds=range(seeds)),
        lambda runs: (runs.predict(x).argmax(axis=-1) == y).mean(),
    )


def many_in_sklearn(x, y, hidden, batch_size, epochs, seeds):
    from joblib import Parallel, delayed
    from sklearn.neural_network import MLPClassifier

    done = max(seeds // 5, 4)
    each = [
        networks.estimator(MLPClassifier, hidden, batch_size, epochs, random_state=s)
        for s in range(done)
    ]
    return Run(
        lambda: Parallel(n_jobs=-1)(delayed(network.fit)(x, y) for network in each),
        lambda fitted: np.mean([network.score(x, y) for network in fitted]),
        done / seeds,
    )


def predicting(x, y, rows, side, kind):
    """`side` is "fit", "estimator" or "peer". The quality is the accuracy on the rows."""
    if side == "peer":
        from sklearn.linear_model import LogisticRegression
        from sklearn.neural_network import MLPClassifier
    else:
        from jaxnn.sklearn import LogisticRegression, MLPClassifier
    fitted = (
        networks.estimator(MLPClassifier, (64,), 32, 30) if kind == "mlp" else LogisticRegression()
    ).fit(x, y)
    new, labels = np.resize(x, (rows, x.shape[1])), np.resize(y, rows)
    predict = fitted.fits_[0].predict if side == "fit" else fitted.predict_proba
    return Run(
        lambda: predict(new),
        lambda p: np.mean((p > 0.5 if p.ndim == 1 else p.argmax(axis=1)) == labels),
    )


def prediction_job(title, data, rows, kind, target=None):
    names = {"jaxnn": "fit", "jaxnn estimator": "estimator", "scikit-learn": "peer"}
    sides = {
        name: partial(predicting, rows=rows, side=side, kind=kind) for name, side in names.items()
    }
    return Job(title, data, sides, "accuracy", 0.03, target)


def mlp_job(title, data, *shape, target=None, sides=networks.SIDES, tolerance=0.04):
    return Job(title, lambda: (*data(), *shape), sides, "accuracy", tolerance, target)


def logistic_job(title, data, *solvers, target=None):
    return Job(title, data, regressions.logistic_sides(*solvers), "cost", 1e-6, target)


TINY = {"jaxnn": seeds_in_jaxnn, "FANN": seeds_in_fann}
MANY = {"jaxnn": many_in_jaxnn, "scikit-learn, all cores": many_in_sklearn}
SOLVERS = ("newton-cholesky", "lbfgs", "newton-cg")
_raw, _standard = regressions.table, regressions.standardised

JOBS = {
    "map": Job(
        "Boolean map, 2,048 networks",
        lambda: (8,),
        {"jaxnn": map_in_jaxnn, "FANN": map_in_fann},
        "share right",
        0.1,
        25,
    ),
    "seeds": Job(
        "1,000 seeds of 2-2-1, 200,000 steps", lambda: (1000, 25_000), TINY, "share right", 0.1, 12
    ),
    "iris-seeds": mlp_job(
        "200 seeds of MLP 4-8-3", iris, (8,), 32, 200, 200, sides=MANY, target=50
    ),
    "tiny": Job(
        "One 2-2-1, 10 million single examples", lambda: (1, 1_250_000), TINY, "share right", 0, 2
    ),
    "online": Job(
        "One 784-16-10, 180,000 single examples",
        mnist,
        {"jaxnn": online_mnist_in_jaxnn, "FANN": online_mnist_in_fann},
        "accuracy",
        0.04,
        2.5,
    ),
    "iris": mlp_job(
        "MLP 4-8-3, 160 rows, batch 32, 200 epochs", iris, (8,), 32, 200, target=25, tolerance=0.08
    ),
    "digits": mlp_job(
        "MLP 64-64-10, 1,792 rows, batch 32, 30 epochs", digits, (64,), 32, 30, target=8
    ),
    "mnist-16": mlp_job("MLP 784-16-10, MNIST, batch 32, 2 epochs", mnist, (16,), 32, 2, target=4),
    "mnist-128": mlp_job(
        "MLP 784-128-10, MNIST, batch 128, 3 epochs", mnist, (128,), 128, 3, target=2
    ),
    "logistic": logistic_job(
        "Logistic, 5,000 × 20, raw columns", partial(_raw, 5000, 20), *SOLVERS, target=3
    ),
    "logistic-std": logistic_job(
        "Logistic, 5,000 × 20, independent standard columns",
        partial(_standard, 5000, 20),
        *SOLVERS,
        target=3,
    ),
    "logistic-big": logistic_job(
        "Logistic, 200,000 × 100, raw columns", partial(_raw, 200_000, 100), *SOLVERS, target=2
    ),
    "least-squares": Job(
        "Least squares, 200,000 × 100",
        partial(_raw, 200_000, 100, 0),
        regressions.linear_sides("LinearRegression"),
        "MSE",
        1e-9,
        4,
    ),
    "ridge": Job(
        "The same, against `Ridge`",
        partial(_raw, 200_000, 100, 0),
        regressions.linear_sides("Ridge"),
        "MSE",
        1e-9,
        1,
    ),
    "predict-one": prediction_job("Predict one row, MLP 64-64-10", digits, 1, "mlp", 2),
    "predict-million": prediction_job(
        "Predict a million rows, MLP 64-64-10", digits, 10**6, "mlp", 2
    ),
}
