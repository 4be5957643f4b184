"""A folder of finished blocks, which survive Ctrl-C or a kill."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnn.io import container, outcomes
from jaxnn.io.saving import storable
from jaxnn.io.settings import Encoder
from jaxnn.population.planning import BlockPlan
from jaxnn.runtime.atomic import PathLike, write_atomically
from jaxnn.runtime.trees import named
from jaxnn.sparse import is_sparse
from jaxnn.training.assembling.inputs import numbers_of
from jaxnn.training.loop.state import Outcome
from jaxnn.training.problem import EDITION, Problem

_MANIFEST = "jaxnn-checkpoint.json"
_NEWER_FIELDS = (
    '"margin": 0.0',
    '"conventions": "jaxnn"',
    '"dropout": 0.0',
    '"l1": 0.0',
    '"link": "identity"',
)


def edition_of(folder: PathLike | None) -> int:
    """The `Problem.edition` under which the run in `folder` began, or a new one would."""
    if folder is None or not (manifest := Path(folder) / _MANIFEST).is_file():
        return EDITION
    return EDITION if b"format_version" in manifest.read_bytes() else 1


class Checkpoint:
    """Claims `folder` for one run, and refuses it if it belongs to another."""

    def __init__(
        self,
        folder: PathLike,
        problems: Sequence[Problem],
        seeds: np.ndarray,
        plans: Sequence[BlockPlan],
    ) -> None:
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        manifest = self._folder / _MANIFEST
        run = {"run": _digest(problems, seeds, plans), "blocks": len(plans)}
        if problems[0].edition > 1:
            run["format_version"] = container.FORMAT_VERSION
        claim = json.dumps(run).encode()
        if not manifest.exists() and not any(self._folder.glob("block-*.safetensors")):
            write_atomically(manifest, claim)
        elif not manifest.exists() or manifest.read_bytes() != claim:
            raise ValueError(
                f"checkpoint folder {folder} belongs to a run with other settings, data or seeds; "
                "use another folder"
            )

    def read(self, number: int, problem: Problem) -> tuple[Outcome, float] | None:
        """A finished block, and the seconds that were spent on it."""
        if not self._path(number).exists():
            return None
        with container.reading(self._path(number)) as (description, arrays):
            if description["format_version"] == 1 and problem.is_regression and problem.scaling:
                return None  # Its parameters are for a whitening that it does not hold.
            return outcomes.from_arrays(arrays, problem), float(description["seconds"])

    def write(self, number: int, outcome: Outcome, seconds: float) -> None:
        description = {"kind": "checkpoint block", "seconds": seconds}
        container.write(self._path(number), description, named(outcome))

    def _path(self, number: int) -> Path:
        return self._folder / f"block-{number:06d}.safetensors"


def _digest(problems: Sequence[Problem], seeds: np.ndarray, plans: Sequence[BlockPlan]) -> str:
    digest, seen = hashlib.sha256(), {}

    def add(array: Any) -> None:
        if is_sparse(array):
            for part in (array.data, array.indices, array.indptr):
                add(part)
            return
        if id(array) not in seen:  # Folds share one `x`. Holding it keeps its id its own.
            content = np.ascontiguousarray(array)
            own = hashlib.sha256(content.reshape(-1).view(np.uint8).data)
            seen[id(array)] = (array, f"{content.dtype}{content.shape}{own.hexdigest()}")
        digest.update(seen[id(array)][1].encode())

    add(seeds)
    add(np.array([(plan.group, plan.size) for plan in plans]))
    for problem in problems:
        encode = Encoder()
        text = json.dumps(encode((problem.model, problem.cost, storable(problem).recipe)))
        if problem.watches:
            text += json.dumps(encode(storable(problem).watches))
            text += str([problem.period_of(watch) for watch in problem.watches.values()])
        if problem.edition == 1:  # It had no such fields.
            for field in _NEWER_FIELDS:
                text = text.replace(f", {field}", "")
        held_out = [name for name, own in problem.watches.items() if isinstance(own.data, str)]
        digest.update(f"{text}{''.join(held_out)}".encode())
        init = jax.tree.map(lambda leaf: leaf[0] if len(leaf) == 1 else leaf, problem.init)
        for array in jax.tree.leaves(
            (problem.rows.data, init, list(encode.arrays.values()), problem.rows.watched)
        ):
            add(array)
        if problem.spec.meaning:  # A name tells neither what the user's code does, nor its numbers.
            own = numbers_of(problem)
            leaves = jax.tree.leaves((own.cost, own.optimizer, own.stop))
            numbers = [np.asarray(leaf).tolist() for leaf in leaves]
            digest.update(f"{problem.spec.meaning}{numbers}".encode())
    return digest.hexdigest()
