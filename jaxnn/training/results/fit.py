"""A fitted model."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.costs import CostLike
from jaxnn.models import Model, Params
from jaxnn.models.sizes import type_in
from jaxnn.runtime.precision import precision
from jaxnn.training.loop.state import Outcome
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import BY_CODE, Status
from jaxnn.training.regression.defaults import without_drift
from jaxnn.training.results import prediction
from jaxnn.training.results.records import History, Records, Source, history_of
from jaxnn.training.scaling.scaling import Scaling, absorbs_scaling


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` returns: parameters, how the descent ended, and what a resume needs.

    Attributes:
        seed: It picked the starting weights and the order of the rows.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> fit = jn.fit(jn.LinearRegression(), line)
    >>> print(fit.status, round(fit.cost, 6), fit.params.weight.shape)
    converged 0.0 (1, 1)
    >>> fit.predict([4, 5]).round(3)
    array([ 9., 11.])
    """

    problem: Problem
    seed: int
    outcome: Outcome  # Of one member, without the member axis.

    @property
    def model(self) -> Model:
        """The model that was fitted."""
        return self.problem.model

    @property
    def recipe(self) -> Recipe:
        """The recipe that was followed: the default, if none was given."""
        return self.problem.recipe

    @property
    def cost_function(self) -> CostLike:
        """The cost that was minimised. `cost` is its value."""
        return self.problem.cost

    @property
    def scaling(self) -> Scaling | None:
        """How the recipe scaled the data, or None."""
        return self.problem.scaling

    @cached_property
    def params(self) -> Params:
        """The kept parameters, as NumPy arrays in the user's units; float64 if they were scaled.

        UESMANN and a user's own model cannot take up a scaling. With `scale=True`, their
        parameters act on `fit.scaling.inputs(x)`; `predict` sees to that.
        """
        return user_params(self.problem, self.outcome.params)

    @property
    def status(self) -> Status:
        """Why the fit ended, as a `Status`."""
        return BY_CODE[self.outcome.status]

    @property
    def steps(self) -> int:
        """How many updates were made."""
        return int(self.outcome.steps)

    @property
    def cost(self) -> float:
        """The cost of `params` on the training rows, penalty included."""
        return float(self.outcome.cost)

    @property
    def validation_cost(self) -> float | None:
        """The cost of `params` on all held-out rows, without the penalty; None if none were."""
        return None if self.recipe.validation is None else float(self.outcome.validation_cost)

    @cached_property
    def history(self) -> History:
        """The costs along the way, as a `History`."""
        return history_of([self._source], ())

    @cached_property
    def watched(self) -> Records:
        """A `Watched` for each name in `watch`."""
        return Records([self._source], ())

    @property
    def _source(self) -> Source:
        first = np.zeros(1, int)
        return Source(self.problem, self.outcome.members(np.newaxis), first, first)

    def predict(
        self, x: ArrayLike, h: ArrayLike | None = None, *, dtype: str | None = None
    ) -> np.ndarray:
        """Outputs `(rows, outputs)`, or `(rows,)` if y was flat and there is one output.

        Classifiers give probabilities. A DataFrame's columns are matched by name.
        `dtype="float64"` works out a float32 fit's outputs in float64.
        """
        return prediction.like_targets(self.problem, self._outputs(x, h, "apply", dtype))

    def logits(
        self, x: ArrayLike, h: ArrayLike | None = None, *, dtype: str | None = None
    ) -> np.ndarray:
        """What `predict` gives before its sigmoid, softmax or exponential."""
        return prediction.like_targets(self.problem, self._outputs(x, h, "logits", dtype))

    def _outputs(
        self, x: ArrayLike, h: ArrayLike | None, method: str, dtype: str | None
    ) -> np.ndarray:
        problem = self.problem
        require.choice("dtype", dtype, (None, problem.dtype, "float64"))
        if problem.predicts_on_host:
            return prediction.predict_regression(problem, self._layer, x, h, method)
        x, h = prediction.as_inputs(problem, x, h)
        if prediction.is_light(problem, len(x)):
            params = self._in_float64 if dtype == "float64" else self.outcome.params
            return prediction.predict_light(problem, params, x, dtype or problem.dtype, method)
        problem = problem if dtype is None else replace(problem, dtype=dtype)
        return prediction.predict(problem, self._on_device, x, h, method=method)

    @cached_property
    def _in_float64(self) -> Params:
        return jax.tree.map(lambda a: a.astype(type_in("float64", a)), self.outcome.params)

    @cached_property
    def _on_device(self) -> Params:
        with precision("float64" if self.problem.folded else self.problem.dtype):
            return jax.device_put(self.outcome.params)

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached copies: JAX would unpickle a float64 array as float32."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _layer(self) -> Params:
        """A copy of `params` that the user cannot have written to."""
        return user_params(self.problem, self.outcome.params)

    def __repr__(self) -> str:
        return f"Fit({self.model!r}, {self.status}, steps={self.steps}, cost={self.cost:.6g})"


def user_params(problem: Problem, params: Params) -> Params:
    """A copy of kept parameters, in the user's units where the model allows it."""
    return jax.tree.map(np.array, params) if problem.folded else fold(problem, params)


def fold(problem: Problem, params: Params) -> Params:
    """A copy of the descent's parameters, with the scaling folded in if the model allows it."""
    params = without_drift(problem, params)
    if problem.scaling is None or not absorbs_scaling(problem.model):
        return jax.tree.map(np.array, params)
    # In float32, a bias that has taken up a large shift would lose the signal.
    with np.errstate(over="ignore", invalid="ignore"):  # Those of a diverged fit are infinite.
        return problem.scaling.to_user(
            problem.model, jax.tree.map(lambda a: a.astype(float), params)
        )
