"""auto's population: a few recipes, each fitted for every fold. docs/auto.md has the method."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxnn.data import Data
from jaxnn.models import BinnedMLP, Layer
from jaxnn.models.binned import BinnedParams, Bins
from jaxnn.population.fitting import fit_many
from jaxnn.shapes import Matrix, PerRow
from jaxnn.training.networks.schedules import warm_cosine
from jaxnn.training.networks.selecting_adam import selecting_adam
from jaxnn.training.recipe.optimizer import Optimizer, Schedule
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Interrupted
from jaxnn.training.recipe.validation import Validation
from jaxnn.training.results.fit import Fit

FOLDS = 8
_HIDDEN, _BATCH, _CHECKS = (96, 64), 128, 25


class Habit(NamedTuple):
    rate: float
    l1: float  # Over the rows, as a prior would be.
    weight_decay: float
    steps: int  # For 3,000 rows.
    takes_logs: bool = False  # Of the targets, if all are positive.


def habits_for(output: str) -> tuple[Habit, Habit]:
    """How many features are noise differs by table, so one keeps nearly all and the other few."""
    if output == "linear":
        return Habit(0.1, 0.05, 0.02, 1100), Habit(0.3, 0.5, 0.02, 1100, takes_logs=True)
    return Habit(0.1, 0.05, 0.3, 900), Habit(0.15, 4.0, 0.05, 900)


@dataclass(frozen=True)
class Networks:
    """What all of a table's networks have in common. They start at the logits `base`."""

    x: Matrix
    bins: Bins
    output: str
    base: np.ndarray
    folds: int
    seed: int
    progress: bool | None

    def fitted(self, habit: Habit, y: PerRow, rng: np.random.Generator) -> list[Fit]:
        """One for each fold, which it holds out."""
        held_out = Validation(1 / self.folds, checks=_CHECKS, seed=self.seed)
        try:
            runs = fit_many(
                BinnedMLP(_HIDDEN, output=self.output, features=len(self.bins.source)),
                Data(self.x, y),
                recipe=[
                    _recipe(habit, len(y), replace(held_out, part=at)) for at in range(self.folds)
                ],
                seeds=[self.seed],
                init=[_start(rng, self.bins, self.base) for _ in range(self.folds)],
                progress=self.progress,
            )
        except Interrupted:  # Some of the networks are no model.
            raise KeyboardInterrupt from None
        # The optimizer's state would make a file four times the size.
        return [replace(fit, outcome=fit.outcome._replace(state={})) for fit in runs[:, 0]]


def _recipe(habit: Habit, n_rows: int, validation: Validation) -> Recipe:
    steps = _CHECKS * round(max(habit.steps * (n_rows / 3000) ** 0.5, 400, n_rows / 20) / _CHECKS)
    rate = Schedule(
        warm_cosine,
        peak_value=habit.rate,
        end_value=0.0,
        warmup_steps=steps / 20,
        steps=1.0 * steps,
    )
    optimizer = Optimizer(
        selecting_adam,
        learning_rate=rate,
        l1=habit.l1 / n_rows,
        weight_decay=habit.weight_decay,
        memory=steps / 10,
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
