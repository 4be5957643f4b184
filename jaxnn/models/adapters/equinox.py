"""Equinox's modules."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from jaxnn.models.adapters.base import Adapter, arguments_of, in_words, mode_flags
from jaxnn.models.protocol import Params
from jaxnn.runtime.precision import precision

_KEY_NAMES = ("key", "rng", "rng_key", "dropout_key")
Make = Callable[[jax.Array], Any]


def from_equinox(make: Make, output: str = "linear") -> EquinoxModel:
    """A function from a random key to a module that maps one row to logits, as a model.

    Its parameters are the module's arrays, as `eqx.filter(module, eqx.is_array)` leaves them. With
    stateful layers they are a pair of those and an `eqx.nn.State`, and the module takes and gives
    the state: `logits, state = module(x, state)`. It gets a `key` if it has such an argument.
    Outside training steps it is in `eqx.nn.inference_mode`.

    Args:
        output: "linear", "sigmoid", "softmax" or "exp": what turns the logits into outputs.

    >>> import equinox as eqx
    >>> import jax
    >>> model = jn.from_equinox(lambda key: eqx.nn.Linear(4, 3, key=key), output="softmax")
    >>> params = model.init(jax.random.key(0), n_inputs=4, n_outputs=3)
    >>> model.apply(params, np.ones((5, 4))).shape
    (5, 3)
    """
    import equinox as eqx

    if isinstance(make, eqx.Module) or not callable(make):
        raise ValueError(
            "from_equinox takes a function of a random key, so that each seed has its own start: "
            f"from_equinox(lambda key: eqx.nn.MLP(..., key=key)); got {type(make).__name__}"
        )
    with precision("float32"):
        module, state = eqx.filter_eval_shape(lambda: _made(make, jax.random.key(0)))
    return EquinoxModel(module, output, _in_words(module), make=make, state=state)


@dataclass(frozen=True, eq=False, repr=False)
class EquinoxModel(Adapter):
    """What `from_equinox` gives. `module` and `state` have shapes in place of their arrays."""

    make: Make = field(kw_only=True)
    state: Any = field(kw_only=True)  # None if the module has none.

    def to_module(self, params: Params) -> Any:
        """The module with `params` in it, ready to predict; with its state, if it has any."""
        import equinox as eqx

        module, state = self._whole(jax.tree.map(jnp.asarray, params))
        module = eqx.nn.inference_mode(module)
        return module if state is None else (module, state)

    def init_like(self, key: jax.Array, x: jax.Array, n_outputs: int) -> Params:
        import equinox as eqx

        module, state = _made(self.make, key)
        if _in_words(eqx.filter_eval_shape(lambda: module)) != self.architecture:
            raise ValueError(
                "the function given to from_equinox now makes another module than it did then. "
                "Call from_equinox again; in a loop, bind the variable: lambda key, n=n: ..."
            )
        # Static fields, such as functions, may differ in identity from one module to the next.
        like = eqx.filter(self.module, _is_shape)
        structure = jax.tree.structure(like if state is None else (like, self.state))
        return jax.tree.unflatten(
            structure, jax.tree.leaves((eqx.filter(module, eqx.is_array), state))
        )

    def is_state(self, params: Params) -> Any:
        arrays = params if self.state is None else params[0]
        flags = jax.tree.map(lambda leaf: not jnp.issubdtype(leaf.dtype, jnp.floating), arrays)
        return flags if self.state is None else (flags, True)

    def run(self, params: Params, x: jax.Array) -> tuple[Any, Params]:
        import equinox as eqx

        module, state = self._whole(params)
        names, training = arguments_of(module.__call__), self.key is not None
        call = partial(
            module if training else eqx.nn.inference_mode(module), **mode_flags(names, training)
        )

        key_name = next((name for name in names if name in _KEY_NAMES), None)

        def on_row(row: jax.Array, key: jax.Array | None, state: Any) -> tuple[Any, Any]:
            given = {key_name: key} if key_name else {}
            return (call(row, **given), None) if state is None else call(row, state=state, **given)

        def on_batch(keys: jax.Array | None) -> tuple[Any, Any]:
            axes = (0, 0 if training else None, None)
            return jax.vmap(on_row, axes, (0, None), _axis_name(module))(x, keys, state)

        if self.key is not None:
            logits, state = on_batch(jax.random.split(self.key, len(x)))
        else:
            logits = _without_chance(lambda key: on_batch(key)[0], bool(key_name))
        return logits, params if state is None else (params[0], state)

    def _whole(self, params: Params) -> tuple[Any, Any]:
        """The module and its state."""
        import equinox as eqx

        arrays, state = (params, None) if self.state is None else params
        module = eqx.combine(arrays, eqx.filter(self.module, _is_shape, inverse=True))
        return module, jax.tree.map(lambda leaf: leaf, state)  # Using a state spends it.


def _without_chance(predict: Callable[[jax.Array | None], Any], takes_key: bool) -> Any:
    """With None for a key. A module that splits its key first needs one, but may not use it."""
    try:
        return predict(None)
    except Exception:
        if not takes_key:
            raise
    program = jax.make_jaxpr(predict)(key := jax.random.key(0)).jaxpr
    if dce_jaxpr(program, [True] * len(program.outvars))[1][-1]:
        raise ValueError(
            "the module draws random numbers in inference mode, and predictions must be "
            "deterministic; let it take key=None, and draw none then"
        )
    return predict(key)


def _made(make: Make, key: jax.Array) -> tuple[Any, Any]:
    import equinox as eqx

    made = make(key)
    is_pair = isinstance(made, tuple) and len(made) == 2 and isinstance(made[1], eqx.nn.State)
    module, state = made if is_pair else eqx.nn.make_with_state(lambda: made)()
    if not isinstance(module, eqx.Module) or not callable(module):
        raise ValueError(
            f"the function given to from_equinox must give a module, got {type(made).__name__}"
        )
    return module, state if jax.tree.leaves(state) else None


def _axis_name(module: Any) -> Any:
    """That of the batch, as the module's layers know it."""
    import equinox as eqx

    layers = jax.tree.leaves(module, lambda node: isinstance(node, eqx.nn.BatchNorm))
    names = {layer.axis_name for layer in layers if isinstance(layer, eqx.nn.BatchNorm)}
    if len(names) > 1:
        raise ValueError(f"the BatchNorm layers must share one axis_name, got {names}")
    return next(iter(names), "batch")


def _is_shape(leaf: object) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def _in_words(module: Any) -> str:
    import equinox as eqx

    return in_words(eqx.tree_pformat(module, struct_as_array=True))
