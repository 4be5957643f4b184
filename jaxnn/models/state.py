"""Models that train in another way than they predict, and parameters that are not trained.

State lies within the parameters, so whatever keeps, saves or applies those has the state too.
"""

from collections.abc import Callable
from typing import Any

import jax

from jaxnn.models.layers import identity
from jaxnn.models.protocol import Model, Params


def has_training_mode(model: Model) -> bool:
    """Whether a step does more than differentiate what `predict` computes."""
    is_possible = any(hasattr(model, name) for name in ("in_training", "is_state"))
    return getattr(model, "has_training_mode", is_possible)


def in_training(model: Any, key: jax.Array | None) -> Model:
    return model if key is None or not hasattr(model, "in_training") else model.in_training(key)


def state_flags(model: Any, params: Params) -> list[bool]:
    """For each leaf, whether it is state."""
    flags = model.is_state(params) if hasattr(model, "is_state") else False
    return jax.tree.leaves(jax.tree.broadcast(flags, params))


def parted(model: Model, params: Params) -> tuple[Params, Callable[[Params], Params]]:
    """`params` with None for the state, and a function that puts the state back."""
    if not hasattr(model, "is_state"):
        return params, identity
    leaves, structure = jax.tree.flatten(params)
    pairs = list(zip(leaves, state_flags(model, params), strict=True))

    def with_state(trained: Params) -> Params:
        own = iter(jax.tree.leaves(trained))
        return jax.tree.unflatten(
            structure, [leaf if is_state else next(own) for leaf, is_state in pairs]
        )

    return jax.tree.unflatten(
        structure, [None if is_state else leaf for leaf, is_state in pairs]
    ), with_state


def penalised(model: Any, params: Params) -> Params:
    """What a cost's `penalty` gets."""
    trained = parted(model, params)[0]
    return model.without_biases(trained) if hasattr(model, "without_biases") else trained


def next_state(model: Any, params: Params, x: jax.Array, h: jax.Array | None) -> Params:
    """`params` with the state that a batch leaves, in the types that it had."""
    if not hasattr(model, "next_state"):
        return params
    moved = model.next_state(params, x, *(() if h is None else (h,)))
    shapes = [[jax.numpy.shape(leaf) for leaf in jax.tree.leaves(own)] for own in (params, moved)]
    if not hasattr(model, "is_state") or shapes[0] != shapes[1]:
        raise ValueError(
            f"{type(model).__name__}.next_state must give all the parameters, in their shapes "
            f"{shapes[0]}, and is_state must mark those that it moves; got {shapes[1]}"
        )
    leaves, structure = jax.tree.flatten(params)
    pairs = zip(jax.tree.leaves(moved), leaves, strict=True)
    return jax.tree.unflatten(structure, [jax.numpy.asarray(new, old.dtype) for new, old in pairs])
