"""What the commands do with a table's source, its column names and the output folder."""

import io
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

import jaxnn as jn

MODEL = Path("jaxnn-out", "model.safetensors")
INPUTS = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["a", "b"])
TEXT = INPUTS.assign(y=INPUTS.a + 10 * INPUTS.b).to_csv(index=False)


def predictions(out):
    return np.loadtxt(io.StringIO(out), skiprows=1)


def test_standard_input_gives_every_row(jaxnn, monkeypatch):
    def piped(*arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
        return jaxnn(*arguments)[1]

    assert "2,000 for training" in piped("fit", "-", "--target", "y", "--holdout", 0)
    assert predictions(piped("predict", MODEL, "-")) == pytest.approx(INPUTS.a + 10 * INPUTS.b)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_gives_every_row(jaxnn):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[TEXT], daemon=True).start()
    assert "2,000 for training" in jaxnn("fit", "pipe", "--target", "y", "--holdout", 0)[1]


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("fit", MODEL),
        ("trials --seeds 0 --iterations 5 --save last", "jaxnn-out/network-1.safetensors"),
    ],
)
def test_a_saved_fit_matches_a_frame_by_name(jaxnn, command, file):
    Path("t.csv").write_text(TEXT)
    jaxnn(*command.split(), "t.csv", "--target", "y")
    expected = predictions(jaxnn("predict", file, "t.csv")[1])
    assert jn.load(file).predict(INPUTS[["b", "a"]]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.long
def test_a_second_fit_leaves_no_stale_figure(jaxnn):
    INPUTS.assign(up=INPUTS.index % 2).to_csv("t.csv", index=False)
    jaxnn("fit", "t.csv", "--target", "up")
    Path("jaxnn-out", "mine.png").touch()
    jaxnn("fit", "t.csv", "--target", "a", "--model", "mlp", "--epochs", 1)
    left = {path.stem for path in MODEL.parent.glob("*.png")}
    assert left == {"cost", "predictions", "importance", "mine"}


@pytest.mark.parametrize("robust", [False, True])
def test_the_coefficients_are_statsmodels_with_references_and_aliases_named(jaxnn, robust):
    table = INPUTS.assign(town=np.array(["Ayr", "Bath", "Cork"])[INPUTS.index % 3])
    noise = np.random.default_rng(1).normal(size=2000) * (1 + INPUTS.a**2)
    table = table.assign(y=table.a + (table.town == "Cork") + noise)
    table.assign(twice=2 * table.b).to_csv("t.csv", index=False)
    out = jaxnn("fit", "t.csv", "--target", "y", "--holdout", 0, *["--robust"] * robust)[1]
    assert "Reference categories: town = Ayr." in out
    written = pd.read_csv(MODEL.parent / "coefficients.csv", index_col="term")
    assert written.note.dropna().to_dict() == {"b": "aliased", "twice": "aliased"}
    theirs = ols("y ~ a + b + town", table).fit(cov_type="HC0" if robust else "nonrobust")
    for ours, name in [("a", "a"), ("town = Cork", "town[T.Cork]"), ("(intercept)", "Intercept")]:
        expected = theirs.params[name], theirs.bse[name], theirs.pvalues[name]
        found = written.loc[ours, ["estimate", "standard_error", "p_value"]]
        assert tuple(found) == pytest.approx(expected, rel=1e-6)


@pytest.mark.long
def test_a_wide_tables_coefficients_are_all_written_as_text(jaxnn):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 251))).add_prefix("=c")
    wide.to_csv("t.csv", index=False)
    assert "251 coefficients are in" in jaxnn("fit", "t.csv", "--target", "=c250")[1]
    terms = pd.read_csv(MODEL.parent / "coefficients.csv").term
    assert list(terms[1:]) == [f"'=c{n}" for n in range(250)]
