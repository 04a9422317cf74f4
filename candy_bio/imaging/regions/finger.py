"""Find a single finger by its two long edges."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.regions.foreground import thumbnail
from candy_bio.imaging.regions.paths import best_path

_LEAST_EDGE = 0.13
"""The weakest step that is an edge, in the square root of a brightness that runs from 0 to 1."""
_STRONG_EDGE = 0.25
"""Steps count for no more than this, or a glint on the housing would outweigh the finger."""
_STEP = np.array([[-0.5], [-0.5], [0], [0.5], [0.5]], np.float32)


@dataclass(frozen=True)
class _Outline:
    sides: int
    """How many of the two edges are in view. The frame stands in for one that is not."""
    evidence: float
    columns: NDArray[np.int64]
    rows: NDArray[np.float64]
    """(2, columns): the upper and the lower edge."""


def finger_mask(image: NDArray[Any]) -> NDArray[np.bool_]:
    """A finger that runs across or down the picture; everything, if the picture shows only skin."""
    small = thumbnail(image, 160 * 120)
    upright, outline = _search(small)
    if not outline.sides and np.median(small) < 0.15:  # too dark to be all skin
        raise AcquisitionError("no finger found")
    if upright:
        return np.ascontiguousarray(_fill(outline, small.T.shape, image.T.shape).T)
    return _fill(outline, small.shape, image.shape)


def lee_mask(image: NDArray[Any]) -> NDArray[np.bool_]:
    """Lee et al.'s mask: in each column, from the steepest rise above the middle to the steepest fall below.

    The finger must straddle the middle of the picture. The filter is 4 x 40 pixels.
    """
    upright, _ = _search(thumbnail(image, 160 * 120))
    level = cv2.blur(cv2.transpose(image) if upright else image, (40, 1), borderType=cv2.BORDER_REPLICATE)
    step = np.array([[-1], [-1], [1], [1]], np.float32)
    rise = cv2.filter2D(level, -1, step, borderType=cv2.BORDER_REPLICATE)
    half = len(rise) // 2
    mask = _between(rise[:half].argmax(axis=0), half + rise[half:].argmin(axis=0), len(rise))
    return np.ascontiguousarray(mask.T) if upright else mask


def _search(small: NDArray[Any]) -> tuple[bool, _Outline]:
    """Whether the finger runs down the picture, and its outline as it then lies across."""

    def best(picture: NDArray[Any]) -> tuple[bool, _Outline]:
        across, down = _outline(picture), _outline(cv2.transpose(picture))
        upright = (down.sides, down.evidence) > (across.sides, across.evidence)
        return upright, down if upright else across

    bright = best(small)
    if bright[1].sides == 2:
        return bright
    # Light that passes beside a finger makes the background the brighter. A crop's bright rim is narrower.
    upright, dark = best(1 - small)
    top, bottom = np.median(dark.rows, axis=1) / small.shape[upright]
    return (upright, dark) if top > 0.14 and bottom < 0.86 else bright


def _outline(small: NDArray[Any]) -> _Outline:
    """The edges of a bright finger that runs across the picture."""
    height, width = small.shape
    level = np.sqrt(cv2.blur(small, (3, 1)) + 0.02)
    thick = cv2.morphologyEx(level, cv2.MORPH_OPEN, np.ones((11, 1), np.uint8))  # without rails and glints
    spine = best_path(cv2.blur(thick, (1, 25), borderType=cv2.BORDER_CONSTANT), 0.3)
    rows, columns = np.arange(height)[:, None], np.arange(width)
    above = rows < spine
    rise = np.clip(cv2.filter2D(level, -1, _STEP), -_STRONG_EDGE, _STRONG_EDGE)
    gain = (rise + cv2.filter2D(thick, -1, _STEP)) / 2
    top, bottom = best_path(gain * above, 0.08), best_path(-gain * ~above, 0.08)
    steps = np.array([rise[top, columns], -rise[bottom, columns]])
    strength = cv2.blur(steps.mean(axis=0), (1, 5)).ravel()
    seen = np.flatnonzero(strength >= 0.3 * np.quantile(strength, 0.8))
    edges = np.array([np.full(width, -0.5), np.full(width, height - 0.5)])
    if seen.size < width / 4 or not seen.size / 10 < np.median(bottom - top) < seen.size:  # no finger's shape
        return _Outline(0, width, columns, edges)
    span = slice(seen[0], seen[-1] + 1)
    inside = small[:, span][((rows >= top) & (rows <= bottom))[:, span]]
    sides = 0
    for side, (path, beyond) in enumerate([(top, rows < top), (bottom, rows > bottom)]):
        outside = small[:, span][beyond[:, span]]
        if inside.size and outside.size and _is_edge(*map(np.median, (steps[side, span], inside, outside))):
            edges[side], sides = path, sides + 1
    if not sides:
        return _Outline(0, width, columns, edges)
    return _Outline(sides, float(strength[span].sum()), columns[span], edges[:, span])


def _is_edge(step: float, inside: float, outside: float) -> bool:
    """Beyond a vein lies more skin. Beyond an edge it is darker; if it is black, a faint edge will do."""
    return outside < 0.65 * inside and step > (_LEAST_EDGE if outside > 0.02 else _LEAST_EDGE / 4)


def _fill(outline: _Outline, small: tuple[int, ...], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    x = (np.arange(shape[1]) + 0.5) * small[1] / shape[1] - 0.5
    smooth = cv2.GaussianBlur(outline.rows, (9, 1), 0, borderType=cv2.BORDER_REPLICATE)
    top, bottom = ((np.interp(x, outline.columns, row) + 0.5) * shape[0] / small[0] for row in smooth)
    bottom[(x < outline.columns[0] - 0.5) | (x > outline.columns[-1] + 0.5)] = 0
    return _between(top.round(), bottom.round(), shape[0])


def _between(top: NDArray[np.number], bottom: NDArray[np.number], height: int) -> NDArray[np.bool_]:
    rows = np.arange(height, dtype=np.int32)[:, None]
    return (rows >= top.astype(np.int32)) & (rows < bottom.astype(np.int32))
