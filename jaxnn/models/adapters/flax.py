"""Flax's linen modules."""

from dataclasses import fields
from typing import Any

import jax

from jaxnn.models.adapters.base import Adapter, arguments_of, in_words, mode_flags
from jaxnn.models.protocol import Params


def from_flax(module: Any, output: str = "linear") -> "FlaxModel":
    """A linen module that maps a batch to logits, as a model.

    Its parameters are the module's variables, so `module.apply(fit.params, x)` works. Every
    collection but "params" is state. An argument of `__call__`, or a field, with a name such as
    `train` or `deterministic` is set for training steps and for everything else.

    Args:
        output: "linear", "sigmoid", "softmax" or "exp": what turns the logits into outputs.
    """
    from flax import linen

    if not isinstance(module, linen.Module):
        raise ValueError(
            f"module must be an instance of a flax.linen.Module, such as linen.Dense(3), got "
            f"{module if isinstance(module, type) else type(module)!r}"
        )
    return FlaxModel(module, output, in_words(repr(module)))


class FlaxModel(Adapter):
    """What `from_flax` gives."""

    def init_like(self, key: jax.Array, x: jax.Array, n_outputs: int) -> Params:
        module, flags = self._in_mode(training=False)
        variables = module.init(key, x, **flags)
        if "batch_stats" in variables and not flags and module is self.module:
            raise _no_flag(module, "has batch statistics")
        return variables

    def is_state(self, params: Params) -> Any:
        return {collection: collection != "params" for collection in params}

    def run(self, params: Params, x: jax.Array) -> tuple[Any, Params]:
        from flax import errors

        module, flags = self._in_mode(training=self.key is not None)
        if self.key is not None:
            state = [collection for collection in params if collection != "params"]
            # Flax draws from "params" for any stream that it was not given.
            logits, moved = module.apply(
                params, x, **flags, rngs={"params": self.key}, mutable=state
            )
            return logits, {**params, **moved}
        try:
            return module.apply(params, x, **flags), params
        except (errors.InvalidRngError, errors.ModifyScopeVariableError) as error:
            raise _no_flag(module, "draws random numbers or changes state in predicting") from error

    def _in_mode(self, training: bool) -> tuple[Any, dict[str, bool]]:
        """The module, and the keywords to call it with."""
        flags = mode_flags(arguments_of(self.module.__call__), training)
        own = mode_flags((each.name for each in fields(self.module)), training)
        own = {name: value for name, value in own.items() if name not in flags}
        return self.module.clone(**own) if own else self.module, flags


def _no_flag(module: Any, fault: str) -> ValueError:
    return ValueError(
        f"{type(module).__name__} {fault}, so it must be told when it is being trained: give its "
        "__call__ an argument `train`, and pass `not train` to each Dropout and BatchNorm"
    )
