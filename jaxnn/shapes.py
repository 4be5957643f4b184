"""Array types that say their shapes."""

from typing import Annotated, TypeAlias

import jax
import numpy as np

# On the host.
Matrix: TypeAlias = Annotated[np.ndarray, "(rows, columns)"]
PerRow: TypeAlias = Annotated[np.ndarray, "(rows,)"]
PerColumn: TypeAlias = Annotated[np.ndarray, "(columns,)"]
PerMember: TypeAlias = Annotated[np.ndarray, "(members,)"]
RowNumbers: TypeAlias = Annotated[np.ndarray, "(picked,), whole"]

# While tracing, for one member.
Scalar: TypeAlias = Annotated[jax.Array, "()"]
Batch: TypeAlias = Annotated[jax.Array, "(rows, columns)"]

# Made on the host, and then traced.
Number: TypeAlias = Annotated[jax.Array | float, "()"]
Count: TypeAlias = Annotated[jax.Array | np.int32 | int, "()"]
Array: TypeAlias = jax.Array | np.ndarray
