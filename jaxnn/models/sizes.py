"""How large a model is, found without allocating its parameters."""

from functools import lru_cache

import jax

from jaxnn.models.protocol import Model, Params, is_built_in, weights_of
from jaxnn.runtime.precision import precision


def param_shapes(model: Model, n_inputs: int, n_outputs: int) -> Params:
    """The parameters' structure and shapes, without allocating them."""
    if is_built_in(model):
        return _remembered_shapes(model, n_inputs, n_outputs)  # type: ignore[arg-type]
    return _shapes(model, n_inputs, n_outputs)


def _shapes(model: Model, n_inputs: int, n_outputs: int) -> Params:
    with precision("float32"):
        return jax.eval_shape(lambda: model.init(jax.random.key(0), n_inputs, n_outputs))


_remembered_shapes = lru_cache(maxsize=256)(_shapes)


def count_params(shapes: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))


def count_units(params: Params) -> int:
    """Roughly the activations that one row takes."""
    return sum(weight.shape[0] for weight in weights_of(params)) or 1
