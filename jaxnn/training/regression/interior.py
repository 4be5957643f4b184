"""Minimises a quadratic plus terms with corners, by Mehrotra's interior-point method.

Each term is the most that a r - softness a² / 2 can be for a `pull` a between two limits, where r
is a residual. That is a quantile's loss, Huber's with a softness, or an L1 penalty with a
coefficient for its residual. The pulls are dual variables, which tell how near the optimum is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.training.scaling.column_stats import reciprocal

_MOST_ROUNDS = 200
_NEGLIGIBLE = 1e-13


class Corners(NamedTuple):
    """A term for each row, whose residual is `targets - design @ coefficients`."""

    design: Matrix
    targets: PerRow
    low: PerRow  # Below 0,
    high: PerRow  # and above it.
    softness: PerRow

    @classmethod
    def none(cls, width: int) -> Corners:
        return cls(np.zeros((0, width)), *np.zeros((4, 0)))


def lowest(
    hessian: Matrix,
    slope: PerColumn,
    corners: Corners,
    l1: PerColumn,
    start: PerColumn,
    scale: float,
) -> tuple[PerColumn, bool]:
    """The coefficients, with exact zeros, and whether they are certain to be the optimum.

    The quadratic has this `hessian`, and this `slope` at zero. `scale` is the size of a usual
    residual or coefficient.
    """
    terms, point = _Terms(corners, np.flatnonzero(l1)), start.copy()
    if not len(terms.kinked) and not len(corners.targets):
        return start - _solver(hessian)(hessian @ start + slope), True
    rates = l1[terms.kinked]
    low, high = np.append(corners.low, -rates), np.append(corners.high, rates)
    softness, width = np.append(corners.softness, 0 * rates), high - low
    # The room that each pull has to its two limits, and what each limit takes of the residual.
    room, residuals = np.stack([high, -low]), terms.residuals(point)
    taken = np.maximum([residuals, -residuals], 0) + max(np.abs(residuals).mean(), scale)
    pulls, sides, is_lowest = np.zeros(len(low)), np.array([[1.0], [-1.0]]), False

    def towards(aim: np.ndarray) -> tuple[np.ndarray, ...]:
        """Newton's step to `room * taken = aim`: for the point, the pulls, `room` and `taken`."""
        left = terms.residuals(point) - softness * pulls - (sides * aim / room).sum(axis=0)
        step = solve(terms.transposed(pulls + stiffness * left) - hessian @ point - slope)
        pull = stiffness * (left - terms.moves(step))
        return step, pull, -sides * pull, (aim + taken * sides * pull) / room - taken

    for _ in range(_MOST_ROUNDS):
        if is_lowest := (gap := (room * taken / width).mean()) <= _NEGLIGIBLE * scale:
            break
        stiffness = 1 / (softness + (taken / room).sum(axis=0))
        solve = _solver(hessian + terms.gram(stiffness))
        step, pull, *changes = towards(0 * room)
        length = _longest((room, taken), changes)
        near = ((room + length * changes[0]) * (taken + length * changes[1]) / width).mean()
        step, pull, *changes = towards((near / gap) ** 3 * gap * width - changes[0] * changes[1])
        length = min(0.995 * _longest((room, taken), changes, 2.0), 1)
        if not np.isfinite(step).all() or not length > 0:
            break
        point, pulls = point + length * step, pulls + length * pull
        room, taken = room + length * changes[0], taken + length * changes[1]

    own = slice(len(corners.targets), None)
    is_held = (room.min(axis=0) / width)[own] > np.abs(point[terms.kinked]) / scale
    point[terms.kinked[is_held]] = 0
    return point, is_lowest


@dataclass(frozen=True)
class _Terms:
    """The rows' terms, and then one for each `kinked` coefficient, whose row is a unit vector."""

    corners: Corners
    kinked: np.ndarray

    def moves(self, step: PerColumn) -> np.ndarray:
        return np.append(self.corners.design @ step, step[self.kinked])

    def residuals(self, point: PerColumn) -> np.ndarray:
        return np.append(self.corners.targets, np.zeros(len(self.kinked))) - self.moves(point)

    def transposed(self, values: np.ndarray) -> PerColumn:
        of_rows, of_kinks = np.split(values, [len(self.corners.targets)])
        total = of_rows @ self.corners.design
        total[self.kinked] += of_kinks
        return total

    def gram(self, weights: np.ndarray) -> Matrix:
        of_rows, of_kinks = np.split(weights, [len(self.corners.targets)])
        rows = self.corners.design * np.sqrt(of_rows)[:, None]
        total = rows.T @ rows
        total[self.kinked, self.kinked] += of_kinks
        return total


def _solver(matrix: Matrix) -> Callable[[PerColumn], PerColumn]:
    """Division by a matrix that, near a tie or with aliased columns, may be all but singular."""
    from scipy.linalg import lu_factor, lu_solve

    factor = reciprocal(np.sqrt(matrix.diagonal()))
    balanced = matrix * factor * factor[:, None]
    balanced.flat[:: len(matrix) + 1] = 1 + 1e-14
    parts = lu_factor(balanced, check_finite=False)
    return lambda right: factor * lu_solve(parts, factor * right, check_finite=False)


def _longest(values: tuple[np.ndarray, ...], changes: list[np.ndarray], most: float = 1.0) -> float:
    """The share of the `changes` that leaves all `values` at least zero."""
    steepest = max((-change / own).max() for own, change in zip(values, changes, strict=True))
    return 1 / max(steepest, 1 / most)
