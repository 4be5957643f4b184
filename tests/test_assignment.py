import io
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnn.assignment import parse

# The test rows contradict the training rows once, so the matrix is not symmetric.
OR = "2 2 2\n4 3\n0 0 0\n0 1 1\n1 0 1\n1 1 1\n2 3\n0 1 0\n1 1 1\n"


@pytest.fixture
def solve(jaxnn, monkeypatch):
    def run(command, content):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return jaxnn(command)

    return run


def test_the_output_format_with_predicted_classes_down_the_side(solve):
    assert solve("nn", b"\xef\xbb\xbf" + OR.replace("\n", "\r\n").encode()) == (
        0,
        "Target\n  0.0000 \n  1.0000 \nPredicted\n  1.0000 \n  1.0000 \n"
        "Confusion Matrix\n  0.0000   0.0000 \n  1.0000   1.0000 \n",
        "",
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "name", "least"),
    [
        *(("nn", name, 1) for name in ("newor", "newxor", "newthreelogic")),
        ("nn", "newparity32", 0.75),  # Two hidden units; only the format is promised.
        *(("nnoneof", name, 0.95) for name in ("newIrisData3", "newIrisDataFull3")),
    ],
)
def test_the_courses_inputs(solve, data_folder, command, name, least):
    status, out, _ = solve(command, (data_folder / "assignment" / f"{name}.in").read_bytes())
    matrices = [np.loadtxt(part.splitlines()) for part in out.split("Confusion Matrix\n")[1:]]
    assert (status, len(matrices)) == (0, 3 if name == "newthreelogic" else 1)
    assert all(np.trace(matrix) / matrix.sum() >= least for matrix in matrices)


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("nn", OR[:-4], "ends within the test matrix"),
        ("nn", OR + "7", "goes on after"),
        ("nn", OR.replace("4 3", "4000000000 3"), "ends within the training matrix"),
        ("nn", OR.replace("0 0 0", "0 0 2"), "training targets must be.*got 2"),
        ("nnoneof", OR, "is this an input for nn?"),
        ("nn", "", "ends within inputs"),
    ],
)
def test_bad_input(command, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text, one_of=command == "nnoneof")


@settings(max_examples=300)
@given(
    st.integers(0, 25),
    st.sampled_from(["", "0", "-1", "2", "1e308", "nan", "x", "1 1", "0.5"]),
    st.booleans(),
)
def test_fuzzed_input_gives_a_problem_or_a_clear_error(at, word, one_of):
    words = OR.split()
    try:
        problem = parse(" ".join([*words[:at], word, *words[at + 1 :]]), one_of)
    except ValueError as error:
        assert any(part in str(error) for part in ("matri", "input", "targets"))
    else:
        assert np.isfinite(problem.train.x).all()
