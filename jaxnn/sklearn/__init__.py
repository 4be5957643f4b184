"""scikit-learn estimators: thin layers over `jaxnn.fit` and `jaxnn.fit_many`.

`X` is `(rows, inputs)`. In the equations, e is an error, w a weight and m the number of rows. Each
estimator also has scikit-learn's `score`, `get_params` and `set_params`. After fitting, all but the
table estimators hold the `jaxnn.Fit` or fits behind them in `fits_`.
"""

from typing import TYPE_CHECKING, Any

from jaxnn.sklearn.linear import ElasticNet, Lasso, LinearRegression, PoissonRegressor, Ridge
from jaxnn.sklearn.loading import load
from jaxnn.sklearn.logistic import LogisticRegression
from jaxnn.sklearn.mlp import MLPClassifier, MLPRegressor

if TYPE_CHECKING:
    from jaxnn.sklearn.tables import TableClassifier, TableRegressor

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "PoissonRegressor",
    "Ridge",
    "TableClassifier",
    "TableRegressor",
    "load",
]


def __getattr__(name: str) -> Any:
    """The table estimators come late, so that the others need not wait for pandas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import jaxnn.sklearn.tables

    return getattr(jaxnn.sklearn.tables, name)
