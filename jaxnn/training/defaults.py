"""Recipes that need no tuning on raw data."""

from typing import NamedTuple

import numpy as np
import optax

from jaxnn import checks
from jaxnn.data import Data, checked
from jaxnn.models import MLP, Linear, Model, Network, is_modulated
from jaxnn.training.newton import DENSE_LIMIT, newton
from jaxnn.training.noise_adam import noise_adam
from jaxnn.training.optimizer import Optimizer, Schedule
from jaxnn.training.recipe import Recipe
from jaxnn.training.stopping import GradientNorm
from jaxnn.training.targets import count_outputs, starting_curvature
from jaxnn.training.whitening import SMALL_TABLE

ONE_BATCH = 64
"""A network trains on the full batch up to this many rows."""
_AMPLE_STEPS = 10_000  # A large table gets fewer epochs.


def default_recipe(model: Model, data: Data) -> Recipe:
    """The recipe that `fit` uses when it is given none, as a value to inspect or alter."""
    return recipe_for(model, checked(data))


def recipe_for(model: Model, data: Data) -> Recipe:
    """`default_recipe`, for data that is already checked."""
    if not isinstance(model, Linear):
        return network_recipe(model, data)
    n_outputs = count_outputs(model, data.y)
    n_params = (data.x.shape[1] + 1) * n_outputs
    # L-BFGS gains digits slowly, where Newton's method doubles them.
    tolerance = 1e-10 if n_params <= DENSE_LIMIT else 1e-7
    optimizer = Optimizer(newton, curvature=starting_curvature(model, n_outputs))
    # One step solves least squares. A second refines it to the last digits, where that is cheap.
    stop = GradientNorm(tolerance, after=2 if data.x.size < SMALL_TABLE else 0)
    return Recipe(optimizer, steps=10_000, stop=stop, scale=True)


def network_recipe(
    model: Model,
    data: Data,
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
) -> Recipe:
    """Adam for a fixed budget, at a rate that decays, so no rows are spent on validation.

    Whatever is left at None follows the model and the number of rows.
    """
    n_rows, habits = len(data.x), _habits(model, data.x[:1].size)
    if batch_size is None:
        batch_size = n_rows if n_rows <= ONE_BATCH else 32 if n_rows < 10_000 else 128
    per_epoch = -(-n_rows // checks.count("batch_size", batch_size))
    if epochs is None:
        least = max(habits.least_steps, 2000 * (n_rows <= ONE_BATCH))
        epochs = max(min(habits.epochs, _AMPLE_STEPS // per_epoch), -(-least // per_epoch), 20)
    if learning_rate is None:
        learning_rate = habits.rate
    rate = Schedule(
        optax.cosine_decay_schedule,
        init_value=checks.number("learning_rate", learning_rate),
        decay_steps=checks.count("epochs", epochs) * per_epoch,
        alpha=0.01,  # The rate ends at this share, and a resumed fit goes on at it.
    )
    optimizer = Optimizer(optax.adam, learning_rate=rate)
    if habits.penalty or habits.decay:
        # Both count for less as the rows add up. A squared error is a sum over the outputs.
        penalty = habits.penalty / data.y[:1].size / max(n_rows, 100)
        decay = habits.decay / max(n_rows, 160)
        optimizer = Optimizer(noise_adam, learning_rate=rate, penalty=penalty, weight_decay=decay)
    # A user's own model knows what its inputs mean. A modulated one has its published form on
    # inputs in the unit range.
    scale = isinstance(model, Network) and not (is_modulated(model) and _in_unit_range(data.x))
    return Recipe(optimizer, epochs=epochs, batch_size=batch_size, scale=scale)


class _Habits(NamedTuple):
    rate: float
    epochs: int
    least_steps: int
    penalty: float = 0
    decay: float = 0


def _habits(model: Model, n_inputs: int) -> _Habits:
    """Chosen on 18 real and synthetic tables; docs/estimators.md gives the results."""
    if not isinstance(model, MLP) or model.activation == "sigmoid":
        return _Habits(0.02, 50, 2000)  # Sigmoid units need large weights.
    # Each weight of a narrow network has further to go, and must be allowed to get there.
    breadth = min(max(model.hidden, default=1) / 100, 1)
    haste = min(breadth**-0.5, 4)
    if model.output == "linear":
        return _Habits(0.005 * haste, 100, 1000, penalty=90)
    # Few inputs leave little room to fit noise, and their boundaries need to bend.
    return _Habits(0.008 * haste, 50, 600, decay=400 * breadth * min(n_inputs / 8, 1) ** 1.5)


def _in_unit_range(x: np.ndarray) -> bool:
    low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
    spans = (high - low)[high > low]
    return bool((low >= -1).all() and (high <= 1).all() and (spans < 0.1).sum() <= len(spans) / 10)
