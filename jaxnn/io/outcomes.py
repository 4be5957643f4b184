"""An `Outcome` from its named arrays."""

from typing import Any

import jax
import numpy as np

from jaxnn.io import format_1
from jaxnn.io.container import Arrays
from jaxnn.models.sizes import param_shapes
from jaxnn.runtime.trees import named, within
from jaxnn.training.loop.state import COSTS, Log, Outcome
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import BY_CODE


def from_arrays(arrays: Arrays, problem: Problem) -> Outcome:
    """The inverse of `named`. Every shape is held to what `problem` calls for."""
    arrays = format_1.upgraded_arrays(arrays, problem)
    members, points = len(arrays["status"]), len(arrays["log.steps"])

    def read(name: str, *shape: int, kind: str = "f") -> np.ndarray:
        array = arrays[name]
        if array.shape != shape or array.dtype.kind != kind:
            raise ValueError(f"its array {name} is {array.dtype} {array.shape}, not {shape}")
        return array

    template = param_shapes(problem.model, problem.kept_signature)
    leaves = [
        read(name, members, *leaf.shape, kind=leaf.dtype.kind)
        for name, leaf in named(template, "params").items()
    ]
    costs = {name: read(name, members) for name in COSTS}
    counts = {name: read(name, members, kind="i") for name in ("status", "steps", "last_check")}
    if not ((counts["status"] >= 0) & (counts["status"] < len(BY_CODE))).all():
        raise ValueError("it holds an unknown status")
    values = {
        name: read(f"log.values.{name}", members, points)
        for name in {"cost", *within(arrays, "log.values")}
    }
    watched, ends = [], {"last_watched": [], "kept_watched": []}  # type: ignore[var-annotated]
    for at, layout in enumerate(problem.layouts):
        steps = read(f"watched.{at}.steps", len(arrays[f"watched.{at}.steps"]), kind="i")
        likes = [arrays[f"last_watched.{at}.{n}"] for n in range(len(jax.tree.leaves(layout)))]

        def leaves_of(prefix: str, *lead: int, likes: Any = likes) -> list[np.ndarray]:
            return [
                read(f"{prefix}.{n}", *lead, *like.shape[1:], kind=like.dtype.kind)
                for n, like in enumerate(likes)
            ]

        watched.append(Log(steps, leaves_of(f"watched.{at}.values", members, len(steps))))
        for name, found in ends.items():
            found.append(leaves_of(f"{name}.{at}", members))
    return Outcome(
        watched=watched,
        params=jax.tree.unflatten(jax.tree.structure(template), leaves),
        state=within(arrays, "state"),
        log=Log(read("log.steps", points, kind="i"), values),
        **costs | counts | ends,  # type: ignore[arg-type]
    )
