"""Works out a problem's `Units` from its scaling."""

from dataclasses import replace

import numpy as np

from jaxnn.costs import as_cost, has_l1
from jaxnn.runtime.memory import padded
from jaxnn.training.assembling.cost_probes import cost_sizes
from jaxnn.training.problem import Problem
from jaxnn.training.scaling.limits import converts_outputs, leaves_rows_raw
from jaxnn.training.scaling.scaling import Scaling, absorbs_scaling
from jaxnn.training.scaling.units import Units


def units_of(problem: Problem) -> tuple[Units, Units | None]:
    """Those of the descent, and `Inputs.as_given`."""
    scaling, ones = problem.scaling, np.ones(problem.n_outputs)
    if scaling is None:
        return Units(1.0, 1.0, ones), None
    is_raw = leaves_rows_raw(problem.model, problem.cost, scaling)
    converts = converts_outputs(problem.model, problem.cost, scaling)
    as_sklearn, in_own_units = problem.recipe.conventions == "sklearn", is_raw or converts
    sizes = cost_sizes(problem, scaling, in_own_units)
    # Outputs that are scaled apart are balanced, and the descent's cost then has no unit.
    unit = sizes.item() if sizes.ndim == 0 else 1.0
    deferred = scaling.deferred and problem.small_width is None
    units = Units(unit, unit if as_sklearn else 1.0, scaling.y_scale, deferred=deferred)
    if in_own_units:
        units = replace(units, error=ones, loss_divisor=sizes)
    if converts:  # Under a linear output the targets are still centred, which changes no error.
        shift, no_inputs = scaling.y_shift * scaling.log_link, np.zeros(0)
        outputs = Scaling(no_inputs, no_inputs, shift, scaling.y_scale, scales_inputs=False)
        units = replace(units, outputs=replace(outputs, log_link=scaling.log_link))
    if is_raw:
        units = replace(units, scaling=scaling, bounds=scaling.bounds)
    elif scaling.bounds is not None:
        factor = np.where(scaling.x_map > 0, scaling.x_map, 1)
        units = replace(units, bounds=(scaling.bounds - scaling.x_shift) * factor)

    if problem.is_regression:
        divisor = unit / scaling.y_scale[0] ** 2 if in_own_units else None
        x_map = scaling.x_map if scaling.columns is None else scaling.x_map[scaling.columns]
        if problem.small_width is not None:
            x_map = padded(x_map, problem.padded_inputs, problem.small_width)
        units = replace(units, x_map=x_map, penalty_divisor=divisor)
        if has_l1(as_cost(problem.cost)):  # Unlike squares, it does not scale as the loss does.
            units = replace(units, y_map=scaling.y_scale, penalty_divisor=unit)
    elif as_sklearn and problem.spec.has_penalty and absorbs_scaling(problem.model):
        units = replace(units, x_map=scaling.x_map, y_map=scaling.y_scale, penalty_divisor=unit)

    if sizes.ndim == 0:
        return units, None if units.bounds is None else replace(units, bounds=None)
    as_given = replace(units, bounds=None, loss_divisor=ones if in_own_units else 1 / sizes)
    if units.y_map is not None:  # Each output's own weights are balanced as its loss is.
        y_map = units.y_map * np.sqrt(sizes.max() / sizes)
        units = replace(units, y_map=y_map, penalty_divisor=sizes.max())
    return replace(units, loss_divisor=sizes if in_own_units else ones), as_given
