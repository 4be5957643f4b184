"""A folder of finished blocks, which survive Ctrl-C or a kill."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnn.io import container, outcomes
from jaxnn.io.atomic import PathLike, write_atomically
from jaxnn.io.saving import storable
from jaxnn.io.settings import Encoder
from jaxnn.models import Linear
from jaxnn.population.planning import BlockPlan
from jaxnn.training.block import settings_of
from jaxnn.training.driver import Outcome
from jaxnn.training.setup import EDITION, Setup
from jaxnn.training.task import Task

_MANIFEST = "jaxnn-checkpoint.json"


def edition_of(folder: PathLike | None) -> int:
    """The `Setup.edition` under which the run in `folder` began, or a new one would."""
    if folder is None or not (manifest := Path(folder) / _MANIFEST).is_file():
        return EDITION
    return EDITION if b"format_version" in manifest.read_bytes() else 1


class Checkpoint:
    """Claims `folder` for one run, and refuses it if it belongs to another."""

    def __init__(
        self, folder: PathLike, tasks: Sequence[Task], seeds: np.ndarray, plans: Sequence[BlockPlan]
    ) -> None:
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        manifest = self._folder / _MANIFEST
        run = {"run": _digest(tasks, seeds, plans), "blocks": len(plans)}
        if tasks[0].setup.edition > 1:
            run["format_version"] = container.FORMAT_VERSION
        claim = json.dumps(run).encode()
        if not manifest.exists() and not any(self._folder.glob("block-*.safetensors")):
            write_atomically(manifest, claim)
        elif not manifest.exists() or manifest.read_bytes() != claim:
            raise ValueError(
                f"checkpoint folder {folder} belongs to a run with other settings, data or seeds; "
                "use another folder"
            )

    def read(self, number: int, setup: Setup) -> tuple[Outcome, float] | None:
        """A finished block, and the seconds that were spent on it."""
        if not self._path(number).exists():
            return None
        with container.reading(self._path(number)) as (description, arrays):
            if (
                description["format_version"] == 1
                and isinstance(setup.model, Linear)
                and setup.scaling
            ):
                return None  # Its parameters are for a whitening that it does not hold.
            return outcomes.from_arrays(arrays, setup), float(description["seconds"])

    def write(self, number: int, outcome: Outcome, seconds: float) -> None:
        description = {"kind": "checkpoint block", "seconds": seconds}
        container.write(self._path(number), description, outcomes.to_arrays(outcome))

    def _path(self, number: int) -> Path:
        return self._folder / f"block-{number:06d}.safetensors"


def _digest(tasks: Sequence[Task], seeds: np.ndarray, plans: Sequence[BlockPlan]) -> str:
    digest, seen = hashlib.sha256(), {}

    def add(array: Any) -> None:
        if id(array) not in seen:  # Folds share one `x`. Holding it keeps its id its own.
            content = np.ascontiguousarray(array)
            own = hashlib.sha256(content.reshape(-1).view(np.uint8).data)
            seen[id(array)] = (array, f"{content.dtype}{content.shape}{own.hexdigest()}")
        digest.update(seen[id(array)][1].encode())

    add(seeds)
    add(np.array([(plan.group, plan.size) for plan in plans]))
    for task in tasks:
        setup, encode = storable(task.setup), Encoder()
        settings = (setup.model, setup.cost, setup.recipe)
        text = json.dumps(encode(settings))
        if setup.edition == 1:  # It had no such fields.
            text = text.replace(', "margin": 0.0', "").replace(', "conventions": "jaxnn"', "")
        digest.update(text.encode())
        for array in jax.tree.leaves((task.data, task.init, list(encode.arrays.values()))):
            add(array)
        if task.program.meaning:  # A name tells neither what the user's code does, nor its numbers.
            numbers = [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(settings_of(task))]
            digest.update(f"{task.program.meaning}{numbers}".encode())
    return digest.hexdigest()
