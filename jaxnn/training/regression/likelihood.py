"""A regression's loss row by row, with the derivatives that Newton's method needs.

Arrays are `(outputs, rows)`, so that sums over the outputs run along whole rows of memory.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from jaxnn.costs import (
    Cost,
    CrossEntropy,
    Gamma,
    Poisson,
    as_cost,
    is_least_squares,
    sees_parameters,
)
from jaxnn.models import gives_classes, has_own_equation, output_kind
from jaxnn.ownership import overrides
from jaxnn.training.problem import Problem
from jaxnn.training.regression.derivatives import row_derivatives


class Terms(NamedTuple):
    """A row's Hessian is diag(`curvature`), less p p' off the diagonal if there are `chances` p."""

    losses: np.ndarray  # `(rows,)`.
    slopes: np.ndarray
    curvature: np.ndarray
    chances: np.ndarray | None = None

    def bend(self, moves: np.ndarray) -> np.ndarray:
        """The change in the slopes when the logits change by `moves`."""
        if self.chances is None:
            return self.curvature * moves
        # From the likeliest class, whose own term would otherwise be lost to cancellation.
        moves = moves - np.take_along_axis(moves, self.chances.argmax(axis=0)[None], axis=0)
        return self.chances * (moves - (self.chances * moves).sum(axis=0))


Likelihood = Callable[[np.ndarray, np.ndarray], Terms]
"""A function of the logits and the targets."""


def likelihood_of(problem: Problem) -> Likelihood | None:
    """None if the cost cannot be taken apart into a convex loss for each row and output."""
    cost, kind = as_cost(problem.cost), output_kind(problem.model, problem.n_outputs)
    has_spare = problem.rows.data.y.shape[1] != problem.n_outputs and not gives_classes(
        problem.model
    )
    if sees_parameters(cost) or has_own_equation(problem.model) or has_spare:
        return None
    if gives_classes(problem.model):
        if overrides(cost, "loss") or not isinstance(cost, CrossEntropy):
            return None
        return bernoulli if kind == "sigmoid" else categorical
    if kind == "linear" and is_least_squares(cost):
        return gaussian
    if kind == "exp" and not isinstance(cost, Poisson | Gamma):
        return None
    return _by_autodiff(cost, kind, problem.n_outputs)


def per_output(y: np.ndarray, n_outputs: int) -> np.ndarray:
    """Targets `(outputs, rows)`, from labels or from a column per output."""
    if y.shape[1] == n_outputs:
        return np.ascontiguousarray(y.T, np.float64)
    return (np.arange(n_outputs)[:, None] == y.T).astype(np.float64)


def gaussian(logits: np.ndarray, targets: np.ndarray) -> Terms:
    errors = logits - targets
    return Terms(0.5 * (errors**2).sum(axis=0), errors, np.ones_like(errors))


def bernoulli(logits: np.ndarray, targets: np.ndarray) -> Terms:
    # Both chances come from the exponential, since 1 - p would round a small one to zero.
    small = np.exp(-np.abs(logits))
    likelier = 1 / (1 + small)
    rarer, is_positive = small * likelier, logits > 0
    slopes = np.where(is_positive, (1 - targets) - rarer, rarer - targets)
    losses = np.log1p(small) + logits * (is_positive - targets)
    return Terms(losses.sum(axis=0), slopes, rarer * likelier)


def categorical(logits: np.ndarray, targets: np.ndarray) -> Terms:
    is_top = np.arange(len(logits))[:, None] == logits.argmax(axis=0)
    below_top = logits - logits.max(axis=0)
    odds = np.exp(below_top)
    others = np.where(is_top, 0, odds).sum(axis=0)
    chances = odds / (1 + others)
    against = np.where(is_top, others / (1 + others), 1 - chances)
    total = targets.sum(axis=0)
    slopes = chances * (total - targets) - targets * against
    losses = total * np.log1p(others) - (targets * np.where(targets > 0, below_top, 0)).sum(axis=0)
    return Terms(losses, slopes, chances * against, chances)


def _by_autodiff(cost: Cost, output: str, n_outputs: int) -> Likelihood:
    made = cache(lambda: row_derivatives(cost, output, n_outputs, n_outputs, full=False))

    def terms(logits: np.ndarray, targets: np.ndarray) -> Terms:
        losses, slopes, curvature = made()(logits.T, targets.T)
        return Terms(losses, slopes.T, np.maximum(curvature.T, 0))

    return terms
