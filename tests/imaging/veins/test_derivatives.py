import numpy as np
import pytest
from scipy import ndimage

from candy_bio.imaging.veins.derivatives import gaussian_derivatives


@pytest.mark.parametrize("shape", [(45, 70), (3, 16), (20, 5), (1, 1), (2, 129)])
@pytest.mark.parametrize("sigma", [1.0, 1.25, 6.0])
@pytest.mark.parametrize(("border", "mode"), [("edge", "nearest"), ("symmetric", "reflect")])
def test_derivatives_equal_scipys(shape, sigma, border, mode):
    image = np.random.default_rng(0).random(shape, np.float32)
    orders = [(1, 0), (0, 2), (2, 0), (0, 1), (1, 1)]
    expected = [ndimage.gaussian_filter(image, sigma, order[::-1], mode=mode) for order in orders]
    planes = gaussian_derivatives(image, sigma, int(4 * sigma), border, orders)
    np.testing.assert_allclose(planes, expected, atol=2e-5)
