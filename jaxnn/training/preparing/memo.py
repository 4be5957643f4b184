"""What the problems of one call have in common is worked out once."""

from collections.abc import Callable, Hashable
from typing import Any

from jaxnn.runtime.memory import identity_of


class Memo(dict[Hashable, Any]):
    def once[Result](self, function: Callable[..., Result], *tables: Any) -> Result:
        """`function(*tables)`, unless it has been called on the very same ones."""
        if (key := (function, *map(identity_of, tables))) not in self:
            self[key] = function(*tables), tables  # Holding them keeps their addresses their own.
        return self[key][0]
