"""Tables of other sizes share a program, and their padding changes no result."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxnn as jn
from jaxnn.testing import assert_close
from jaxnn.training.preparing import padding, prepare
from jaxnn.training.regression.defaults import small_width
from tests.helpers import adam, assert_same

NET, LINEAR, LOGISTIC = jn.MLP((3,), "tanh"), jn.LinearRegression(), jn.LogisticRegression()
RECIPE = jn.Recipe(adam(), epochs=7, batch_size=32, scale=True, dtype="float64")


def table(rows, columns=3, classes=0, weighted=False):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns))
    y = x[:, 0] + rng.logistic(size=rows)
    y = np.digitize(y, [0, 1][: classes - 1]) if classes else 9 * y + 100
    return jn.Data(5 * x + 50, y, weight=np.arange(rows) % 3 if weighted else None)


def results(fit):
    return (
        fit.params,
        fit.cost,
        fit.validation_cost or 0,
        fit.steps,
        jax.tree.leaves(vars(fit.history)),
    )


CASES = {
    "short last batch": (NET, table(141), RECIPE),
    "whole batches, unshuffled": (NET, table(128), replace(RECIPE, shuffle="none")),
    "weights and validation": (NET, table(141, weighted=True), replace(RECIPE, validation=0.2)),
    "errors": (NET, table(141), replace(RECIPE, stop=[jn.MaxError(1), jn.MeanError(12.5)])),
    "full batch": (NET, table(37), replace(RECIPE, batch_size=None)),
    "its books": (NET, table(37), replace(RECIPE, batch_size=None, conventions="sklearn")),
    "least squares": (LINEAR, table(30, weighted=True), None),
    "three classes": (LOGISTIC, table(90, classes=3), None),
}


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::jaxnn.ConvergenceWarning")
@pytest.mark.parametrize(("model", "data", "recipe"), CASES.values(), ids=CASES)
def test_padding_changes_nothing(model, data, recipe, monkeypatch):
    def run():
        cost = replace(jn.costs.default_cost(model), l2=1.0 if model is NET else (1.0, 0.0, 9.0))
        spec = prepare.prepare(model, data, cost, recipe).spec
        return spec, results(jn.fit(model, data, cost, recipe, seed=4))

    padded, found = run()
    monkeypatch.setattr(padding, "_LARGE", 0)
    monkeypatch.setattr(
        prepare, "small_width", lambda own, earlier, pads: small_width(own, earlier, False)
    )
    plain, wanted = run()
    assert padded.n_rows > plain.n_rows and plain.signature.row == (3,)
    assert_close(found, wanted, rtol=1e-9, atol=1e-10)


@pytest.mark.long
@pytest.mark.parametrize(
    "model", [LOGISTIC, jn.MLP((3,), output="sigmoid")], ids=["logistic", "mlp"]
)
def test_other_sizes_share_the_default_recipes_program(model, compilations):
    jn.fit(model, table(700, 14, classes=2))
    compilations.clear()
    for rows, columns in [(70, 1), (129, 16), (1024, 9)]:
        jn.fit(model, table(rows, columns if model is LOGISTIC else 14, classes=2))
    assert not compilations


def test_ragged_tables_share_a_block(compilations):
    tables = [table(rows) for rows in range(20, 84)]
    runs = jn.fit_many(LINEAR, tables)
    assert len(runs.groups) == 1 and len(compilations) <= 1
    for member, data in zip(runs[:, 0], tables, strict=True):
        design = np.column_stack([data.x, np.ones(len(data.x))])
        assert_close(member.predict(data.x), design @ np.linalg.lstsq(design, data.y)[0])
        assert member.cost == pytest.approx(jn.metrics.mse(data.y, member.predict(data.x)) / 2)


def test_ragged_mini_batches_replay_alone():
    tables = [table(rows) for rows in (100, 101, 127)]
    runs = jn.fit_many(NET, tables, recipe=RECIPE, seeds=[5])
    for member, data in zip(runs[:, 0], tables, strict=True):
        assert_close(results(member), results(jn.fit(NET, data, recipe=RECIPE, seed=5)))


@pytest.mark.filterwarnings("ignore::jaxnn.ConvergenceWarning")
def test_a_padded_regression_starts_from_init_and_resumes_exactly(tmp_path):
    data = table(90, classes=2)
    whole = jn.fit(LOGISTIC, data)
    assert jn.fit(LOGISTIC, data, init=whole.params).steps <= 2 < whole.steps
    jn.save(jn.fit(LOGISTIC, data, recipe=replace(whole.recipe, steps=3)), tmp_path / "part")
    assert_same(results(jn.resume(jn.load(tmp_path / "part"), data, steps=99)), results(whole))


def test_large_tables_hot_loops_and_users_code_are_not_padded():
    def is_padded(data, recipe, cost=None):
        return prepare.prepare(NET, data, cost, recipe).spec.padded

    assert is_padded(table(141), RECIPE)
    assert not is_padded(table(70_001, 16), RECIPE)
    assert not is_padded(table(141), replace(RECIPE, batch_size=1))
    assert not is_padded(table(141), RECIPE, type("Own", (jn.SquaredError,), {})())
