"""Minimises a cost of the errors under a log link, where it is not convex.

Such a cost weighs a row by its mean. Beside a group whose mean is a million times larger, the
others do not show in the cost or its gradient, so what they alone decide is fitted to them alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxnn.costs import Huber, Quantile, SquaredError
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.training.regression.interior import Corners, lowest

_MOST_ROUNDS = 200
FAINT = np.log(100)
"""Rows this far below the highest logit are fitted again. Any split would only lower the cost."""


def limits_of(cost: Huber | Quantile, share: PerRow) -> tuple[PerRow, PerRow, PerRow]:
    """The `low`, `high` and `softness` of its `Corners`."""
    if isinstance(cost, Huber):
        return -cost.delta * share, cost.delta * share, 1 / share
    return (cost.q - 1) * share, cost.q * share, 0 * share


@dataclass(frozen=True)
class LogLink:
    """One output's cost at a point p, whose logits are `offset + design @ p`."""

    cost: Huber | Quantile | SquaredError
    design: Matrix
    offset: PerRow
    targets: PerRow
    share: PerRow
    ridge: Matrix  # The L2 penalty's Hessian,
    pull: PerColumn  # and its slope at zero.
    l1: PerColumn

    def optimum(self, point: PerColumn) -> tuple[PerColumn, bool]:
        """And whether it is certain."""
        point, is_lowest = self._descended(point)
        logits = self.offset + self.design @ point
        faint = logits < logits.max() - FAINT
        if not faint.any():
            return point, is_lowest
        free = _null_space(np.vstack([self.design[~faint], np.eye(len(point))[self.l1 > 0]]))
        # Rows that these directions leave alone would only drown the others again.
        faint &= np.linalg.norm(self.design @ free, axis=1) > 1e-9 * np.abs(self.design).max(axis=1)
        if not faint.any():
            return point, is_lowest
        rest = replace(
            self,
            design=self.design[faint] @ free,
            offset=logits[faint],
            targets=self.targets[faint],
            share=self.share[faint],
            ridge=free.T @ self.ridge @ free,
            pull=(self.pull + self.ridge @ point) @ free,
            l1=np.zeros(free.shape[1]),
        )
        # The descent may have left them so low that their cost is flat.
        is_positive = rest.targets > 0
        gaps = np.log(rest.targets[is_positive]) - rest.offset[is_positive]
        starts = (np.zeros(free.shape[1]), np.linalg.lstsq(rest.design[is_positive], gaps)[0])
        change, is_sure = rest.optimum(min(starts, key=rest._value))
        return point + free @ change, is_lowest and is_sure

    def _descended(self, point: PerColumn) -> tuple[PerColumn, bool]:
        for _ in range(_MOST_ROUNDS):
            aim, is_lowest = self._of_tangents(point)
            tries = [aim + (point - aim) * (1 - 0.5**halvings) for halvings in range(30)]
            start, point = point, min([*tries, point], key=self._value)
            before, logits = self._value(start), self.offset + self.design @ point
            # Faint rows may creep on for ever here. They get their own turn.
            moves = self.design[logits >= logits.max() - FAINT] @ (aim - start)
            if before - self._value(point) <= 1e-12 * abs(before) or np.abs(moves).max() < 1e-11:
                return point, is_lowest
        return point, False

    def _of_tangents(self, point: PerColumn) -> tuple[PerColumn, bool]:
        """The optimum, if each exponential were its tangent at `point`."""
        means = np.exp(self.offset + (moves := self.design @ point))
        design, targets = self.design * means[:, None], self.targets - means + means * moves
        if isinstance(self.cost, SquaredError):
            weighted = design.T * self.share
            quadratic = (self.ridge + weighted @ design, self.pull - weighted @ targets)
            return lowest(*quadratic, Corners.none(len(point)), self.l1, point, 1.0)
        scale = means.mean() or 1.0  # The loud rows set the precision, and no filler does.
        low, high, softness = limits_of(self.cost, self.share)
        rows = Corners(
            design / scale, targets / scale, low * scale, high * scale, softness / scale**2
        )
        return lowest(self.ridge, self.pull, rows, self.l1, point, 1.0)

    def _value(self, point: PerColumn) -> float:
        means = np.exp(self.offset + self.design @ point)
        losses = self.cost.loss(means, self.targets)  # type: ignore[arg-type]
        penalty = point @ (self.ridge @ point / 2 + self.pull) + self.l1 @ np.abs(point)
        return float(self.share @ losses + penalty)


def _null_space(rows: Matrix) -> Matrix:
    """`(columns, directions)`: those that move none of the `rows`, to within rounding."""
    _, sizes, directions = np.linalg.svd(np.linalg.qr(rows, mode="r"))
    return directions[np.count_nonzero(sizes > 1e-11 * sizes.max(initial=0)) :].T
