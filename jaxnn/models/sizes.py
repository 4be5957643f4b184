"""What a model takes and gives, and how large it is. Nothing is allocated to find out."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from jaxnn.models.binned import BinnedMLP
from jaxnn.models.protocol import Model, Params, is_built_in, is_modulated, outputs_of, weights_of
from jaxnn.models.state import parted, state_flags
from jaxnn.runtime.precision import precision


class Signature(NamedTuple):
    """What a model is started for."""

    row: tuple[int, ...]  # The shape of one row of x.
    n_outputs: int  # Those that it is asked for. It may give more.
    integers: str | None = None  # The type of x, unless that is the fit's own float.

    @property
    def n_inputs(self) -> int:
        return math.prod(self.row)

    def x_type(self, floats: str) -> np.dtype:
        return jax.dtypes.canonicalize_dtype(self.integers or floats)


class Measures(NamedTuple):
    shapes: Params
    n_outputs: int  # Those that it gives.
    activations: int  # Roughly, for one row.


def initial(model: Any, key: jax.Array, signature: Signature, dtype: str) -> Params:
    """The start, in `dtype`. Only state, such as a counter, may be of another kind."""
    if hasattr(model, "init_like"):
        example = jnp.zeros((1, *signature.row), signature.x_type(dtype))
        params = model.init_like(key, example, signature.n_outputs)
    else:
        params = model.init(key, signature.n_inputs, signature.n_outputs)

    def typed(leaf: Any, is_state: bool) -> jax.Array:
        own = jax.typeof(leaf).dtype
        if not any(jnp.issubdtype(own, kind) for kind in (jnp.floating, jnp.integer, bool)):
            raise ValueError(f"a model's parameters must be real numbers, got some of type {own}")
        if not is_state or jnp.issubdtype(own, jnp.floating):
            return jnp.asarray(leaf, dtype)
        return jnp.asarray(leaf, own.name.replace("64", "32"))  # One type in both precisions.

    leaves, structure = jax.tree.flatten(params)
    return jax.tree.unflatten(
        structure, map(typed, leaves, state_flags(model, params), strict=True)
    )


def type_in(dtype: str, leaf: Any) -> np.dtype:
    """The type that a leaf of the parameters has in a fit of `dtype`."""
    return np.dtype(dtype) if leaf.dtype.kind == "f" else leaf.dtype


def param_shapes(model: Model, signature: Signature) -> Params:
    """The parameters' structure and shapes, in float32."""
    return assumed(model, signature).shapes


def random_params(model: Model, signature: Signature, draw: Callable[[Any], np.ndarray]) -> Params:
    """Float64 parameters to try a model at. `draw` fills each trained leaf's shape.

    The state is the start's, since a random one may be impossible, as a negative variance is.
    """
    if not hasattr(model, "is_state"):
        return jax.tree.map(draw, param_shapes(model, signature))
    with precision("float64"):
        trained, with_state = parted(model, initial(model, jax.random.key(0), signature, "float64"))
    return jax.tree.map(np.asarray, with_state(jax.tree.map(draw, trained)))


def assumed(model: Model, signature: Signature) -> Measures:
    """For dense layers, which give what they are asked for."""
    return (_remembered if is_built_in(model) else _assumed)(model, signature)  # type: ignore[arg-type]


def _assumed(model: Model, signature: Signature) -> Measures:
    with precision("float32"):
        shapes = jax.eval_shape(lambda: initial(model, jax.random.key(0), signature, "float32"))
    units = sum(weight.shape[0] for weight in weights_of(shapes))
    units += model.features if isinstance(model, BinnedMLP) else 0
    return Measures(shapes, signature.n_outputs, units or 1)


_remembered = lru_cache(maxsize=256)(_assumed)


def traced(model: Model, signature: Signature, shapes: Params, n_rows: int) -> Measures:
    """For any model, from what it does with `n_rows`."""
    program = _trace(model, signature, shapes, n_rows)
    [outputs] = program.out_avals
    if outputs.ndim != 2 or outputs.shape[0] != n_rows:
        raise ValueError(
            f"model must give (rows,) or (rows, outputs), but {type(model).__name__} gives "
            f"{outputs.shape} for x of shape {(n_rows, *signature.row)}"
        )
    # A run of elementwise operations shares its memory, so each size counts once.
    results = (each.aval for equation in _equations(program.jaxpr) for each in equation.outvars)
    sizes = {own.size // n_rows for own in results if n_rows in getattr(own, "shape", ())}
    return Measures(shapes, outputs.shape[1], sum(sizes) or 1)


def looks_up(model: Model, signature: Signature, n_rows: int) -> bool:
    """Whether it may take floats for indices or codes: it compares them, or makes them whole."""
    program = _trace(model, signature, param_shapes(model, signature), n_rows)
    return any(
        equation.invars[0].aval.dtype.kind == "f" and equation.outvars[0].aval.dtype.kind != "f"
        for equation in _equations(program.jaxpr)
        if equation.primitive.name in ("eq", "convert_element_type")
    )


def _trace(model: Model, signature: Signature, shapes: Params, n_rows: int) -> Any:
    with precision("float32"):
        x = jax.ShapeDtypeStruct((n_rows, *signature.row), signature.x_type("float32"))
        h = jax.ShapeDtypeStruct((n_rows,), "float32") if is_modulated(model) else None
        return jax.make_jaxpr(lambda *own: outputs_of(model, *own))(shapes, x, h)


def _equations(program: Any) -> Iterator[Any]:
    for equation in program.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner)


def count_params(shapes: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))
