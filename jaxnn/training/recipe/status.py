"""How a fit ended."""

from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """Why a fit ended. Members compare equal to their names.

    Attributes:
        converged: `CostChange` or `GradientNorm` was met.
        target_met: `MaxError` or `MeanError` was met.
        stopped_early: `Patience` ran out.
        max_steps: Every step of the recipe ran.
        separable: The classes can be split perfectly, wholly or in part, so there is no optimum.
        diverged: The cost blew up.
        interrupted: Ctrl-C came first.
        stalled: Far values keep a regression from an optimum that can be confirmed.

    >>> jn.Status.converged == "converged"
    True
    """

    converged = "converged"
    target_met = "target_met"
    stopped_early = "stopped_early"
    max_steps = "max_steps"
    separable = "separable"
    diverged = "diverged"
    interrupted = "interrupted"
    stalled = "stalled"

    @property
    def code(self) -> int:
        """The number that stands for this status in compiled code and in saved files."""
        return BY_CODE.index(self)


BY_CODE = tuple(Status)  # Saved files hold these positions: add new members at the end.
RUNNING = -1


class ConvergenceWarning(UserWarning):
    """A fit missed the stop that its recipe asked for, or has no optimum that it can reach.

    >>> import warnings
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=2, stop=jn.MaxError(0.01))
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> print(caught[0].category.__name__, caught[0].message)
    ConvergenceWarning MaxError(tolerance=0.01) was not met in 2 steps.
    """


class _CarriesFit(BaseException):
    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class Diverged(_CarriesFit, FloatingPointError):
    """The cost blew up, most often because the learning rate is too high.

    It is a `FloatingPointError`, and `.fit` is the fit so far.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> recipe = jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=10.0), steps=100)
    >>> try:
    ...     jn.fit(jn.LinearRegression(), line, recipe=recipe)
    ... except jn.Diverged as error:
    ...     print(error.fit.status)
    diverged
    """


class Interrupted(_CarriesFit, KeyboardInterrupt):
    """Ctrl-C during a fit. `.fit` is the fit so far, ready for `jaxnn.resume`.

    From `fit_many`, it is a `Population` of the members that had finished, or None.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> try:
    ...     fit = jn.fit(jn.LinearRegression(), line)
    ... except jn.Interrupted as stopped:
    ...     fit = stopped.fit  # Keep the work so far.
    >>> issubclass(jn.Interrupted, KeyboardInterrupt)
    True
    """
