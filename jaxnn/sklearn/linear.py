"""Linear and logistic regression as estimators."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from jaxnn import models, require
from jaxnn.costs import CrossEntropy, SquaredError
from jaxnn.data import Data
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.sklearn.base import Classifier, Regressor, Values, all_or_nothing, read_only
from jaxnn.training.fit import announce, solve
from jaxnn.training.preparing.defaults import default_recipe
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.stopping import GradientNorm


@dataclass(eq=False, repr=False)
class LinearRegression(Regressor):
    """Least squares, or ridge regression with `alpha` as in scikit-learn's `Ridge`.

    `copy_X` and `n_jobs` are accepted for scripts that pass them, and are not used.

    Attributes:
        coef_: `(inputs,)` if y was flat, and otherwise `(outputs, inputs)`.
        intercept_: A number, or `(outputs,)`.
    """

    alpha: float = 0.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: Values, y: Values, sample_weight: ArrayLike | None = None) -> Self:
        cost = SquaredError(require.number("alpha", self.alpha))
        data = self._rows(X, y, sample_weight, reset=True)
        fit = solve(prepare(models.LinearRegression(self.fit_intercept), data, cost))
        self.fits_ = [announce(fit, ConvergenceWarning)]
        return self

    @property
    def coef_(self) -> PerColumn | Matrix:
        return self._like_y(self.fits_[0].params.weight)

    @property
    def intercept_(self) -> Any:
        fit: Any = self.fits_[0]
        return self._like_y(fit.params.bias) if fit.model.intercept else 0.0

    def _like_y(self, per_output: np.ndarray) -> Any:
        per_output = read_only(per_output)
        return per_output[0] if self.fits_[0].problem.flat else per_output


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegression(Classifier):
    """Binary, multinomial or multi-label logistic regression with an L2 penalty.

    Args:
        C: The inverse of the penalty; `np.inf` for none.
        alpha: The penalty itself, `1 / C`. If given, it is used in place of `C`.
        tol: The gradient norm to stop at, in whitened coordinates. By default, the optimum.
        max_iter: The most steps. By default, as many as it takes.
        penalty: "l2", or None for none.
        l1_ratio: Must be 0.
        solver, random_state, n_jobs, verbose, warm_start: Accepted for scripts that pass them,
            and not used. The intercept is never penalised, as it is by "liblinear".

    Attributes:
        coef_: `(1, inputs)` for two classes, and otherwise `(classes, inputs)`.
        intercept_: `(1,)` or `(classes,)`.
    """

    C: float = 1.0
    alpha: float | None = None
    fit_intercept: bool = True
    class_weight: Any = None
    tol: float | None = None
    max_iter: int | None = None
    penalty: str | None = "l2"
    l1_ratio: float = 0.0
    solver: str = "auto"
    verbose: int = 0
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: Values, y: Values, sample_weight: ArrayLike | None = None) -> Self:
        require.choice("penalty", self.penalty, ("l2", None))
        require.choice("l1_ratio", self.l1_ratio, (0, None))
        if self.penalty is None:
            cost = CrossEntropy()
        elif self.alpha is not None:
            cost = CrossEntropy(require.number("alpha", self.alpha))
        elif np.inf == self.C:
            cost = CrossEntropy(0)
        else:
            cost = CrossEntropy(1 / require.number("C", self.C, positive=True))
        data = self._rows(X, y, sample_weight, reset=True)
        model, fits = models.LogisticRegression(self.fit_intercept), []
        columns = data.y.T if self._multilabel else [data.y]
        for targets in columns:
            own = replace(data, y=targets)
            fit = solve(prepare(model, own, cost, self._recipe(model, own)))
            fits.append(announce(fit, ConvergenceWarning))
        self.fits_ = fits
        return self

    def decision_function(self, X: Values) -> PerRow | Matrix:
        """Logits: `(rows,)` for two classes, and otherwise `(rows, classes)`."""
        return self._outputs(X, "logits")

    @property
    def coef_(self) -> Matrix:
        return read_only(np.concatenate([fit.params.weight for fit in self.fits_]))

    @property
    def intercept_(self) -> np.ndarray:
        return read_only(np.concatenate([fit.params.bias for fit in self.fits_]))

    @property
    def n_iter_(self) -> np.ndarray:
        return np.array([fit.steps for fit in self.fits_])

    def _recipe(self, model: models.Model, data: Data) -> Recipe | None:
        if self.tol is None and self.max_iter is None:
            return None
        recipe = default_recipe(model, data)
        stop = recipe.stop if self.tol is None else GradientNorm(require.number("tol", self.tol))
        steps = recipe.steps if self.max_iter is None else require.count("max_iter", self.max_iter)
        return replace(recipe, stop=stop, steps=steps)

    def _combine(self, outputs: list[PerRow]) -> Matrix:
        return np.stack(outputs, axis=1)  # Each label has its own fit.
