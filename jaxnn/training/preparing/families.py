"""Regressions that differ in their row weights alone, as folds and resamples do.

The first one's scaling serves all that are like it. They then share one stored x, and the host
does for each little more than read its weights.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from jaxnn import require
from jaxnn.data import Data, as_weights
from jaxnn.shapes import Matrix
from jaxnn.training.preparing.fingerprint import fingerprint, of_table
from jaxnn.training.preparing.holding_out import hold_out
from jaxnn.training.preparing.memo import Memo
from jaxnn.training.problem import Problem
from jaxnn.training.regression.defaults import promises_optimum
from jaxnn.training.regression.family import are_alike
from jaxnn.training.scaling.column_stats import column_spreads, far_columns

_MOST_WHITENED = 64  # Inputs. With more, telling whether rows are alike costs what whitening does.
_AT_ONCE = 1 << 22  # Row weights.


def siblings(head: Problem, weights: Sequence[object], memo: Memo) -> list[Problem | None]:
    """`head` with each of `weights`, or None where it needs preparing afresh."""
    if not _can_lead(head) or memo.once(_has_far_values, head.rows.data.x):
        return [None] * len(weights)
    data, size = head.rows.data, max(_AT_ONCE // head.rows.n_train, 1)
    unweighted, found = memo.once(of_table, data.x, data.y), []
    for start in range(0, len(weights), size):
        checked = [as_weights("weight", own, len(data.x)) for own in weights[start : start + size]]
        for weight, is_alike in zip(checked, are_alike(head, np.stack(checked)), strict=True):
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
    return is_whole


def _has_far_values(x: Matrix) -> bool:
    return len(far_columns(x, partial(column_spreads, x, share=np.full(len(x), 1 / len(x))))) > 0


def _sibling(head: Problem, weight: np.ndarray, unweighted: int) -> Problem:
    data = head.rows.data
    return require.with_fields(
        head,
        family=head,
        rows=hold_out(head, Data(data.x, data.y, None, weight), None),
        fingerprint=fingerprint(Data(None, None, None, weight), unweighted),
        n_rows=int(np.count_nonzero(weight)),
    )
