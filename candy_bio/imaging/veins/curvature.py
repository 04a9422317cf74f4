"""Maximum curvature (Miura, Nagasaka and Miyatake, 2007): the centre lines of dark valleys.

Rows run downwards. The four profiles are horizontal, vertical and the two diagonals.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.imaging.jit import inner, kernel
from candy_bio.imaging.vectors import LANES, floats, load, maximum, minimum, ramp, sqrt, store, where
from candy_bio.imaging.veins.derivatives import Plane, gaussian_derivatives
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
    height, width = grey.shape
    margins = 0, -height % LANES, 0, -width % LANES  # rows and columns then hold whole vectors
    grey = cv2.copyMakeBorder(grey, *margins, cv2.BORDER_REPLICATE)
    keep = cv2.copyMakeBorder(inside.astype(np.float32), *margins, cv2.BORDER_CONSTANT)
    orders = (1, 0), (2, 0), (0, 1), (1, 1), (0, 2)
    planes = gaussian_derivatives(grey, sigma, int(np.ceil(4 * sigma)), "edge", orders)
    _curvatures(planes.reshape(5, -1), keep.ravel())
    falling, horizontal, rising, spare, vertical = planes

    def add_centres(curvature: Plane, dx: int, dy: int, centres: Plane) -> Plane:
        runs = np.zeros((4, sum(curvature.shape)), np.float32)
        _add_centres(curvature, dx, dy, runs, spare.reshape(curvature.shape), centres)
        return centres

    # Rows are scanned as the columns of the transpose.
    across = add_centres(cv2.transpose(horizontal), 0, 1, np.zeros(grey.shape[::-1], np.float32))
    centres = cv2.transpose(across, horizontal)
    for curvature, dx, dy in (vertical, 0, 1), (falling, 1, 1), (rising, 1, -1):
        add_centres(curvature, dx, dy, centres)
    return above_median(connect_centres(centres[:height, :width]))


def connect_centres(centres: Plane) -> Plane:
    """Keep a pixel that has a centre within two steps on both sides, in some direction."""
    height, width = centres.shape
    padded = cv2.copyMakeBorder(centres, 2, 2, 2, LANES + 1, cv2.BORDER_CONSTANT)
    connected = np.empty(height * width + LANES, np.float32)
    _connect(padded, height, width, connected)
    return connected[:-LANES].reshape(height, width)


def curvatures_in_numpy(x: Plane, xx: Plane, y: Plane, xy: Plane, yy: Plane) -> list[Plane]:
    """What `_curvatures` computes from the derivatives: falling, horizontal, rising and vertical."""
    curvatures = []
    for degrees in (45, 0, -45, 90):
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        slope = cos * x + sin * y
        bend = cos**2 * xx + 2 * cos * sin * xy + sin**2 * yy
        curvatures.append(bend / (1 + slope**2) ** 1.5)
    return curvatures


@kernel
def _curvatures(planes: Plane, keep: Plane) -> None:
    """Overwrite fx, fxx, fy and fyy with the falling, horizontal, rising and vertical curvature."""
    for at in range(0, len(keep), LANES):
        x, xx, y = load(planes, (0, at)), load(planes, (1, at)), load(planes, (2, at))
        xy, yy, inside = load(planes, (3, at)), load(planes, (4, at)), load(keep, at)
        store(planes, (0, at), inside * _curvature(0.5 * (x + y) * (x + y), 0.5 * (xx + yy) + xy))
        store(planes, (1, at), inside * _curvature(x * x, xx))
        store(planes, (2, at), inside * _curvature(0.5 * (x - y) * (x - y), 0.5 * (xx + yy) - xy))
        store(planes, (4, at), inside * _curvature(y * y, yy))


@inner
def _curvature(squared_slope: Any, bend: Any) -> Any:
    """The curvature of a profile, from its squared slope and its second derivative."""
    stretch = 1 + squared_slope
    return bend / (stretch * sqrt(stretch))


def centres_in_numpy(profile: Plane) -> Plane:
    """What `_add_centres` adds along one line of curvatures."""
    centres = np.zeros_like(profile)
    edges = np.flatnonzero(np.diff(profile > 0, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        valley = profile[start:end]
        centres[start + valley.argmax()] = valley.max() * len(valley)
    return centres


@kernel
def _add_centres(curvature: Plane, dx: int, dy: int, runs: Plane, before: Plane, centres: Plane) -> None:
    """Score the centre of each valley along steps of (dx, dy), and add the scores to `centres`.

    A valley is a run of positive curvature. Its centre is its first peak, and its score is that peak times
    its length. A forward sweep notes in `before` the run's length so far at each new peak, and a backward
    sweep adds the length after it. For each sweep, `runs` holds the peak and the length of each line's
    current run.
    """
    height, width = curvature.shape
    for sweep in range(2):
        for step in range(height):
            along = height - 1 - step if sweep else step
            y, first = along if dy > 0 else height - 1 - along, dx * (height - 1 - along)
            for x in range(0, width, LANES):
                peaks, lengths = (2 * sweep, first + x), (2 * sweep + 1, first + x)
                value, peak, length = load(curvature, (y, x)), load(runs, peaks), load(runs, lengths)
                if sweep:
                    lead = load(before, (y, x))
                    gain = where((lead > 0) & (value >= peak), value * (lead + length), 0)
                    store(centres, (y, x), load(centres, (y, x)) + gain)
                else:
                    store(before, (y, x), where(value > peak, length + 1, 0))
                store(runs, peaks, where(value > 0, maximum(peak, value), 0))
                store(runs, lengths, where(value > 0, length + 1, 0))


def connect_centres_in_numpy(centres: Plane) -> Plane:
    """What `_connect` computes."""
    padded = np.pad(centres, 2, constant_values=np.nan)
    connected = np.zeros_like(centres)
    for direction in np.array([(0, 1), (1, 0), (1, 1), (1, -1)]):
        moved = [np.roll(padded, steps * direction, (0, 1))[2:-2, 2:-2] for steps in (1, 2, -1, -2)]
        ahead, behind = np.maximum(*moved[:2]), np.maximum(*moved[2:])
        connected = np.fmax(connected, np.minimum(ahead, behind))  # NaN where a step leaves the image
    return connected


@kernel
def _connect(padded: Plane, height: int, width: int, connected: Plane) -> None:
    """Fill `connected` as `connect_centres` describes.

    A direction counts only where both of its steps to each side stay within the image.
    """
    stride = padded.shape[1]
    for y in range(height):
        tall = floats(2 <= y < height - 2) > 0
        for x in range(0, width, LANES):
            at, best = (y + 2) * stride + x + 2, floats(0)
            wide = (ramp() >= 2 - x) & (ramp() < width - 2 - x)
            for step, fits in (1, wide), (stride, tall), (stride + 1, wide & tall), (stride - 1, wide & tall):
                ahead = maximum(load(padded, at + step), load(padded, at + 2 * step))
                behind = maximum(load(padded, at - step), load(padded, at - 2 * step))
                best = maximum(best, where(fits, minimum(ahead, behind), 0))
            store(connected, y * width + x, best)
