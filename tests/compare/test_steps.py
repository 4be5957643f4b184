import jax
import numpy as np
import optax
import pytest

import jaxnn as jn
from jaxnn.compare import compare_steps, keras_in_float64, to_keras
from tests.helpers import IRIS, IRIS_NET, assert_same, sgd

SPARSE = "sparse_categorical_crossentropy"


@pytest.fixture
def compared(keras):
    def compare(
        ours, theirs, *, loss=SPARSE, model=IRIS_NET, data=IRIS, cost=None, l2=None, dtype="float32"
    ):
        n_outputs = 3 if model is IRIS_NET else 1
        params = jax.tree.map(
            lambda a: np.asarray(a, dtype), model.init(jax.random.key(0), 4, n_outputs)
        )
        network = to_keras(model, params)
        for layer in network.layers if l2 else ():
            layer.kernel.regularizer = keras.regularizers.L2(l2)
        network.compile(theirs, loss)
        before = network.get_weights()
        report = compare_steps(
            model, data, network, cost, recipe=jn.Recipe(ours, steps=12, batch_size=64)
        )
        assert_same(network.get_weights(), before)
        assert int(network.optimizer.iterations) == 0
        return report

    return compare


def test_matching_problems_agree_within_their_dtypes_tolerance(keras, compared):
    def report(dtype):
        theirs = keras.optimizers.SGD(0.02, 0.5)
        return compared(
            sgd(0.02, momentum=0.5), theirs, cost=jn.CrossEntropy(3), l2=3 / 300, dtype=dtype
        )

    single = report("float32")
    with keras_in_float64():
        double = report("float64")
    single.assert_agrees()
    double.assert_agrees()
    assert (single.stages[0].tolerance, double.stages[0].tolerance, len(double.gaps)) == (
        1e-4,
        1e-9,
        12,
    )
    assert double.plot().axes[0].get_xlabel() == "step"


def test_a_factor_of_two(keras, compared):
    regression = {"model": jn.MLP((3,)), "data": jn.Data(IRIS.x, IRIS.y * 1.0)}
    report = compared(sgd(0.01), keras.optimizers.SGD(0.01), loss="mse", **regression)
    assert (bool(report), report.first_difference.name) == (False, "cost")
    with pytest.raises(AssertionError, match="factor of 2"):
        report.assert_agrees()


def test_a_halved_penalty(keras, compared):
    report = compared(sgd(0.01), keras.optimizers.SGD(0.01), cost=jn.CrossEntropy(3), l2=3 / 600)
    assert "penalty's scale differs: Keras's is 0.5 times" in str(report)


def test_adams_epsilon(keras, compared):
    report = compared(
        jn.Optimizer(optax.adam, learning_rate=0.01, eps=1e-5),
        keras.optimizers.Adam(0.01, epsilon=1e-5),
    )
    assert report.first_difference.name == "one update"
    assert "Adam's epsilon" in report.first_difference.hint


def test_a_rate_shows_at_once_and_momentum_only_later(keras, compared):
    assert "2 times jaxnn's throughout: the learning rates" in str(
        compared(sgd(0.01), keras.optimizers.SGD(0.02))
    )
    report = compared(sgd(0.01), keras.optimizers.SGD(0.01, 0.5))
    assert report.first_difference.name == "trajectory"
    assert "layer" in report.first_difference.worst.place


def test_another_activation_shows_in_the_outputs(keras):
    network = to_keras(jn.MLP((8,), "relu", "softmax"), IRIS_NET.init(jax.random.key(0), 4, 3))
    recipe = jn.Recipe(sgd(0.01), steps=1)
    with pytest.raises(ValueError, match="compiled"):
        compare_steps(IRIS_NET, IRIS, network, recipe=recipe)
    network.compile("sgd", SPARSE)
    assert compare_steps(IRIS_NET, IRIS, network, recipe=recipe).first_difference.name == "outputs"
