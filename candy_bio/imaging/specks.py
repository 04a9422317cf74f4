"""Specks: the few pixels of a picture that say nothing about the scene, such as stuck pixels and glints.

Two kinds are found. An *outlier* is far brighter than all but a small share of the picture. A *lone pixel*
is far brighter or darker than its neighbours. Lines, edges, noise and fine texture are neither.

Pictures are grey, (H, W) and float32. Pixels are named by their flat indices, counted row after row.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

SMALL_SHARE = 0.02
"""At most this share of a picture's pixels can be specks."""
_HEADROOM = 1.5
"""White is at most this many times the bright level, which is the value that `SMALL_SHARE` exceeds."""
_GAP = 0.101
"""Pixels above an empty stretch of the histogram this wide, as a share of the bright level, are outliers."""
_LEAST_STEP = 51
"""A lone pixel differs from its neighbours by more than this, in 255ths of white..."""
_NOISE_FACTOR = 10
"""...and by more than this many times the picture's mean such difference, which measures its texture."""
_LEAST_PIXELS = 32 * 32
"""A smaller picture has no specks: gaps in its histogram are chance, and each pixel is part of the scene."""
_SAMPLES = 4096
"""The bright level is read from about this many pixels."""
_FILLED_DEPTH = 3
"""A patch of specks is filled from its rim to this depth, in pixels. A larger glint stays bright."""

Picture = NDArray[np.float32]
Pixels = NDArray[np.intp]


def white_level(image: NDArray[Any], peak: float) -> float:
    """The brightest value of a picture that is not an outlier. In a clean picture, that is its `peak`."""
    if image.size < _LEAST_PIXELS:
        return peak
    bright = _bright_level(image)
    if not 0 < bright * (1 + _GAP) < peak:  # a map of a few lines on black has no outliers either
        return peak
    values = np.sort(image[image >= bright])
    values = values[values <= _HEADROOM * bright]
    (gaps,) = np.nonzero(np.diff(values) > _GAP * bright)
    return float(values[gaps[0]] if gaps.size else values[-1])


def _bright_level(image: NDArray[Any]) -> float:
    """The value that only `SMALL_SHARE` of a picture's pixels exceed, estimated from an even sample."""
    step = max(image.size // _SAMPLES, 1)
    while math.gcd(step, image.shape[-1]) > 1:  # or the sample would hold a few whole columns
        step += 1
    sample = np.sort(image.ravel()[::step].astype(np.float32))
    return float(sample[-1 - int(SMALL_SHARE * sample.size)])


def lone_pixels(image: Picture) -> Pixels:
    """The pixels that differ far from all their neighbours, or from all but one. White must be 1."""
    none = np.empty(0, np.intp)
    if min(image.shape) < 3 or image.size < _LEAST_PIXELS:
        return none
    # Eight bits are enough to find them, and several times faster.
    levels = cv2.convertScaleAbs(image, alpha=255)
    deviations = cv2.absdiff(levels, cv2.medianBlur(levels, 3))
    if deviations.max() <= _LEAST_STEP:
        return none
    least_step = max(_LEAST_STEP, _NOISE_FACTOR * cv2.mean(deviations)[0])
    candidates = np.flatnonzero(deviations > int(least_step))
    if candidates.size > SMALL_SHARE * image.size:  # so many are a pattern, such as a print's dots
        return none
    if cv2.countNonZero(image) <= candidates.size:
        return none  # a few marks on pure black are a drawing, which no sensor gives

    # A pixel of a line, or at a corner, also differs from the median, but has neighbours like itself.
    own = levels.take(candidates).astype(np.int16)
    neighbours = np.sort(levels.take(_neighbours(candidates, image.shape)), axis=1)
    second_darkest, second_brightest = neighbours[:, 1], neighbours[:, -2]
    step = np.maximum(own - second_brightest, second_darkest - own)
    return candidates[step > least_step]


def fill_outliers(image: Picture, white: float) -> None:
    """Fill in the pixels that are brighter than white, in place. The middle of a large glint turns white."""
    outliers = np.flatnonzero(image > white)
    image.put(outliers, white)
    fill_in(image, outliers)


def fill_in(image: Picture, specks: Pixels) -> None:
    """Give each speck, in place, the median of its neighbours that are not specks.

    The middle of a large patch has no such neighbours, and keeps its values.
    """
    unknown = np.zeros(image.size, bool)
    unknown[specks] = True
    for _ in range(_FILLED_DEPTH):
        neighbours = _neighbours(specks, image.shape)
        known = ~unknown[neighbours]
        values = np.sort(np.where(known, image.take(neighbours), np.inf), axis=1)
        counts = known.sum(axis=1)
        (on_rim,) = np.nonzero(counts)
        image.put(specks[on_rim], values[on_rim, counts[on_rim] // 2])
        unknown[specks[on_rim]] = False
        specks = specks[counts == 0]
        if not specks.size:
            return


def _neighbours(pixels: Pixels, shape: tuple[int, ...]) -> Pixels:
    """(pixels, 8): the neighbours of each pixel. The picture is mirrored at its border."""
    height, width = shape
    rows, columns = np.divmod(pixels[:, None], width)
    rows = _mirrored(rows + np.array([-1, -1, -1, 0, 0, 1, 1, 1]), height)
    columns = _mirrored(columns + np.array([-1, 0, 1, -1, 1, -1, 0, 1]), width)
    return rows * width + columns


def _mirrored(indices: Pixels, size: int) -> Pixels:
    """Indices from -1 to `size`, with those two reflected to 1 and `size` - 2."""
    last = size - 1
    return np.maximum(last - np.abs(last - np.abs(indices)), 0)
