"""Migrates what a file of format 1 holds. It called a problem a setup, and numbered the state."""

from typing import Any

import jax

from jaxnn.io.container import Arrays
from jaxnn.runtime.precision import precision
from jaxnn.runtime.trees import named
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import setting_of
from jaxnn.training.recipe.stepper import Stepper
from jaxnn.training.recipe.stopping import Patience

_RENAMED = {
    "checked": "last_check",
    "log_steps": "log.steps",
    "log_cost": "log.values.cost",
    "params.": "params",
}


def upgraded_description(description: dict[str, Any]) -> dict[str, Any]:
    def problem(setup: dict[str, Any]) -> dict[str, Any]:
        return {"class": "Problem", "fields": {"edition": 1, "folded": False, **setup["fields"]}}

    if "setup" in description:
        return description | {"problem": problem(description["setup"])}
    if "setups" in description:
        return description | {"problems": list(map(problem, description["setups"]))}
    return description


def upgraded_arrays(arrays: Arrays, problem: Problem) -> Arrays:
    if "state.0" not in arrays:
        return arrays
    upgraded = {_RENAMED.get(k, k): v for k, v in arrays.items() if not k.startswith("state.")}
    if problem.recipe.validation is not None:
        upgraded["log.values.validation_cost"] = arrays["log_validation_cost"]
    leaves = [arrays[f"state.{at}"] for at in range(sum(k.startswith("state.") for k in arrays))]
    with precision(problem.dtype):
        stepper = Stepper(setting_of(problem.recipe.optimizer).value())
    state = dict(zip(_state_names(problem, stepper, len(leaves)), leaves, strict=True))
    if stepper.transposes and problem.edition == 1:  # It saw weights as (outputs, inputs).
        moments = (k for k in state if k.startswith("point.optimizer") and k.endswith(".weight"))
        state |= {name: state[name].mT for name in moments if state[name].ndim == 3}
    without_gain = state.pop("checks_without_gain")
    for at, rule in enumerate(problem.recipe.rules):
        if isinstance(rule, Patience):
            state[f"streaks.{at}"] = without_gain
    return upgraded | named(state, "state")


def _state_names(problem: Problem, stepper: Stepper, count: int) -> list[str]:
    shapes = problem.shapes
    params, rest = (
        list(named(shapes, "point.params")),
        [
            *named(shapes if problem.is_stepwise else None, "gradient"),
            *("cost", "point.loss_sum"),
            *named(shapes if problem.recipe.keeps_best else None, "best"),
            *("best_score", "checks_without_gain", "start_cost", "status", "steps"),
        ],
    )
    with precision(problem.dtype):
        optimizer = list(named(jax.eval_shape(stepper.init, shapes), "point.optimizer"))
    if len(optimizer) != (size := count - len(params) - len(rest)):
        # `load` was given another optimizer. The fit still predicts, and `resume` refuses it.
        optimizer = [f"point.optimizer.#{at}" for at in range(size)]
    return [*params, *optimizer, *rest]
