"""Which recipe and which scaling a model gets."""

from dataclasses import replace

from jaxnn.data import Data, as_arrays, flattened
from jaxnn.models import Linear, Model, has_log_link
from jaxnn.training.networks.defaults import network_recipe
from jaxnn.training.networks.standardising import standard_scaling, targets_alone
from jaxnn.training.preparing import format_1
from jaxnn.training.problem import EDITION, Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.regression.defaults import regression_recipe, whitened_scaling
from jaxnn.training.scaling.limits import target_scaling
from jaxnn.training.scaling.scaling import Scaling


def default_recipe(model: Model, data: Data) -> Recipe:
    """The recipe that `fit` uses when it is given none, as a value to inspect or alter.

    A regression descends to its optimum with `newton`, and a built-in network uses `averaged_adam`.

    >>> from dataclasses import replace
    >>> recipe = jn.default_recipe(jn.LinearRegression(), jn.Data([0, 1, 2], [1, 3, 5]))
    >>> recipe.optimizer.factory is jn.newton, recipe.scale
    (True, True)
    >>> replace(recipe, steps=50).steps
    50
    """
    rows = as_arrays(data, finite_x=False)
    return recipe_for(model, replace(rows, x=flattened(rows.x)))


def recipe_for(model: Model, data: Data, edition: int = EDITION) -> Recipe:
    """`default_recipe`, for data that is arrays already."""
    if isinstance(model, Linear):
        recipe = regression_recipe(model, data)
        return replace(recipe, keep=None) if edition == 1 else recipe
    return format_1.old_recipe(model, data) if edition == 1 else network_recipe(model, data)


def scaling_for(problem: Problem, train: Data) -> Scaling:
    model, cost = problem.model, problem.cost
    targets = target_scaling(model, cost, problem.recipe.scale, train, problem.n_outputs)
    if isinstance(model, Linear):
        scaling = whitened_scaling(model, cost, train, *targets)
    elif problem.integers:
        scaling = targets_alone(problem.n_inputs, *targets)
    else:
        scaling = standard_scaling(model, cost, train, *targets)
        scaling = format_1.old_scaling(scaling, train) if problem.edition == 1 else scaling
    return replace(scaling, log_link=True) if has_log_link(model) else scaling
