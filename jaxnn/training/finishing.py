"""Turns what the loop leaves into what the user is told."""

from collections.abc import Sequence

import jax
import numpy as np

from jaxnn.training.loop.state import Log, Outcome
from jaxnn.training.problem import Problem
from jaxnn.training.regression.conclusion import concluded
from jaxnn.training.results.fit import fold


def finished(problems: Sequence[Problem], outcome: Outcome) -> Outcome:
    """`outcome`, with a problem for each member. Parameters are folded if the problems say so."""
    if not problems[0].folded and not problems[0].is_regression:
        return outcome
    places: dict[int, list[int]] = {}
    for member, problem in enumerate(problems):
        places.setdefault(id(problem.family or problem), []).append(member)
    if len(places) == 1:
        return _of_kin(problems, outcome)
    bare = outcome._replace(state={}, log=Log(None, {}), watched=[])
    parts = [_of_kin([problems[n] for n in at], bare.members(at)) for at in places.values()]
    order = np.argsort(np.concatenate(list(places.values())))
    whole = jax.tree.map(lambda *leaves: np.concatenate(leaves)[order], *parts)
    return whole._replace(state=outcome.state).with_logs(outcome.logs)


def _of_kin(problems: Sequence[Problem], outcome: Outcome) -> Outcome:
    """For members that share a scaling."""
    problem, params = problems[0], outcome.params
    if problem.small_width is not None:
        params = params._replace(weight=params.weight[..., : problem.n_scaled_inputs])
    ours = outcome._replace(params=fold(problem, params))
    if problem.is_regression:
        ours = concluded(problems, ours)
    return ours if problem.folded else outcome._replace(status=ours.status)
