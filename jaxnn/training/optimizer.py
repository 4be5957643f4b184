"""Optax optimizers and schedules as values that compare equal, compile once and can be saved."""

import inspect
import math
import numbers
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax

from jaxnn import require
from jaxnn.models import Layer
from jaxnn.ownership import is_stock
from jaxnn.runtime.meaning import Keyed
from jaxnn.training.stepper import Stepper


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
        return dict(self.items)

    @cached_property
    def is_stock(self) -> bool:
        return is_stock(self.factory) and is_stock_call(self.items)

    def __repr__(self) -> str:
        name = getattr(self.factory, "__name__", repr(self.factory))
        arguments = "".join(f", {key}={value!r}" for key, value in self.items)
        return f"{type(self).__name__}({name}{arguments})"


class Optimizer(Call):
    """An Optax factory and its arguments: `Optimizer(optax.adam, learning_rate=0.01)`.

    Float arguments are traced, so a new rate does not compile again. A ready-made
    `optax.adam(0.01)` works in a `Recipe` too, but each new rate in one compiles afresh.
    """


class Schedule(Call):
    """An Optax schedule and its arguments, for use as an argument of `Optimizer`.

    `Schedule(optax.cosine_decay_schedule, init_value=0.01, decay_steps=1000)` can be saved
    with a fit, which the function that Optax returns cannot.
    """


OptimizerLike: TypeAlias = Optimizer | optax.GradientTransformation | optax.MultiSteps


def is_stock_call(value: Any) -> bool:
    """Whether an optimizer, or an argument of one, holds no code or state of the user's."""
    if isinstance(value, Call):
        return value.is_stock
    if type(value) is tuple:
        return all(map(is_stock_call, value))
    return value is None or isinstance(value, numbers.Number | str)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TracedCall:
    """A `Call` as a pytree whose leaves are its float arguments."""

    traced: dict[str, Any]
    form: Keyed = field(metadata={"static": True})  # The factory and its other arguments.

    @property
    def factory(self) -> Any:
        return self.form.value[0]

    def value(self) -> Any:
        factory, fixed = self.form.value
        if fixed is None:  # Ready-made, with nothing to call.
            return factory
        traced = {k: v.value() if isinstance(v, TracedCall) else v for k, v in self.traced.items()}
        return factory(**traced, **dict(fixed))


def trace_call(call: Call | OptimizerLike, meaning: Hashable = None) -> TracedCall:
    """`meaning` stands for the call, as in `Traced.of`."""
    if not isinstance(call, Call):
        return TracedCall({}, Keyed((call, None), meaning))
    names = _traceable(call)
    traced = {
        name: trace_call(value, meaning) if isinstance(value, Call) else value
        for name, value in call.items
        if name in names
    }
    form = (call.factory, tuple(item for item in call.items if item[0] not in names))
    return TracedCall(traced, Keyed(form, meaning or form))


@lru_cache(maxsize=1024)
def _traceable(call: Call) -> frozenset[str]:
    """The arguments that can be traced: those on which the factory does not branch in Python."""
    nested = {name for name, value in call.items if isinstance(value, Call)}
    plain = {name: trace_call(v).value() if name in nested else v for name, v in call.items}

    def works_traced(name: str) -> bool:
        def use(number: jax.Array) -> Any:
            made = call.factory(**{**plain, name: number})
            if isinstance(call, Schedule):
                return made(jnp.zeros((), jnp.int32))
            if not hasattr(made, "update"):
                raise ValueError(f"{call!r} must make an Optax optimizer, got {made!r}")
            stepper, layer = Stepper(made), Layer(jnp.zeros((1, 1)), jnp.zeros(1))
            state = stepper.init(layer)
            if is_stock_call(call):  # These branch only as they are made.
                return state
            return stepper.step(layer, state, number, layer, lambda point: point.bias.sum())

        key = (call.factory, name, tuple(plain))
        if key not in _WORKS_TRACED:
            try:
                jax.eval_shape(use, 0.5)
                _WORKS_TRACED[key] = True
            except jax.errors.JAXTypeError:
                _WORKS_TRACED[key] = False
            except (ValueError, TypeError, LookupError, AttributeError):
                if is_stock_call(call):
                    raise
                return False  # It may need the real parameters. As a constant it always works.
        return _WORKS_TRACED[key]

    floats = (name for name, value in call.items if isinstance(value, float))
    return frozenset(nested | set(filter(works_traced, floats)))


_WORKS_TRACED: dict[Any, bool] = {}
_signature = lru_cache(maxsize=256)(inspect.signature)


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
