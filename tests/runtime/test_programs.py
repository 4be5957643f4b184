"""Programs are bounded in memory, and stored ones are used only where they are right."""

import gc
import os
import stat
import tempfile
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import optax
import pytest

import jaxnn as jn
from jaxnn.runtime import programs, store
from jaxnn.runtime.devices import default_device
from jaxnn.training.loop import driver
from jaxnn.training.loop import program as loop_program
from tests.helpers import IRIS, LINE, adam, python, sgd

MODULE = "tests.runtime.test_programs"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXNN_CACHE", str(tmp_path / "cache"))
    programs.forget_programs()
    return tmp_path / "cache" / "programs"


def multiplier(factor, traces=None):
    def source():
        if traces is not None:
            traces.append(factor)
        return lambda x: factor * x, (np.float32(0),)

    return programs.program(("multiplier", factor), source, "float32", stock=True).run


def is_traced_again(factor=2):
    """As in a new process. Either way, the program must be right."""
    programs.forget_programs()
    traces = []
    assert multiplier(factor, traces)(np.float32(5)) == 5 * factor
    return bool(traces)


@pytest.mark.long
def test_a_new_process_neither_compiles_nor_traces_the_loop(folder):
    code = """
import sys, jax, numpy as np, jaxnn as jn
events = []
def listen(name, seconds, **about):
    events.append((name, about.get("fun_name")))
jax.monitoring.register_event_duration_secs_listener(listen)
before = dict(jax.config.values)
rows = int(sys.argv[1])
x = np.random.default_rng(0).normal(size=(rows, 20))
y = x[:, 0] + np.sin(40 * x[:, 1]) > 0
for model, n in (jn.MLP((3,), output="sigmoid"), 700), (jn.LogisticRegression(), rows):
    print(jn.fit(model, jn.Data(x[:n], y[:n])).predict(x[:9]).sum())
print(any("backend" in name or "stretch" in str(traced) for name, traced in events))
assert jax.config.values == before
"""
    first, second = (python(code, 5000).split() for _ in range(2))
    assert (first[2], second[2], first[:2]) == ("True", "False", second[:2])
    assert any(b"lapack_" in path.read_bytes() for path in folder.iterdir())


@pytest.mark.long
def test_a_program_from_jaxs_own_cache_is_stored_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "jax"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    code = "from jaxnn import *; print(fit(LinearRegression(), Data([1, 2], [3, 5])).predict([3]))"
    for name in ("a", "b", "b"):
        monkeypatch.setenv("JAXNN_CACHE", str(tmp_path / name))
        assert python(code).strip() == "[7.]"


@pytest.mark.long
def test_processes_share_a_folder(folder):
    code = f"from {MODULE} import *; print([is_traced_again(k) for k in (2, 3) * 9][2:])"
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(python, [code] * 3)) == {f"{[False] * 16}\n"}
    assert len(list(folder.iterdir())) == 2


def test_an_entry_stays_in_place_while_another_process_writes_it_again(folder, monkeypatch):
    compiled = multiplier(2)
    [path], seen = folder.iterdir(), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append(path.exists()))
    store.Entry(path, default_device()).save(compiled)
    assert seen == [True]


SURROUNDINGS = {
    **{
        module.__name__: lambda patch, module=module: patch.setattr(module, "__version__", "99")
        for module in (jax, jaxlib, optax, np)
    },
    "processor": lambda patch: patch.setattr(store, "_processor", lambda: ("other",)),
    "cores": lambda patch: patch.setattr(store, "usable_cores", lambda: 999),
    "flags": lambda patch: patch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true"),
}


@pytest.mark.parametrize("change", SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_other_surroundings_get_a_new_program(change, monkeypatch):
    assert [is_traced_again(), is_traced_again()] == [True, False]
    change(monkeypatch)
    assert is_traced_again()


def test_another_setting_of_jax_or_another_device_gets_a_new_program():
    is_traced_again()
    with jax.numpy_rank_promotion("warn"):
        assert is_traced_again()
    real = default_device()
    same = {"id": real.id, "device_kind": real.device_kind, "client": real.client}
    changes = [
        {},
        {"id": 7},
        {"device_kind": "H100"},
        {"client": SimpleNamespace(platform_version="9")},
    ]
    assert len({store.Entry.of(2, SimpleNamespace(**same | each)).path for each in changes}) == 4


def test_other_code_gets_a_new_program(tmp_path, monkeypatch):
    for text, is_new in [("a = 1", True), ("a = 2", True), ("a = 1", False)]:
        (package := Path(tempfile.mkdtemp(dir=tmp_path))).joinpath("loop.py").write_text(text)
        monkeypatch.setattr(store, "_PACKAGE", package)
        monkeypatch.setattr(store, "_IMPORTED", time.time() + 9)
        assert is_traced_again() == is_new
    store._code_digest.cache_clear()
    monkeypatch.setattr(store, "_IMPORTED", time.time() - 9)  # The file is not what was imported.
    assert is_traced_again() and is_traced_again()
    store._code_digest.cache_clear()


def test_each_setting_that_shapes_a_program_names_another_entry(monkeypatch):
    class Named(Exception):
        pass

    def stop(key, source, dtype, stock):
        raise Named(store.Entry.of(key, default_device()).path)

    def entry(model=None, data=IRIS, cost=None, seeds=1, **changes):
        recipe = replace(jn.Recipe(adam(), epochs=3, batch_size=32), **changes)
        with pytest.raises(Named) as caught:
            jn.fit_many(model or net, data, cost, recipe, seeds=range(seeds))
        return caught.value.args[0]

    monkeypatch.setattr(loop_program, "program", stop)
    net, rate = jn.MLP((3,), output="softmax"), {"learning_rate": 0.1}
    models = [
        {"hidden": (4,)},
        {"activation": "tanh"},
        {"hidden": (3, 3)},
        {"gain": 2},
        {"init_range": 1},
    ]
    optimizers = [sgd(0.1), sgd(0.1, momentum=0.9), sgd(0.1, momentum=0.9, nesterov=True)]
    optimizers += [
        jn.Optimizer(optax.adamax, **rate),
        *(jn.Optimizer(optax.adam, eps=n, **rate) for n in (1, 2)),
    ]
    optimizers += [
        adam(jn.Schedule(optax.cosine_decay_schedule, init_value=0.1, decay_steps=n))
        for n in (5, 6)
    ]
    recipes = {
        "optimizer": optimizers,
        "batch_size": [None, 16],
        "shuffle": ["none"],
        "stop": [
            jn.MaxError(1),
            jn.MeanError(1),
            jn.CostChange(1),
            jn.GradientNorm(1),
            jn.Patience(1),
        ],
        "validation": [0.2, jn.Validation(slices=2), jn.Validation(slices=2, reshuffle=True)],
        "keep": ["best"],
        "dtype": ["float64"],
        "conventions": ["sklearn"],
    }
    entries = [entry(), entry(cost=jn.SquaredError()), entry(seeds=99)]
    entries += [entry(data=replace(IRIS, **each)) for each in ({"weight": 2}, {"x": IRIS.x[:, :2]})]
    entries += [entry(replace(net, **each)) for each in models]
    entries += [entry(**{name: each}) for name, values in recipes.items() for each in values]
    assert len(set(entries)) == len(entries)
    assert entry(optimizer=adam(0.3), epochs=9, cost=jn.CrossEntropy(2)) == entries[0]


def test_a_users_code_is_never_stored(folder):
    fit = jn.fit(jn.MLP((2,), jnp.sin), LINE, recipe=jn.Recipe(sgd(0.1), steps=1))
    fit.predict(LINE.x)
    jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(optax.sgd(0.1), steps=1))
    assert not folder.exists()


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped", "open to others"])
def test_a_bad_entry_costs_one_compilation(folder, damage):
    multiplier(3)
    [other] = folder.iterdir()
    multiplier(2)
    [own] = set(folder.iterdir()) - {other}
    whole = own.read_bytes()
    flipped = whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]
    damaged = {"empty": b"", "cut": whole[:-1], "flipped": flipped, "swapped": other.read_bytes()}
    own.write_bytes(damaged.get(damage, whole))
    if damage == "open to others":
        own.chmod(0o666)
    assert [is_traced_again(), is_traced_again()] == [True, False]


def test_a_full_disk_or_an_unusable_folder_costs_only_compilations(folder, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert is_traced_again() and not list(folder.iterdir())
    (tmp_path / "file").touch()
    monkeypatch.setenv("JAXNN_CACHE", str(tmp_path / "file"))
    assert is_traced_again()


def test_the_folder_is_private_bounded_and_can_be_turned_off(folder, tmp_path, monkeypatch):
    multiplier(2)
    [first] = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, first)] == [0o700, 0o600]
    (folder / "notes").write_bytes(bytes(10**6))
    monkeypatch.setattr(store, "MOST_BYTES", 2.5 * first.stat().st_size)
    assert [is_traced_again(k) for k in (3, 2, 4, 2, 3)] == [True, False, True, False, True]
    assert len(list(folder.iterdir())) == 3 and (folder / "notes").exists()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXNN_CACHE", "off")
    assert is_traced_again() and os.listdir() == ["cache"]
    monkeypatch.delenv("JAXNN_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert store.folder() == tmp_path / "jaxnn" / "programs"


@pytest.mark.long
def test_a_process_lets_go_of_old_programs(monkeypatch):
    seen, find = [], driver.program_for
    monkeypatch.setattr(driver, "program_for", lambda *a: seen.append(find(*a)) or seen[0])
    jn.fit(jn.LinearRegression(), LINE)
    oldest = weakref.ref(seen.pop().run)
    for factor in range(programs.MOST_KEPT):
        assert oldest() is not None
        programs._slot(factor, "float32", None)
    gc.collect()
    assert oldest() is None


@pytest.mark.long
def test_a_users_code_can_be_debugged_without_jit():
    seen = []

    def cost(params, model, data):
        if not isinstance(data.y, jax.core.Tracer):
            seen.append(float(data.y[0, 0]))
        return jn.SquaredError()(params, model, data)

    with jax.disable_jit():
        fit = jn.fit(jn.LinearRegression(), LINE, cost, jn.Recipe(sgd(0.1), steps=1))
    assert fit.params.bias[0] == pytest.approx(0.5) and LINE.y[0] in seen


def test_an_option_that_xla_lacks_is_done_without(monkeypatch):
    monkeypatch.setitem(programs._ON_PROCESSOR, "xla_cpu_no_such_option", True)
    assert is_traced_again()


def test_xla_has_each_option_that_is_asked_for():
    jax.jit(abs).lower(1.0).compile(programs._options())
