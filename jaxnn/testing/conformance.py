"""Checks that a model or a cost behaves as the compiled loop assumes."""

from typing import Any

import jax
import numpy as np

from jaxnn.costs import Cost, CostLike
from jaxnn.models import Model
from jaxnn.models.sizes import type_in
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Batch, Scalar
from jaxnn.testing.differences import assert_close
from jaxnn.testing.subjects import Sampler, is_model, passed


def check_conformance(subject: Model | CostLike, **sampling: Any) -> None:
    """Check that results survive `jit` and `vmap`, keep their dtype, and treat rows apart.

    `sampling` is as for `verify_cost`.

    >>> from jaxnn import testing
    >>> class Centred(jn.LinearRegression):
    ...     def logits(self, params, x):
    ...         return super().logits(params, x - x.mean(axis=0, keepdims=True))
    >>> testing.check_conformance(Centred())  # A row's output depends on the other rows.
    Traceback (most recent call last):
    AssertionError: Centred, all rows against one by one: ...
    """
    __tracebackhide__ = True
    sampler = Sampler(subject, **sampling)
    with precision("float64"):
        members, data = [sampler.params(), sampler.params()], sampler.data()
        params, plain = members[0], [sampler.evaluate(own, data) for own in members]

        for dtype in (np.float32, np.float64):
            narrowed = jax.tree.map(
                lambda leaf, to=dtype: leaf.astype(type_in(to, leaf)), (params, data)
            )
            if (got := sampler.evaluate(*narrowed).dtype) != dtype:
                finding = f"dtype: {dtype.__name__} went in, {got} came out"
                raise AssertionError(sampler.label(finding))

        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
        try:
            compiled = jax.jit(sampler.evaluate)(params, data)
            mapped = jax.vmap(sampler.evaluate, (0, None))(stacked, data)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise AssertionError(sampler.label("cannot be traced by jit and vmap")) from error
        assert_close(compiled, plain[0], what=sampler.label("under jit"))
        assert_close(mapped, np.stack(plain), what=sampler.label("under vmap"))

        def alone(rows: list[int] | slice) -> Batch | Scalar:
            value, count = sampler.evaluate(params, data.take(rows)), len(data.x[rows])
            return value - subject.penalty(params, count) if isinstance(subject, Cost) else value

        rows = [alone([row]) for row in range(len(data.x))]
        together = np.concatenate(rows) if is_model(subject) else np.mean(rows)
        what = sampler.label("all rows against one by one")
        assert_close(alone(slice(None)), together, what=what)
    passed("conformance", subject)
