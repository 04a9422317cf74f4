"""Miura's score for binary vein maps (Miura, Nagasaka and Miyatake, 2004).

The reference loses `max_shift` rows and columns on each side, and what is left, its core, slides over the
probe. At the offset where they share most pixels, the score is that count over the lit pixels of both:
0.5 for equal maps, 0 for nothing in common. Of tied offsets, the first in reading order counts.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.imaging.miura.overlap import best_overlaps

Search = Callable[[NDArray[np.bool_], NDArray[np.bool_]], tuple[NDArray[np.int64], NDArray[np.int64]]]


def miura_scores(
    references: ArrayLike, probes: ArrayLike, max_shift: tuple[int, int] = (80, 90)
) -> NDArray[np.float64]:
    """Miura's score of each reference against each probe.

    Parameters
    ----------
    references : (N, H, W) array
        Binary vein maps.
    probes : (M, H, W) array
        Binary vein maps of the same size.
    max_shift : (int, int)
        The reach of the search, in rows and columns.

    Returns
    -------
    (N, M) array of float
        From 0 to 0.5, which equal maps score.

    Examples
    --------
    >>> veins = np.eye(20, dtype=bool)
    >>> miura_scores([veins], [np.roll(veins, 2, axis=0)], max_shift=(3, 3)).tolist()
    [[0.5]]
    """
    return miura_match(references, probes, max_shift)[0]


def miura_match(
    references: ArrayLike, probes: ArrayLike, max_shift: tuple[int, int], search: Search = best_overlaps
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """`miura_scores`, and the (N, M, 2) rows and columns by which each probe lies from each reference."""
    references, probes = binary_maps(references), binary_maps(probes)
    if not len(references) or not len(probes):
        return np.zeros((len(references), len(probes))), np.zeros((len(references), len(probes), 2), np.int64)
    height, width = references.shape[1:]
    if probes.shape[1:] != (height, width):
        raise InputError(
            f"references are {height}x{width} but probes are {probes.shape[1]}x{probes.shape[2]}; "
            "give every map the same size"
        )
    limit = (height - 1) // 2, (width - 1) // 2
    shift = np.asarray(max_shift)
    if shift.shape != (2,) or shift.dtype.kind not in "iu" or (shift < 0).any() or (shift > limit).any():
        raise InputError(
            f"max_shift {max_shift} does not fit maps of {height}x{width}; "
            f"give whole rows and columns from (0, 0) to {limit}"
        )
    rows, columns = shift.tolist()
    cores = np.ascontiguousarray(references[:, rows : height - rows, columns : width - columns])
    shared, offsets = search(cores, probes)
    by_probe = zip(probes.view(np.uint8), offsets.swapaxes(0, 1), strict=True)
    lit_in_probes = np.transpose([_lit_in_windows(probe, at, *cores.shape[1:]) for probe, at in by_probe])
    lit_in_cores = np.array([[np.count_nonzero(core)] for core in cores])
    return shared / np.maximum(lit_in_probes + lit_in_cores, 1), offsets - (rows, columns)


def binary_maps(maps: ArrayLike) -> NDArray[np.bool_]:
    """A boolean (N, H, W) stack from maps of any type that hold 0 and one other value, such as 1 or 255."""
    try:
        stack = np.asarray(maps, order="C")
    except ValueError:
        raise InputError("the vein maps differ in size; give every map the same size") from None
    if stack.shape == (0,):
        return np.zeros((0, 0, 0), bool)
    if stack.ndim != 3 or stack.dtype.kind not in "buif":
        raise InputError(f"expected vein maps of shape (N, H, W), not {stack.dtype} of shape {stack.shape}")
    if stack.dtype == bool:
        return stack.view(np.uint8) > 0  # a view of OpenCV's masks holds 255 for True
    lit = stack > 0
    if (stack != lit * stack.max(axis=(1, 2), keepdims=True, initial=0)).any():
        raise InputError(
            "Miura matching needs binary vein maps, but these hold grey levels; "
            "threshold them first, or compare them with CosineMatcher"
        )
    return lit


def _lit_in_windows(
    probe: NDArray[np.uint8], offsets: NDArray[np.int64], height: int, width: int
) -> ArrayLike:
    """Count the probe's lit pixels under a core of this size, at each of (N, 2) offsets."""
    if len(offsets) < 8:  # too few to pay for a table of sums
        return [cv2.countNonZero(probe[y : y + height, x : x + width]) for y, x in offsets.tolist()]
    above, (y, x) = cv2.integral(probe), offsets.T
    return above[y + height, x + width] - above[y + height, x] - above[y, x + width] + above[y, x]
