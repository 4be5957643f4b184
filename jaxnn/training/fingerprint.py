"""A checksum of the rows, by which a resumed fit knows whether they are the same."""

import zlib
from functools import lru_cache

import jax
import numpy as np

from jaxnn.data import Data, as_columns
from jaxnn.training.chunks import for_each_chunk


def fingerprint(*tables: Data | None) -> int:
    """Any changed value changes it, barring a rare chance."""
    checksum = sampled_fingerprint(*tables)
    for field in jax.tree.leaves(tables):
        checksum = zlib.crc32(_row_hashes(as_columns(field)).data, checksum)
    return checksum


def sampled_fingerprint(*tables: Data | None) -> int:
    """Of the shapes and of 64 rows."""
    checksum = 0
    for field in jax.tree.leaves(tables):
        sample = field[:: max(len(field) // 64, 1)].astype(np.float64)
        checksum = zlib.crc32(sample.tobytes(), checksum + len(field))
    return checksum


def _row_hashes(table: np.ndarray) -> np.ndarray:
    """A weighted sum of each row's bits: exact on any machine, and faster than a CRC."""
    kind = np.float32 if table.dtype == np.float32 else np.float64
    words = np.dtype(f"u{np.dtype(kind).itemsize}")
    hashes, factors = np.empty(len(table), words), _factors(table.shape[1], words)

    def fill(rows: slice) -> None:
        bits = table[rows].astype(kind, copy=False).view(words)
        # A sum that wraps round carries only upwards, so two changes of sign would cancel.
        mixed = bits >> (4 * words.itemsize)
        np.einsum("ij,j->i", np.bitwise_xor(mixed, bits, out=mixed), factors, out=hashes[rows])

    for_each_chunk(fill, table)
    return hashes


@lru_cache(maxsize=16)
def _factors(count: int, words: np.dtype) -> np.ndarray:
    """Odd, so that no change in one value is lost. NumPy keeps this stream for good."""
    return np.random.PCG64(0).random_raw(count).astype(words) | 1
