"""Lists of models, starts per member, tables of settings, comparisons, and resuming."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from scipy import stats

import jaxnn as jn
from jaxnn import testing
from tests.helpers import IRIS, IRIS_NET, LINE, XOR_AND, adam, assert_same, online, sgd
from tests.models.networks import (
    EQUINOX_CONVOLUTION,
    FLAX_CONVOLUTION,
    FLAX_EMBEDDING,
    IMAGES,
    TOKENS,
)

MODELS = [IRIS_NET, replace(IRIS_NET, hidden=(3, 3))]
RECIPES = [jn.Recipe(adam(rate), epochs=4, batch_size=32, scale=True) for rate in (0.01, 0.03, 0.1)]


@pytest.fixture(scope="module")
def runs():
    return jn.fit_many(MODELS, IRIS, None, RECIPES, seeds=range(5), watch={"accuracy": "accuracy"})


@pytest.mark.long
def test_a_list_of_models_is_the_first_axis(runs):
    assert runs.shape == (2, 3, 5) and runs.predict(IRIS.x).shape == (2, 3, 5, 150, 3)
    fit = jn.fit(MODELS[1], IRIS, recipe=RECIPES[2], seed=4)
    testing.assert_close(runs[1, 2, 4].params, fit.params, rtol=1e-4, atol=1e-5)
    assert_same(runs.history.steps, fit.history.steps)
    assert_same(runs.history.cost[1, 2, 4], runs[1, 2, 4].history.cost)
    with pytest.raises(ValueError, match="index one model"):
        _ = runs.params


def test_the_frame_has_a_column_for_each_setting_that_varies(runs):
    frame = runs.to_frame()
    assert list(frame)[:4] == ["model_index", "recipe_index", "hidden", "learning_rate"]
    assert list(frame)[4:] == ["seed", "status", "steps", "epochs", "cost", "accuracy"]
    row = runs[:, ::-1].to_frame().iloc[15 + 4]
    assert (row.hidden, row.learning_rate, row.seed) == ((3, 3), 0.1, 4)
    assert (row.cost, row.accuracy) == (runs.cost[1, 2, 4], runs[1, 2, 4].watched["accuracy"].last)


def test_settings_of_different_kinds_get_names_of_their_own():
    schedule = jn.Schedule(optax.linear_schedule, init_value=0.1, end_value=0.0, transition_steps=2)
    recipes = [
        jn.Recipe(sgd(0.1, momentum=0.5), steps=1, stop=jn.MaxError(0.1)),
        jn.Recipe(adam(schedule), steps=2, stop=jn.MaxError(0.2)),
    ]
    frame = jn.fit_many(jn.LinearRegression(), LINE, recipe=recipes).to_frame()
    assert frame.optimizer.tolist() == ["sgd", "adam"] and frame.tolerance.tolist() == [0.1, 0.2]
    assert frame.learning_rate.tolist() == [0.1, "linear_schedule"]
    assert frame.recipe_steps.tolist() == [1, 2] and frame.momentum.isna().tolist() == [False, True]


def test_metrics_score_each_member(runs):
    predicted = runs.predict(IRIS.x)
    accuracy = jn.metrics.accuracy(IRIS.y, predicted)
    np.testing.assert_allclose(accuracy, runs.scores("accuracy"), rtol=1e-6)
    assert_same(jn.metrics.accuracy(IRIS.y, predicted.argmax(axis=-1)), accuracy)
    one_hot = np.eye(3)[IRIS.y]
    assert jn.metrics.mse(one_hot, predicted)[1, 0, 2] == jn.metrics.mse(
        one_hot, predicted[1, 0, 2]
    )
    counts = jn.metrics.confusion(IRIS.y, predicted)
    assert_same(counts[0, 1, 3], jn.metrics.confusion(IRIS.y, predicted[0, 1, 3]))


def test_metrics_tell_as_many_members_as_rows_from_as_many_classes():
    truth = [0, 0, 0, 1]
    members = np.array([[0.1, 0.1, 0.1, 0.9], [0.9, 0.1, 0.1, 0.9], [0.2] * 4, [np.nan] * 4])
    assert_same(jn.metrics.accuracy(truth, members), np.array([1, 0.75, 0.75, np.nan]))
    assert jn.metrics.mse(truth, members)[0] == pytest.approx(0.01)
    assert jn.metrics.accuracy(truth, np.full((4, 4), [0.4, 0.3, 0.2, 0.1])) == 0.75
    with pytest.raises(ValueError, match="a row for each member"):
        jn.metrics.accuracy(truth, [truth] * 4)
    assert jn.metrics.accuracy(truth, np.array([truth] * 4)[..., None]).tolist() == [1] * 4


def test_an_ensemble_gives_its_spread(runs):
    expected = runs.predict(IRIS.x).std(axis=(0, 1, 2), dtype=float)
    np.testing.assert_allclose(runs.ensemble().spread(IRIS.x), expected, rtol=1e-6)


def test_two_settings_are_compared_seed_by_seed(runs):
    found, expected = (
        runs[0, 0].compare(runs[0, 1, ::-1]),
        stats.ttest_rel(*runs.cost[0, :2].astype(float)),
    )
    assert (*found.interval, found.p_value) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )
    assert "cost, first less second: +" in str(found) and "5 seeds" in str(found)
    by_seed = runs.scores("accuracy").mean(axis=1)  # A seed's three rates are one observation.
    assert runs[0].compare(runs[1], "accuracy").p_value == pytest.approx(
        stats.ttest_rel(*by_seed).pvalue
    )
    with pytest.raises(ValueError, match="only one has seed 4"):
        runs[0, 0].compare(runs[0, 1, :4])


@pytest.mark.long
def test_each_member_may_have_its_own_start(runs):
    still = [replace(recipe, epochs=0) for recipe in RECIPES]

    def assert_starts(model, init, expected):
        found = jn.fit_many(model, IRIS, None, still, seeds=range(5), init=init)
        testing.assert_close(
            found.predict(IRIS.x),
            np.broadcast_to(expected.predict(IRIS.x), (*found.shape, 150, 3)),
            atol=1e-5,
        )

    assert_starts(MODELS, runs, runs)
    assert_starts(IRIS_NET, runs[0].params, runs[0])
    assert_starts(IRIS_NET, runs[0, 1].params, runs[0, 1])
    assert_starts(IRIS_NET, [fit.params for fit in runs[0, 1]], runs[0, 1])
    assert_starts(MODELS, [runs[0, 0, 0].params, runs[1, 0, 0].params], runs[:, :1, :1])
    with pytest.raises(ValueError, match=r"member of the shape \(3, 3\)"):  # By recipe, or by seed?
        jn.fit_many(IRIS_NET, IRIS, None, still, seeds=range(3), init=runs[0, 0, :3].params)


def test_a_regressions_members_start_where_they_are_told():
    init = jn.Layer(np.arange(3.0).reshape(3, 1, 1), np.ones((3, 1)))
    recipe = replace(jn.default_recipe(jn.LinearRegression(), LINE), steps=0)
    runs = jn.fit_many(jn.LinearRegression(), LINE, None, recipe, seeds=range(3), init=init)
    testing.assert_close(runs.params, init)


def assert_same_members(a, b):
    for read in (
        lambda runs: [fit.params for fit in runs[np.ones(runs.shape, bool)]],
        lambda runs: (runs.cost, runs.steps, runs.status.astype(str), vars(runs.history)),
        lambda runs: [vars(own) for own in runs.watched.values()],
    ):
        assert_same(read(a), read(b))


def test_a_saved_sweep_resumes_as_one_longer_run(runs, tmp_path):
    short = [replace(recipe, epochs=1) for recipe in RECIPES]
    part = jn.fit_many(MODELS, IRIS, None, short, seeds=range(5), watch={"accuracy": "accuracy"})
    jn.save(jn.resume(part, IRIS, epochs=1), tmp_path / "runs")
    resumed = jn.resume(jn.load(tmp_path / "runs"), IRIS, epochs=2)
    assert_same_members(resumed, runs)
    assert resumed.to_frame().equals(runs.to_frame())
    picked = jn.resume(part[part.seeds % 2 == 0], IRIS, epochs=3)
    np.testing.assert_allclose(picked.cost, runs.cost[runs.seeds % 2 == 0], rtol=1e-3)
    assert picked.to_frame().learning_rate[3] == 0.03


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (FLAX_CONVOLUTION, IMAGES),
        (EQUINOX_CONVOLUTION, IMAGES),
        (FLAX_EMBEDDING, TOKENS),
        (replace(IRIS_NET, dropout=0.3), IRIS),
    ],
    ids=["flax", "equinox", "embedding", "dropout"],
)
def test_any_model_resumes_exactly_in_a_population(model, data, tmp_path):
    def fitted(steps):
        recipe = jn.Recipe(adam(), steps=steps, batch_size=16)
        return jn.fit_many([model], data, None, recipe, seeds=range(16), watch={"path": "params"})

    jn.save(fitted(4), tmp_path / "runs")
    loaded = jn.load(tmp_path / "runs", model=[model])
    whole, resumed = fitted(30), jn.resume(loaded, data, steps=26)
    assert_same_members(resumed, whole)
    assert whole.cost.mean() < 0.9 * loaded.cost.mean()


@pytest.mark.long
def test_members_that_have_ended_stay_until_the_task_is_new():
    def fitted(epochs):
        recipes = [online(8 * epochs, rate, stop=jn.MaxError(0.4)) for rate in (1.0, 1e38)]
        return jn.fit_many(jn.UESMANN((2,)), XOR_AND, None, recipes, seeds=range(32))

    part = fitted(150)
    assert set(part.status.ravel()) == {"target_met", "max_steps", "diverged"}
    assert_same_members(jn.resume(part, XOR_AND, epochs=250), fitted(400))

    other = jn.datasets.boolean_pairing("and", "xor")
    resumed, met = jn.resume(part, other, epochs=2), np.flatnonzero(part.succeeded[0])[0]
    assert_same(resumed.steps, part.steps + 16 * (part.status != "diverged"))
    lone = jn.resume(part[0, met], other, recipe=replace(online(16, 1.0), stop=jn.Patience(9)))
    testing.assert_close(resumed[0, met].params, lone.params, rtol=1e-4, atol=1e-5)
    assert resumed.to_frame().learning_rate.tolist() == [1.0] * 32 + [1e38] * 32


def test_regressions_resume_on_a_list_of_other_rows():
    tables = [jn.Data(LINE.x, slope * LINE.y) for slope in (1, 2)]
    runs = jn.fit_many(jn.LinearRegression(), tables)
    testing.assert_close(
        jn.resume(runs, tables[::-1], steps=50).params.weight.ravel(), np.array([4, 2])
    )
    assert_same_members(jn.resume(runs, tables, steps=50), runs)
    with pytest.raises(ValueError, match="data must be a list of 2"):
        jn.resume(runs, LINE, steps=5)


def test_ctrl_c_in_a_resume_loses_no_member(runs, monkeypatch):
    class Impatient(ThreadPoolExecutor):
        submitted = 0

        def submit(self, function, *arguments):
            self.submitted += 1
            future = Future()
            if self.submitted == 1:
                future.set_result(function(*arguments))
            return future

    def press_ctrl_c(bar, share):
        raise KeyboardInterrupt

    monkeypatch.setattr("jaxnn.runtime.progress.ProgressBar.__call__", press_ctrl_c)
    with pytest.raises(jn.Interrupted) as caught:
        jn.resume(runs, IRIS, epochs=1, executor=Impatient())
    mixed = caught.value.fit
    assert mixed.shape == runs.shape and set(mixed.epochs.ravel()) == {4, 5}
    assert_same(mixed.cost[mixed.epochs == 4], runs.cost[mixed.epochs == 4])
    assert jax.tree.structure(mixed[0].params) == jax.tree.structure(runs[0].params)


def test_epochs_add_up_over_tables_of_other_sizes(runs):
    assert (jn.resume(runs[0, 0], IRIS.take(slice(0, 150, 3)), epochs=3).epochs == 7).all()
