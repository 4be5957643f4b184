"""The same MLP in each library: ReLU, softmax, Adam at 0.001, float32, reshuffled every epoch.

Each function takes (x, y, hidden, batch_size, epochs) and gives a `Run` whose quality is the
training accuracy. Keras and PyTorch build their model once and only reset it for a later call.
"""

from functools import partial

import numpy as np

from benchmarks import by_hand
from benchmarks.timing import NotInstalled, Run


def _scored(call, predict, x, y):
    return Run(
        call,
        lambda fitted: (
            np.asarray(predict(fitted, x[:10_000])).argmax(axis=1) == y[:10_000]
        ).mean(),
    )


def in_jaxnn(x, y, hidden, batch_size, epochs, model=None, watch=None, **settings):
    import optax

    import jaxnn as jn

    recipe = jn.Recipe(
        jn.Optimizer(optax.adam, learning_rate=0.001),
        epochs=epochs,
        batch_size=batch_size,
        **settings,
    )
    model = model or jn.MLP(hidden, "relu", "softmax")
    return _scored(
        lambda: jn.fit(model, jn.Data(x, y), recipe=recipe, watch=watch), jn.Fit.predict, x, y
    )


def estimator(kind, hidden, batch_size, epochs, **settings):
    shared = {
        "alpha": 0,
        "learning_rate_init": 0.001,
        "n_iter_no_change": epochs + 1,
        "random_state": 0,
    }
    return kind(hidden, batch_size=batch_size, max_iter=epochs, **shared | settings)


def in_estimator(x, y, *shape, **settings):
    from jaxnn.sklearn import MLPClassifier

    network = estimator(MLPClassifier, *shape, scale=False, **settings)
    return _scored(lambda: network.fit(x, y), MLPClassifier.predict_proba, x, y)


def in_sklearn(x, y, *shape, **settings):
    from sklearn.neural_network import MLPClassifier

    network = estimator(MLPClassifier, *shape, **settings)
    return _scored(lambda: network.fit(x, y), MLPClassifier.predict_proba, x, y)


def in_keras(x, y, hidden, batch_size, epochs):
    try:
        import keras
        import tensorflow as tf
    except ImportError:
        raise NotInstalled('pip install ".[tensorflow]"') from None
    dense = [keras.layers.Dense(units, "relu") for units in hidden]
    network = keras.Sequential(
        [keras.Input(x.shape[1:]), *dense, keras.layers.Dense(int(y.max()) + 1)]
    )
    per_epoch = len(x) // batch_size  # Whole batches only, so that XLA compiles one shape.
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile(
        keras.optimizers.Adam(), loss, jit_compile=True, steps_per_execution=epochs * per_epoch
    )
    network.optimizer.build(network.trainable_weights)
    start = [(v, v.numpy()) for v in (*network.variables, *network.optimizer.variables)]

    def call():
        for variable, value in start:
            variable.assign(value)
        order = np.concatenate(
            [np.random.permutation(len(x))[: per_epoch * batch_size] for _ in range(epochs)]
        )
        inputs, labels = tf.constant(x), tf.constant(y)
        rows = tf.data.Dataset.from_tensor_slices(order.reshape(-1, batch_size))
        batches = rows.map(lambda at: (tf.gather(inputs, at), tf.gather(labels, at))).prefetch(8)
        network.fit(batches, shuffle=False, verbose=0)

    return _scored(call, lambda _, rows: network(rows), x, y)


def in_pytorch(x, y, hidden, batch_size, epochs):
    try:
        import torch
    except ImportError:
        raise NotInstalled("pip install torch") from None
    torch.set_flush_denormal(True)  # As XLA does; Adam's moments would otherwise slow it.
    device, sizes = (
        "cuda" if torch.cuda.is_available() else "cpu",
        [x.shape[1], *hidden, int(y.max()) + 1],
    )
    layers = [torch.nn.Linear(*sizes[at : at + 2]) for at in range(len(sizes) - 1)]
    network = torch.nn.Sequential(
        *[part for layer in layers for part in (layer, torch.nn.ReLU())][:-1]
    ).to(device)

    def call():
        for layer in layers:
            layer.reset_parameters()
        optimizer = torch.optim.Adam(network.parameters(), fused=True)
        inputs, labels = (
            torch.from_numpy(x).to(device),
            torch.from_numpy(y.astype(np.int64)).to(device),
        )
        for _ in range(epochs):
            for rows in torch.randperm(len(x), device=device).split(batch_size):
                optimizer.zero_grad()
                logits = network(inputs.index_select(0, rows))
                torch.nn.functional.cross_entropy(logits, labels[rows]).backward()
                optimizer.step()
        return layers[0].weight.cpu()  # Waits for an accelerator.

    return _scored(
        call, lambda _, rows: network(torch.from_numpy(rows).to(device)).detach().cpu(), x, y
    )


def in_jax(x, y, hidden, batch_size, epochs, seeds=1, threads=False):
    return Run(
        by_hand.trainer(x, y, by_hand.Task(hidden, batch_size, epochs), seeds, threads),
        lambda each: np.mean(
            [by_hand.logits(layers, x[:10_000]).argmax(axis=1) == y[:10_000] for layers in each]
        ),
    )


def by_hand_sides(side):
    """The peers of a population. `side` takes `threads`."""
    return {"`vmap`": side, "`vmap` on threads": partial(side, threads=True)}


SIDES = {
    "jaxnn": in_jaxnn,
    "jaxnn estimator": in_estimator,
    "scikit-learn": in_sklearn,
    "Keras": in_keras,
    "PyTorch": in_pytorch,
    "JAX by hand": in_jax,
}
