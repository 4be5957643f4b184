"""Sparse rows: SciPy's on the host, and `SparseRows` in the loop."""

from typing import Any

import numpy as np

from jaxnn.sparse.rows import SparseRows

MAX_DENSE_VALUES = 500_000_000
__all__ = ["SparseRows", "as_csr", "dense", "is_sparse"]


def is_sparse(x: object) -> bool:
    """Whether it is SciPy's. Ask the type, as a DataFrame may have any attribute."""
    return hasattr(type(x), "tocsr")


def as_csr(x: Any) -> Any:
    """`(rows, columns)`, with each entry once and in order."""
    from jaxnn.sparse.csr import Csr  # Late: SciPy's sparse arrays are slow to import.

    table = Csr(x if x.ndim == 2 else x.reshape(-1, 1))
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    return table


def dense(x: Any, name: str = "x") -> np.ndarray:
    if not is_sparse(x):
        return x
    if x.shape[0] * x.shape[1] > MAX_DENSE_VALUES:
        raise ValueError(
            f"{name} is sparse with shape {x.shape}, and must be dense for this; the limit is "
            f"{MAX_DENSE_VALUES:,} values"
        )
    return x.toarray()
