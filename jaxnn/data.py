"""Rows to learn from, and what is required of them once before anything is compiled."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxnn import require
from jaxnn.shapes import Matrix, PerRow
from jaxnn.sparse import SparseRows, as_csr, dense, is_sparse


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Data:
    """The rows to learn from: inputs `x` and targets `y`, as arrays, lists or DataFrames.

    It is a pytree, a nest of arrays that passes through JAX's `jit`, `grad` and `vmap`.

    Attributes:
        x: Inputs: `(rows, inputs)`, `(rows,)` for one input, or `(rows, ...)` such as images.
            It may be one of SciPy's sparse arrays.
        y: Targets, `(rows, outputs)` or `(rows,)`. Class labels count from 0.
        h: The modulator of a modulated network: `(rows,)`, or one value for all rows.
        weight: Row weights, `(rows,)`. A weight of 2 counts the row twice.

    >>> data = jn.Data(x=[[0, 1], [2, 3], [4, 5]], y=[10, 20, 30])
    >>> data.take([0, 2]).y
    array([10, 30])
    """

    x: Any
    y: Any
    h: Any = None
    weight: Any = None

    def take(self, rows: Any) -> Data:
        """The rows that an index array, a mask or a slice picks."""
        fields = (self.x, self.y, self.h, self.weight)
        return Data(*(f if np.ndim(f) == 0 else _indexable(f)[rows] for f in fields))


def _indexable(field: Any) -> Any:
    return as_csr(field) if is_sparse(field) else np.asarray(field)


def count_rows(x: Any) -> int:
    return x.shape[0] if is_sparse(x) else len(x)


def picked(data: Data, rows: Any) -> Data:
    """`Data.take` while tracing, for a slice or an array of row numbers."""

    def of(field: Any) -> Any:
        if isinstance(rows, slice) or isinstance(field, SparseRows):
            return field[rows]
        return field.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return jax.tree.map(of, data, is_leaf=lambda node: isinstance(node, SparseRows))


def as_columns(array: Any) -> Any:
    """`(rows,)` as `(rows, 1)`, so that flat and column vectors never broadcast to a square."""
    return array[:, None] if array.ndim == 1 else array


def column_names(x: Any) -> tuple[str, ...] | None:
    """A DataFrame's column names, or None for a plain array."""
    names = x.column_names if _is_arrow(x) else getattr(x, "columns", None)
    return None if names is None else tuple(map(str, names))


def _is_arrow(x: Any) -> bool:
    """Whose `columns` are its values. Ask the type, as a DataFrame may have any attribute."""
    return hasattr(type(x), "column_names")


def in_column_order(x: Any, names: tuple[str, ...] | None, name: str = "x") -> Any:
    """A DataFrame with its columns matched to `names`. Plain arrays go by position."""
    given = column_names(x)
    if names is None or given is None or given == names:
        return x
    if sorted(given) != sorted(names) or len(set(names)) < len(names):
        raise ValueError(f"{name} must have the columns {list(names)}, got {list(given)}")
    places = [given.index(column) for column in names]
    return x.select(places) if _is_arrow(x) else x[[x.columns[at] for at in places]]


def names_in(data: Data) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """The column names of x, and those of y if it has more than one to mix up."""
    targets = column_names(data.y)
    return column_names(data.x), targets if targets and len(targets) > 1 else None


def matched(data: Data, inputs: Any, targets: Any, *, name: str = "") -> Data:
    """`data` with its columns in the order that `names_in` gave for other rows."""
    x = in_column_order(data.x, inputs, f"{name} x".strip())
    return Data(x, in_column_order(data.y, targets, f"{name} y".strip()), data.h, data.weight)


def is_number_list(node: object) -> bool:
    """Whether a list stands for an array, where a pytree would see separate leaves."""
    return isinstance(node, list) and all(
        np.isscalar(each) or is_number_list(each) for each in node
    )


def as_numbers(name: str, values: Any) -> np.ndarray:
    """`values` as a real NumPy array, without a copy where it already is one."""
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and hasattr(values, "isna"):  # pandas's own kind of gap.
            array = np.where(values.isna(), np.nan, array)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got values of type {array.dtype}")
    return array


def require_finite(name: str, array: np.ndarray, first_row: int = 0) -> None:
    if array.dtype.kind != "f":
        return
    if is_sparse(array):
        if not np.isfinite(array.data).all():
            entries = array.tocoo()  # type: ignore[attr-defined]
            row = int(entries.row[np.isfinite(entries.data).argmin()])
            require_finite(name, dense(array[[row]]), first_row + row)
        return
    # One pass and no temporary array. Overflow only leads to the exact test below.
    if array.size > 1 << 20 and np.isfinite(np.einsum(array, list(range(array.ndim)), [])):
        return
    finite = np.isfinite(array)
    if not finite.all():
        at = np.unravel_index(finite.argmin(), array.shape)
        place = f"row {first_row + at[0]}" + "".join(f", column {column}" for column in at[1:])
        value = "NaN" if np.isnan(array[at]) else array[at]
        raise ValueError(f"{name} must be finite, got {value} at {place}")


def as_table(name: str, values: ArrayLike | None, finite: bool = True) -> Matrix:
    """A `(rows, columns)` array, checked to be `finite` unless the caller sees to that."""
    if values is None:
        raise ValueError(f"{name} must be an array of numbers, got None")
    array = as_numbers(name, values)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have shape (rows,) or (rows, columns), got shape {array.shape}"
        )
    array = as_columns(array)
    if finite:
        require_finite(name, array)
    return array


def as_inputs(name: str, values: ArrayLike | None) -> np.ndarray:
    """A `(rows, ...)` array of two axes or more. The caller sees that it is finite."""
    if values is None:
        raise ValueError(f"{name} must be an array of numbers, got None")
    if is_sparse(values):
        as_numbers(name, (table := as_csr(values)).data)
        return table
    array = as_numbers(name, values)
    return array if array.ndim > 1 else as_table(name, array, finite=False)


def flattened(x: np.ndarray) -> Matrix:
    """The host works on a table of the values in each row, whatever shape the model sees."""
    return x if x.ndim == 2 else x.reshape(len(x), math.prod(x.shape[1:]))


def holds_exactly(dtype: DTypeLike, values: np.ndarray) -> bool:
    """Whether all `values` are whole numbers, in the range where `dtype` has every one."""
    if np.dtype(dtype).kind == "f":
        high = 2 ** (np.finfo(dtype).nmant + 1)
        low = -high
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    is_whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    return bool(
        is_whole and low <= values.min(initial=0).item() <= values.max(initial=0).item() <= high
    )


def as_per_row(name: str, values: ArrayLike | None, rows: int) -> PerRow | None:
    """A finite `(rows,)` array, from a flat array, a column, or one value for all rows."""
    if values is None:
        return None
    array = as_numbers(name, values).astype(np.float64, copy=False)
    if array.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(
            f"{name} must be one value, or one for each of the {rows} rows of x, "
            f"got shape {array.shape}"
        )
    array = np.full(rows, array) if array.ndim == 0 else array if array.ndim == 1 else array[:, 0]
    require_finite(name, array)
    return array


def as_arrays(data: Data, name: str = "", finite_x: bool = True) -> Data:
    """`data` as finite NumPy arrays: `x` and `y` with two axes, `h` and `weight` with one.

    An `x` of more axes keeps them. Without `finite_x`, the caller sees to that as it reads `x`.
    """
    require.instance(name or "data", data, Data)
    of = f"{name} " if name else ""
    x = as_inputs(f"{of}x", data.x)
    if finite_x:
        require_finite(f"{of}x", flattened(x))
    y = as_table(f"{of}y", data.y)
    if len(x) == 0:
        raise ValueError(f"{of}x has no rows: its shape is {x.shape}")
    if len(y) != len(x):
        raise ValueError(f"{of}x has {len(x)} rows but {of}y has {len(y)}")
    if y.shape[1] == 0:
        raise ValueError(f"{of}y has no columns: its shape is {y.shape}")
    weight = None if data.weight is None else as_weights(f"{of}weight", data.weight, len(x))
    return Data(x, y, as_per_row(f"{of}h", data.h, len(x)), weight)


def as_weights(name: str, values: Any, rows: int) -> PerRow:
    weight: Any = as_per_row(name, values, rows)
    if weight.min() < 0:
        raise ValueError(f"{name} must be at least 0, got {weight.min()} at row {weight.argmin()}")
    if not weight.any():
        raise ValueError(f"{name} is zero for every row")
    return weight
