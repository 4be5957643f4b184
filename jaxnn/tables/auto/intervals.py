"""Prediction intervals from out-of-fold errors, whose size may vary with the prediction."""

from dataclasses import dataclass

import numpy as np

from jaxnn.shapes import Matrix, PerRow

_MOST_GROUPS, _LEAST_IN_A_GROUP = 12, 150
_MOST_KEPT = 4001


@dataclass(frozen=True)
class Errors:
    """Targets less predictions, for each of some groups of rows with like predictions."""

    centres: np.ndarray  # Each group's median prediction,
    sizes: np.ndarray  # and its median absolute error.
    ranked: np.ndarray  # All errors over their size, in order; of very many, an even sample.

    @classmethod
    def learn(cls, predicted: PerRow, y: PerRow) -> Errors:
        errors, count = y - predicted, np.clip(len(y) // _LEAST_IN_A_GROUP, 1, _MOST_GROUPS)
        groups = np.array_split(np.argsort(predicted, kind="stable"), count)
        centres = np.array([np.median(predicted[rows]) for rows in groups])
        sizes = np.array([np.median(np.abs(errors[rows])) for rows in groups])
        sizes = np.maximum(sizes, 1e-3 * sizes.max() or 1.0)
        if count > 1 and sizes[-1] > sizes[0]:  # Errors that grow go on growing in the top group.
            slope = (sizes[-1] - sizes[0]) / (centres[-1] - centres[0] or np.inf)
            sizes = np.append(sizes, sizes[-1] + slope * (predicted.max() - centres[-1]))
            centres = np.append(centres, predicted.max())
        ranked = np.sort(errors / np.interp(predicted, centres, sizes))
        kept = np.linspace(0, len(y) - 1, min(len(y), _MOST_KEPT)).round().astype(int)
        return cls(centres, sizes, ranked[kept])

    def around(self, predicted: PerRow, confidence: float) -> Matrix:
        """`(rows, 2)`. With too few errors for so much `confidence`, the ends are infinite."""
        # A new error is as likely to fall in any of the spaces that the known ones leave.
        beyond = int((len(self.ranked) + 1) * (1 - confidence) / 2 + 1e-9)
        ends = self.ranked[[beyond - 1, -beyond]] if beyond else np.array([-np.inf, np.inf])
        return predicted[:, None] + np.interp(predicted, self.centres, self.sizes)[:, None] * ends
