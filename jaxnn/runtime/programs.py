"""Compiled programs. A process keeps the latest few, and `store` keeps them between processes."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache

import jax

from jaxnn.runtime import store
from jaxnn.runtime.devices import default_device
from jaxnn.runtime.precision import precision

MOST_KEPT = 64
"""Each takes some 9 MB, and 170 of the 65,530 memory maps that Linux allows."""


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)  # Threads compile once in all.
    program: jax.stages.Compiled | None = None


@lru_cache(maxsize=MOST_KEPT)
def _slot(key: Hashable, dtype: str, device: jax.Device) -> _Slot:
    return _Slot()


def program(
    key: Hashable, lower: Callable[[], jax.stages.Lowered], dtype: str, *, stock: bool
) -> jax.stages.Compiled:
    """What `lower` compiles to, under `precision(dtype)`.

    `key` must cover all that shapes it, in its `repr` too. Only `stock` programs, which hold none
    of the user's code, are stored.
    """
    slot = _slot(key, dtype, device := default_device())
    with slot.lock:
        if slot.program is None:
            with precision(dtype):
                slot.program = _loaded_or_compiled(
                    store.Entry.of(key, device) if stock else None, lower
                )
        return slot.program


def _loaded_or_compiled(
    entry: store.Entry | None, lower: Callable[[], jax.stages.Lowered]
) -> jax.stages.Compiled:
    if entry and (loaded := entry.load()):
        return loaded
    compiled = lower().compile()
    if entry:
        entry.save(compiled)
    return compiled


def forget_programs() -> None:
    _slot.cache_clear()
