"""Host work on a large table: in pieces that stay in the cache, on every core."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import DTypeLike

from jaxnn.runtime.devices import usable_cores
from jaxnn.shapes import Matrix

_CHUNK_VALUES = 1 << 17
_THREADED_VALUES = 1 << 21  # Below this, starting threads costs more than they save.
_ALIGNMENT = 64  # XLA's CPU backend uses an array in place if it starts on such a boundary.


def row_chunks(table: Matrix, size: int | None = None) -> list[slice]:
    size = size or max(_CHUNK_VALUES // max(table.shape[1], 1), 1)
    return [slice(start, start + size) for start in range(0, len(table), size)]


def for_each_chunk(work: Callable[[slice], None], table: Matrix, size: int | None = None) -> None:
    """Call `work` with each chunk's rows. It must set any thread-local state that it needs."""
    chunks = row_chunks(table, size)
    if table.size <= _THREADED_VALUES:
        return _each(work, chunks)
    threads = min(usable_cores(), len(chunks), 8)
    ends = [thread * len(chunks) // threads for thread in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda start, end: _each(work, chunks[start:end]), ends, ends[1:]))


def _each(work: Callable[[slice], None], chunks: list[slice]) -> None:
    for rows in chunks:
        work(rows)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Memory that XLA takes over as it is. Its own copy is five times slower than NumPy's."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % _ALIGNMENT)


def padded(array: np.ndarray, *shape: int) -> np.ndarray:
    """`array` in the corner of zeros of `shape`."""
    whole = np.zeros(shape, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole
