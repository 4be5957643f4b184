"""Fitted scikit-learn models as jaxnn models."""

import copy
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model, neural_network
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from jaxnn.compare.agreement import Counterpart, Layers, require_agreement
from jaxnn.models import MLP, Layer, LinearRegression, LogisticRegression, Model, Params
from jaxnn.shapes import Matrix, PerRow

_REGRESSIONS = (
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.ElasticNet,  # Lasso is one too.
    linear_model.ElasticNetCV,
    linear_model.LassoCV,
    linear_model.SGDRegressor,
    linear_model.HuberRegressor,
    linear_model.QuantileRegressor,
)
_LOG_LINKS = (linear_model.PoissonRegressor, linear_model.GammaRegressor)
_OUTPUTS = {"identity": "linear", "logistic": "sigmoid", "softmax": "softmax", "exp": "exp"}


def from_sklearn(estimator: BaseEstimator) -> tuple[Model, Params]:
    """The model and parameters of a fitted linear model or MLP. Anything else is refused by name.

    A classifier's outputs are probabilities in the order of `classes_`; with two classes there
    is one output, the probability of the second. An estimator that predicts something else on a
    few test rows is refused.

    >>> from sklearn.linear_model import LinearRegression
    >>> from jaxnn.compare import from_sklearn
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> model, params = from_sklearn(LinearRegression().fit(X, y))
    >>> params.weight.round(3), params.bias.round(3)
    (array([[2.]]), array([1.]))
    """
    if len(fits := getattr(estimator, "fits_", [])) == 1:  # One of jaxnn's own.
        model, params, outputs_with = fits[0].model, fits[0].params, None
    else:
        model, params = _converted(estimator)
        outputs_with = partial(_outputs_with, estimator)
    layers = [params] if isinstance(params, Layer) else params
    source = Counterpart(
        f"this {type(estimator).__name__}",
        "It does more than its coefficients say, such as in a predict of its own.",
        partial(_outputs, estimator, len(layers[-1].bias)),
        outputs_with,
        [layer.weight.dtype.name for layer in layers],
    )
    require_agreement(model, layers, source)
    return model, params


def _converted(estimator: BaseEstimator) -> tuple[Model, Params]:
    is_network = isinstance(estimator, neural_network.MLPClassifier | neural_network.MLPRegressor)
    is_logistic = isinstance(estimator, linear_model.LogisticRegression)
    if not (is_network or is_logistic or isinstance(estimator, _REGRESSIONS + _LOG_LINKS)):
        raise ValueError(
            f"{type(estimator).__name__} is unsupported: from_sklearn takes one fitted linear "
            "regression, logistic regression or MLP"
        )
    check_is_fitted(estimator)
    if is_network:
        pairs = zip(estimator.coefs_, estimator.intercepts_, strict=True)
        layers = tuple(Layer(weight.T.copy(), bias.copy()) for weight, bias in pairs)
        activation = "sigmoid" if estimator.activation == "logistic" else estimator.activation
        hidden = tuple(len(layer.bias) for layer in layers[:-1])
        return MLP(hidden, activation, _OUTPUTS[estimator.out_activation_]), layers
    coef = estimator.coef_
    weight = np.array(coef.toarray() if sparse.issparse(coef) else coef, ndmin=2)
    weight = weight.astype(np.result_type(weight, np.float32))
    bias = np.zeros(len(weight), weight.dtype) + estimator.intercept_
    if isinstance(estimator, _LOG_LINKS):
        return LinearRegression(estimator.fit_intercept, link="log"), Layer(weight, bias)
    kind = LogisticRegression if is_logistic else LinearRegression
    return kind(intercept=estimator.fit_intercept), Layer(weight, bias)


def _outputs(estimator: BaseEstimator, n_outputs: int, x: Matrix) -> Matrix | PerRow:
    names = getattr(estimator, "feature_names_in_", None)
    rows = x if names is None else pd.DataFrame(x, columns=names)
    if not is_classifier(estimator):
        return estimator.predict(rows)
    probabilities = np.asarray(estimator.predict_proba(rows))
    return probabilities[:, -1] if n_outputs == 1 else probabilities


def _outputs_with(estimator: BaseEstimator, layers: Layers, x: Matrix) -> Matrix | PerRow:
    twin = copy.copy(estimator)
    if hasattr(estimator, "coefs_"):
        twin.coefs_ = [layer.weight.T for layer in layers]
        twin.intercepts_ = [layer.bias for layer in layers]
    else:
        twin.coef_ = layers[0].weight[0] if np.ndim(estimator.coef_) == 1 else layers[0].weight
        twin.intercept_ = layers[0].bias
    return _outputs(twin, len(layers[-1].bias), x)
