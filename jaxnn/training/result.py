"""A fitted model."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike
from jaxnn.models import Model, Params
from jaxnn.runtime.precision import precision
from jaxnn.training import prediction
from jaxnn.training.driver import Outcome
from jaxnn.training.finishing import in_user_units
from jaxnn.training.recipe import Recipe
from jaxnn.training.scaling import Scaling
from jaxnn.training.setup import Setup
from jaxnn.training.status import BY_CODE, Status


@dataclass(frozen=True, eq=False)
class History:
    """Costs along the way. As an array or a sequence, it is `cost`.

    It has a point for each check (by default, each epoch) up to 2,048, then for every second
    check until their number has doubled, and so on.

    Attributes:
        steps: `(points,)`.
        cost: The training cost, `(points,)`. With mini-batches it is the mean over the batches
            since the last check, unless a stop rule or `keep` needs it measured afresh.
        validation_cost: `(points,)`, without the penalty; None without validation.
    """

    steps: np.ndarray
    cost: np.ndarray
    validation_cost: np.ndarray | None

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, index: Any) -> Any:
        return self.cost[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.cost, dtype, copy=copy)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` returns: parameters, how the descent ended, and what a resume needs."""

    setup: Setup
    seed: int
    outcome: Outcome  # Of one member, without the member axis.

    @property
    def model(self) -> Model:
        return self.setup.model

    @property
    def recipe(self) -> Recipe:
        return self.setup.recipe

    @property
    def cost_function(self) -> CostLike:
        return self.setup.cost

    @property
    def scaling(self) -> Scaling | None:
        """How the recipe scaled the data, or None."""
        return self.setup.scaling

    @cached_property
    def params(self) -> Params:
        """The kept parameters, as NumPy arrays in the user's units; float64 if they were scaled.

        UESMANN and a user's own model cannot take up a scaling. With `scale=True`, their
        parameters act on `fit.scaling.inputs(x)`; `predict` sees to that.
        """
        return user_params(self.setup, self.outcome.report.params)

    @property
    def status(self) -> Status:
        return BY_CODE[self.outcome.status]

    @property
    def steps(self) -> int:
        return int(self.outcome.steps)

    @property
    def cost(self) -> float:
        """The cost of `params` on the training rows, penalty included."""
        return float(self.outcome.report.cost)

    @property
    def validation_cost(self) -> float | None:
        """The cost of `params` on all held-out rows, without the penalty."""
        return (
            None if self.recipe.validation is None else float(self.outcome.report.validation_cost)
        )

    @cached_property
    def history(self) -> History:
        outcome, report = self.outcome, self.outcome.report
        count = int((outcome.log_steps <= self.steps).sum())
        closes = not count or outcome.log_steps[count - 1] < self.steps

        def column(logged: np.ndarray, last: Any) -> np.ndarray:
            return np.append(logged[:count], last) if closes else logged[:count]

        held_out = column(outcome.log_validation_cost, report.last_validation_cost)
        return History(
            column(outcome.log_steps, outcome.steps),
            column(outcome.log_cost, report.last_cost),
            None if self.recipe.validation is None else held_out,
        )

    def predict(self, x: Any, h: Any = None, *, dtype: str | None = None) -> np.ndarray:
        """Outputs `(rows, outputs)`, or `(rows,)` if y was flat and there is one output.

        Classifiers give probabilities. A DataFrame's columns are matched by name.
        `dtype="float64"` works out a float32 fit's outputs in float64.
        """
        return prediction.like_targets(self.setup, self._outputs(x, h, "apply", dtype))

    def logits(self, x: Any, h: Any = None, *, dtype: str | None = None) -> np.ndarray:
        """What `predict` gives before its sigmoid or softmax."""
        return prediction.like_targets(self.setup, self._outputs(x, h, "logits", dtype))

    def _outputs(self, x: Any, h: Any, method: str, dtype: str | None) -> np.ndarray:
        setup = self.setup
        require.choice("dtype", dtype, (None, setup.dtype, "float64"))
        if type(setup.model) in prediction.REGRESSIONS and setup.dtype == "float64":
            return prediction.predict_regression(setup, self._layer, x, h, method)
        setup = setup if dtype is None else replace(setup, dtype=dtype)
        inputs = prediction.as_inputs(setup, x, h)
        return prediction.predict(setup, self._on_device, *inputs, method=method)

    @cached_property
    def _on_device(self) -> Params:
        with precision("float64" if self.setup.folded else self.setup.dtype):
            return jax.device_put(self.outcome.report.params)

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached copies: JAX would unpickle a float64 array as float32."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _layer(self) -> Params:
        """A copy of `params` that the user cannot have written to."""
        return user_params(self.setup, self.outcome.report.params)

    def __repr__(self) -> str:
        return f"Fit({self.model!r}, {self.status}, steps={self.steps}, cost={self.cost:.6g})"


def user_params(setup: Setup, params: Params) -> Params:
    """A copy of kept parameters, in the user's units where the model allows it."""
    return jax.tree.map(np.array, params) if setup.folded else in_user_units(setup, params)
