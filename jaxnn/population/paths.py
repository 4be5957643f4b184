"""A path of penalties, with cross-validation, as one population."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxnn import datasets, require
from jaxnn.costs import Cost, default_cost, mixed, sees_parameters
from jaxnn.data import Data
from jaxnn.models import Linear
from jaxnn.population.fitting import fit_many
from jaxnn.sparse import dense
from jaxnn.training.fit import announce, solve
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.regression.derivatives import row_derivatives
from jaxnn.training.regression.evaluation import held_out_costs
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population
from jaxnn.training.scaling.column_stats import column_spreads, reciprocal, shares
from jaxnn.training.scaling.sparse import sparse_moments


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """What `penalty_path` gives: a fit and its held-out scores for each penalty.

    Attributes:
        penalties: `(penalties,)`, from the strongest down. Each is `l1 + l2`.
        runs: `(1 + folds, penalties)`: the fits to all rows, and then those without each fold.
        scores: `(folds, penalties)`: the cost on each held-out fold, without the penalty.

    >>> x = np.random.default_rng(0).normal(size=(40, 3))
    >>> data = jn.Data(x, 3 * x[:, 0])  # Only the first input matters.
    >>> path = jn.penalty_path(jn.LinearRegression(), data, penalties=[1000, 10, 1], folds=4)
    >>> path.runs.shape, path.scores.shape
    ((5, 3), (4, 3))
    >>> print(path.penalties[path.best_index])
    1.0
    """

    penalties: np.ndarray
    runs: Population
    scores: np.ndarray

    @property
    def best(self) -> Fit:
        """The fit to all rows at the penalty whose mean score is lowest."""
        return self.runs[0, self.best_index]

    @property
    def sparsest(self) -> Fit:
        """The fit at the strongest penalty that scores within a standard error of the best."""
        return self.runs[0, self.sparsest_index]

    @property
    def best_index(self) -> int:
        """The place of `best` in `penalties`."""
        return int(np.nanargmin(self.scores.mean(axis=0)))

    @property
    def sparsest_index(self) -> int:
        """The place of `sparsest` in `penalties`."""
        means, best = self.scores.mean(axis=0), self.best_index
        return int((means <= means[best] + self.standard_errors[best]).argmax())

    @property
    def standard_errors(self) -> np.ndarray:
        """`(penalties,)`: the standard error of each penalty's mean score."""
        return self.scores.std(axis=0, ddof=1) / len(self.scores) ** 0.5

    def __repr__(self) -> str:
        is_used = self.best.params.weight.any(axis=0)
        return (
            f"PenaltyPath({len(self.penalties)} penalties, {len(self.scores)} folds; the best, "
            f"{self.penalties[self.best_index]:.4g}, keeps {is_used.sum():,} of "
            f"{len(is_used):,} inputs)"
        )


def penalty_path(
    model: Linear,
    data: Data,
    cost: Cost | None = None,
    *,
    l1_ratio: float = 1.0,
    penalties: int | Sequence[float] = 50,
    folds: int = 5,
    seed: int = 0,
    progress: bool | None = None,
) -> PenaltyPath:
    """Choose a regression's penalty by cross-validation. Gives a `PenaltyPath`.

    It fits at each penalty, to all rows and without each of `folds` parts of them.
    A fold's training rows are given the weight of all rows, so a penalty means the same in each.

    Args:
        cost: If it has an `l1` for each input, such as their spreads, the penalties multiply those.
        l1_ratio: The share of each penalty that is `l1`. The rest is `l2`.
        penalties: Their values, or how many. They then run from the weakest that leaves no input
            in use, down to a thousandth of that; to a hundredth with more inputs than rows.
            They go on until the `l2` is as slight.
        seed: Picks the folds.

    >>> x = np.random.default_rng(0).normal(size=(40, 3))
    >>> data = jn.Data(x, 3 * x[:, 0])  # Only the first input matters.
    >>> path = jn.penalty_path(jn.LinearRegression(), data, penalties=[1000, 10, 1], folds=4)
    >>> path.best.params.weight.round(1)
    array([[3., 0., 0.]])
    """
    require.instance("model", model, Linear)
    cost = default_cost(model) if cost is None else cost
    if (
        not isinstance(cost, Cost)
        or sees_parameters(cost)
        or cost.l2
        or (isinstance(cost.l1, float) and cost.l1)
    ):
        raise ValueError(
            f"cost must be a Cost with a loss for each row and no penalty, got {cost!r}"
        )
    parts_of = mixed(1.0, l1_ratio)
    factors: Any = np.array(cost.l1) if cost.l1 else 1.0
    whole = prepare(model, data, require.with_fields(cost, l1=cost.l1 or 1.0))
    if np.ndim(penalties) == 0:
        ends = _range(whole, require.with_fields(cost, l1=0.0), factors, l1_ratio)
        values = np.geomspace(*ends, require.count("penalties", penalties, least=2))
    else:
        values = -np.sort([-require.number("each penalty", each) for each in penalties])  # type: ignore[union-attr]

    def penalised(value: float) -> Cost:
        rates = {"l1": value * parts_of["l1"] * factors, "l2": value * parts_of["l2"] * factors**2}
        plain = {
            k: tuple(v.tolist()) if np.ndim(v) and v.any() else float(np.max(v))
            for k, v in rates.items()
        }
        return require.with_fields(cost, **plain)

    rows = whole.rows.data
    weight = np.ones(len(rows.y)) if rows.weight is None else rows.weight
    require.count("folds", folds, least=2)
    parts = [part.weight for part in datasets.folds(replace(rows, weight=weight), folds, seed)]
    if not all(0 < np.count_nonzero(own) < np.count_nonzero(weight) for own in parts):
        raise ValueError(f"some of the {folds} folds have no row of a weight above 0; use fewer")
    tables = [replace(data, weight=own * (weight.sum() / own.sum())) for own in (weight, *parts)]
    runs = fit_many(model, tables, list(map(penalised, values)), progress=progress)[..., 0]
    scores = [
        held_out_costs(whole, fits.params, rows.take((weight > 0) & (own == 0)))
        for fits, own in zip(runs[1:], parts, strict=True)
    ]
    path = PenaltyPath(values, runs, np.array(scores))
    announce(path.best)
    is_last = path.best_index == len(values) - 1 and values[-1] > 0
    if is_last and np.ndim(penalties) == 0 and values[path.sparsest_index] < 2 * values[-1]:
        warnings.warn(
            f"The held-out cost is still falling at the weakest penalty, {values[-1]:.3g}. Give "
            "weaker `penalties`, or put the columns on one scale.",
            stacklevel=2,
        )
    return path


def _range(whole: Problem, cost: Cost, factors: Any, l1_ratio: float) -> tuple[float, float]:
    """The strongest and the weakest penalty, by the fit to the inputs that none acts on.

    An `l1` holds a weight at zero if it outweighs its slope. An `l2` halves one whose curvature
    it equals.
    """
    rows, inverse = whole.rows.data, reciprocal(np.broadcast_to(factors, whole.n_inputs))
    x = np.zeros(len(rows.y)) if inverse.all() else dense(rows.x[:, np.flatnonzero(inverse == 0)])
    free = solve(prepare(whole.model, replace(rows, x=x), cost), progress=False)
    output = whole.model.output  # type: ignore[attr-defined]
    derivatives = row_derivatives(cost, output, whole.n_outputs, rows.y.shape[1], full=False)
    _, slopes, bends = derivatives(free.logits(x).reshape(len(x), -1), rows.y)
    (share, total), span = shares(rows), 1e-3 if len(x) > whole.n_inputs else 1e-2
    pulls, shift = total * share * slopes.T, whole.scaling.x_shift  # type: ignore[union-attr]
    if whole.sparse:
        sums = pulls @ rows.x - np.outer(pulls.sum(axis=1), shift)
    else:
        sums = pulls @ (rows.x - shift)
    slope = float((np.abs(sums) * inverse).max()) * (1 + 1e-6) or 1.0
    if l1_ratio == 1:
        return slope, span * slope
    if whole.sparse:
        spreads = sparse_moments(rows.x, share, whole.model.intercept)[1]  # type: ignore[attr-defined]
    else:
        spreads = column_spreads(rows.x, shift, share)
    # A cost with corners has its curvature there, where no row shows it.
    bend = max((share @ bends).max(), (share @ np.abs(slopes)).max() / (rows.y.std() or np.inf))
    curvatures = total * bend * (spreads * inverse) ** 2 / (1 - l1_ratio)
    most = float(curvatures.max()) or 1.0
    least = float(curvatures[curvatures > 0].min(initial=most))
    if l1_ratio == 0:
        return 100 * most, span * least
    return slope / l1_ratio, span * min(slope / l1_ratio, least)
