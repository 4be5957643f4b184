import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jaxnn as jn
from jaxnn.testing import assert_close
from jaxnn.training.results.summary import summarise
from tests.helpers import IRIS, IRIS_NET, LINE, XOR_AND, adam, assert_same, cost_of, online, sgd

NET, SQUARED = jn.UESMANN((2,)), jn.SquaredError()
AND_OR = jn.datasets.boolean_pairing("and", "or")


def assert_replays(member, data):
    [[lone]] = jn.fit_many(
        member.model, [data], member.cost_function, member.recipe, seeds=[member.seed]
    )
    assert (lone.status, lone.steps) == (member.status, member.steps)
    tolerance = 1e-9 if member.problem.dtype == "float64" else 1e-4
    assert_close(member.params, lone.params, rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def sweep():
    """Two data sets, two costs, three recipes that need two programs, and three seeds."""
    recipes = [online(80), online(80, 0.5), jn.Recipe(adam(), steps=9, validation=XOR_AND)]
    return jn.fit_many(
        NET, [XOR_AND, AND_OR], [SQUARED, jn.SquaredError(0.1)], recipes, seeds=[4, 9, 2]
    )


@pytest.mark.long
def test_lists_add_axes_in_order(sweep):
    assert sweep.shape == sweep.status.shape == sweep.cost.shape == (2, 2, 3, 3)
    assert sweep.predict(XOR_AND.x, h=0.5).shape == (2, 2, 3, 3, 8)
    assert sweep.params[0].weight.shape == (2, 2, 3, 3, 2, 2)
    member = sweep[1, 1, 2, 1]
    assert (member.seed, member.steps, member.cost_function.l2) == (9, 9, 0.1)
    assert member.cost == sweep.cost[1, 1, 2, 1] == pytest.approx(cost_of(member, AND_OR))
    assert_close(sweep.predict(XOR_AND.x, 1)[1, 1, 2, 1], member.predict(XOR_AND.x, 1), rtol=1e-6)
    assert sweep[..., 0].shape == (2, 2, 3)
    row = sweep[1].to_frame().iloc[-2]
    names = ["data_index", "cost_index", "recipe_index", "l2", "seed", "status", "steps", "epochs"]
    assert row[names].tolist() == [1, 1, 2, 0.1, 9, "max_steps", 9, 9]


@pytest.mark.long
@given(st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 2), st.integers(0, 2)))
def test_any_member_is_replayed_by_a_lone_fit(sweep, index):
    assert_replays(sweep[index], [XOR_AND, AND_OR][index[0]])


@pytest.mark.long
@pytest.mark.parametrize("size", [10, 1000])
def test_seed_7_is_the_same_in_any_company(size):
    runs = jn.fit_many(NET, XOR_AND, SQUARED, online(80), seeds=range(size))
    assert_close(
        runs[7].params, jn.fit(NET, XOR_AND, SQUARED, online(80), seed=7).params, atol=1e-5
    )
    assert len(np.unique(runs.params[0].weight, axis=0)) == size


@pytest.mark.long
@settings(max_examples=3)
@given(st.sampled_from(["rows", "alternate"]), st.integers(0, 2**32 - 1))
def test_members_with_their_own_rows_and_levels_match_lone_fits(shuffle, seed):
    rng = np.random.default_rng(seed)
    sets = [
        jn.Data(rng.random((20, 2)), rng.random(20), rng.integers(3, size=20)) for _ in range(34)
    ]
    runs = jn.fit_many(NET, sets, SQUARED, online(50, shuffle=shuffle), seeds=[seed, 1])
    assert_replays(runs[33, 0], sets[33])


@pytest.mark.long
def test_each_member_has_its_own_stop_and_best_weights():
    recipe = jn.Recipe(
        adam(0.1), epochs=10**6, batch_size=32, validation=0.2, stop=jn.Patience(3), dtype="float64"
    )
    runs = jn.fit_many(IRIS_NET, IRIS, recipe=recipe, seeds=range(24))
    assert (runs.status == "stopped_early").all() and len(set(runs.steps)) > 5
    assert runs.best().validation_cost == runs.validation_cost.min()
    for member in (runs[runs.steps.argmin()], runs[runs.steps.argmax()]):
        assert_replays(member, IRIS)
        assert member.history.steps[-1] == member.steps


def test_one_bad_member_spoils_nothing():
    recipes = [
        jn.Recipe(sgd(rate), steps=500, stop=jn.CostChange(1e-9)) for rate in (0.01, 0.1, 100)
    ]
    runs = jn.fit_many(jn.LinearRegression(), LINE, recipe=recipes)
    assert runs.status[:, 0].tolist() == ["max_steps", "converged", "diverged"]
    assert_replays(runs[0, 0], LINE)
    assert_replays(runs[1, 0], LINE)
    assert runs.best().steps == 224
    assert_close(runs.ensemble().predict(LINE.x), runs.predict(LINE.x)[:2, 0].mean(axis=0))
    with pytest.raises(ValueError, match="all have diverged"):
        runs[2].best()


@pytest.mark.long
def test_folds_equal_fits_on_their_rows_and_score_the_rest():
    model, cost, folds = jn.LogisticRegression(), jn.CrossEntropy(1), jn.datasets.folds(IRIS, 3)
    recipe = replace(jn.default_recipe(model, IRIS), validation="zero_weight")
    member, kept = jn.fit_many(model, folds, cost, recipe)[2, 0], folds[2].weight > 0
    assert_close(member.params, jn.fit(model, IRIS.take(kept), cost).params, atol=1e-6)
    chances = member.predict(IRIS.x)[np.arange(150), IRIS.y]
    assert member.validation_cost == pytest.approx(-np.log(chances[~kept]).mean())


@pytest.mark.long
@pytest.mark.parametrize("scale", [False, True])
def test_resamples_do_not_each_hold_a_copy_of_x(scale):
    x = np.random.default_rng(0).normal(size=(20_000, 100))
    resamples = jn.datasets.bootstrap(jn.Data(x, x[:, 0]), 60)
    tracemalloc.start()
    jn.fit_many(jn.LinearRegression(), resamples, recipe=jn.Recipe(sgd(0.5), steps=1, scale=scale))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * x.nbytes


def test_a_population_and_a_slice_of_it_save_and_load(sweep, tmp_path):
    for runs in (sweep, sweep[1, :, 1:]):
        jn.save(runs, tmp_path / "runs")
        loaded = jn.load(tmp_path / "runs")
        assert_same(loaded.params, runs.params)
        assert loaded.to_frame().equals(runs.to_frame())
    assert_same(*(jn.resume(each[0, 0, 0], AND_OR, steps=8).params for each in (runs, loaded)))


def test_tveters_figures():
    success = np.array([True] * 5 + [False] * 3)
    summary = summarise(success, np.array([62, 475, 54, 40, 43, 1000, 1000, 1000]), seconds=10)
    assert "134.80 ± 170.28, median 54" in str(summary)
    assert (summary.successes, summary.failures, summary.seconds_per_success) == (5, 3, 2)
    assert summary.success_interval == pytest.approx(
        stats.binomtest(5, 8).proportion_ci(method="wilson")
    )
    assert "seconds per failure: 5" in str(summarise(np.zeros(2, bool), np.ones(2), seconds=10))


def test_what_cannot_be_ranked_or_counted_is_refused(sweep):
    with pytest.raises(ValueError, match="only some members were validated"):
        sweep.best()
    with pytest.raises(ValueError, match="selection is empty"):
        sweep[sweep.succeeded].best()
    with pytest.raises(ValueError, match="must be a mask"):
        sweep.summary(success=sweep.cost)


@pytest.mark.parametrize(("batch_size", "rate"), [(None, 0.37), (1, 0.6)])
def test_a_run_that_ends_far_above_its_start_has_diverged(batch_size, rate):
    data = jn.Data(np.tile(LINE.x, 20), np.tile(LINE.y, 20))
    recipes = [jn.Recipe(sgd(each), 30, batch_size=batch_size) for each in (0.05, rate)]
    runs = jn.fit_many(jn.LinearRegression(), data, recipe=recipes)
    assert runs.status.ravel().tolist() == ["max_steps", "diverged"]
    assert 1e6 < runs.cost[1, 0] < 1e30
    np.testing.assert_allclose(runs.ensemble().predict(LINE.x), LINE.y, atol=1)


def test_without_a_rule_there_is_no_success_rate():
    recipes = [jn.Recipe(sgd(0.1), 300, stop=stop) for stop in (None, jn.MaxError(0.1))]
    runs = jn.fit_many(jn.LinearRegression(), LINE, recipe=recipes)
    assert np.isnan(runs[0].summary().success_rate)
    assert "No success rate" in str(runs[0].summary())
    assert (runs.summary().successes, runs.summary().failures) == (1, 0)
    assert runs.summary(success=runs.cost < 0.01).successes == 2
