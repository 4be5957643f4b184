"""A path of penalties, with cross-validation, as one population."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxnn import datasets, require
from jaxnn.costs import Cost, default_cost, sees_parameters
from jaxnn.data import Data
from jaxnn.models import Layer, Linear
from jaxnn.population.fitting import fit_many
from jaxnn.training.fit import announce, solve
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.regression.conclusion import held_out_cost
from jaxnn.training.regression.derivatives import row_derivatives
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population
from jaxnn.training.scaling.column_stats import reciprocal


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """What `penalty_path` gives.

    Attributes:
        penalties: `(penalties,)`, from the strongest down. Each is `l1 + l2`.
        runs: `(1 + folds, penalties)`: the fits to all rows, and then those without each fold.
        scores: `(folds, penalties)`: the cost on each held-out fold, without the penalty.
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
        """That at the strongest penalty that scores within a standard error of the best."""
        return self.runs[0, self.sparsest_index]

    @property
    def best_index(self) -> int:
        return int(np.nanargmin(self.scores.mean(axis=0)))

    @property
    def sparsest_index(self) -> int:
        means, best = self.scores.mean(axis=0), self.best_index
        return int((means <= means[best] + self.standard_errors[best]).argmax())

    @property
    def standard_errors(self) -> np.ndarray:
        """Of each penalty's mean score."""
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
    """Fit a regression at each penalty, to all rows and without each fold.

    A fold's training rows are given the weight of all rows, so a penalty means the same in each.

    Args:
        cost: If it has an `l1` for each input, such as their spreads, the penalties multiply those.
        l1_ratio: The share of each penalty that is `l1`. The rest is `l2`.
        penalties: Their values, or how many. They then run from the weakest that leaves no input
            in use, down to a thousandth of that; to a hundredth with more inputs than rows.
        seed: Picks the folds.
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
    if require.number("l1_ratio", l1_ratio) > 1:
        raise ValueError(f"l1_ratio must lie from 0 to 1, got {l1_ratio!r}")
    factors: Any = np.array(cost.l1) if cost.l1 else 1.0
    whole = prepare(model, data, require.with_fields(cost, l1=cost.l1 or 1.0))
    if np.ndim(penalties) == 0:
        top = _strongest(whole, require.with_fields(cost, l1=0.0), factors) / max(l1_ratio, 1e-3)
        span = 1e-3 if whole.rows.n_train > whole.n_inputs else 1e-2
        span *= span if l1_ratio == 0 else 1
        values = top * np.geomspace(1, span, require.count("penalties", penalties, least=2))
    else:
        values = -np.sort([-require.number("each penalty", each) for each in penalties])  # type: ignore[union-attr]

    def penalised(value: float) -> Cost:
        rates = {"l1": value * l1_ratio * factors, "l2": value * (1 - l1_ratio) * factors**2}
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
    scores = []
    for fits, own in zip(runs[1:], parts, strict=True):
        held, layers = rows.take((weight > 0) & (own == 0)), fits.params
        scores.append(
            [held_out_cost(whole, Layer(*layer), held) for layer in zip(*layers, strict=True)]
        )
    path = PenaltyPath(values, runs, np.array(scores))
    announce(path.best)
    return path


def _strongest(whole: Problem, cost: Cost, factors: Any) -> float:
    """The largest slope that any weight has at zero."""
    rows, n_rows = whole.rows.data, whole.rows.n_train
    blind = solve(prepare(whole.model, replace(rows, x=np.zeros(n_rows)), cost), progress=False)
    output = whole.model.output  # type: ignore[attr-defined]
    derivatives = row_derivatives(cost, output, whole.n_outputs, rows.y.shape[1], full=False)
    slopes = derivatives(blind.logits(np.zeros(n_rows)).reshape(n_rows, -1), rows.y)[1].T
    pulls = slopes * (1.0 if rows.weight is None else rows.weight)
    shift = whole.scaling.x_shift  # type: ignore[union-attr]
    sums = (
        pulls @ rows.x - np.outer(pulls.sum(axis=1), shift)
        if whole.sparse
        else pulls @ (rows.x - shift)
    )
    return float((np.abs(sums) * reciprocal(np.asarray(factors))).max()) * (1 + 1e-6) or 1.0
