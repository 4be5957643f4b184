"""Splits a cost, optimizer or rule into its form, which shapes the program, and its numbers."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax

from jaxnn import require
from jaxnn.runtime.meaning import Keyed


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Setting:
    """A pytree whose leaves are the numbers. Settings that differ only in those share a program.

    The form of a user's code has no key, since equality says nothing of what it computes.
    `Spec.meaning` stands for it.
    """

    numbers: dict[str, Any]  # Or further settings, such as a schedule.
    form: Keyed = field(metadata={"static": True})  # Makes the value from the numbers.

    @classmethod
    def of(cls, value: object, numbers: dict[str, Any], stock: bool) -> Setting:
        """For an object whose attributes the `numbers` are."""
        blank = require.with_fields(value, **dict.fromkeys(numbers))
        return cls(numbers, Keyed(partial(require.with_fields, blank), blank if stock else None))

    def value(self) -> Any:
        return self.form.value(
            **{k: v.value() if isinstance(v, Setting) else v for k, v in self.numbers.items()}
        )
