"""Views: the small resampled parts of a picture that the two region finders are shown.

A view is given by a 3x3 matrix that takes (x, y, 1) of the picture to the view. Here y runs down, and whole
numbers are the middles of pixels. Shapes are (rows, columns), and angles are in radians, clockwise.
"""

import cmath
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.regions.foreground import quantiles

VIEW = (96, 128)
"""Rows and columns of a view."""
FINGERS_SIZE = 60
"""In a close view, the root of the area that the four fingers cover, in pixels."""
PALM_SIZE = 54
"""In a view of a palm, the root of the palm's area, in pixels."""
WIDER = 0.8
"""The zoom of a second try at a close view, relative to the first."""
_SKIN_FILL = 0.8
"""In a close view, a piece of skin spans this share of the width or of the height."""

_OFFSETS = np.array([-1, -1, 1 - math.log(2) / 2], np.float32)[:, None, None]
"""Added to the three `channels`, to centre each on 0."""

Matrix = NDArray[np.float64]
"""3x3, acting on (x, y, 1)."""


def similarity(shape: tuple[int, ...], centre: Any, scale: float, angle: float = 0) -> Matrix:
    """The matrix that takes `centre` (x, y) to the middle of a canvas, with `angle` pointing right."""
    x, y = centre
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    right = (shape[1] - 1) / 2 - cos * x - sin * y
    down = (shape[0] - 1) / 2 + sin * x - cos * y
    return np.array([[cos, sin, right], [-sin, cos, down], [0, 0, 1]], float)


def resizing(shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Matrix:
    """The matrix that takes a picture's pixels to those of its resized copy."""
    x, y = new_shape[1] / shape[1], new_shape[0] / shape[0]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def warp(image: NDArray[Any], matrix: Matrix, shape: tuple[int, ...], border: int) -> NDArray[Any]:
    """Resample a picture onto a canvas. One that shrinks is smoothed first, or its noise would alias."""
    scale = math.hypot(*matrix[0, :2])
    if scale < 0.8:
        image, matrix = _needed_part(image, matrix, shape, margin=4 / scale)
    while scale <= 0.4:
        image = cv2.pyrDown(image)
        scale, matrix = 2 * scale, matrix * (2, 2, 1)
    if scale < 0.8:
        image = cv2.GaussianBlur(image, (5, 5), 0.4 / scale)
    return cv2.warpAffine(image, matrix[:2], shape[::-1], borderMode=border)


def canvas_in_picture(matrix: Matrix, shape: tuple[int, ...]) -> list[tuple[float, float]]:
    """The part of a picture that a canvas shows, as [(first row, last row), (first column, last column)]."""
    spans = []
    for across, down, start in cv2.invertAffineTransform(matrix[:2]).tolist()[::-1]:
        corners = [start + row * down + column * across for row in (0, shape[0]) for column in (0, shape[1])]
        spans.append((min(corners), max(corners)))
    return spans


def _needed_part(
    image: NDArray[Any], matrix: Matrix, shape: tuple[int, ...], margin: float
) -> tuple[NDArray[Any], Matrix]:
    """The part of a picture within `margin` pixels of a canvas, and the matrix from it to the canvas."""
    sides = []
    for (least, most), size in zip(canvas_in_picture(matrix, shape), image.shape, strict=True):
        first = min(max(int(least - margin), 0), size - 1) // 16 * 16  # so that halving keeps its phase
        sides.append(slice(first, max(int(most + margin), first + 16)))
    moved = matrix.copy()
    moved[:, 2] = matrix @ (sides[1].start, sides[0].start, 1)
    return image[sides[0], sides[1]], moved


def halved(image: NDArray[Any], most_pixels: int) -> tuple[NDArray[Any], Matrix]:
    """A picture halved until it is small enough, and the matrix from the picture to the result."""
    to_small = np.eye(3)
    while image.size > most_pixels and min(image.shape) >= 2 * VIEW[0]:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        to_small = resizing((2, 2), (1, 1)) @ to_small
    return image, to_small


def squeezed(image: NDArray[Any]) -> NDArray[Any]:
    """The whole picture, resized to fill a view whatever its proportions."""
    return cv2.resize(image, VIEW[::-1], interpolation=cv2.INTER_AREA)


def whole_view(shape: tuple[int, ...]) -> Matrix:
    """The matrix that fits a whole picture into a view, on its side if the picture is upright."""
    scale = min(VIEW[0] / min(shape), VIEW[1] / max(shape))
    middle = (np.array(shape[::-1]) - 1) / 2
    angle = -np.pi / 2 if shape[0] > shape[1] else 0
    return similarity(VIEW, middle, scale, angle)


def close_view(fingers: NDArray[np.bool_], palm: NDArray[np.bool_]) -> Matrix | None:
    """The matrix to a view that the fingers nearly fill, pointing right. None if the masks show none."""
    at_base = fingers & (cv2.dilate(palm.view(np.uint8), np.ones((5, 5), np.uint8)) > 0)
    if np.count_nonzero(fingers) < 40 or not at_base.any():
        return None
    points, bases = (cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 1, 2) for mask in (fingers, at_base))
    heading = cmath.rect(1, cmath.phase(complex(*cv2.mean(points)[:2]) - complex(*cv2.mean(bases)[:2])))

    # As complex numbers, the fingers' pixels are turned until the fingers point along the real axis.
    turned = points.astype(np.float32).view(np.complex64) * heading.conjugate()
    near, far = quantiles(turned.real, 0.002, 0.998)
    top, bottom = quantiles(turned.imag, 0.002, 0.998)
    # The fingers may be at most 88 pixels long and 84 across, and their tips lie 53 right of the middle.
    scale = min(FINGERS_SIZE / len(points) ** 0.5, 88 / (far - near + 1), 84 / (bottom - top + 1))
    centre = complex(far - 53 / scale, (top + bottom) / 2) * heading
    return similarity(VIEW, (centre.real, centre.imag), scale, cmath.phase(heading))


def skin_view(skin: NDArray[np.bool_]) -> Matrix:
    """The matrix from a mask, which must not be empty, to a view that it fills lengthwise."""
    centre, (width, height), degrees = cv2.minAreaRect(cv2.findNonZero(skin.view(np.uint8)))
    if width < height:
        width, height, degrees = height, width, degrees + 90
    scale = _SKIN_FILL * min(VIEW[1] / (width + 1), VIEW[0] / (height + 1))
    return similarity(VIEW, centre, scale, math.radians(degrees))


def channels(view: NDArray[np.float32]) -> NDArray[np.float32]:
    """A view as a finder's (3, H, W) input, which does not depend on the exposure.

    The channels are the brightness relative to the view's white, the brightness stretched from its black to
    its white, and the logarithm of that, which shows dim skin.
    """
    ranked = np.sort(view[::3, ::3], axis=None)
    black = ranked[ranked.size // 100]
    white = ranked[-1 - ranked.size // 100] + np.float32(1e-4)
    plain, stretched, logarithm = planes = np.empty((3, *view.shape), np.float32)
    np.multiply(view, 2 / white, out=plain)
    np.multiply(view - black, 2 / (white - black), out=stretched)
    planes[:2].clip(0, 3, out=planes[:2])
    cv2.log(stretched + np.float32(0.04), logarithm)
    logarithm *= 0.5
    planes += _OFFSETS
    return planes
