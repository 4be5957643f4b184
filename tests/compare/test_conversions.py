import jax
import numpy as np
import pytest
from sklearn import linear_model, neural_network, svm

import jaxnn as jn
from jaxnn.compare import from_keras, from_sklearn, to_keras
from jaxnn.models import ACTIVATIONS
from jaxnn.testing import assert_close
from tests.helpers import IRIS

X = np.float32(IRIS.x - IRIS.x.mean(axis=0))


def assert_predicts(converted, expected):
    model, params = converted
    assert_close(model.apply(params, X), np.reshape(expected, (150, -1)), rtol=0, atol=1e-5)


def dense(keras, *layers):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((4,)), *layers])


@pytest.mark.parametrize(
    "name",
    ["linear", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "selu", "gelu", "silu", "softplus"],
)
def test_from_keras_with_each_activation(keras, name):
    layers = (keras.layers.Dense(units, name, bias_initializer="random_normal") for units in (5, 3))
    network = dense(keras, *layers, keras.layers.Dense(3, "softmax"))
    assert_predicts(from_keras(network), network(X))


def test_from_a_functional_model_with_separate_activation_layers(keras):
    layers, inputs = keras.layers, keras.Input((4,))
    hidden = layers.Dropout(0.5)(layers.ReLU()(layers.Dense(5, use_bias=False)(inputs)))
    network = keras.Model(inputs, layers.Activation("sigmoid")(layers.Dense(1)(hidden)))
    assert_predicts(from_keras(network), network(X))


@pytest.mark.parametrize(
    "model",
    [
        *(jn.MLP((3,), name, "sigmoid", gain=2) for name in ACTIVATIONS),
        jn.MLP((3,), gain=2),
        jn.LogisticRegression(intercept=False),
    ],
    ids=lambda model: getattr(model, "activation", "logistic"),
)
def test_to_keras_and_back(keras, model):
    params = jax.tree.map(lambda leaf: leaf + 0.1, model.init(jax.random.key(0), 4, 2))
    network = to_keras(model, params)
    assert_predicts((model, params), network(X))
    assert_predicts(from_keras(network), network(X))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda k: [k.Dense(2), k.BatchNormalization()], "BatchNormalization"),
        (lambda k: [k.Dense(2, "mish"), k.Dense(1)], "'mish'"),
        (lambda k: [k.Dense(2), k.ReLU(6.0), k.Dense(1)], "ReLU.*settings"),
        (lambda k: [k.Dense(2), k.LeakyReLU(0.3), k.Dense(1)], "negative_slope.*0.3"),
        (lambda k: [k.Dense(2, "relu"), k.Dense(2, "tanh"), k.Dense(1)], "share one activation"),
        (lambda k: [k.Dense(1, "tanh")], "output must be.*'tanh'"),
    ],
)
def test_what_keras_has_beyond_dense_networks_is_refused_by_name(keras, make, message):
    with pytest.raises(ValueError, match=message):
        from_keras(dense(keras, *make(keras.layers)))


def test_a_skip_connection_is_refused(keras):
    inputs = keras.Input((4,))
    with pytest.raises(ValueError, match="Add"):
        from_keras(keras.Model(inputs, inputs + keras.layers.Dense(4)(inputs)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_from_sklearn_networks(activation):
    settings = {
        "hidden_layer_sizes": (5, 3),
        "activation": activation,
        "max_iter": 5,
        "random_state": 0,
    }
    regressor = neural_network.MLPRegressor(**settings).fit(X, IRIS.y)
    assert_predicts(from_sklearn(regressor), regressor.predict(X))
    for y, columns in ((IRIS.y, slice(None)), (IRIS.y > 0, 1)):
        classifier = neural_network.MLPClassifier(**settings).fit(X, y)
        assert_predicts(from_sklearn(classifier), classifier.predict_proba(X)[:, columns])


def test_from_sklearn_linear_models():
    for estimator in (linear_model.Ridge(fit_intercept=False), linear_model.Lasso(0.1)):
        assert_predicts(from_sklearn(estimator.fit(X, IRIS.y)), estimator.predict(X))
    logistic = linear_model.LogisticRegression().fit(X, IRIS.y)
    assert_predicts(from_sklearn(logistic), logistic.predict_proba(X))
    with pytest.raises(ValueError, match="LinearSVC is unsupported"):
        from_sklearn(svm.LinearSVC())
    with pytest.raises(ValueError, match="not fitted"):
        from_sklearn(linear_model.Ridge())
