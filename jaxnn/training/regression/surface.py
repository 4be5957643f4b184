"""A regression's cost on the user's rows, and Newton steps that say how far its optimum is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxnn.models import Layer
from jaxnn.training.column_stats import EPSILON, column_means, most_rounding, usual_values
from jaxnn.training.regression.likelihood import Likelihood, Terms
from jaxnn.training.whitening import whitening


class Step(NamedTuple):
    """A Newton step, and with it a bound on what is left to gain.

    The slopes that the step predicts sum to zero against every column. If each is one that its
    row could really have, they solve the dual problem: an optimum exists, about `gain` below.
    """

    change: Layer  # The bias is that at `Surface.centre`, as everywhere in here.
    gain: float
    is_bound: bool


@dataclass(frozen=True, eq=False)
class Surface:
    """Only rows of positive weight belong in it."""

    likelihood: Likelihood
    x: np.ndarray
    targets: np.ndarray  # `(outputs, rows)`.
    share: np.ndarray  # Of the total weight.
    ridge: np.ndarray  # l2 / m, for each input.
    intercept: bool
    centre: np.ndarray  # Taken from the rows, where a large shift would round a small spread away.

    @cached_property
    def centred(self) -> np.ndarray:
        return np.subtract(self.x, self.centre, dtype=np.float64) if self.centre.any() else self.x

    @cached_property
    def usual(self) -> np.ndarray:
        return usual_values(self.x)[1]

    @cached_property
    def nearness(self) -> np.ndarray:
        return row_sizes(self.x) ** -2

    def logits(self, layer: Layer) -> np.ndarray:
        return layer.weight @ self.centred.T + layer.bias[:, None]

    def terms(self, layer: Layer) -> Terms:
        return self.likelihood(self.logits(layer), self.targets)

    def cost(self, layer: Layer) -> float:
        penalty = ((np.sqrt(self.ridge) * layer.weight) ** 2).sum() / 2
        return float(self.share @ self.terms(layer).losses + penalty)

    def step_by_sample(self, layer: Layer, terms: Terms, rank: int) -> Step | None:
        """A step for the curvature of a few rows, which understates it and so overstates the gain.

        None if there are few rows anyway, or if these lack one of the table's `rank` directions.
        """
        if (every := len(self.x) // (16 * rank + 128)) < 2:
            return None
        rows = slice(None, None, every)
        some = Terms._make(None if part is None else part[..., rows] for part in terms)
        shift, matrix = self._coordinates(some, rows)
        if matrix.shape[1] < rank:
            return None
        pulls = self.share * terms.slopes
        pull = pulls.sum(axis=1)
        gradient = pulls @ self.centred - np.outer(pull, shift - self.centre)
        step, is_plain = self._solve(layer, some, rows, shift, matrix, Layer(gradient, pull))
        return step if is_plain else None

    def step(self, layer: Layer, terms: Terms) -> Step:
        """The step in coordinates whitened for the curvature here, in which far rows are near."""
        shift, matrix = self._coordinates(terms, slice(None))
        pulls, centred = self.share * terms.slopes, self.x - shift
        gradient = Layer(pulls @ centred, pulls.sum(axis=1))
        step, _ = self._solve(layer, terms, slice(None), shift, matrix, gradient)

        # A direction that was lost to rounding leaves the predicted slopes out of balance.
        after = pulls + self.share * terms.bend(self.logits(step.change))
        penalty = self.ridge * (layer.weight + step.change.weight)
        left, sizes = np.abs(after @ self.centred + penalty), np.abs(pulls)
        allowed = 1e-3 * (sizes @ np.abs(self.centred) + np.abs(penalty))
        allowed += 1e-7 * np.hypot(self.usual, np.sqrt(self.ridge))  # Too little to gain by.
        allowed += sizes.sum() * most_rounding(self.x, self.centre)
        is_balanced = bool((left <= allowed).all())
        return step._replace(is_bound=step.is_bound and is_balanced)

    def rounding_of_cost(self, layer: Layer, terms: Terms) -> float:
        """The gain that the rounding of the logits alone would seem to offer."""
        blur = EPSILON * np.abs(layer.weight) @ np.abs(self.centred).T
        return float(self.share @ (terms.curvature * np.minimum(blur, 0.1) ** 2).sum(axis=0))

    def _coordinates(self, terms: Terms, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """A shift and a matrix that whiten `rows`, each weighted by its curvature."""
        x, weight = self.x[rows], self.share[rows] * terms.curvature.sum(axis=0)
        if self.ridge.any():  # A penalty acts even where only settled rows vary.
            weight = weight + 1e-10 * weight.sum() * self.share[rows] * self.nearness[rows]
        total = weight.sum()
        if not total > 0:
            return self.centre, np.zeros((x.shape[1], 0))
        shift = column_means(x, weight / total) if self.intercept else self.centre
        return shift, whitening(x, shift, weight / total, self.ridge / total).matrix

    def _solve(
        self,
        layer: Layer,
        terms: Terms,
        rows: slice,
        shift: np.ndarray,
        matrix: np.ndarray,
        gradient: Layer,
    ) -> tuple[Step, bool]:
        """The step, and whether the Hessian was well conditioned.

        `gradient` is that of the loss, about `shift`. `terms` are of `rows` alone.
        """
        rank = matrix.shape[1]
        design = with_intercept((self.x[rows] - shift) @ matrix, self.intercept)
        slope = (gradient.weight + self.ridge * layer.weight) @ matrix
        slope = np.column_stack([slope, gradient.bias]) if self.intercept else slope
        penalty = np.sqrt(self.ridge)[:, None] * matrix
        penalty = np.pad(np.linalg.qr(penalty, mode="r"), ((0, 0), (0, int(self.intercept))))
        curved = (design, self.share[rows], terms, penalty)
        solved = _over_hessian(-slope, *curved)
        is_plain = solved is not None
        solved = _over_root_twice(-slope, *curved) if solved is None else solved

        moves = solved @ design.T
        if terms.chances is not None:
            moves -= (terms.chances * moves).sum(axis=0)
        weight = solved[:, :rank] @ matrix.T
        bias = solved[:, rank:].sum(axis=1) - weight @ (shift - self.centre)
        # A chance that the step would more than halve may be on its way to zero.
        is_bound = bool((np.abs(moves[terms.curvature > 0]) < 0.5).all())
        return Step(Layer(weight, bias), -float(np.vdot(solved, slope)) / 2, is_bound), is_plain


def _over_hessian(
    slope: np.ndarray, design: np.ndarray, share: np.ndarray, terms: Terms, penalty: np.ndarray
) -> np.ndarray | None:
    """`slope` over the Hessian; None if that is too badly conditioned."""
    hessian = hessian_of(design, share, terms)
    for output in range(len(slope)):
        hessian[output, :, output] += penalty.T @ penalty
    hessian = hessian.reshape(slope.size, slope.size)
    try:
        pivots = np.linalg.cholesky(hessian).diagonal()
    except np.linalg.LinAlgError:
        return None
    if slope.size and pivots.min() <= 1e-5 * pivots.max():
        return None
    return np.linalg.solve(hessian, slope.ravel()).reshape(slope.shape)


def _over_root_twice(
    slope: np.ndarray, design: np.ndarray, share: np.ndarray, terms: Terms, penalty: np.ndarray
) -> np.ndarray:
    """`slope` over the Hessian, leaving out directions in which that has no curvature.

    All classes share the whitening, so a far row that is in doubt between only two of them makes
    one direction far stiffer than the rest. The Hessian's root keeps twice the digits.
    """
    root: Any = np.kron(np.eye(len(slope)), penalty)
    if terms.chances is not None:
        alike = np.tile(np.eye(design.shape[1]), len(slope))
        root = np.concatenate([root, np.sqrt(_curvature_of_all_alike(share, terms)) * alike])
    for rows in _root_rows(design, share, terms):
        root = np.linalg.qr(np.concatenate([root, rows]), mode="r")
    _, spreads, directions = np.linalg.svd(root, full_matrices=False)
    kept = spreads > 64 * EPSILON * spreads.max(initial=0)
    inverse = directions[kept].T / spreads[kept]
    return (inverse @ (slope.ravel() @ inverse)).reshape(slope.shape)


def _root_rows(design: np.ndarray, share: np.ndarray, terms: Terms) -> Iterator[np.ndarray]:
    """Pieces of a matrix A with A'A the Hessian of the loss."""
    n_outputs = len(terms.curvature)
    output, row = np.nonzero(terms.curvature)
    size = max(4 * n_outputs * design.shape[1], 2048)
    for start in range(0, len(row), size):
        k, at = output[start : start + size], row[start : start + size]
        own, variance = np.eye(n_outputs)[k], terms.curvature[k, at]
        if terms.chances is not None:
            others = terms.chances[:, at].T * (1 - own)
            own, variance = own * others.sum(axis=1, keepdims=True) - others, terms.chances[k, at]
        own *= np.sqrt(share[at] * variance)[:, None]
        yield (own[:, :, None] * design[at, None, :]).reshape(len(at), -1)


def with_intercept(columns: np.ndarray, intercept: bool) -> np.ndarray:
    return np.column_stack([columns, np.ones(len(columns))]) if intercept else columns


def hessian_of(design: np.ndarray, share: np.ndarray, terms: Terms) -> np.ndarray:
    """`(outputs, columns, outputs, columns)`."""
    n_outputs, width = len(terms.curvature), design.shape[1]
    hessian = np.zeros((n_outputs, width, n_outputs, width))
    for k in range(n_outputs):
        rows = design * np.sqrt(share * terms.curvature[k])[:, None]
        hessian[k, :, k] = rows.T @ rows
        if terms.chances is not None:
            for other in range(k):
                rows = design * np.sqrt(share * terms.chances[k] * terms.chances[other])[:, None]
                hessian[k, :, other] = hessian[other, :, k] = -rows.T @ rows
    if terms.chances is not None:
        hessian += _curvature_of_all_alike(share, terms) * np.eye(width)[None, :, None, :]
    return hessian


def _curvature_of_all_alike(share: np.ndarray, terms: Terms) -> float:
    """A softmax ignores what is added to every class. This keeps rounding from doing so."""
    return float(share @ terms.curvature.mean(axis=0) / len(terms.curvature))


def row_sizes(x: np.ndarray) -> np.ndarray:
    """How many times further out than usual each row's furthest value lies; at least 1."""
    median, usual = usual_values(x)
    return np.clip((np.abs(x - median) / usual).max(axis=1, initial=1), 1, 1e150)


def even_whitening(x: np.ndarray, weight: np.ndarray, intercept: bool) -> tuple[np.ndarray, ...]:
    """The shift and the matrix that whiten `x` with its far rows brought near."""
    share = weight / row_sizes(x) ** 2
    share /= share.sum()
    shift = column_means(x, share) if intercept else np.zeros(x.shape[1])
    return shift, whitening(x, shift, share).matrix
