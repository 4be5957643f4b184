"""Splits a setting into its form, which shapes the program, and its numbers, which do not."""

import copy
from dataclasses import dataclass, field
from typing import Any

import jax

from jaxnn import checks


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Traced:
    """A frozen dataclass as a pytree whose leaves are some of its fields.

    Two settings that differ only in those fields share one compiled program.
    """

    numbers: dict[str, Any]
    form: Any = field(metadata={"static": True})

    @classmethod
    def of(cls, setting: Any, *names: str) -> "Traced":
        numbers = {name: getattr(setting, name) for name in names}
        return cls(numbers, _with_fields(setting, dict.fromkeys(names)))

    def value(self) -> Any:
        return _with_fields(self.form, self.numbers)


def _with_fields(setting: Any, fields: dict[str, Any]) -> Any:
    """Like `dataclasses.replace`, without the checks, which cannot read traced numbers."""
    changed = copy.copy(setting)
    checks.settle(changed, **fields)
    return changed
