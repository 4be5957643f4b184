"""Reads the files that an estimator's `save` and `jaxnn fit` write."""

from typing import Any

from jaxnn.io.saving import load_with_notes
from jaxnn.runtime.atomic import PathLike
from jaxnn.sklearn.linear import ElasticNet, Lasso, LinearRegression, PoissonRegressor, Ridge
from jaxnn.sklearn.logistic import LogisticRegression
from jaxnn.sklearn.mlp import MLPClassifier, MLPRegressor
from jaxnn.training.results.population import Population

_REGRESSIONS = (LinearRegression, Ridge, Lasso, ElasticNet, PoissonRegressor, LogisticRegression)
_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (*_REGRESSIONS, MLPClassifier, MLPRegressor)
}


def load(path: PathLike, **custom: Any) -> Any:
    """The fitted estimator in `path`. Pass custom functions as for `jaxnn.load`.

    >>> from jaxnn.sklearn import Ridge, load
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> Ridge(alpha=5).fit(X, y).save("ridge.safetensors")
    >>> load("ridge.safetensors").coef_.round(3)
    array([1.])
    """
    result, notes = load_with_notes(path, **custom)
    if isinstance(notes, dict) and "table" in notes:
        from jaxnn.sklearn.tables import restored  # Late, as it imports pandas.

        return restored(result, notes, path)
    try:
        estimator = _KINDS[notes["estimator"]](**notes["settings"])
        fitted = {
            name: notes["fitted"][name]
            for name in estimator._saved_attributes
            if name in notes["fitted"]
        }
    except TypeError, KeyError:
        raise ValueError(f"{path} holds no estimator; load it with jaxnn.load") from None
    fits = list(result) if isinstance(result, Population) else [result]
    vars(estimator).update(fitted, fits_=fits, n_features_in_=fits[0].problem.n_inputs)
    return estimator
