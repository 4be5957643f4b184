"""The tests of James Finnis's uesmanncpp at their full step counts, and its recorded results."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnn as jn
import jaxnn.sklearn
from jaxnn.models import MODULATED
from jaxnn.population.boolean_map import boolean_map
from jaxnn.testing import assert_close
from tests.helpers import ROOT, XOR_AND, online

RECORDED = ROOT / "reference" / "uesmann"
EXAMPLES = pd.read_csv(RECORDED / "examples.csv")
SQUARED = jn.SquaredError()
SLICED = jn.Validation(0.5, last=True, checks=1000, slices=10)


def plain(hidden):
    return jn.MLP((hidden,), "sigmoid", "sigmoid")


def examples(modulated):
    h = EXAMPLES.h.to_numpy() if modulated else None
    return jn.Data(EXAMPLES[["x0", "x1", "x2"]].to_numpy(), EXAMPLES[["y0", "y1"]].to_numpy(), h)


def held_out_mse(fit):
    return 2 * fit.validation_cost / fit.problem.n_outputs


def grid(low, high):
    side = np.arange(low, high - 1e-9, 0.02)
    return np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)


@pytest.fixture(scope="module")
def mnist(data_folder):
    def read(part):
        images = jn.io.read_idx(data_folder / "mnist" / f"{part}-images-idx3-ubyte.gz")
        labels = jn.io.read_idx(data_folder / "mnist" / f"{part}-labels-idx1-ubyte.gz")
        return images.reshape(-1, 784) / np.float32(255), labels

    return read("train"), read("t10k")


def test_zero_network():
    params = jax.tree.map(np.zeros_like, plain(3).init(jax.random.key(0), 5, 2))
    targets = 20 * np.arange(10)[:, None] + np.arange(2)
    assert jn.metrics.mse(targets, plain(3).apply(params, np.ones((10, 5)))) == 11400.25


@pytest.mark.long
def test_mnist(mnist):
    (x, labels), (test_x, test_labels) = mnist
    assert (test_labels[1233], x.min(), x.max()) == (5, 0, 1)
    fit = jn.fit(
        plain(16), jn.Data(x, np.eye(10)[labels]), SQUARED, online(10_000, validation=SLICED)
    )
    assert held_out_mse(fit) < 0.03
    assert jn.metrics.accuracy(test_labels, fit.predict(test_x)) > 0.85


@pytest.mark.long
def test_mnist_with_the_estimators_defaults(mnist):
    train, test = mnist
    assert jaxnn.sklearn.MLPClassifier((128,), random_state=0).fit(*train).score(*test) >= 0.975


@pytest.mark.long
def test_identity():
    x = np.random.default_rng(0).random(1000)
    fit = jn.fit(plain(3), jn.Data(x, x), SQUARED, online(10**7, 1.0, validation=SLICED))
    assert held_out_mse(fit) == pytest.approx(
        jn.metrics.mse(x[500:], fit.predict(x[500:])), rel=1e-3
    )
    assert held_out_mse(fit) < 0.005


@pytest.mark.long
def test_identity_without_validation():
    x = np.repeat(np.random.default_rng(0).random(100), 2)
    fit = jn.fit(plain(2), jn.Data(x, x), SQUARED, online(10**7, 1.0, keep="best"))
    assert jn.metrics.mse(x, fit.predict(x)) < 0.005


@pytest.mark.long
def test_addition():
    recipe, x = online(10**7, 1.0, validation=SLICED), grid(0, 0.5)
    runs = jn.fit_many(plain(2), jn.datasets.addition(), SQUARED, recipe, seeds=range(32))
    assert (2 * runs.validation_cost < 0.03).all()
    within = abs(runs.predict(x) - x.sum(axis=1)).max(axis=1) < 0.05
    assert within.mean() >= 0.7  # Measured: 28 of 32. The rest end in a minimum 0.09 off at zero.


@pytest.mark.long
def test_modulated_addition():
    recipe, x = online(10**6, 1.0, validation=replace(SLICED, reshuffle=True)), grid(0.1, 0.4)
    runs = jn.fit_many(
        jn.UESMANN((2,)), jn.datasets.modulated_addition(), SQUARED, recipe, seeds=range(64)
    )
    worst = [abs(runs.predict(x, h) - k * x.sum(axis=1)).max(axis=1) for h, k in ((0, 1), (1, 0.3))]
    passed = (2 * runs.validation_cost < 0.03) & (np.max(worst, axis=0) < 0.07)
    assert passed.all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [("uesmann", 0.35, 0.7), ("blending", 0.7, 0.95), ("hinput", 0.55, 0.85)],
)
def test_xor_to_and_succeeds_from_its_share_of_seeds(kind, low, high):
    """Measured: 48%, 84% and 70% of 128 seeds. The C++ UESMANN succeeds from 52%."""
    recipe = online(10**6, validation=jn.Validation(XOR_AND, checks=1000))
    runs = jn.fit_many(MODULATED[kind]((2,)), XOR_AND, SQUARED, recipe, seeds=range(128))
    assert low <= (2 * runs.validation_cost < 0.002).mean() <= high


@pytest.mark.long
@pytest.mark.parametrize("kind", ["plain", *MODULATED])
def test_recorded_training_and_outputs(kind, tmp_path):
    model, start = jn.io.read_uesmann(RECORDED / f"{kind}-start.net")
    data = examples(kind != "plain")
    fit = jn.fit(
        model, data, SQUARED, online(600, 0.5, shuffle="none", dtype="float64"), init=start
    )
    assert_close(
        fit.params, jn.io.read_uesmann(RECORDED / f"{kind}-trained.net")[1], rtol=0, atol=1e-10
    )
    for h, rows in pd.read_csv(RECORDED / "outputs.csv").query("net == @kind").groupby("h"):
        outputs = fit.predict(data.x, None if kind == "plain" else h)
        assert_close(outputs, rows[["out0", "out1"]].to_numpy(), rtol=0, atol=1e-10)

    for stage in ("start", "trained"):
        jn.io.write_uesmann(
            tmp_path / "copy.net", *jn.io.read_uesmann(RECORDED / f"{kind}-{stage}.net")
        )
        assert (tmp_path / "copy.net").read_bytes() == (
            RECORDED / f"{kind}-{stage}.net"
        ).read_bytes()
    jn.save(fit, tmp_path / "fit.safetensors")
    loaded = jn.load(tmp_path / "fit.safetensors")
    assert_close(loaded.params, fit.params, rtol=0, atol=0)
    np.testing.assert_array_equal(loaded.predict(data.x, data.h), fit.predict(data.x, data.h))


@pytest.mark.parametrize(
    ("kind", "name"),
    [("uesmann", "uesmann"), ("hinput", "h_as_input"), ("blending", "output_blending")],
)
def test_same_steps_as_tensorflow(tensorflow_fits, kind, name):
    tf, model = tensorflow_fits, MODULATED[kind]((4, 3))
    data = replace(examples(True), h=np.linspace(0, 1, 12))
    recipe = online(200, 0.5, shuffle="none", dtype="float64")
    start = jn.fit(model, data, SQUARED, replace(recipe, steps=0)).params
    expected = tf.descend(
        getattr(tf, name),
        tf.half_squared_error,
        start,
        data.x,
        data.y,
        data.h,
        rate=0.5,
        steps=200,
        batch_size=1,
        l2=0.01,
    )
    assert_close(
        jn.fit(model, data, jn.SquaredError(0.01), recipe).params, expected, rtol=0, atol=1e-9
    )


def disagreement_with_the_cpp(shares, networks):
    """Each pairing's gap from the C++'s final weights, in standard errors."""
    theirs = pd.read_csv(RECORDED / "boolean_map.csv").correct_final.to_numpy() / 100
    pooled = (networks * shares.ravel() + 100 * theirs + 1) / (networks + 102)
    return (shares.ravel() - theirs) / np.sqrt(pooled * (1 - pooled) * (1 / networks + 1 / 100))


@pytest.mark.long
def test_a_small_boolean_map_agrees_with_the_cpp():
    errors = disagreement_with_the_cpp(boolean_map(jn.UESMANN((2,)), range(16)), 16)
    assert abs(errors).max() < 4
    assert np.sqrt(np.mean(errors**2)) < 1.2


def test_the_published_boolean_map_agrees_with_the_cpp():
    shares = pd.read_csv(ROOT / "plots" / "boolean_map.csv").correct.to_numpy().reshape(16, 16)
    assert abs(disagreement_with_the_cpp(shares, 1000)).max() < 4
    for ours, theirs in ((shares[6, 1], 0.522), (shares[1, 6], 0.862)):
        assert abs(ours - theirs) < 3 * np.sqrt(2 * theirs * (1 - theirs) / 1000)
