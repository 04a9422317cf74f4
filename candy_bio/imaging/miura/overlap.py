"""The shift at which two binary maps share most pixels, for 64 probes at a time.

The probes are interleaved, so that one word holds one pixel of each. A reference is sparse, so its
correlation with them is a sum, over its lit pixels, of the window of words that starts there. Veins are
lines, so most lit pixels lie in runs along a row. From one shift in x to the next, a run gains one window
and loses one, however long it is. All of it is in integers, so the counts are exact.
"""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.miura.counters import GROUP, Words, accumulate, add_windows, first_maxima
from candy_bio.imaging.vectors import WORDS

_WORD_BITS = 64
_BLOCK = 2048  # words filled at a time, which stay in the first-level cache
Places = NDArray[np.intp]


def best_overlaps(
    cores: NDArray[np.bool_], probes: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Slide each of (N, h, w) `cores` over each of (M, H, W) `probes`, never past its edge.

    Gives the most lit pixels in common (N, M), and the first offset in reading order that has them (N, M, 2).
    """
    counts = np.empty((len(cores), len(probes)), np.int64)
    offsets = np.empty((*counts.shape, 2), np.int64)
    rows, columns = probes.shape[1] - cores.shape[1] + 1, probes.shape[2] - cores.shape[2] + 1
    runs = [_runs(core, probes.shape[1]) for core in cores]
    for first in range(0, len(probes), _WORD_BITS):
        group = probes[first : first + _WORD_BITS]
        # With lanes to spare, a probe takes several, and each searches a band of the columns.
        band = math.ceil(columns / (_WORD_BITS // len(group)))
        lefts = np.arange(0, columns, band)[:, None, None]
        words = _interleaved(group, band if band < columns else 0, spare=band + WORDS)
        # The last band may reach past the last column, where its lanes take no part.
        bands = np.count_nonzero(lefts.ravel() + np.arange(band)[:, None] < columns, axis=1).tolist()
        lanes = np.array([[2 ** (count * len(group)) - 1] for count in bands], np.uint64)
        found = np.stack([_search(words, *own, rows, lanes) for own in runs], axis=2)
        count, row, column = found[:, : len(lefts) * len(group)].reshape(3, len(lefts), len(group), -1)
        # One number ranks the bands by their count, and equal counts by reading order.
        best = (count * rows * columns - (row * columns + column + lefts)).max(axis=0).T
        done = np.s_[:, first : first + _WORD_BITS]
        counts[done] = count.max(axis=0).T
        offsets[done] = np.stack(np.divmod(counts[done] * rows * columns - best, columns), axis=2)
    return counts, offsets


def best_overlaps_in_numpy(
    cores: NDArray[np.bool_], probes: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """What `best_overlaps` computes with the kernels here and in `counters`."""
    counts = np.empty((len(cores), len(probes)), np.int64)
    offsets = np.empty((*counts.shape, 2), np.int64)
    for i, j in np.ndindex(counts.shape):
        windows = sliding_window_view(probes[j], cores[i].shape)
        shared = np.sum(windows & cores[i], axis=(2, 3))
        counts[i, j] = shared.max()
        offsets[i, j] = np.unravel_index(shared.argmax(), shared.shape)
    return counts, offsets


def _runs(core: NDArray[np.bool_], height: int) -> tuple[Places, Places, Places, Places]:
    """Sort a core's lit pixels by the runs that they form along its rows.

    Returns the places of the lone pixels, of the pixels in runs, and of the first and the last pixel of each
    run. A place is `x * height + y`.
    """
    y, x = np.divmod(np.flatnonzero(core), core.shape[1])
    places, joined = x * height + y, np.zeros(len(x) + 1, bool)
    joined[1:-1] = places[1:] - places[:-1] == height
    left, right = joined[:-1], joined[1:]
    return places[~(left | right)], places[left | right], places[right > left], places[left > right]


def _interleaved(probes: NDArray[np.bool_], band: int, spare: int) -> Words:
    """Pack up to 64 probes into one (W + spare, H) array of words, whose last `spare` columns are empty.

    Bit `n * len(probes) + probe` of word (x, y) is that probe's pixel (y, x + n * band).
    """
    count, height, width = probes.shape
    rows, words = np.zeros((height, width), np.uint64), np.zeros((width + spare, height), np.uint64)
    _set_bits(np.ascontiguousarray(probes).view(np.uint8).reshape(count, -1), rows.ravel())
    cv2.transpose(rows.view(np.float64), words[:width].view(np.float64))
    if band:
        _add_bands(words.ravel(), width * height, band * height, count)
    return words


@kernel
def _set_bits(probes: NDArray[np.uint8], words: Words) -> None:
    """Set each word's bit `lane` from the same pixel of probe `lane`."""
    for first in range(0, len(words), _BLOCK):
        block = words[first : first + _BLOCK]
        for lane in range(len(probes)):
            pixels = probes[lane, first:]
            for i in range(len(block)):
                block[i] |= np.uint64(pixels[i]) << np.uint64(lane)


@kernel
def _add_bands(words: Words, size: int, step: int, probes: int) -> None:
    """Fill the spare lanes: going from the right, each band of columns takes in the lanes of the next."""
    for start in range((size - 1) // step * step, -1, -step):
        band, following = words[start:size][:step], words[start + step :]
        for i in range(len(band)):
            band[i] |= following[i] << np.uint64(probes)


def _search(
    words: Words, lone: Places, joined: Places, firsts: Places, lasts: Places, rows: int, lanes: Words
) -> NDArray[np.int64]:
    """(3, 64): for each lane, the greatest overlap of one core, and the row and column of its shift.

    The core is given as its `_runs`. `lanes` marks the lanes that search each column.
    """
    width, height = words.shape
    columns = len(lanes)
    depth = max(len(lone) + len(joined), 1).bit_length()  # enough bit planes for the largest count
    stride = math.ceil(rows / WORDS) * WORDS
    counters = np.zeros((columns, depth, stride), np.uint64)
    empty_window = (width - columns - WORDS) * height

    def add(places: Places, to: Words, first: int = 0, subtract: bool = False) -> None:
        whole = np.full(len(places) + -len(places) % GROUP, empty_window)
        whole[: len(places)] = np.sort(places)  # a batch then reads few columns, which stay in the cache
        add_windows(words, whole, subtract, first, to)

    # Runs are counted in full at the first shift in x. Each later shift holds only what has changed.
    add(joined, counters[:1])
    add(lasts, counters, first=1)
    add(firsts - height, counters, first=1, subtract=True)
    accumulate(counters)
    add(lone, counters)
    rivals, found = np.zeros((columns + 1, stride), np.uint64), np.zeros((3, _WORD_BITS), np.int64)
    rivals[:-1, :rows] = lanes
    first_maxima(counters, rivals, found)
    return found
