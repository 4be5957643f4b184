"""What can be told at once of regressions that share a scaling, as `families` gathers them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnn.costs import CrossEntropy, Huber, Poisson, Quantile, has_l1
from jaxnn.models import Layer, gives_classes
from jaxnn.runtime.blas import one_blas_thread
from jaxnn.runtime.memory import row_chunks
from jaxnn.shapes import Matrix, PerMember
from jaxnn.training.problem import Problem
from jaxnn.training.regression.active_set import is_in_doubt
from jaxnn.training.regression.hessian import with_intercept
from jaxnn.training.regression.likelihood import gaussian, likelihood_of
from jaxnn.training.regression.newton import DENSE_LIMIT

_LIKENESS = 10  # A member's variance in any direction is within this factor of the head's.


@one_blas_thread()
def are_alike(members: Sequence[Problem]) -> PerMember:
    """Whether, under each one's weights, the rows vary about as they do for the family's head."""
    head: Any = members[0].family
    everyone, scaling, y = [head, *members], head.scaling, head.rows.data.y
    weights = np.stack([own.rows.data.weight for own in everyone])
    shares = weights / weights.sum(axis=1, keepdims=True)
    ratios = np.ones((len(everyone), 1))
    if not gives_classes(head.model):
        sizes = shares @ (y if scaling.log_link else (y - scaling.y_shift) ** 2)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = sizes / sizes[0]
    if scaling.x_map.ndim == 2:
        moments = _second_moments(everyone, shares)
        # The head's own is the identity, with its penalty.
        matrices = moments - moments[0] + np.eye(moments.shape[-1])
        ratios = np.hstack([ratios, np.linalg.eigvalsh(matrices)])
    return np.asarray(((ratios > 1 / _LIKENESS) & (ratios < _LIKENESS))[1:].all(axis=1))


def _second_moments(members: Sequence[Any], shares: Matrix) -> np.ndarray:
    """Of each one's rows, as the first one scales them."""
    head = members[0]
    if head.condensed:
        rows = (own.condensed.x @ head.scaling.x_map for own in members)
        designs = np.stack([with_intercept(own, head.model.intercept) for own in rows])
        return designs.mT @ designs / designs.shape[1]
    width = head.n_inputs + head.model.intercept
    size = (1 << 20) // (width * min(width, len(shares)))
    chunks = row_chunks(head.rows.data.x, size)
    return sum(_weighted_squares(_design(head, rows), shares[:, rows]) for rows in chunks)  # type: ignore[return-value]


@one_blas_thread()
def are_curved(problems: Sequence[Problem], layers: Layer, tolerance: float | None) -> PerMember:
    """`Surface.is_curved` for each member, by a bound that is the same for all of a row's outputs.

    A family's rows have full rank and no far values, so only a fading curvature is to be feared.
    """
    head = problems[0]
    cost: Any = head.cost
    scaling: Any = head.scaling
    if tolerance is None or type(cost) in (Huber, Quantile) or head.n_params > DENSE_LIMIT:
        return np.zeros(len(problems), bool)
    if has_l1(cost) and likelihood_of(head) is gaussian:
        doubts: dict[int, bool] = {}
        for own, weight in zip(problems, layers.weight, strict=True):
            if (key := id(own.condensed or own)) not in doubts:
                doubts[key] = is_in_doubt(own, weight.any(axis=0))
        return ~np.array([doubts[id(own.condensed or own)] for own in problems])
    if type(cost) not in (CrossEntropy, Poisson):
        return np.full(len(problems), not scaling.log_link or head.rows.data.y.min() > 0)
    if scaling.x_map.ndim == 1 and not np.all(cost.l1):
        return np.zeros(len(problems), bool)
    is_held = np.all(cost.l1)  # Then only a bias could run away.
    wanted = 128 if is_held else 16 * head.n_inputs + 128
    rows = slice(None, None, max(head.rows.n_train // wanted, 1))
    x, weights = head.rows.data.x[rows], np.stack([own.rows.data.weight for own in problems])
    design = np.ones((len(x), 1)) if is_held else _design(head, rows)
    shares = weights[:, rows] / weights.sum(axis=1, keepdims=True)
    logits = layers.weight @ x.T + (layers.bias - scaling.y_shift)[..., None]
    # A chance is least where its logit is furthest below another or, with one output, from 0.
    reach = np.nan_to_num(np.abs(logits).max(axis=1), nan=np.inf) * min(head.n_outputs, 2)
    curvature = np.exp(-reach) / (4 * head.n_outputs)
    lowest = np.linalg.eigvalsh(_weighted_squares(design, shares * curvature))[:, 0]
    return lowest > max(50 * tolerance, 1e-6)


def _design(head: Problem, rows: slice) -> Matrix:
    return with_intercept(head.scaling.inputs(head.rows.data.x[rows]), head.model.intercept)  # type: ignore[union-attr, attr-defined]


def _weighted_squares(design: Matrix, weights: Matrix) -> np.ndarray:
    """D' diag(w) D for each row w of `weights`, by way of the smaller temporary array."""
    width = design.shape[1]
    if len(weights) < width:
        return (weights[:, None] * design.T) @ design
    squares = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    return (weights @ squares).reshape(-1, width, width)
