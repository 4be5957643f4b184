from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxnn as jn
from jaxnn import testing
from jaxnn.training.loop import watching
from tests.helpers import IRIS, IRIS_NET, LINE, XOR_AND, adam, assert_same, online, sgd

TEST = IRIS.take(slice(0, 150, 7))
RECIPE = jn.Recipe(adam(), epochs=10, batch_size=32, scale=True, validation=0.2, keep="last")


def summary(params, model, data):
    outputs = model.apply(params, data.x)
    return {"rows": len(data.x), "first": (outputs[0], params[0]), "all": params}


WATCH = {
    "test accuracy": jn.Watch("accuracy", TEST),
    "held.out": jn.Watch("mse", "validation", every=2),
    "own": jn.Watch(summary, every=3),
}


def assert_same_records(a, b):
    assert list(a.watched) == list(b.watched)
    for name in a.watched:
        assert_same(vars(a.watched[name]), vars(b.watched[name]))


@pytest.fixture(scope="module")
def watched():
    return jn.fit(IRIS_NET, IRIS, recipe=RECIPE, watch=WATCH)


@pytest.mark.long
def test_each_point_is_what_a_fit_of_that_length_gives(watched):
    accuracy, own = watched.watched["test accuracy"], watched.watched["own"]
    assert_same(accuracy.steps, watched.history.steps)
    assert own.steps.tolist() == [12, 24, 36, 40]  # The end has a point, though none is due.
    short = jn.fit(IRIS_NET, IRIS, recipe=replace(RECIPE, epochs=6))
    assert accuracy.values[5] == pytest.approx(jn.metrics.accuracy(TEST.y, short.predict(TEST.x)))
    point = jax.tree.map(lambda leaf: leaf[1], own.values)
    testing.assert_close(point["all"], short.params, rtol=1e-5, atol=1e-6)
    testing.assert_close(own.last["all"], watched.params, rtol=1e-5, atol=1e-6)
    assert point["rows"] == 120 and point["rows"].dtype.kind == "i"


@pytest.mark.long
def test_watching_changes_neither_the_fit_nor_its_history(watched):
    assert_same(watched.params, jn.fit(IRIS_NET, IRIS, recipe=RECIPE).params)
    arguments = (jn.UESMANN((2,)), XOR_AND, None, online(8 * 9001))  # Its history thins out.
    plain, fit = jn.fit(*arguments), jn.fit(*arguments, watch={"mse": "mse"})
    assert_same((fit.params, vars(fit.history)), (plain.params, vars(plain.history)))
    assert_same(fit.watched["mse"].steps, 8 * np.arange(1, 9002))


@pytest.mark.long
@pytest.mark.parametrize(
    "model",
    [jn.LinearRegression(), jn.MLP((4,), "tanh"), jn.UESMANN((3,), output="linear")],
    ids=repr,
)
def test_a_watch_sees_the_users_units_even_beside_a_large_shift(model):
    frame = pd.DataFrame({"time": 1.7e9 + np.arange(40.0), "dose": np.arange(40.0) % 7 / 1e3})
    y, h = 5e8 + frame.time % 100 + 1e3 * frame.dose, 0.5 if hasattr(model, "modulated") else None
    weight = np.arange(40) % 3
    other = jn.Data(frame[["dose", "time"]], y, h, weight)
    recipe = None if isinstance(model, jn.LinearRegression) else jn.Recipe(adam(), 50, scale=True)
    watch = {"mse": jn.Watch("mse", other), "x": lambda params, model, data: data.x[3, 0]}
    fit = jn.fit(model, jn.Data(frame, y**1.0 + y % 2, h), recipe=recipe, watch=watch)
    expected = jn.metrics.mse(y, fit.predict(frame, h), weight)
    assert fit.watched["mse"].last == pytest.approx(expected, rel=1e-5)
    assert fit.watched["x"].last == 1.7e9 + 3


@pytest.mark.long
def test_records_go_through_files_and_resumes(watched, tmp_path):
    part = jn.fit(IRIS_NET, IRIS, recipe=replace(RECIPE, epochs=4), watch=WATCH)
    assert_same_records(jn.resume(part, IRIS, epochs=6), watched)
    jn.save(part, path := tmp_path / "fit")
    loaded = jn.load(path)
    assert_same_records(loaded, part)
    assert_same_records(jn.resume(loaded, IRIS, epochs=6, watch=WATCH), watched)
    given_back = jn.load(path, watch={"own": WATCH["own"]})
    assert_same_records(jn.resume(given_back, IRIS, epochs=6), watched)
    with pytest.raises(ValueError, match="function of the watch 'own'; pass watch="):
        jn.resume(loaded, IRIS, epochs=6)
    with pytest.raises(ValueError, match="give it a new name"):
        jn.resume(loaded, IRIS, epochs=6, watch={"own": "mse"})
    later = jn.resume(loaded, IRIS, epochs=2, watch={"new": "mse"})
    assert list(later.watched) == ["new"] and later.watched["new"].steps.tolist() == [20, 24]


def test_a_population_has_nan_where_a_member_has_stopped(tmp_path):
    recipes = [jn.Recipe(sgd(rate), steps=250, stop=jn.MaxError(0.01)) for rate in (0.01, 0.2)]
    watch = {"path": jn.Watch("params", every=100), "one": lambda *_: 1}
    arguments = (jn.LinearRegression(), LINE, None, recipes)
    runs = jn.fit_many(*arguments, seeds=range(3), watch=watch, checkpoint=tmp_path / "blocks")
    path, end = runs.watched["path"], runs.steps[1, 0]
    assert path.steps.tolist() == [0, 100, 200, 250] and 0 < end < 100
    assert np.isnan(path.values.weight[:, 0, :, 0, 0]).tolist() == [
        [False] * 4,
        [False, *[True] * 3],
    ]
    assert_same(path.last, runs.params)
    assert np.nansum(runs.watched["one"].values, axis=-1).tolist() == (runs.steps + 1).tolist()
    assert runs[1, 2].watched["path"].steps.tolist() == [0, end]

    jn.save(runs, tmp_path / "runs")
    assert_same_records(jn.load(tmp_path / "runs"), runs)
    again = jn.fit_many(*arguments, seeds=range(3), watch=watch, checkpoint=tmp_path / "blocks")
    assert_same_records(again, runs)
    with pytest.raises(ValueError, match="other settings"):
        watch["one"] = lambda *_: 2
        jn.fit_many(*arguments, seeds=range(3), watch=watch, checkpoint=tmp_path / "blocks")


@pytest.mark.long
def test_each_fold_is_watched_on_its_own_rows():
    folds, recipe = jn.datasets.folds(IRIS, 3), replace(RECIPE, validation="zero_weight")
    watch = {"train": "accuracy", "held": jn.Watch("accuracy", "validation")}
    runs = jn.fit_many(IRIS_NET, folds, None, recipe, watch=watch)
    for fold, [fit] in zip(folds, runs, strict=True):
        for name, weight in (("train", fold.weight), ("held", 1 - fold.weight)):
            expected = jn.metrics.accuracy(IRIS.y, fit.predict(IRIS.x), weight)
            assert fit.watched[name].last == pytest.approx(expected)


@pytest.mark.long
def test_a_watch_means_what_it_computes_now_and_its_interval_compiles_nothing(compilations):
    def last(every):
        watch = {"it": jn.Watch(lambda params, *_: factor * params.bias, every=every)}
        return jn.fit(jn.LinearRegression(), LINE, watch=watch).watched["it"].last

    factor = 1
    assert last(1) == pytest.approx(1)
    compilations.clear()
    assert last(7) == pytest.approx(1) and not compilations
    factor = 3
    assert last(1) == pytest.approx(3)


@pytest.mark.long
def test_many_rows_are_watched_in_pieces(watched, monkeypatch):
    monkeypatch.setattr(watching, "MOST_ACTIVATIONS", 0)
    monkeypatch.setattr(watching, "piece_size", lambda activations: 16)
    watch = {
        "outputs": jn.Watch(lambda p, model, data: model.apply(p, data.x), jn.Data(IRIS.x, None))
    }
    fit = jn.fit(IRIS_NET, IRIS, recipe=RECIPE, watch=watch)
    np.testing.assert_allclose(fit.watched["outputs"].last, watched.predict(IRIS.x), atol=1e-5)


def flat_against_column(params, model, data):
    with jax.numpy_rank_promotion("allow"):  # As it is outside these tests.
        return (model.apply(params, data.x).argmax(axis=1) == data.y).mean()


@pytest.mark.parametrize(
    ("message", "watch"),
    [
        ("must be a dict", jn.Watch("mse")),
        ("must be one of 'accuracy'", {"a": "loss"}),
        ("must give arrays", {"a": lambda *_: None}),
        ("must give arrays", {"a": lambda *_: "text"}),
        ("needs a recipe with validation", {"a": jn.Watch("mse", "validation")}),
        ("'a': x must have 4 columns", {"a": jn.Watch("mse", LINE)}),
        ("labels from 0 to 2", {"a": jn.Watch("accuracy", jn.Data(IRIS.x, IRIS.y + 1))}),
        (r"use data.y\[:, 0\]", {"a": flat_against_column}),
        ("the limit is 1 GiB", {"a": lambda *_: jnp.zeros(10**8)}),
    ],
)
def test_a_bad_watch_is_refused_before_compiling(message, watch, compilations):
    with pytest.raises(ValueError, match=message):
        jn.fit(IRIS_NET, IRIS, recipe=replace(RECIPE, validation=None), watch=watch)
    assert not compilations


def test_a_populations_watches_count_together():
    with pytest.raises(ValueError, match="the limit is 1 GiB"):
        jn.fit_many(IRIS_NET, IRIS, None, RECIPE, seeds=range(10**6), watch={"path": "params"})


def test_a_score_is_of_the_weights_that_predict():
    recipe = jn.Recipe(sgd(0.1), steps=50, validation=jn.Data(LINE.x, LINE.y / 2))
    watch = {"error": "mse", "cost": lambda *_: -1.0}
    runs = jn.fit_many(jn.LinearRegression(), LINE, None, recipe, watch=watch)
    np.testing.assert_allclose(runs.scores("error"), jn.metrics.mse(LINE.y, runs.predict(LINE.x)))
    assert runs.watched["error"].last < 0.01 * runs.to_frame().error[0]
    assert runs.scores("cost") == runs.cost and runs.to_frame().watched_cost[0] == -1
