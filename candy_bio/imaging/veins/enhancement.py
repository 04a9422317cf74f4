"""Running the vein enhancer, a small residual autoencoder stored as ONNX. It needs no torch."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, open_network
from candy_bio.imaging.veins.vein_maps import checked_input

SHIPPED_WEIGHTS = SHIPPED_NETWORKS["enhancer"]
STRIDE = 4
"""The network halves an image twice, so its input's sides are multiples of this."""

_WINDOW = (17, 17)


def local_contrast(image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """A network's input: log brightness less its local mean, at a fixed spread, and 0 off the mask.

    This takes out a sensor's gain and gamma and most of its shading, which simulated images get least right.
    """
    inside = mask.astype(np.float32)
    log = cv2.log(np.maximum(image, 0) + np.float32(0.02)) * inside
    detail = (log - cv2.blur(log, _WINDOW) / (cv2.blur(inside, _WINDOW) + np.float32(1e-6))) * inside
    spread = np.abs(detail).sum() / max(np.count_nonzero(mask), 1) + np.float32(1e-4)
    size = np.abs(detail / np.float32(spread))
    # This is arcsinh, which numpy takes ten times as long for on processors without AVX-512.
    return np.copysign(cv2.log(size + np.sqrt(size * size + 1)), detail)


def vein_probability(
    image: ArrayLike, mask: ArrayLike, weights: Path = SHIPPED_WEIGHTS
) -> NDArray[np.float32]:
    """The probability that each pixel is vein. The image runs from 0 to 1, at the scale of a region."""
    grey, inside = checked_input(image, mask)
    height, width = grey.shape
    padded = np.pad(local_contrast(grey, inside), ((0, -height % STRIDE), (0, -width % STRIDE)))
    (probability,) = open_network(weights, "enhancer").run(None, {"contrast": padded[None, None]})
    return probability[0, 0, :height, :width] * inside
