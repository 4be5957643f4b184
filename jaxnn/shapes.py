"""Array types that say their shapes."""

from typing import Annotated

import jax
import numpy as np

# On the host.
type Matrix = Annotated[np.ndarray, "(rows, columns)"]
type PerRow = Annotated[np.ndarray, "(rows,)"]
type PerColumn = Annotated[np.ndarray, "(columns,)"]
type PerMember = Annotated[np.ndarray, "(members,)"]
type RowNumbers = Annotated[np.ndarray, "(picked,), whole"]

# While tracing, for one member.
type Scalar = Annotated[jax.Array, "()"]
type Batch = Annotated[jax.Array, "(rows, columns)"]

# Made on the host, and then traced.
type Number = Annotated[jax.Array | float, "()"]
type Count = Annotated[jax.Array | np.int32 | int, "()"]
type Array = jax.Array | np.ndarray
