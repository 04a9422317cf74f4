"""The shift at which two binary maps share most pixels, for 64 probes at a time.

The probes are interleaved, so that one word holds one pixel of each. A reference is sparse, so its
correlation with them is a sum over its lit pixels of the window of words that starts there. The sums are
kept as bit planes and made by carry-save adders (Harley and Seal): three instructions add one lit pixel
at 8 shifts of 64 probes. All of it is in integers, so the counts are exact.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.miura.bitsets import WORDS, add, load, no_bits, store

LANES = 64
_BATCH = 256  # lit pixels added in one go: their windows stay in the first-level cache
_TILE = 128  # sets of counters updated in one go: they stay in the second-level cache


def best_overlaps(
    cores: NDArray[np.bool_], probes: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Slide each of (N, h, w) `cores` over each of (M, H, W) `probes`, never past its edge.

    Gives the most lit pixels in common (N, M), and the first offset in reading order that has them (N, M, 2).
    """
    counts = np.empty((len(cores), len(probes)), np.int64)
    offsets = np.empty((*counts.shape, 2), np.int64)
    width = probes.shape[2]
    rows, columns = probes.shape[1] - cores.shape[1] + 1, width - cores.shape[2] + 1
    lit = [_lit_pixels(core, width) for core in np.ascontiguousarray(cores).view(np.uint8)]
    for first in range(0, len(probes), LANES):
        group = np.ascontiguousarray(probes[first : first + LANES]).view(np.uint8)
        # With lanes to spare, a probe takes several, and each searches a band of the rows.
        band = -(-rows // (LANES // len(group)))
        tops = np.minimum(np.arange(0, rows, band), rows - band)
        words = _interleave(group, tops, cores.shape[1] + band - 1)
        found = np.stack([_search(words, pixels, width, band, columns) for pixels in lit], axis=1)
        count, row, column = found[..., : len(group) * len(tops)].reshape(3, len(cores), len(group), -1)
        best = count.argmax(axis=2)[..., None]
        done = np.s_[:, first : first + LANES]
        counts[done] = count.max(axis=2)
        offsets[done] = np.concatenate([np.take_along_axis(v, best, 2) for v in (row + tops, column)], axis=2)
    return counts, offsets


def _lit_pixels(core: NDArray[np.uint8], stride: int) -> NDArray[np.intp]:
    flat = np.flatnonzero(core.view(bool))
    return flat + flat // core.shape[1] * (stride - core.shape[1])


@kernel
def _interleave(probes: NDArray[np.uint8], tops: NDArray[np.int64], height: int) -> NDArray[np.uint64]:
    """Bit `probe * len(tops) + band` of word (y, x) is that probe's pixel (tops[band] + y, x)."""
    width = probes.shape[2]
    size = height * width
    pixels = probes.reshape(-1)
    octets = np.zeros((8, size), np.uint8)
    for lane in range(len(probes) * len(tops)):
        start = (lane // len(tops) * probes.shape[1] + tops[lane % len(tops)]) * width
        source, octet, bit = pixels[start : start + size], octets[lane // 8], np.uint8(1 << lane % 8)
        for i in range(size):
            octet[i] |= bit if source[i] else np.uint8(0)
    words = np.zeros(size + WORDS, np.uint64)  # the last set of a row may run past the end
    for i in range(size):
        word = np.uint64(0)
        for byte in range(8):
            word |= np.uint64(octets[byte, i]) << np.uint64(8 * byte)
        words[i] = word
    return words


@kernel
def _search(
    words: NDArray[np.uint64], lit: NDArray[np.intp], width: int, rows: int, columns: int
) -> NDArray[np.int64]:
    """The best count, its row and its column, for each lane."""
    depth = 6
    while len(lit) >> depth:
        depth += 1
    per_row = (columns + WORDS - 1) // WORDS
    sets = rows * per_row
    planes = np.zeros((depth, (sets | 1) * WORDS), np.uint64)  # odd strides spread over the cache
    for tile in range(0, sets, _TILE):
        for batch in range(0, len(lit), _BATCH):
            pixels = lit[batch : batch + _BATCH]
            for index in range(tile, min(tile + _TILE, sets)):
                shift = index // per_row * width + index % per_row * WORDS
                _count(words[shift:], pixels, planes, index * WORDS)
    return _first_maxima(planes, rows, columns, per_row * WORDS)


@kernel
def _count(words: NDArray[np.uint64], lit: NDArray[np.intp], planes: NDArray[np.uint64], at: int) -> None:
    """Add the sets at `lit` to the counters that start at word `at` of each plane."""
    step = planes.shape[1]
    ones, twos, fours = load(planes, at), load(planes, at + step), load(planes, at + 2 * step)
    eights, sixteens = load(planes, at + 3 * step), load(planes, at + 4 * step)
    high = no_bits(), no_bits(), no_bits(), no_bits()  # thirty-twos, in four bits: enough for a batch
    whole = len(lit) // 32 * 32
    for i in range(0, whole, 32):
        ones, twos, fours, a = _add_eight(words, lit, i, ones, twos, fours)
        ones, twos, fours, b = _add_eight(words, lit, i + 8, ones, twos, fours)
        eights, first = add(eights, a, b)
        ones, twos, fours, a = _add_eight(words, lit, i + 16, ones, twos, fours)
        ones, twos, fours, b = _add_eight(words, lit, i + 24, ones, twos, fours)
        eights, second = add(eights, a, b)
        sixteens, carry = add(sixteens, first, second)
        high = _increment(high, carry)
    for plane, bits in enumerate((ones, twos, fours, eights, sixteens)):
        store(planes, at + plane * step, bits)
    _add_to_planes(planes, at, 5, high)
    for i in range(whole, len(lit)):
        _add_to_planes(planes, at, 0, (load(words, lit[i]), no_bits(), no_bits(), no_bits()))


@kernel
def _add_eight(words: Any, lit: Any, i: int, ones: Any, twos: Any, fours: Any) -> tuple[Any, Any, Any, Any]:
    ones, a = add(ones, load(words, lit[i]), load(words, lit[i + 1]))
    ones, b = add(ones, load(words, lit[i + 2]), load(words, lit[i + 3]))
    twos, first = add(twos, a, b)
    ones, a = add(ones, load(words, lit[i + 4]), load(words, lit[i + 5]))
    ones, b = add(ones, load(words, lit[i + 6]), load(words, lit[i + 7]))
    twos, second = add(twos, a, b)
    fours, eights = add(fours, first, second)
    return ones, twos, fours, eights


@kernel
def _increment(counter: Any, carry: Any) -> Any:
    first, carry = add(counter[0], carry, no_bits())
    second, carry = add(counter[1], carry, no_bits())
    third, carry = add(counter[2], carry, no_bits())
    return first, second, third, add(counter[3], carry, no_bits())[0]


@kernel
def _add_to_planes(planes: NDArray[np.uint64], at: int, lowest: int, counter: Any) -> None:
    carry = no_bits()
    for plane in range(lowest, len(planes)):
        where = at + plane * planes.shape[1]
        total, carry = add(load(planes, where), carry, counter[0])
        counter = counter[1], counter[2], counter[3], no_bits()
        store(planes, where, total)


@kernel
def _first_maxima(planes: NDArray[np.uint64], rows: int, columns: int, stride: int) -> NDArray[np.int64]:
    """From the highest bit down, a shift drops out of a lane when it lacks a bit that a rival has."""
    found = np.zeros((3, LANES), np.int64)
    rivals = np.zeros(rows * stride, np.uint64)
    for row in range(rows):
        for column in range(columns):
            rivals[row * stride + column] = ~np.uint64(0)
    for level in range(len(planes) - 1, -1, -1):
        plane, present = planes[level], np.uint64(0)
        for i in range(len(rivals)):
            present |= rivals[i] & plane[i]
        for i in range(len(rivals)):
            rivals[i] &= plane[i] | ~present
        for lane in range(LANES):
            found[0, lane] += np.int64(present >> np.uint64(lane) & np.uint64(1)) << level
    placed = np.uint64(0)
    for i in range(len(rivals)):
        new = rivals[i] & ~placed
        if new:
            placed |= new
            for lane in range(LANES):
                if new >> np.uint64(lane) & np.uint64(1):
                    found[1, lane], found[2, lane] = i // stride, i % stride
    return found
