"""A checksum of the rows, by which a resumed fit knows whether they are the same."""

import zlib
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from jaxnn.data import Data, require_finite
from jaxnn.runtime.memory import for_each_chunk
from jaxnn.sparse import is_sparse

_FEW_VALUES = 8192


def fingerprint(rows: Data | None, start: int = 0) -> int:
    """Any changed value changes it, barring a rare chance. `start` is that of earlier rows.

    It also refuses an `x` that is not finite, since a second pass would take as long again.
    """
    if rows is None:
        return start
    checksum = start
    for field in jax.tree.leaves(rows):
        if is_sparse(field):
            require_finite("x", field)
            for part, kind in (
                (field.indptr, np.int64),
                (field.indices, np.int32),
                (field.data, float),
            ):
                checksum = zlib.crc32(np.ascontiguousarray(part, kind).data, checksum)
            continue
        checksum = zlib.crc32(_condensed(field, field is rows.x), checksum + len(field))
    return checksum


def of_table(x: Any, y: np.ndarray) -> int:
    """The start for that of the other fields."""
    return fingerprint(Data(x, y))


def _condensed(field: np.ndarray, is_x: bool) -> Any:
    """The values' bits or, five times sooner than a CRC could read them, sums of those.

    Sums of integers are exact on any machine. They wrap round, so two changes of sign would cancel
    in one, and the signs go beside them.
    """
    kind = np.float32 if field.dtype == np.float32 else np.float64
    if field.size <= _FEW_VALUES or field.size == len(field):
        if is_x:
            require_finite("x", field)
        return np.ascontiguousarray(field, kind).data
    words = np.dtype(f"u{np.dtype(kind).itemsize}")
    sums, signs = np.empty(len(field), words), {}
    factors = _factors(field.shape[1], words)

    def fill(rows: slice) -> None:
        require_finite("x", field[rows], rows.start)
        chunk: Any = field[rows].astype(kind, copy=False)
        np.einsum("ij,j->i", chunk.view(words), factors, out=sums[rows])
        signs[rows.start] = np.packbits(chunk < 0)

    for_each_chunk(fill, field)
    return np.concatenate([sums.view(np.uint8), *(signs[start] for start in sorted(signs))]).data


@lru_cache(maxsize=16)
def _factors(count: int, words: np.dtype) -> np.ndarray:
    """Odd, so that no change in one value is lost. NumPy keeps this stream for good."""
    return np.random.PCG64(0).random_raw(count).astype(words) | 1
