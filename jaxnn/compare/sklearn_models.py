"""Fitted scikit-learn models as jaxnn models."""

from typing import Any

import numpy as np
from sklearn import linear_model, neural_network
from sklearn.utils.validation import check_is_fitted

from jaxnn.models import MLP, Layer, LinearRegression, LogisticRegression, Model, Params

_REGRESSIONS = (
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.ElasticNet,  # Lasso is one too.
    linear_model.ElasticNetCV,
    linear_model.LassoCV,
    linear_model.SGDRegressor,
)
_OUTPUTS = {"identity": "linear", "logistic": "sigmoid", "softmax": "softmax"}


def from_sklearn(estimator: Any) -> tuple[Model, Params]:
    """The model and parameters of a fitted linear model or MLP. Anything else is refused by name.

    A classifier's outputs are probabilities in the order of `classes_`; with two classes there
    is one output, the probability of the second.
    """
    if len(fits := getattr(estimator, "fits_", [])) == 1:  # One of jaxnn's own.
        return fits[0].model, fits[0].params
    is_network = isinstance(estimator, neural_network.MLPClassifier | neural_network.MLPRegressor)
    is_logistic = isinstance(estimator, linear_model.LogisticRegression)
    if not (is_network or is_logistic or isinstance(estimator, _REGRESSIONS)):
        raise ValueError(
            f"{type(estimator).__name__} is unsupported: from_sklearn takes one fitted linear "
            "regression, logistic regression or MLP"
        )
    check_is_fitted(estimator)
    if is_network:
        if estimator.out_activation_ not in _OUTPUTS:
            raise ValueError(f"loss={estimator.loss!r} is unsupported: its output is not linear")
        pairs = zip(estimator.coefs_, estimator.intercepts_, strict=True)
        layers = tuple(Layer(weight.T.copy(), bias.copy()) for weight, bias in pairs)
        activation = "sigmoid" if estimator.activation == "logistic" else estimator.activation
        hidden = tuple(len(layer.bias) for layer in layers[:-1])
        return MLP(hidden, activation, _OUTPUTS[estimator.out_activation_]), layers
    weight = np.array(estimator.coef_, ndmin=2)
    bias = np.zeros(len(weight), weight.dtype) + estimator.intercept_
    kind = LogisticRegression if is_logistic else LinearRegression
    return kind(intercept=estimator.fit_intercept), Layer(weight, bias)
