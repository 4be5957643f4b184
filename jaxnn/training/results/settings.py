"""Finds the settings in which the problems of a sweep differ, for the columns of a table."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxnn.data import Data
from jaxnn.models.adapters.base import Adapter
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import Call

Path = tuple[str, ...]  # Such as ("recipe", "optimizer", "learning_rate").
_DEEPEST = 5


class _Setting(NamedTuple):
    value: Any
    is_default: bool


def varying(
    problems: Sequence[Problem], parts: Collection[str], taken: Collection[str]
) -> dict[str, list[Any]]:
    """Each problem's value, or None, of each setting of its `parts` that is not the same in all.

    A column has the setting's own name, and its owner's before that if the name is `taken`.
    """
    found = [
        dict(pair for part in parts for pair in _settings(getattr(problem, part), (part,), False))
        for problem in problems
    ]
    paths = [
        path
        for path in dict.fromkeys(path for own in found for path in own)
        if _varies([own.get(path) for own in found])
    ]
    uses = Counter([*taken, *(path[-1] for path in paths)])
    columns: dict[str, list[Any]] = {}
    for path in paths:
        name = path[-1] if uses[path[-1]] == 1 else "_".join(path[-2:])
        name = f"{name}_function" if path == ("cost",) else name
        name = "_".join(path) if name in columns else name
        columns[name] = [own[path].value if path in own else None for own in found]
    return columns


def _varies(settings: list[_Setting | None]) -> bool:
    """A default that only some kinds have is no difference: their kinds are."""
    present = [own for own in settings if own is not None]
    if len({repr(own.value) for own in present}) > 1:
        return True
    return len(present) < len(settings) and not present[0].is_default


def _settings(value: Any, path: Path, is_default: bool) -> Iterator[tuple[Path, _Setting]]:
    if isinstance(value, Adapter):
        yield from _settings(value.output, (*path, "output"), False)
        value = value.module
    if isinstance(value, np.generic):
        value = value.item()
    if _is_plain(value):
        yield path, _Setting(tuple(value) if isinstance(value, list) else value, is_default)
    elif type(value) is tuple:  # Of stop rules, say.
        yield path, _Setting(", ".join(map(_name, value)), is_default)
        for part in value:
            yield from list(_settings(part, (*path, _name(part)), False))[1:]
    elif not hasattr(value, "shape"):
        yield path, _Setting(_name(value), is_default)
        for name, part, default in _parts(value) if len(path) < _DEEPEST else ():
            yield from _settings(part, (*path, name), _is_plain(part) and part == default)


def _parts(value: Any) -> Iterator[tuple[str, Any, Any]]:
    """The name, value and default of each."""
    if isinstance(value, Call):
        yield from ((name, part, ...) for name, part in value.items)
    elif is_dataclass(value) and not isinstance(value, Data):
        yield from (
            (own.name, getattr(value, own.name, None), own.default) for own in fields(value)
        )
    elif not hasattr(value, "__name__") and not isinstance(value, Data):
        public = (item for item in getattr(value, "__dict__", {}).items() if item[0][0] != "_")
        yield from ((name, part, ...) for name, part in public)


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def _name(value: Any) -> str:
    owner = value.factory if isinstance(value, Call) else value
    return getattr(owner, "__name__", type(owner).__name__)
