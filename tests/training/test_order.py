"""Shuffles and held-out rows."""

from collections import Counter

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jaxnn as jn
from jaxnn.training.loop.order import Cycle, cycle_of, epoch_orders
from jaxnn.training.recipe.validation import split_rows
from tests.helpers import sgd

few = settings(max_examples=12)
seeds = st.integers(0, 2**32 - 1)


def orders(shuffle, n_rows, *, stride=1, h=None, seeds=(0,), epochs=3):
    """`(seeds × epochs, rows)`."""
    cycle = None if h is None else Cycle(*(field[:, None] for field in cycle_of(np.array(h))))
    draw = jax.jit(epoch_orders, static_argnums=(0, 1, 2))
    drawn = draw(shuffle, n_rows, stride, cycle, np.array(seeds, np.uint32), np.arange(epochs))
    return np.asarray(drawn).transpose(2, 0, 1).reshape(-1, n_rows)


@pytest.mark.long
@few
@given(st.integers(1, 300), st.integers(1, 4), seeds)
def test_each_row_comes_once_per_epoch_and_stride_blocks_stay_whole(blocks, stride, seed):
    drawn = orders("stride", blocks * stride, stride=stride, seeds=[seed])
    assert (np.sort(drawn) == np.arange(blocks * stride)).all()
    assert (drawn % stride == np.tile(np.arange(stride), blocks)).all()
    assert (np.diff(drawn.reshape(3, blocks, stride)) == 1).all()


@few
@given(st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=1, max_size=60), seeds)
def test_alternate_cycles_through_the_levels_with_left_overs_last(h, seed):
    counts = Counter(h)
    expected = [level for turn in range(len(h)) for level in sorted(counts) if counts[level] > turn]
    drawn = orders("alternate", len(h), h=h, seeds=[seed])
    assert (np.sort(drawn) == np.arange(len(h))).all()
    assert (np.array(h)[drawn] == expected).all()


@pytest.mark.parametrize("h", [None, [0, 0, 0, 0]], ids=["ranks", "swap-or-not"])
def test_all_orders_are_equally_likely_and_seeds_are_independent(h):
    drawn = orders("rows", 4, h=h, seeds=range(100), epochs=240)
    codes = np.unique(drawn, axis=0, return_inverse=True)[1].reshape(100, 240)
    assert stats.chisquare(np.bincount(codes.ravel(), minlength=24)).pvalue > 0.001
    for pairs in (24 * codes[::2] + codes[1::2], 24 * codes[:, ::2] + codes[:, 1::2]):
        assert stats.chisquare(np.bincount(pairs.ravel(), minlength=576)).pvalue > 0.001


def test_a_long_sorted_table_is_well_mixed():
    drawn = orders("rows", 60_000, epochs=4)
    assert (abs(np.diff(drawn)) == 1).sum() < 25  # Eight by chance.
    means = drawn.reshape(-1, 32).mean(axis=1)
    assert means.std() == pytest.approx(60_000 / np.sqrt(12 * 32), rel=0.05)


@pytest.mark.long
@pytest.mark.parametrize("shuffle", ["rows", "stride", "alternate", "none"])
def test_every_row_trains_once_per_epoch_in_the_loop(shuffle):
    # Each row has its own weight, which goes half way to 1 each time the row is seen.
    data = jn.Data(np.eye(21), np.ones(21), h=np.tile([0, 1e-30, 2e-30], 7))
    recipe = jn.Recipe(sgd(0.5), epochs=3, batch_size=1, shuffle=shuffle)
    fit = jn.fit(Unbiased(), data, recipe=recipe, seed=5)
    assert (fit.params == 0.875).all()


class Unbiased:
    modulated = True

    def init(self, key, n_inputs, n_outputs):
        return np.zeros((n_inputs, n_outputs))

    def apply(self, params, x, h):
        return x @ params


def test_sorted_classes_are_each_held_out():
    classes = np.repeat([0, 1, 2], 10)
    assert np.bincount(classes[split_rows(30, 0.2, classes=classes)[1]]).tolist() == [2, 2, 2]
    assert split_rows(30, 0.2, last=True)[1].tolist() == [24, 25, 26, 27, 28, 29]
    # In a fit: with no inputs, equal biases show that the classes are left in equal numbers.
    recipe = jn.Recipe(sgd(1.0), steps=5, validation=0.2, keep="last")
    fit = jn.fit(jn.LogisticRegression(), jn.Data(np.zeros(30), classes), recipe=recipe)
    np.testing.assert_allclose(fit.params.bias, 0, atol=1e-15)


@given(
    st.lists(st.integers(0, 5), min_size=2, max_size=50),
    st.floats(0.01, 0.5),
    st.integers(1, 3),
    seeds,
)
def test_a_split_keeps_blocks_together_and_loses_no_row(labels, fraction, block, seed):
    classes = np.repeat(labels, block)
    train, held = split_rows(len(classes), fraction, classes=classes, block=block, seed=seed)
    assert sorted([*train, *held]) == list(range(len(classes)))
    assert len(train) and len(held) and not set(train // block) & set(held // block)
    if len(held) // block <= len(labels) - len(set(labels)):
        assert set(classes[train]) == set(labels)


@pytest.mark.parametrize("reshuffle", [False, True])
def test_slices_take_turns_and_cover_the_held_out_rows(reshuffle):
    held = jn.Data(np.zeros(6), np.sqrt(2 * 2.0 ** np.arange(6)))  # Losses 1, 2, 4, ... 32.
    validation = jn.Validation(held, slices=3, checks=12, reshuffle=reshuffle)
    fit = jn.fit(
        jn.LinearRegression(),
        jn.Data([0], [0]),
        recipe=jn.Recipe(sgd(0), steps=24, validation=validation),
    )
    assert fit.history.steps.tolist() == list(range(2, 25, 2))
    laps = (2 * fit.history.validation_cost).round().reshape(4, 3)
    assert (laps.sum(axis=1) == 63).all()
    assert (len(np.unique(laps, axis=0)) > 1) == reshuffle
    assert fit.validation_cost == pytest.approx(63 / 6)


@pytest.mark.parametrize(("rows", "k"), [(8, 8), (13, 8), (100, 3), (1001, 7)])
def test_the_parts_of_a_validation_hold_out_each_row_once(rows, k):
    classes = np.arange(rows) % 5 // 4
    parts = [split_rows(rows, 1 / k, classes=classes, part=at)[1] for at in range(k)]
    assert sorted(np.concatenate(parts)) == list(range(rows))
    assert np.ptp([len(part) for part in parts]) <= 1
    with pytest.raises(ValueError, match=f"at most 1 / {k + 1}"):
        jn.Validation(1 / k, part=k)
