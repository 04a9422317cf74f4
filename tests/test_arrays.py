import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as numpy_strategies

from candy_bio.arrays import dumps, loads
from candy_bio.core.samples import LitFrames, Region

DTYPES = (
    numpy_strategies.boolean_dtypes() | numpy_strategies.integer_dtypes() | numpy_strategies.floating_dtypes()
)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(numpy_strategies.arrays(DTYPES, numpy_strategies.array_shapes(min_side=0)))
def test_any_numeric_array_comes_back(array):
    np.testing.assert_array_equal(loads(dumps(array.T)), array.T, strict=True)


def test_containers_keep_their_kind_and_regions_their_mask():
    mask = np.eye(3, dtype=bool)
    frames = LitFrames(np.ones((4, 2, 2)), np.ones((4, 3)), {850: np.eye(2)})
    back = loads(dumps({"region": Region(np.ones((3, 3)), mask), 7: (1, [2.5, "x", None]), "frames": frames}))
    assert np.array_equal(back["region"].mask, mask)
    assert back[7] == (1, [2.5, "x", None])
    assert np.array_equal(back["frames"].bands[850], np.eye(2))


def test_objects_are_refused_both_ways():
    with pytest.raises(TypeError, match="set is not a numeric array"):
        dumps([{1}])
    header = json.dumps(["array", "|O", [1]]).encode()
    for data in (
        len(header).to_bytes(4, "little") + header + bytes(8),
        pickle.dumps([1]),
        dumps(np.ones(4))[:-1],
    ):
        with pytest.raises(ValueError):
            loads(data)
