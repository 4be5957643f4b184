"""Many seeds of one MLP, in several shapes, against the `vmap` that a JAX user would write."""

from functools import partial

import numpy as np

from benchmarks import datasets, networks
from benchmarks.timing import Job, Run


def in_jaxnn(x, y, hidden, batch_size, epochs, seeds):
    import optax

    import jaxnn as jn

    model, adam = jn.MLP(hidden, "relu", "softmax"), jn.Optimizer(optax.adam, learning_rate=0.001)
    recipe = jn.Recipe(adam, epochs=epochs, batch_size=batch_size)
    return Run(
        lambda: jn.fit_many(model, jn.Data(x, y), recipe=recipe, seeds=range(seeds)),
        lambda runs: (runs.predict(x).argmax(axis=-1) == y).mean(),
    )


def in_sklearn(x, y, hidden, batch_size, epochs, seeds):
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


SIDES = {
    "jaxnn": in_jaxnn,
    **networks.by_hand_sides(networks.in_jax),
    "scikit-learn, all cores": in_sklearn,
}


def job(seeds, sizes, data, batch_size, epochs):
    title = f"{seeds:,} seeds of MLP {'-'.join(map(str, sizes))}, batch {batch_size}"
    shape = (sizes[1:-1], batch_size, epochs, seeds)
    return Job(title, lambda: (*data(), *shape), SIDES, "accuracy", 0.04, 1.5, "`vmap`")


JOBS = {
    "iris": job(200, (4, 8, 3), datasets.iris, 32, 200),
    "narrow": job(500, (10, 16, 3), partial(datasets.classes, 480, 10), 16, 20),
    "deep": job(64, (20, 32, 32, 4), partial(datasets.classes, 1024, 20, 4), 32, 20),
    "digits": job(100, (64, 32, 10), datasets.digits, 32, 10),
    "broad": job(16, (30, 128, 128, 3), partial(datasets.classes, 4096, 30), 128, 5),
    "mnist": job(12, (784, 64, 10), partial(datasets.mnist, "t10k"), 100, 2),
}
