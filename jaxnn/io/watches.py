"""Watches as a file holds them: what they recorded opens without their functions."""

from dataclasses import replace
from typing import Any

import jax

from jaxnn.data import Data, as_arrays, matched
from jaxnn.models import Layer
from jaxnn.models.sizes import param_shapes
from jaxnn.runtime.trees import named
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.watch import Watch


def storable(problem: Problem) -> Problem:
    """Without the user's functions, and with layouts of plain containers.

    A part with the structure of the parameters is the text of its first leaf's number.
    """
    if not problem.watches:
        return problem
    structure = _structure(problem)

    def plain(node: Any) -> Any:
        if node is None or isinstance(node, int):
            return node
        if jax.tree.structure(node) == structure:
            return str(jax.tree.leaves(node)[0])
        if type(node) in (tuple, list):
            return type(node)(map(plain, node))
        if type(node) is dict:
            return {key: plain(part) for key, part in node.items()}
        return node if type(node) is Layer else named(node)

    watches = {name: _stored(problem, watch) for name, watch in problem.watches.items()}
    return replace(problem, watches=watches, layouts=tuple(map(plain, problem.layouts)))


def restored(problem: Problem, given: dict[str, Watch]) -> Problem:
    """The inverse of `storable`, with the watches that are `given` back."""
    if unknown := sorted(set(given) - set(problem.watches)):
        raise ValueError(f"it has no watch {unknown[0]!r}")
    if len(problem.layouts) != len(problem.watches):
        raise ValueError("its watches do not match their records")
    if not problem.watches:
        return problem
    structure = _structure(problem)

    def whole(leaf: int | str) -> Any:
        if isinstance(leaf, int):
            return leaf
        return jax.tree.unflatten(structure, range(int(leaf), int(leaf) + structure.num_leaves))

    layouts = jax.tree.map(whole, problem.layouts)
    return replace(problem, watches=problem.watches | given, layouts=layouts)


def _stored(problem: Problem, watch: Watch | None) -> Watch | None:
    if watch is None or not watch.is_ready_made:
        return None
    if not isinstance(watch.data, Data):
        return watch
    rows = as_arrays(matched(watch.data, problem.columns, problem.target_columns))
    return replace(watch, data=rows)


def _structure(problem: Problem) -> Any:
    return jax.tree.structure(param_shapes(problem.model, problem.kept_signature))
