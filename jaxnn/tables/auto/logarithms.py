"""Positive targets on a log scale, where effects that multiply, as on a price, add up."""

from dataclasses import dataclass, replace

import numpy as np

from jaxnn.shapes import PerRow


@dataclass(frozen=True)
class LogScale:
    shift: float
    scale: float
    most: float  # Of a logarithm. An exponential must not run away with a strange row.

    @classmethod
    def learn(cls, y: PerRow) -> LogScale | None:
        if y.min() <= 0:
            return None
        logs = np.log(y)
        return cls(float(logs.mean()), float(logs.std()) or 1.0, float(logs.max()) + 1)

    def scores(self, y: PerRow) -> PerRow:
        return (np.log(y) - self.shift) / self.scale

    def targets(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(self.shift + self.scale * scores, self.most))

    def unbiased(self, scores: np.ndarray, y: PerRow) -> LogScale:
        """So that `targets` gives means, and not the medians that the logarithms lead to."""
        return replace(
            self, shift=self.shift + float(np.log(y.mean() / self.targets(scores).mean()))
        )
