"""A recipe does what it says, and the result is the one reported."""

import gc
import io
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pyarrow as pa
import pytest

import jaxnn as jn
from jaxnn.models.layers import IN_NUMPY
from jaxnn.runtime import progress
from jaxnn.testing import assert_close
from jaxnn.training.loop import descent, objective
from jaxnn.training.results.prediction import is_light
from tests.helpers import (
    IRIS,
    IRIS_NET,
    LINE,
    XOR_AND,
    adam,
    assert_same,
    cost_of,
    online,
    python,
    sgd,
)

LINEAR = jn.LinearRegression()


def test_no_hidden_stop():
    fit = jn.fit(LINEAR, LINE, recipe=jn.Recipe(sgd(0.1), epochs=5000))
    assert (fit.status, fit.steps, fit.history.steps[0], fit.history.steps[-1]) == (
        "max_steps",
        5000,
        0,
        5000,
    )
    assert fit.history[:2] == pytest.approx([16.5, 1.805])


def test_divergence_raises_with_the_fit_so_far():
    with pytest.raises(jn.Diverged, match=r"Diverged at step \d+.*lower learning rate") as caught:
        jn.fit(LINEAR, LINE, recipe=jn.Recipe(sgd(10), steps=50))
    assert caught.value.fit.status == "diverged"
    assert (np.diff(caught.value.fit.history) > 0).all()


def test_a_missed_stop_warns():
    with pytest.warns(jn.ConvergenceWarning, match="CostChange.*3 steps"):
        jn.fit(LINEAR, LINE, recipe=jn.Recipe(sgd(0.1), steps=3, stop=jn.CostChange(1e-9)))


@pytest.mark.parametrize(
    ("rule", "measure"), [(jn.MaxError(0.05), np.max), (jn.MeanError(0.05), np.mean)]
)
def test_error_targets_stop_at_the_first_step_that_meets_them_in_the_users_units(rule, measure):
    recipe = jn.Recipe(sgd(0.1), steps=999, stop=[rule, jn.Patience(99)], scale=True)
    fit = jn.fit(LINEAR, LINE, recipe=recipe)
    with pytest.warns(jn.ConvergenceWarning):
        earlier = jn.fit(LINEAR, LINE, recipe=replace(recipe, steps=fit.steps - 1))
    assert fit.status == "target_met"
    assert (
        measure(abs(fit.predict(LINE.x) - LINE.y))
        <= 0.05
        < measure(abs(earlier.predict(LINE.x) - LINE.y))
    )


@pytest.mark.parametrize(
    ("steps", "stop", "status"),
    [
        (2, jn.Patience(9), "max_steps"),
        (9, jn.Patience(1), "stopped_early"),
        (9, jn.MaxError(2.6), "target_met"),
    ],
)
def test_the_best_validation_weights_are_kept_on_every_way_out(steps, stop, status):
    # The bias goes 0, 5, 7.5 towards 10, and the held-out row wants 5.5.
    recipe = jn.Recipe(sgd(0.5), steps=steps, stop=stop, validation=jn.Data([0], [5.5]))
    fit = jn.fit(LINEAR, jn.Data([0], [10]), recipe=recipe)
    assert (fit.status, fit.steps, fit.params.bias[0], fit.validation_cost) == (status, 2, 5, 0.125)
    assert fit.history.validation_cost.tolist() == [15.125, 0.125, 2]


@pytest.mark.parametrize(("batch_size", "rate"), [(None, 0.31), (2, 0.29)])
def test_the_kept_cost_is_that_of_the_kept_weights_at_a_rate_that_overshoots(batch_size, rate):
    start = jn.Layer(np.array([[1.0]]), np.array([3.8]))
    recipe = jn.Recipe(sgd(rate), steps=40, batch_size=batch_size, keep="best")
    fit = jn.fit(LINEAR, LINE, recipe=recipe, init=start)
    assert fit.cost == pytest.approx(cost_of(fit, LINE)) == fit.history.cost.min()
    assert 0 < fit.history.cost.argmin() < len(fit.history) - 1


def test_a_short_last_batch_loses_no_rows_and_padding_changes_nothing():
    data, still = (
        jn.Data(np.zeros(3), [0, 0, np.sqrt(18)]),
        jn.Recipe(sgd(0), epochs=1, batch_size=2, shuffle="none"),
    )
    assert jn.fit(LINEAR, data, recipe=still).history[-1] == pytest.approx(3)
    assert jn.fit(
        LINEAR, data, recipe=replace(still, optimizer=sgd(1))
    ).params.bias == pytest.approx(data.y[2])
    big, whole = (
        jn.fit(LINEAR, data, recipe=jn.Recipe(sgd(0.5), steps=3, batch_size=b)) for b in (32, None)
    )
    assert_same(big.params, whole.params)


@pytest.mark.parametrize("recipe", [None, jn.Recipe(sgd(0.001), epochs=9000, batch_size=1)])
def test_row_weights_do_not_cancel(recipe):
    data = jn.Data(np.zeros(3), [0, 10, 99], weight=[3, 1, 0])
    assert jn.fit(LINEAR, data, recipe=recipe).params.bias[0] == pytest.approx(2.5, abs=0.02)


@pytest.mark.long
def test_twenty_fits_compile_once_in_flat_memory(compilations):
    def fit(n):
        recipe = jn.Recipe(
            adam(0.01 + n / 999), epochs=3 + n, batch_size=32, stop=jn.Patience(50 + n)
        )
        jn.fit(IRIS_NET, IRIS, jn.CrossEntropy(l2=n), recipe, seed=n).predict(IRIS.x)
        jn.fit(jn.LogisticRegression(), IRIS, jn.CrossEntropy(l2=n + 1))
        gc.collect() if n in (0, 19) else None
        return len(jax.live_arrays())

    arrays = fit(0)
    assert compilations
    compilations.clear()
    assert [fit(n) for n in range(1, 20)][-1] <= arrays
    assert not compilations


@pytest.mark.long
def test_no_global_state_changes_and_the_import_is_light(tmp_path):
    code = """
import sys, jax, jaxnn as jn
assert not {"sklearn", "pandas", "matplotlib", "rich", "typer", "keras"} & set(sys.modules)
before = dict(jax.config.values)
recipe = jn.Recipe(jn.Optimizer(jn.newton), steps=1, dtype="float64")
jn.save(jn.fit(jn.MLP((2,)), jn.Data([0, 1], [1, 3]), recipe=recipe), sys.argv[1])
print(jn.load(sys.argv[1]).predict([2]).dtype, jax.numpy.ones(1).dtype, before == jax.config.values)
"""
    assert python(code, tmp_path / "fit").split() == ["float64", "float32", "True"]


def test_columns_are_matched_by_name(tmp_path):
    table = pd.DataFrame({"a": [0.0, 1, 2, 5], "b": [3.0, 1, 4, 1]})
    jn.save(fit := jn.fit(LINEAR, jn.Data(table, table.a - 2 * table.b)), tmp_path / "fit")
    for each in (fit, jn.load(tmp_path / "fit")):
        np.testing.assert_allclose(
            each.predict(table[["b", "a"]]), table.a - 2 * table.b, atol=1e-9
        )
        with pytest.raises(ValueError, match=r"columns \['a', 'b'\], got \['a', 'c'\]"):
            each.predict(table.rename(columns={"b": "c"}))


@pytest.mark.long
def test_predictions_of_any_length_match_the_pure_function():
    fit = jn.fit(IRIS_NET, IRIS)
    for rows in (0, 1, 17, 9000):
        x = np.resize(IRIS.x, (rows, 4))
        np.testing.assert_allclose(fit.predict(x), IRIS_NET.apply(fit.params, x), atol=1e-4)
    assert jn.metrics.accuracy(IRIS.y, fit.predict(IRIS.x)) > 0.97


@pytest.mark.long
@pytest.mark.parametrize("kind", jn.models.MODULATED.values())
def test_modulated_networks_learn_raw_columns_with_softmax_and_leave_h_unscaled(kind):
    data = jn.datasets.pair(IRIS.x * 1000 + 1e6, IRIS.y, (IRIS.y + 1) % 3)
    fit = jn.fit(kind((32,), output="softmax"), data)
    assert jn.metrics.accuracy(data.y, fit.predict(data.x, data.h)) > 0.9
    x = fit.scaling.inputs(data.x) if kind is jn.UESMANN else data.x
    np.testing.assert_allclose(
        fit.model.apply(fit.params, x, data.h), fit.predict(data.x, data.h), atol=0.01
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "optimizer",
    [
        optax.sgd(0.1),
        jn.Optimizer(optax.lbfgs),
        jn.Optimizer(
            optax.adam,
            learning_rate=jn.Schedule(
                optax.exponential_decay, init_value=0.5, transition_steps=99, decay_rate=0.5
            ),
        ),
        jn.Optimizer(
            lambda learning_rate: optax.sgd(learning_rate if learning_rate < 1 else 1),
            learning_rate=0.1,
        ),
    ],
    ids=["ready-made", "line-search", "schedule", "branching-factory"],
)
def test_any_optax_optimizer(optimizer):
    fit = jn.fit(LINEAR, LINE, recipe=jn.Recipe(optimizer, steps=900, stop=jn.GradientNorm(1e-6)))
    assert fit.params.weight[0, 0] == pytest.approx(2, abs=1e-4)


@dataclass(frozen=True)
class Wave:
    def init(self, key, n_inputs, n_outputs):
        return {"size": jax.random.uniform(key), "rate": jnp.ones(())}

    def apply(self, params, x):
        return params["size"] * jnp.sin(params["rate"] * jnp.sort(x, axis=1)[:, 0])


@pytest.mark.long
def test_a_users_own_model_and_cost_function():
    def absolute(params, model, data):
        return jnp.abs(model.apply(params, data.x) - data.y[:, 0]).mean()

    x = np.linspace(-2, 2, 70)
    runs = jn.fit_many(Wave(), jn.Data(x, 3 * np.sin(1.2 * x)), [None, absolute], seeds=range(2))
    assert_close(
        runs.params, {"rate": np.full((2, 2), 1.2), "size": np.full((2, 2), 3.0)}, atol=0.01
    )


@pytest.mark.long
@pytest.mark.parametrize("kind", jn.models.MODULATED.values())
def test_splitting_a_step_into_scalars_changes_nothing(kind, monkeypatch):
    def params(kind):
        recipe = replace(online(50, dtype="float64"), optimizer=sgd(0.1, momentum=0.5))
        return jn.fit_many(kind((3,)), XOR_AND, jn.SquaredError(0.1), recipe, seeds=range(2)).params

    calls, evaluate = [], descent.scalars.evaluate
    monkeypatch.setattr(descent.scalars, "evaluate", lambda *a: calls.append(1) or evaluate(*a))
    monkeypatch.setenv("JAXNN_CACHE", "off")
    split = params(kind)
    assert calls
    monkeypatch.setattr(descent, "MOST_SCALAR_OPERATIONS", 0)
    calls.clear()
    assert_close(
        params(type("Again", (kind,), {})), split, rtol=1e-12
    )  # A new class is traced anew.
    assert not calls


@pytest.mark.long
def test_a_large_tables_cost_summed_in_pieces_is_the_same(monkeypatch):
    monkeypatch.setattr(objective, "MOST_ACTIVATIONS", 16 * 40 * 7)
    model, data = jn.MLP((37,), output="softmax"), replace(IRIS, weight=np.arange(150))
    start = jn.fit(model, data, recipe=jn.Recipe(sgd(1), steps=0, dtype="float64"))
    with jax.enable_x64():
        gradient = jax.grad(jn.CrossEntropy())(start.params, model, data)
    assert start.cost == pytest.approx(cost_of(start, data))
    assert_close(
        jn.resume(start, data, steps=1).params, jax.tree.map(np.subtract, start.params, gradient)
    )


def test_fits_from_several_threads_keep_their_own_precision():
    def fit(dtype):
        return jn.fit(LINEAR, LINE, recipe=jn.Recipe(sgd(0.1), steps=2000, dtype=dtype)).predict(
            LINE.x
        )

    dtypes = ["float32", "float64"] * 8
    with ThreadPoolExecutor(4) as pool:
        for dtype, outputs in zip(dtypes, pool.map(fit, dtypes), strict=True):
            assert outputs.dtype == dtype
            assert_same(outputs, fit(dtype))


@pytest.mark.parametrize(
    ("terminal", "show", "shown"), [(True, None, True), (False, None, False), (True, False, False)]
)
def test_progress_shows_only_where_it_is_watched(monkeypatch, terminal, show, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    jn.fit(LINEAR, LINE, recipe=jn.Recipe(sgd(0.1), steps=2000), progress=show)
    assert ("Fitting LinearRegression" in stream.getvalue()) == shown


def test_target_columns_of_validation_rows_are_matched_by_name():
    y = pd.DataFrame({"u": LINE.y, "v": -LINE.y})
    recipe = jn.Recipe(sgd(0.1), steps=600, validation=jn.Data(LINE.x, y[["v", "u"]]))
    assert jn.fit(LINEAR, jn.Data(LINE.x, y), recipe=recipe).validation_cost < 1e-9


def test_an_arrow_tables_columns_are_matched_by_name():
    table = pa.table({"a": [0.0, 1, 2, 5], "b": [3.0, 1, 4, 1]})
    fit = jn.fit(LINEAR, jn.Data(table, [0, 1, 2, 5]))
    np.testing.assert_allclose(fit.predict(pa.table({"b": [1.0], "a": [7.0]})), 7)


@pytest.mark.long
@pytest.mark.parametrize("dtype", [None, "float64"])
@pytest.mark.parametrize("activation", sorted(IN_NUMPY))
def test_few_rows_need_no_program_and_predict_as_many_do(activation, dtype, compilations):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 3)) * [1e-3, 1, 1e60] + [1e6, 0, 0]
    model = jn.MLP((5,), activation, "softmax", gain=1.5)
    recipe = jn.Recipe(jn.Optimizer(optax.adam, learning_rate=0.1), steps=20, scale=True)
    fit = jn.fit(model, jn.Data(x, np.arange(40) % 3), recipe=recipe)
    compilations.clear()
    few = fit.predict(x, dtype=dtype)
    assert compilations == []
    many = fit.predict(np.tile(x, (12_000, 1)), dtype=dtype)
    assert not is_light(fit.problem, len(many))
    assert few.dtype == many.dtype == (dtype or "float32") and np.ptp(few) > 0.2
    np.testing.assert_allclose(few, many[-40:], atol=1e-12 if dtype else 1e-6)


@pytest.mark.parametrize(("unit", "dtype"), [(1e-39, np.float32), (1e-307, np.float64)])
def test_compiled_predictions_read_subnormal_inputs(unit, dtype):
    y = np.linspace(-2, 2, 40)
    data = jn.Data((unit * y).astype(dtype), y)
    recipe = jn.Recipe(jn.Optimizer(optax.adam, learning_rate=0.1), steps=50, scale=True)
    runs = jn.fit_many(jn.MLP((5,)), data, recipe=recipe)
    np.testing.assert_allclose(runs.predict(data.x)[0], runs[0].predict(data.x), atol=1e-5)
    assert np.ptp(runs[0].predict(data.x)) > 2
