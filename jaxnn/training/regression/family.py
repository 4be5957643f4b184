"""What can be told at once of regressions that share a scaling, as `families` gathers them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnn.costs import CrossEntropy, Huber, Poisson, Quantile
from jaxnn.models import Layer, gives_classes
from jaxnn.runtime.blas import one_blas_thread
from jaxnn.runtime.memory import row_chunks
from jaxnn.shapes import Matrix, PerMember
from jaxnn.training.problem import Problem
from jaxnn.training.regression.hessian import with_intercept
from jaxnn.training.regression.newton import DENSE_LIMIT

_LIKENESS = 10  # A member's variance in any direction is within this factor of the head's.


@one_blas_thread()
def are_alike(head: Problem, weights: Matrix) -> PerMember:
    """Whether, under each of `weights`, the rows vary about as they do for the head."""
    data, scaling = head.rows.data, head.scaling
    assert scaling is not None

    def means(values: Matrix, rows: slice = slice(None)) -> Matrix:
        """The head's, and then the members'."""
        return np.vstack([data.weight[rows] @ values, weights[:, rows] @ values]) / totals

    totals = np.append(data.weight.sum(), weights.sum(axis=1))[:, None]
    ratios = np.ones(totals.shape)
    if not gives_classes(head.model):
        sizes = means(data.y if scaling.log_link else (data.y - scaling.y_shift) ** 2)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = sizes / sizes[0]
    if scaling.x_map.ndim == 2:
        width = head.n_inputs + head.model.intercept  # type: ignore[attr-defined]
        chunks = row_chunks(data.x, (1 << 20) // width**2)
        moments: Any = sum(means(_squares(_design(head, rows)), rows) for rows in chunks)
        # The head's own is the identity, with its penalty.
        matrices = (moments - moments[0]).reshape(-1, width, width) + np.eye(width)
        ratios = np.hstack([ratios, np.linalg.eigvalsh(matrices)])
    return np.asarray(((ratios > 1 / _LIKENESS) & (ratios < _LIKENESS))[1:].all(axis=1))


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
    hessians = (shares * curvature) @ _squares(design)
    lowest = np.linalg.eigvalsh(hessians.reshape(-1, design.shape[1], design.shape[1]))[:, 0]
    return lowest > max(50 * tolerance, 1e-6)


def _design(head: Problem, rows: slice) -> Matrix:
    return with_intercept(head.scaling.inputs(head.rows.data.x[rows]), head.model.intercept)  # type: ignore[union-attr, attr-defined]


def _squares(design: Matrix) -> Matrix:
    """Each row's outer product with itself, flattened."""
    return (design[:, :, None] * design[:, None]).reshape(len(design), -1)
