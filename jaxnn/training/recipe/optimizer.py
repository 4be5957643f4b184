"""Optax optimizers and schedules as values that compare equal, compile once and can be saved."""

import math
import numbers
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxnn import require
from jaxnn.models import Layer
from jaxnn.models.layers import identity
from jaxnn.ownership import is_stock
from jaxnn.runtime.meaning import Keyed
from jaxnn.runtime.signatures import signature_of
from jaxnn.shapes import Scalar
from jaxnn.training.recipe.setting import Setting
from jaxnn.training.recipe.stepper import Stepper


@dataclass(frozen=True, init=False, repr=False)
class Call:
    """A factory with its keyword arguments, to be called inside the compiled program."""

    factory: Callable[..., Any]
    items: tuple[tuple[str, Any], ...]

    def __init__(self, factory: Callable[..., Any], **arguments: Any) -> None:
        kind = type(self).__name__
        if not callable(factory):
            raise ValueError(
                f"{kind} takes an Optax factory, such as optax.sgd without its brackets, "
                f"got {type(factory).__name__}"
            )
        items = tuple((name, _as_argument(name, arguments[name])) for name in sorted(arguments))
        require.settle(self, factory=factory, items=items)
        try:
            _signature(factory).bind(**arguments)
        except TypeError as error:
            raise ValueError(f"{self!r} does not fit its factory: {error}") from None

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments, as a dict."""
        return dict(self.items)

    @cached_property
    def is_stock(self) -> bool:
        return is_stock(self.factory) and is_stock_call(self.items)

    def __repr__(self) -> str:
        name = getattr(self.factory, "__name__", repr(self.factory))
        arguments = "".join(f", {key}={value!r}" for key, value in self.items)
        return f"{type(self).__name__}({name}{arguments})"


class Optimizer(Call):
    """The rule for each update: an Optax factory, without its brackets, and its arguments.

    Float arguments are traced, so a new rate does not compile again. A ready-made
    `optax.adam(0.01)` works in a `Recipe` too, but each new rate in one compiles afresh.

    >>> jn.Optimizer(optax.sgd, learning_rate=0.1)  # w ← w - 0.1 × gradient
    Optimizer(sgd, learning_rate=0.1)
    """


class Schedule(Call):
    """A number that changes with the step: an Optax schedule and its arguments.

    Use it as an argument of `Optimizer`. It can be saved with a fit, which the function that Optax
    returns cannot.

    >>> rate = jn.Schedule(optax.cosine_decay_schedule, init_value=0.01, decay_steps=1000)
    >>> jn.Optimizer(optax.adam, learning_rate=rate).arguments
    {'learning_rate': Schedule(cosine_decay_schedule, decay_steps=1000, init_value=0.01)}
    """


type OptimizerLike = Optimizer | optax.GradientTransformation | optax.MultiSteps


def is_stock_call(value: Any) -> bool:
    """Whether an optimizer, or an argument of one, holds no code or state of the user's."""
    if isinstance(value, Call):
        return value.is_stock
    if type(value) is tuple:
        return all(map(is_stock_call, value))
    return value is None or isinstance(value, numbers.Number | str)


_OURS: set[Callable[..., Any]] = set()
_SEARCHING: set[Callable[..., Any]] = {optax.lbfgs}


def declared[Factory: Callable[..., Any]](
    *, searches: bool = False
) -> Callable[[Factory], Factory]:
    """Marks a factory of ours, all of whose float arguments can be traced.

    One that `searches` ends in a line search, which keeps the cost and gradient that it found.
    """

    def declare(factory: Factory) -> Factory:
        _OURS.add(factory)
        if searches:
            _SEARCHING.add(factory)
        return factory

    return declare


def searches(optimizer: OptimizerLike) -> bool:
    """See `declared`."""
    is_declared = isinstance(optimizer, Call) and optimizer.factory in _SEARCHING
    return is_declared and "linesearch" not in optimizer.arguments


def setting_of(call: Call | OptimizerLike) -> Setting:
    if not isinstance(call, Call):  # Ready-made, with nothing to call.
        return Setting({}, Keyed(partial(identity, call), None))
    names = _traceable(call)
    numbers = {
        name: setting_of(value) if isinstance(value, Call) else value
        for name, value in call.items
        if name in names
    }
    fixed = tuple(item for item in call.items if item[0] not in names)
    key = (call.factory.__module__, call.factory.__qualname__, fixed) if call.is_stock else None
    return Setting(numbers, Keyed(partial(call.factory, **dict(fixed)), key))


def _traceable(call: Call) -> set[str]:
    """The arguments that can be traced: those on which the factory does not branch in Python."""
    names = {name for name, value in call.items if isinstance(value, Call)}
    for name, value in call.items:
        if isinstance(value, float) and (call.factory in _OURS or _works_traced(call, name)):
            names.add(name)
    return names


def _works_traced(call: Call, name: str) -> bool:
    def use(number: Scalar) -> object:
        plain = {k: setting_of(v).value() if isinstance(v, Call) else v for k, v in call.items}
        made = call.factory(**{**plain, name: number})
        if isinstance(call, Schedule):
            return made(jnp.zeros((), jnp.int32))
        if not hasattr(made, "update"):
            raise ValueError(f"{call!r} must make an Optax optimizer, got {made!r}")
        stepper, layer = Stepper(made), Layer(jnp.zeros((1, 1)), jnp.zeros(1))
        state = stepper.init(layer)
        if call.is_stock:  # These branch only as they are made.
            return state
        return stepper.step(layer, state, number, layer, lambda point: point.bias.sum())

    if (key := (call.factory, name, tuple(call.arguments))) not in _WORKS_TRACED:
        try:
            jax.eval_shape(use, 0.5)
            _WORKS_TRACED[key] = True
        except jax.errors.JAXTypeError:
            _WORKS_TRACED[key] = False
        except ValueError, TypeError, LookupError, AttributeError:
            if call.is_stock:
                raise
            return False  # It may need the real parameters. As a constant it always works.
    return _WORKS_TRACED[key]


_WORKS_TRACED: dict[Hashable, bool] = {}
_signature = lru_cache(maxsize=256)(signature_of)


def _as_argument(name: str, value: Any) -> Any:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        raise ValueError(f"{name} must be a whole number as a seed, got a JAX random key")
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        if name in ("learning_rate", "init_value", "peak_value", "weight_decay", "momentum"):
            return require.number(name, value)
        if math.isnan(value):
            raise ValueError(f"{name} must be a number, got {value!r}")
        return value
    if name == "learning_rate" and not (
        value is None or callable(value) or isinstance(value, Call)
    ):
        raise ValueError(f"learning_rate must be a number or a schedule, got {value!r}")
    try:
        hash(value)
    except TypeError:
        raise ValueError(
            f"{name} must be hashable, such as a number, a tuple or a function, got {value!r}"
        ) from None
    return value
