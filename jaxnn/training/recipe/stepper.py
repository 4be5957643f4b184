"""Drives any Optax optimizer in the way that Optax documents for it.

Most need only `init` and `update`. A few want their parameters in another form, take other
arguments, or train one set of weights while another is meant for use.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxnn.models import Layer, Params
from jaxnn.shapes import Scalar


class Average(NamedTuple):
    """An optimizer with this in its state has the loop measure and keep these `weights`."""

    steps: jax.Array
    weights: Params

    @classmethod
    def of(cls, params: Params) -> Average:
        return cls(jnp.zeros((), jnp.int32), params)

    def including(self, params: Params, memory: float) -> Average:
        """A running mean over about `memory` steps, which soon forgets the start."""
        share = jnp.maximum(1 / memory, 3 / (self.steps + 3))
        mean = optax.incremental_update(params, self.weights, share)
        return Average(optax.safe_increment(self.steps), mean)


# Optax takes a matrix to be (inputs, outputs). Only these would act otherwise on its transpose.
_READ_AXES = frozenset({"scale_by_muon", "adaptive_grad_clip"})
_HOLD_WEIGHTS = (Average, optax.contrib.ScheduleFreeState, optax.contrib.SAMState)


class Stepper:
    """An optimizer whose state is a pytree of plain arrays, of fixed types."""

    def __init__(self, optimizer: optax.GradientTransformation) -> None:
        self._optimizer = optax.with_extra_args_support(optimizer)
        self._parts = _optax_parts(optimizer.update, set())
        self.transposes = bool(self._parts & _READ_AXES)

    def init(self, params: Params) -> optax.OptState:
        params = self._oriented(params)
        if "lookahead" in self._parts:
            both = optax.LookaheadParams.init_synced(params)
            return _stored((self._optimizer.init(both), params))
        return _stored(self._optimizer.init(params))

    def step(
        self,
        params: Params,
        state: optax.OptState,
        value: Scalar,
        gradient: Params,
        cost: Callable[[Params], Scalar],
        kinks: Params | None = None,
    ) -> tuple[Params, optax.OptState]:
        """The parameters and state after one update. `cost` is that of the present batch.

        An L1 penalty's `kinks` go to the optimizer too, as `steepest` takes them.
        """
        params, gradient, inner = self._oriented(params), self._oriented(gradient), _revived(state)

        def value_fn(point: Params) -> Scalar:
            return cost(self._oriented(point))

        extras = {"value": value, "grad": gradient, "value_fn": value_fn}
        if kinks is not None:
            extras["kinks"] = kinks
        if "sam" in self._parts:  # It fails on any other.
            extras = {"grad_fn": lambda point, _: jax.grad(value_fn)(point)}
        if "lookahead" in self._parts:
            inner, params = inner[0], optax.LookaheadParams(params, inner[1])
        updates, inner = self._optimizer.update(gradient, inner, params, **extras)
        params = optax.apply_updates(params, updates)
        if "lookahead" in self._parts:
            inner, params = (inner, params.slow), params.fast
        # Some optimizers promote their state on the first step, but a loop's types are fixed.
        state = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), _stored(inner), state)
        return self._oriented(params), state

    def for_use(self, params: Params, state: optax.OptState) -> Params:
        """The weights to measure and keep. For most optimizers they are `params` itself."""
        if "lookahead" in self._parts:
            return self._oriented(state[1])
        nodes = jax.tree.leaves(state, lambda node: isinstance(node, _HOLD_WEIGHTS))
        holders = [node for node in nodes if isinstance(node, _HOLD_WEIGHTS)]
        if not holders:
            return params
        try:
            [holder] = holders
            return self._oriented(_held_weights(holder, self._oriented(params)))
        except ValueError:
            raise ValueError(
                f"an optimizer that keeps weights of its own, as {type(holders[0]).__name__} "
                "does, must act on all of the parameters, and there can be only one"
            ) from None

    def _oriented(self, params: Params) -> Params:
        """Layers as Optax expects them, or back again."""
        if not self.transposes:
            return params
        return jax.tree.map(
            lambda node: node._replace(weight=node.weight.T) if isinstance(node, Layer) else node,
            params,
            is_leaf=lambda node: isinstance(node, Layer),
        )


def steepest(gradient: jax.Array, at: jax.Array, kinks: jax.Array) -> jax.Array:
    """The smallest slope of a cost `at` a point: at zero, an L1 penalty absorbs its `kinks`."""
    return jnp.where(at == 0, gradient - jnp.clip(gradient, -kinks, kinks), gradient)


def _held_weights(holder: Any, params: Params) -> Params:
    if isinstance(holder, Average):
        return jax.tree.map(lambda _, mean: mean, params, holder.weights)
    if isinstance(holder, optax.contrib.ScheduleFreeState):
        return optax.contrib.schedule_free_eval_params(holder, params)
    if holder.cache is None:
        return params
    # Between two of its true steps, SAM stands at an adversarial point.
    return jax.tree.map(
        functools.partial(jnp.where, holder.steps_since_sync == 0), params, holder.cache
    )


def _optax_parts(node: Any, seen: set[int]) -> set[str]:
    """The names of the Optax factories behind an `update`. Only its closure records them."""
    if id(node) in seen:
        return set()
    seen.add(id(node))
    names, inside = set(), []
    if isinstance(node, tuple | list):
        inside = list(node)
    elif isinstance(node, dict):
        inside = list(node.values())
    elif isinstance(owner := getattr(node, "__self__", node), optax.MultiSteps):
        inside = list(vars(owner).values())
    elif hasattr(node, "__closure__"):
        inside = [_content(cell) for cell in node.__closure__ or ()]
        if node.__module__.startswith("optax."):
            names.add(node.__qualname__.partition(".")[0])
    return names.union(*(_optax_parts(each, seen) for each in inside))


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable was never set.
        return None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _KeyBits:
    """A random key as plain numbers, which NumPy and files can hold."""

    bits: jax.Array
    kind: Any = field(metadata={"static": True})


def _stored(state: optax.OptState) -> optax.OptState:
    def plain(leaf: Any) -> object:
        if jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key):
            return _KeyBits(jax.random.key_data(leaf), jax.random.key_impl(leaf))
        return leaf

    return jax.tree.map(plain, state)


def _revived(state: optax.OptState) -> optax.OptState:
    def key(node: Any) -> object:
        if isinstance(node, _KeyBits):
            return jax.random.wrap_key_data(node.bits, impl=node.kind)
        return node

    return jax.tree.map(key, state, is_leaf=lambda node: isinstance(node, _KeyBits))
