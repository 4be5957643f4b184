"""What the adapters share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.models.layers import OUTPUTS, squash
from jaxnn.models.protocol import Params, output_kind, outputs_of
from jaxnn.runtime.signatures import signature_of

_MEANS_TRAINING = re.compile(r"(is_|in_)?train(ing)?(_mode)?|enable_dropout")
_MEANS_PREDICTING = re.compile(r"(is_)?(deterministic|inference|eval(_mode)?|use_running_average)")


@dataclass(frozen=True, eq=False, repr=False)
class Adapter(ABC):
    """A model whose logits another library's module computes."""

    module: Any
    output: str
    architecture: str  # In words, by which `load` knows whether it was given the same.
    key: jax.Array | None = None  # Only the copy that trains has one.
    takes_integers: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require.choice("output", self.output, OUTPUTS)

    @abstractmethod
    def init_like(self, key: jax.Array, x: jax.Array, n_outputs: int) -> Params:
        """Starting parameters for batches like `x`. The module decides on its outputs itself."""

    @abstractmethod
    def is_state(self, params: Params) -> Any:
        """See `Model`."""

    @abstractmethod
    def run(self, params: Params, x: jax.Array) -> tuple[Any, Params]:
        """The logits, and the parameters with the state that the batch leaves."""

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> Params:
        return self.init_like(key, jnp.zeros((1, n_inputs)), n_outputs)

    def logits(self, params: Params, x: ArrayLike) -> jax.Array:
        params, x = jax.tree.map(jnp.asarray, params), jnp.asarray(x)
        is_one_input = x.ndim == 1 and x.dtype.kind == "f"
        logits = self.run(params, x[:, None] if is_one_input else x)[0]
        is_squeezed = len(x) == 1 and getattr(logits, "ndim", 2) < 2
        return logits.reshape(1, -1) if is_squeezed else logits

    def apply(self, params: Params, x: ArrayLike) -> jax.Array:
        logits = outputs_of(self, params, x, None, "logits")
        return squash(output_kind(self, logits.shape[-1]), logits)

    def in_training(self, key: jax.Array) -> Self:
        return replace(self, key=key)

    def next_state(self, params: Params, x: jax.Array) -> Params:
        return self.run(params, x)[1]

    def without_biases(self, params: Params) -> Params:
        """A convolution's or an attention layer's may have several axes, as weights do."""

        def unless_bias(path: Any, leaf: jax.Array) -> jax.Array | None:
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            return None if re.search(r"(^|\.)bias(\.value)?$", name) else leaf  # Flax may box it.

        return jax.tree.map_with_path(unless_bias, params)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({type(self.module).__name__}, output={self.output!r})"


def mode_flags(names: Iterable[str], training: bool) -> dict[str, bool]:
    """Values for those of a module's arguments or fields that say whether it is being trained."""
    meanings = ((_MEANS_TRAINING, training), (_MEANS_PREDICTING, not training))
    return {name: value for name in names for known, value in meanings if known.fullmatch(name)}


def arguments_of(call: Callable[..., Any]) -> list[str]:
    """Their names, after that of the input."""
    return list(signature_of(call).parameters)[1:]


def in_words(text: str) -> str:
    """A module's `repr`, less what changes between processes and precisions."""
    return " ".join(re.sub(r" at 0x\w+|(?<=\b[fiu])(32|64)(?=\[)", "", text).split())


def library_of(value: object) -> str | None:
    """ "flax" or "equinox" for one of their modules or classes, without importing either."""
    kind = value if isinstance(value, type) else type(value)
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return next(iter(libraries & {"flax", "equinox"}), None)
