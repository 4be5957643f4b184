"""A regression's cost on the host, in the user's units."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxnn.costs import as_cost
from jaxnn.data import Data
from jaxnn.models import Layer
from jaxnn.runtime.precision import precision
from jaxnn.training.problem import Problem
from jaxnn.training.regression import likelihood as likelihoods
from jaxnn.training.regression.surface import Surface
from jaxnn.training.scaling.column_stats import shares

_MOST_LOGITS = 1 << 20


def surface_of(problem: Problem, rows: Data) -> Surface:
    likelihood: Any = likelihoods.likelihood_of(problem)
    if rows.weight is not None and not rows.weight.all():
        rows = rows.take(rows.weight > 0)
    share, total = shares(rows)
    zeros = np.zeros(problem.n_inputs)
    ridge, l1 = (zeros + np.asarray(getattr(problem.cost, name)) / total for name in ("l2", "l1"))
    targets = likelihoods.per_output(rows.y, problem.n_outputs)
    x = rows.x if rows.x.dtype.kind == "f" else rows.x.astype(np.float64)
    return Surface(likelihood, x, targets, share, ridge, l1, problem.model.intercept, zeros)  # type: ignore[attr-defined]


def cost_of(problem: Problem, layer: Layer, rows: Data, penalised: bool = True) -> float:
    if likelihoods.likelihood_of(problem) is not None:
        surface = surface_of(problem, rows)
        with np.errstate(all="ignore"):
            bare = replace(surface, ridge=0 * surface.ridge, l1=0 * surface.l1)
            return (surface if penalised else bare).cost(layer)
    cost: Any = as_cost(problem.cost)
    with precision("float64"):
        params, data = jax.device_put(jax.tree.map(lambda a: a.astype(float), (layer, rows)))
        return float((cost if penalised else cost.mean_loss)(params, problem.model, data))


def held_out_costs(problem: Problem, layers: Layer, rows: Data) -> list[float]:
    """`held_out_cost` along the first axis of `layers`, several of which share a pass over x."""
    if likelihoods.likelihood_of(problem) is None:
        return [held_out_cost(problem, Layer(*own), rows) for own in zip(*layers, strict=True)]
    surface, costs = surface_of(problem, rows), []
    at_once = max(_MOST_LOGITS // surface.targets.size, 1)
    for start in range(0, len(layers.bias), at_once):
        weight, bias = (own[start : start + at_once] for own in layers)
        with np.errstate(all="ignore"):
            logits = surface.logits(Layer(weight.reshape(bias.size, -1), bias.ravel()))
            for own in np.split(logits, len(bias)):
                costs.append(float(surface.share @ surface.likelihood(own, surface.targets).losses))
    return costs


def held_out_cost(problem: Problem, layer: Layer, rows: Data) -> float:
    """Without the penalty."""
    return cost_of(problem, layer, rows, penalised=False)
