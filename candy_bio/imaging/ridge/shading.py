"""The shading of a level finger, which follows its outline and is much the same for everybody."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


def shading_along_outline(level: NDArray[Any], mask: NDArray[np.bool_], reach: float) -> NDArray[Any]:
    """Each pixel's mean over about `reach` pixels, along the curve that keeps its place between the edges."""
    height, width = mask.shape
    widths = np.count_nonzero(mask, axis=0)
    full = (widths > 0.6 * widths.max()).astype(np.float32)  # not where the frame cuts across a corner
    ends = np.array([mask.argmax(axis=0), height - 1 - mask[::-1].argmax(axis=0), np.ones(width)], np.float32)
    top, bottom, weight = cv2.GaussianBlur(ends * full, (19, 1), 3)
    top, span = top / (weight + 1e-6), np.maximum((bottom - top) / (weight + 1e-6), 1) / (height - 1)

    grid: NDArray[Any] = np.indices(mask.shape, np.float32)
    rows, columns = grid
    inside = mask * full
    straight = cv2.remap(np.dstack([level * inside, inside]), columns, top + span * rows, cv2.INTER_LINEAR)
    for _ in range(2):  # two boxes are near enough to a Gaussian, and far quicker
        straight = cv2.blur(straight, (2 * round(1.22 * reach) + 1, 1))
    mean: NDArray[Any] = straight[..., 0] / (straight[..., 1] + 1e-6)
    return cv2.remap(mean, columns, (rows - top) / span, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
