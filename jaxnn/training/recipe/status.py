"""How a fit ended."""

from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """Why a fit ended. Members compare equal to their names."""

    converged = "converged"
    """`CostChange` or `GradientNorm` was met."""
    target_met = "target_met"
    """`MaxError` or `MeanError` was met."""
    stopped_early = "stopped_early"
    """`Patience` ran out."""
    max_steps = "max_steps"
    """Every step of the recipe ran."""
    separable = "separable"
    """The classes can be split perfectly, wholly or in part, so there is no optimum."""
    diverged = "diverged"
    """The cost blew up."""
    interrupted = "interrupted"
    """Ctrl-C came first."""
    stalled = "stalled"
    """Far values keep a regression from an optimum that can be confirmed."""

    @property
    def code(self) -> int:
        """The number that stands for this status in compiled code and in saved files."""
        return BY_CODE.index(self)


BY_CODE = tuple(Status)  # Saved files hold these positions: add new members at the end.
RUNNING = -1


class ConvergenceWarning(UserWarning):
    """A fit missed the stop that its recipe asked for."""


class _CarriesFit(BaseException):
    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class Diverged(_CarriesFit, FloatingPointError):
    """The cost blew up. `.fit` is the fit so far."""


class Interrupted(_CarriesFit, KeyboardInterrupt):
    """Ctrl-C during a fit. `.fit` is the fit so far, ready for `jaxnn.resume`.

    From `fit_many`, it is a `Population` of the members that had finished, or None.
    """
