"""The order in which rows are visited: a pure function of the seed and the epoch.

No state is carried, so a resumed fit and a replayed member see the same order. Sorting random
keys would cost more than a small network's whole step, so the permutations come from the
swap-or-not shuffle (Hoang, Morris and Rogaway, 2012), which is elementwise and vectorises.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.hashing import key_of, mix, unit_fraction
from jaxnn.shapes import Array, Count

_MOST_RANKED = 16


class Cycle(NamedTuple):
    """The layout of an "alternate" epoch. Each field is `(rows,)`."""

    rows_by_level: Array
    level_start: Array  # For each slot of the epoch: where its level starts in `rows_by_level`,
    level_size: Array  # how many rows that level has,
    turn: Array  # and how many of them came before.


def cycle_of(h: np.ndarray) -> Cycle:
    """Lay out an epoch so that the levels of `h` take turns until each runs out."""
    by_level = np.argsort(h, kind="stable")
    _, starts, sizes = np.unique(h[by_level], return_index=True, return_counts=True)
    start, size = np.repeat(starts, sizes), np.repeat(sizes, sizes)
    turn = np.arange(len(h)) - start
    slots = np.lexsort((start, turn))
    return Cycle(*(a.astype(np.int32) for a in (by_level, start[slots], size[slots], turn[slots])))


def stride_of(h: np.ndarray | None) -> int:
    """The rows in one "stride" block: one for each level of `h`."""
    if h is None:
        return 1
    levels = np.unique(h)
    if len(h) % len(levels) or (np.sort(h.reshape(-1, len(levels)), axis=1) != levels).any():
        raise ValueError(
            f'shuffle="stride" needs consecutive blocks with one row for each of the {len(levels)} '
            f'levels of h, got h = {h[:8].tolist()}...; use "alternate" for rows in any order'
        )
    return len(levels)


def epoch_orders(
    shuffle: str, n_rows: int, stride: int, cycle: Cycle | None, seeds: Array, epochs: Array
) -> jax.Array:
    """Row numbers `(epochs, rows, seeds)`, for `epochs` `(epochs,)` and `seeds` `(seeds,)`.

    Seeds come last so that a tiny data set still fills the processor's vectors. The fields of
    `cycle` are `(rows, 1)`, or `(rows, seeds)` if each seed has its own.
    """
    slots = jnp.arange(n_rows, dtype=jnp.int32)[None, :, None]
    if shuffle == "none":
        return jnp.broadcast_to(slots, (len(epochs), n_rows, len(seeds)))
    keys = key_of(seeds[None, None, :], epochs[:, None, None])
    if cycle is not None:
        start = cycle.level_start[None]
        picks = permute(key_of(keys, start), cycle.turn[None], cycle.level_size[None], n_rows)
        return jnp.take_along_axis(cycle.rows_by_level[None], start + picks, axis=1, mode="clip")
    n_blocks = n_rows // stride
    if n_blocks <= _MOST_RANKED:
        blocks = _ranks(keys, slots[:, :n_blocks])
    else:
        blocks = rows_at(shuffle, slots[:, :n_blocks, 0], n_blocks, seeds, epochs)
    rows = blocks[:, :, None, :] * stride + slots[:, None, :stride]
    return rows.reshape(len(epochs), n_rows, len(seeds))


def rows_at(
    shuffle: str, slots: jax.Array, n_rows: Count, seeds: Array, epochs: Array
) -> jax.Array:
    """What `epoch_orders` has at `slots` `(epochs, count)`, for any `n_rows` above 16."""
    if shuffle == "none":
        return jnp.broadcast_to(slots[..., None], (*slots.shape, len(seeds)))
    # With the seeds last, as in the result, some counts of them take six times as long.
    keys = key_of(seeds[:, None, None], epochs[None, :, None])
    return jnp.moveaxis(permute(keys, slots[None], n_rows, n_rows), 0, -1)


def permute(key: jax.Array, index: Array, size: Array | Count, largest: Count) -> jax.Array:
    """Where the permutation of `range(size)` that `key` picks sends each `index`.

    The arguments broadcast. `largest` is one number, a bound on `size`.
    """

    def swap_or_not(round_number: jax.Array, at: jax.Array) -> jax.Array:
        round_key = key_of(key, round_number)
        fraction = unit_fraction(round_key)
        pivot = jnp.minimum((fraction * jnp.float32(size)).astype(jnp.int32), size - 1)
        partner = jnp.where(at > pivot, pivot + size - at, pivot - at)
        coin = mix(round_key ^ jnp.maximum(at, partner).astype(jnp.uint32)) >> 31
        return jnp.where(coin == 1, partner, at)

    # Each round halves the chance that two neighbours are still together.
    rounds = 10 + (largest.bit_length() if isinstance(largest, int) else 32 - jax.lax.clz(largest))
    start = jnp.broadcast_to(index, jnp.broadcast_shapes(key.shape, index.shape))
    return jax.lax.fori_loop(0, rounds, swap_or_not, start)


def _ranks(keys: jax.Array, slots: jax.Array) -> jax.Array:
    """Permutations along the middle axis, as the ranks of random numbers: cheaper when short."""
    # `mix` is a bijection, so there are no ties. The barrier has each number drawn only once.
    draws = jax.lax.optimization_barrier(mix(keys ^ key_of(np.uint32(0), slots)))
    below = (draws[:, other, None] < draws for other in range(slots.shape[1]))
    return sum(each.astype(jnp.int32) for each in below)  # type: ignore[return-value]
