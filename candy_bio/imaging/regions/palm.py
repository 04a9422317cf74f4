"""A square of the palm, below the valleys between the fingers."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.hand import FINGER_CLASSES, PALM_CLASS, look_at_hand
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks
from candy_bio.imaging.regions.canvas import CROP_SIZE, DORSAL_CANVAS, Placement, warp_mask
from candy_bio.imaging.regions.networks import TO_CELLS, class_shares
from candy_bio.imaging.regions.views import VIEW, similarity, warp

_SIDE, _GAP = 0.68, 0.1
"""The square, and its distance from the fingers, as shares of the root of the palm's area."""
_ASIDE = 0.04
"""How far it is moved away from the thumb."""
_SIZES = (1.15, 1.9)
"""That root lies between these multiples of the distance between the outer fingers' bases."""
_SPAN_IN_VIEW = 28
_LEAST_IN_VIEW = 0.75


def square_palm(image: NDArray[np.float32], networks: Networks = SHIPPED_NETWORKS) -> Placement:
    """The fingers are at its top. Its size follows the palm's area, which spreading them leaves alone."""
    close, to_close = look_at_hand(image, networks)
    bases = np.array([_base(finger, close[PALM_CLASS]) for finger in close[FINGER_CLASSES]])
    across = (bases[0] - bases[3]) * np.sign((bases[0] - bases[3]).imag)

    # A second view holds the whole palm. In both, the fingers point right.
    middle = bases.mean() - 0.4 * abs(across)
    wider = similarity(VIEW, (middle.real, middle.imag), _SPAN_IN_VIEW / abs(across))
    shares = class_shares("hand-finder", warp(image, wider @ to_close, VIEW, cv2.BORDER_CONSTANT), networks)
    step = TO_CELLS @ wider
    bases, across = step[0, 0] * bases + complex(*step[:2, 2]), step[0, 0] * across
    size = np.clip(np.sqrt(shares[PALM_CLASS].sum()), *np.multiply(_SIZES, abs(across)))
    down = np.exp(1j * np.angle(_centre(shares[PALM_CLASS]) - bases.mean())) + 1j * across / abs(across)
    centre = bases.mean() + size * (_GAP + _SIDE / 2) * down / abs(down)
    centre += _ASIDE * size * (bases[3] - bases[0]) / abs(across)

    to_canvas = similarity(
        DORSAL_CANVAS, (centre.real, centre.imag), CROP_SIZE / (_SIDE * size), np.angle(-1j * down)
    )
    square = np.pad(np.ones((CROP_SIZE, CROP_SIZE), bool), (DORSAL_CANVAS[0] - CROP_SIZE) // 2)
    inside = square & (cv2.warpAffine(1 - shares[0], to_canvas[:2], DORSAL_CANVAS[::-1]) > 0.5)
    to_canvas = to_canvas @ step @ to_close
    inside &= warp_mask(np.ones(image.shape, bool), to_canvas, DORSAL_CANVAS)
    if inside.sum() < _LEAST_IN_VIEW * square.sum():
        raise AcquisitionError("the palm is not in view")
    return to_canvas, inside


def _base(finger: NDArray[Any], palm: NDArray[Any]) -> complex:
    """The middle of the line where a finger meets the palm."""
    return _centre((cv2.GaussianBlur(finger, (0, 0), 1) * cv2.GaussianBlur(palm, (0, 0), 1)) ** 2)


def _centre(weights: NDArray[Any]) -> complex:
    moments = cv2.moments(weights)
    if moments["m00"] < 0.05:
        raise AcquisitionError("the palm is not in view")
    return complex(moments["m10"], moments["m01"]) / moments["m00"]
