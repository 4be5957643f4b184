"""Files of format version 1, which every later release must open. Never write them again."""

import json
import shutil

import numpy as np
import pytest

import jaxnn as jn
import jaxnn.sklearn
from jaxnn.population.trials import TrialReport
from tests.helpers import ROOT, XOR_AND, online

FOLDER = ROOT / "tests" / "io" / "format_1"


@pytest.fixture(scope="module")
def expected():
    return json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.long
def test_a_fit_predicts_and_resumes(expected):
    fit = jn.load(FOLDER / "fit.safetensors")
    np.testing.assert_allclose(fit.predict(XOR_AND.x, XOR_AND.h), expected["fit"], rtol=1e-9)
    resumed = jn.resume(fit, XOR_AND, steps=30)
    np.testing.assert_allclose(
        resumed.predict(XOR_AND.x, XOR_AND.h), expected["resumed"], rtol=1e-9
    )


def test_a_population(expected):
    runs = jn.load(FOLDER / "population.safetensors")
    np.testing.assert_allclose(
        runs.predict(XOR_AND.x, XOR_AND.h), expected["population"], rtol=1e-5
    )


def test_an_estimator(expected):
    estimator = jaxnn.sklearn.load(FOLDER / "estimator.safetensors")
    np.testing.assert_allclose(estimator.predict_proba(XOR_AND.x), expected["estimator"], rtol=1e-5)
    assert estimator.classes_.tolist() == ["no", "yes"]


def test_a_table_model(expected, jaxnn):
    status, out, _ = jaxnn("predict", FOLDER / "table.safetensors", FOLDER / "table.csv")
    assert (status, [line.split(",")[0] for line in out.splitlines()[1:]]) == (0, expected["table"])


def test_a_trials_report(expected):
    assert [each.iterations for each in TrialReport.load(FOLDER).tries] == expected["trials"]


def test_a_checkpoint(expected, tmp_path, compilations):
    shutil.copytree(FOLDER / "checkpoint", tmp_path / "checkpoint")
    runs = jn.fit_many(
        jn.UESMANN((2,)),
        XOR_AND,
        recipe=online(16),
        seeds=range(2),
        checkpoint=tmp_path / "checkpoint",
    )
    assert (runs.cost.tolist(), compilations) == (expected["checkpoint"], [])
