"""Paired MNIST (Finnis and Neal, 2016): true labels at h = 0, and neighbours swapped at h = 1.

An image counts only if it is right at both levels. The settings were chosen on the last 5,000
training images, which are never trained on; the test images are scored once, at the end.

    python examples/paired_mnist.py FOLDER_WITH_THE_FOUR_IDX_FILES [uesmann blending hinput]
"""

import sys
import time
from pathlib import Path

import numpy as np
import optax

import jaxnn as jn

HIDDEN = (200, 100)
EPOCHS, BATCH_SIZE = 20, 256
HELD_OUT = 5000


def read(folder, part):
    images = jn.io.read_idx(folder / f"{part}-images-idx3-ubyte.gz")
    return images, jn.io.read_idx(folder / f"{part}-labels-idx1-ubyte.gz")


def paired(images, labels):
    return jn.datasets.pair(images.reshape(-1, 784) / np.float32(255), labels, labels ^ 1)


def error(fit, data):
    right = fit.predict(data.x, data.h).argmax(axis=1) == data.y
    return 1 - right.reshape(-1, 2).all(axis=1).mean()


def train(kind, data):
    # Blending has two networks, so each gets half of the hidden units.
    hidden = tuple(units // 2 for units in HIDDEN) if kind is jn.OutputBlending else HIDDEN
    steps = EPOCHS * -(-len(data.x) // BATCH_SIZE)
    rate = jn.Schedule(optax.cosine_decay_schedule, init_value=0.005, decay_steps=steps)
    optimizer = jn.Optimizer(optax.adam, learning_rate=rate)
    recipe = jn.Recipe(optimizer, steps=steps, batch_size=BATCH_SIZE, shuffle="stride")
    return jn.fit(kind(hidden, activation="relu", output="softmax"), data, recipe=recipe)


def main(folder, *names):
    images, labels = read(Path(folder), "train")
    training = paired(images[:-HELD_OUT], labels[:-HELD_OUT])
    validation = paired(images[-HELD_OUT:], labels[-HELD_OUT:])
    test = paired(*read(Path(folder), "t10k"))
    for name in names or jn.models.MODULATED:
        started = time.perf_counter()
        fit = train(jn.models.MODULATED[name], training)
        print(
            f"{name:<9} validation error {error(fit, validation):.2%}, "
            f"test error {error(fit, test):.2%}, {time.perf_counter() - started:.0f} s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
