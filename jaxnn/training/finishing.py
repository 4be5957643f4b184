"""Turns what the loop leaves into what the user is told."""

from collections.abc import Sequence

import jax
import numpy as np

from jaxnn.models import Layer, Linear, LogisticRegression, Params
from jaxnn.training.driver import Outcome
from jaxnn.training.newton import newton
from jaxnn.training.regression.conclusion import blurs, costs_of, examined
from jaxnn.training.scaling import absorbs_scaling
from jaxnn.training.setup import Setup
from jaxnn.training.status import BY_CODE, Status
from jaxnn.training.task import Task


def finished(tasks: Sequence[Task], outcome: Outcome) -> Outcome:
    """`outcome`, with a task for each member. Parameters are folded if the setups say so."""
    if not tasks[0].setup.folded and not isinstance(tasks[0].setup.model, Linear):
        return outcome
    places: dict[int, list[int]] = {}
    for member, task in enumerate(tasks):
        places.setdefault(id(task), []).append(member)
    if len(places) == 1:
        return _of_one_task(tasks[0], outcome)
    parts = [_of_one_task(tasks[at[0]], outcome.members(at)) for at in places.values()]
    order = np.argsort(np.concatenate(list(places.values())))
    report, status = jax.tree.map(
        lambda *leaves: np.concatenate(leaves)[order], *((p.report, p.status) for p in parts)
    )
    return outcome._replace(report=report, status=status)


def in_user_units(setup: Setup, params: Params) -> Params:
    """A copy of the descent's parameters, folded if the model allows it. Leading axes are kept."""
    if _drifts(setup):
        weight, bias = params
        params = Layer(weight - weight.mean(-2, keepdims=True), bias - bias.mean(-1, keepdims=True))
    if setup.scaling is None or not absorbs_scaling(setup.model):
        return jax.tree.map(np.array, params)
    # In float32, a bias that has taken up a large shift would lose the signal.
    with np.errstate(over="ignore", invalid="ignore"):  # Those of a diverged fit are infinite.
        return setup.scaling.to_user(setup.model, jax.tree.map(lambda a: a.astype(float), params))


def _of_one_task(task: Task, outcome: Outcome) -> Outcome:
    setup, report, status = task.setup, outcome.report, outcome.status.copy()
    params = in_user_units(setup, report.params)
    cost, held_out = report.cost.copy(), report.validation_cost.copy()
    if isinstance(params, Layer):
        blurred, verdicts = blurs(task, params, cost), {}
        for at, code in enumerate(status.tolist()):
            if code == Status.diverged.code:
                continue
            layer = Layer(params.weight[at], params.bias[at])
            # On a full batch every seed ends alike.
            if (key := (layer.weight.tobytes(), layer.bias.tobytes(), code)) not in verdicts:
                verdict = examined(task, layer, BY_CODE[code], outcome.steps[at])
                is_stale = setup.folded and (verdict.layer is not layer or blurred[at])
                verdicts[key] = verdict, costs_of(task, verdict.layer) if is_stale else None
            verdict, costs = verdicts[key]
            status[at], (params.weight[at], params.bias[at]) = verdict.status.code, verdict.layer
            if costs:
                cost[at], held_out[at] = costs
    if setup.folded:
        report = report._replace(params=params, cost=cost, validation_cost=held_out)
    return outcome._replace(report=report, status=status)


def _drifts(setup: Setup) -> bool:
    """A softmax ignores what is added to every class, and Newton's method lets rounding do so."""
    is_multinomial = isinstance(setup.model, LogisticRegression) and setup.n_outputs > 1
    return is_multinomial and getattr(setup.recipe.optimizer, "factory", None) is newton
