"""When to check and when to stop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxnn import require
from jaxnn.shapes import Count, Scalar

MAX_STEPS = require.INT32_MAX // 2
LONE_HISTORY = 2048
"""The checks that a lone fit's history records before it thins out."""


class Clock(NamedTuple):
    """The step counts that all members of a block share."""

    total: Count  # Where the run ends.
    interval: Count  # Steps from one check to the next.
    origin: Count  # The step at which epochs start counting.
    dense: Count  # How many checks the history records before it starts to thin out.
    step: Count = 0  # Steps done.
    last_check: Count = -1  # Its step, or -1 before the first.
    until: Count = 0  # Where this stretch ends.

    def checks_by(self, step: Count) -> Scalar:
        return quotient(step - self.origin, self.interval)[0]

    def is_logged(self, step: Count) -> Scalar:
        return self.checks_by(step) & (self._spacing(step) - 1) == 0

    def steps_to_check(self, step: Count, every_check: bool) -> Scalar:
        checks, past = quotient(step - self.origin, self.interval)
        if every_check:
            return self.interval - past
        spacing = self._spacing(step)
        return (spacing - (checks & (spacing - 1))) * self.interval - past

    def _spacing(self, step: Count) -> Scalar:
        """Every check is logged up to `dense`; then the gap doubles as the count does.

        So the history grows with the logarithm of the steps, and is the same however the run is
        cut into stretches or resumed.
        """
        return jnp.int32(1) << (32 - jax.lax.clz(quotient(self.checks_by(step), self.dense)[0]))


def quotient(count: Count, divisor: Count) -> tuple[Scalar, Scalar]:
    """`divmod` for counts. JAX's own allows for signs, in kernels that take time to compile."""
    count, divisor = jnp.asarray(count, jnp.int32), jnp.asarray(divisor, jnp.int32)
    return jax.lax.div(count, divisor), jax.lax.rem(count, divisor)
