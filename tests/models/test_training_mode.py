"""Dropout, state, and inputs and outputs of any form."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn as jn
from jaxnn import testing
from jaxnn.training.preparing import specifying
from tests.helpers import IRIS, IRIS_NET, adam, assert_same, sgd
from tests.models.networks import IMAGES, TOKENS, Counting, Lookup

DROPPING = replace(IRIS_NET, dropout=0.4)
BATCHES = jn.Recipe(adam(), epochs=6, batch_size=32, dtype="float64")


@pytest.mark.long
def test_dropout_drops_its_share_of_units_and_keeps_their_mean():
    model, n = jn.MLP((200, 200), "identity", dropout=0.3), 200
    through = jn.Layer(np.eye(n), np.zeros(n))
    first, second = (
        np.asarray(model.in_training(jax.random.key(seed)).apply([through] * 3, np.ones((100, n))))
        for seed in (0, 1)
    )
    np.testing.assert_allclose(np.unique(first), [0, 1 / 0.49], rtol=1e-6)
    kept = first > 0
    assert kept.mean() == pytest.approx(0.49, abs=0.01)  # So each layer has its own draws,
    for other in (
        second > 0,
        np.roll(kept, 1, 0),
        np.roll(kept, 1, 1),
    ):  # as each key, row and unit.
        assert (kept & other).mean() == pytest.approx(0.49**2, abs=0.01)
    assert (model.apply([through] * 3, np.ones((2, n))) == 1).all()
    testing.check_derivatives(DROPPING)


def test_each_step_has_its_own_key():
    @dataclass(frozen=True)
    class Drawing(Counting):
        def next_state(self, params, x):
            seen = params["seen"]
            return params | {"seen": seen | {"sum": seen["sum"] + jax.random.normal(self.key)}}

    recipe = jn.Recipe(sgd(0.0), steps=100)
    runs = jn.fit_many(Drawing(), jn.Data([0.0], [0.0]), None, recipe, seeds=range(256))
    assert runs.params["seen"]["sum"].std() == pytest.approx(10, rel=0.15)  # 100 with one key.


@pytest.mark.long
def test_a_fit_with_dropout_replays_resumes_and_reports_the_cost_of_its_predictions():
    runs = jn.fit_many(DROPPING, IRIS, None, BATCHES, seeds=range(20))
    fit = jn.fit(DROPPING, IRIS, recipe=BATCHES, seed=7)
    testing.assert_close(runs[7].params, fit.params)
    part = jn.fit(DROPPING, IRIS, recipe=replace(BATCHES, epochs=2), seed=7)
    assert_same(jn.resume(part, IRIS, epochs=4).params, fit.params)
    assert fit.cost == pytest.approx(-np.log(fit.predict(IRIS.x)[range(150), IRIS.y]).mean())
    assert abs(fit.cost - jn.fit(IRIS_NET, IRIS, recipe=BATCHES, seed=7).cost) > 0.01


@pytest.mark.long
def test_padding_changes_no_dropped_unit(monkeypatch):
    recipe = replace(BATCHES, batch_size=None)
    padded = jn.fit(DROPPING, IRIS, recipe=recipe)
    monkeypatch.setattr(specifying, "stored_rows", lambda *arguments: None)
    testing.assert_close(jn.fit(DROPPING, IRIS, recipe=recipe).params, padded.params)
    assert padded.history.steps[0] == 0 and padded.history.cost[-1] == pytest.approx(padded.cost)


@pytest.mark.parametrize("rate", [1, -0.1, "0.5"])
def test_a_bad_dropout_is_refused(rate):
    with pytest.raises(ValueError, match="dropout must be"):
        jn.MLP(dropout=rate)


def test_state_sees_each_training_row_once_and_nothing_else_moves_it():
    x, weight = 2.0 ** np.arange(10), np.arange(10) != 4
    optimizer = jn.Optimizer(optax.adamw, learning_rate=0.1, weight_decay=1.0)
    recipe = jn.Recipe(optimizer, epochs=1, batch_size=4, validation="zero_weight")
    fit = jn.fit(Counting(), jn.Data(x, x, weight=weight), jn.SquaredError(l2=1.0), recipe)
    assert_same(fit.params["seen"], {"rows": 9, "sum": [[1023 - 16]]})
    assert fit.params["seen"]["rows"].dtype.kind == "i"
    errors = (fit.predict(x) - x)[weight]
    assert fit.cost == pytest.approx(
        (errors @ errors + fit.params["weight"].item() ** 2) / 18, 1e-5
    )


def test_the_best_weights_keep_their_own_state():
    recipe = jn.Recipe(sgd(0.5), steps=5, validation=jn.Data([1.0], [1.5]))
    fit = jn.fit(Counting(), jn.Data([1.0], [2.0]), recipe=recipe)
    assert (fit.params["weight"].item(), fit.params["seen"]["rows"]) == (1.5, 1)


def test_a_weighted_cost_function_never_splits_a_training_batch():
    def unweighted(params, model, data):
        return ((model.apply(params, data.x) - data.y) ** 2).mean()

    with pytest.raises(ValueError, match=r"does not read data\.weight"):
        jn.fit(Counting(), jn.Data([1.0, 2], [1.0, 2], weight=[1, 2]), unweighted)


@pytest.mark.long
def test_a_network_takes_the_pixels_of_images_as_its_inputs(tmp_path):
    recipe, flat = replace(BATCHES, scale=True, validation=IMAGES), IMAGES.x.reshape(44, -1)
    jn.save(jn.fit(IRIS_NET, IMAGES, recipe=recipe), tmp_path / "fit")
    fit, table = jn.load(tmp_path / "fit"), jn.Data(flat, IMAGES.y)
    assert_same(fit.params, jn.fit(IRIS_NET, table, None, replace(recipe, validation=table)).params)
    assert_same(fit.predict(IMAGES.x), fit.predict(flat))
    np.testing.assert_allclose(IRIS_NET.apply(fit.params, IMAGES.x), fit.predict(flat), atol=1e-5)
    assert jn.resume(fit, IMAGES, epochs=1).steps == 14
    with pytest.raises(
        ValueError, match=r"rows, each of shape \(6, 6, 1\), got shape \(44, 1, 6, 6\)"
    ):
        fit.predict(IMAGES.x.transpose(0, 3, 1, 2))
    with pytest.raises(ValueError, match=r"one row as \[row\]"):
        fit.predict(IMAGES.x[0])


def test_a_model_that_needs_integers_gets_them():
    values = np.arange(10.0) ** 2
    data = jn.Data(TOKENS.x, values[TOKENS.x].sum(axis=1))
    fit = jn.fit(Lookup(), data, recipe=jn.Recipe(sgd(1.0), steps=300, scale=True, validation=data))
    np.testing.assert_allclose(fit.predict([[3, 9]]), 90, rtol=1e-3)
    with pytest.raises(ValueError, match="whole numbers that fit int32"):
        jn.fit(Lookup(), jn.Data([[2**40]], [1.0]))
    with pytest.raises(ValueError, match="validation x must hold whole numbers"):
        jn.fit(Lookup(), data, recipe=replace(BATCHES, validation=jn.Data([[0.5, 1]], [1.0])))


@dataclass(frozen=True)
class Square:
    def init(self, key, n_inputs, n_outputs):
        return jnp.ones((1, 1))

    def apply(self, params, x):
        return x**2 @ params


def test_a_model_that_takes_floats_cannot_overflow_on_integers():
    fit = jn.fit(Square(), jn.Data(np.uint8([200]), [0.0]), recipe=jn.Recipe(sgd(0.0), steps=0))
    assert fit.cost == 200**4 / 2 and fit.predict([0.5]) == 0.25


def test_large_integers_are_not_rounded():
    class Parity(Square):
        def apply(self, params, x):
            return x % 2 @ params

    fit = jn.fit(Parity(), jn.Data([2**30 + 1], [0.0]), recipe=jn.Recipe(sgd(0.0), steps=0))
    assert fit.cost == 0.5 and fit.predict([2**30, 2**30 + 1]).tolist() == [0, 1]


class Gaussian(jn.Cost):
    outputs_per_target = 2

    def loss(self, outputs, targets):
        mean, log_spread = jnp.split(outputs, 2, axis=1)
        return log_spread + 0.5 * ((targets - mean) / jnp.exp(log_spread)) ** 2


@dataclass(frozen=True)
class TwoLines:
    def init(self, key, n_inputs, n_outputs):
        return jnp.zeros((2, 2))

    def apply(self, params, x):
        return tuple(slope * x + level for slope, level in params)


@pytest.mark.long
@pytest.mark.parametrize("model", [TwoLines(), jn.MLP(()), jn.LinearRegression()], ids=repr)
def test_a_mean_and_a_spread_are_learned_from_one_column(model):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2000)
    data = jn.Data(x, 1 + 2 * x + np.exp(x - 1) * rng.normal(size=2000))
    fit = jn.fit(model, data, Gaussian())
    np.testing.assert_allclose(fit.predict([0.0, 1.0]), [[1, -1], [3, 0]], atol=0.1)


def test_a_stock_cost_refuses_spare_outputs():
    with pytest.raises(ValueError, match="y must have 2 columns"):
        jn.fit(TwoLines(), jn.Data([1.0], [1.0]))


def test_large_integers_do_not_overflow_either():
    fit = jn.fit(Square(), jn.Data([4 * 10**7 + 1], [0.0]), recipe=jn.Recipe(sgd(0.0), steps=0))
    assert fit.predict([4 * 10**7 + 1]) == (4 * 10**7 + 1) ** 2
