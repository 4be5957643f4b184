"""Recipes that need no tuning on raw data."""

import numpy as np
import optax

from jaxnn.data import Data, checked
from jaxnn.models import Linear, Model, Network, is_modulated
from jaxnn.training.newton import DENSE_LIMIT, newton
from jaxnn.training.optimizer import Optimizer, Schedule
from jaxnn.training.recipe import Recipe
from jaxnn.training.stopping import GradientNorm
from jaxnn.training.targets import count_outputs


def default_recipe(model: Model, data: Data) -> Recipe:
    """The recipe that `fit` uses when it is given none, as a value to inspect or alter."""
    return recipe_for(model, checked(data))


def recipe_for(model: Model, data: Data) -> Recipe:
    """`default_recipe`, for data that is already checked."""
    if not isinstance(model, Linear):
        return _annealed_adam(model, data.x)
    n_params = (data.x.shape[1] + 1) * count_outputs(model, data.y)
    # L-BFGS gains digits slowly, where Newton's method doubles them.
    tolerance = 1e-10 if n_params <= DENSE_LIMIT else 1e-7
    return Recipe(Optimizer(newton), steps=10_000, stop=GradientNorm(tolerance), scale=True)


def _annealed_adam(model: Model, x: np.ndarray) -> Recipe:
    """A fixed budget with a rate that decays to zero, so no rows are spent on validation."""
    n_rows = len(x)
    batch_size = min(n_rows, 32 if n_rows < 4000 else 128)
    per_epoch = -(-n_rows // batch_size)
    epochs = max(-(-2000 // per_epoch), 20)
    rate = Schedule(
        optax.cosine_decay_schedule, init_value=0.01, decay_steps=float(epochs * per_epoch)
    )
    # A user's own model knows what its inputs mean. A modulated one has its published form on
    # inputs in the unit range.
    scale = isinstance(model, Network) and not (is_modulated(model) and _in_unit_range(x))
    optimizer = Optimizer(optax.adam, learning_rate=rate)
    return Recipe(optimizer, epochs=epochs, batch_size=batch_size, scale=scale)


def _in_unit_range(x: np.ndarray) -> bool:
    low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
    spans = (high - low)[high > low]
    return bool((low >= -1).all() and (high <= 1).all() and (spans < 0.1).sum() <= len(spans) / 10)
