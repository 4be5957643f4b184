"""`Member.start` and `advance` as one compiled program, whose state goes in and out by name."""

import math
from enum import IntEnum
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from jaxnn.models import Params
from jaxnn.models.sizes import param_shapes, type_in
from jaxnn.runtime.devices import default_device
from jaxnn.runtime.memory import aligned_empty
from jaxnn.runtime.programs import Program, Source, program
from jaxnn.runtime.trees import named, select
from jaxnn.shapes import Array, Scalar
from jaxnn.training.loop.advance import advance
from jaxnn.training.loop.clock import Clock
from jaxnn.training.loop.members import Members
from jaxnn.training.loop.spec import Inputs, Spec
from jaxnn.training.loop.state import PARAMS, Named, State


class Begin(IntEnum):
    """Where a stretch begins."""

    at_state = 0
    at_params = 1  # Those of the state; the rest of it starts afresh.
    at_seed = 2


def program_for(spec: Spec, inputs: Inputs) -> Program:
    """A function of the leaves of `inputs`, the named state, a `Clock` and a `Begin`."""
    leaves, structure = jax.tree.flatten(inputs)
    key = (spec, structure, *[(leaf.shape, leaf.dtype) for leaf in leaves])
    return program(
        key, lambda: _source(spec, structure, leaves), spec.dtype, stock=not spec.meaning
    )


def _source(spec: Spec, structure: Any, leaves: list[Array]) -> Source:
    @jax.jit  # So that it is traced once, for its shapes and for the program.
    def start(leaves: list[Array], params: Params, is_drawn: Scalar) -> State:
        members = Members(spec, structure.unflatten(leaves))
        state = members.map(lambda one, own: one.start(select(is_drawn, one.drawn(), own)), params)
        return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # No weak types.

    def stretch(leaves: list[Array], saved: Named, clock: Clock, begin: Scalar) -> object:
        state = jax.tree.unflatten(jax.tree.structure(like), [saved[name] for name in named(like)])
        fresh = partial(start, leaves, state.point.params, begin == Begin.at_seed)
        state = jax.lax.cond(begin == Begin.at_state, lambda: state, fresh)
        counts, state, logs, ending = advance(
            Members(spec, structure.unflatten(leaves)), state, clock
        )
        return counts, named(state), logs, ending

    width = (spec.width,) if spec.width > 1 else ()
    params = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((*width, *leaf.shape), type_in(spec.dtype, leaf)),
        param_shapes(spec.model.value, spec.signature),
    )
    like, count = jax.eval_shape(start, leaves, params, np.False_), np.int32(0)
    return stretch, (leaves, named(like), Clock(*[count] * len(Clock._fields)), count)


def blank_state(compiled: Program, params: Params | None) -> Named:
    """For `Begin.at_params`, or without `params` for `Begin.at_seed`."""
    wanted, device = compiled.arguments[1], default_device()
    state = {
        name: _small(like.shape, like.dtype, device)
        if math.prod(like.shape) <= 4096
        else aligned_empty(like.shape, like.dtype)
        for name, like in wanted.items()
    }
    given = named(params, PARAMS).items()
    return state | {name: np.asarray(leaf, wanted[name].dtype) for name, leaf in given}


@lru_cache(maxsize=256)
def _small(shape: tuple[int, ...], dtype: np.dtype, device: jax.Device) -> jax.Array:
    """Kept on the device, since handing it over would take a twentieth of a small fit's time."""
    return jax.device_put(np.zeros(shape, dtype))
