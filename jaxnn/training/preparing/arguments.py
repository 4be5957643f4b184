"""What `fit` requires of a model and its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import Cost, CostLike, as_cost, takes_spare_outputs
from jaxnn.data import Data, as_arrays, holds_exactly, matched
from jaxnn.models import Linear, Model, Params, weights_of
from jaxnn.models.adapters.base import library_of
from jaxnn.models.protocol import require_matching_h
from jaxnn.models.sizes import count_params
from jaxnn.models.state import penalised
from jaxnn.ownership import overrides
from jaxnn.shapes import Matrix
from jaxnn.targets import require_one_per_output
from jaxnn.training.problem import Problem

MAX_PARAMETERS = 200_000_000


_ADAPTERS = {
    "flax": "jaxnn.from_flax(module, output=...), which takes linen modules",
    "equinox": "jaxnn.from_equinox(lambda key: module, output=...)",
}


def require_model(model: object) -> None:
    if library := library_of(model):
        raise ValueError(f"model comes from {library}, so pass it through {_ADAPTERS[library]}")
    if isinstance(model, type) or not (hasattr(model, "init") and hasattr(model, "apply")):
        raise ValueError(
            f"model must be a value with init and apply, such as jaxnn.MLP(), got {model!r}"
        )


def require_fit_to_train(model: Model, cost: CostLike, n_inputs: int, shapes: Params) -> None:
    if (size := count_params(shapes)) > MAX_PARAMETERS:
        raise ValueError(f"model has {size:,} parameters; the limit is {MAX_PARAMETERS:,}")
    own = as_cost(cost)
    for name, rate in (("l2", own.l2), ("l1", own.l1)):
        for each in np.ravel(rate).tolist() if not isinstance(rate, float) else [rate]:
            require.number(name, each)  # A subclass may skip `Cost`'s own test.
        if isinstance(rate, tuple) and (not isinstance(model, Linear) or len(rate) != n_inputs):
            raise ValueError(
                f"{name} must be one number or, for a regression, one for each of the {n_inputs} "
                f"inputs, got {len(rate)} for {type(model).__name__}"
            )
        if rate and not weights_of(penalised(model, shapes)) and not overrides(cost, "penalty"):
            raise ValueError(
                f"{name} acts on parameters with two or more axes, and {model!r} has none"
            )


def as_rows(model: Model, data: Data, columns: Any, name: str = "") -> Data:
    """Arrays, with their columns in order. The training rows' x is not yet known to be finite."""
    rows = as_arrays(matched(data, *columns, name=name), name, finite_x=bool(name))
    require_matching_h(model, rows.h)
    return rows


def as_further_rows(problem: Problem, data: Data, name: str) -> Data:
    """Other rows than the training ones, as a table with the same inputs."""
    rows = as_rows(problem.model, data, (problem.columns, problem.target_columns), name)
    return replace(rows, x=problem.in_its_form(problem.as_table(rows.x, f"{name} x")))


def require_integers(problem: Problem, x: Matrix, name: str) -> None:
    if problem.integers and not holds_exactly(problem.integers, x):
        advice = "Pass the training rows as floats, or in a wider type"
        if problem.integers == "int32" and holds_exactly("int64", x):
            advice = "Wider ones need a recipe in float64"
        raise ValueError(
            f"{name} must hold whole numbers that fit {problem.integers}, as the model gets "
            f"integers, got values from {x.min()} to {x.max()}. {advice}"
        )


def require_targets(model: Model, cost: CostLike, data: Data, n_outputs: int, name: str) -> None:
    require_one_per_output(model, data.y, n_outputs, name, takes_spare_outputs(as_cost(cost)))
    if isinstance(cost, Cost):
        cost.require_suitable(model, data, n_outputs, name)
