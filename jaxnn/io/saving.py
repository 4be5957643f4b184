"""`save` and `load`. docs/formats.md describes the file."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import as_cost
from jaxnn.data import Data, as_arrays, matched
from jaxnn.io import container, outcomes
from jaxnn.io.atomic import PathLike
from jaxnn.io.settings import Decoder, Encoder
from jaxnn.population.results import Population
from jaxnn.training.recipe import Recipe
from jaxnn.training.result import Fit
from jaxnn.training.setup import Setup
from jaxnn.training.validation import Validation


def save(result: Fit | Population, path: PathLike, *, notes: Any = None) -> None:
    """Write a fit or a population to one safetensors file, atomically.

    It holds all that `predict` and an exact `resume` need but the training rows. A custom
    function or class is stored by name alone: pass it to `load`. `notes` is any plain value of
    your own (numbers, text, lists, dicts, arrays), which `jaxnn.io.load_with_notes` reads back.
    """
    encode = Encoder()
    description: dict[str, Any] = {}
    if isinstance(result, Fit):
        description |= {"kind": "fit", "seed": result.seed, "setup": encode(storable(result.setup))}
        arrays = outcomes.to_arrays(result.outcome.members(np.newaxis))
    elif isinstance(result, Population):
        result.require_members()
        description |= {
            "kind": "population",
            "setups": [encode(storable(setup)) for setup in result.setups],
            "grid": result.grid,
            "seconds_per_step": result.seconds_per_step,
        }
        result = result.compact()
        arrays = {"members": result.members}
        for number, outcome in enumerate(result.groups):
            arrays |= outcomes.to_arrays(outcome, f"group.{number}.")
    else:
        raise ValueError(
            f"save takes a Fit or a Population, then a path; got {type(result).__name__}"
        )
    description["notes"] = encode(notes, "notes")
    container.write(path, description, arrays | encode.arrays)


def load(path: PathLike, **custom: Any) -> Any:
    """Read the `Fit` or `Population` that `save` wrote. Nothing in the file is run or imported.

    Pass whatever was custom under the name of its setting, as in
    `load(path, activation=my_function)`. The error for a missing one gives the keyword.
    """
    return load_with_notes(path, **custom)[0]


def load_with_notes(path: PathLike, **custom: Any) -> tuple[Any, Any]:
    """What `load` gives, and the `notes` that were given to `save`."""
    with container.reading(path) as (description, arrays):
        decode = Decoder(arrays, custom)
        if description["kind"] == "fit":
            setup = _sound(decode(description["setup"]))
            outcome = outcomes.from_arrays(arrays, setup).members(0)
            result: Any = Fit(setup, require.seed("seed", description["seed"]), outcome)
        elif description["kind"] == "population":
            result = _population(
                description, arrays, tuple(map(_sound, decode(description["setups"])))
            )
        else:
            raise ValueError(f"it holds a {description['kind']!r}, not a fit or a population")
        notes = decode(description["notes"])
        if decode.unused:
            raise ValueError(f"it has no custom {' or '.join(sorted(decode.unused))}")
        return result, notes


def storable(setup: Setup) -> Setup:
    """`setup`, with the user's validation rows as plain arrays in the training columns' order."""
    holdout = setup.recipe.holdout
    if holdout is None or not isinstance(rows := holdout.rows, Data):
        return setup
    rows = as_arrays(matched(rows, setup.columns, setup.target_columns))
    full = isinstance(setup.recipe.validation, Validation)
    validation = replace(holdout, rows=rows) if full else rows
    return replace(setup, recipe=replace(setup.recipe, validation=validation))


def _sound(setup: Setup) -> Setup:
    """Check what `prepare` would have, since these values come from a file."""
    require.instance("recipe", setup.recipe, Recipe)
    require.choice("dtype", setup.dtype, ("float32", "float64"))
    as_cost(setup.cost)
    for name in ("n_inputs", "n_outputs", "steps_per_epoch", "interval", "origin"):
        value, least = getattr(setup, name), int(name not in ("n_inputs", "origin"))
        require.settle(setup, **{name: require.count(name, value, least=least)})
    if (
        setup.columns is not None
        and [type(name) for name in setup.columns] != [str] * setup.n_inputs
    ):
        raise ValueError("its column names do not match its inputs")
    if (scaling := setup.scaling) is not None:
        shapes = [
            scaling.x_shift.shape,
            scaling.x_map.shape[:1],
            scaling.y_shift.shape,
            scaling.y_scale.shape,
        ]
        if shapes != [(setup.n_inputs,)] * 2 + [(setup.n_outputs,)] * 2:
            raise ValueError("its scaling does not match its inputs and outputs")
    return setup


def _population(description: Any, arrays: container.Arrays, setups: Any) -> Population:
    members = arrays["members"]
    setup_of, group_of, row_of, _ = members.reshape(-1, 4).T
    groups = []
    for number in range(group_of.max() + 1):
        own = group_of == number
        group = outcomes.from_arrays(arrays, setups[setup_of[own][0]], f"group.{number}.")
        if (
            members.min() < 0
            or row_of[own].max() >= len(group.status)
            or setup_of.max() >= len(setups)
        ):
            raise ValueError("it lists a member that it does not hold")
        groups.append(group)
    grid = {str(name): int(size) for name, size in description["grid"].items()}
    return Population(setups, tuple(groups), members, grid, float(description["seconds_per_step"]))
