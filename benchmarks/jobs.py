"""The headline jobs. Each side imports its own library, in its own process."""

from functools import partial

import numpy as np

from benchmarks import by_hand, fann, networks, regressions
from benchmarks.datasets import digits, iris, mnist
from benchmarks.timing import Job, Run

BITS = np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], 2, axis=0)  # Eight rows, as in the map.


def truth(function):
    return np.repeat(function >> np.arange(3, -1, -1) & 1, 2)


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


def map_in_jax(seeds, threads=False):
    h = np.arange(8) % 2
    pairings = [
        np.where(h, truth(second), truth(first)) for first in range(16) for second in range(16)
    ]
    targets = np.repeat(np.float32(pairings), seeds, axis=0)
    with_itself = (targets[:, ::2] == targets[:, 1::2]).all(axis=1)
    return Run(
        by_hand.boolean_map(np.float32(BITS), np.float32(h), targets, 75_000, threads),
        lambda outputs: _share_right(outputs[with_itself], targets[with_itself]),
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


def seeds_in_jax(seeds, epochs, threads=False):
    x, y = np.float32(BITS), np.float32(truth(6 if seeds > 1 else 7))
    train = by_hand.trainer(x, y[:, None], by_hand.Task((2,), 1, epochs, True), seeds, threads)
    return Run(
        train,
        lambda each: np.mean(
            [((by_hand.logits(layers, x, True)[:, 0] > 0) == y).all() for layers in each]
        ),
    )


def online_mnist_in_jax(x, y):
    task = by_hand.Task((16,), 1, 3, classic=True)
    return Run(
        by_hand.trainer(x, np.eye(10, dtype=np.float32)[y], task, 1),
        lambda each: (by_hand.logits(each[0], x[:1000], True).argmax(axis=1) == y[:1000]).mean(),
    )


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


def predicting_in_jax(x, y, rows):
    import jax

    [layers] = by_hand.trainer(x, y, by_hand.Task((64,), 32, 30), 1)()
    apply = jax.jit(lambda layers, x: jax.nn.softmax(by_hand.logits(layers, x)))
    new, labels = np.resize(x, (rows, x.shape[1])), np.resize(y, rows)
    return Run(
        lambda: np.asarray(apply(layers, new)), lambda p: np.mean(p.argmax(axis=1) == labels)
    )


def prediction_job(title, data, rows, kind, target=None):
    names = {"jaxnn": "fit", "jaxnn estimator": "estimator", "scikit-learn": "peer"}
    sides = {
        name: partial(predicting, rows=rows, side=side, kind=kind) for name, side in names.items()
    }
    if kind == "mlp":
        sides["JAX by hand"] = partial(predicting_in_jax, rows=rows)
    return Job(title, data, sides, "accuracy", 0.03, target, "scikit-learn")


def mlp_job(title, data, *shape, target=None, sides=networks.SIDES, tolerance=0.04):
    libraries = ("scikit-learn", "Keras", "PyTorch")
    return Job(title, lambda: (*data(), *shape), sides, "accuracy", tolerance, target, libraries)


def logistic_job(title, data, *solvers, target=None):
    return Job(title, data, regressions.logistic_sides(*solvers), "cost", 1e-6, target)


TINY = {"jaxnn": seeds_in_jaxnn, "FANN": seeds_in_fann}
SOLVERS = ("newton-cholesky", "lbfgs", "newton-cg")
_raw, _standard = regressions.table, regressions.standardised

JOBS = {
    "map": Job(
        "Boolean map, 2,048 networks",
        lambda: (8,),
        {"jaxnn": map_in_jaxnn, "FANN": map_in_fann} | networks.by_hand_sides(map_in_jax),
        "share right",
        0.1,
        32,
        "FANN",
    ),
    "seeds": Job(
        "1,000 seeds of 2-2-1, 200,000 steps",
        lambda: (1000, 25_000),
        TINY | networks.by_hand_sides(seeds_in_jax),
        "share right",
        0.1,
        20,
        "FANN",
    ),
    "tiny": Job(
        "One 2-2-1, 10 million single examples",
        lambda: (1, 1_250_000),
        TINY | {"JAX by hand": seeds_in_jax},
        "share right",
        0,
        2,
        "FANN",
    ),
    "online": Job(
        "One 784-16-10, 180,000 single examples",
        mnist,
        {
            "jaxnn": online_mnist_in_jaxnn,
            "FANN": online_mnist_in_fann,
            "JAX by hand": online_mnist_in_jax,
        },
        "accuracy",
        0.04,
        2.5,
        "FANN",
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
