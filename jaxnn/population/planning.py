"""Divides a population into blocks that share a program and fit in bounded memory.

The plan does not depend on the number of cores or on the executor, so neither do the results.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxnn.data import Data
from jaxnn.models import is_built_in, is_dense
from jaxnn.runtime.memory import identity_of
from jaxnn.training.assembling.inputs import numbers_of
from jaxnn.training.loop.descent import MOST_SCALAR_OPERATIONS
from jaxnn.training.problem import Problem
from jaxnn.training.regression.defaults import promises_optimum

_FULL_VECTORS = 32  # Tiny models need about this many members in a block to run at full speed.
_WIDEST_ON_ACCELERATOR = 1 << 18
_LANES = 16
_CACHED_LOGITS, _CACHED_VALUES = 1 << 17, 1 << 19
_ENOUGH_BLOCKS = 8  # To share among cores, and to even out blocks that finish early.


class BlockPlan(NamedTuple):
    """The members of one block, as positions in the lists of problems and seeds."""

    group: int
    problems: np.ndarray  # `(width,)`, like `seeds`. Past `size`, the last member is repeated,
    seeds: np.ndarray  # so that all blocks of a group share one compilation.
    places: np.ndarray  # Likewise, in the flattened population.
    size: int
    shared_seed: bool


def plan_blocks(problems: Sequence[Problem], n_seeds: int, on_cpu: bool) -> list[BlockPlan]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    by_family: dict[int, list[int]] = {}
    for number, problem in enumerate(problems):
        if id(head := problem.family or problem) not in by_family:
            by_family[id(head)] = groups[_form(head)]
        by_family[id(head)].append(number)

    plans = []
    for group, numbers in enumerate(groups.values()):
        widest = _widest([problems[number] for number in numbers], n_seeds, on_cpu)
        # Members of one seed share their shuffling; members of one problem share their data.
        enough = min(widest, _FULL_VECTORS) if on_cpu else widest
        by_seed = n_seeds == 1 or len(numbers) >= max(enough, 2)
        problem_at, seed_at = np.meshgrid(numbers, np.arange(n_seeds))
        if not by_seed:
            shape = (len(numbers) if n_seeds >= enough else 1, -1)
            problem_at, seed_at = (
                (grid.T if n_seeds >= enough else grid).reshape(shape)
                for grid in (problem_at, seed_at)
            )
        length = problem_at.shape[1]
        width = -(-length // -(-length // widest))
        if width > _LANES and _fills_lanes(problems[numbers[0]]):
            width = -(-width // _LANES) * _LANES
        for start in range(0, length, width):
            slots = np.minimum(np.arange(start, start + width), length - 1)
            size = min(width, length - start)
            plans += [
                BlockPlan(group, problem, seed, problem * n_seeds + seed, size, by_seed)
                for problem, seed in zip(problem_at[:, slots], seed_at[:, slots], strict=True)
            ]
    return plans


def _fills_lanes(problem: Problem) -> bool:
    """Whether members lie along the processor's vectors, where a remainder runs one at a time."""
    is_tiny = problem.n_params * problem.spec.batch_size <= MOST_SCALAR_OPERATIONS
    return is_tiny or problem.is_regression or problem.edition == 1


def _form(problem: Problem) -> Hashable:
    """What problems must have in common to be members of one block."""
    rows, (numbers, structure) = problem.rows, jax.tree.flatten(numbers_of(problem))
    timing: tuple[int, ...] = (
        problem.total_steps,
        problem.interval,
        problem.spec.is_full_batch or rows.n_train,
    )
    tables = (_columns(rows.data), rows.held_from and _columns(rows.held_from))
    if problem.watches:  # Their rows have no padding.
        timing += (rows.n_train, rows.n_held)
    model = is_built_in(problem.model) or id(problem.model)  # Its parameters' names are its own.
    alone = problem.sparse and id(problem)  # Its stored rows have a shape of their own.
    return alone, model, problem.spec, structure, *map(np.shape, numbers), timing, tables


def _stored_x(problem: Problem) -> Hashable:
    """What members must have in common to share theirs."""
    rows, scaling = problem.rows, problem.scaling
    if problem.condensed:
        return id(problem.condensed)
    if scaling and scaling.deferred and problem.small_width is None and problem.edition > 1:
        return identity_of(rows.data.x), scaling.x_shift.tobytes()
    return id(rows.data.x), id(scaling)


def _columns(data: Data) -> Hashable:
    return data.x.shape[1], data.y.shape[1], data.h is None, data.weight is None


def _widest(problems: Sequence[Problem], n_seeds: int, on_cpu: bool) -> int:
    first, members = problems[0], len(problems) * n_seeds
    spec, n_params, x, held = first.spec, first.n_params, first.rows.data.x, first.rows.held_from
    x = first.condensed.x if first.condensed else x
    rows = max(len(x), spec.n_rows) + (len(held.x) if held else 0)
    rows += sum(len(own.x) for own in first.rows.watched.values())
    values = 50 * n_params + rows * (4 * first.activations + 4) + 2048
    shares_x = len(set(map(_stored_x, problems))) == 1
    if not shares_x:
        values += 2 * rows * first.n_inputs  # Each member has its own copy of x,
        if not on_cpu:
            values += 64 * x.size  # which is made in the host's memory.
    if not on_cpu:
        return int(np.clip((1 << 30) // values, 1, _WIDEST_ON_ACCELERATOR))
    if (
        (shares_x or first.condensed)
        and len(problems) > 1
        and promises_optimum(first)
        and first.edition > 1
    ):
        # Side by side, their products with x are one product of matrices, which reads it once.
        values += first.scaling.x_map.size if first.scaling else 0
        enough = max(_FULL_VECTORS, min(_CACHED_LOGITS // spec.n_rows, 256))
        return max(min(enough, (1 << 24) // values, -(-members // 2)), 1)
    # Small steps gain from running side by side, until a block outgrows the cache.
    per_row = n_params if is_dense(first.model) else max(n_params, 16 * first.activations)
    work = per_row * spec.batch_size
    touched = 5 * n_params + spec.batch_size * (3 * first.activations + first.n_inputs)
    cached = -(-_CACHED_VALUES // touched)
    if first.edition == 1:  # Its checkpoints hold blocks of this width.
        cached = (1 << 17) // work
    widest = min(256, cached, (1 << 24) // values)
    fair_share = max(-(-members // _ENOUGH_BLOCKS), _FULL_VECTORS if work <= 64 else 1)
    return max(min(widest, fair_share), 1)
