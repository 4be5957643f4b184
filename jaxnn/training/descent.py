"""The steps between two checks: the innermost loop, where nearly all the time goes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from jaxnn.data import Data
from jaxnn.models.layers import identity
from jaxnn.training import scalars
from jaxnn.training.members import Members
from jaxnn.training.objective import Objective, batch_of
from jaxnn.training.order import epoch_orders
from jaxnn.training.program import Problem, Program, State

_WINDOW_ENTRIES = 1 << 15  # Row numbers drawn at once: few enough to stay in the cache.
_MOST_SCALAR_OPERATIONS = 1500  # Beyond this, splitting a step costs more to compile than it saves.


def window_epochs(program: Program, members: Members) -> int:
    """How many epochs' orders to draw at once."""
    return max(_WINDOW_ENTRIES // (program.n_rows * len(members.seeds)), 1)


def draw_batches(program: Program, members: Members, seeds: Any, first_epoch: Any) -> Any:
    """Row numbers `(steps, batch size, seeds)` for the window that starts at `first_epoch`."""
    if program.steps_per_epoch == 1:
        return None
    cycle = members.problems.cycle
    if cycle is not None:
        cycle = jax.tree.map(
            lambda field, axis: field[:, None] if axis is None else jnp.moveaxis(field, axis, -1),
            cycle,
            members.axes.cycle,
        )
    epochs = first_epoch + jnp.arange(window_epochs(program, members), dtype=jnp.int32)
    orders = epoch_orders(program.shuffle, program.n_rows, program.stride, cycle, seeds, epochs)
    padding = program.steps_per_epoch * program.batch_size - program.n_rows
    orders = jnp.pad(orders, ((0, 0), (0, padding), (0, 0)))
    return orders.reshape(-1, program.batch_size, len(seeds))


def descend(
    program: Program, members: Members, state: State, batches: Any, start: Any, stop: Any
) -> State:
    """Take the steps from `start` to `stop`, which count from the start of the window."""
    if program.stepwise:
        return jax.lax.cond(
            stop > start, lambda: members.map(_stepper(program), state), lambda: state
        )

    def step(carry: Any, problem: Problem, batch: Data, n_real: Any) -> Any:
        params, optimizer, loss_sum = carry
        objective = Objective(program, problem)
        (value, losses), gradient = jax.value_and_grad(objective.on_batch, has_aux=True)(
            params, batch, n_real
        )
        params, optimizer = objective.stepper.step(
            params, optimizer, value, gradient, lambda p: objective.on_batch(p, batch, n_real)[0]
        )
        return params, optimizer, loss_sum + losses

    carry = (state.params, state.optimizer, state.loss_sum)
    params, optimizer, loss_sum = _repeat(program, members, step, carry, batches, start, stop)
    return state._replace(params=params, optimizer=optimizer, loss_sum=loss_sum)


def _stepper(program: Program) -> Callable[..., State]:
    def step(problem: Problem, seed: Any, state: State) -> State:
        objective = Objective(program, problem)
        params, optimizer = objective.stepper.step(
            state.params, state.optimizer, state.objective, state.gradient, objective
        )
        return state._replace(params=params, optimizer=optimizer)

    return step


def _inputs(program: Program, problem: Problem, rows: Any, index: Any) -> tuple[Any, ...]:
    """What step number `index` reads: the problem less its tables, a batch and its real size."""
    size, is_real = program.batch_size, None
    n_real: Any = size
    if program.n_rows % size:
        n_real = jnp.minimum(program.n_rows - index % program.steps_per_epoch * size, size)
        is_real = jnp.arange(size) < n_real
    batch = problem.train if rows is None else batch_of(problem.train, rows, is_real)
    numbers = problem._replace(train=None, validation=None, cycle=None)  # type: ignore[arg-type]
    return numbers, batch, jnp.asarray(n_real, program.dtype)


def _repeat(
    program: Program, members: Members, step: Any, carry: Any, batches: Any, start: Any, stop: Any
) -> Any:
    """Loop over `step`, split into scalars and fused into one kernel where it is tiny."""
    batches, rows_axis = (None, None) if batches is None else members.per_seed(batches)

    def loop(member_step: Any, wrap: Any) -> Any:
        def body(index: Any, carry: Any) -> Any:
            def one(carry: Any, problem: Problem, rows: Any) -> Any:
                return member_step(carry, *_inputs(program, problem, rows, index))

            rows = None
            if batches is not None:
                rows = jax.lax.dynamic_index_in_dim(
                    batches, index, keepdims=False, allow_negative_indices=False
                )
            return members.vmap(one, 0, members.axes, rows_axis)(carry, members.problems, rows)

        return wrap(lambda carry: jax.lax.fori_loop(start, stop, wrap(body), carry))

    scalar_step = _scalar_version(program, members, step, carry)
    if scalar_step is None:
        return loop(step, identity)(carry)
    wrap = _one_kernel if members.layout.on_cpu else identity
    carry = loop(scalar_step, wrap)(members.vmap(scalars.split, 0)(carry))
    return members.vmap(scalars.join, 0)(carry)


def _scalar_version(program: Program, members: Members, step: Any, carry: Any) -> Any:
    """`step` on a carry of `Scalars`, or None if it is too large or cannot be split."""
    found = []

    def trace(problem: Problem, seed: Any, carry: Any) -> None:
        rows = jnp.zeros(program.batch_size, jnp.int32)
        found.append(jax.make_jaxpr(step)(carry, *_inputs(program, problem, rows, jnp.int32(0))))

    if program.batch_size * (program.n_inputs + program.n_outputs) > 64:
        return None
    jax.eval_shape(lambda: members.map(trace, carry))
    if not scalars.can_split(found[0], _MOST_SCALAR_OPERATIONS):
        return None

    def scalar_step(split_carry: Any, *inputs: Any) -> Any:
        results = scalars.evaluate(found[0], split_carry, scalars.split(inputs))
        return jax.tree.unflatten(jax.tree.structure(carry), results)

    return scalar_step


def _one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Ask XLA's CPU backend to compile `function` as a single kernel.

    It otherwise launches each fused operation apart, at some 50 ns each, which is ten times a
    tiny step's arithmetic. XLA marks loops this way itself, but only the very smallest. The mark
    is a hint: results do not depend on it.
    """

    def marked(*arguments: Any) -> Any:
        (first, *rest), structure = jax.tree.flatten(jax.jit(function)(*arguments))
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(structure, [first, *rest])

    return marked
