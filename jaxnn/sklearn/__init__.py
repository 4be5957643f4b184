"""scikit-learn estimators: thin layers over `jaxnn.fit` and `jaxnn.fit_many`."""

from jaxnn.sklearn.linear import ElasticNet, Lasso, LinearRegression, PoissonRegressor, Ridge
from jaxnn.sklearn.loading import load
from jaxnn.sklearn.logistic import LogisticRegression
from jaxnn.sklearn.mlp import MLPClassifier, MLPRegressor

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "PoissonRegressor",
    "Ridge",
    "load",
]
