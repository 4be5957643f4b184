"""Decides which columns of a table say something that the others do not.

A column adds nothing if what the others leave of it is within the rounding of all that took part.
That rounding follows the values as given, so it is large for a copy that was shifted far, while a
polynomial's last power can be trusted to many more digits than one fixed cut-off would allow.
"""

import numpy as np

from jaxnn.shapes import Matrix, PerColumn


def dependencies(
    table: Matrix, noise: PerColumn, priority: PerColumn
) -> tuple[np.ndarray, np.ndarray]:
    """Independent columns, and `(rank, columns)` factors that make every column out of them.

    The columns of `table` have a norm of 1, of which `noise` is rounding. They are chosen by
    what is left of them times their `priority`, so none depends on a much smaller one needlessly.
    """
    from scipy.linalg import qr  # Late: few tables get here.

    n_columns = table.shape[1]
    chosen, live = np.empty(0, int), np.flatnonzero(noise < 1)
    triangle, rest = np.empty((0, n_columns)), table[:, live]
    # Pivoting cannot tell a large column's rounding from a small column's signal. So each round
    # goes as far as the first pivot that is rounding, and sets aside the columns that are spent.
    while len(live) and len(rest):
        rest, order = qr(rest * priority[live], mode="r", pivoting=True, check_finite=False)
        live = live[order]
        rest = rest[: len(live)] / priority[live]
        added = np.zeros((len(rest), n_columns))
        added[:, live] = rest
        count = _count_sound(np.concatenate([triangle, added]), np.append(chosen, live), noise)
        count -= len(chosen)
        triangle, chosen = (
            np.concatenate([triangle, added[:count]]),
            np.append(chosen, live[:count]),
        )
        rest, live = rest[count:, count:], live[count:]

        total = _total_noise(triangle, chosen, live, noise)
        spent = np.linalg.norm(rest, axis=0) <= total
        spent[:1] = True
        # What a spent column has along the last pivots is rounding too, and must tie it to none.
        own = triangle[:, live[spent]]
        tails = np.sqrt(np.cumsum(own[::-1] ** 2, axis=0))[::-1]
        triangle[:, live[spent]] = np.where(tails > total[spent], own, 0)
        rest, live = rest[:, ~spent], live[~spent]
    return chosen, _solved(triangle[:, chosen], triangle)


def _count_sound(triangle: np.ndarray, pivots: np.ndarray, noise: PerColumn) -> int:
    """How many leading pivots each add more than rounding."""
    pivots = pivots[: len(triangle)]
    count = _leading(np.abs(triangle[:, pivots].diagonal()) > noise[pivots])
    pivots = pivots[:count]
    with np.errstate(over="ignore", invalid="ignore"):
        directions = _solved(triangle[:count, pivots], np.eye(count))
        return _leading(np.linalg.norm(noise[pivots, None] * directions, axis=0) < 1)


def _total_noise(
    triangle: np.ndarray, chosen: np.ndarray, columns: np.ndarray, noise: PerColumn
) -> np.ndarray:
    """The rounding in what the `chosen` columns leave of each of `columns`."""
    factors = _solved(triangle[:, chosen], triangle[:, columns])
    return np.hypot(noise[columns], np.linalg.norm(noise[chosen, None] * factors, axis=0))


def _leading(mask: np.ndarray) -> int:
    return int(np.append(mask, False).argmin())


def _solved(triangle: np.ndarray, right: np.ndarray) -> np.ndarray:
    from scipy.linalg import solve_triangular

    return solve_triangular(triangle, right, check_finite=False)
