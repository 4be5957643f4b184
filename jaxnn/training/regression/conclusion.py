"""Makes a regression's status and cost hold for the user's parameters, on the user's rows."""

from collections.abc import Sequence

import numpy as np

from jaxnn.models import Layer
from jaxnn.training.loop.state import Outcome
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import BY_CODE, Status
from jaxnn.training.regression.evaluation import cost_of, held_out_cost
from jaxnn.training.regression.family import are_curved
from jaxnn.training.regression.verdicts import examined, gradient_bound
from jaxnn.training.scaling.column_stats import EPSILON


def concluded(problems: Sequence[Problem], outcome: Outcome) -> Outcome:
    """`outcome`, with each member `examined`. Its parameters, in the user's units, are updated.

    There is a problem for each member, and all are of one family.
    """
    params, ends = outcome.params, (outcome.status, outcome.cost, outcome.validation_cost)
    status, cost, held_out = (each.copy() for each in ends)
    blurred, verdicts = _blurs(problems[0], params, cost), {}
    is_in_doubt = status != Status.diverged.code
    if head := problems[-1].family:
        is_in_doubt &= (
            blurred
            | (status != Status.converged.code)
            | ~are_curved(problems, params, gradient_bound(head, Status.converged))
        )
    for at in np.flatnonzero(is_in_doubt).tolist():
        problem = problems[at]
        layer = Layer(params.weight[at], params.bias[at])
        # On a full batch every seed ends alike.
        if (
            key := (id(problem), layer.weight.tobytes(), layer.bias.tobytes(), status[at])
        ) not in verdicts:
            verdict = examined(problem, layer, BY_CODE[status[at]], outcome.steps[at])
            is_stale = problem.folded and (verdict.layer is not layer or blurred[at])
            verdicts[key] = verdict, _costs_of(problem, verdict.layer) if is_stale else None
        verdict, costs = verdicts[key]
        status[at], (params.weight[at], params.bias[at]) = verdict.status.code, verdict.layer
        if costs:
            cost[at], held_out[at] = costs
    return outcome._replace(params=params, status=status, cost=cost, validation_cost=held_out)


def _blurs(problem: Problem, layer: Layer, cost: np.ndarray) -> np.ndarray:
    """Whether rounding a shift into the bias may show in the cost. Leading axes are kept."""
    scaling = problem.scaling
    if scaling is None or scaling.x_spread is None:
        return np.zeros(cost.shape, bool)
    with np.errstate(all="ignore"):
        sizes = np.abs(layer.weight) @ (np.abs(scaling.x_shift) + scaling.x_spread)
        return EPSILON * (sizes + np.abs(layer.bias)).max(axis=-1) > 1e-11 * np.sqrt(np.abs(cost))


def _costs_of(problem: Problem, layer: Layer) -> tuple[float, float]:
    """The training and validation costs of `layer`, as the user would work them out."""
    held = problem.rows.held
    held_out = np.nan if held is None else held_out_cost(problem, layer, held)
    return cost_of(problem, layer, problem.rows.train), held_out
