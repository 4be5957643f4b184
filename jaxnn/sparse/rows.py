"""Sparse rows in a form that XLA multiplies quickly."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.shapes import Array

_IN_BOUNDS: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    """A matrix, less a `shift` from each row. Each row's entries fill some chunks of one length.

    XLA gathers and sums a chunk as a vector, which is three times as fast as entry by entry.
    """

    values: Array  # `(chunks, length)`, padded with zeros.
    columns: Array
    rows: Array  # `(chunks,)`: whose each chunk is.
    starts: Array  # `(rows + 1,)`: each row's first chunk.
    shift: Array  # `(columns,)`. Taking it from the entries would fill the matrix.
    longest: int = field(metadata={"static": True})  # At least the chunks of any row.

    @classmethod
    def of(cls, table: Any, shift: np.ndarray | None = None, dtype: Any = float) -> SparseRows:
        """From SciPy's compressed rows."""
        counts = np.diff(table.indptr)
        length = 1 << min(int(counts.mean() / 3 + 1).bit_length() - 1, 4)
        chunks = -(-counts // length)
        starts = np.append(0, np.cumsum(chunks)).astype(np.int32)
        step = 1 << max(int(starts[-1]).bit_length() - 5, 0)  # So that like tables share a program.
        rows = np.full(-(-max(starts[-1], 1) // step) * step, len(counts) - 1, np.int32)
        rows[: starts[-1]] = np.repeat(np.arange(len(counts), dtype=np.int32), chunks)
        places = np.arange(table.nnz) + np.repeat(
            starts[:-1] * np.int64(length) - table.indptr[:-1], counts
        )
        values, columns = (np.zeros((len(rows), length), kind) for kind in (dtype, np.int32))
        values.ravel()[places], columns.ravel()[places] = table.data, table.indices
        shift = np.zeros(table.shape[1]) if shift is None else shift
        return cls(
            values, columns, rows, starts, shift.astype(dtype), 1 << int(chunks.max()).bit_length()
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.shift)

    @property
    def size(self) -> int:
        return self.values.size

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Any) -> SparseRows:
        """The rows that a slice or an array picks, each in as many chunks as the longest has."""
        starts = jnp.asarray(self.starts)
        first, ends = starts[:-1][rows][:, None], starts[1:][rows][:, None]
        chunks = first + jnp.arange(self.longest, dtype=jnp.int32)[None]
        is_own, chunks = (
            (chunks < ends).reshape(-1, 1),
            jnp.minimum(chunks.ravel(), len(self.rows) - 1),
        )
        numbers = jnp.arange(len(first) + 1, dtype=jnp.int32)
        return replace(
            self,
            values=jnp.where(is_own, jnp.asarray(self.values)[chunks], 0),
            columns=jnp.asarray(self.columns)[chunks],
            rows=jnp.repeat(numbers[:-1], self.longest),
            starts=numbers * self.longest,
        )

    def __sub__(self, row: Array) -> SparseRows:
        return replace(self, shift=self.shift + row.ravel())

    def __matmul__(self, matrix: Array) -> jax.Array:
        """`(rows, outputs)`, for a `matrix` `(columns, outputs)`."""
        own = jnp.asarray(matrix[:, 0] if matrix.shape[1] == 1 else matrix)
        values = self.values if own.ndim == 1 else self.values[..., None]
        sums = (values * own.at[self.columns].get(**_IN_BOUNDS)).sum(axis=1)
        whole = jnp.zeros((len(self), *own.shape[1:]), sums.dtype)
        whole = whole.at[self.rows].add(sums, indices_are_sorted=True, **_IN_BOUNDS)
        return (whole - (self.shift @ own)[None]).reshape(len(self), -1)
