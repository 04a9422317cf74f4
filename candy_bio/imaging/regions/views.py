"""What the two region networks are shown: a small view of a picture, whatever its size and exposure."""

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

_OFFSETS = np.array([-1, -1, 1 - math.log(2) / 2], np.float32)[:, None, None]
"""Centre each of the `channels` on 0."""

Matrix = NDArray[np.float64]
"""3x3, acting on (x, y, 1)."""


def similarity(shape: tuple[int, ...], centre: Any, scale: float, angle: float = 0) -> Matrix:
    """Takes `centre` (x, y) to the middle of a canvas, and the direction `angle` (y down) to its right."""
    cos, sin, (x, y) = scale * math.cos(angle), scale * math.sin(angle), centre
    right, down = (shape[1] - 1) / 2 - cos * x - sin * y, (shape[0] - 1) / 2 + sin * x - cos * y
    return np.array([[cos, sin, right], [-sin, cos, down], [0, 0, 1]], float)


def resizing(shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Matrix:
    """Takes a picture's pixels to those of its resized copy."""
    x, y = new_shape[1] / shape[1], new_shape[0] / shape[0]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def warp(image: NDArray[Any], matrix: Matrix, shape: tuple[int, ...], border: int) -> NDArray[Any]:
    """Resample a picture, smoothed first wherever it shrinks, or noise would alias into the result."""
    scale = math.hypot(*matrix[0, :2])
    if scale < 0.8:
        image, matrix = _needed_part(image, matrix, shape, margin=4 / scale)
    while scale <= 0.4:
        image, scale, matrix = cv2.pyrDown(image), 2 * scale, matrix * (2, 2, 1)
    if scale < 0.8:
        image = cv2.GaussianBlur(image, (5, 5), 0.4 / scale)
    return cv2.warpAffine(image, matrix[:2], shape[::-1], borderMode=border)


def canvas_in_picture(matrix: Matrix, shape: tuple[int, ...]) -> list[tuple[float, float]]:
    """The least and the greatest row of a picture that a canvas shows, and likewise its columns."""
    spans = []
    for across, down, start in cv2.invertAffineTransform(matrix[:2]).tolist()[::-1]:
        corners = [start + row * down + column * across for row in (0, shape[0]) for column in (0, shape[1])]
        spans.append((min(corners), max(corners)))
    return spans


def _needed_part(
    image: NDArray[Any], matrix: Matrix, shape: tuple[int, ...], margin: float
) -> tuple[NDArray[Any], Matrix]:
    """What of a picture comes within `margin` of a canvas, and the way from that part to the canvas."""
    sides = []
    for (least, most), size in zip(canvas_in_picture(matrix, shape), image.shape, strict=True):
        first = min(max(int(least - margin), 0), size - 1) // 16 * 16  # so that halving keeps its phase
        sides.append(slice(first, max(int(most + margin), first + 16)))
    moved = matrix.copy()
    moved[:, 2] = matrix @ (sides[1].start, sides[0].start, 1)
    return image[sides[0], sides[1]], moved


def halved(image: NDArray[Any], most_pixels: int) -> tuple[NDArray[Any], Matrix]:
    """A picture halved until it is small enough, and the way from the picture to that."""
    to_small = np.eye(3)
    while image.size > most_pixels and min(image.shape) >= 2 * VIEW[0]:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        to_small = resizing((2, 2), (1, 1)) @ to_small
    return image, to_small


def squeezed(image: NDArray[Any]) -> NDArray[Any]:
    """A whole picture that fills a view, whatever its proportions."""
    return cv2.resize(image, VIEW[::-1], interpolation=cv2.INTER_AREA)


def whole_view(shape: tuple[int, ...]) -> Matrix:
    """Fits a whole picture into a view, on its side if it is upright."""
    scale = min(VIEW[0] / min(shape), VIEW[1] / max(shape))
    return similarity(VIEW, (np.array(shape[::-1]) - 1) / 2, scale, -np.pi / 2 * (shape[0] > shape[1]))


def close_view(fingers: NDArray[np.bool_], palm: NDArray[np.bool_]) -> Matrix | None:
    """Takes these masks to a view that the fingers nearly fill, pointing right. None if there are none."""
    at_base = fingers & (cv2.dilate(palm.view(np.uint8), np.ones((5, 5), np.uint8)) > 0)
    if np.count_nonzero(fingers) < 40 or not at_base.any():
        return None
    points, bases = (cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 1, 2) for mask in (fingers, at_base))
    heading = cmath.rect(1, cmath.phase(complex(*cv2.mean(points)[:2]) - complex(*cv2.mean(bases)[:2])))
    turned = points.astype(np.float32).view(np.complex64) * heading.conjugate()
    (near, far), (top, bottom) = (quantiles(part, 0.002, 0.998) for part in (turned.real, turned.imag))
    scale = min(FINGERS_SIZE / len(points) ** 0.5, 88 / (far - near + 1), 84 / (bottom - top + 1))
    centre = complex(far - 53 / scale, (top + bottom) / 2) * heading
    return similarity(VIEW, (centre.real, centre.imag), scale, cmath.phase(heading))


def channels(view: NDArray[np.float32]) -> NDArray[np.float32]:
    """(3, H, W): brightness as it is, stretched to its own range, and as a logarithm that shows dim skin."""
    ranked = np.sort(view[::3, ::3], axis=None)
    black, white = ranked[ranked.size // 100], ranked[-1 - ranked.size // 100] + np.float32(1e-4)
    plain, stretched, logarithm = planes = np.empty((3, *view.shape), np.float32)
    np.multiply(view, 2 / white, out=plain)
    np.multiply(view - black, 2 / (white - black), out=stretched)
    planes[:2].clip(0, 3, out=planes[:2])
    cv2.log(stretched + np.float32(0.04), logarithm)
    logarithm *= 0.5
    planes += _OFFSETS
    return planes
