"""Linear regressions as estimators, with any penalty or link."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score
from sklearn.utils import Tags, column_or_1d

from jaxnn import models, require
from jaxnn.costs import Cost, Poisson, SquaredError, mixed
from jaxnn.data import Data, as_columns
from jaxnn.shapes import Matrix, PerColumn
from jaxnn.sklearn.base import Regressor, Values, all_or_nothing, read_only
from jaxnn.training.fit import announce, solve
from jaxnn.training.preparing.defaults import default_recipe
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.recipe.stopping import GradientNorm
from jaxnn.training.results.fit import Fit


def fitted(
    model: models.Model, data: Data, cost: Cost, tol: float | None, max_iter: int | None
) -> Fit:
    """At the optimum, unless `tol` or `max_iter` says otherwise."""
    recipe = None
    if tol is not None or max_iter is not None:
        recipe = default_recipe(model, data)
        stop = recipe.stop if tol is None else GradientNorm(require.number("tol", tol))
        steps = recipe.steps if max_iter is None else require.count("max_iter", max_iter)
        recipe = replace(recipe, stop=stop, steps=steps)
    return announce(solve(prepare(model, data, cost, recipe)), ConvergenceWarning, stacklevel=5)


class _Linear(Regressor):
    """What the regressions share."""

    _takes_sparse = True
    _link: ClassVar[str] = "identity"
    fit_intercept: bool

    @all_or_nothing
    def fit(self, X: Values, y: Values, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from `X` and `y`, `(rows,)` or `(rows, outputs)`. Gives the estimator."""
        data = self._rows(X, y, sample_weight, reset=True)
        total = len(data.x) if data.weight is None else data.weight.sum()
        cost = self._cost(require.number("alpha", self.alpha), total)
        model = models.LinearRegression(self.fit_intercept, link=self._link)
        limits = (getattr(self, name, None) for name in ("tol", "max_iter"))
        self.fits_ = [fitted(model, data, cost, *limits)]
        return self

    def _cost(self, alpha: float, total_weight: float) -> Cost:
        return SquaredError(alpha)

    @property
    def coef_(self) -> PerColumn | Matrix:
        """The weights: `(inputs,)` if y was flat, and otherwise `(outputs, inputs)`."""
        return self._like_y(self.fits_[0].params.weight)

    @property
    def intercept_(self) -> Any:
        """The bias: a number, or `(outputs,)`."""
        fit: Any = self.fits_[0]
        return self._like_y(fit.params.bias) if fit.model.intercept else 0.0

    def _like_y(self, per_output: np.ndarray) -> Any:
        per_output = read_only(per_output)
        return per_output[0] if self.fits_[0].problem.flat else per_output


@dataclass(eq=False, repr=False)
class LinearRegression(_Linear):
    """Least squares, or with `alpha` ridge regression: it minimises Σe² + alpha Σw².

    `copy_X` and `n_jobs` are not used.

    >>> from jaxnn.sklearn import LinearRegression
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> LinearRegression().fit(X, y).predict([[10]]).round(3)
    array([21.])
    """

    alpha: float = 0.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    n_jobs: int | None = None


@dataclass(eq=False, repr=False)
class _Penalised(_Linear):
    """By default it runs to the optimum. `tol` is a gradient's norm, in scaled coordinates."""

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    tol: float | None = None
    max_iter: int | None = None

    def _one_column(self, y: Matrix) -> np.ndarray:
        return column_or_1d(y, warn=not self.__sklearn_tags__().target_tags.multi_output)

    @property
    def n_iter_(self) -> int:
        """The steps that the fit took; at least 1."""
        return max(self.fits_[0].steps, 1)  # As in scikit-learn, a start at the optimum counts.


@dataclass(eq=False, repr=False, kw_only=True)
class Ridge(_Penalised):
    """Least squares with weights shrunk towards zero: it minimises Σe² + alpha Σw².

    By default it runs to the optimum. `max_iter` limits the steps, and `tol` is a gradient's norm
    to stop at, in scaled coordinates. `copy_X`, `solver` and `random_state` are not used.

    >>> from jaxnn.sklearn import Ridge
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> Ridge(alpha=5).fit(X, y).coef_.round(3)  # 2 without the penalty
    array([1.])
    """

    copy_X: bool = True
    solver: str = "auto"
    random_state: int | np.random.RandomState | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Lasso(_Penalised):
    """Least squares that sets weak weights to exactly zero: it minimises Σe² / 2m + alpha Σ|w|.

    `tol` and `max_iter` are as for `Ridge`. The settings from `copy_X` on are not used.

    >>> from jaxnn.sklearn import Lasso
    >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-3.5, -2.5, 2.5, 3.5]  # 3 x1 + 0.5 x2
    >>> Lasso(alpha=1).fit(X, y).coef_.round(3)
    array([2., 0.])
    """

    copy_X: bool = True
    precompute: Any = False
    selection: str = "cyclic"
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None

    def _cost(self, alpha: float, total_weight: float) -> Cost:
        return SquaredError(l1=alpha * total_weight)


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNet(Lasso):
    """A `Lasso` with a share of ridge's penalty. It also gives exact zeros.

    It minimises Σe² / 2m + alpha (l1_ratio Σ|w| + (1 - l1_ratio) Σw² / 2).

    >>> from jaxnn.sklearn import ElasticNet
    >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-3.5, -2.5, 2.5, 3.5]  # 3 x1 + 0.5 x2
    >>> ElasticNet(alpha=2, l1_ratio=0.5).fit(X, y).coef_.round(3)
    array([1., 0.])
    """

    l1_ratio: float = 0.5

    def _cost(self, alpha: float, total_weight: float) -> Cost:
        return SquaredError(**mixed(alpha * total_weight, self.l1_ratio))


@dataclass(eq=False, repr=False, kw_only=True)
class PoissonRegressor(_Penalised):
    """For counts: it predicts exp(w x + b), and minimises half the mean deviance + alpha Σw² / 2.

    `l1_ratio` moves a share of that penalty to Σ|w|, as for `ElasticNet`.
    `tol` and `max_iter` are as for `Ridge`. `solver`, `warm_start` and `verbose` are not used.

    >>> from jaxnn.sklearn import PoissonRegressor
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 4, 8]
    >>> PoissonRegressor(alpha=0).fit(X, y).predict([[4]]).round(3)
    array([16.])
    """

    _link = "log"

    l1_ratio: float = 0.0
    solver: str = "auto"
    warm_start: bool = False
    verbose: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        tags.target_tags.multi_output = False  # It takes several, but that promises any sign.
        return tags

    def score(self, X: Values, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """D², the share of the deviance that the fit explains; for several outputs, the mean."""
        pairs = zip(as_columns(np.asarray(y)).T, as_columns(self.predict(X)).T, strict=True)
        return float(
            np.mean(
                [d2_tweedie_score(*pair, sample_weight=sample_weight, power=1) for pair in pairs]
            )
        )

    def _cost(self, alpha: float, total_weight: float) -> Cost:
        return Poisson(**mixed(alpha * total_weight, self.l1_ratio), deviance=True)
