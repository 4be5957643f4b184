"""An `Outcome` as named arrays and back."""

from typing import Any

import jax
import numpy as np

from jaxnn.io.container import Arrays
from jaxnn.training.driver import Outcome
from jaxnn.training.program import Report
from jaxnn.training.setup import Setup
from jaxnn.training.status import BY_CODE
from jaxnn.training.task import param_shapes

_COSTS = Report._fields[1:]
_COUNTS = ("status", "steps", "checked")
_LOGS = ("log_steps", "log_cost", "log_validation_cost")


def to_arrays(outcome: Outcome, prefix: str = "") -> Arrays:
    arrays = _named(outcome.report.params)
    arrays |= {name: getattr(outcome.report, name) for name in _COSTS}
    arrays |= {name: getattr(outcome, name) for name in (*_COUNTS, *_LOGS)}
    arrays |= {f"state.{index}": leaf for index, leaf in enumerate(outcome.state)}
    return {prefix + name: array for name, array in arrays.items()}


def from_arrays(arrays: Arrays, setup: Setup, prefix: str = "") -> Outcome:
    """Every shape is checked against what `setup` calls for."""
    members = len(arrays[prefix + "status"])
    points = len(arrays[prefix + "log_steps"])

    def read(name: str, *shape: int, kind: str = "f") -> np.ndarray:
        array = arrays[prefix + name]
        if array.shape != shape or array.dtype.kind != kind:
            raise ValueError(f"its array {name} is {array.dtype} {array.shape}, not {shape}")
        return array

    n_inputs = setup.n_inputs if setup.folded else setup.n_scaled_inputs
    template = param_shapes(setup.model, n_inputs, setup.n_outputs)
    leaves = [read(name, members, *leaf.shape) for name, leaf in _named(template).items()]
    params = jax.tree.unflatten(jax.tree.structure(template), leaves)
    status, steps, checked = (read(name, members, kind="i") for name in _COUNTS)
    if not ((status >= 0) & (status < len(BY_CODE))).all():
        raise ValueError("it holds an unknown status")
    n_state = sum(name.startswith(prefix + "state.") for name in arrays)
    return Outcome(
        Report(params, *(read(name, members) for name in _COSTS)),
        status,
        steps,
        checked,
        [arrays[f"{prefix}state.{index}"] for index in range(n_state)],
        read("log_steps", points, kind="i"),
        read("log_cost", members, points),
        read("log_validation_cost", members, points * (setup.recipe.validation is not None)),
    )


def _named(params: Any) -> dict[str, Any]:
    return {
        "params." + jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(params)
    }
