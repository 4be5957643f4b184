"""Lays problems side by side as one `Block`."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxnn import require
from jaxnn.runtime.devices import default_device
from jaxnn.runtime.memory import identity_of, padded
from jaxnn.shapes import Matrix
from jaxnn.training.assembling.inputs import for_sibling, inputs_of
from jaxnn.training.loop.clock import LONE_HISTORY, Clock
from jaxnn.training.loop.spec import Block
from jaxnn.training.problem import Problem

_COUNTS = {np.dtype(np.int32), np.dtype(np.uint32)}


def assemble(
    problems: Sequence[Problem], *, shared_seed: bool = True, dense: int = LONE_HISTORY
) -> Block:
    """A member for each problem, still to be `started`. What all members share is stored once."""
    first, width, make = problems[0], len(problems), _Once()
    distinct = {id(problem): problem for problem in problems}
    heads = {
        id(head): head for problem in distinct.values() for head in [problem.family or problem]
    }
    made = {key: inputs_of(head, make) for key, head in heads.items()}
    own = {
        key: made[key] if each.family is None else for_sibling(made[id(each.family)], each)
        for key, each in distinct.items()
    }
    flat = {key: jax.tree.leaves(inputs) for key, inputs in own.items()}
    # A single example's values lie side by side for all members, as vector loads want them.
    axis = -1 if first.spec.batch_size == 1 else 0
    leaves, axes, structure = [], [], jax.tree.structure(own[id(first)])
    for at, leaf in enumerate(flat[id(first)]):
        shared = len(flat) == 1 or all(
            each[at] is leaf or np.array_equal(each[at], leaf) for each in flat.values()
        )
        if not shared:
            leaf = np.stack([flat[id(problem)][at] for problem in problems], axis)
        leaves.append(np.asarray(leaf, type_of(leaf, first.dtype)))
        axes.append(None if shared else axis)
    inputs = jax.tree.unflatten(structure, leaves)
    # Members with one seed share one order, unless each lays out its epochs in its own way.
    has_own_cycle = width > 1 and jax.tree.leaves(jax.tree.unflatten(structure, axes).cycle)
    if has_own_cycle or (width > 1 and not shared_seed):
        inputs, axes[0] = inputs._replace(seed=np.zeros(width, np.uint32)), 0

    spec = replace(
        first.spec, width=width, axes=tuple(axes), on_cpu=default_device().platform == "cpu"
    )
    if first.recipe.conventions == "sklearn":
        dense = require.INT32_MAX
    return Block(spec, inputs, Clock(first.total_steps, first.interval, first.origin, dense))


def started(
    block: Block, problems: Sequence[Problem], seeds: Sequence[int], places: Iterable[int]
) -> Block:
    """With each member's seed and any given start. `places` are the seeds' in their list."""
    # If the members share a seed, the first counts.
    seed = np.array(seeds if block.inputs.seed.ndim else seeds[0], np.uint32)
    block, first = block._replace(inputs=block.inputs._replace(seed=seed)), problems[0]
    if first.init is None:
        return block

    def picked(*leaves: np.ndarray) -> np.ndarray:
        own = [leaf[at % len(leaf)] for leaf, at in zip(leaves, places, strict=True)]
        return np.stack(own) if len(own) > 1 else own[0]

    init = jax.tree.map(picked, *(problem.init for problem in problems))
    if first.small_width:
        init = init._replace(weight=padded(init.weight, *init.weight.shape[:-1], first.small_width))
    return block._replace(init=init)


class _Once:
    """Calls a function once for each set of the very same arguments, so members share arrays."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Matrix] = {}

    def __call__(
        self, function: Callable[..., Matrix], table: Matrix, shape: object, *rest: object
    ) -> Matrix:
        others = (own.tobytes() if isinstance(own, np.ndarray) else id(own) for own in rest)
        key = (function, identity_of(table), shape, *others)
        if key not in self._results:
            self._results[key] = function(table, shape, *rest)
        return self._results[key]


def type_of(leaf: ArrayLike, dtype: str) -> DTypeLike:
    """Counts, seeds and rows of integers stay as they are; other numbers take the fit's dtype."""
    own: Any = getattr(leaf, "dtype", None)
    is_whole = own is not None and own.kind in "iu" and (own in _COUNTS or np.ndim(leaf) > 0)
    return own if is_whole else dtype
