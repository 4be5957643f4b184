"""`save` and `load`. docs/formats.md describes the file."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import as_cost
from jaxnn.data import Data, as_arrays, matched
from jaxnn.io import container, format_1, outcomes, watches
from jaxnn.io.settings import Decoder, Encoder
from jaxnn.runtime.atomic import PathLike
from jaxnn.runtime.trees import named, within
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.validation import Validation
from jaxnn.training.recipe.watch import as_watches
from jaxnn.training.regression.defaults import SPARE_COLUMNS
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population

_LEAST_COUNTS = {
    "n_inputs": 0,
    "n_outputs": 1,
    "steps_per_epoch": 1,
    "interval": 1,
    "origin": 0,
    "activations": 1,
}


def save(result: Fit | Population, path: PathLike, *, notes: Any = None) -> None:
    """Write a fit or a population to one safetensors file, atomically.

    It holds all that `predict` and an exact `resume` need but the training rows. A custom
    function or class is stored by name alone: pass it to `load`. `notes` is any plain value of
    your own (numbers, text, lists, dicts, arrays), which `jaxnn.io.load_with_notes` reads back.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> jn.save(jn.fit(jn.LinearRegression(), line), "line.safetensors")
    >>> jn.load("line.safetensors").model
    LinearRegression(intercept=True, link='identity')
    """
    encode = Encoder()
    description: dict[str, Any] = {}
    if isinstance(result, Fit):
        description |= {
            "kind": "fit",
            "seed": result.seed,
            "problem": encode(storable(result.problem)),
        }
        arrays = named(result.outcome.members(np.newaxis))
    elif isinstance(result, Population):
        result.require_members()
        description |= {
            "kind": "population",
            "problems": [encode(storable(problem)) for problem in result.problems],
            "grid": result.grid,
            "cells": result.cells,
            "seconds_per_step": result.seconds_per_step,
        }
        result = result.compact()
        arrays = {"members": result.members}
        for number, outcome in enumerate(result.groups):
            arrays |= named(outcome, f"group.{number}")
    else:
        raise ValueError(
            f"save takes a Fit or a Population, then a path; got {type(result).__name__}"
        )
    description["notes"] = encode(notes, "notes")
    container.write(path, description, arrays | encode.arrays)


def load(path: PathLike, **custom: Any) -> Any:
    """Read the `Fit` or `Population` that `save` wrote. Nothing in the file is run or imported.

    Pass whatever was custom under the name of its setting, as in
    `load(path, activation=my_function)`. The error for a missing one gives the keyword. Several
    models or costs may go as the list that `fit_many` had. `watch` is needed only to resume.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> jn.save(jn.fit(jn.LinearRegression(), line), "line.safetensors")
    >>> jn.load("line.safetensors").predict([10]).round(3)
    array([21.])
    """
    return load_with_notes(path, **custom)[0]


def load_with_notes(path: PathLike, **custom: Any) -> tuple[Any, Any]:
    """A pair: what `load` gives, and the `notes` that were given to `save`.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> jn.save(jn.fit(jn.LinearRegression(), line), "line.safetensors", notes={"unit": "cm"})
    >>> fit, notes = jn.io.load_with_notes("line.safetensors")
    >>> notes
    {'unit': 'cm'}
    """
    given = as_watches(custom.pop("watch", None))
    with container.reading(path) as (description, arrays):
        description, decode = format_1.upgraded_description(description), Decoder(arrays, custom)

        def problem_of(node: Any) -> Problem:
            return watches.restored(_sound(decode(node)), given)

        if description["kind"] == "fit":
            problem = problem_of(description["problem"])
            outcome = outcomes.from_arrays(arrays, problem).members(0)
            result: Any = Fit(problem, require.seed("seed", description["seed"]), outcome)
        elif description["kind"] == "population":
            result = _population(
                description, arrays, tuple(map(problem_of, description["problems"]))
            )
        else:
            raise ValueError(f"it holds a {description['kind']!r}, not a fit or a population")
        notes = decode(description["notes"])
        if decode.unused:
            raise ValueError(f"it has no custom {' or '.join(sorted(decode.unused))}")
        return result, notes


def storable(problem: Problem) -> Problem:
    """`problem`, with the user's validation rows as plain arrays in the training columns' order."""
    problem, holdout = watches.storable(problem), problem.recipe.holdout
    if holdout is None or not isinstance(rows := holdout.rows, Data):
        return problem
    rows = as_arrays(matched(rows, problem.columns, problem.target_columns))
    full = isinstance(problem.recipe.validation, Validation)
    validation = replace(holdout, rows=rows) if full else rows
    return replace(problem, recipe=replace(problem.recipe, validation=validation))


def _sound(problem: Problem) -> Problem:
    """Check what `prepare` would have, since these values come from a file."""
    require.instance("recipe", problem.recipe, Recipe)
    require.choice("dtype", problem.dtype, ("float32", "float64"))
    as_cost(problem.cost)
    for name, least in _LEAST_COUNTS.items():
        require.settle(problem, **{name: require.count(name, getattr(problem, name), least=least)})
    if problem.small_width is not None:
        most = problem.n_inputs + SPARE_COLUMNS
        require.count("small_width", problem.small_width, least=0, most=most)
    if problem.row_shape is not None and math.prod(problem.row_shape) != problem.n_inputs:
        raise ValueError("the shape of its rows does not match its inputs")
    if problem.integers is not None and np.dtype(problem.integers).kind not in "iu":
        raise ValueError(f"its inputs are of the unknown type {problem.integers!r}")
    if problem.columns is not None and list(map(type, problem.columns)) != [str] * problem.n_inputs:
        raise ValueError("its column names do not match its inputs")
    if (own := problem.scaling) is not None:
        shapes = [own.x_shift.shape, own.x_map.shape[:1], own.y_shift.shape, own.y_scale.shape]
        if shapes != [(problem.n_inputs,)] * 2 + [(problem.n_outputs,)] * 2:
            raise ValueError("its scaling does not match its inputs and outputs")
        if (
            own.columns is not None
            and not 0 <= own.columns.min() <= own.columns.max() < problem.n_inputs
        ):
            raise ValueError("its scaling names inputs that it lacks")
    return problem


def _population(description: Any, arrays: container.Arrays, problems: Any) -> Population:
    members = arrays["members"]
    problem_of, group_of, row_of, _ = members.reshape(-1, 4).T.copy()  # Each in one piece.
    stored: dict[str, container.Arrays] = defaultdict(dict)
    for name, array in within(arrays, "group").items():
        number, _, own = name.partition(".")
        stored[number][own] = array
    numbers, firsts = np.unique(group_of, return_index=True)
    groups = [
        outcomes.from_arrays(stored[str(number)], problems[problem_of[first]])
        for number, first in zip(range(numbers[-1] + 1), firsts, strict=True)
    ]
    sizes = np.array([len(group.status) for group in groups])
    if members.min() < 0 or (row_of >= sizes[group_of]).any() or problem_of.max() >= len(problems):
        raise ValueError("it lists a member that it does not hold")
    grid = {str(name): int(size) for name, size in description["grid"].items()}
    in_order = range(len(problems)) if grid else [0] * len(problems)
    cells = tuple(map(int, description.get("cells", in_order)))
    if len(cells) != len(problems) or not 0 <= min(cells) <= max(cells) < math.prod(grid.values()):
        raise ValueError("its problems do not match its grid")
    seconds_per_step = float(description["seconds_per_step"])
    return Population(problems, tuple(groups), members, grid, seconds_per_step, cells)
