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
from jaxnn.population.planning import BlockPlan
from jaxnn.training import loop
from jaxnn.training.block import assemble, precision
from jaxnn.training.driver import Outcome
from jaxnn.training.program import Clock
from jaxnn.training.task import Setup, Task

_MANIFEST = "jaxnn-checkpoint.json"


class Checkpoint:
    """Claims `folder` for one run, and refuses it if it belongs to another."""

    def __init__(
        self, folder: PathLike, tasks: Sequence[Task], seeds: np.ndarray, plans: Sequence[BlockPlan]
    ) -> None:
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        manifest = self._folder / _MANIFEST
        claim = json.dumps({"run": _digest(tasks, seeds, plans), "blocks": len(plans)}).encode()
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
    described = set()
    for task in tasks:
        setup, encode = storable(task.setup), Encoder()
        settings = (setup.model, setup.cost, setup.recipe)
        digest.update(json.dumps(encode(settings)).encode())
        for array in jax.tree.leaves((task.data, task.init, list(encode.arrays.values()))):
            add(array)
        if encode.custom and (custom := tuple(map(id, encode.custom.values()))) not in described:
            described.add(custom)
            digest.update(_program_text(task).encode())
    return digest.hexdigest()


def _program_text(task: Task) -> str:
    """What a task with custom functions computes, with its numbers. Their names tell neither."""
    block = assemble([task]).with_seeds([0])
    with precision(task.program.dtype):
        start = loop.start.trace(*block[:5])
        advance = loop.advance.trace(
            *block[:4], start.out_info, np.zeros(len(Clock._fields), np.int32)
        )
        numbers = jax.tree.leaves((block.problems.cost, block.problems.optimizer))
        return start.lower().as_text() + advance.lower().as_text() + repr(numbers)
