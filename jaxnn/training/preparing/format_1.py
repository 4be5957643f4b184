"""The rules under which files of format 1 were made, as far as resuming them needs.

Such a file holds neither its held-out rows nor, in a checkpoint, its recipe and its scaling.
"""

import zlib
from dataclasses import replace

import jax
import numpy as np
import optax

from jaxnn.data import Data
from jaxnn.models import MLP, Model, Network
from jaxnn.training.networks.defaults import scales_inputs
from jaxnn.training.networks.noise_adam import noise_adam
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import Optimizer, Schedule
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.scaling.column_stats import (
    column_extremes,
    column_means,
    column_spreads,
    reciprocal,
    shares,
    with_ranges_of_flags,
)
from jaxnn.training.scaling.scaling import Scaling

SPLIT = {"stream": 0}
"""For `split_rows`."""


def has_same_rows(earlier: Problem, recipe: Recipe, rows: Data, own_held: Data | None) -> bool:
    """Whether these are the rows of `earlier`, whose fingerprint covers only a sample."""
    held = own_held
    if recipe.holdout and isinstance(recipe.holdout.rows, float):
        held = rows
    elif recipe.holdout and own_held is None and rows.weight is not None:
        held = replace(rows, weight=(rows.weight == 0).astype(np.float64))
    if _fingerprint(rows, held) != earlier.fingerprint:
        return False
    if earlier.scaling is None or not earlier.is_regression:
        return True
    # A column that the whitening dropped must still be constant.
    dropped = ~earlier.scaling.x_map.reshape(earlier.n_inputs, -1).any(axis=1)
    return (
        bool(recipe.holdout)
        or not np.ptp(rows.x[shares(rows)[0] > 0][:, dropped].astype(float), 0).any()
    )


def _fingerprint(*tables: Data | None) -> int:
    checksum = 0
    for field in jax.tree.leaves(tables):
        sample = field[:: max(len(field) // 64, 1)].astype(np.float64)
        checksum = zlib.crc32(sample.tobytes(), checksum + len(field))
    return checksum


def old_scaling(scaling: Scaling, train: Data) -> Scaling:
    """`scaling`, with plain standard scores for the inputs."""
    share, _ = shares(train)
    shift, extremes = column_means(train.x, share), column_extremes(train.x[share > 0])
    spread = with_ranges_of_flags(column_spreads(train.x, shift, share), shift, extremes)
    return replace(scaling, x_shift=shift, x_map=reciprocal(spread), bounds=None)


def old_recipe(model: Model, data: Data) -> Recipe:
    """A network's default."""
    n_rows, n_inputs = data.x.shape
    rate, epochs, least, penalty, decay = 0.02, 50, 2000, 0.0, 0.0
    if isinstance(model, MLP) and model.activation != "sigmoid":
        breadth = min(max(model.hidden, default=1) / 100, 1)
        haste = min(breadth**-0.5, 4)
        if model.output == "linear":
            rate, epochs, least, penalty = 0.005 * haste, 100, 1000, 90
        else:
            rate, least, decay = 0.008 * haste, 600, 400 * breadth * min(n_inputs / 8, 1) ** 1.5
    batch_size = n_rows if n_rows <= 64 else 32 if n_rows < 10_000 else 128
    per_epoch, least = -(-n_rows // batch_size), 2000 if n_rows <= 64 else least
    epochs = max(min(epochs, 10_000 // per_epoch), -(-least // per_epoch), 20)
    schedule = Schedule(
        optax.cosine_decay_schedule, init_value=rate, decay_steps=epochs * per_epoch, alpha=0.01
    )
    optimizer = Optimizer(optax.adam, learning_rate=schedule)
    if penalty or decay:
        penalty, decay = penalty / data.y.shape[1] / max(n_rows, 100), decay / max(n_rows, 160)
        optimizer = Optimizer(
            noise_adam, learning_rate=schedule, penalty=penalty, weight_decay=decay
        )
    return Recipe(
        optimizer,
        epochs=epochs,
        batch_size=batch_size,
        scale=isinstance(model, Network) and scales_inputs(model, data),
    )
