"""How to descend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.data import Data
from jaxnn.training.recipe.optimizer import OptimizerLike
from jaxnn.training.recipe.status import Status
from jaxnn.training.recipe.stopping import StopRule
from jaxnn.training.recipe.validation import Validation

SHUFFLES = ("rows", "stride", "alternate", "none")
_ENDINGS = ("converged", "target_met", "stopped_early")


@dataclass(frozen=True)
class Recipe:
    """How to descend. It does exactly what it says: no hidden scaling, penalty or stop.

    Alter one with `dataclasses.replace`.

    Attributes:
        optimizer: An `Optimizer`, or a ready-made Optax transformation.
        steps: The most updates to make. Give this or `epochs`.
        epochs: The most passes over the training rows.
        batch_size: Rows per update; all of them by default.
        shuffle: Each epoch's order. "rows" is a free shuffle. "stride" moves whole blocks of
            consecutive rows, one row per level of `h`. "alternate" shuffles, then cycles
            through the levels of `h`. "none" keeps the given order.
        stop: A stop rule or several. The first that is met ends the fit.
        validation: A fraction to hold out, your own `Data`, or a `Validation`.
        keep: "last" or "best" weights. By default the best if there is validation, else the
            last. Without validation, "best" goes by the training cost.
        scale: Descend on scaled inputs, and with a linear output on scaled targets under
            `SquaredError`, `Huber` or `Quantile`. "all" does so under any cost, which suits one
            that reads only the errors. Either way, code of your own is handed your own units.
        dtype: "float32" or "float64". By default float64 for regressions, else float32.
        conventions: "sklearn" keeps the books as scikit-learn's MLP does. A network's `l2` and
            `Patience`'s tolerance are in your units. The history has every epoch, as the mean
            over its batches before their updates, with a squared error averaged over outputs.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=jn.Recipe(sgd, steps=1))
    >>> fit.params.bias.round(3)  # From 0, one step of 0.1 times the mean of y
    array([0.4])
    """

    optimizer: OptimizerLike
    steps: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    shuffle: str = "rows"
    stop: StopRule | Sequence[StopRule] | None = None
    validation: float | Data | Validation | str | None = None
    keep: str | None = None
    scale: bool | str = False
    dtype: Any = None
    conventions: str = "jaxnn"

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, OptimizerLike.__value__):
            raise ValueError(
                "optimizer must be a jaxnn.Optimizer, such as Optimizer(optax.sgd, "
                f"learning_rate=0.1), or an Optax transformation, got {self.optimizer!r}"
            )
        if (self.steps is None) == (self.epochs is None):
            raise ValueError(
                f"give either steps or epochs, got steps={self.steps} and epochs={self.epochs}"
            )
        for name, least in (("steps", 0), ("epochs", 0), ("batch_size", 1)):
            if (value := getattr(self, name)) is not None:
                require.settle(self, **{name: require.count(name, value, least=least)})
        require.choice("shuffle", self.shuffle, SHUFFLES)
        require.choice("keep", self.keep, ("last", "best", None))
        require.choice("conventions", self.conventions, ("jaxnn", "sklearn"))
        require.choice("scale", self.scale, (True, False, "all"))
        require.settle(
            self,
            scale=self.scale if self.scale == "all" else bool(self.scale),
            dtype=_dtype_name(self.dtype),
        )
        if isinstance(self.stop, list):
            require.settle(self, stop=tuple(self.stop))
        if not all(isinstance(rule, StopRule) for rule in self.rules):
            raise ValueError(
                f"stop must be a rule such as CostChange(1e-6), or several, got {self.stop!r}"
            )
        for rule in self.rules:
            require.choice(f"{type(rule).__name__}.status", rule.status, _ENDINGS)
        if isinstance(self.validation, np.floating):
            require.settle(self, validation=float(self.validation))
        _ = self.holdout  # Building it checks it.

    @property
    def rules(self) -> tuple[StopRule, ...]:
        """`stop` as a tuple."""
        if self.stop is None:
            return ()
        return self.stop if isinstance(self.stop, tuple) else (self.stop,)

    @property
    def goals(self) -> tuple[StopRule, ...]:
        """The rules that a fit can succeed by, and so miss."""
        return tuple(rule for rule in self.rules if rule.status != Status.stopped_early)

    @property
    def seeks_convergence(self) -> bool:
        return any(rule.status == Status.converged for rule in self.rules)

    @property
    def holdout(self) -> Validation | None:
        """`validation` in its full form."""
        if self.validation is None or isinstance(self.validation, Validation):
            return self.validation
        return Validation(self.validation)  # type: ignore[arg-type]

    @property
    def keeps_best(self) -> bool:
        return self.keep == "best" or (self.keep is None and self.validation is not None)


def _dtype_name(dtype: Any) -> str | None:
    if dtype is None:
        return None
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = dtype
    require.choice("dtype", name, ("float32", "float64"))
    return name
