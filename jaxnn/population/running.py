"""Runs planned blocks on an executor: local threads, or anything else with `submit`."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxnn.population.planning import BlockPlan
from jaxnn.runtime.devices import default_device, usable_cores
from jaxnn.runtime.programs import MOST_KEPT
from jaxnn.training.assembling.block import assemble, started
from jaxnn.training.loop import driver
from jaxnn.training.loop.clock import LONE_HISTORY
from jaxnn.training.loop.spec import Block
from jaxnn.training.loop.state import Outcome
from jaxnn.training.problem import Problem

_MOST_BYTES_IN_FLIGHT = 1 << 27  # Beyond this, no block waits for a worker.
_MOST_BLOCKS_IN_FLIGHT = 1024  # On another's executor, whose number of workers is unknown.
_GROUPS_AT_ONCE = MOST_KEPT // 2


def run_blocks(
    problems: Sequence[Problem],
    seeds: np.ndarray,
    plans: dict[int, BlockPlan],
    begin: Callable[[BlockPlan, Block], Block],
    executor: Executor | None,
    on_progress: Callable[[float], None],
) -> Generator[tuple[int, Outcome]]:
    """Each plan's number and outcome, as they finish. `on_progress` hears how many are done.

    `seeds` has one for each member, and `begin` has the last word on a block before it runs.
    """
    cancelled, shares = threading.Event(), dict.fromkeys(plans, 0.0)

    def hear(number: int, share: float) -> None:
        if cancelled.is_set():
            raise CancelledError
        shares[number] = share

    with ExitStack() as cleanup:
        local, most = executor is None, _MOST_BLOCKS_IN_FLIGHT
        devices = _devices()
        if executor is None:
            most = 2 * len(devices)
            executor = cleanup.enter_context(ThreadPoolExecutor(len(devices), "jaxnn"))
        flying: dict[Future[Outcome], tuple[int, int]] = {}
        cleanup.callback(cancelled.set)
        cleanup.callback(lambda: [future.cancel() for future in flying])

        waiting = _assembled(problems, seeds, plans)
        while True:
            while len(flying) < most and (
                len(flying) < len(devices)
                or sum(n for _, n in flying.values()) < _MOST_BYTES_IN_FLIGHT
            ):
                if (item := next(waiting, None)) is None:
                    break
                number, block = item[0], begin(plans[item[0]], item[1])
                here = (devices[number % len(devices)], partial(hear, number)) if local else ()
                size = sum(leaf.nbytes for leaf in jax.tree.leaves(block.inputs))
                flying[executor.submit(run_block, block, *here)] = (number, size)
                del item, block
            if not flying:
                return
            for future in wait(flying, timeout=0.25, return_when=FIRST_COMPLETED).done:
                number, _ = flying.pop(future)
                shares[number] = 1.0
                yield number, future.result().members(slice(plans[number].size))
            on_progress(sum(shares.values()))


def run_block(block: Block, device: Any = None, on_progress: Any = None) -> Outcome:
    """The unit of work that an executor gets."""
    with jax.default_device(device):
        return driver.run(block, on_progress=on_progress or (lambda share: None))


def _assembled(
    problems: Sequence[Problem], seeds: np.ndarray, plans: dict[int, BlockPlan]
) -> Iterator[tuple[int, Block]]:
    """Blocks one at a time. Those that differ only in their seeds share their arrays."""
    block, made_for, dense = None, None, _history_length(len(seeds))
    in_order = sorted(plans, key=lambda number: (plans[number].group, plans[number].problems[0]))
    # The first blocks of a few groups go ahead, so that their programs compile side by side.
    firsts = {plans[number].group: number for number in reversed(in_order)}
    in_order.sort(key=lambda n: (plans[n].group // _GROUPS_AT_ONCE, firsts[plans[n].group] != n))
    for number in in_order:
        plan = plans[number]
        own = [problems[at] for at in plan.problems]
        if block is None or not np.array_equal(plan.problems, made_for):  # type: ignore[arg-type]
            block = None  # So that its rows can go before the next are stored.
            block = assemble(own, shared_seed=plan.shared_seed, dense=dense)
            made_for = plan.problems
        yield number, started(block, own, seeds[plan.places].tolist(), plan.seeds)


def _devices() -> list[Any]:
    """One entry per worker thread: each accelerator, or the processor once per core."""
    device = default_device()
    if device.platform != "cpu":
        return jax.local_devices(backend=device.platform)
    return [None] * usable_cores()


def _history_length(members: int) -> int:
    """Larger populations thin out their histories sooner, to keep them in bounded memory."""
    return int(np.clip((1 << 15) >> members.bit_length(), 8, LONE_HISTORY))
