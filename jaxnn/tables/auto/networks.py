"""auto's population: a few recipes, each fitted for every fold. docs/auto.md has the method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxnn.data import Data
from jaxnn.models import BinnedMLP, Layer
from jaxnn.models.binned import BinnedParams, Bins
from jaxnn.population.fitting import fit_many
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables.auto.logarithms import Lesson, of_classes, of_logarithms, of_the_mean
from jaxnn.training.networks.schedules import warm_cosine
from jaxnn.training.networks.selecting_adam import selecting_adam
from jaxnn.training.recipe.optimizer import Optimizer, Schedule
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Interrupted
from jaxnn.training.recipe.validation import Validation
from jaxnn.training.results.fit import Fit

FOLDS = 8
_BATCH, _CHECKS = 128, 25


class Habit(NamedTuple):
    rate: float
    l1: float  # Over the rows, as a prior would be.
    weight_decay: float
    lesson: Callable[[PerRow, PerRow], Lesson] = of_classes


class Plan(NamedTuple):
    """How many features are noise differs by table, so one habit keeps nearly all and one few.

    The two have one shape, and so share a program.
    """

    ramps: int  # The most for a number.
    hidden: tuple[int, ...]
    steps: int  # For 3,000 rows.
    habits: tuple[Habit, Habit]


# Classes often turn on a sharp threshold, which needs fine ramps. An interaction such as a
# checkerboard shows only after a long stall, so no fit stops early, and more decay hides it.
_FOR_CLASSES = Plan(32, (48, 32), 900, (Habit(0.12, 0.05, 0.1), Habit(0.15, 4.0, 0.05)))
_FOR_NUMBERS = Plan(
    16, (64, 48), 1100, (Habit(0.1, 0.05, 0.02, of_the_mean), Habit(0.3, 0.5, 0.02, of_logarithms))
)


def plan_for(output: str) -> Plan:
    return _FOR_NUMBERS if output == "linear" else _FOR_CLASSES


@dataclass(frozen=True)
class Networks:
    """What all of a table's networks have in common. They start at the logits `base`."""

    plan: Plan
    x: Matrix
    bins: Bins
    output: str
    base: np.ndarray
    folds: int
    seed: int
    progress: bool | None

    def fitted(self, habit: Habit, lesson: Lesson, rng: np.random.Generator) -> list[Fit]:
        """One for each fold, which it holds out."""
        try:
            runs = fit_many(
                BinnedMLP(self.plan.hidden, output=self.output, features=len(self.bins.source)),
                Data(self.x, lesson.targets),
                cost=lesson.cost,
                recipe=[self._recipe(habit, at) for at in range(self.folds)],
                seeds=[self.seed],
                init=[self._start(rng) for _ in range(self.folds)],
                progress=self.progress,
            )
        except Interrupted:  # Some of the networks are no model.
            raise KeyboardInterrupt from None
        # The optimizer's state would make a file four times the size.
        return [replace(fit, outcome=fit.outcome._replace(state={})) for fit in runs[:, 0]]

    def _recipe(self, habit: Habit, fold: int) -> Recipe:
        n_rows = len(self.x)
        wanted = max(self.plan.steps * (n_rows / 3000) ** 0.5, 400, n_rows / 20)
        steps = _CHECKS * round(wanted / _CHECKS)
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
        held_out = Validation(1 / self.folds, checks=_CHECKS, seed=self.seed, part=fold)
        return Recipe(optimizer, steps=steps, batch_size=_BATCH, validation=held_out)

    def _start(self, rng: np.random.Generator) -> BinnedParams:
        fan_ins = (len(self.bins.source), *self.plan.hidden)
        layers = [
            Layer(rng.standard_normal((units, fan_in), np.float32), rng.standard_normal(units))
            for fan_in, units in pairwise(fan_ins)
        ]
        last = Layer(np.zeros((len(self.base), fan_ins[-1])), self.base)
        return BinnedParams(self.bins, np.ones(fan_ins[0]), (*layers, last))
