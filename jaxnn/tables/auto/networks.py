"""auto's population: a few recipes, each fitted for every fold. docs/auto.md has the method."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxnn.data import Data
from jaxnn.models import BinnedMLP, Layer
from jaxnn.models.binned import BinnedParams, Bins
from jaxnn.population.fitting import fit_many
from jaxnn.training.networks.schedules import warm_cosine
from jaxnn.training.networks.selecting_adam import selecting_adam
from jaxnn.training.recipe.optimizer import Optimizer, Schedule
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Interrupted
from jaxnn.training.recipe.validation import Validation
from jaxnn.training.results.fit import Fit

FOLDS = 8
_HIDDEN, _BATCH, _CHECKS = (96, 96), 128, 25


class _Habit(NamedTuple):
    rate: float
    l1: float  # Over the rows, as a prior would be.
    weight_decay: float


# How many features are noise differs from table to table, so one habit keeps nearly all of them
# and the other few. Chosen on the training rows of 39 tables.
_FOR_NUMBERS = (_Habit(0.1, 0.05, 0.02), _Habit(0.3, 0.5, 0.02))
_FOR_CLASSES = (_Habit(0.1, 0.05, 0.3), _Habit(0.15, 4.0, 0.05))


def fit_networks(
    rows: Data,
    bins: Bins,
    output: str,
    base: np.ndarray,
    folds: int,
    seed: int,
    progress: bool | None,
) -> list[list[Fit]]:
    """For each habit, the fits that hold out each fold. All start at the logits `base`."""
    model = BinnedMLP(_HIDDEN, output=output, features=len(bins.source))
    habits = _FOR_NUMBERS if output == "linear" else _FOR_CLASSES
    recipes = [
        _recipe(habit, len(rows.x), Validation(1 / folds, checks=_CHECKS, seed=seed, part=part))
        for habit in habits
        for part in range(folds)
    ]
    rng = np.random.default_rng([seed, len(rows.x)])
    starts = [_start(rng, bins, base) for _ in recipes]
    try:
        runs = fit_many(model, rows, recipe=recipes, seeds=[seed], init=starts, progress=progress)
    except Interrupted:  # Some of the networks are no model.
        raise KeyboardInterrupt from None
    # The optimizer's state would make a file four times the size.
    fits = [replace(fit, outcome=fit.outcome._replace(state={})) for fit in runs[:, 0]]
    return [fits[start : start + folds] for start in range(0, len(fits), folds)]


def _recipe(habit: _Habit, n_rows: int, validation: Validation) -> Recipe:
    steps = _CHECKS * round(max(1200 * (n_rows / 3000) ** 0.5, 400, n_rows / 20) / _CHECKS)
    rate = Schedule(
        warm_cosine,
        peak_value=habit.rate,
        end_value=0.0,
        warmup_steps=steps / 20,
        steps=1.0 * steps,
    )
    optimizer = Optimizer(
        selecting_adam, learning_rate=rate, l1=habit.l1 / n_rows, weight_decay=habit.weight_decay
    )
    return Recipe(optimizer, steps=steps, batch_size=_BATCH, validation=validation)


def _start(rng: np.random.Generator, bins: Bins, base: np.ndarray) -> BinnedParams:
    fan_ins = (len(bins.source), *_HIDDEN)
    layers = [
        Layer(rng.standard_normal((units, fan_in), np.float32), rng.standard_normal(units))
        for fan_in, units in zip(fan_ins, _HIDDEN, strict=False)
    ]
    last = Layer(np.zeros((len(base), fan_ins[-1])), base)
    return BinnedParams(bins, np.ones(fan_ins[0]), (*layers, last))
