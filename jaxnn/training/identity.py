"""Keys a task that holds a user's code by what that code computes now. See `meaning`."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.models import is_built_in
from jaxnn.ownership import is_stock
from jaxnn.runtime.meaning import meaning_of
from jaxnn.runtime.precision import precision
from jaxnn.training.block import problem_of
from jaxnn.training.objective import Objective, batch_of
from jaxnn.training.optimizer import is_stock_call
from jaxnn.training.program import Problem, Program
from jaxnn.training.task import Task


def identified(task: Task, known: dict[Any, tuple[str, str]] | None = None) -> Task:
    """`task`, able to share a program with any that computes the same.

    The tasks of one call may share `known`, so that each piece of code is traced once.
    """
    setup, known = task.setup, {} if known is None else known
    if task.program.meaning is None:
        return task
    problem = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), setup.dtype),
        problem_of(task, _shape_of_inputs)._replace(cycle=None),
    )
    shapes = tuple((path, leaf.shape) for path, leaf in jax.tree.leaves_with_path(problem))
    key = (replace(task.program, meaning=None), shapes, id(setup.cost), id(setup.recipe.optimizer))
    if key not in known:
        with precision(setup.dtype):
            known[key] = _meanings(task, problem)
    of_cost, of_optimizer = known[key]
    program = replace(task.program, meaning=f"{of_cost}:{of_optimizer}")
    return replace(task, setup=replace(setup, meaning=of_cost), program=program)


def _meanings(task: Task, problem: Problem) -> tuple[str, str]:
    """Of the model with the cost, and of the optimizer."""
    setup, program = task.setup, task.program
    params = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, setup.dtype), task.shapes)
    of_cost = of_optimizer = ""
    if not (is_built_in(setup.model) and is_stock(type(setup.cost))):
        bare = problem._replace(optimizer=None, stop=())  # type: ignore[arg-type]
        of_cost = meaning_of(lambda *traced: _all_costs(program, *traced), bare, params)

    def step(optimizer: Any, params: Any) -> Any:
        stepper = Objective(program, problem._replace(optimizer=optimizer)).stepper
        value = _stand_in_cost(params)
        params, state = stepper.step(params, stepper.init(params), value, params, _stand_in_cost)
        return params, state, stepper.for_use(params, state)

    if not is_stock_call(setup.recipe.optimizer):
        of_optimizer = meaning_of(step, problem.optimizer, params)
    return of_cost, of_optimizer


def _all_costs(program: Program, problem: Problem, params: Any) -> Any:
    """Each use that the loop makes of the model and the cost, at the shapes that it has there."""
    objective = Objective(program, problem)
    batch = batch_of(problem.train, jnp.zeros(program.batch_size, jnp.int32))
    n_real = jnp.ones((), program.dtype)
    return (
        program.model.init(jax.random.key(0), program.n_inputs, program.n_outputs),
        jax.value_and_grad(objective.on_batch, has_aux=True)(params, batch, n_real),
        objective(params),
        objective.validation_loss(params),
        objective.errors(params) if program.reads_errors else None,
    )


def _stand_in_cost(params: Any) -> jax.Array:
    return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params))  # type: ignore[return-value]


def _shape_of_inputs(store: Any, x: np.ndarray, rows: Any, *how: Any) -> np.ndarray:
    """What `store` would make of `x`, as a shape without the memory."""
    columns = store(x[:1], None, *how).shape[1]
    return np.broadcast_to(0.0, (len(x if rows is None else rows), columns))
