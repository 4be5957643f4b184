"""Deals out an `init` that has a start for each member, or for each entry along one axis."""

import math
from typing import Any

import jax
import numpy as np

from jaxnn.data import Data, is_number_list
from jaxnn.models import Model, Params
from jaxnn.training.preparing.sizing import Starts, leaves_of, ranks_of
from jaxnn.training.results.population import Population


def starts_for(
    init: Any, model: Model, data: Data, shape: tuple[int, ...], cell: int
) -> Params | Starts:
    """Those of the members at one flat `cell` of the grid, in a population of `shape`."""
    if isinstance(init, Population):
        init = init.params if len(init.shape) == 1 else [part.params for part in init]
    ranks = ranks_of(model, data)
    entries = [init]
    listed: tuple[int, ...] = ()
    while _is_list_of_starts(entries[0], len(ranks)):
        listed = (*listed, len(entries[0]))
        if any(not isinstance(own, list) or len(own) != listed[-1] for own in entries):
            raise ValueError("init's lists must all have one length and one depth")
        entries = [entry for own in entries for entry in own]
    first = leaves_of(entries[0], len(ranks))
    stacked = np.shape(first[0])[: max(np.ndim(first[0]) - ranks[0], 0)] if first else ()
    if not listed and not stacked:
        return init

    axes = _axes((*listed, *stacked), shape)
    numbers = np.broadcast_to(np.arange(math.prod(axes)).reshape(axes), shape)
    numbers = numbers[np.unravel_index(cell, shape[:-1])][: axes[-1]]
    entry_at, rows = np.divmod(numbers, math.prod(stacked))
    parts = []
    for entry in dict.fromkeys(entry_at.tolist()):
        leaves = list(map(np.asarray, leaves_of(entries[entry], len(ranks))))
        if any(leaf.shape[: len(stacked)] != stacked for leaf in leaves):
            raise ValueError(f"all of init's arrays must begin with the same axes, {stacked}")
        own = rows[entry_at == entry]
        flat = (leaf.reshape(math.prod(stacked), *leaf.shape[len(stacked) :]) for leaf in leaves)
        parts.append([leaf[own] for leaf in flat])
    return Starts(jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts))


def _is_list_of_starts(node: Any, count: int) -> bool:
    """Parameters may be a list themselves, but then of as many arrays as the model has."""
    if not isinstance(node, list) or is_number_list(node):
        return False
    return len(node) == 1 or len(leaves_of(node, count)) != count


def _axes(given: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """`given`, with a length of 1 for each of the population's axes that it leaves out."""
    if math.prod(given) == 1:
        return (1,) * len(shape)
    while len(given) > len(shape) and given[-1] == 1:
        given = given[:-1]
    if len(given) == len(shape) and all(a in (1, b) for a, b in zip(given, shape, strict=True)):
        return given
    if len(given) == 1 and shape.count(given[0]) == 1:
        return tuple(length if length == given[0] else 1 for length in shape)
    if given == (math.prod(shape),):
        return shape
    raise ValueError(
        f"init must be one set of parameters, or have one for each member of the shape {shape}, "
        f"with a length of 1 for any axis that shares them; it has the leading shape {given}"
    )
