"""Names a user's function by what it computes now.

Equality does not see an attribute, a global variable or a closed-over array change. So whatever
holds a user's code is traced at each call, which takes milliseconds, and the trace's digest keys
its program.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxnn.runtime.programs import MOST_KEPT, forget_programs

_FIRST_ARRAYS: dict[str, list[np.ndarray]] = {}


@dataclass(frozen=True)
class Keyed:
    """A static argument that is compared by its `key` alone."""

    value: Any = field(compare=False, repr=False)
    key: Any


def meaning_of(function: Callable[..., Any], *arguments: Any) -> str:
    """A digest of the operations and constants in `function`, for arguments of these shapes."""
    # A new function each time, since JAX keeps the trace of one that it has seen.
    program = jax.make_jaxpr(lambda *traced: function(*traced))(*arguments)
    digest = hashlib.sha256(str(program).encode())
    arrays = []
    for constant in _constants(program):  # The text leaves out their values.
        if jax.dtypes.issubdtype(jax.typeof(constant).dtype, jax.dtypes.prng_key):
            constant = jax.random.key_data(constant)
        arrays.append(np.asarray(constant))
        digest.update(arrays[-1].tobytes())
    _drop_if_overwritten(digest.hexdigest(), arrays)
    return digest.hexdigest()


def _drop_if_overwritten(meaning: str, arrays: list[np.ndarray]) -> None:
    """A compiled program may read the user's arrays in place, and they may have changed since."""
    first = _FIRST_ARRAYS.get(meaning, arrays)
    has_changed = any(a.tobytes() != b.tobytes() for a, b in zip(first, arrays, strict=True))
    if has_changed or len(_FIRST_ARRAYS) > 4 * MOST_KEPT:
        forget_programs()
        _FIRST_ARRAYS.clear()
    if any(array.size > 1 for array in arrays):
        _FIRST_ARRAYS.setdefault(meaning, arrays)


def _constants(node: Any) -> Iterator[Any]:
    """The arrays and numbers in a traced program, and in those that it calls."""
    if isinstance(node, tuple | list):
        for each in node:
            yield from _constants(each)
    elif hasattr(node, "eqns"):
        yield from getattr(node, "consts", ())
        program = getattr(node, "jaxpr", node)
        for atoms in (*(equation.invars for equation in program.eqns), program.outvars):
            yield from (atom.val for atom in atoms if hasattr(atom, "val"))
        yield from _constants([list(equation.params.values()) for equation in program.eqns])
