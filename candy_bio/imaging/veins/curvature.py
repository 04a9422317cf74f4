"""Maximum curvature (Miura, Nagasaka and Miyatake, 2007): the centre lines of dark valleys.

Rows run downwards. The four profiles are horizontal, vertical and the two diagonals.
"""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.imaging.gaussians import Plane, gaussian_derivatives
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.veins.vein_maps import above_median, checked_input, require_length


def maximum_curvature(image: ArrayLike, mask: ArrayLike, sigma: float = 5.0) -> NDArray[np.bool_]:
    """The veins of a (H, W) image inside `mask`, at a scale of `sigma` pixels.

    Curvature is not linear in the grey values, which are used as given: on a scale of 0 to 255, steep
    flanks damp it and the lines come out thinner than on a scale of 0 to 1.

    Parameters
    ----------
    image : (H, W) array
        Grey, with dark veins.
    mask : (H, W) array of bool
        True on the skin.
    sigma : float
        The scale of the derivatives, in pixels.

    Returns
    -------
    (H, W) array of bool
        True on the centre lines of the veins.
    """
    grey, inside = checked_input(image, mask)
    require_length(sigma=sigma)
    orders = (1, 0), (2, 0), (0, 1), (1, 1), (0, 2)
    fx, fxx, fy, fxy, fyy = gaussian_derivatives(grey, sigma, int(np.ceil(4 * sigma)), "edge", orders)
    _curvatures(fx, fy, fxx, fxy, fyy, inside)
    horizontal, vertical, falling, rising = fxx, fyy, fx, fy
    # Rows are scanned as the columns of the transpose, which vectorises. fxy is free by now.
    across = np.zeros(grey.shape[::-1], np.float32)
    _score_centres(cv2.transpose(horizontal, fxy.reshape(across.shape)), 0, 1, across)
    centres = np.asarray(cv2.transpose(across, fxy), np.float32)
    _score_centres(vertical, 0, 1, centres)
    _score_centres(falling, 1, 1, centres)
    _score_centres(rising, 1, -1, centres)
    return above_median(connect_centres(centres))


@kernel
def _curvatures(fx: Plane, fy: Plane, fxx: Plane, fxy: Plane, fyy: Plane, inside: NDArray[np.bool_]) -> None:
    """Overwrite fxx, fyy, fx and fy with the horizontal, vertical, falling and rising curvature."""
    half = np.float32(0.5)
    for y in range(fx.shape[0]):
        for x in range(fx.shape[1]):
            dx, dy, dxx, dxy, dyy = fx[y, x], fy[y, x], fxx[y, x], fxy[y, x], fyy[y, x]
            keep = np.float32(inside[y, x])
            fxx[y, x] = keep * _curvature(dx * dx, dxx)
            fyy[y, x] = keep * _curvature(dy * dy, dyy)
            fx[y, x] = keep * _curvature(half * (dx + dy) * (dx + dy), half * (dxx + dyy) + dxy)
            fy[y, x] = keep * _curvature(half * (dx - dy) * (dx - dy), half * (dxx + dyy) - dxy)


@kernel
def _curvature(squared_slope: np.float32, bend: np.float32) -> np.float32:
    stretch = np.float32(1) + squared_slope
    return bend / (stretch * np.sqrt(stretch))


@kernel
def _score_centres(curvature: Plane, dx: int, dy: int, centres: Plane) -> None:
    """Along steps of (dx, dy), add peak x length of each run of positive curvature at its first peak.

    One sweep learns what lies before each pixel and a second what lies after, a whole row at a time.
    """
    height, width = curvature.shape
    zero, one = np.float32(0), np.float32(1)
    before = np.empty((height, width), np.float32)  # the run's length so far at a new peak, else 0
    for sweep in range(2):
        peaks, lengths = np.zeros(width + height, np.float32), np.zeros(width + height, np.float32)
        for step in range(height):
            along = height - 1 - step if sweep else step
            y = along if dy > 0 else height - 1 - along
            first = height - 1 - along if dx else 0  # each line keeps its place in `peaks` and `lengths`
            peak, length = peaks[first : first + width], lengths[first : first + width]
            row, lead, score = curvature[y], before[y], centres[y]
            if sweep:
                for x in range(width):
                    gain = row[x] * (lead[x] + length[x])
                    score[x] += gain if (lead[x] > zero) & (row[x] >= peak[x]) else zero
            else:
                for x in range(width):
                    longer = length[x] + one
                    lead[x] = longer if row[x] > peak[x] else zero
            for x in range(width):
                value, higher, longer = row[x], max(peak[x], row[x]), length[x] + one
                peak[x] = higher if value > zero else zero
                length[x] = longer if value > zero else zero


@kernel
def connect_centres(centres: Plane) -> Plane:
    """Keep a pixel that has a centre within two steps on both sides, in some direction."""
    height, width = centres.shape
    connected = np.zeros((height, width), np.float32)
    for y in range(height):
        for dx, dy in ((1, 0), (0, 1), (1, 1), (1, -1)):
            if 2 * abs(dy) <= y < height - 2 * abs(dy):
                ahead, far_ahead = centres[y + dy, 3 * dx :], centres[y + 2 * dy, 4 * dx :]
                behind, far_behind = centres[y - dy, dx:], centres[y - 2 * dy]
                row = connected[y, 2 * dx :]
                for x in range(width - 4 * dx):
                    row[x] = max(row[x], min(max(ahead[x], far_ahead[x]), max(behind[x], far_behind[x])))
    return connected
