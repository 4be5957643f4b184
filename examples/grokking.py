"""Grokking: a network learns 70% of an addition table by heart, and much later finds the rule.

python examples/grokking.py [FOLDER_FOR_THE_FIGURE]
"""

import sys
from pathlib import Path

import numpy as np
import optax

import jaxnn as jn
from jaxnn import plot

MODULUS = 23
pairs = np.random.default_rng(0).permutation(np.indices((MODULUS, MODULUS)).reshape(2, -1).T)
table = jn.Data(np.eye(MODULUS)[pairs], pairs.sum(axis=1) % MODULUS)
train, test = table.take(slice(370)), table.take(slice(370, None))

watch = {
    "training accuracy": jn.Watch("accuracy", every=10),
    "test accuracy": jn.Watch("accuracy", test, every=10),
    "norm of the weights": jn.Watch(lambda params, model, data: optax.tree.norm(params), every=10),
}
adamw = jn.Optimizer(optax.adamw, learning_rate=0.003, weight_decay=1.0, b2=0.98)
net, recipe = jn.MLP((128,), output="softmax"), jn.Recipe(adamw, steps=20_000)
runs = jn.fit_many(net, train, recipe=recipe, seeds=range(8), watch=watch)

for name in ("training accuracy", "test accuracy"):
    steps, passed = runs.watched[name].steps, runs.watched[name].values >= 0.95
    print(f"{name} reaches 95% at steps", [int(steps[own][0]) for own in passed if own.any()])
figure = plot.watched(runs, list(watch)[:2], "norm of the weights", log_steps=True)
figure.savefig(Path(*sys.argv[1:], "grokking.png"))
