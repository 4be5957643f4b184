"""The loop that a JAX user would write: `jit` of `vmap` over seeds of `scan` over shuffled batches.

It logs nothing, tests no stop rule and drops a short last batch, all of which spares it work.
"""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np


class Task(NamedTuple):
    hidden: tuple
    batch_size: int
    epochs: int
    classic: bool = False  # Sigmoids, squared error and SGD; or else ReLU, softmax and Adam.


def logits(layers, x, classic=False):
    import jax

    for weight, bias in layers[:-1]:
        x = (jax.nn.sigmoid if classic else jax.nn.relu)(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def trainer(x, y, task, seeds, threads=False):
    """A function that trains a network for each seed, and gives the list of their layers."""
    import jax

    jax.config.update("jax_enable_x64", x.dtype == np.float64)
    train = _one_network(x.shape[1], y.shape[1] if task.classic else int(y.max()) + 1, task)
    if seeds == 1:
        alone = jax.jit(train)
        return lambda: [jax.block_until_ready(alone(0, x, y))]
    together = jax.jit(jax.vmap(train, (0, None, None)))

    def call():
        done = _in_shares(lambda part: together(part, x, y), seeds, threads)
        return [
            [(weight[at], bias[at]) for weight, bias in layers]
            for layers in done
            for at in range(len(layers[0][0]))
        ]

    return call


def boolean_map(x, h, targets, epochs, threads=False):
    """A function that trains a 2-2-1 UESMANN for each row of `targets`, and gives the outputs."""
    import jax
    import optax

    def outputs(layers, x, h):
        for weight, bias in layers:
            x = jax.nn.sigmoid((1 + h) * (x @ weight) + bias)
        return x[0]

    def cost(layers, x, h, y):
        return optax.l2_loss(outputs(layers, x, h), y)

    def train(seed, y):
        def step(layers, row):
            slopes = jax.grad(cost)(layers, *row)
            return jax.tree.map(lambda own, slope: own - 0.1 * slope, layers, slopes), None

        def epoch(layers, key):
            pairs = jax.random.permutation(key, np.arange(len(x)).reshape(-1, 2)).ravel()
            return jax.lax.scan(step, layers, [jax.numpy.take(own, pairs, 0) for own in (x, h, y)])

        order, *keys = jax.random.split(jax.random.key(seed), 3)
        layers = [_layer(key, 2, units) for key, units in zip(keys, (2, 1), strict=True)]
        layers = jax.lax.scan(epoch, layers, jax.random.split(order, epochs))[0]
        return jax.vmap(outputs, (None, 0, 0))(layers, x, h)

    together = jax.jit(jax.vmap(train))
    return lambda: np.concatenate(
        _in_shares(lambda part: together(part, targets[part]), len(targets), threads)
    )


def _in_shares(work, seeds, threads):
    """`work` on all the seeds, or on a share of them for each core."""
    import jax

    parts = np.array_split(np.arange(seeds), len(os.sched_getaffinity(0)) if threads else 1)
    with ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(lambda part: jax.device_get(work(part)), parts))


def _layer(key, fan_in, units):
    import jax

    both = jax.random.uniform(key, (fan_in + 1, units), minval=-1) / fan_in**0.5
    return both[1:], both[0]


def _one_network(n_inputs, n_outputs, task):
    import jax
    import optax

    optimizer = optax.sgd(0.1) if task.classic else optax.adam(0.001)
    shapes = list(itertools.pairwise((n_inputs, *task.hidden, n_outputs)))

    def cost(layers, x, y):
        z = logits(layers, x, task.classic)
        if task.classic:
            return optax.l2_loss(jax.nn.sigmoid(z), y).sum(axis=1).mean()
        return optax.softmax_cross_entropy_with_integer_labels(z, y).mean()

    def train(seed, x, y):
        def step(state, rows):
            layers, moments = state
            updates, moments = optimizer.update(jax.grad(cost)(layers, x[rows], y[rows]), moments)
            return (optax.apply_updates(layers, updates), moments), None

        def epoch(state, key):
            order = jax.random.permutation(key, len(x))[: len(x) - len(x) % task.batch_size]
            return jax.lax.scan(step, state, order.reshape(-1, task.batch_size))

        order, *keys = jax.random.split(jax.random.key(seed), 1 + len(shapes))
        layers = [_layer(key, *shape) for key, shape in zip(keys, shapes, strict=True)]
        start = (layers, optimizer.init(layers))
        return jax.lax.scan(epoch, start, jax.random.split(order, task.epochs))[0][0]

    return train
