"""On an accelerator: float32 accuracy, block widths, the Boolean map, and MLPs beside PyTorch.

XLA_PYTHON_CLIENT_PREALLOCATE=false python -m benchmarks.gpu
"""

import time
from dataclasses import replace

import jax
import optax

import jaxnn as jn
from benchmarks import datasets, jobs, networks, publish
from jaxnn.population import planning
from jaxnn.population.boolean_map import boolean_map


def accuracy():
    x, y = datasets.mnist("t10k")
    model, recipe = (
        jn.MLP((128,), "tanh", "softmax"),
        jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=0.1), steps=20),
    )
    single, double = (
        jn.fit(model, jn.Data(x, y), recipe=replace(recipe, dtype=d))
        for d in ("float32", "float64")
    )
    exact = double.logits(x)
    print(f"float32 logits are within {abs(single.logits(x) - exact).max():.1e} of float64's")


def timed_map(epochs):
    started = time.perf_counter()
    shares = boolean_map(jn.UESMANN((2,)), range(1000), epochs)
    return time.perf_counter() - started, shares


def the_map():
    default = planning._WIDEST_ON_ACCELERATOR
    for width in (1 << 14, 1 << 16, default):
        planning._WIDEST_ON_ACCELERATOR = width
        _, short, long = (timed_map(epochs)[0] for epochs in (10, 10, 2010))
        per_step = (long - short) / (256_000 * 16_000)
        print(f"blocks of up to {width:,}: {per_step * 1e9:.3f} ns per network-step")
    seconds, shares = timed_map(75_000)
    print(f"the full map: {seconds:.1f} s; XOR to AND {shares[6, 1]}, AND to XOR {shares[1, 6]}")


def mlps():
    sides = {name: networks.SIDES[name] for name in ("jaxnn", "PyTorch")}
    for hidden, batch_size, epochs in (((128,), 128, 3), ((2048, 2048), 1024, 10)):
        job = jobs.mlp_job(
            f"{hidden}, batch {batch_size}, {epochs} epochs",
            datasets.mnist,
            hidden,
            batch_size,
            epochs,
            sides=sides,
        )
        print(publish.Row(job, {side: job.time(side) for side in sides}).describe())


if __name__ == "__main__":
    print(jax.devices()[0].device_kind, "with JAX", jax.__version__)
    accuracy()
    mlps()
    the_map()
