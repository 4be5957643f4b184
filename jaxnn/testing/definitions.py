"""Checks of values: against worked cases, and against an independent definition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.costs import Cost, CostLike
from jaxnn.data import Data, as_columns, is_number_list
from jaxnn.models import MLP, Layer, Model, Params, outputs_of, weights_of
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Batch, Matrix, Scalar
from jaxnn.testing.differences import assert_close
from jaxnn.testing.subjects import POINTS, Sampler, default_output, is_model, passed


@dataclass(frozen=True, kw_only=True)
class Case:
    """A worked example for `check_table`: the `expected` outputs of a model, or value of a cost.

    A model's case gives `params`, `x` and any `h`. A cost's adds `model`, `y` and any `weight`.
    A cost's case may leave out `model` and `params`. Then `x` stands for the model's outputs,
    or for its logits if `output` is not "linear", and nothing is penalised.

    >>> from jaxnn import testing
    >>> case = testing.Case(x=[5], y=[2], expected=4.5)  # (5 - 2)² / 2
    >>> testing.check_table(jn.SquaredError(), [case])
    >>> testing.check_table(jn.Huber(), [case])
    Traceback (most recent call last):
    AssertionError: Huber, case 0: the value is 2.5, expected 4.5 (off by 2)
    """

    expected: ArrayLike
    x: ArrayLike
    y: ArrayLike | None = None
    h: ArrayLike | None = None
    weight: ArrayLike | None = None
    params: Params = None
    model: Model | None = None
    output: str | None = None


def check_table(
    subject: Model | CostLike, cases: Sequence[Case], *, rtol: float = 1e-9, atol: float = 1e-12
) -> None:
    """Check a model or a cost on a list of `Case`, in float64, as `assert_close` would.

    >>> from jaxnn import testing
    >>> case = testing.Case(params=jn.Layer([[2]], [1]), x=[0, 10], expected=[1, 20])
    >>> testing.check_table(jn.LinearRegression(), [case])
    Traceback (most recent call last):
    AssertionError: LinearRegression, case 0: entry [1, 0] is 21.0, expected 20.0 (off by 1)
    """
    __tracebackhide__ = True
    if not cases:
        raise ValueError("cases is empty, so nothing would be checked")
    with precision("float64"):
        for number, case in enumerate(cases):
            actual = _evaluate(subject, case)
            expected = np.asarray(case.expected, np.float64)
            what = Sampler(subject).label(f"case {number}")
            assert_close(actual, as_columns(expected), rtol=rtol, atol=atol, what=what)
    passed("table", subject)


def _evaluate(subject: Any, case: Case) -> Batch | Scalar:
    def array(values: ArrayLike | None) -> Any:
        return None if values is None else jax.numpy.asarray(np.asarray(values, np.float64))

    x, y, h, weight = map(array, (case.x, case.y, case.h, case.weight))
    takes_integers = getattr(case.model or subject, "takes_integers", False)
    is_whole = takes_integers and np.asarray(case.x).dtype.kind in "iu"
    x = jax.numpy.asarray(case.x) if is_whole else as_columns(x)
    params = jax.tree.map(array, case.params, is_leaf=is_number_list)
    if is_model(subject):
        return outputs_of(subject, params, x, h)
    model = case.model
    if model is None:
        model = MLP(hidden=(), output=case.output or default_output(subject))
        params = (Layer(array(np.eye(x.shape[1])), array(np.zeros(x.shape[1]))),)
        if isinstance(subject, Cost):
            subject = require.with_fields(subject, l2=0.0, l1=0.0)
    return subject(params, model, Data(x, as_columns(y), h, weight))


def verify_model(
    model: Model, definition: Callable[..., ArrayLike], *, rtol: float = 1e-9, **sampling: Any
) -> None:
    """Check a model against a plain statement of its equation, at random float64 points.

    `definition(params, x)` gets NumPy arrays, and `h` `(rows,)` too if the model is modulated.
    `sampling` may set `n_inputs`, `n_outputs` and `seed`, or `inputs(rng, rows)`, which draws an x
    of any shape and type.

    >>> from jaxnn import testing
    >>> testing.verify_model(jn.LinearRegression(), lambda p, x: x @ p.weight.T + p.bias)
    >>> testing.verify_model(jn.LinearRegression(), lambda p, x: x @ p.weight.T)
    Traceback (most recent call last):
    AssertionError: LinearRegression, outputs against the definition at point 0: ...
    """
    __tracebackhide__ = True
    sampler = Sampler(model, **sampling)
    with precision("float64"):
        for point in range(POINTS):
            params, data = sampler.params(), sampler.data()
            inputs = (data.x,) if data.h is None else (data.x, data.h)
            expected = np.asarray(definition(params, *inputs))
            what = sampler.label(f"outputs against the definition at point {point}")
            assert_close(sampler.evaluate(params, data), as_columns(expected), rtol=rtol, what=what)
    passed("verification", model)


def verify_cost(
    cost: Any,
    log_density: Callable[[Matrix, Matrix], ArrayLike],
    *,
    rtol: float = 1e-9,
    **sampling: Any,
) -> None:
    """Check that a cost is a negative log-density, up to one constant, plus the penalty.

    `log_density(y, outputs)` gets two `(rows, outputs)` arrays, and returns a value per entry
    or per row, as `scipy.stats` does. `sampling` may set `output` (the kind of output layer),
    `targets(rng, shape)` (which draws valid targets), `n_outputs` and `seed`.

    >>> from scipy import stats
    >>> from jaxnn import testing
    >>> testing.verify_cost(jn.SquaredError(), stats.norm.logpdf) is None  # It passes.
    True
    """
    __tracebackhide__ = True
    is_cost = isinstance(cost, Cost)
    bare = Sampler(require.with_fields(cost, l2=0.0, l1=0.0) if is_cost else cost, **sampling)
    with precision("float64"):
        actual, expected = [], []
        for rows in range(1, 2 * POINTS):
            params, data = bare.params(), bare.data(rows)
            if is_cost and rows % 2:
                data = replace(data, weight=bare.rng.uniform(0.5, 2, rows))
            density = log_density(data.y, np.asarray(bare.outputs(params, data)))
            per_row = np.reshape(density, (rows, -1)).sum(axis=1)
            expected.append(-np.average(per_row, weights=data.weight))
            actual.append(float(bare.evaluate(params, data)))
            if is_cost:
                _check_penalty(bare, cost.l2 or 0.7, cost.l1, params, data, rtol)
        constant = np.median(np.subtract(actual, expected))
        what = bare.label(f"against the negative log-density {constant:+.6g}, at test points")
        assert_close(np.array(actual), np.add(expected, constant), rtol=rtol, atol=rtol, what=what)
    passed("verification", cost)


def _check_penalty(
    bare: Sampler, l2: float, l1: float, params: Params, data: Data, rtol: float
) -> None:
    __tracebackhide__ = True
    total = len(data.x) if data.weight is None else data.weight.sum()
    expected = l2 / (2 * total) * sum((weight**2).sum() for weight in weights_of(params))
    expected += l1 / total * sum(abs(weight).sum() for weight in weights_of(params))
    penalised = replace(bare, subject=require.with_fields(bare.subject, l2=l2, l1=l1))
    actual = penalised.evaluate(params, data) - bare.evaluate(params, data)
    what = bare.label("penalty against (l2 / 2m) Σw² + (l1 / m) Σ|w|")
    assert_close(actual, expected, rtol=rtol, atol=rtol, what=what)
