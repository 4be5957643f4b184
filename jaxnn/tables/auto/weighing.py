"""Weighs several models by their outputs for rows that they were not trained on."""

from collections.abc import Sequence

import numpy as np

from jaxnn.shapes import PerRow
from jaxnn.training.regression import likelihood
from jaxnn.training.results.fit import Fit

_PRIOR = 2.0  # Draws the weights together, by as much as a few rows would.
_INSISTS = 1e3


def luck_of(fits: Sequence[Fit]) -> float:
    """How much too good their held-out cost looks, since each was kept where that was lowest.

    Without luck, each would have been kept at the check that is best for the other folds.
    On larger tables it counts for less, as their average gains more than each one's cost shows.
    """
    costs = np.array([fit.history.validation_cost for fit in fits], float)
    picks = (costs.sum(axis=0) - costs).argmin(axis=1)
    luck = np.mean(costs[np.arange(len(costs)), picks] - costs.min(axis=1))
    return float(luck / (1 + (fits[0].problem.n_rows or 0) / 1000))


def for_errors(errors: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """Weights that total 1, for the least squared error. `errors` is `(models, rows)`."""
    from scipy.optimize import nnls

    (count, n_rows), sizes = errors.shape, np.linalg.norm(errors, axis=1)
    least = max(sizes.min(), 1e-6 * sizes.max()) or 1.0
    prior = np.eye(count) * (2 * _PRIOR / n_rows) ** 0.5
    # Half the sum of squares of these rows, the last of which insists on the total, plus the luck.
    rows = np.vstack([errors.T / least, prior, np.full(count, _INSISTS)])
    root = np.asarray(np.linalg.qr(rows, mode="r"))
    weights = nnls(root, np.linalg.solve(root.T, _INSISTS**2 - luck * n_rows / least**2))[0]
    return weights / weights.sum()


def for_classes(logits: np.ndarray, base: np.ndarray, y: PerRow, luck: np.ndarray) -> np.ndarray:
    """For the least log loss of `base` plus the weighted `logits`, `(models, rows, outputs)`.

    Their total is free, and so calibrates the probabilities.
    """
    from scipy.optimize import minimize

    count, _, n_outputs = logits.shape
    targets, logits = likelihood.per_output(y[:, None], n_outputs), logits.transpose(0, 2, 1).copy()
    terms_of = likelihood.bernoulli if n_outputs == 1 else likelihood.categorical

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        terms = terms_of(base[:, None] + np.tensordot(weights, logits, 1), targets)
        apart = weights - 1 / count
        slopes = np.tensordot(logits, terms.slopes, 2)
        loss = terms.losses.sum() + len(y) * luck @ weights + _PRIOR * apart @ apart
        return loss, slopes + len(y) * luck + 2 * _PRIOR * apart

    return minimize(cost, np.full(count, 1 / count), jac=True, bounds=[(0, None)] * count).x
