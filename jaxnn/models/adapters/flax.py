"""Flax's linen modules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from typing import Any

import jax

from jaxnn.models.adapters.base import Adapter, arguments_of, in_words, library_of, mode_flags
from jaxnn.models.protocol import Params
from jaxnn.runtime.signatures import signature_of


def from_flax(
    module: Any, output: str = "linear", streams: Sequence[str] = ("dropout",)
) -> FlaxModel:
    """A linen module that maps a batch to logits, as a model.

    Its parameters are the module's variables, and every collection but "params" is state. An
    argument of `__call__` with a name such as `train` or `deterministic` is set for training steps
    and for everything else. Without one, such a field is; or else such an argument of each layer.

    Args:
        output: "linear", "sigmoid", "softmax" or "exp": what turns the logits into outputs.
        streams: The random streams that get a key at each step. Flax serves others from "params".

    >>> import flax.linen as nn
    >>> import jax
    >>> model = jn.from_flax(nn.Dense(3), output="softmax")
    >>> params = model.init(jax.random.key(0), n_inputs=4, n_outputs=3)
    >>> model.apply(params, np.ones((5, 4))).shape
    (5, 3)
    """
    from flax import linen

    if not isinstance(module, linen.Module):
        raise ValueError(
            f"module must be an instance of a flax.linen.Module, such as linen.Dense(3), got "
            f"{module if isinstance(module, type) else type(module)!r}"
        )
    return FlaxModel(module, output, _in_words(module), streams=tuple(streams))


@dataclass(frozen=True, eq=False, repr=False)
class FlaxModel(Adapter):
    """What `from_flax` gives."""

    streams: tuple[str, ...] = field(kw_only=True)

    def init_like(self, key: jax.Array, x: jax.Array, n_outputs: int) -> Params:
        # In training mode, since some parameters may serve only there.
        variables = self._call("init", self._keys(key), x, training=True)
        # What a module sows grows at each call, so it can be no state.
        return {
            name: own for name, own in variables.items() if name == "params" or not _is_sown(own)
        }

    def is_state(self, params: Params) -> Any:
        return {collection: collection != "params" for collection in params}

    def run(self, params: Params, x: jax.Array) -> tuple[Any, Params]:
        from flax import errors

        if self.key is not None:
            state = [collection for collection in params if collection != "params"]
            how = {"rngs": self._keys(self.key), "mutable": state}
            logits, moved = self._call("apply", params, x, training=True, **how)
            return logits, {**params, **moved}
        try:
            return self._call("apply", params, x, training=False), params
        except (errors.InvalidRngError, errors.ModifyScopeVariableError) as error:
            raise ValueError(
                f"{type(self.module).__name__} draws random numbers or changes state in "
                "predicting, so it must be told when it is being trained: give its __call__ "
                "an argument `train`, and pass `not train` to each Dropout and BatchNorm"
            ) from error

    def _keys(self, key: jax.Array) -> dict[str, jax.Array]:
        own = {name: jax.random.fold_in(key, at) for at, name in enumerate(self.streams, 1)}
        return own | {"params": key}

    def _call(self, method: str, first: Any, x: jax.Array, *, training: bool, **how: Any) -> Any:
        from flax import linen

        module, names = self.module, arguments_of(self.module.__call__)
        if flags := mode_flags(names, training):
            second = signature_of(module.__call__).parameters[names[0]]
            # By position where it can be, since Flax's transformations take no keywords.
            by_position = (
                [flags.pop(names[0])]
                if names[0] in flags and second.kind != second.KEYWORD_ONLY
                else []
            )
            return getattr(module, method)(first, x, *by_position, **flags, **how)
        if flags := mode_flags((each.name for each in fields(module)), training):
            return getattr(module.clone(**flags), method)(first, x, **how)
        with linen.intercept_methods(partial(_in_mode, training)):
            return getattr(module, method)(first, x, **how)


def _in_mode(training: bool, call: Any, arguments: Any, named: Any, context: Any) -> Any:
    """Calls a layer with each flag that neither its caller nor its fields have set."""
    if context.method_name != "__call__":
        return call(*arguments, **named)
    unbound = list(signature_of(context.module.__call__).parameters)[len(arguments) :]
    unset = [name for name in unbound if getattr(context.module, name, None) is None]
    return call(*arguments, **mode_flags(unset, training) | named)


def _is_sown(collection: Any) -> bool:
    nodes = jax.tree.leaves(collection, lambda node: type(node) is tuple)
    return all(type(node) is tuple for node in nodes)


def _in_words(value: Any) -> str:
    """Flax's own `repr` gives many activations no name."""
    if library_of(value) == "flax" and is_dataclass(value) and not isinstance(value, type):
        own = (each for each in fields(value) if each.name not in ("parent", "name"))
        parts = ((each.name, getattr(value, each.name), each.default) for each in own)
        listed = (
            f"{name}={_in_words(part)}" for name, part, default in parts if part is not default
        )
        return f"{type(value).__name__}({', '.join(listed)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_in_words, value))}]"
    return getattr(value, "__name__", None) or in_words(repr(value))
