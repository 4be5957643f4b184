"""Logistic regression as an estimator."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxnn import models, require
from jaxnn.costs import CrossEntropy, mixed
from jaxnn.shapes import Matrix, PerRow
from jaxnn.sklearn.base import Classifier, Values, all_or_nothing, read_only
from jaxnn.sklearn.linear import fitted


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegression(Classifier):
    """Binary, multinomial or multi-label logistic regression with an L2, L1 or mixed penalty.

    It minimises the summed cross-entropy + (l1_ratio Σ|w| + (1 - l1_ratio) Σw² / 2) / C.

    Args:
        C: The inverse of the penalty; `np.inf` for none.
        alpha: The penalty itself, `1 / C`. If given, it is used in place of `C`.
        class_weight: "balanced", or a dict of weights by label.
        tol: The gradient norm to stop at, in whitened coordinates. By default, the optimum.
        max_iter: The most steps. By default, as many as it takes.
        l1_ratio: The share of the penalty that is L1.
        penalty: "l1" for a share of 1, or None for no penalty. Else `l1_ratio` decides.
        solver, random_state, n_jobs, verbose, warm_start: Accepted for scripts that pass them,
            and not used. The intercept is never penalised, as it is by "liblinear".

    >>> from jaxnn.sklearn import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0], [3]]).tolist(), model.predict_proba([[1.5]]).round(2)
    (['no', 'yes'], array([[0.5, 0.5]]))
    """

    _takes_sparse = True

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
        """Learn from `X` and labels `y`, or a column of 0 and 1 per label. Gives the estimator."""
        require.choice("penalty", self.penalty, ("l2", "l1", "elasticnet", None))
        if self.penalty is None or (self.alpha is None and np.inf == self.C):
            strength = 0.0
        elif self.alpha is not None:
            strength = require.number("alpha", self.alpha)
        else:
            strength = 1 / require.number("C", self.C, positive=True)
        cost = CrossEntropy(**mixed(strength, 1 if self.penalty == "l1" else self.l1_ratio or 0))
        data = self._rows(X, y, sample_weight, reset=True)
        model, fits = models.LogisticRegression(self.fit_intercept), []
        columns = data.y.T if self._multilabel else [data.y]
        for targets in columns:
            own = replace(data, y=targets)
            fits.append(fitted(model, own, cost, self.tol, self.max_iter))
        self.fits_ = fits
        return self

    def decision_function(self, X: Values) -> PerRow | Matrix:
        """Logits: `(rows,)` for two classes, and otherwise `(rows, classes)`."""
        return self._outputs(X, "logits")

    @property
    def coef_(self) -> Matrix:
        """The weights: `(1, inputs)` for two classes, and otherwise `(classes, inputs)`."""
        return read_only(np.concatenate([fit.params.weight for fit in self.fits_]))

    @property
    def intercept_(self) -> np.ndarray:
        """The biases: `(1,)` or `(classes,)`."""
        return read_only(np.concatenate([fit.params.bias for fit in self.fits_]))

    @property
    def n_iter_(self) -> np.ndarray:
        """The steps that each of `fits_` took."""
        return np.array([fit.steps for fit in self.fits_])

    def _combine(self, outputs: list[PerRow]) -> Matrix:
        return np.stack(outputs, axis=1)  # Each label has its own fit.
