"""Regressions that differ in their row weights alone, as folds and resamples do.

The first one's scaling serves all that are like it. They then share one stored x, and the host
does for each little more than read its weights.
"""

from collections.abc import Sequence

import numpy as np

from jaxnn import require
from jaxnn.data import Data, as_weights
from jaxnn.models import gives_classes
from jaxnn.runtime.memory import row_chunks
from jaxnn.shapes import Matrix, PerMember
from jaxnn.training.preparing.fingerprint import fingerprint
from jaxnn.training.preparing.holding_out import hold_out
from jaxnn.training.problem import Problem
from jaxnn.training.regression.conclusion import LEAST_LIKENESS
from jaxnn.training.regression.defaults import promises_optimum
from jaxnn.training.regression.hessian import with_intercept
from jaxnn.training.scaling.column_stats import far_columns

_MOST_WHITENED = 64  # Inputs. With more, telling whether rows are alike costs what whitening does.
_AT_ONCE = 1 << 22  # Row weights.


def siblings(head: Problem, weights: Sequence[object]) -> list[Problem | None]:
    """`head` with each of `weights`, or None where it needs preparing afresh."""
    if not _can_lead(head):
        return [None] * len(weights)
    data, size = head.rows.data, max(_AT_ONCE // head.rows.n_train, 1)
    unweighted, found = fingerprint(Data(data.x, data.y)), []
    for start in range(0, len(weights), size):
        checked = [as_weights("weight", own, len(data.x)) for own in weights[start : start + size]]
        for weight, is_alike in zip(checked, _are_alike(head, np.stack(checked)), strict=True):
            found.append(_sibling(head, weight, unweighted) if is_alike else None)
    return found


def _can_lead(head: Problem) -> bool:
    scaling, holdout, x = head.scaling, head.recipe.holdout, head.rows.data.x
    is_plain = head.is_stock and not (head.sparse or head.watches) and head.init is None
    if not (is_plain and scaling and promises_optimum(head) and head.edition > 1):
        return False
    if holdout and not isinstance(holdout.rows, str):
        return False
    if scaling.x_map.ndim == 2:
        is_whole = scaling.x_map.shape[1] == head.n_inputs <= _MOST_WHITENED
    else:  # A column that it ignores must be constant for all.
        is_whole = not np.ptp(x[:, scaling.x_map == 0].astype(float), axis=0).any()
    return is_whole and not len(far_columns(x, np.full(len(x), 1 / len(x))))


def _sibling(head: Problem, weight: np.ndarray, unweighted: int) -> Problem:
    data = head.rows.data
    return require.with_fields(
        head,
        family=head,
        rows=hold_out(head, Data(data.x, data.y, None, weight), None),
        fingerprint=fingerprint(Data(None, None, None, weight), unweighted),
        n_rows=int(np.count_nonzero(weight)),
    )


def _are_alike(head: Problem, weights: Matrix) -> PerMember:
    """Whether, in the head's coordinates, the rows vary about as much in each direction."""
    data, scaling = head.rows.data, head.scaling
    assert scaling is not None
    weights = np.vstack([data.weight, weights])
    shares, ratios = weights / weights.sum(axis=1, keepdims=True), np.ones((len(weights), 1))
    if not gives_classes(head.model):
        sizes = data.y if scaling.log_link else (data.y - scaling.y_shift) ** 2
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = (shares @ sizes) / (shares[0] @ sizes)
    if scaling.x_map.ndim == 2:
        width = head.n_inputs + head.model.intercept  # type: ignore[attr-defined]
        moments = np.zeros((len(weights), width**2))
        for rows in row_chunks(data.x, _AT_ONCE // 4 // width**2):
            design = with_intercept(scaling.inputs(data.x[rows]), width > head.n_inputs)
            moments += shares[:, rows] @ (design[:, :, None] * design[:, None]).reshape(
                len(design), -1
            )
        # The head's own is the identity, with its penalty.
        spreads = np.linalg.eigvalsh(
            (moments - moments[0]).reshape(-1, width, width) + np.eye(width)
        )
        ratios = np.hstack([ratios, spreads])
    return np.asarray(((ratios > LEAST_LIKENESS) & (ratios < 1 / LEAST_LIKENESS))[1:].all(axis=1))
