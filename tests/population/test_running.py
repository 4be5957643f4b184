"""Threads, other executors, and checkpoints all give the same population."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future

import jax.numpy as jnp
import pytest

import jaxnn as jn
from tests.conftest import missing
from tests.helpers import LINE, ROOT, XOR_AND, assert_same, online, sgd


def population(**options):
    return jn.fit_many(
        jn.UESMANN((2,)), XOR_AND, jn.SquaredError(), online(400_000), seeds=range(512), **options
    )


@pytest.fixture(scope="module")
def on_threads():
    return population()


def assert_same_population(a, b):
    assert_same(
        (a.params, a.cost, a.steps, a[9].history.cost),
        (b.params, b.cost, b.steps, b[9].history.cost),
    )


class Counting(Executor):
    """Runs each block on the spot."""

    submitted = 0

    def submit(self, function, *arguments):
        self.submitted += 1
        future = Future()
        future.set_result(function(*arguments))
        return future


def wait_for_a_block(folder):
    deadline = time.monotonic() + 200
    while not list(folder.glob("block-*")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_finished_blocks_survive_and_are_not_redone(on_threads, tmp_path, name):
    code = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from tests.population.test_running import population; population(checkpoint=sys.argv[1])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path], cwd=ROOT, stderr=subprocess.DEVNULL
    ) as child:
        wait_for_a_block(tmp_path)
        child.send_signal(getattr(signal, name))
    finished, executor = len(list(tmp_path.glob("block-*"))), Counting()
    assert child.returncode != 0
    assert_same_population(population(checkpoint=tmp_path, executor=executor), on_threads)
    assert executor.submitted == 8 - finished


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")  # Dask's own deprecations, and its notice of the dead worker.
def test_dask_with_a_worker_killed_mid_run(on_threads, tmp_path):
    try:
        import psutil
        from distributed import Client, LocalCluster
    except ImportError:
        missing("Dask is not installed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 2,
        "threads_per_worker": 1,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim, killed_at = psutil.Process(cluster.workers[0].pid), []

        def kill():
            wait_for_a_block(tmp_path)
            victim.kill()
            killed_at.append(len(list(tmp_path.glob("block-*"))))

        killer = threading.Thread(target=kill)
        killer.start()
        runs = population(executor=client.get_executor(), checkpoint=tmp_path)
        killer.join()
    assert killed_at[0] < 8
    assert_same_population(runs, on_threads)


@pytest.mark.parametrize(
    "change",
    [
        {"seeds": [1]},
        {"data": jn.Data(LINE.x, LINE.y + 1)},
        {"cost": jn.SquaredError(1)},
        {"recipe": jn.Recipe(sgd(0.02), steps=3)},
        {"model": jn.MLP((2,), lambda z: jnp.cos(z))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_folder_from_other_settings_is_refused(tmp_path, change):
    def settings():
        return {
            "model": jn.MLP((2,), lambda z: jnp.sin(z)),
            "data": LINE,
            "recipe": jn.Recipe(sgd(0.01), steps=3),
        }

    first = jn.fit_many(**settings(), checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other settings"):
        jn.fit_many(**settings() | change, checkpoint=tmp_path)
    executor = Counting()
    assert jn.fit_many(**settings(), checkpoint=tmp_path, executor=executor).cost == first.cost
    assert executor.submitted == 0


def test_ctrl_c_keeps_the_finished_members(tmp_path):
    class Impatient(Counting):
        def submit(self, function, *arguments):
            return super().submit(function, *arguments) if self.submitted < 2 else Future()

    def press_ctrl_c(bar, share):
        raise KeyboardInterrupt

    arguments = (jn.UESMANN((2,)), XOR_AND, None, online(16))
    whole = jn.fit_many(*arguments, seeds=range(512))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr("jaxnn.runtime.progress.ProgressBar.__call__", press_ctrl_c)
        jn.fit_many(*arguments, seeds=range(512), executor=Impatient())
    jn.save(caught.value.fit, tmp_path / "part")
    part = jn.load(tmp_path / "part")
    assert part.shape == (128,)
    assert_same(part.params, whole[part.seeds].params)
