"""A private folder of compiled programs, which load without tracing.

A stale program would be a wrong answer, so an entry is named by all that went into it. Any trouble
with the folder costs a compilation and nothing else.
"""

import hashlib
import itertools
import os
import pickle
import platform
import re
import sys
import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import optax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from jaxnn.runtime.atomic import write_atomically
from jaxnn.runtime.devices import usable_cores

MOST_BYTES = 256 << 20
_PACKAGE, _IMPORTED = Path(__file__).parent.parent, time.time()


def folder() -> Path | None:
    """`JAXNN_CACHE` moves it, or turns it "off"."""
    chosen = os.environ.get("JAXNN_CACHE", "")
    if chosen.lower() == "off":
        return None
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    path = Path(os.path.expanduser(chosen or f"{caches}/jaxnn"), "programs")
    return None if path.parts[0].startswith("~") else path  # There is no home folder.


@dataclass(frozen=True)
class Entry:
    """Its file is a SHA-256 digest of its name and its content, and then that content."""

    path: Path
    device: jax.Device

    @classmethod
    def of(cls, key: Hashable, device: jax.Device) -> Entry | None:
        if (place := folder()) is None or not _code_digest(_PACKAGE):
            return None
        text = repr((key, _surroundings(device)))
        return cls(place / f"{hashlib.sha256(text.encode()).hexdigest()}.program", device)

    def load(self) -> jax.stages.Compiled | None:
        with suppress(Exception), self.path.open("rb") as file:
            digest, content = file.read(32), file.read()
            # Loading runs what the file holds, so nobody else may have written it.
            if not _is_private(os.fstat(file.fileno())) or digest != self._digest(content):
                return None
            if b"lapack_" in content:  # JAX sets LAPACK up only as it lowers, and else may crash.
                jax.jit(jnp.linalg.cholesky).lower(np.ones((1, 1), np.float32))
            code, takes, gives = pickle.loads(content)
            program = deserialize_and_load(code, takes, gives, self.device.client, [self.device])
            with suppress(OSError):
                # The least recently used go first. The file system's own clock is too coarse.
                os.utime(self.path, ns=(now := time.time_ns(), now))
            return program
        return None

    def save(self, program: jax.stages.Compiled) -> None:
        with suppress(Exception):
            content = pickle.dumps(serialize(program))
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(self.path, self._digest(content) + content, mode=0o600)
            _trim(self.path.parent)

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + content).digest()


def _surroundings(device: jax.Device) -> dict[str, object]:
    """All that shapes a program beyond its key."""
    return {
        "code": _code_digest(_PACKAGE),
        "versions": [sys.version, *(each.__version__ for each in (jax, jaxlib, optax, np))],
        "device": (device.id, device.device_kind, device.client.platform_version, usable_cores()),
        "processor": _processor(),
        "settings": sorted(jax.config.values.items()),
        "flags": [os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")],
    }


@cache
def _code_digest(package: Path) -> str:
    """Empty if the source cannot be read, or has changed since it was imported."""
    digest, paths = hashlib.sha256(), sorted(package.rglob("*.py"))
    with suppress(OSError):
        for path in paths:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        if paths and all(path.stat().st_ctime <= _IMPORTED for path in paths):
            return digest.hexdigest()
    return ""


@cache
def _processor() -> tuple[object, ...]:
    """XLA compiles for every instruction that it has."""
    with suppress(OSError), open("/proc/cpuinfo") as file:
        first = itertools.takewhile(str.strip, file)
        return tuple(
            line for line in first if line.startswith(("flags", "Features", "model", "CPU "))
        )
    return platform.node(), platform.machine(), platform.processor()


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "getuid"):  # Windows keeps a user's folders private by other means.
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _trim(place: Path) -> None:
    """Drafts that a killed process left count too."""
    found = [
        (path.stat(), path) for path in place.iterdir() if re.search(r"[0-9a-f]{63}", path.name)
    ]
    total = 0
    for status, path in sorted(found, key=lambda each: -each[0].st_mtime):
        if (total := total + status.st_size) > MOST_BYTES:
            path.unlink(missing_ok=True)
