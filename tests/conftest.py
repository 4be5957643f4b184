import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
pytest_plugins = ["pytester"]

jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked long")


def pytest_collection_modifyitems(config, items):
    """Unlike `-m "not long"`, this keeps the gate on, so the quick tests must satisfy it."""
    if config.getoption("quick"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def missing(reason):
    """In CI nothing may be left out. Elsewhere, say why a test did not run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("JAXNN_DATA")
    if not folder or not Path(folder, "nist").is_dir():
        missing("JAXNN_DATA does not name the folder of outside data")
    return Path(folder)


@pytest.fixture(scope="session")
def keras():
    try:
        import keras
    except ImportError:
        missing("TensorFlow is not installed")
    return keras


@pytest.fixture(scope="session")
def tensorflow_fits(keras):
    from reference import tensorflow_fits

    return tensorflow_fits


@pytest.fixture(scope="session", autouse=True)
def stored_programs(tmp_path_factory, worker_id):
    """One new folder for the run, which its workers share."""
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXNN_CACHE", str(own if worker_id == "master" else own.parent))
        yield


@pytest.fixture
def compilations():
    """A list that grows by one for each program that XLA compiles."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def jaxnn(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in a scratch folder. Gives (status, stdout, stderr)."""
    from jaxnn.cli import run

    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return command
