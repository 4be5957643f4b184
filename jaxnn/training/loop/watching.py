"""Records the watches. They keep their own time, so the checks and the history are as without."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.models import Params
from jaxnn.models.sizes import count_params
from jaxnn.shapes import Count, Scalar
from jaxnn.training.loop.clock import quotient
from jaxnn.training.loop.member import Member
from jaxnn.training.loop.members import Members
from jaxnn.training.loop.objective import MOST_ACTIVATIONS, piece_size
from jaxnn.training.loop.spec import Spec, Watching
from jaxnn.training.loop.state import Log, Point
from jaxnn.training.scaling.stand_ins import in_pieces, in_user_units

_TAPE_VALUES = 1 << 19


class Tape(NamedTuple):
    """Room for some points of a log. A full one ends the stretch."""

    log: Log
    filled: Scalar

    @classmethod
    def blank(cls, like: Any, length: int) -> Tape:
        entry = Log(jnp.int32(0), like)
        log = jax.tree.map(lambda leaf: jnp.zeros((length, *leaf.shape), leaf.dtype), entry)
        return cls(log, jnp.int32(0))

    @property
    def has_room(self) -> Scalar:
        return self.filled < len(self.log.steps)

    def written(self, step: Scalar, values: Any, is_kept: Scalar) -> Tape:
        """A point that is not kept is overwritten by the next."""
        write = partial(jax.lax.dynamic_update_index_in_dim, index=self.filled, axis=0)
        return Tape(jax.tree.map(write, self.log, Log(step, values)), self.filled + is_kept)


def seen_by(spec: Spec, watching: Watching, params: Params) -> Any:
    """What a watch's function gives for the descent's `params`."""
    model, rows = spec.model.value, watching.rows
    if watching.scaling is not None:
        params, model = in_user_units(model, watching.scaling, params)
    if rows is not None and len(rows.x) * spec.activations > max(MOST_ACTIVATIONS, rows.x.size):
        model = in_pieces(model, piece_size(spec.activations))
    return watching.function.value(params, model, rows)


def blank_tapes(members: Members, point: Point) -> list[Tape]:
    likes = jax.eval_shape(partial(all_values, members), point.params)
    return [
        Tape.blank(like, min(max(_TAPE_VALUES // count_params(like), 1), 512)) for like in likes
    ]


def steps_to_watch(members: Members, age: Count, most: Scalar) -> Scalar:
    """At `most`. `age` is the steps since the origin."""
    periods = (watching.period for watching in members.inputs.watches)
    return reduce(jnp.minimum, (period - quotient(age, period)[1] for period in periods), most)


def recorded(
    members: Members, tapes: Sequence[Tape], point: Point, step: Scalar, origin: Count
) -> list[Tape]:
    """With a point for each watch that is due."""

    def with_point(number: int, tape: Tape) -> Tape:
        is_due = quotient(step - origin, members.inputs.watches[number].period)[1] == 0
        measure = partial(
            members.map, lambda one, own: _values(number, one, one.in_use(own)), point
        )
        return tape.written(step, jax.lax.cond(is_due, measure, partial(blank_point, tape)), is_due)

    return [with_point(number, tape) for number, tape in enumerate(tapes)]


def all_values(members: Members, params: Params) -> list[list[jax.Array]]:
    numbers = range(len(members.inputs.watches))
    return [members.map(partial(_values, number), params) for number in numbers]


def blank_point(tape: Tape) -> list[jax.Array]:
    return [jnp.zeros(column.shape[1:], column.dtype) for column in tape.log.values]


def _values(number: int, member: Member, params: Params) -> list[jax.Array]:
    values = seen_by(member.spec, member.inputs.watches[number], params)
    return [jnp.asarray(leaf, jnp.result_type(leaf)) for leaf in jax.tree.leaves(values)]
