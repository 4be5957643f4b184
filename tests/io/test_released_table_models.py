"""A model from `jaxnn fit` 0.1.0 keeps that release's rules. Never write these files again."""

import io

import numpy as np

from tests.helpers import ROOT

FOLDER = ROOT / "tests" / "io" / "format_1"


def test_gaps_unseen_labels_codes_and_a_counter_predict_as_they_did(jaxnn):
    status, out, _ = jaxnn("predict", FOLDER / "gaps.safetensors", FOLDER / "gaps.csv")
    assert status == 0
    np.testing.assert_allclose(
        np.loadtxt(io.StringIO(out), skiprows=1),
        np.loadtxt(FOLDER / "gaps-predicted.csv", skiprows=1),
        rtol=1e-12,
    )
