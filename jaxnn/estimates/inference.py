"""`inference`: checks its arguments, and whether any standard errors can be given."""

from typing import Any, Literal

import numpy as np

from jaxnn import require
from jaxnn.costs import CrossEntropy, Huber, Poisson, Quantile, as_cost, has_l1
from jaxnn.data import Data
from jaxnn.estimates.study import NOTES, Study, is_softmax
from jaxnn.estimates.table import INTERCEPT, Inference
from jaxnn.ownership import overrides
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import Status
from jaxnn.training.results.fit import Fit

MOST_COEFFICIENTS = 4096


def inference(
    fit: Fit,
    data: Data,
    robust: bool = False,
    *,
    confidence: float = 0.95,
    weights: Literal["copies", "precisions"] | None = None,
) -> Inference:
    """Standard errors, tests and intervals for a regression's coefficients, as an `Inference`.

    They come from the derivatives of the cost, which is taken for a negative log-likelihood. Least
    squares and the gamma estimate their dispersion. Where the figures would mislead, a coefficient
    gets NaN, and the table says why.

    Args:
        data: What `fit` was given.
        robust: The sandwich estimate, HC0, which holds even if the variance is not as modelled.
        confidence: The level of the intervals.
        weights: Whether a row of weight w is w `"copies"`, or one row whose variance is divided by
            w. They are `"precisions"` by default only for targets that must be means: rates under
            `Poisson`, and shares under `CrossEntropy`.

    >>> data = jn.Data([0, 1, 2, 3], [2, 2, 4, 8])
    >>> table = jn.inference(jn.fit(jn.LinearRegression(), data), data)
    >>> table.terms, table.estimate.round(2), table.standard_error.round(2)
    (['(intercept)', 'x1'], array([1., 2.]), array([1.18, 0.63]))
    """
    require.instance("fit", fit, Fit)
    require.choice("robust", robust, (True, False))
    require.choice("weights", weights, ("copies", "precisions", None))
    if not fit.problem.is_regression:
        raise ValueError(f"inference takes the fit of a regression, got {type(fit.model).__name__}")
    problem = prepare(fit.model, data, fit.cost_function, fit.recipe, earlier=fit.problem)
    if problem.fingerprint != fit.problem.fingerprint:
        raise ValueError("data must be the rows, targets and weights that the fit was given")
    cost = as_cost(problem.cost)
    robust = bool(robust) or type(cost) is Huber
    table = estimates(fit, robust, require.share("confidence", confidence))
    if obstacle := _obstacle(fit, problem, len(table.terms)):
        return table.withheld(*obstacle)
    y = problem.rows.train.y
    are_means = type(cost) in (Poisson, CrossEntropy) and bool((y != np.rint(y)).any())
    are_copies = weights == "copies" if weights else not are_means
    with np.errstate(all="ignore"):  # Far rows overflow and underflow by design.
        return Study(fit, problem, table, are_copies).result()


def estimates(fit: Fit, robust: bool = False, confidence: float = 0.95) -> Inference:
    """The table so far, without standard errors."""
    problem, (weight, bias) = fit.problem, fit.params
    terms = list(problem.columns or (f"x{at + 1}" for at in range(problem.n_inputs)))
    if fit.model.intercept:  # type: ignore[attr-defined]
        terms, weight = [INTERCEPT, *terms], np.column_stack([bias, weight])
    names: Any = problem.target_columns or ()
    outputs = list(names if len(names) == problem.n_outputs else range(problem.n_outputs))
    if is_softmax(problem):
        outputs, weight = outputs[1:], weight[1:] - weight[0]
    return Inference(
        terms * len(outputs),
        None if problem.n_outputs == 1 else [own for own in outputs for _ in terms],
        weight.ravel(),
        standard_error=np.full(weight.size, np.nan),
        reasons=[""] * weight.size,
        notes=[],
        robust=robust,
        confidence=confidence,
        degrees_of_freedom=None,
        dispersion=None,
        log_likelihood=np.nan,
        aic=np.nan,
        _fit=fit,
        _uncertainty=None,
    )


def _obstacle(fit: Fit, problem: Problem, size: int) -> tuple[str, str] | None:
    """What rules out all of the figures, as a reason and a note."""
    cost = as_cost(problem.cost)
    if has_l1(cost) or np.all(cost.l2) or overrides(cost, "penalty"):
        return "penalised", NOTES["penalised"].format("the coefficients")
    if fit.status in (Status.diverged, Status.stalled):
        return "not at the optimum", f"The fit {fit.status}, so it is not at its optimum."
    if isinstance(cost, Quantile):
        return "no curvature", "A quantile's cost has no curvature; use datasets.bootstrap."
    if size > MOST_COEFFICIENTS:
        return (
            "too many",
            f"Standard errors are given for at most {MOST_COEFFICIENTS:,} coefficients.",
        )
    return None
