"""A network's default recipe, which needs no tuning on raw data."""

import math
from typing import Any, NamedTuple

import numpy as np
import optax

from jaxnn import require
from jaxnn.data import Data, as_columns
from jaxnn.models import MLP, Model, Network, gives_classes, is_modulated
from jaxnn.shapes import Matrix
from jaxnn.targets import count_outputs
from jaxnn.training.networks.averaged_adam import averaged_adam
from jaxnn.training.networks.schedules import geometric, warm_cosine
from jaxnn.training.recipe.optimizer import Optimizer, Schedule
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.validation import Validation

ONE_BATCH = 64
"""Up to this many rows, a network trains on one batch."""
_AMPLE_STEPS = 8000  # A large table gets fewer epochs.
_ENOUGH_TO_SPARE = 2000
_AMPLE_HELD_OUT = 2000  # Further rows do more good in training.


def network_recipe(
    model: Model,
    data: Data,
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    may_hold_out: bool = True,
) -> Recipe:
    """Adam for a fixed budget. Held-out rows pick the point of the run whose weights are kept.

    Whatever is left at None follows the model and the table.
    """
    # A user's own model may have too few parameters to overfit, and knows what its inputs mean.
    is_ours = isinstance(model, Network)
    n_rows = len(data.x) if data.weight is None else np.count_nonzero(data.weight)
    habits = _habits(model, data)
    is_tuned = may_hold_out and is_ours and n_rows > habits.few_rows
    held_out = min(habits.held_out, _AMPLE_HELD_OUT / n_rows) if is_tuned else 0.0
    n_held = round(held_out * n_rows)
    n_train = len(data.x) - n_held

    if batch_size is None:
        batch_size = 128 if n_train >= 10_000 else habits.batch_size if is_tuned else 32
        batch_size = n_train if len(data.x) <= ONE_BATCH else batch_size
    per_epoch = -(-n_train // require.count("batch_size", batch_size))
    if epochs is None:
        epochs = min(habits.epochs, _AMPLE_STEPS // per_epoch)
        epochs = max(epochs, -(-habits.least_steps // per_epoch), 20)
    steps = require.count("epochs", epochs) * per_epoch
    peak = habits.rate if learning_rate is None else require.number("learning_rate", learning_rate)
    end = peak / (10 if is_ours else 100)  # A resumed fit goes on at it.
    rate = Schedule(
        warm_cosine,
        peak_value=peak,
        end_value=end,
        warmup_steps=float(steps // 20),
        steps=float(steps),
    )
    if not is_ours:
        return Recipe(Optimizer(optax.adam, learning_rate=rate), None, epochs, batch_size)

    # A prior counts for less as the rows add up.
    first, last = (each / max(n_rows, 160) for each in habits.penalties)
    decay = habits.decay / max(n_rows / habits.breadth, 160)
    penalty: Any = math.sqrt(first * last)
    if penalty and is_tuned:
        penalty = Schedule(geometric, init_value=first, end_value=last, steps=float(steps))
    optimizer = Optimizer(
        averaged_adam,
        learning_rate=rate,
        penalty=penalty,
        weight_decay=decay,
        memory=300.0 if habits.decay else 100.0,
        b1=habits.momentum,
        b2=0.995,
    )
    return Recipe(
        optimizer,
        epochs=epochs,
        batch_size=batch_size,
        validation=Validation(held_out, margin=habits.doubt / n_held**0.5) if n_held else None,
        scale=scales_inputs(model, data),
    )


def scales_inputs(model: Model, data: Data) -> bool:
    """A modulated network has its published form on inputs in the unit range."""
    return not (is_modulated(model) and _in_unit_range(data.x))


class _Habits(NamedTuple):
    rate: float
    epochs: int
    least_steps: int = 2000
    batch_size: int = 32
    momentum: float = 0.9
    penalties: tuple[float, float] = (0.0, 0.0)  # As an l2, at the run's start and at its end.
    decay: float = 0.0
    breadth: float = 1.0  # This many rows weigh as one against the decay.
    held_out: float = 0.1
    few_rows: int = ONE_BATCH  # Up to this many, none is held out.
    doubt: float = 0.0  # `Validation.margin`, for one held-out row.


def _habits(model: Model, data: Data) -> _Habits:
    """Chosen by cross-validation on real and synthetic tables; docs/results.md has results."""
    if not isinstance(model, MLP) or (model.activation == "sigmoid" and gives_classes(model)):
        return _Habits(0.02, 50)  # Sigmoid units need large weights.
    n_inputs, depth = max(data.x[:1].size, 1), max(len(model.hidden), 1)
    width = max(model.hidden, default=1) / 100
    if not gives_classes(model):
        # With an input or two, the work is to bend a curve finely. That is badly conditioned, and
        # takes long steps and much momentum. With many, the danger is fitting noise. The penalty
        # rises, so that a clean function is found, and kept, before it sets in.
        fineness, room = min(2 / n_inputs, 1), np.clip((n_inputs - 2) / 8, 0, 1).item() ** 2
        return _Habits(
            rate=max(0.03 * fineness, 0.003) / (depth * max(width, 1) ** 0.5),
            epochs=200,
            least_steps=max(round(8000 * fineness), 2000),
            batch_size=64,
            momentum=1 - min(0.005 / fineness**2, 0.1),
            penalties=(0.01 * room, 30 * room),
            decay=100 * room,
            # Under the whole penalty the run ends well, and a few rows tell whether it did not.
            held_out=np.clip((110 - 70 * room) / len(data.x), 0.07 - 0.04 * room, 0.15).item(),
            doubt=1.2 * room,
            few_rows=32,  # Such long steps would follow the noise of a larger table.
        )
    # Labels are noisy from the first step, so here the penalty falls. Few inputs leave little room
    # to fit noise, and each further layer or output spreads the gradient more thinly: a strong
    # penalty could then switch every unit off.
    room = min(n_inputs / 8, 1) ** 2
    pull = room / (depth**2 * max(count_outputs(model, as_columns(data.y)) - 1, 1))
    # Part of a small table is too little evidence to beat a fair penalty on all of its rows.
    goes_by_prior = depth == 1 and n_inputs >= 4 and len(data.x) < _ENOUGH_TO_SPARE
    return _Habits(
        rate=0.016 * min(width**-0.5, 2) * min(100 / n_inputs, 1) ** 0.5 / depth,
        epochs=50,
        least_steps=2000 if len(data.x) <= ONE_BATCH else round(2000 - 1400 * room**0.5),
        penalties=(10 * pull, (2 if goes_by_prior else 0.3) * pull),
        decay=400 * room * min(width, 1) ** 0.5,
        breadth=max(n_inputs / 100, 1),  # More inputs take more rows to pin their weights down.
        held_out=0.0 if goes_by_prior else np.clip(30 / len(data.x), 0.1, 0.2).item(),
    )


def _in_unit_range(x: Matrix) -> bool:
    low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
    spans = (high - low)[high > low]
    return bool((low >= -1).all() and (high <= 1).all() and (spans < 0.1).sum() <= len(spans) / 10)
