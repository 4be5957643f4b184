"""Decides whether a logistic regression has an optimum.

It has none if some direction lowers no row's margin and raises one's: the cost falls for ever
along it, though its gradient vanishes. Finding such a direction is a linear programme.
"""

from typing import Any

import numpy as np

from jaxnn.models import Layer
from jaxnn.shapes import Matrix
from jaxnn.training.regression.hessian import hessian_of, with_intercept
from jaxnn.training.regression.likelihood import Terms
from jaxnn.training.regression.surface import Surface, even_whitening

_ZERO = 1e-9  # For the margin of a row of unit length, along a direction of about unit length.


def is_split(surface: Surface, layer: Layer) -> bool:
    """Whether `layer` itself puts every row on the right side, with no penalty to hold it back."""
    if surface.ridge.any() or surface.l1.any():
        return False
    logits, targets = _per_class(surface.logits(layer), surface.targets)
    return bool(
        ((logits == logits.max(axis=0)) == (targets > 0)).all() and targets.max(0).min() == 1
    )


def one_sided_columns(surface: Surface, counts: bool) -> np.ndarray:
    """The commonest such direction in sparse rows: a column of one sign that one class lacks.

    For `counts`, it is one that only rows of zero have.
    """
    is_free = (surface.ridge == 0) & (surface.l1 == 0)
    if not is_free.any():
        return np.zeros(0)
    x: Any = surface.x
    signs = np.sign(x.max(axis=0).toarray()) + np.sign(x.min(axis=0).toarray())
    targets = surface.targets if counts else _per_class(surface.targets, surface.targets)[1]
    is_lacking = (targets > 0).astype(float) @ abs(x) == 0
    return np.where(is_lacking.any(axis=0) & is_free, signs, 0)[None]


def separating_direction(surface: Surface, layer: Layer, in_doubt: np.ndarray) -> np.ndarray | None:
    """The weights `(outputs, inputs)` of such a direction, or None if there is none.

    The rows that the lowest cost leaves `in_doubt`, `(outputs, rows)`, balance one another, so the
    direction can move none of them. That leaves little or nothing for the programme to search.
    """
    free = np.flatnonzero((surface.ridge == 0) & (surface.l1 == 0))
    x = surface.x[:, free]
    shift, matrix = even_whitening(x, np.ones(len(x)), surface.intercept)
    design = with_intercept((x - shift) @ matrix, surface.intercept)
    lengths = np.maximum(np.linalg.norm(design, axis=1), np.finfo(float).tiny)
    design /= lengths[:, None]
    if not design.size:
        return None

    basis = _unpinned(design, in_doubt)
    if not basis.size:
        return None
    moves, targets = _per_class(design @ basis, surface.targets)
    own, row, other = np.nonzero(
        (targets > 0)[:, :, None] & ~np.eye(len(moves), dtype=bool)[:, None]
    )
    margins = moves[own, row] - moves[other, row]

    # The way that the fit itself went is usually one.
    went = np.linalg.lstsq(design, surface.logits(layer).T / lengths[:, None])[0]
    direction = np.tensordot(went.T, basis, 2)
    if not _separates(margins, direction):
        direction = _best_direction(margins[np.abs(margins).max(axis=1) > _ZERO])
    if not _separates(margins, direction):
        return None
    weight = np.zeros(layer.weight.shape)
    weight[:, free] = (basis @ direction)[:, : matrix.shape[1]] @ matrix.T
    return weight


def _unpinned(design: Matrix, in_doubt: np.ndarray) -> np.ndarray:
    """`(outputs, columns, count)`: directions that hardly move any row between classes in doubt."""
    even = in_doubt / np.maximum(in_doubt.sum(axis=0), 1)
    terms = Terms(even[0], even, even * (1 - even), even) if len(even) > 1 else Terms(*[even] * 3)
    hessian = hessian_of(design, np.ones(len(design)), terms)
    size = len(even) * design.shape[1]
    values, vectors = np.linalg.eigh(hessian.reshape(size, size))
    return vectors[:, values <= 1e-7 * values[-1]].reshape(len(even), design.shape[1], -1)


def _per_class(logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a class of their own for the negatives, where one output stands for two classes."""
    if len(targets) > 1:
        return logits, targets
    return np.concatenate([np.zeros_like(logits), logits]), np.concatenate([1 - targets, targets])


def _separates(margins: np.ndarray, direction: np.ndarray) -> bool:
    along, size = margins @ direction, np.abs(direction).max()
    return bool(size > 0.5 and along.min() >= -10 * _ZERO * size and along.max() > 1e-6 * size)


def _best_direction(margins: np.ndarray) -> np.ndarray:
    """The direction in the unit box that most raises the margins' sum, and lowers none."""
    from scipy.optimize import linprog  # Late: it is slow to import, and seldom needed.

    limits = {"primal_feasibility_tolerance": _ZERO}
    found = linprog(
        -margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1), options=limits
    )
    return np.zeros(margins.shape[1]) if found.x is None else found.x
