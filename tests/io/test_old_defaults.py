"""Files that were made under the defaults of format 1 resume as they would have then."""

import json
import shutil

import numpy as np
import optax
import pytest

import jaxnn as jn
import jaxnn.sklearn
from tests.helpers import ROOT

FOLDER = ROOT / "tests" / "io" / "format_1" / "defaults"
X = np.column_stack([np.sin(np.arange(100.0)), np.arange(100.0) % 7])
Y = X[:, 0] + np.cos(X[:, 1])
X[50, 1] = 999  # An outlier, which that scaling did not mind.
DATA = jn.Data(X, Y)


@pytest.fixture(scope="module")
def expected():
    return json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.long
@pytest.mark.parametrize("name", ["network", "validated", "regression"])
def test_a_fit(name, expected, tmp_path):
    fit = jn.load(FOLDER / f"{name}.safetensors")
    jn.save(jn.resume(fit, DATA, steps=7), tmp_path / "again")
    resumed = jn.resume(jn.load(tmp_path / "again"), DATA, steps=13)
    got = [*fit.predict(X[:3]), *resumed.predict(X[:3]), resumed.cost]
    np.testing.assert_allclose(got, expected[name], rtol=1e-4)


@pytest.mark.long
def test_an_estimator_warm_starts(expected):
    fitted = jaxnn.sklearn.load(FOLDER / "estimator.safetensors")
    assert fitted.n_iter_ == 5
    fitted.set_params(warm_start=True).fit(X, Y)
    np.testing.assert_allclose(fitted.predict(X[:3]), expected["estimator"], rtol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("model", [jn.MLP((2,)), jn.LinearRegression()], ids=["mlp", "linear"])
def test_a_checkpoint(model, expected, tmp_path):
    name = type(model).__name__
    shutil.copytree(FOLDER / name, tmp_path / name)
    runs = jn.fit_many(model, DATA, checkpoint=tmp_path / name)
    np.testing.assert_allclose(runs.predict(X[:3])[0], expected[name], rtol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["patience", "lbfgs", "muon"])
def test_each_part_of_a_numbered_state_finds_its_name(name):
    folder = FOLDER.with_name("states")
    wanted = json.loads((folder / "expected.json").read_text())[name]
    x = np.column_stack([X[:, 0], np.arange(100.0) % 7])
    data, custom = jn.Data(x, Y), {}
    if name == "muon":  # On square layers its steps are the same in either orientation.
        data, custom = jn.Data(x, np.column_stack([Y, -Y])), {"optimizer": optax.contrib.muon}
    fit = jn.resume(jn.load(folder / f"{name}.safetensors", **custom), data, steps=wanted["more"])
    assert (fit.steps, fit.status) == (wanted["steps"], wanted["status"])
    np.testing.assert_allclose(fit.history.cost, wanted["history"], rtol=1e-9)
