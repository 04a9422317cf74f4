import numpy as np
import pytest
from numba import njit

from candy_bio.imaging.vectors import (
    LANES,
    WORDS,
    aligned,
    any_lane,
    floats,
    lane_sum,
    load,
    maximum,
    minimum,
    ramp,
    sqrt,
    store,
    where,
)


def test_floats_give_what_numpy_does_in_each_lane():
    @njit
    def compute(values, result, whole):
        a, b = load(values, (0, 1)), load(values, values.shape[1])
        store(result, (0, 0), (2 - a) * b / 4 + ramp())
        store(result, (1, 0), where((a < b) & ~(a <= 1) | (b >= 8), sqrt(a), 3))
        store(result, (2, 0), minimum(a, b) - maximum(b, floats(5)))
        store(whole, 0, a * 100)
        return any_lane(a > 9), any_lane(a > 0)

    values = np.random.default_rng(0).uniform(0, 9, (2, LANES + 1)).astype(np.float32)
    a, b, result, whole = (
        values[0, 1:],
        values[1, :-1],
        np.empty((3, LANES), np.float32),
        np.empty(LANES, np.uint16),
    )
    assert compute(values, result, whole) == (False, True)
    np.testing.assert_allclose(result[0], (2 - a) * b / 4 + np.arange(LANES), atol=1e-5)
    np.testing.assert_array_equal(result[1], np.where((a < b) & (a > 1) | (b >= 8), np.sqrt(a), 3))
    np.testing.assert_array_equal(result[2], np.minimum(a, b) - np.maximum(b, 5))
    np.testing.assert_array_equal(whole, (a * 100).astype(np.uint16))


def test_words_give_what_numpy_does_in_each_bit():
    @njit
    def compute(words):
        a, b = load(words, (0, 0)), load(words, (1, 0))
        store(words, (2, 0), (a ^ b) & ~load(words, (2, 0)) | a & b)

    words = np.random.default_rng(0).integers(2**64, size=(3, WORDS), dtype=np.uint64)
    a, b, c = words.copy()
    compute(words)
    np.testing.assert_array_equal(words[2], (a ^ b) & ~c | a & b)


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint16])
def test_narrow_integers_load_as_floats_and_their_lanes_add_up(kind):
    values = aligned((2, LANES), kind)
    assert values.ctypes.data % 64 == 0 and not values.any()
    values[:] = np.random.default_rng(0).integers(np.iinfo(kind).min, np.iinfo(kind).max, values.shape)
    assert njit(lambda values: lane_sum(load(values, (1, 0))))(values) == values[1].sum(dtype=int)
