"""Finds the conventions whose correction gives jaxnn the cost and the gradient of Keras."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jaxnn.compare.gaps import best_ratio, relative_gap
from jaxnn.compare.keras_probe import KerasProbe, Term
from jaxnn.costs import CrossEntropy, SquaredError
from jaxnn.data import Data
from jaxnn.models import output_kind
from jaxnn.training.problem import Problem


class _Factor(NamedTuple):
    """A convention that makes Keras's loss `size` times jaxnn's."""

    size: float
    reason: str


def explain_cost(
    cost: Term, penalty: Term, keras: KerasProbe, problem: Problem, batch: Data, tolerance: float
) -> str:
    """What lies between jaxnn's `cost` on `batch` and Keras's; empty if nothing known does.

    The gradient must follow too, since one number can match by chance.
    """
    keras_cost, keras_penalty = keras.cost(batch), keras.penalty(batch)
    if not math.isfinite(cost.value + keras_cost.value):
        return ""
    loss = _plus(cost, -1, penalty)

    certain = _measured_factors(keras, problem, batch, keras_penalty, tolerance)
    possible = _possible_factors(problem)
    for count in range(len(possible) + 1):
        for chosen in itertools.combinations(possible, count):
            factors = (*certain, *chosen)
            size = math.prod(factor.size for factor in factors)
            hints = []
            if abs(size - 1) > tolerance:
                reasons = "; and ".join(factor.reason for factor in factors)
                hints.append(f"Keras's loss is {size:.4g} times jaxnn's: {reasons}.")
            if _agree(_plus(penalty, size, loss), keras_cost, tolerance):
                return " ".join(hints)
            if _agree(_plus(keras_penalty, size, loss), keras_cost, tolerance):
                return " ".join([*hints, _explain_penalty(penalty, keras_penalty, tolerance)])
    return ""


def _measured_factors(
    keras: KerasProbe, problem: Problem, batch: Data, penalty: Term, tolerance: float
) -> list[_Factor]:
    """Conventions that show in how Keras's loss responds to other batches."""
    cost = keras.cost(batch).value

    def doubles_on(other: Data) -> bool:
        doubled = keras.penalty(other).value + 2 * (cost - penalty.value)
        found = keras.cost(other).value
        is_nearer = abs(found - doubled) < abs(found - cost)
        return is_nearer and relative_gap(found, doubled) <= tolerance

    rows, factors = len(batch.x), []
    if doubles_on(batch.take(np.tile(np.arange(rows), 2))):
        factors.append(_Factor(rows, f"Keras sums over the {rows} rows where jaxnn averages"))
    if batch.weight is not None and batch.weight.any():
        mean = problem.rows.data.weight.mean()
        if doubles_on(replace(batch, weight=2 * batch.weight)):
            reason = f"jaxnn divides the row weights by their mean, {mean:.4g}, and Keras does not"
            factors.append(_Factor(mean, reason))
        else:
            reason = "Keras divides the row weights by their mean in the batch, jaxnn in all rows"
            factors.append(_Factor(mean / batch.weight.mean(), reason))
    return [factor for factor in factors if abs(factor.size - 1) > tolerance]


def _possible_factors(problem: Problem) -> list[_Factor]:
    """Conventions that could apply to this problem."""
    factors, n_outputs = [], problem.n_outputs
    if isinstance(problem.cost, SquaredError):
        half = "a factor of 2, as jaxnn halves the squared error and Keras does not"
        factors.append(_Factor(2, half))
    is_softmax = output_kind(problem.model, n_outputs) == "softmax"
    is_categorical = is_softmax and isinstance(problem.cost, CrossEntropy)  # Keras sums it too.
    if n_outputs > 1 and not is_categorical:
        mean = f"Keras averages over the {n_outputs} outputs where jaxnn sums"
        factors.append(_Factor(1 / n_outputs, mean))
    return factors


def _explain_penalty(ours: Term, theirs: Term, tolerance: float) -> str:
    if not ours.value or not theirs.value:
        return f"Only {'jaxnn' if ours.value else 'Keras'} has a penalty."
    ratio = best_ratio(ours, theirs)
    if _agree(jax.tree.map(lambda leaf: ratio * leaf, ours), theirs, tolerance):
        cause = f"The penalty's scale differs: Keras's is {ratio:.4g} times jaxnn's."
    else:
        cause = "The penalties differ in form, or act on other parameters."
    return (
        f"{cause} jaxnn's l2 on m rows, or on a total weight of m, is "
        "keras.regularizers.L2(l2 / (2 * m)) on the kernels."
    )


def _plus(term: Term, factor: float, other: Term) -> Term:
    return jax.tree.map(lambda a, b: np.float64(a) + factor * np.float64(b), term, other)


def _agree(ours: Term, theirs: Term, tolerance: float) -> bool:
    return all(relative_gap(a, b) <= tolerance for a, b in zip(ours, theirs, strict=True))
