"""Rules that end a fit before its last step. They are tried at every check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import optax

from jaxnn import require
from jaxnn.models import Params
from jaxnn.shapes import Scalar
from jaxnn.training.recipe.status import Status


@dataclass(frozen=True)
class Reading:
    """What a stop rule sees at a check: JAX scalars. Costs are as in the fit's history.

    Attributes:
        steps: The steps done.
        cost, previous_cost: The training cost, and that of the check before; NaN if none was.
        score: The validation cost, or the training cost if there is no validation.
        best_score: The lowest `score` of the checks before; infinite if none was.
        scaled_gain: How far `score` is below `best_score`, in the units of `Patience`.

    >>> class Halved(jn.StopRule):
    ...     def met(self, reading):
    ...         return reading.cost < reading.previous_cost / 2
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=1000, stop=Halved())
    >>> jn.fit(jn.LinearRegression(), line, recipe=recipe).history.cost.round(1)
    array([10.5,  3.5])
    """

    steps: Scalar
    cost: Scalar
    previous_cost: Scalar
    score: Scalar
    best_score: Scalar
    scaled_gain: Scalar
    _gradient: Callable[[], Params]  # These take a pass over the rows, so they wait to be read.
    _errors: Callable[[], tuple[Scalar, Scalar]]

    @property
    def gradient_norm(self) -> Scalar:
        """The length of the full gradient; in the scaled coordinates, as for `GradientNorm`."""
        return optax.tree.norm(self._gradient())

    @property
    def max_error(self) -> Scalar:
        """The largest |output - target| on the training rows."""
        return self._errors()[0]

    @property
    def mean_error(self) -> Scalar:
        """The mean |output - target| on the training rows."""
        return self._errors()[1]


class StopRule:
    """The base of all stop rules. For one of your own, subclass it and define `met`.

    A recipe's rules are tried at each check: by default, after every epoch.

    Attributes:
        status: How a fit that it stops has ended: "converged", "target_met" or "stopped_early".
        in_a_row: At how many checks in a row it must be met.
        exact: Whether it needs the training cost afresh, and not as the batches' running mean.
        traced: The names of the numbers in it that may change without compiling again.

    >>> class CostBelowOne(jn.StopRule):
    ...     def met(self, reading):
    ...         return reading.cost < 1
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=1000, stop=CostBelowOne())
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> print(fit.status, fit.steps)
    target_met 3
    """

    status: ClassVar[str] = Status.target_met
    in_a_row = 1
    exact: ClassVar[bool] = True
    traced: ClassVar[tuple[str, ...]] = ()

    def met(self, reading: Reading) -> Scalar:
        """A JAX Boolean. It is traced, so join conditions with & and |, and not with `if`."""
        raise NotImplementedError(f"{type(self).__name__} must define met(reading)")


@dataclass(frozen=True)
class _Tolerance(StopRule):
    tolerance: float
    traced: ClassVar[tuple[str, ...]] = ("tolerance",)

    def __post_init__(self) -> None:
        require.settle(self, tolerance=require.number("tolerance", self.tolerance))


@dataclass(frozen=True)
class CostChange(_Tolerance):
    """Stop once |cost - previous cost| < `tolerance`, for the training cost at two checks running.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=1000, stop=jn.CostChange(0.01))
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> print(fit.status, fit.steps)
    converged 8
    """

    status = Status.converged

    def met(self, reading: Reading) -> Scalar:
        return jnp.abs(reading.cost - reading.previous_cost) < self.tolerance


@dataclass(frozen=True)
class GradientNorm(_Tolerance):
    """Stop once the length of the full gradient g, sqrt(Σg²), is at most `tolerance`.

    With `scale=True` this is the gradient in the scaled coordinates, which have no units.
    The rule waits until `after` steps are done.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=1000, stop=jn.GradientNorm(0.1))
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> print(fit.status, fit.steps)
    converged 9
    """

    after: int = 0
    traced = ("tolerance", "after")
    status = Status.converged

    def __post_init__(self) -> None:
        super().__post_init__()
        require.settle(self, after=require.count("after", self.after, least=0))

    def met(self, reading: Reading) -> Scalar:
        return (reading.steps >= self.after) & (reading.gradient_norm <= self.tolerance)


@dataclass(frozen=True)
class MaxError(_Tolerance):
    """Stop once |output - target| ≤ `tolerance` for every output on every training row.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=1000, stop=jn.MaxError(0.5))
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> print(fit.status, fit.steps)
    target_met 5
    """

    exact = False

    def met(self, reading: Reading) -> Scalar:
        return reading.max_error <= self.tolerance


@dataclass(frozen=True)
class MeanError(_Tolerance):
    """Stop once the mean of |output - target| over training rows and outputs is ≤ `tolerance`.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=1000, stop=jn.MeanError(0.5))
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> print(fit.status, fit.steps)
    target_met 4
    """

    exact = False

    def met(self, reading: Reading) -> Scalar:
        return reading.mean_error <= self.tolerance


@dataclass(frozen=True)
class Patience(StopRule):
    """Stop after `checks` checks in a row that beat the best cost by no more than `tolerance`.

    It watches the validation cost, or the training cost if there is no validation. Where
    targets are scaled, `tolerance` is in the scaled units.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=1000, stop=jn.Patience(3, tolerance=0.01))
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> print(fit.status, fit.steps)
    stopped_early 10
    """

    checks: int
    tolerance: float = 0.0
    status = Status.stopped_early
    exact = False
    traced = ("checks", "tolerance")

    def __post_init__(self) -> None:
        require.settle(
            self,
            checks=require.count("Patience's checks", self.checks),
            tolerance=require.number("tolerance", self.tolerance),
        )

    @property
    def in_a_row(self) -> int:  # type: ignore[override]
        return self.checks

    def met(self, reading: Reading) -> Scalar:
        return ~(reading.scaled_gain > self.tolerance)
