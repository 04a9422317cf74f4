"""Find a single finger: with the skin finder, or with Lee et al.'s edge filter."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.hand import find_fingers
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks
from candy_bio.imaging.regions.foreground import thumbnail
from candy_bio.imaging.regions.skin import skin_mask

_LEAST_SOLIDITY = 0.75
"""A finger fills this share of its convex hull, even where it widens into the palm."""
_USUAL_SOLIDITY = 0.92
"""A closed hand fills less than this, and few fingers do."""


def finger_mask(image: NDArray[Any], networks: Networks = SHIPPED_NETWORKS) -> NDArray[np.bool_]:
    """The mask of one finger, at any angle and in any light. A ready-made crop is all finger.

    Raises `AcquisitionError` if the skin has the shape of something else, such as a whole hand.
    """
    mask = skin_mask(image, folds=False, networks=networks)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = max(outlines, key=cv2.contourArea)
    solidity = cv2.contourArea(outline) / cv2.contourArea(cv2.convexHull(outline))
    if solidity < _LEAST_SOLIDITY or (solidity < _USUAL_SOLIDITY and _shows_four_fingers(image, networks)):
        raise AcquisitionError("not a single finger")
    return mask


def _shows_four_fingers(image: NDArray[Any], networks: Networks) -> bool:
    """Whether the picture would do for the anatomy `hand`."""
    try:
        find_fingers(image, networks)
    except AcquisitionError:
        return False
    return True


def lee_mask(image: NDArray[Any]) -> NDArray[np.bool_]:
    """Lee et al.'s mask: in each column, from the steepest rise above the middle to the steepest fall below.

    The finger must straddle the middle of the picture. The filter is 4 x 40 pixels.
    """
    small = thumbnail(image, 160 * 120)
    # Most of a picture's edges run along its finger.
    upright = np.square(np.diff(small, axis=1)).sum() > np.square(np.diff(small, axis=0)).sum()
    level = cv2.blur(cv2.transpose(image) if upright else image, (40, 1), borderType=cv2.BORDER_REPLICATE)
    step = np.array([[-1], [-1], [1], [1]], np.float32)
    rise = cv2.filter2D(level, -1, step, borderType=cv2.BORDER_REPLICATE)
    half = len(rise) // 2
    top, bottom = rise[:half].argmax(axis=0), half + rise[half:].argmin(axis=0)
    rows = np.arange(len(rise))[:, None]
    mask = (rows >= top) & (rows < bottom)
    return np.ascontiguousarray(mask.T) if upright else mask
