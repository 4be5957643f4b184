"""Continuing a fit, in memory, from a file, and after Ctrl-C."""

import itertools
import sys
from dataclasses import replace

import numpy as np
import optax
import pytest

import jaxnn as jn
from jaxnn.training.loop import driver
from jaxnn.training.preparing.fingerprint import fingerprint
from tests.helpers import IRIS, IRIS_NET, LINE, adam, assert_same, cost_of, python, sgd

DECAY = jn.Schedule(optax.cosine_decay_schedule, init_value=0.3, decay_steps=40)
PAIRED = jn.datasets.pair(IRIS.x[::5], IRIS.y[::5], (IRIS.y[::5] + 1) % 3)
OPTIONS = {
    "model": [kind((3,), output="softmax") for kind in jn.models.MODULATED.values()],
    "optimizer": [jn.Optimizer(optax.adam, learning_rate=DECAY), sgd(0.1, momentum=0.9)],
    "batch_size": [None, 1, 7],
    "shuffle": ["rows", "stride", "alternate"],
    "validation": [None, 0.2, jn.Validation(PAIRED, slices=4, reshuffle=True)],
    "keep": ["last", "best"],
    "scale": [False, True],
    "dtype": ["float32", "float64"],
    "weight": [None, np.arange(60) % 3],
    "cost": [jn.SquaredError(0.5), jn.CrossEntropy()],
}


def all_pairs():
    """A seeded, greedy set of choices in which every two option values meet."""
    rng, sizes = np.random.default_rng(0), [len(values) for values in OPTIONS.values()]
    tried = rng.integers(sizes, size=(400, len(sizes))).tolist()
    pairs = [set(itertools.combinations(enumerate(choice), 2)) for choice in tried]
    left = set().union(*pairs)
    while left:
        best = max(range(len(tried)), key=lambda at: len(pairs[at] & left))
        left -= pairs[best]
        yield tried[best]


def assert_same_fit(a, b):
    assert_same(
        (a.params, a.outcome.state, a.steps, a.cost), (b.params, b.outcome.state, b.steps, b.cost)
    )
    assert_same(vars(a.history), vars(b.history))


@pytest.mark.long
@pytest.mark.parametrize("choice", list(all_pairs()), ids=lambda choice: "".join(map(str, choice)))
def test_options_in_pairs_save_load_and_resume_exactly(choice, tmp_path):
    options = {name: values[at] for (name, values), at in zip(OPTIONS.items(), choice, strict=True)}
    model, cost, weight = (options.pop(name) for name in ("model", "cost", "weight"))
    data, recipe = replace(PAIRED, weight=weight), jn.Recipe(steps=130, **options)
    whole = jn.fit(model, data, cost, recipe, seed=3)
    jn.save(jn.fit(model, data, cost, replace(recipe, steps=67), seed=3), tmp_path / "part")
    assert_same_fit(jn.resume(jn.load(tmp_path / "part"), data, steps=63), whole)
    if options["validation"] is None and not options["scale"]:
        assert whole.cost == pytest.approx(cost_of(whole, data), rel=1e-5)


def test_four_epochs_and_six_more_are_ten():
    recipe = jn.Recipe(adam(), epochs=4, batch_size=32, validation=0.2)
    resumed = jn.resume(jn.fit(IRIS_NET, IRIS, recipe=recipe), IRIS, epochs=6)
    assert_same_fit(resumed, jn.fit(IRIS_NET, IRIS, recipe=replace(recipe, epochs=10)))


def test_other_rows_keep_the_weights_and_forget_the_best_so_far():
    first = jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(sgd(0.1), steps=500, keep="best"))
    noisy = jn.Data(LINE.x, [0, 0, 9, 0, 0])
    second = jn.resume(first, noisy, steps=500)
    assert second.history[500] == pytest.approx(cost_of(first, noisy))
    np.testing.assert_allclose(second.predict(LINE.x), 1.8, atol=1e-5)


def test_a_new_rate_may_be_given_but_not_another_kind_of_optimizer():
    first = jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(sgd(0.1), steps=1))
    frozen = jn.resume(first, LINE, steps=5, recipe=jn.Recipe(sgd(0), steps=1))
    assert_same(frozen.params, first.params)
    with pytest.raises(ValueError, match="same kind"):
        jn.resume(first, LINE, recipe=jn.Recipe(adam(), steps=9))


def test_an_interrupted_fit_keeps_its_best_and_resumes_to_the_same_end(monkeypatch):
    recipe = jn.Recipe(adam(), epochs=10, batch_size=32, validation=0.2)
    whole = jn.fit(IRIS_NET, IRIS, recipe=recipe)

    def press_ctrl_c(bar, share):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(driver, "_first_stretch", lambda *_: 13)
        patch.setattr("jaxnn.runtime.progress.ProgressBar.__call__", press_ctrl_c)
        jn.fit(IRIS_NET, IRIS, recipe=recipe)
    partial = caught.value.fit
    assert (partial.status, partial.steps) == ("interrupted", 13)
    assert partial.validation_cost == pytest.approx(partial.history.validation_cost.min())
    assert_same_fit(jn.resume(partial, IRIS), whole)


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_real_ctrl_c_ends_a_fit_that_would_run_for_a_minute():
    code = """
import os, signal, threading
import jaxnn as jn
from tests.helpers import XOR_AND, online
signal.signal(signal.SIGINT, signal.default_int_handler)
fit = jn.fit(jn.UESMANN((2,)), XOR_AND, recipe=online(10))
jn.resume(fit, XOR_AND, steps=10)
threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    jn.resume(fit, XOR_AND, steps=10**9)
except KeyboardInterrupt as error:
    print(error.fit.status, 10 < error.fit.steps < 10**9, error.fit.cost < fit.cost)
"""
    assert python(code).split() == ["interrupted", "True", "True"]


def test_the_history_of_ten_million_steps_stays_small():
    recipe = jn.Recipe(sgd(0.01), steps=10**7, batch_size=1)
    history = jn.fit(jn.LinearRegression(), LINE, recipe=recipe).history
    assert len(history) < 13_000
    assert history.steps[:2048].tolist() == list(range(5, 5 * 2049, 5))


def test_a_column_that_was_constant_in_the_first_rows_is_learned_from_later_ones():
    flat = jn.Data(np.ones(5), LINE.y)
    line = jn.resume(jn.fit(jn.LinearRegression(), flat), LINE)
    assert (line.status, line.params.weight[0, 0]) == ("converged", pytest.approx(2))
    network = jn.fit(jn.MLP(), flat, recipe=jn.Recipe(adam(), steps=1, scale=True))
    np.testing.assert_allclose(
        jn.resume(network, LINE, steps=999).predict(LINE.x), LINE.y, atol=0.1
    )


def test_resuming_never_silently_does_nothing():
    start = jn.Layer([[1.0]], [0.0])
    done = jn.fit(
        jn.LinearRegression(), LINE, recipe=jn.Recipe(sgd(0.1, momentum=0.5), steps=3), init=start
    )
    assert jn.resume(done, LINE, recipe=replace(done.recipe, steps=2)).steps == 5
    with pytest.raises(ValueError, match="3 steps are done"):
        jn.resume(done, LINE)
    for change in ({"optimizer": jn.Optimizer(optax.rmsprop, learning_rate=0.1)}, {"scale": True}):
        with pytest.raises(ValueError, match=r"init=fit\.params"):
            jn.resume(done, LINE, recipe=replace(done.recipe, **change))


def test_a_change_in_a_few_rows_makes_them_other_rows():
    x = np.column_stack([np.random.default_rng(0).normal(size=1000), np.zeros(1000)])
    y = x[:, 0].copy()
    first = jn.fit(jn.LinearRegression(), jn.Data(x, y))
    x[1:15, 1], y[1:15] = 1, y[1:15] + 50
    np.testing.assert_allclose(jn.resume(first, jn.Data(x, y)).params.weight, [[1, 50]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_small_edit_keeps_the_fingerprint(dtype):
    x = np.random.default_rng(0).choice([-1, 1], (3000, 4)).astype(dtype)
    seen = {fingerprint(jn.Data(x, x)), fingerprint(jn.Data(np.asfortranarray(x), x))}
    for columns in itertools.product([1, -1, 2], repeat=4):
        edited = x.copy()
        edited[1] *= np.array(columns, dtype)
        seen.add(fingerprint(jn.Data(edited, x)))
    assert len(seen) == 3**4


def test_another_split_of_the_same_data_makes_other_rows():
    x = np.column_stack([np.arange(40) % 7, np.arange(40) >= 30])
    data, model = jn.Data(x, x @ [1, 4]), jn.LinearRegression()
    half, most = (
        replace(jn.default_recipe(model, data), validation=jn.Validation(share, last=True))
        for share in (0.5, 0.1)
    )
    resumed = jn.resume(jn.fit(model, data, recipe=half), data, recipe=most)
    np.testing.assert_allclose(resumed.params.weight, [[1, 4]])
