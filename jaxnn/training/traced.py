"""Splits a setting into its form, which shapes the program, and its numbers, which do not."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import jax

from jaxnn import require
from jaxnn.runtime.meaning import Keyed


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Traced:
    """A frozen dataclass as a pytree whose leaves are some of its fields.

    Two settings that differ only in those fields share one compiled program.
    """

    numbers: dict[str, Any]
    form: Keyed = field(metadata={"static": True})

    @classmethod
    def of(cls, setting: Any, numbers: dict[str, Any], meaning: Hashable = None) -> "Traced":
        """`meaning` stands for a setting that cannot be trusted to compare equal only to itself."""
        form = require.with_fields(setting, **dict.fromkeys(numbers))
        return cls(numbers, Keyed(form, meaning or form))

    def value(self) -> Any:
        return require.with_fields(self.form.value, **self.numbers)
