import numpy as np
import pytest

from jaxnn import Data, datasets
from tests.helpers import IRIS


@pytest.mark.parametrize(
    ("name", "number", "truth"),
    [
        ("and", 1, [0, 0, 0, 1]),
        ("XOR", 6, [0, 1, 1, 0]),
        ("or", 7, [0, 1, 1, 1]),
        ("x", 3, [0, 0, 1, 1]),
    ],
)
def test_boolean_functions_by_name_and_number(name, number, truth):
    assert datasets.boolean(name).y.tolist() == datasets.boolean(number).y.tolist() == truth


def test_a_pairing_gives_each_row_at_both_levels_in_turn():
    data = datasets.boolean_pairing("xor", "and")
    assert np.column_stack([data.x, data.h, data.y])[-2:].tolist() == [[1, 1, 0, 0], [1, 1, 1, 1]]
    sums = datasets.modulated_addition(5)
    np.testing.assert_allclose(sums.y, sums.x.sum(axis=1) * np.where(sums.h, 0.3, 1))
    with pytest.raises(ValueError, match="one shape"):
        datasets.pair(np.eye(2), [0, 1], [0])


def test_folds_and_resamples_share_x():
    folds, resamples = datasets.folds(IRIS, 5), datasets.bootstrap(IRIS, 3)
    assert all(data.x is IRIS.x for data in folds + resamples)
    assert (sum(fold.weight for fold in folds) == 4).all()
    assert [data.weight.sum() for data in resamples] == [150] * 3


def test_more_row_weights_than_memory_holds_are_refused():
    data = Data(np.zeros(30_000), np.zeros(30_000))
    with pytest.raises(ValueError, match=r"900,000,000 row weights.*k can be at most 8,333"):
        datasets.folds(data, 30_000)
    with pytest.raises(ValueError, match="n can be at most 8,333"):
        datasets.bootstrap(data, 100_000)
    with pytest.raises(ValueError, match="n must be a whole number from 1 to 1,000,000"):
        datasets.bootstrap(data.take([0, 1]), 10**8)
