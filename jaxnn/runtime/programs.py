"""Compiled programs. A process keeps the latest few, and `store` keeps them between processes."""

import threading
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import jax

from jaxnn.runtime import store
from jaxnn.runtime.devices import default_device
from jaxnn.runtime.precision import precision

MOST_KEPT = 64
"""Each takes some 9 MB, and 170 of the 65,530 memory maps that Linux allows."""

_ON_PROCESSOR = {
    "xla_cpu_prefer_vector_width": 512,  # Where there are such vectors. The default is half.
    # By default XLA's library takes sums too, which it is slow at along a few classes.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}

type Source = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function, and arguments of the shapes that it is to take."""


class Program(NamedTuple):
    run: Callable[..., Any]
    arguments: tuple[Any, ...]  # Their shapes and types.


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)  # Threads compile once in all.
    program: Program | None = None


def program(key: Hashable, source: Callable[[], Source], dtype: str, *, stock: bool) -> Program:
    """What `source` compiles to, under `precision(dtype)`. It is called only if need be.

    `key` must cover all that shapes the program, in its `repr` too. Only `stock` programs, which
    hold none of the user's code, are stored.
    """
    if jax.config.jax_disable_jit:
        return Program(*source())
    slot = _slot(key, dtype, device := default_device())
    with slot.lock:
        if slot.program is None:
            with precision(dtype):
                entry = store.Entry.of(key, device) if stock else None
                compiled = (entry and entry.load()) or _compiled(*source(), entry)
            slot.program = Program(compiled, compiled.args_info[0])
        return slot.program


def forget_programs() -> None:
    _slot.cache_clear()


@lru_cache(maxsize=MOST_KEPT)
def _slot(key: Hashable, dtype: str, device: jax.Device) -> _Slot:
    return _Slot()


def _compiled(
    function: Any, arguments: tuple[Any, ...], entry: store.Entry | None
) -> jax.stages.Compiled:
    if entry:  # A new name misses JAX's own cache, whose programs would be stored in part.
        function.__name__ += f"_{uuid.uuid4().hex}"
    lowered = jax.jit(function).lower(*arguments)
    try:
        compiled = lowered.compile(_options())
    except jax.errors.JaxRuntimeError:  # A later XLA may lack an option. Other errors recur.
        compiled = lowered.compile()
    if entry:
        entry.save(compiled)
    return compiled


def _options() -> dict[str, Any]:
    if default_device().platform != "cpu":
        return {}
    if jax.config.values["jax_disable_most_optimizations"]:
        return _ON_PROCESSOR
    # LLVM's first level compiles a tenth sooner than XLA's default, to code that is as fast.
    return _ON_PROCESSOR | {"xla_backend_optimization_level": 1}
