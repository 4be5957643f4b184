"""Divides a population into blocks that share a program and fit in bounded memory.

The plan does not depend on the number of cores or on the executor, so neither do the results.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.training.block import settings_of
from jaxnn.training.objective import count_units
from jaxnn.training.task import Task, count_params

_FULL_VECTORS = 32  # Tiny models need about this many members in a block to run at full speed.
_WIDEST_ON_ACCELERATOR = 1 << 18
_LANES = 16
_ENOUGH_BLOCKS = 8  # To share among cores, and to even out blocks that finish early.


class BlockPlan(NamedTuple):
    """The members of one block, as positions in the lists of tasks and seeds."""

    group: int
    tasks: np.ndarray  # `(width,)`, like `seeds`. Past `size`, the last member is repeated,
    seeds: np.ndarray  # so that all blocks of a group share one compilation.
    size: int
    shared_seed: bool


def plan_blocks(tasks: Sequence[Task], n_seeds: int, on_cpu: bool) -> list[BlockPlan]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, task in enumerate(tasks):
        groups[_form(task)].append(number)

    plans = []
    for group, numbers in enumerate(groups.values()):
        widest = _widest([tasks[number] for number in numbers], n_seeds, on_cpu)
        # Members of one seed share their shuffling; members of one task share their data.
        enough = min(widest, _FULL_VECTORS) if on_cpu else widest
        by_seed = n_seeds == 1 or len(numbers) >= max(enough, 2)
        task_at, seed_at = np.meshgrid(numbers, np.arange(n_seeds))
        if not by_seed:
            shape = (len(numbers) if n_seeds >= enough else 1, -1)
            task_at, seed_at = (
                (grid.T if n_seeds >= enough else grid).reshape(shape)
                for grid in (task_at, seed_at)
            )
        length = task_at.shape[1]
        width = -(-length // -(-length // widest))
        if width > _LANES:  # A remainder would run one member at a time.
            width = -(-width // _LANES) * _LANES
        for start in range(0, length, width):
            slots = np.minimum(np.arange(start, start + width), length - 1)
            size = min(width, length - start)
            plans += [
                BlockPlan(group, own_tasks[slots], own_seeds[slots], size, by_seed)
                for own_tasks, own_seeds in zip(task_at, seed_at, strict=True)
            ]
    return plans


def _form(task: Task) -> Hashable:
    """What tasks must have in common to be members of one block."""
    held = task.held and (_shapes(task.held), task.held_rows is not None and len(task.held_rows))
    scaling = task.setup.scaling and (
        task.setup.scaling.x_map.shape,
        task.setup.scaling.bounds is None,
    )
    settings = jax.tree.structure(settings_of(task))
    return (
        task.program,
        settings,
        task.total_steps,
        task.setup.interval,
        _shapes(task.data),
        held,
        scaling,
    )


def _shapes(data: Any) -> tuple[Any, ...]:
    return tuple(None if f is None else f.shape for f in (data.x, data.y, data.h, data.weight))


def _widest(tasks: Sequence[Task], n_seeds: int, on_cpu: bool) -> int:
    task = tasks[0]
    program, members = task.program, len(tasks) * n_seeds
    n_params, units = count_params(task.shapes), count_units(task.shapes)
    rows = len(task.data.x) + (len(task.held.x) if task.held else 0)
    own_x = any(
        t.setup.scaling is not task.setup.scaling or t.data.x is not task.data.x for t in tasks
    )
    values = 50 * n_params + rows * (4 * units + 4 + own_x * 2 * task.setup.n_inputs) + 2048
    if not on_cpu:
        values += own_x * 64 * task.data.x.size  # These copies are made in the host's memory.
        return int(np.clip((1 << 30) // values, 1, _WIDEST_ON_ACCELERATOR))
    # Small steps gain from running side by side, until a block outgrows the cache.
    work = n_params * program.batch_size
    widest = min(256, (1 << 17) // work, (1 << 24) // values)
    fair_share = max(-(-members // _ENOUGH_BLOCKS), _FULL_VECTORS if work <= 64 else 1)
    return max(min(widest, fair_share), 1)
