"""The shading of a level finger, which follows its outline and is much the same for everybody."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_STEP = 4
"""It changes so slowly along the finger that this many columns can be taken as one."""


def shading_along_outline(level: NDArray[Any], mask: NDArray[np.bool_], reach: float) -> NDArray[Any]:
    """Each pixel's mean over about `reach` pixels, along the curve that keeps its place between the edges."""
    height, width = mask.shape
    narrow = max(width // _STEP, 1), height
    skin = mask.astype(np.float32)
    widths = cv2.reduce(skin, 0, cv2.REDUCE_SUM)[0]
    full = (widths > 0.6 * widths.max()).astype(np.float32)  # not where the frame cuts across a corner
    columns = cv2.transpose(mask.view(np.uint8))
    first, last = (one.view(bool).argmax(axis=1) for one in (columns, cv2.flip(columns, 1)))
    ends = cv2.GaussianBlur(
        np.array([first, height - 1 - last, np.ones(width)], np.float32) * full, (19, 1), 3
    )
    top, bottom, weight = cv2.resize(ends, (narrow[0], 3), interpolation=cv2.INTER_AREA)
    top, span = top / (weight + 1e-6), np.maximum((bottom - top) / (weight + 1e-6), 1) / (height - 1)

    grid: NDArray[Any] = np.indices(narrow[::-1], np.float32)
    rows, places = grid
    skin *= full
    both = np.dstack([cv2.resize(one, narrow, interpolation=cv2.INTER_AREA) for one in (level * skin, skin)])
    straight = cv2.remap(both, places, top + span * rows, cv2.INTER_LINEAR)
    sums = cv2.GaussianBlur(straight, (2 * round(2.5 * reach / _STEP) + 1, 1), reach / _STEP)
    mean: NDArray[Any] = sums[..., 0] / (sums[..., 1] + 1e-6)
    mean = cv2.remap(mean, places, (rows - top) / span, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(mean, (width, height))
