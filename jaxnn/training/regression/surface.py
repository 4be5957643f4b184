"""A regression's cost on the user's rows, and Newton steps that say how far its optimum is."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxnn.models import Layer
from jaxnn.runtime.memory import for_each_chunk
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.sparse import is_sparse
from jaxnn.training.regression.hessian import (
    cholesky_pivots,
    full_hessian,
    over_hessian,
    with_intercept,
)
from jaxnn.training.regression.likelihood import Likelihood, Terms
from jaxnn.training.regression.whitening import whitening
from jaxnn.training.scaling.column_stats import EPSILON, column_means, rounding, usual_values
from jaxnn.training.scaling.scaling import Scaling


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
    x: Matrix
    targets: np.ndarray  # `(outputs, rows)`.
    share: PerRow  # Of the total weight.
    ridge: PerColumn  # l2 / m, for each input.
    l1: PerColumn  # Likewise. Only `cost` heeds it.
    intercept: bool
    centre: PerColumn  # Taken from the rows, where a large shift would round a small spread away.

    @cached_property
    def centred(self) -> np.ndarray:
        return np.subtract(self.x, self.centre, dtype=np.float64) if self.centre.any() else self.x

    @cached_property
    def usual(self) -> np.ndarray:
        return usual_values(self.x)[1]

    @cached_property
    def noise(self) -> np.ndarray:
        return rounding(self.x, self.centre)

    def logits(self, layer: Layer) -> np.ndarray:
        x, logits = self.centred, np.empty((len(layer.bias), len(self.x)))
        if is_sparse(x):
            return layer.weight @ x.T + layer.bias[:, None]

        @np.errstate(all="ignore")  # Far rows overflow by design.
        def fill(rows: slice) -> None:
            logits[:, rows] = layer.weight @ x[rows].T + layer.bias[:, None]

        for_each_chunk(fill, x)
        return logits

    def terms(self, layer: Layer) -> Terms:
        return self.likelihood(self.logits(layer), self.targets)

    def cost(self, layer: Layer) -> float:
        penalty = ((np.sqrt(self.ridge) * layer.weight) ** 2).sum() / 2
        penalty += (self.l1 * np.abs(layer.weight)).sum()
        return float(self.share @ self.terms(layer).losses + penalty)

    def is_curved(self, layer: Layer, scaling: Scaling, tolerance: float) -> bool:
        """Whether a gradient within `tolerance`, in the scaled coordinates, proves an optimum near.

        The curvature of a sample is enough to show it, since further rows can only add to that.
        """
        rank = scaling.x_map.shape[-1]
        rows = slice(None, None, max(len(self.x) // (16 * rank + 128), 1))
        logits = layer.weight @ self.x[rows].T + layer.bias[:, None]
        terms = self.likelihood(logits, self.targets[:, rows])
        design = with_intercept(scaling.inputs(self.x[rows]), self.intercept)
        x_map = scaling.x_map if scaling.x_map.ndim == 2 else np.diag(scaling.x_map)
        hessian = full_hessian(design, self.share[rows], terms, self._penalty_root(x_map))
        # Enough that a Newton step would gain a hundredth of the tolerance, and move no row far.
        reach = np.linalg.norm(design, axis=1).max()
        hessian.flat[:: len(hessian) + 1] -= max(tolerance * max(50, 4 * reach), 1e-6)
        return cholesky_pivots(hessian) is not None

    def step(self, layer: Layer, terms: Terms) -> Step:
        """The step in coordinates whitened for the curvature here, in which far rows are near."""
        shift, matrix = self._coordinates(terms)
        pulls, rank = self.share * terms.slopes, matrix.shape[1]
        centred = self.x - shift
        design = with_intercept(centred @ matrix, self.intercept)
        slope = (pulls @ centred + self.ridge * layer.weight) @ matrix
        slope = np.column_stack([slope, pulls.sum(axis=1)]) if self.intercept else slope
        solved = -over_hessian(slope, design, self.share, terms, self._penalty_root(matrix))
        weight = solved[:, :rank] @ matrix.T
        change = Layer(weight, solved[:, rank:].sum(axis=1) - weight @ (shift - self.centre))

        moves = solved @ design.T
        if terms.chances is not None:
            moves -= (terms.chances * moves).sum(axis=0)
        # A chance that the step would more than halve may be on its way to zero.
        is_possible = (np.abs(moves[terms.curvature > 0]) < 0.5).all()
        is_bound = bool(is_possible) and self._balances(layer, terms, change)
        return Step(change, -float(np.vdot(solved, slope)) / 2, is_bound)

    def _balances(self, layer: Layer, terms: Terms, change: Layer) -> bool:
        """Whether the predicted slopes cancel, as they do not if rounding has lost a direction."""
        pulls = self.share * terms.slopes
        after = pulls + self.share * terms.bend(self.logits(change))
        penalty = self.ridge * (layer.weight + change.weight)
        left, sizes = np.abs(after @ self.centred + penalty), np.abs(pulls)
        allowed = 1e-3 * (sizes @ np.abs(self.centred) + np.abs(penalty))
        allowed += 1e-7 * np.hypot(self.usual, np.sqrt(self.ridge))  # Too little to gain by.
        allowed += sizes.sum() * self.noise
        return bool((left <= allowed).all())

    def rounding_of_cost(self, layer: Layer, terms: Terms) -> float:
        """The gain that the rounding of the logits alone would seem to offer."""
        blur = EPSILON * np.abs(layer.weight) @ np.abs(self.centred).T
        return float(self.share @ (terms.curvature * np.minimum(blur, 0.1) ** 2).sum(axis=0))

    def _coordinates(self, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
        """A shift and a matrix that whiten the rows, each weighted by its curvature."""
        x, weight = self.x, self.share * terms.curvature.sum(axis=0)
        if self.ridge.any():  # A penalty acts even where only settled rows vary.
            weight = weight + 1e-10 * weight.sum() * self.share * row_sizes(x) ** -2
        total = weight.sum()
        if not total > 0:
            return self.centre, np.zeros((x.shape[1], 0))
        shift = column_means(x, weight / total) if self.intercept else self.centre
        return shift, whitening(x, shift, weight / total, self.ridge / total).matrix

    def _penalty_root(self, matrix: np.ndarray) -> np.ndarray:
        """R with R'R the penalty's Hessian for one output, in the coordinates of `matrix`."""
        root = np.linalg.qr(np.sqrt(self.ridge)[:, None] * matrix, mode="r")
        return np.pad(root, ((0, 0), (0, int(self.intercept))))


def row_sizes(x: Matrix) -> np.ndarray:
    """How many times further out than usual each row's furthest value lies; at least 1."""
    median, usual = usual_values(x)
    return np.clip((np.abs(x - median) / usual).max(axis=1, initial=1), 1, 1e150)


def even_whitening(x: Matrix, weight: np.ndarray, intercept: bool) -> tuple[np.ndarray, ...]:
    """The shift and the matrix that whiten `x` with its far rows brought near."""
    share = weight / row_sizes(x) ** 2
    share /= share.sum()
    shift = column_means(x, share) if intercept else np.zeros(x.shape[1])
    return shift, whitening(x, shift, share).matrix
