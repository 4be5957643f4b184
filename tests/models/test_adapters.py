"""Flax and Equinox modules train as they would in a plain Optax loop."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn

import jaxnn as jn
from jaxnn import testing
from tests.helpers import IRIS, adam, assert_same, python, sgd
from tests.models.networks import (
    EQUINOX_CONVOLUTION,
    FLAX_CONVOLUTION,
    FLAX_EMBEDDING,
    IMAGES,
    TOKENS,
    EquinoxConvolution,
    FlaxConvolution,
)

# 44 rows leave a short last batch of 12.
IN_ORDER = jn.Recipe(adam(), epochs=3, batch_size=16, shuffle="none", dtype="float64")


def plain_loop(forward, trained, state, data):
    """`forward(trained, state, x)` gives the logits and the next state."""
    optimizer = optax.adam(0.01)

    @jax.jit
    def step(trained, state, moments, x, y):
        def loss(own):
            logits, moved = forward(own, state, x)
            return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), moved

        gradient, moved = jax.grad(loss, has_aux=True)(trained)
        updates, moments = optimizer.update(gradient, moments)
        return optax.apply_updates(trained, updates), moved, moments

    moments = optimizer.init(trained)
    for rows in [slice(0, 16), slice(16, 32), slice(32, 44)] * 3:
        trained, state, moments = step(trained, state, moments, data.x[rows], data.y[rows])
    return trained, state


def start_and_end(model, data, recipe=IN_ORDER):
    runs = jn.fit_many(model, data, None, [replace(recipe, epochs=0), recipe], seeds=[3, 4])
    return runs[0, 1].params, runs[1, 1]


@pytest.mark.long
@pytest.mark.parametrize(("model", "data"), [(FLAX_CONVOLUTION, IMAGES), (FLAX_EMBEDDING, TOKENS)])
def test_flax_steps_are_those_of_a_plain_loop(model, data):
    start, fit = start_and_end(model, data)
    flag = {"train": True} if data is IMAGES else {}

    def forward(trained, state, x):
        return model.module.apply({"params": trained, **state}, x, **flag, mutable=["batch_stats"])

    with jax.enable_x64():
        trained = start.pop("params")
        trained, state = plain_loop(forward, trained, start, data)
        logits = model.module.apply(fit.params, data.x, **dict.fromkeys(flag, False))
    testing.assert_close(fit.params, {"params": trained, **state}, rtol=1e-9)
    testing.assert_close(fit.logits(data.x), logits, rtol=1e-9)


@pytest.mark.long
def test_equinox_steps_are_those_of_a_plain_loop():
    start, fit = start_and_end(EQUINOX_CONVOLUTION, IMAGES)
    with jax.enable_x64():
        module, state = eqx.nn.make_with_state(EquinoxConvolution)(jax.random.key(4))
        arrays, rest = eqx.partition(module, eqx.is_array)
        assert_same(jax.tree.leaves(start), jax.tree.leaves((arrays, state)))

        def forward(trained, state, x):
            return jax.vmap(eqx.combine(trained, rest), (0, None), (0, None), "rows")(x, state)

        testing.assert_close(fit.params, plain_loop(forward, arrays, state, IMAGES), rtol=1e-9)
        module, state = EQUINOX_CONVOLUTION.to_module(fit.params)
        testing.assert_close(fit.logits(IMAGES.x)[5], module(IMAGES.x[5], state)[0], rtol=1e-9)


def test_batch_normalisation_agrees_with_tensorflow(tensorflow_fits):
    start, fit = start_and_end(FLAX_CONVOLUTION, IMAGES, replace(IN_ORDER, optimizer=sgd(0.1)))
    own = start["params"]
    weights, probabilities = tensorflow_fits.normalised_convolution(
        own["Conv_0"]["kernel"], own["Dense_0"]["kernel"], IMAGES.x, IMAGES.y, 0.1, 16, 3
    )
    testing.assert_close(fit.params, weights, rtol=1e-9)
    testing.assert_close(fit.predict(IMAGES.x), probabilities, rtol=1e-9)


WITH_DROPOUT = {
    "flax": jn.from_flax(FlaxConvolution(0.3), "softmax"),
    "equinox": jn.from_equinox(lambda key: EquinoxConvolution(key, 0.3), "softmax"),
}


@pytest.mark.long
@pytest.mark.parametrize("name", WITH_DROPOUT)
def test_dropout_acts_in_steps_alone_and_a_saved_fit_resumes_exactly(name, tmp_path):
    model, recipe = (
        WITH_DROPOUT[name],
        jn.Recipe(adam(), epochs=5, batch_size=22, validation=IMAGES),
    )
    whole = jn.fit(model, IMAGES, recipe=recipe)
    other = FLAX_CONVOLUTION if name == "flax" else EQUINOX_CONVOLUTION  # It has the same shapes.
    assert abs(whole.cost / jn.fit(other, IMAGES, recipe=recipe).cost - 1) > 1e-3
    np.testing.assert_allclose(whole.predict(IMAGES.x[7:8]), whole.predict(IMAGES.x)[7:8], 1e-5)

    jn.save(jn.fit(model, IMAGES, recipe=replace(recipe, epochs=2)), path := tmp_path / "fit")
    resumed = jn.resume(jn.load(path, model=model), IMAGES, epochs=3)
    assert_same((resumed.params, resumed.history.cost), (whole.params, whole.history.cost))
    with pytest.raises(ValueError, match="was given one with architecture"):
        jn.load(path, model=other)


@pytest.mark.long
def test_a_module_means_the_same_in_another_process():
    code = """
import optax, jaxnn as jn
from jaxnn.training.preparing.prepare import prepare
from tests.models.networks import *
for model in FLAX_CONVOLUTION, EQUINOX_CONVOLUTION:
    print(model.architecture, prepare(model, IMAGES).meaning)
"""
    assert python(code) == python(code)


TABLE_NETWORK = jn.from_equinox(lambda key: eqx.nn.MLP(4, 3, 8, 1, jnp.tanh, key=key), "softmax")


@pytest.mark.long
@pytest.mark.parametrize(
    "recipe",
    [
        None,
        jn.Recipe(jn.Optimizer(optax.lbfgs), steps=60, stop=jn.GradientNorm(0.05), scale=True),
        jn.Recipe(optax.lookahead(optax.adam(0.03), 3, 0.5), epochs=60, batch_size=50, keep="best"),
    ],
    ids=["default", "lbfgs", "lookahead"],
)
def test_any_recipe_trains_a_module(recipe):
    fit = jn.fit(TABLE_NETWORK, IRIS, recipe=recipe)
    assert jn.metrics.accuracy(IRIS.y, fit.predict(IRIS.x)) > 0.9
    chances = fit.predict(IRIS.x)[np.arange(150), IRIS.y]
    assert fit.cost == pytest.approx(-np.log(chances).mean(), rel=1e-4)


@pytest.mark.long
def test_a_module_can_be_the_start():
    module = eqx.nn.MLP(4, 3, 8, 1, jnp.tanh, key=jax.random.key(9))
    fit = jn.fit(TABLE_NETWORK, IRIS, recipe=jn.Recipe(adam(), steps=0), init=module)
    np.testing.assert_allclose(fit.logits(IRIS.x)[0], module(IRIS.x[0]), rtol=1e-5)


def test_the_penalty_spares_a_bias_of_several_axes():
    model = jn.from_equinox(lambda key: eqx.nn.Conv1d(1, 2, 3, key=key))
    params = model.init(jax.random.key(0), 3, 2)
    assert params.bias.ndim == 2
    assert jax.tree.leaves(model.without_biases(params)) == [params.weight]


def test_flat_integers_reach_a_module_flat_and_unscaled():
    model = jn.from_equinox(lambda key: eqx.nn.Embedding(5, 1, key=key))
    data = jn.Data(np.arange(5, dtype=np.uint8), [1000.0, 1400, 900, 1100, 1000])
    fit = jn.fit(model, data, recipe=jn.Recipe(sgd(2.0), steps=50, scale=True))
    np.testing.assert_allclose(fit.predict([1, 2]), [1400, 900], rtol=1e-5)


def test_raw_modules_are_sent_to_their_adapters():
    with pytest.raises(ValueError, match=r"jaxnn\.from_flax"):
        jn.fit(nn.Dense(3), IRIS)
    with pytest.raises(ValueError, match=r"jaxnn\.from_equinox"):
        jn.fit(module := eqx.nn.Linear(4, 3, key=jax.random.key(0)), IRIS)
    with pytest.raises(ValueError, match="function of a random key"):
        jn.from_equinox(module)
    with pytest.raises(ValueError, match="instance of a flax"):
        jn.from_flax(nn.Dense)


@pytest.mark.parametrize(
    "layer",
    [nn.Dropout(0.5, deterministic=False), nn.BatchNorm(False)],
    ids=["dropout", "batch statistics"],
)
def test_a_module_that_cannot_be_told_its_mode_is_refused(layer):
    with pytest.raises(ValueError, match="an argument `train`"):
        jn.fit(jn.from_flax(nn.Sequential([nn.Dense(3), layer]), "softmax"), IRIS)


def test_a_variable_that_changed_after_from_equinox_is_noticed():
    def make(key):
        return eqx.nn.Sequential([eqx.nn.Linear(4, 3, key=key), eqx.nn.Dropout(rate)])

    rate = 0.1
    model = jn.from_equinox(make, "softmax")
    rate = 0.5
    with pytest.raises(ValueError, match="now makes another module"):
        jn.fit(model, IRIS)


def test_labels_beyond_a_modules_outputs_are_refused():
    with pytest.raises(ValueError, match="labels from 0 to 1"):
        jn.fit(jn.from_flax(nn.Dense(2), "softmax"), IRIS)


def images(rng, rows):
    return rng.normal(size=(rows, 6, 6, 1))


@pytest.mark.parametrize("name", WITH_DROPOUT)
def test_the_checks_take_modules_with_state(name):
    testing.check_conformance(WITH_DROPOUT[name], inputs=images, n_outputs=3)
    testing.check_derivatives(WITH_DROPOUT[name], inputs=images, n_outputs=3)


def test_adapters_compute_their_modules():
    flax = jn.from_flax(nn.Dense(2))
    equinox = jn.from_equinox(lambda key: eqx.nn.Linear(3, 2, key=key))
    testing.verify_model(flax, lambda p, x: x @ p["params"]["kernel"] + p["params"]["bias"][None])
    testing.verify_model(equinox, lambda p, x: x @ p.weight.T + p.bias[None])

    weight, bias, case = np.eye(2, 3), np.ones(2), {"x": [[1.0, 2, 3]], "expected": [[2, 3]]}
    variables = {"params": {"kernel": weight.T, "bias": bias}}
    testing.check_table(flax, [testing.Case(params=variables, **case)])
    module = jax.tree.structure(equinox.init(jax.random.key(0), 3, 2)).unflatten([weight, bias])
    testing.check_table(equinox, [testing.Case(params=module, **case)])


class Dropping(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        self.sow("losses", "size", x.sum())
        return nn.Dropout(0.5, deterministic=not train)(x)


class Scanned(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        def layer(module, carry, _):
            return carry, nn.Dropout(0.5, deterministic=not train)(carry)

        streams = {"params": False, "dropout": True}
        return nn.scan(layer, split_rngs=streams, length=2)(self, x, None)[1].sum(axis=0)


@pytest.mark.long
@pytest.mark.parametrize(
    ("module", "seen"),
    [
        (nn.Sequential([Dropping()]), {0, 2}),
        (nn.Sequential([nn.Dropout(0.5)]), {0, 2}),
        (nn.remat(Dropping, static_argnums=2)(), {0, 2}),
        (Scanned(), {0, 2, 4}),
    ],
    ids=["default", "unset", "remat", "scan"],
)
def test_dropout_is_found_wherever_it_lies(module, seen):
    model, x = jn.from_flax(module), np.ones((8, 8))
    params = model.init(jax.random.key(0), 8, 8)
    assert set(np.unique(model.in_training(jax.random.key(0)).apply(params, x))) == seen
    assert len(np.unique(model.apply(params, x))) == 1 and not params


class Noisy(eqx.Module):
    always: bool

    def __call__(self, x, key=None):
        return x + jax.random.normal(key, x.shape) if self.always or key is not None else x


class Splitting(eqx.Module):
    dropout: eqx.nn.Dropout

    def __call__(self, x, rng):
        return self.dropout(x, key=jax.random.split(rng)[0])


def test_no_noise_reaches_an_equinox_prediction():
    def predicted(module):
        model = jn.from_equinox(lambda key: module)
        return model.apply(model.init(jax.random.key(0), 1, 1), np.ones((1, 1)))

    assert predicted(Noisy(False)) == predicted(Splitting(eqx.nn.Dropout(0.5))) == 1
    with pytest.raises(ValueError, match="draws random numbers in inference mode"):
        predicted(Noisy(True))


def test_half_precision_rounds_no_target():
    model = jn.from_flax(nn.Dense(1, dtype=jnp.bfloat16, kernel_init=nn.initializers.zeros))
    assert jn.fit(model, jn.Data([1.0], [257.0]), None, jn.Recipe(sgd(0.0), 0)).cost == 257**2 / 2


@pytest.mark.long
def test_a_table_of_integers_is_scaled_if_the_module_looks_nothing_up():
    data, recipe = (
        jn.Data(np.arange(2000, 2010), np.arange(10.0)),
        jn.Recipe(sgd(0.5), 60, scale=True),
    )
    assert jn.fit(jn.from_flax(nn.Dense(1)), data, recipe=recipe).cost < 1e-9
    coded = nn.Sequential(
        [lambda x: jax.nn.one_hot(x.astype(int).reshape(-1) - 2000, 10), nn.Dense(1)]
    )
    assert jn.fit(jn.from_flax(coded), data, recipe=recipe).cost < 0.1
