"""`inference`: decides which coefficients' standard errors mean anything, and works those out."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import Gamma, Huber, Poisson, Quantile, SquaredError, as_cost, has_l1
from jaxnn.data import Data
from jaxnn.estimates.information import Coordinates, Information, information, logits_of
from jaxnn.estimates.table import INTERCEPT, Inference, Uncertainty
from jaxnn.models import Layer, gives_classes, has_log_link, has_own_equation, output_kind
from jaxnn.models.layers import squash
from jaxnn.ownership import is_stock, overrides
from jaxnn.shapes import Matrix
from jaxnn.sparse import dense
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import Status
from jaxnn.training.recipe.stopping import GradientNorm
from jaxnn.training.regression.conclusion import examined
from jaxnn.training.regression.defaults import promises_optimum
from jaxnn.training.regression.surface import row_sizes
from jaxnn.training.results.fit import Fit

MOST_COEFFICIENTS = 4096
_MOST_NAMED = 8
_NEAR_ENOUGH = 0.01  # In standard errors, from the optimum.
_NOTES = {
    "penalised": "A penalty pulls {} towards zero, so standard errors would mislead.",
    "aliased": "Other values for {} would fit as well, since a column is constant or a sum of "
    "multiples of others. Drop one column of each such set.",
    "separated": "The rows are separable, so the size of the estimate for {} is arbitrary.",
}


def inference(fit: Fit, data: Data, robust: bool = False, *, confidence: float = 0.95) -> Inference:
    """Standard errors, tests and intervals for a regression's coefficients.

    They come from the derivatives of the cost, which is taken for a negative log-likelihood. Least
    squares and the gamma estimate their dispersion. Where the figures would mislead, a coefficient
    gets NaN, and the table says why.

    Args:
        data: What `fit` was given. A row's weight counts as so many copies of it.
        robust: The sandwich estimate, HC0, which holds even if the variance is not as modelled.
    """
    require.instance("fit", fit, Fit)
    require.choice("robust", robust, (True, False))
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
    with np.errstate(all="ignore"):  # Far rows overflow and underflow by design.
        return _Study(fit, problem, table).result()


def estimates(fit: Fit, robust: bool = False, confidence: float = 0.95) -> Inference:
    """The table so far, without standard errors."""
    problem, (weight, bias) = fit.problem, fit.params
    terms = list(problem.columns or (f"x{at + 1}" for at in range(problem.n_inputs)))
    if fit.model.intercept:  # type: ignore[attr-defined]
        terms, weight = [INTERCEPT, *terms], np.column_stack([bias, weight])
    names: Any = problem.target_columns or ()
    outputs = list(names if len(names) == problem.n_outputs else range(problem.n_outputs))
    if _is_softmax(problem):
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
        return "penalised", _NOTES["penalised"].format("the coefficients") + " Fit without it."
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


class _Study:
    """Arrays here have a value for each coefficient, or for each coordinate of each output."""

    def __init__(self, fit: Fit, problem: Problem, table: Inference) -> None:
        self._problem, self._table, self._cost = problem, table, as_cost(problem.cost)
        self._layer, rows = (
            Layer(*(np.asarray(own, float) for own in fit.params)),
            problem.rows.train,
        )
        if rows.weight is not None and not rows.weight.all():
            rows = rows.take(rows.weight > 0)
        weight = np.ones(len(rows.y)) if rows.weight is None else rows.weight
        self._rows = Data(dense(rows.x), rows.y, None, weight)
        self._is_separable = _is_separable(fit, problem)
        # A perfect fit's errors are rounding, beside which any distance would seem large.
        self._is_examined = (
            fit.status == Status.converged
            and promises_optimum(problem)
            and all(getattr(rule, "tolerance", 1) <= 1e-7 for rule in fit.recipe.goals)
        )
        self._n_outputs = problem.n_outputs - _is_softmax(problem)
        self._coordinates, self._sums = self._measured()

    def result(self) -> Inference:
        table, sums, coordinates = self._table, self._sums, self._coordinates
        to_user = np.kron(np.eye(self._n_outputs), coordinates.to_user)
        freedom = self._rows.weight.sum() - coordinates.size
        if (sums.pearson is not None and freedom <= 0) or not coordinates.size:
            return table.withheld(
                "too few rows", "The rows' total weight is no more than the coefficients."
            )
        dispersion = None if sums.pearson is None else sums.pearson / freedom
        penalty, pull = self._penalty(to_user)
        inverse, endless = self._inverted(
            (sums.observed if table.robust else sums.expected) + penalty
        )
        if inverse is None:
            return table.withheld(
                "not at the optimum", "The cost does not curve upwards in every direction here."
            )
        if table.robust:
            covariance = inverse @ sums.scatter @ inverse
        else:
            factors = (
                np.ones(len(inverse))
                if dispersion is None
                else np.repeat(dispersion**0.5, coordinates.size)
            )
            covariance = inverse * factors * factors[:, None]
        errors = _spreads(to_user, covariance)

        reasons = self._reasons(to_user, endless)
        is_sound = reasons == ""
        distance = np.abs(to_user @ (inverse @ (sums.slope + pull)))[is_sound]
        if not self._is_examined and (distance > _NEAR_ENOUGH * errors[is_sound]).any():
            note = (
                f"The fit is {(distance / errors[is_sound]).max():.2g} standard errors short of "
                "its optimum. The default recipe reaches it."
            )
            return table.withheld("not at the optimum", note)
        is_squares = type(self._cost) is SquaredError and not has_log_link(self._problem.model)
        likelihood, is_free = self._log_likelihood(dispersion), not penalty.any()
        uncertainty = Uncertainty(
            coordinates, covariance, endless, dispersion if is_squares else None
        )
        return replace(
            table,
            standard_error=np.where(is_sound, errors, np.nan),
            reasons=reasons.tolist(),
            notes=self._notes(reasons),
            degrees_of_freedom=float(freedom) if is_squares and not table.robust else None,
            dispersion=dispersion
            if dispersion is None or len(dispersion) > 1
            else dispersion.item(),
            log_likelihood=likelihood,
            aic=2 * len(inverse) - 2 * likelihood if is_free else np.nan,
            _uncertainty=uncertainty
            if is_free and not has_own_equation(self._problem.model)
            else None,
        )

    def _measured(self) -> tuple[Coordinates, Information]:
        x, weight, scaling = self._rows.x, self._rows.weight, self._problem.scaling
        intercept = self._problem.model.intercept  # type: ignore[attr-defined]
        if self._is_separable:  # A far row must not make the others look flat.
            return self._measured_in(Coordinates.of(x, weight / row_sizes(x) ** 2, intercept))
        if (
            scaling
            and scaling.deferred
            and scaling.x_map.shape == (x.shape[1],) * 2
            and not self._cost.l2
        ):
            spread: Any = scaling.x_spread
            own = Coordinates(
                scaling.x_shift, scaling.x_map, scaling.x_map[:, :0], spread, intercept, True
            )
        else:
            own = Coordinates.of(x, weight, intercept)
        own, sums = self._measured_in(own)
        if sums.row_curvature is None or not own.size or not np.linalg.cond(sums.observed) > 1e6:
            return own, sums
        # Rows that count for little, as a far one may, have ruled the whitening.
        return self._measured_in(Coordinates.of(x, weight * np.abs(sums.row_curvature), intercept))

    def _measured_in(self, coordinates: Coordinates) -> tuple[Coordinates, Information]:
        sums = information(self._problem, self._layer, self._rows, coordinates, self._table.robust)
        kept = slice(coordinates.size * _is_softmax(self._problem), None)  # Class 0 stays at zero.
        matrices = {name: getattr(sums, name) for name in ("observed", "expected", "scatter")}
        cut: Any = {name: own[kept, kept] for name, own in matrices.items() if own is not None}
        return coordinates, sums._replace(slope=sums.slope[kept], **cut)

    def _rates(self) -> np.ndarray:
        """Each coefficient's l2, for one output."""
        rates = np.zeros(self._problem.n_inputs) + self._cost.l2
        return np.append(np.zeros(int(self._coordinates.intercept)), rates)

    def _penalty(self, to_user: Matrix) -> tuple[Matrix, np.ndarray]:
        """Its Hessian and its slope."""
        # A softmax's penalty is on each class's distance from the mean of all, class 0 among them.
        coupling = np.eye(self._n_outputs) - _is_softmax(self._problem) / self._problem.n_outputs
        if not self._rates().any():
            return np.zeros((to_user.shape[1],) * 2), np.zeros(to_user.shape[1])
        pulls = to_user.T @ np.kron(coupling, np.diag(self._rates()))
        return pulls @ to_user, pulls @ self._table.estimate

    def _inverted(self, hessian: Matrix) -> tuple[Matrix | None, Matrix]:
        """Its inverse, if it has one but for the endless directions; and those."""
        if not np.isfinite(hessian).all():
            return None, hessian[:, :0]
        if self._is_separable:
            usual = (
                self._rows.weight.sum()
                if gives_classes(self._problem.model)
                else (self._rows.weight @ self._rows.y).mean()
            )
            values, vectors = np.linalg.eigh(hessian)
            is_kept = values > 1e-5 * usual
            return vectors[:, is_kept] / values[is_kept] @ vectors[:, is_kept].T, vectors[
                :, ~is_kept
            ]
        factor = 1 / np.sqrt(hessian.diagonal())  # Outputs may be on very different scales.
        if not np.isfinite(factor).all():
            return None, hessian[:, :0]
        values, vectors = np.linalg.eigh(hessian * factor * factor[:, None])
        vectors *= factor[:, None]
        return vectors / values @ vectors.T if values[0] > 1e-12 else None, hessian[:, :0]

    def _reasons(self, to_user: Matrix, endless: Matrix) -> np.ndarray:
        coordinates, reasons = self._coordinates, np.full(len(to_user), "", object)
        rows = to_user / np.abs(to_user).max(axis=1, keepdims=True)
        reasons[np.abs(rows @ endless).max(axis=1, initial=0) > 1e-4] = "separated"

        flat, shift = coordinates.flat, coordinates.shift
        effects = np.abs(flat) * coordinates.spread[:, None]
        is_involved = (flat != 0) & (effects >= 1e-7 * effects.max(axis=0, initial=0))
        flat = np.where(is_involved, flat, 0)
        moves_intercept = (
            np.abs(shift @ flat) > 1e-9 * (np.abs(shift) + coordinates.spread) @ np.abs(flat)
        ).any()
        is_aliased = np.append(
            [moves_intercept] if coordinates.intercept else [], is_involved.any(axis=1)
        )
        reasons[np.tile(is_aliased > 0, self._n_outputs)] = "aliased"
        reasons[np.tile(self._rates() > 0, self._n_outputs)] = "penalised"
        return reasons

    def _notes(self, reasons: np.ndarray) -> list[str]:
        notes, table, excess = [], self._table, self._sums.excess
        for reason, note in _NOTES.items():
            if names := list(dict.fromkeys(itertools.compress(table.terms, reasons == reason))):
                notes.append(note.format(_listed(names)))
        if "penalised" in reasons and "" in reasons:
            notes.append("The other figures take that penalty as given.")
        if table.robust:
            notes.append("The standard errors are robust (HC0).")
        elif type(self._cost) is Poisson and excess > 1.5:
            notes.append(
                f"The counts vary {excess:.3g} times as much as Poisson counts would, so these "
                "errors are too small; robust=True allows for that."
            )
        elif not is_stock(type(self._problem.cost)) and not 2 / 3 < excess < 1.5:
            notes.append(
                f"The rows' slopes vary {excess:.3g} times as much as this cost's curvature "
                "implies. If it is not their negative log-likelihood, only robust=True holds."
            )
        if (self._rows.weight != 1).any():
            notes.append("A row's weight counts as so many copies of it.")
        return notes

    def _log_likelihood(self, dispersion: np.ndarray | None) -> float:
        cost, model, rows = self._cost, self._problem.model, self._rows
        total = rows.weight.sum()
        if type(cost) is Huber:
            return np.nan
        if type(cost) not in (SquaredError, Poisson, Gamma) or has_own_equation(model):
            return np.nan if type(cost) in (SquaredError, Gamma) else -self._sums.loss
        if type(cost) is Poisson and not cost.deviance:
            return -self._sums.loss
        from scipy.special import gammaln

        y, logits = rows.y.astype(float), logits_of(self._layer, rows.x, self._coordinates.shift)
        if type(cost) is Poisson:
            return float(rows.weight @ (y * logits - np.exp(logits) - gammaln(y + 1)).sum(axis=1))
        if type(cost) is SquaredError:
            squares = rows.weight @ (y - squash(model.output, logits)) ** 2  # type: ignore[attr-defined]
            return float(-total / 2 * (np.log(2 * np.pi * squares / total) + 1).sum())
        shape = 1 / dispersion  # type: ignore[operator]
        ratios = shape * y / np.exp(logits)
        return float(
            rows.weight @ (shape * np.log(ratios) - ratios - np.log(y) - gammaln(shape)).sum(axis=1)
        )


def _spreads(to_user: Matrix, covariance: Matrix) -> np.ndarray:
    """The roots of the variances, also where those would overflow."""
    sizes = np.abs(to_user).max(axis=1, keepdims=True)
    rows = to_user / sizes
    return sizes[:, 0] * np.sqrt(np.maximum(((rows @ covariance) * rows).sum(axis=1), 0))


def _is_separable(fit: Fit, problem: Problem) -> bool:
    if fit.status in (Status.converged, Status.separable):
        return fit.status == Status.separable
    # Under a recipe that does not seek the optimum, nobody has asked yet.
    asking = require.with_fields(problem, recipe=replace(problem.recipe, stop=GradientNorm(0.0)))
    return examined(asking, fit.params, Status.max_steps, 0).status == Status.separable


def _is_softmax(problem: Problem) -> bool:
    return output_kind(problem.model, problem.n_outputs) == "softmax"


def _listed(names: list[str]) -> str:
    shown = [name if name == INTERCEPT else repr(name) for name in names[:_MOST_NAMED]]
    return ", ".join(shown) + (
        f" and {len(names) - len(shown)} more" if names[_MOST_NAMED:] else ""
    )
