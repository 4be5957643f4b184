import jax
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, neural_network, svm

import jaxnn as jn
from jaxnn.compare import from_keras, from_sklearn, keras_in_float64, to_keras
from jaxnn.models import ACTIVATIONS, Layer
from jaxnn.sklearn import MLPRegressor
from jaxnn.testing import assert_close
from tests.helpers import IRIS, assert_same

X = np.float32(IRIS.x - IRIS.x.mean(axis=0))
DISAGREES = "does not agree with"
TIMES = np.column_stack([1.7e9 + np.arange(0, 600, 4.0), X[:, 1:]])


def network_for_times(dtype="float64"):
    """Parameters of a 4-5-1 network with the first column's shift folded into the bias."""
    rng = np.random.default_rng(0)
    weight = rng.normal(size=(5, 4)) / TIMES.std(axis=0)
    layers = Layer(weight, -weight @ TIMES.mean(axis=0)), Layer(rng.normal(size=(1, 5)), np.ones(1))
    return jax.tree.map(lambda leaf: leaf.astype(dtype), layers)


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


@pytest.mark.parametrize(
    "make",
    [
        lambda k: [k.Dense(5), k.LeakyReLU()],
        lambda k: [k.Dense(5), k.ReLU(negative_slope=1.7)],
        lambda k: [k.Dense(5, k.LeakyReLU(0.05))],
    ],
)
def test_a_leaky_relu_of_any_slope_goes_both_ways(keras, make):
    network = dense(keras, *make(keras.layers), keras.layers.Dense(2))
    model, params = from_keras(network)
    assert_predicts((model, params), network(X))
    assert from_keras(to_keras(model, params))[0] == model


@pytest.mark.parametrize("weights", ["fresh", "saturated", "offset"])
@pytest.mark.parametrize("change", ["none", "inputs", "outputs"])
def test_a_call_of_its_own_is_refused_if_it_changes_anything(keras, weights, change):
    class Own(keras.Sequential):
        def call(self, x):
            outputs = super().call(x + 0.01 if change == "inputs" else x)
            return outputs**1.01 if change == "outputs" else outputs

    layers = keras.layers
    network = Own([keras.Input((4,)), layers.Dense(5, "tanh"), layers.Dense(1, "sigmoid")])
    if weights == "saturated":
        network.layers[-1].bias.assign([50.0])
    if weights == "offset":
        network.set_weights([leaf.T for leaf in jax.tree.leaves(network_for_times("float32"))])
    before = network.get_weights()
    if change == "none":
        assert_same(from_keras(network)[1][0].bias, before[1])
    else:
        with pytest.raises(ValueError, match=DISAGREES):
            from_keras(network)
    assert_same(network.get_weights(), before)


def test_a_change_that_only_acts_where_the_inputs_lie_is_refused(keras):
    class Capped(keras.Sequential):
        def call(self, x):
            return super().call(keras.ops.minimum(x, 1e9))

    plain = to_keras(jn.MLP((5,), "tanh"), network_for_times())
    with keras_in_float64(), pytest.raises(ValueError, match=DISAGREES):
        from_keras(Capped([keras.Input((4,)), *plain.layers]))


def test_dropout_that_stays_on_is_refused_and_its_seed_is_left_alone(keras):
    inputs, dropout = keras.Input((4,)), keras.layers.Dropout(0.01)
    hidden = dropout(keras.layers.Dense(5)(inputs), training=True)
    network = keras.Model(inputs, keras.layers.Dense(1)(hidden))
    before = [variable.numpy() for variable in network.variables]
    with pytest.raises(ValueError, match="training=True"):
        from_keras(network)
    assert_same([variable.numpy() for variable in network.variables], before)


def test_a_predict_step_of_its_own_is_refused(keras):
    class Doubled(keras.Sequential):
        def predict_step(self, data):
            return 2 * super().predict_step(data)

    with pytest.raises(ValueError, match="predict_step"):
        from_keras(Doubled([keras.Input((4,)), keras.layers.Dense(1)]))


@pytest.mark.parametrize(
    ("policy", "inputs"), [("mixed_float16", "float32"), ("float64", "float32"), (None, "uint8")]
)
def test_a_sources_own_types_and_a_shared_layer_raise_no_false_alarm(keras, policy, inputs):
    rows, shared = keras.Input((4,), dtype=inputs), keras.layers.Dense(4, "gelu", dtype=policy)
    network = keras.Model(rows, keras.layers.Dense(1, dtype=policy)(shared(shared(rows))))
    assert from_keras(network)[0] == jn.MLP((4, 4), "gelu")


def test_a_float64_export_takes_unix_times_unrounded(keras, tmp_path):
    first, last = params = network_for_times()
    expected = np.tanh(TIMES @ first.weight.T + first.bias) @ last.weight.T + last.bias
    network = to_keras(jn.MLP((5,), "tanh"), params)
    network.save(tmp_path / "times.keras")
    loaded = keras.saving.load_model(tmp_path / "times.keras")
    for outputs in (network(TIMES), network.predict(TIMES, verbose=0), loaded(TIMES)):
        assert_close(np.asarray(outputs), expected, rtol=0, atol=1e-7)
    network.compile("sgd", "mae")
    assert network.evaluate(TIMES, expected, verbose=0) < 1e-6
    assert keras.config.floatx() == "float32"


def test_an_export_that_would_be_another_function_is_refused(keras):
    class Residual(jn.MLP):
        def logits(self, params, x):
            return super().logits(params, x) + x[:, 1:2]

    params = network_for_times()
    with pytest.raises(ValueError, match="Residual does more"):
        to_keras(Residual((5,)), params)
    with pytest.raises(ValueError, match="NaN"):
        to_keras(jn.MLP((5,)), jax.tree.map(lambda leaf: leaf * np.nan, params))


def test_from_sklearn_after_sparsify():
    regression = linear_model.SGDRegressor(penalty="l1", random_state=0).fit(X, IRIS.y).sparsify()
    assert_predicts(from_sklearn(regression), regression.predict(X))
    logistic = linear_model.LogisticRegression().fit(X, IRIS.y).sparsify()
    assert_predicts(from_sklearn(logistic), logistic.predict_proba(X))


def test_from_sklearn_on_named_columns_of_unix_times():
    frame = pd.DataFrame(TIMES, columns=list("abcd"))
    ridge = linear_model.Ridge().fit(frame, IRIS.y)
    assert_same(from_sklearn(ridge)[1].weight[0], ridge.coef_)
    own = MLPRegressor((5,), max_iter=2, tol=None, random_state=0).fit(frame, IRIS.y)
    assert_same(from_sklearn(own)[1], own.fits_[0].params)


def test_an_estimator_with_a_predict_of_its_own_is_refused():
    class Floored(linear_model.Ridge):
        def predict(self, x):
            return super().predict(x).clip(0)

    class Tempered(linear_model.LogisticRegression):
        def decision_function(self, x):
            return super().decision_function(x) / 1.01

    for estimator in (Floored().fit(TIMES, IRIS.y + 1e6), Tempered().fit(X, IRIS.y)):
        with pytest.raises(ValueError, match=f"{DISAGREES} this {type(estimator).__name__}"):
            from_sklearn(estimator)
