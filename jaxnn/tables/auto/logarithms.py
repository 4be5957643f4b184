"""Amounts on a log scale, where effects that multiply, as on a price, add up."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxnn.costs import Cost
from jaxnn.costs.positive import StandardPoisson
from jaxnn.shapes import PerRow

_LEAST_SPREAD = 0.01  # Over less, a logarithm is a straight line, and would only lose digits.


@dataclass(frozen=True)
class LogScale:
    """How a network's outputs, which are logarithms in standard units, turn into amounts."""

    shift: float
    scale: float
    most: float  # Of a logarithm. An exponential must not run away with a strange row.

    def targets(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(self.shift + self.scale * scores, self.most))

    def unbiased(self, scores: np.ndarray, y: PerRow) -> LogScale:
        """So that `targets` gives means, and not the medians that the logarithms lead to."""
        return replace(
            self, shift=self.shift + float(np.log(y.mean() / self.targets(scores).mean()))
        )


class Lesson(NamedTuple):
    """What networks are fitted to."""

    targets: PerRow
    cost: Cost | None = None
    log: LogScale | None = None


def of_logarithms(y: PerRow, standard: PerRow) -> Lesson:
    """Least squares on log y, in which each row's relative error counts alike.

    Targets that have no logarithm are learned as they are, in their `standard` scores.
    """
    if y.min() <= 0:
        return Lesson(standard, StandardPoisson())
    logs = np.log(y)
    log = LogScale(float(logs.mean()), float(logs.std()) or 1.0, float(logs.max()) + 1)
    return Lesson((logs - log.shift) / log.scale, StandardPoisson(), log)


def of_the_mean(y: PerRow, standard: PerRow) -> Lesson:
    """Poisson's cost, which takes zeros, and in which large amounts count for more."""
    shares = y / y.mean() if y.min() >= 0 and y.any() else np.ones(len(y))
    if (spread := float(np.log1p(shares.var()) ** 0.5)) < _LEAST_SPREAD:  # Of a log-normal's log.
        return Lesson(standard, StandardPoisson())
    log = LogScale(float(np.log(y.mean())), spread, float(np.log(y.max())) + 1)
    return Lesson((shares - 1) / spread, StandardPoisson(spread), log)


def of_classes(y: PerRow, standard: PerRow) -> Lesson:
    return Lesson(y)
