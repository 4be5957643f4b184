"""Runs a small array function as arithmetic on single numbers.

Under `vmap`, a product of 2 x 2 matrices gives XLA loops of length 2, which it cannot vectorise.
Split into scalars, every operation becomes one long vector over the members of a population,
which is more than twice as fast. The split is made on the traced program, after
differentiation, so it serves any model, cost and optimizer.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_ELEMENTWISE = frozenset(
    """abs add add_any and clamp convert_element_type copy cos div eq erf erfc exp exp2 expm1 floor
    ge gt integer_pow is_finite le log log1p logistic lt max min mul ne neg not one_minus_square or
    pow rem rsqrt select_n sign sin sqrt square stop_gradient sub tanh""".split()  # noqa: SIM905
)
_REDUCTIONS = {
    "reduce_sum": jax.lax.add,
    "reduce_max": jax.lax.max,
    "reduce_min": jax.lax.min,
    "reduce_and": jax.lax.bitwise_and,
    "reduce_or": jax.lax.bitwise_or,
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scalars:
    """An array as a pytree of its entries."""

    entries: list[Any]
    shape: tuple[int, ...] = field(metadata={"static": True})


def split(tree: Any) -> Any:
    """Each array of `tree` as `Scalars`."""
    return jax.tree.map(lambda a: Scalars([a[i] for i in np.ndindex(a.shape)], a.shape), tree)


def join(tree: Any) -> Any:
    """The inverse of `split`."""
    return jax.tree.map(lambda s: jnp.stack(s.entries).reshape(s.shape), tree, is_leaf=_is_split)


def can_split(program: Any, most_operations: int) -> bool:
    """Whether a traced `program` is small, and made only of operations that can be split."""
    work = 0
    for equation in _equations(program):
        name = equation.primitive.name
        sizes = [variable.aval.size for variable in (*equation.invars, *equation.outvars)]
        if 0 in sizes or not (name in _ELEMENTWISE or name in _REDUCTIONS or name in _RULES):
            return False
        work += max(sizes) * (name not in _RULES or name == "dot_general")
    return work <= most_operations


def evaluate(program: Any, *arguments: Any) -> list[Scalars]:
    """The flat outputs of a traced `program`, on `arguments` that `split` has made."""
    leaves = jax.tree.leaves(arguments, is_leaf=_is_split)
    results = _evaluate(program, [_grid(leaf.entries, leaf.shape) for leaf in leaves])
    return [Scalars(list(grid.flat), grid.shape) for grid in results]


def _is_split(node: Any) -> bool:
    return isinstance(node, Scalars)


def _inner(equation: Any) -> Any:
    """The program that an equation only calls, such as that of a nested `jit`."""
    if equation.primitive.name in ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call"):
        return equation.params.get("jaxpr") or equation.params["call_jaxpr"]
    return None


def _equations(program: Any) -> Any:
    for equation in program.jaxpr.eqns:
        inner = _inner(equation)
        yield from [equation] if inner is None else _equations(inner)


def _grid(entries: Sequence[Any], shape: Sequence[int]) -> np.ndarray:
    """A NumPy array of traced scalars, on which NumPy can do all the rearranging."""
    return np.fromiter(entries, dtype=object, count=len(entries)).reshape(shape)


def _constant(value: Any, dtype: Any) -> np.ndarray:
    array = value if isinstance(value, jax.core.Tracer) else np.asarray(value, dtype)
    return _grid([array[i] for i in np.ndindex(array.shape)], array.shape)


def _evaluate(program: Any, arguments: list[np.ndarray]) -> list[np.ndarray]:
    jaxpr = program.jaxpr
    values = dict(zip(jaxpr.invars, arguments, strict=True))
    for variable, value in zip(jaxpr.constvars, program.consts, strict=True):
        values[variable] = _constant(value, variable.aval.dtype)

    def read(atom: Any) -> np.ndarray:
        return _constant(atom.val, atom.aval.dtype) if hasattr(atom, "val") else values[atom]

    readers: Counter[int] = Counter()
    for equation in jaxpr.eqns:
        for atom in equation.invars:
            readers[id(atom)] += max(equation.outvars[0].aval.size // atom.aval.size, 1)
    for equation in jaxpr.eqns:
        results = _apply(equation, [read(atom) for atom in equation.invars])
        if equation.primitive.name == "mul" and readers[id(equation.outvars[0])] > 1:
            # XLA would work out a unit's error again for each of its weights.
            kept = [jax.lax.optimization_barrier(entry) for entry in results[0].flat]
            results = [_grid(kept, results[0].shape)]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(equation: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
    name, params = equation.primitive.name, equation.params
    if (inner := _inner(equation)) is not None:
        return _evaluate(inner, inputs)
    shape = equation.outvars[0].aval.shape
    if name in _ELEMENTWISE:
        columns = zip(*(np.broadcast_to(grid, shape).flat for grid in inputs), strict=True)
        return [_grid([equation.primitive.bind(*entry, **params) for entry in columns], shape)]
    if name in _REDUCTIONS:
        return [_reduce(_REDUCTIONS[name], inputs[0], params["axes"])]
    result = _RULES[name](params, shape, *inputs)
    return result if isinstance(result, list) else [result]


def _reduce(combine: Callable[..., Any], grid: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    kept = [axis for axis in range(grid.ndim) if axis not in axes]
    shape = [grid.shape[axis] for axis in kept]
    groups = grid.transpose([*kept, *axes]).reshape(int(np.prod(shape)), -1)
    return _grid([functools.reduce(combine, group) for group in groups], shape)


def _dot(params: Any, shape: tuple[int, ...], left: np.ndarray, right: np.ndarray) -> np.ndarray:
    summed, batch = params["dimension_numbers"]

    def arranged(grid: np.ndarray, side: int) -> np.ndarray:  # (batch, free, summed)
        free = [axis for axis in range(grid.ndim) if axis not in (*summed[side], *batch[side])]
        groups = (batch[side], free, summed[side])
        sizes = [int(np.prod([grid.shape[axis] for axis in group])) for group in groups]
        return grid.transpose([axis for group in groups for axis in group]).reshape(sizes)

    a, b = np.broadcast_arrays(arranged(left, 0)[:, :, None], arranged(right, 1)[:, None])
    products = _grid([jnp.multiply(*pair) for pair in zip(a.flat, b.flat, strict=True)], a.shape)
    return _reduce(jax.lax.add, products, [3]).reshape(shape)


def _broadcast(params: Any, shape: tuple[int, ...], grid: np.ndarray) -> np.ndarray:
    new_axes = [axis for axis in range(len(shape)) if axis not in params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(grid, tuple(new_axes)), shape)


def _reshape(params: Any, shape: tuple[int, ...], grid: np.ndarray) -> np.ndarray:
    return grid.transpose(params["dimensions"] or range(grid.ndim)).reshape(shape)


def _slice(params: Any, shape: tuple[int, ...], grid: np.ndarray) -> np.ndarray:
    strides = params["strides"] or [1] * grid.ndim
    index: Any = (
        *map(slice, params["start_indices"], params["limit_indices"], strides, strict=True),
        ...,
    )
    return grid[index]


def _iota(params: Any, shape: tuple[int, ...]) -> np.ndarray:
    return _constant(np.indices(shape)[params["dimension"]], params["dtype"])


_RULES: dict[str, Callable[..., Any]] = {
    "dot_general": _dot,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "slice": _slice,
    "iota": _iota,
    "squeeze": lambda params, shape, grid: grid.reshape(shape),
    "transpose": lambda params, shape, grid: grid.transpose(params["permutation"]),
    "concatenate": lambda params, shape, *grids: np.concatenate(grids, params["dimension"]),
    "split": lambda params, shape, grid: np.split(
        grid, np.cumsum(params["sizes"])[:-1], params["axis"]
    ),
}
