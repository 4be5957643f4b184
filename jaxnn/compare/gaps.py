"""How far jaxnn's figures are from Keras's."""

import jax
import numpy as np

from jaxnn.models import Params
from jaxnn.testing.differences import worst_difference

TRAJECTORY_SLACK = 10  # Rounding adds up over the steps.


def relative_gap(ours: Params, theirs: Params, floor: float = 0) -> float:
    """The worst difference between two pytrees, over their largest value plus `floor`."""
    size = worst_difference(ours, theirs).size
    if size in (0, np.inf):
        return size
    return size / (max(_largest(ours), _largest(theirs)) + floor)


def moved(params: Params, start: Params) -> Params:
    return jax.tree.map(np.subtract, params, start)


def step_floor(start: Params, dtype: str, tolerance: float) -> float:
    """The `floor` for steps: a small one on a large weight is known only to that one's rounding."""
    return float(4 * np.finfo(dtype).eps * _largest(start) / tolerance)


def best_ratio(ours: Params, theirs: Params) -> float:
    """The multiple of `ours` that is nearest to `theirs`; 0 if `ours` is all zero."""
    a, b = _flat(ours), _flat(theirs)
    with np.errstate(all="ignore"):
        return float(a @ b / (a @ a)) if a.any() else 0.0


def _flat(tree: Params) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]).astype(np.float64)


def _largest(tree: Params) -> float:
    return max(float(np.abs(np.asarray(leaf)).max(initial=0)) for leaf in jax.tree.leaves(tree))
