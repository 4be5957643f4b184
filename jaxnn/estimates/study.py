"""Works out a regression's covariance, and which coefficients it means anything for."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import Gamma, Huber, Poisson, SquaredError, as_cost
from jaxnn.data import Data
from jaxnn.estimates.information import Coordinates, Information, information, logits_of
from jaxnn.estimates.table import INTERCEPT, Inference, Uncertainty
from jaxnn.models import Layer, gives_classes, has_log_link, has_own_equation, output_kind
from jaxnn.models.layers import squash
from jaxnn.ownership import is_stock
from jaxnn.shapes import Matrix
from jaxnn.sparse import dense
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import Status
from jaxnn.training.recipe.stopping import GradientNorm
from jaxnn.training.regression.defaults import promises_optimum
from jaxnn.training.regression.surface import row_sizes
from jaxnn.training.regression.verdicts import examined
from jaxnn.training.results.fit import Fit

_MOST_NAMED = 8
_NEAR_ENOUGH = 0.01  # In standard errors, from the optimum.
NOTES = {
    "penalised": "A penalty pulls {} towards zero, so standard errors would mislead.",
    "aliased": "Other values for {} would fit as well, since a column is constant or a sum of "
    "multiples of others. Drop one column of each such set.",
    "separated": "The rows are separable, so the size of the estimate for {} is arbitrary.",
}


class Study:
    """Arrays here have a value for each coefficient, or for each coordinate of each output."""

    def __init__(self, fit: Fit, problem: Problem, table: Inference, are_copies: bool) -> None:
        self._problem, self._table, self._cost = problem, table, as_cost(problem.cost)
        self._layer, rows = (
            Layer(*(np.asarray(own, float) for own in fit.params)),
            problem.rows.train,
        )
        if rows.weight is not None and not rows.weight.all():
            rows = rows.take(rows.weight > 0)
        weight = np.ones(len(rows.y)) if rows.weight is None else rows.weight
        self._rows = Data(dense(rows.x), rows.y, None, weight)
        self._precisions = np.ones(len(weight)) if are_copies else weight
        self._is_separable = _is_separable(fit, problem)
        # A perfect fit's errors are rounding, beside which any distance would seem large.
        self._is_examined = (
            fit.status == Status.converged
            and promises_optimum(problem)
            and all(getattr(rule, "tolerance", 1) <= 1e-7 for rule in fit.recipe.goals)
        )
        self._n_outputs = problem.n_outputs - is_softmax(problem)
        self._coordinates, self._sums = self._measured()

    def result(self) -> Inference:
        table, sums, coordinates = self._table, self._sums, self._coordinates
        to_user = np.kron(np.eye(self._n_outputs), coordinates.to_user)
        freedom = (self._rows.weight / self._precisions).sum() - coordinates.size
        if (sums.pearson is not None and freedom <= 0) or not coordinates.size:
            return table.withheld(
                "too few rows", "The rows' total weight is no more than the coefficients."
            )
        if type(self._cost) is Huber and (few := self._too_few_within_delta()):
            return table.withheld("no curvature", few)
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

    def _too_few_within_delta(self) -> str:
        """Only those rows give Huber's cost its curvature, and the optimum always has a few."""
        rows, size = self._rows, self._coordinates.size
        is_near = np.abs(self._outputs() - rows.y) <= self._cost.delta  # type: ignore[attr-defined]
        near = is_near.sum(axis=0).min()
        if near >= min(5 * size + 10, (len(rows.y) + size) / 2):
            return ""
        return (
            f"Only {near:,} of {len(rows.y):,} errors are within delta, too few to measure the "
            "cost's curvature. Raise delta to about the usual error, or use datasets.bootstrap."
        )

    def _outputs(self) -> Matrix:
        logits = logits_of(self._layer, self._rows.x, self._coordinates.shift)
        return squash(self._problem.model.output, logits)  # type: ignore[attr-defined]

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
        sums = information(
            self._problem,
            self._layer,
            self._rows,
            self._precisions,
            coordinates,
            self._table.robust,
        )
        kept = slice(coordinates.size * is_softmax(self._problem), None)  # Class 0 stays at zero.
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
        coupling = np.eye(self._n_outputs) - is_softmax(self._problem) / self._problem.n_outputs
        if not self._rates().any():
            return np.zeros((to_user.shape[1],) * 2), np.zeros(to_user.shape[1])
        pulls = to_user.T @ np.kron(coupling, np.diag(self._rates()))
        return pulls @ to_user, pulls @ self._table.estimate

    def _inverted(self, hessian: Matrix) -> tuple[Matrix | None, Matrix]:
        """Its inverse, if it has one but for the endless directions; and those."""
        if not np.isfinite(hessian).all():
            return None, hessian[:, :0]
        if not self._is_separable:
            return _inverse(hessian), hessian[:, :0]
        if gives_classes(self._problem.model):
            values, vectors = np.linalg.eigh(hessian)
            is_kept = values > 1e-5 * self._rows.weight.sum()
        else:
            values, vectors = np.linalg.eigh(self._moments_of_held_rows())
            is_kept = values > 1e-10 * values[-1]
        kept = vectors[:, is_kept]
        inverse = _inverse(kept.T @ hessian @ kept)
        return None if inverse is None else kept @ inverse @ kept.T, vectors[:, ~is_kept]

    def _moments_of_held_rows(self) -> Matrix:
        """Under a log link, those of all rows but the zeros whose means are running away."""
        from scipy.linalg import block_diag

        design = self._coordinates.design(self._rows.x) / row_sizes(self._rows.x)[:, None]
        means, is_counted = self._outputs(), self._rows.y > 0
        is_held = means > 1e-2 * np.where(is_counted, means, np.inf).min(axis=0)
        return block_diag(*(design[own].T @ design[own] for own in is_held.T))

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
        for reason, note in NOTES.items():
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
        pearson, rows = self._sums.pearson, self._rows
        if (
            type(self._cost) is SquaredError
            and (pearson <= 1e-29 * rows.weight @ np.square(rows.y, dtype=float)).any()
        ):
            notes.append("The fit is exact, so its errors and tests show only rounding.")
        if (self._precisions != 1).any():
            notes.append("A row's weight is its precision, such as an exposure or its trials.")
        elif (rows.weight != 1).any():
            notes.append("A row's weight counts as so many copies of it.")
        return notes

    def _log_likelihood(self, dispersion: Any) -> float:
        cost, is_own = self._cost, has_own_equation(self._problem.model)
        if type(cost) is Huber or (is_own and type(cost) in (SquaredError, Gamma)):
            return np.nan
        is_whole = type(cost) is Poisson and not cost.deviance and (self._precisions == 1).all()
        if is_own or is_whole or type(cost) not in (SquaredError, Poisson, Gamma):
            return -self._sums.loss
        from scipy.special import gammaln, xlogy

        y, means = self._rows.y.astype(float), self._outputs()
        copies, precisions = self._rows.weight / self._precisions, self._precisions[:, None]
        if type(cost) is Poisson:
            y, means = y * precisions, means * precisions
            each = xlogy(y, means) - means - gammaln(y + 1)
        elif type(cost) is SquaredError:
            variances = self._rows.weight @ (y - means) ** 2 / copies.sum() / precisions
            each = -(np.log(2 * np.pi * variances) + 1) / 2
        else:
            shape = precisions / dispersion
            ratios = shape * y / means
            each = shape * np.log(ratios) - ratios - np.log(y) - gammaln(shape)
        return float(copies @ each.sum(axis=1))


def _inverse(hessian: Matrix) -> Matrix | None:
    """None unless it is positive definite."""
    factor = 1 / np.sqrt(hessian.diagonal())  # Outputs may be on very different scales.
    if not np.isfinite(factor).all():
        return None
    values, vectors = np.linalg.eigh(hessian * factor * factor[:, None])
    vectors *= factor[:, None]
    return vectors / values @ vectors.T if (values > 1e-12).all() else None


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


def is_softmax(problem: Problem) -> bool:
    return output_kind(problem.model, problem.n_outputs) == "softmax"


def _listed(names: list[str]) -> str:
    shown = [name if name == INTERCEPT else repr(name) for name in names[:_MOST_NAMED]]
    return ", ".join(shown) + (
        f" and {len(names) - len(shown)} more" if names[_MOST_NAMED:] else ""
    )
