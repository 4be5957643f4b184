"""Host work on a large table: in pieces that stay in the cache, on every core."""

import ctypes
import math
import platform
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxnn.runtime.blas import one_blas_thread
from jaxnn.runtime.devices import usable_cores
from jaxnn.shapes import Matrix

_CHUNK_VALUES = 1 << 17
_THREADED_VALUES = 1 << 21  # Below this, starting threads costs more than they save.
_PARTS = 8
_ALIGNMENT = 64  # XLA's CPU backend uses an array in place if it starts on such a boundary.


def row_chunks(table: Matrix, size: int | None = None) -> list[slice]:
    size = size or max(_CHUNK_VALUES // max(table.shape[1], 1), 1)
    return [slice(start, start + size) for start in range(0, len(table), size)]


def for_each_chunk(work: Callable[[slice], None], table: Matrix, size: int | None = None) -> None:
    """Call `work` with each chunk's rows. It must set any thread-local state that it needs."""
    _in_parts(lambda chunks: list(map(work, chunks)), table, size)


def summed(work: Callable[[slice], Any], table: Matrix, size: int | None = None) -> Any:
    """Likewise, and add up the arrays that it gives, in an order that no count of cores changes."""
    return sum(_in_parts(lambda chunks: sum(map(work, chunks)), table, size))


def _in_parts(work: Callable[[list[slice]], Any], table: Matrix, size: int | None) -> list[Any]:
    chunks = row_chunks(table, size)
    if table.size <= _THREADED_VALUES or len(chunks) == 1:
        with one_blas_thread(len(table)):  # It would wake its threads even for one long column.
            return [work(chunks)]
    ends = sorted({part * len(chunks) // _PARTS for part in range(_PARTS + 1)})
    with one_blas_thread(), ThreadPoolExecutor(min(usable_cores(), _PARTS)) as pool:
        return list(pool.map(lambda start, end: work(chunks[start:end]), ends, ends[1:]))


def identity_of(value: object) -> Hashable:
    """Like `id`, but the same for two views of the same memory."""
    if not isinstance(value, np.ndarray):
        return id(value)
    return value.__array_interface__["data"], value.shape, value.strides, value.dtype


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Memory that XLA takes over as it is. Its own copy is five times slower than NumPy's."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % _ALIGNMENT)


def release_freed() -> None:
    """glibc keeps what each thread has freed: some 200 MB from a compilation, and more from the
    scratch memory of XLA's matrix products, which grows over a long run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def padded(array: np.ndarray, *shape: int) -> np.ndarray:
    """`array` in the corner of zeros of `shape`."""
    whole = np.zeros(shape, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole
