import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.feature import hog

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.imaging.descriptors.keypoints import descriptor_distances, sift_descriptors
from candy_bio.imaging.descriptors.texture import (
    laplacian_of_gaussian,
    largest_square,
    oriented_gradients,
    uniform_patterns,
)


@pytest.mark.parametrize("shape", [(100, 100), (103, 127)])
def test_hog_equals_scikit_image(shape):
    image = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    image[:30, :30] = 0
    image[60:, 60:] = image[60:, 60:].round()  # gradients that lie on the edges of bins
    for cell, vector in zip((4, 25, 50), oriented_gradients(image), strict=True):
        np.testing.assert_allclose(vector, hog(image, 12, (cell, cell), (2, 2)), atol=1e-5)


def test_a_cell_too_large_for_a_block_is_refused():
    with pytest.raises(InputError, match="do not fit"):
        oriented_gradients(np.ones((99, 100)))


def test_the_laplacian_ignores_a_ramp_and_answers_a_dark_line():
    ramp = np.add.outer(np.arange(11.0), 2 * np.arange(11.0))
    np.testing.assert_allclose(laplacian_of_gaussian(ramp)[2:-2, 2:-2], 0, atol=1e-5)
    ramp[5] -= 10
    response = laplacian_of_gaussian(ramp)[:, 5]
    assert response.argmax() == 5
    assert response[2] == pytest.approx(0, abs=1e-5)


def test_patterns_that_change_twice_at_most_have_a_bin_each():
    ring = ([0, 0, 0, 1, 2, 2, 2, 1], [0, 1, 2, 2, 2, 1, 0, 0])
    bins = []
    for code in range(256):
        image = np.full((3, 3), 0.5)
        image[ring] = bits = [code >> bit & 1 for bit in range(8)]
        histogram = uniform_patterns(image)
        assert (len(histogram), histogram.max()) == (59, 1)
        assert (histogram.argmax() == 58) == (np.count_nonzero(bits != np.roll(bits, 1)) > 2)
        bins.append(histogram.argmax())
    assert np.bincount(bins).tolist() == [1] * 58 + [198]


def test_the_largest_square_lies_inside_the_mask():
    mask = np.zeros((40, 60), bool)
    mask[:21, 5:26] = mask[10:15] = True
    assert largest_square(mask) == (slice(0, 21), slice(5, 26))


def test_descriptor_distances_are_those_of_mutual_nearest_neighbours():
    rng = np.random.default_rng(0)
    sets = [rng.integers(0, 120, (count, 128), np.uint8) for count in (1, 4, 17, 60, 33)]

    def distance(a, b):
        table = cdist(a, b)
        mutual = (table == table.min(axis=0)) & (table == table.min(axis=1, keepdims=True))
        return np.sqrt(np.mean(table[mutual] ** 2))

    np.testing.assert_allclose(
        descriptor_distances(sets[1:], sets), [[distance(a, b) for b in sets] for a in sets[1:]]
    )
    assert descriptor_distances(sets, []).shape == (5, 0)


def test_too_few_keypoints_is_a_failure_to_acquire():
    with pytest.raises(AcquisitionError, match="too few keypoints"):
        sift_descriptors(np.ones((80, 80)), np.ones((80, 80), bool))
