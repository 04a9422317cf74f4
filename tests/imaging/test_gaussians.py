import cv2
import numpy as np
import pytest
from scipy import ndimage

from candy_bio.imaging.gaussians import gaussian_blur, gaussian_derivatives

every_shape = pytest.mark.parametrize("shape", [(45, 70), (3, 16), (20, 5), (1, 1), (2, 129)])


@every_shape
@pytest.mark.parametrize("sigma", [1.0, 1.25, 6.0])
@pytest.mark.parametrize(("border", "mode"), [("edge", "nearest"), ("symmetric", "reflect")])
def test_derivatives_equal_scipys(shape, sigma, border, mode):
    image, orders = (
        np.random.default_rng(0).random(shape, np.float32),
        [(1, 0), (0, 2), (2, 0), (0, 1), (1, 1)],
    )
    for order, plane in zip(
        orders, gaussian_derivatives(image, sigma, int(4 * sigma), border, orders), strict=True
    ):
        np.testing.assert_allclose(
            plane, ndimage.gaussian_filter(image, sigma, order[::-1], mode=mode), atol=2e-5
        )


@every_shape
@pytest.mark.parametrize("radius", [0, 2, 9])
def test_a_blur_equals_opencvs(shape, radius):
    image = np.random.default_rng(0).random(shape, np.float32)
    expected = cv2.GaussianBlur(image, (2 * radius + 1,) * 2, 1.7)
    np.testing.assert_allclose(gaussian_blur(image, 1.7, radius), expected, atol=1e-6)
