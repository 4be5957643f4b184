"""The Boolean map: how often a modulated network learns each pairing of two Boolean functions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import optax

from jaxnn.costs import SquaredError
from jaxnn.datasets import boolean_pairing
from jaxnn.models import Model
from jaxnn.population.fitting import fit_many
from jaxnn.training.recipe.optimizer import Optimizer
from jaxnn.training.recipe.recipe import Recipe

PUBLISHED_NETWORKS = 1000
PUBLISHED_EPOCHS = 75_000


def boolean_map(
    model: Model, seeds: Iterable[int], epochs: int = PUBLISHED_EPOCHS, **options: Any
) -> np.ndarray:
    """`(16, 16)`: the share of networks that end with all eight outputs on the right side of 0.5.

    Rows are the function at h = 0 and columns the one at h = 1. `options` go to `fit_many`.
    """
    pairings = [boolean_pairing(first, second) for first in range(16) for second in range(16)]
    descent = Optimizer(optax.sgd, learning_rate=0.1)
    recipe = Recipe(descent, epochs=epochs, batch_size=1, shuffle="stride")
    runs = fit_many(model, pairings, SquaredError(), recipe, seeds=seeds, **options)
    outputs = runs.predict(pairings[0].x, pairings[0].h)
    wanted = np.array([pairing.y for pairing in pairings])[:, None, :]
    correct = np.where(wanted == 1, outputs > 0.5, outputs < 0.5).all(axis=-1)
    return correct.mean(axis=1).reshape(16, 16)
