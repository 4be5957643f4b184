"""Weighs several models by their outputs for rows that they were not trained on."""

import numpy as np

from jaxnn.shapes import PerRow
from jaxnn.training.regression import likelihood

_PRIOR = 2.0  # Draws the weights together, by as much as a few rows would.


def for_errors(errors: np.ndarray) -> np.ndarray:
    """Weights that total 1, for the least squared error. `errors` is `(models, rows)`."""
    from scipy.optimize import nnls

    count, sizes = len(errors), np.linalg.norm(errors, axis=1)
    least = max(sizes.min(), 1e-8 * sizes.max()) or 1.0
    prior = np.eye(count) * (2 * _PRIOR / errors.shape[1]) ** 0.5
    # The last row asks for a total of 1. Missing it scales all the weights alike.
    rows = np.vstack([np.linalg.qr(errors.T / least, mode="r"), prior, np.ones(count)])
    weights = nnls(rows, np.arange(len(rows)) == len(rows) - 1)[0]
    return weights / weights.sum()


def for_classes(logits: np.ndarray, base: np.ndarray, y: PerRow) -> np.ndarray:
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
        return terms.losses.sum() + _PRIOR * apart @ apart, slopes + 2 * _PRIOR * apart

    return minimize(cost, np.full(count, 1 / count), jac=True, bounds=[(0, None)] * count).x
