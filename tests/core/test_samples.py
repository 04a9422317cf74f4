import pickle

import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging import normalise

PICTURE = np.random.default_rng(0).integers(0, 250, (6, 6), dtype=np.uint8)
MASK = np.triu(np.ones((6, 6), bool))


def test_a_mask_follows_arithmetic_slices_and_pickling():
    region = Region(PICTURE, MASK)
    assert np.array_equal(mask_of(np.sqrt(region * 0.5)), MASK)
    assert np.array_equal(mask_of(region[1:, ::-1]), MASK[1:, ::-1])
    assert np.array_equal(mask_of(pickle.loads(pickle.dumps(region))), MASK)
    assert type(region.max()) is np.uint8


def test_a_mask_never_stays_with_pixels_that_moved():
    assert mask_of(Region(PICTURE, MASK).T).all()


@pytest.mark.parametrize(
    "saved",
    [
        PICTURE.astype(np.uint16) * 4,
        PICTURE.astype(np.uint16) * 257,
        np.dstack([PICTURE] * 3),
        np.dstack([PICTURE] * 3 + [np.full_like(PICTURE, 255)]),
    ],
)
def test_bit_depth_and_channels_make_no_difference(saved):
    np.testing.assert_array_equal(normalise(saved), normalise(PICTURE))


@pytest.mark.parametrize("value", [0, 255, np.nan])
def test_a_picture_of_nothing_is_a_failure(value):
    with pytest.raises(AcquisitionError):
        normalise(np.full((4, 4), value))
