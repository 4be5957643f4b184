"""Settles a problem's watches: their rows, what they give, and whether that fits in memory."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.data import Data
from jaxnn.models import gives_classes
from jaxnn.runtime.meaning import meaning_of
from jaxnn.runtime.precision import precision
from jaxnn.targets import require_one_per_output
from jaxnn.training.loop.spec import Watching
from jaxnn.training.loop.watching import seen_by
from jaxnn.training.preparing import arguments
from jaxnn.training.preparing.memo import Memo
from jaxnn.training.preparing.specifying import stand_ins
from jaxnn.training.problem import Problem
from jaxnn.training.scaling.scaling import Scaling

MAX_WATCHED_BYTES = 1 << 30
_NUMBERS = (jax.Array, np.ndarray, np.number, np.bool_, int, float)
_FAR_SHIFT = 4096  # In spreads. Float32 keeps about three digits of a spread beside this.


def own_rows(problem: Problem) -> dict[str, Data]:
    """Those of the watches that have any, as tables."""
    found = {}
    for name, watch in problem.watches.items():
        of, rows = f"watch {name!r}:", watch.data
        if isinstance(rows, str) and problem.recipe.validation is None:
            raise ValueError(f'{of} data="validation" needs a recipe with validation')
        if watch.function == "accuracy" and not gives_classes(problem.model):
            raise ValueError(f"{of} accuracy needs a model with a sigmoid or softmax output")
        if not isinstance(rows, Data):
            continue
        lacks_y = rows.y is None and not watch.is_ready_made
        rows = replace(rows, y=np.zeros(len(rows.x))) if lacks_y else rows
        rows = arguments.as_further_rows(problem, rows, of)
        if watch.is_ready_made:
            require_one_per_output(problem.model, rows.y, problem.n_outputs, f"{of} y", False)
        found[name] = replace(rows, y=None) if lacks_y else rows
    return found


def blurs_in_float32(scaling: Scaling | None) -> bool:
    """Whether the user's units, which a watch sees, hold a small spread on a large shift."""
    if scaling is None or scaling.x_map.ndim == 2:
        return False
    shifts = np.concatenate([scaling.x_shift * scaling.x_map, scaling.y_shift / scaling.y_scale])
    return bool((np.abs(shifts) > _FAR_SHIFT).any())


def with_layouts(problem: Problem, known: Memo) -> Problem:
    """Also with the meaning of each watch that could see code of the user's."""
    inputs, params = stand_ins(problem)
    layouts, shapes, meaning, size = [], {}, problem.spec.meaning, 0
    for (name, watch), watching in zip(problem.watches.items(), inputs.watches, strict=True):
        leaves, structure = jax.tree.flatten(watching)
        key = (problem.spec, id(problem.model), id(watch.function), structure, *leaves)
        if key not in known:
            with precision(problem.dtype):
                known[key] = _examined(problem, name, watching, params)
        likes, own_meaning = known[key]
        leaves, structure = jax.tree.flatten(likes)
        layouts.append(jax.tree.unflatten(structure, range(len(leaves))))
        shapes[name] = [leaf.shape for leaf in leaves]
        points = problem.total_steps // problem.period_of(watch) + 2
        size += points * sum(leaf.size * leaf.dtype.itemsize for leaf in leaves)
        meaning += own_meaning
    require_room(size)
    spec = replace(problem.spec, meaning=meaning)
    return replace(
        problem, layouts=tuple(layouts), watched_bytes=size, watched_shapes=shapes, spec=spec
    )


def require_room(size: int) -> None:
    if size > MAX_WATCHED_BYTES:
        raise ValueError(
            f"watch would record up to {size / 2**30:,.1f} GiB, and the limit is 1 GiB; raise "
            "`every`, or watch something smaller"
        )


def _examined(problem: Problem, name: str, watching: Watching, params: Any) -> tuple[Any, str]:
    """The shapes of what a watch gives, and its meaning."""

    def values(watching: Watching, params: Any) -> Any:
        given = seen_by(problem.spec, watching, params)
        leaves = jax.tree.leaves(given)
        if not all(isinstance(leaf, _NUMBERS) for leaf in leaves) or not sum(map(jnp.size, leaves)):
            raise ValueError(f"watch {name!r} must give arrays or numbers, got {given!r}")
        return given

    program, likes = jax.make_jaxpr(values, return_shape=True)(watching, params)
    if problem.watches[name].is_ready_made and problem.has_stock_cost:
        return likes, ""
    inputs = jax.tree.unflatten(jax.tree.structure((watching, params)), program.jaxpr.invars)
    if inputs[0].rows is not None and _crosses(program.jaxpr, inputs[0].rows.y):
        raise ValueError(
            f"watch {name!r} compares data.y, which is (rows, 1), with a flat array, and so each "
            "row with every other; use data.y[:, 0]"
        )
    return likes, meaning_of(values, watching, params)


def _crosses(program: Any, y: Any) -> bool:
    """Whether the column `y` is broadcast against a row of its own length."""
    if y is None or y.aval.shape[1] != 1 or y.aval.shape[0] == 1:
        return False
    copies = [y]
    for equation in program.eqns:
        if any(operand is copy for operand in equation.invars for copy in copies):
            if equation.primitive.name == "convert_element_type":
                copies += equation.outvars
            is_square = equation.outvars[0].aval.shape == (y.aval.shape[0],) * 2
            if is_square and equation.primitive.name in ("eq", "ne", "sub"):
                return True
    return False
