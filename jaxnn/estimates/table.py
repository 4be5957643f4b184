"""What `inference` gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.estimates.information import Coordinates, logits_of
from jaxnn.models import output_kind
from jaxnn.models.layers import squash
from jaxnn.shapes import Matrix
from jaxnn.sparse import dense
from jaxnn.training.results import prediction
from jaxnn.training.results.fit import Fit
from jaxnn.wording import plain_number, printable

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("estimate", "standard_error", "statistic", "p_value", "low", "high")
INTERCEPT = "(intercept)"


class Interval(NamedTuple):
    """Predictions with their intervals: `estimate`, `low` and `high`.

    Each has the shape of `Fit.predict`. The ends are NaN where the rows cannot tell.
    """

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Uncertainty(NamedTuple):
    coordinates: Coordinates
    covariance: Matrix  # In those, for each output in turn.
    endless: Matrix  # Directions in which the cost has no optimum.
    noise: np.ndarray | None  # `(outputs,)`: the variance of a target, under least squares.


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """Coefficients with their standard errors, tests and intervals. Printing it gives a table.

    Each array has a value for each coefficient: an output's intercept, then its weights. A
    softmax's are relative to class 0, which has none.

    Attributes:
        terms, outputs: Each coefficient's input, and its class or target; None with one output.
        estimate, standard_error: The coefficients, and how far chance in the rows would move them.
        reasons: For each, why it has no standard error, or "".
        notes: The same in words, and whatever else a reader should know.
        robust, confidence: Whether the errors are the sandwich's, and the intervals' level.
        degrees_of_freedom: Of Student's t; None where the tests are normal.
        dispersion: The estimated variance of least squares, or 1 / shape of a gamma; else None.
        log_likelihood, aic: NaN for a cost that is no likelihood. The AIC counts the coefficients
            that are not aliased, and not a dispersion.

    >>> data = jn.Data([0, 1, 2, 3], [2, 2, 4, 8])
    >>> table = jn.inference(jn.fit(jn.LinearRegression(), data), data)
    >>> print(table.to_frame().round(1))
                 estimate  standard_error  statistic  p_value  low  high
    term
    (intercept)       1.0             1.2        0.8      0.5 -4.1   6.1
    x1                2.0             0.6        3.2      0.1 -0.7   4.7
    """

    terms: list[str]
    outputs: list[Any] | None
    estimate: np.ndarray
    standard_error: np.ndarray
    reasons: list[str]
    notes: list[str]
    robust: bool
    confidence: float
    degrees_of_freedom: float | None
    dispersion: Any
    log_likelihood: float
    aic: float
    _fit: Fit
    _uncertainty: Uncertainty | None

    @property
    def statistic(self) -> np.ndarray:
        """t or z: each estimate over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has no error.
            return self.estimate / self.standard_error

    @property
    def p_value(self) -> np.ndarray:
        """The chance of a statistic this far from 0, either way, if the coefficient were 0."""
        from scipy import special  # Late: it is slow to import.

        below, freedom = -np.abs(self.statistic), self.degrees_of_freedom
        return 2 * (special.ndtr(below) if freedom is None else special.stdtr(freedom, below))

    @property
    def low(self) -> np.ndarray:
        """The lower end of each coefficient's confidence interval."""
        return self.estimate - self._reach * self.standard_error

    @property
    def high(self) -> np.ndarray:
        """The upper end of each coefficient's confidence interval."""
        return self.estimate + self._reach * self.standard_error

    def to_frame(self) -> "pd.DataFrame":
        """A row for each coefficient, under its term and, with several, its output."""
        import pandas as pd

        index: Any = pd.Index(self.terms, name="term")
        if self.outputs is not None:
            index = pd.MultiIndex.from_arrays([self.outputs, self.terms], names=["output", "term"])
        return pd.DataFrame({name: getattr(self, name) for name in COLUMNS}, index)

    def predict(self, x: ArrayLike, *, observation: bool = False) -> Interval:
        """Predictions, with an interval for the mean or, in least squares, a new `observation`."""
        fit, own = self._fit, self._uncertainty
        estimate = fit.predict(x)
        if own is None:
            return Interval(estimate, estimate * np.nan, estimate * np.nan)
        if observation and own.noise is None:
            raise ValueError("observation=True is for least squares; leave it out, for the mean")
        table = dense(prediction.as_inputs(fit.problem, x, None)[0])
        design, kind = own.coordinates.design(table), output_kind(fit.model, fit.problem.n_outputs)
        logits, size = logits_of(fit.params, table, own.coordinates.shift), own.coordinates.size
        blocks = own.covariance.reshape(-1, size, len(own.covariance) // size, size)
        spreads = np.einsum("ri,aibj,rj->rab", design, blocks, design, optimize=True)
        if kind == "softmax":  # On each class's log-odds, so that the ends stay between 0 and 1.
            from scipy.special import logsumexp

            others = np.where(np.eye(logits.shape[1], dtype=bool), -np.inf, logits[:, None, :])
            rest = logsumexp(others, axis=2)
            slopes = (np.eye(logits.shape[1]) - np.exp(others - rest[:, :, None]))[:, :, 1:]
            variance = np.einsum("rka,rab,rkb->rk", slopes, spreads, slopes, optimize=True)
            logits, kind = logits - rest, "sigmoid"
        else:
            variance = spreads.diagonal(axis1=1, axis2=2) + (own.noise if observation else 0)
        reach = self._reach * np.sqrt(np.maximum(variance, 0))
        reach[_is_unknown(own, table, design)] = np.nan
        with np.errstate(over="ignore"):
            ends = (squash(kind, logits + side * reach).reshape(estimate.shape) for side in (-1, 1))
            return Interval(estimate, *ends)

    def withheld(self, reason: str, note: str) -> Inference:
        """With the estimates alone."""
        blank, reasons = np.full(len(self.terms), np.nan), [reason] * len(self.terms)
        changes: Any = {"standard_error": blank, "reasons": reasons, "notes": [note], "aic": np.nan}
        return replace(self, _uncertainty=None, **changes)

    def cells(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows of the printed table."""
        letter, level = (
            "z" if self.degrees_of_freedom is None else "t",
            f"{100 * self.confidence:g}%",
        )
        header = ["", "estimate", "std. error", letter, "p", f"{level} from", "to", ""]
        rows = []
        figures = zip(*(getattr(self, name) for name in COLUMNS), strict=True)
        for term, reason, (estimate, error, statistic, p, low, high) in zip(
            self.terms, self.reasons, figures, strict=True
        ):
            chance = "<0.0001" if p < 1e-4 else f"{p:.4f}"
            tests = [
                plain_number(error),
                f"{statistic:.2f}",
                chance,
                plain_number(low),
                plain_number(high),
            ]
            rows.append([term, plain_number(estimate, 6), *([""] * 5 if reason else tests), reason])
        if self.outputs is not None:
            header, rows = (
                ["", *header],
                [[str(a), *b] for a, b in zip(self.outputs, rows, strict=True)],
            )
        used = [at for at in range(len(header)) if any(row[at] for row in rows)]
        return [header[at] for at in used], [[row[at] for at in used] for row in rows]

    def footer(self) -> list[str]:
        """The lines under the printed table."""
        figures = {"Log-likelihood": self.log_likelihood, "AIC": self.aic}
        known = [f"{name} {value:,.2f}" for name, value in figures.items() if np.isfinite(value)]
        return [", ".join(known) + ".", *self.notes] if known else self.notes

    def __repr__(self) -> str:
        header, rows = self.cells()
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if title else cell.ljust(width)
                for cell, width, title in zip(row, widths, header, strict=True)
            ).rstrip()
            for row in (header, *rows)
        ]
        return "\n".join(map(printable, lines + self.footer()))

    @cached_property
    def _reach(self) -> float:
        """Of an interval, in standard errors."""
        from scipy import special

        share, freedom = (1 + self.confidence) / 2, self.degrees_of_freedom
        return float(special.ndtri(share) if freedom is None else special.stdtrit(freedom, share))


def _is_unknown(own: Uncertainty, x: Matrix, design: Matrix) -> np.ndarray:
    """Which rows' logits depend on a direction that the fitted rows left open."""
    centred, flat = x - own.coordinates.shift, own.coordinates.flat
    rounding = 1e-6 * (np.abs(centred) + own.coordinates.spread) + 1e-12 * np.abs(x)
    endless = own.endless.reshape(
        len(own.endless) // design.shape[1], design.shape[1], own.endless.shape[1]
    )
    along = np.abs(design @ endless).max(axis=(0, 2), initial=0)
    is_aliased = (np.abs(centred @ flat) > rounding @ np.abs(flat)).any(axis=1)
    return is_aliased | (along > 1e-4 * np.linalg.norm(design, axis=1))
