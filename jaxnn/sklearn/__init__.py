"""scikit-learn estimators: thin layers over `jaxnn.fit` and `jaxnn.fit_many`."""

from jaxnn.sklearn.linear import LinearRegression, LogisticRegression
from jaxnn.sklearn.loading import load
from jaxnn.sklearn.mlp import MLPClassifier, MLPRegressor

__all__ = ["LinearRegression", "LogisticRegression", "MLPClassifier", "MLPRegressor", "load"]
