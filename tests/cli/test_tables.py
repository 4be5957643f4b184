"""What the commands do with a table's source, its column names and the output folder."""

import io
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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


def test_a_second_fit_leaves_no_stale_figure(jaxnn):
    INPUTS.assign(up=INPUTS.index % 2).to_csv("t.csv", index=False)
    jaxnn("fit", "t.csv", "--target", "up")
    Path("jaxnn-out", "mine.png").touch()
    jaxnn("fit", "t.csv", "--target", "a", "--model", "mlp", "--epochs", 1)
    assert {path.stem for path in MODEL.parent.glob("*.png")} == {"cost", "predictions", "mine"}
