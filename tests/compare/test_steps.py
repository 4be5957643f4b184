from dataclasses import replace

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


WEIGHTS = np.tile([1.0, 3.0], 75)
REGRESSION = {"model": jn.MLP((3,)), "data": jn.Data(IRIS.x, IRIS.y * 1.0, weight=WEIGHTS)}


def hints(report):
    assert not report
    return " ".join(stage.hint for stage in report.stages).strip()


@pytest.mark.parametrize(
    ("problem", "halved"),
    [
        ({"data": replace(IRIS, weight=WEIGHTS)}, False),
        ({**REGRESSION, "loss": lambda y, z: (y - z) ** 2 / 2}, False),
        ({**REGRESSION, "loss": "mse"}, True),
    ],
)
def test_row_weights_of_mean_two_are_told_from_a_halved_error(keras, compared, problem, halved):
    hint = hints(compared(sgd(0.01), keras.optimizers.SGD(0.01), **problem))
    assert "row weights by their mean, 2," in hint
    assert ("halves" in hint) == halved
    assert "learning rate" not in hint


def test_a_sum_over_the_rows(keras, compared):
    loss = keras.losses.SparseCategoricalCrossentropy(reduction="sum")
    assert "sums over the 64" in hints(compared(sgd(0.01), keras.optimizers.SGD(0.01), loss=loss))


@pytest.mark.parametrize("factor", [2, 1 / 3])
def test_a_factor_that_only_looks_like_a_convention_gets_no_cause(keras, compared, factor):
    def loss(y, z):
        return factor * keras.losses.sparse_categorical_crossentropy(y, z)

    report = compared(sgd(0.01), keras.optimizers.SGD(0.01), loss=loss)
    assert hints(report) == ""
    assert "No known convention" in str(report)


@pytest.mark.parametrize("setting", ["global_clipnorm", "clipvalue", "weight_decay"])
def test_a_setting_of_kerass_optimizer_is_not_taken_for_a_rate(keras, compared, setting):
    report = compared(sgd(0.01), keras.optimizers.SGD(0.01, **{setting: 0.1}))
    assert hints(report) == f"Only Keras's optimizer has {setting}=0.1."


def test_clipping_in_optax_is_not_taken_for_a_rate(keras, compared):
    ours = optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(0.01))
    assert hints(compared(ours, keras.optimizers.SGD(0.01))) == ""


def test_two_causes_are_both_named(keras, compared):
    hint = hints(compared(sgd(0.01), keras.optimizers.SGD(0.02, 0.5)))
    assert "momentum=0.5" in hint
    assert "learning rates differ" in hint


def test_a_schedule_without_a_config(keras, compared):
    class Decay(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.01 / (1 + keras.ops.cast(step, "float32"))

    assert "follows a schedule" in hints(compared(sgd(0.01), keras.optimizers.SGD(Decay())))


def test_a_loss_is_sparse_or_not_whatever_its_name(keras, compared):
    for loss in (
        keras.losses.SparseCategoricalCrossentropy(name="species"),
        keras.losses.CategoricalCrossentropy(name="not_sparse"),
    ):
        compared(sgd(0.01), keras.optimizers.SGD(0.01), loss=loss).assert_agrees()


@pytest.mark.parametrize("trained", [False, True])
def test_the_keras_model_is_left_as_it_was(keras, trained):
    network = to_keras(IRIS_NET, IRIS_NET.init(jax.random.key(0), 4, 3))
    network.compile(keras.optimizers.SGD(0.01, 0.5), SPARSE, metrics=["accuracy"])
    if trained:
        network.train_on_batch(IRIS.x, IRIS.y)

    def state():
        variables = (*network.variables, *network.optimizer.variables, *network.metrics_variables)
        return [variable.numpy() for variable in variables]

    before, recipe = state(), jn.Recipe(sgd(0.01), steps=12, batch_size=64)
    assert "momentum" in hints(compare_steps(IRIS_NET, IRIS, network, recipe=recipe))
    assert_same(state(), before)
    assert "accuracy" in network.train_on_batch(IRIS.x, IRIS.y, return_dict=True)
    assert int(network.optimizer.iterations) == 1 + trained
