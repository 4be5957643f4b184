"""The steps between two checks: the innermost loop, where nearly all the time goes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.data import Data, picked
from jaxnn.hashing import key_of
from jaxnn.shapes import Count, Scalar
from jaxnn.training.loop import scalars
from jaxnn.training.loop.clock import Clock, quotient
from jaxnn.training.loop.member import Member
from jaxnn.training.loop.members import Members
from jaxnn.training.loop.objective import Objective, masked
from jaxnn.training.loop.order import epoch_orders, rows_at
from jaxnn.training.loop.spec import Inputs, Spec
from jaxnn.training.loop.state import Point, State

_WINDOW_ENTRIES = 1 << 15  # Row numbers drawn at once: few enough to stay in the cache.
MOST_SCALAR_OPERATIONS = 1500  # Beyond this, splitting a step costs more to compile than it saves.
_MOST_ALONE = 300  # Likewise for a lone fit, which has no members to make vectors of.


class Window(NamedTuple):
    """Some steps, whose rows are drawn at once."""

    first: Count
    end: Count  # At most that of the stretch.
    batches: jax.Array | None  # Row numbers `(steps, batch size)`, then any axis of seeds.


def draw_window(members: Members, clock: Clock, step: Scalar) -> Window:
    """One that holds `step`."""
    spec, seed = members.spec, members.inputs.seed
    draw = _next_steps if spec.padded else _whole_epochs
    first, orders = draw(members, key_of(seed.reshape(-1), clock.origin), step - clock.origin)
    first, batches = clock.origin + first, orders.reshape(-1, spec.batch_size, *seed.shape)
    return Window(first, first + jnp.minimum(clock.until - first, len(batches)), batches)


def _whole_epochs(members: Members, keys: jax.Array, step: Scalar) -> tuple[Scalar, jax.Array]:
    """The first step of the epoch of `step`, and rows from there. Steps count from the origin."""
    spec, cycle = members.spec, members.inputs.cycle
    epoch, place = quotient(step, Objective(spec, members.inputs).per_epoch)
    if cycle is not None:
        cycle = jax.tree.map(
            lambda field, axis: field[:, None] if axis is None else jnp.moveaxis(field, axis, -1),
            cycle,
            members.axes.cycle,
        )
    length = max(_WINDOW_ENTRIES // (spec.n_rows * len(keys)), 1)
    epochs = epoch + jnp.arange(length, dtype=jnp.int32)
    orders = epoch_orders(spec.shuffle, spec.n_rows, spec.stride, cycle, keys, epochs)
    return step - place, jnp.pad(orders, ((0, 0), (0, -spec.n_rows % spec.batch_size), (0, 0)))


def _next_steps(members: Members, keys: jax.Array, step: Scalar) -> tuple[Scalar, jax.Array]:
    """Likewise from `step` itself, so that no order is drawn for a table's padding."""
    spec, own = members.spec, Objective(members.spec, members.inputs)
    length = max(_WINDOW_ENTRIES // (spec.batch_size * len(keys)), 1)
    epochs, places = quotient(step + jnp.arange(length, dtype=jnp.int32), own.per_epoch)
    slots = places[:, None] * spec.batch_size + jnp.arange(spec.batch_size, dtype=jnp.int32)[None]
    return step, rows_at(spec.shuffle, jnp.minimum(slots, own.n_rows - 1), own.n_rows, keys, epochs)


def descend(members: Members, window: Window, state: State, clock: Clock, stop: Scalar) -> State:
    """Take the steps from the clock's to `stop`."""
    if members.spec.stepwise:  # At most one.
        step = partial(members.map, Member.step_on_all, state.point, state.cost, state.gradient)
        point = jax.lax.cond(stop > clock.step, step, lambda: state.point)
    else:
        point = _on_batches(members, window, state.point, clock, stop)
    return state._replace(point=point, steps=jnp.full_like(state.steps, stop))


def _on_batches(
    members: Members, window: Window, point: Point, clock: Clock, stop: Scalar
) -> Point:
    """Loop over `Member.step`, split into scalars where it is tiny."""
    spec, rows_axis = members.spec, -1 if members.inputs.seed.ndim else None
    start, stop = clock.step - window.first, stop - window.first
    before = window.first - clock.origin

    def step(point: Point, numbers: Inputs, *batch: Any) -> Point:
        return Member(spec, numbers).step(point, *batch)

    def loop(step: Callable[..., Point], point: Point) -> Point:
        def body(index: Scalar, point: Point) -> Point:
            def one(point: Point, inputs: Inputs, rows: jax.Array | None) -> Point:
                return step(point, *_read_by_step(spec, inputs, rows, before + index, clock.origin))

            rows = window.batches
            if rows is not None:
                rows = jax.lax.dynamic_index_in_dim(
                    rows, index, 0, False, allow_negative_indices=False
                )
            return members.vmap(one, 0, members.axes, rows_axis)(point, members.inputs, rows)

        return jax.lax.fori_loop(start, stop, body, point)

    scalar_step = _scalar_version(members, step, point)
    if scalar_step is None:
        return loop(step, point)
    point = members.vmap(scalars.split, 0)(point)
    point = loop(scalar_step, point)
    return members.vmap(scalars.join, 0)(point)


def _read_by_step(
    spec: Spec, inputs: Inputs, rows: jax.Array | None, step: Scalar, origin: Count
) -> tuple[Inputs, Data, Scalar, Scalar | None]:
    """The inputs less their tables, and what `Member.step` takes. `step` counts from `origin`."""
    batch = inputs.train if rows is None else picked(inputs.train, rows)
    n_real: Count = spec.batch_size
    if spec.padded or spec.n_rows % spec.batch_size:
        own = Objective(spec, inputs)
        n_real = jnp.minimum(own.n_rows - quotient(step, own.per_epoch)[1] * n_real, n_real)
        batch = masked(batch, n_real)
    numbers = inputs._replace(train=None, validation=None, cycle=None, watches=())  # type: ignore[arg-type]
    number = origin + step if spec.training_mode else None
    return numbers, batch, jnp.asarray(n_real, spec.dtype), number


def _scalar_version(
    members: Members, step: Callable[..., Point], point: Point
) -> Callable[..., Point] | None:
    """`step` on a point of `Scalars`, or None if it is too large or cannot be split."""
    spec, sizes, found = members.spec, members.spec.signature, []

    def trace(member: Member, point: Point) -> None:
        rows = jnp.zeros(spec.batch_size, jnp.int32)
        found.append(
            jax.make_jaxpr(step)(point, *_read_by_step(spec, member.inputs, rows, jnp.int32(0), 0))
        )

    if spec.training_mode or spec.batch_size * (sizes.n_inputs + sizes.n_outputs) > 64:
        return None
    jax.eval_shape(lambda: members.map(trace, point))
    if not scalars.can_split(found[0], MOST_SCALAR_OPERATIONS if spec.width > 1 else _MOST_ALONE):
        return None

    def scalar_step(split_point: Point, *read: object) -> Point:
        results = scalars.evaluate(found[0], split_point, scalars.split(read))
        return jax.tree.unflatten(jax.tree.structure(point), results)

    return scalar_step
