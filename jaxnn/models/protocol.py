"""What jaxnn asks of a model, a user's own included."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from jaxnn.models.layers import squash
from jaxnn.ownership import is_stock, overrides

Params = Any
"""Any pytree of arrays."""


class Model(Protocol):
    """What a model of your own must be: a value with two pure methods, `init` and `apply`.

    It need not subclass this. A frozen dataclass is the usual form. It may also have:

    - `output`: "linear" (the default), "sigmoid", "softmax" or "exp". It picks the default cost.
    - `logits(params, x)`: the outputs before that function. `CrossEntropy` needs it.
    - `modulated = True`: `apply` and `logits` then take `h`, of shape `(rows,)`, after `x`.
    - `in_training(key)`: the model that a training step uses, such as a copy that holds the random
      key. Each step has a new key. Everything else uses the model itself.
    - `is_state(params)`: Booleans in the shape of `params`, or of its top, that are true for what
      no optimizer may train and no penalty acts on.
    - `next_state(params, x)`: `params` with that state moved on by a batch. It is called at each
      step, on what `in_training` gave.
    - `takes_integers = True`: an `x` of integers is never cast to floats.
    - `init_like(key, x, n_outputs)`: used in place of `init`. `x` is a batch of one row of zeros.

    >>> import jax.numpy as jnp
    >>> class Parabola:
    ...     def init(self, key, n_inputs, n_outputs):
    ...         return {"weight": jnp.zeros((n_outputs, n_inputs))}
    ...
    ...     def apply(self, params, x):
    ...         return x**2 @ params["weight"].T
    >>> recipe = jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=0.1), steps=50)
    >>> fit = jn.fit(Parabola(), jn.Data([1.0, 2.0], [3.0, 12.0]), recipe=recipe)
    >>> print(fit.params["weight"].round(2))
    [[3.]]
    """

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> Params:
        """Starting parameters. `n_inputs` counts the values in a row of x, whatever its shape."""

    def apply(self, params: Params, x: ArrayLike, *args: Any, **kwargs: Any) -> jax.Array:
        """Outputs `(rows, outputs)` for inputs `(rows, ...)`."""


def is_weight(leaf: jax.Array) -> bool:
    """Whether a penalty acts on a parameter: so for a matrix, and not for a bias."""
    return leaf.ndim >= 2


def weights_of(params: Params) -> list[jax.Array]:
    return list(filter(is_weight, jax.tree.leaves(params)))


def is_modulated(model: Model) -> bool:
    return getattr(model, "modulated", False)


def is_built_in(model: Model) -> bool:
    """Whether the model is made of jaxnn's code alone, so that equal ones compute the same."""
    is_named = isinstance(getattr(model, "activation", ""), str)
    return is_stock(type(model)) and is_dense(model) and is_named


def is_dense(model: Model) -> bool:
    """Whether it is a regression or a network of jaxnn's, or a subclass. These take flat rows."""
    return isinstance(model, FromLogits)


def has_own_equation(model: Model) -> bool:
    """Whether code of the user's receives the inputs."""
    return overrides(model, "apply", "logits", "forward", "rows_and_h")


def output_kind(model: Model, n_outputs: int) -> str:
    """The model's `output`. A softmax of one logit stands for a sigmoid."""
    kind = getattr(model, "output", "linear")
    return "sigmoid" if kind == "softmax" and n_outputs == 1 else kind


def gives_classes(model: Model) -> bool:
    return getattr(model, "output", "linear") not in ("linear", "exp")


def has_log_link(model: Model) -> bool:
    """Whether its outputs are the exponentials of its logits."""
    return getattr(model, "output", None) == "exp" and hasattr(model, "logits")


def outputs_of(
    model: Model, params: Params, x: ArrayLike, h: ArrayLike | None, method: str = "apply"
) -> jax.Array:
    """`model.apply` or `model.logits` as `(rows, outputs)`, with `h` if the model takes it."""
    require_matching_h(model, h)
    result = getattr(model, method)(params, x, *(() if h is None else (h,)))
    if isinstance(result, tuple | list):  # Such as a mean and a variance.
        result = jnp.column_stack(result)
    if result.dtype.itemsize < 4:  # The targets take this type, and bfloat16 would merge labels.
        result = result.astype(float)
    return result[:, None] if result.ndim == 1 else result


def require_matching_h(model: Model, h: ArrayLike | None) -> None:
    name = type(model).__name__
    if is_modulated(model) and h is None:
        raise ValueError(f"h is missing: {name} needs a modulator, per row or one value for all")
    if h is not None and not is_modulated(model):
        raise ValueError(f"h was given, but {name} is not modulated and would ignore it")


class FromLogits(ABC):
    """Gives a model with `logits` and `output` its `apply`."""

    @abstractmethod
    def logits(self, params: Params, x: ArrayLike) -> jax.Array:
        """The outputs before any sigmoid, softmax or exponential, `(rows, outputs)`."""

    def apply(self: Any, params: Params, x: ArrayLike, h: ArrayLike | None = None) -> jax.Array:
        """Outputs `(rows, outputs)` for `x` `(rows, inputs)` and, if modulated, `h` `(rows,)`."""
        logits = outputs_of(self, params, x, h, "logits")
        return squash(output_kind(self, logits.shape[-1]), logits)
