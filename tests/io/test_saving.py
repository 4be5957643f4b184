import json
import os
import signal
import struct
import subprocess
import sys
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxnn as jn
from tests.helpers import IRIS, LINE, ROOT, assert_same, python, sgd

FIXTURES = ROOT / "tests" / "io" / "format_1"
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX limits and signals")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.safetensors"


def rewritten(source, target, change):
    """Copies a file, with `change` applied to its metadata."""
    with safetensors.safe_open(source, "numpy") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file(safetensors.numpy.load_file(source), target, change(metadata))
    return target


@pytest.mark.long
def test_a_scaled_gain_4_network_predicts_the_same_in_a_new_process(path):
    fit = jn.fit(jn.MLP((3,), "sigmoid", "softmax", gain=4), IRIS)
    jn.save(fit, path)
    code = "import sys, jaxnn as jn; print(jn.load(sys.argv[1]).predict([[6, 3, 5, 1.6]]).tolist())"
    assert json.loads(python(code, path)) == fit.predict([[6, 3, 5, 1.6]]).tolist()
    loaded = jn.load(path)
    assert (loaded.model, loaded.recipe, loaded.cost_function) == (
        fit.model,
        fit.recipe,
        fit.cost_function,
    )


def squash(z):
    return z / (1 + jnp.abs(z))


@dataclass(frozen=True)
class Absolute(jn.Cost):
    def loss(self, outputs, targets):
        return jnp.abs(outputs - targets)


@pytest.mark.long
def test_custom_functions_are_named_and_can_be_passed_to_load(path):
    custom = {"activation": squash, "cost": Absolute(), "optimizer": optax.adam(0.1)}
    fit = jn.fit(
        jn.MLP((2,), squash), LINE, custom["cost"], jn.Recipe(custom["optimizer"], steps=5)
    )
    jn.save(fit, path)
    with pytest.raises(
        ValueError, match=r"custom activation, 'squash'.*load\(path, activation=\.\.\.\)"
    ):
        jn.load(path)
    with pytest.raises(ValueError, match="no custom model"):
        jn.load(path, **custom, model=jn.MLP())
    assert_same(*(jn.resume(each, LINE, steps=3).params for each in (fit, jn.load(path, **custom))))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: b"x,y\n1,2\n3,4\n", "not a jaxnn file"),
        (lambda content: struct.pack("<Q", 2**62) + content[8:], "truncated"),
        (lambda content: safetensors.numpy.save({"a": np.ones(1)}), "jaxnn did not write it"),
        (
            lambda content: content.replace(b'"format_version":"1"', b'"format_version":"3"'),
            "version is 3",
        ),
        (lambda content: content.replace(b"optax.adam", b"os.system!"), "damaged.*os.system"),
    ],
)
def test_a_bad_file_gets_a_clear_error(path, damage, message):
    path.write_bytes(damage((FIXTURES / "fit.safetensors").read_bytes()))
    with pytest.raises(ValueError, match=message) as caught:
        jn.load(path)
    assert path.name in str(caught.value)


def places(node, trail=()):
    yield trail
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    for key, child in children:
        yield from places(child, (*trail, key))


@pytest.mark.long
@settings(max_examples=300)
@given(
    st.sampled_from(["fit", "population"]),
    st.integers(0, 10**6),
    st.sampled_from(
        [
            None,
            True,
            -1,
            0,
            3,
            10**9,
            10**30,
            0.5,
            "",
            "rows",
            [],
            [1],
            {},
            {"array": "status"},
            {"function": "relu"},
        ]
    ),
)
def test_fuzzed_metadata_gives_a_usable_result_or_a_clear_error(path, kind, pick, value):
    def change(metadata):
        node = description = json.loads(metadata["description"])
        everywhere = list(places(description))[1:]
        *trail, last = everywhere[pick % len(everywhere)]
        for key in trail:
            node = node[key]
        node[last] = value
        return {**metadata, "description": json.dumps(description)}

    try:
        loaded = jn.load(rewritten(FIXTURES / f"{kind}.safetensors", path, change))
        outputs = loaded.predict(np.ones((1, 2)), h=0.5)
    except ValueError as error:
        assert str(error)
    else:
        assert repr(loaded) and loaded.params and outputs.size


@pytest.mark.long
@posix
def test_the_old_file_survives_a_full_disk(path):
    code = """
import resource, signal, sys, jaxnn as jn
fit = jn.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    jn.save(fit, sys.argv[2])
except OSError as error:
    print(error)
"""
    path.write_bytes(b"old")
    assert path.name in python(code, FIXTURES / "fit.safetensors", path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (b"old", [path.name])


@posix
def test_the_old_file_survives_a_kill_midway(path):
    code = """
import os, signal, sys, jaxnn as jn
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
jn.save(jn.load(sys.argv[1]), sys.argv[2])
"""
    path.write_bytes(b"old")
    done = subprocess.run(
        [sys.executable, "-c", code, FIXTURES / "fit.safetensors", path], timeout=120
    )
    assert (done.returncode, path.read_bytes()) == (-signal.SIGKILL, b"old")


notes = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=8,
)


@given(notes, st.floats(0, 0.2), st.integers(0, 30), st.integers(0, 2**32 - 1))
def test_what_is_saved_comes_back(path, note, rate, steps, seed):
    fit = jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(sgd(rate), steps=steps), seed=seed)
    jn.save(fit, path, notes=note)
    loaded, same_note = jn.io.load_with_notes(path)
    assert (same_note, loaded.recipe, loaded.seed) == (note, fit.recipe, seed)
    assert_same(loaded.outcome, fit.outcome)


def test_a_custom_value_must_come_back_with_its_arguments(path):
    recipe = jn.Recipe(sgd(0.1), steps=1)
    jn.save(jn.fit_many(jn.LinearRegression(), LINE, [Absolute(1), Absolute(2)], recipe), path)
    with pytest.raises(ValueError, match=r"'Absolute' with l2=2\.0, .*load\(path, cost_2="):
        jn.load(path, cost=Absolute(1))
    with pytest.raises(ValueError, match=r"l2=1\.0, l1=0\.0, but was given one with l2=2\.0"):
        jn.load(path, cost=Absolute(2), cost_2=Absolute(1))
    assert jn.load(path, cost=Absolute(1), cost_2=Absolute(2))[1, 0].cost_function.l2 == 2


def test_a_file_resumes_with_a_field_of_state_more_or_less(path):
    momentum = jn.Recipe(sgd(0.01, momentum=0.9), steps=5)
    fit = jn.fit(jn.LinearRegression(), LINE, recipe=momentum)

    def resumed_without(name):
        jn.save(fit, path)
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
        arrays = safetensors.numpy.load_file(path)
        arrays["state.later"] = arrays.pop(name)
        safetensors.numpy.save_file(arrays, path, metadata)
        return jn.resume(jn.load(path), LINE, steps=5).params

    assert_same(resumed_without("state.start_cost"), jn.resume(fit, LINE, steps=5).params)
    with pytest.raises(ValueError, match="does not suit this optimizer"):
        resumed_without("state.point.optimizer.0.trace.bias")


def test_a_sweep_too_large_for_the_header_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(jn.io.container, "_MOST_HEADER_BYTES", 5000)
    runs = jn.fit_many(jn.LinearRegression(), LINE, [jn.SquaredError(l2) for l2 in range(9)])
    notes = np.array(["a", "bc"], np.dtypes.StringDType())
    jn.save(runs, tmp_path / "runs", notes=notes)
    assert struct.unpack("<Q", (tmp_path / "runs").read_bytes()[:8])[0] < 500
    loaded, loaded_notes = jn.io.load_with_notes(tmp_path / "runs")
    assert_same((loaded.params, loaded.cost, loaded_notes), (runs.params, runs.cost, notes))
    assert_same(loaded[4, 0].scaling.x_map, runs[4, 0].scaling.x_map)
