"""Regressions that differ only in their row weights and their l1: folds, resamples and paths.

The first one's scaling serves all that are like it. They then share one stored x, and the host
does for each little more than read its weights.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import Cost, CostLike, has_l1
from jaxnn.data import Data, as_weights
from jaxnn.models import Model
from jaxnn.ownership import is_stock
from jaxnn.runtime.memory import identity_of
from jaxnn.shapes import Matrix
from jaxnn.training.preparing.fingerprint import fingerprint, of_table
from jaxnn.training.preparing.holding_out import hold_out
from jaxnn.training.preparing.memo import Memo
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.regression.condensing import condensed
from jaxnn.training.regression.defaults import promises_optimum
from jaxnn.training.regression.family import are_alike
from jaxnn.training.scaling.column_stats import column_spreads, far_columns

_MOST_WHITENED = 64  # Inputs. With more, telling whether rows are alike costs what whitening does.
_AT_ONCE = 1 << 22  # Row weights.


def kinship(model: Model, data: Data, cost: CostLike | None, recipe: Recipe | None) -> Hashable:
    """What the members of a family have in common; None for a problem that can be in none."""
    if not isinstance(data, Data) or data.weight is None:
        return None
    kind: Hashable = id(cost)
    if isinstance(cost, Cost) and is_stock(type(cost)) and has_l1(cost):
        kind = require.with_fields(cost, l1=0.0), np.shape(cost.l1), np.sign(cost.l1).tobytes()
    return kind, *map(id, (model, data.x, data.y, data.h, recipe))


def siblings(
    head: Problem, members: Sequence[tuple[Data, Any]], memo: Memo
) -> list[Problem | None]:
    """`head` with each of these row weights and costs, or None where it needs preparing afresh."""
    if not _can_lead(head) or memo.once(_has_far_values, head.rows.data.x):
        return [None] * len(members)
    weights = {id(data.weight): data.weight for data, _ in members}
    by_weight = dict(zip(weights, _reweighted(head, list(weights.values()), memo), strict=True))
    found = []
    for data, cost in members:
        own = by_weight[id(data.weight)]
        is_settled = own is None or cost is None or cost is head.cost
        found.append(own if is_settled else require.with_fields(own, cost=cost))
    return found


def condensed_once(problem: Problem, data: Data, memo: Memo) -> Data:
    """No penalty changes the condensed rows, so those of a fold serve a whole path."""
    scaling: Any = problem.scaling
    units = (scaling.x_shift, scaling.x_spread, scaling.y_shift, scaling.y_scale)
    tables = map(identity_of, (data.x, data.y, data.weight))
    if (key := (condensed, *tables, np.concatenate(units).tobytes())) not in memo:
        memo[key] = condensed(data, scaling), data  # Holding it keeps its addresses its own.
    return memo[key][0]


def _reweighted(head: Problem, weights: Sequence[object], memo: Memo) -> Iterator[Problem | None]:
    data, size = head.rows.data, max(_AT_ONCE // head.rows.n_train, 1)
    unweighted = memo.once(of_table, data.x, data.y)
    for some in batched(weights, size, strict=False):
        checked = [as_weights("weight", own, len(data.x)) for own in some]
        members = [_sibling(head, weight, unweighted, memo) for weight in checked]
        for member, is_alike in zip(members, are_alike(members), strict=True):
            yield member if is_alike else None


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


def _sibling(head: Problem, weight: np.ndarray, unweighted: int, memo: Memo) -> Problem:
    data = Data(head.rows.data.x, head.rows.data.y, None, weight)
    return require.with_fields(
        head,
        family=head,
        rows=hold_out(head, data, None),
        condensed=head.condensed and condensed_once(head, data, memo),
        fingerprint=fingerprint(Data(None, None, None, weight), unweighted),
        n_rows=int(np.count_nonzero(weight)),
    )
