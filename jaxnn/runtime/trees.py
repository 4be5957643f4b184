"""Pytrees: choosing between two, and naming their leaves for a file."""

from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp


def select[Tree](condition: jax.Array, if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def named(tree: object, prefix: str = "") -> dict[str, Any]:
    """The leaves in order, each under its path, such as `params.0.weight`."""
    leaves, structure = jax.tree.flatten(tree)
    return dict(zip(_names(structure, prefix), leaves, strict=True))


@lru_cache(maxsize=256)
def _names(structure: Any, prefix: str) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for path, _ in jax.tree.leaves_with_path(structure.unflatten(range(structure.num_leaves))):
        name = f"{prefix}.{jax.tree_util.keystr(path, simple=True, separator='.')}".strip(".")
        while name in names:  # A key of the user's may hold a dot itself.
            name += "'"
        names[name] = None
    return tuple(names)


def within(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Those whose names start with `prefix` and a dot, without those."""
    return {
        name[len(prefix) + 1 :]: own
        for name, own in arrays.items()
        if name.startswith(prefix + ".")
    }
