"""Counters kept as bit planes: a word of plane p holds bit p of 64 counts, one for each lane.

They are summed by carry-save adders (Harley and Seal), a vector of words at a time, and wrap round as two's
complement does. The array is (X, depth, Y): for each shift in x, the planes of all shifts in y.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import inner, kernel
from candy_bio.imaging.vectors import WORDS, load, no_bits, store

Words = NDArray[np.uint64]

GROUP = 16
"""Windows are added this many at a time."""
_BATCH = 10 * GROUP  # added in registers of eight bits; more windows would not stay in a small cache
_TILE = 32  # shifts in x that one batch is added to, while its windows are in the cache


def counts_in_numpy(counters: Words) -> NDArray[np.int64]:
    """The numbers that the bit planes hold, as (X, Y, 64 lanes).

    On these, `add_windows` adds a window's bits, `accumulate` is a `cumsum` along X, and `first_maxima` is a
    `max` and an `argmax` for each lane.
    """
    bits = counters[..., None] >> np.arange(64, dtype=np.uint64) & np.uint64(1)
    place_values = 2 ** np.arange(counters.shape[1])
    return np.einsum("xpyl,p->xyl", bits.astype(np.int64), place_values)


@kernel
def add_windows(words: Words, places: NDArray[np.intp], subtract: bool, first: int, counters: Words) -> None:
    """From shift `first` in x on, add the window of (W, H) `words` at each of the flat `places`."""
    shifts, depth, height = counters.shape
    none = no_bits()
    flip = ~none if subtract else none  # a - b is ~(~a + b)
    for tile in range(first, shifts, _TILE):
        for start in range(0, len(places), _BATCH):
            batch = places[start : start + _BATCH]
            for x in range(tile, min(tile + _TILE, shifts)):
                for y in range(0, height, WORDS):
                    window = x * words.shape[1] + y
                    c1 = c2 = c4 = c8 = c16 = c32 = c64 = c128 = carry = none
                    for group in range(len(batch) // GROUP):
                        i = group * GROUP
                        c1, c2, a = _add_four(words, window, batch, i, c1, c2)
                        c1, c2, b = _add_four(words, window, batch, i + 4, c1, c2)
                        c4, c = full_adders(c4, a, b)
                        c1, c2, a = _add_four(words, window, batch, i + 8, c1, c2)
                        c1, c2, b = _add_four(words, window, batch, i + 12, c1, c2)
                        c4, d = full_adders(c4, a, b)
                        c8, a = full_adders(c8, c, d)
                        c16, a = c16 ^ a, c16 & a
                        c32, a = c32 ^ a, c32 & a
                        c64, c128 = c64 ^ a, c128 | c64 & a
                    for plane in range(depth):
                        total, carry = full_adders(load(counters, (x, plane, y)) ^ flip, c1, carry)
                        store(counters, (x, plane, y), total ^ flip)
                        c1, c2, c4, c8, c16, c32, c64, c128 = c2, c4, c8, c16, c32, c64, c128, none


@kernel
def accumulate(counters: Words) -> None:
    """Add the counters of each shift in x to those of the next."""
    shifts, depth, height = counters.shape
    for x in range(1, shifts):
        for y in range(0, height, WORDS):
            carry = no_bits()
            for plane in range(depth):
                total, carry = full_adders(
                    load(counters, (x, plane, y)), load(counters, (x - 1, plane, y)), carry
                )
                store(counters, (x, plane, y), total)


@kernel
def first_maxima(counters: Words, rivals: Words, found: NDArray[np.int64]) -> None:
    """Find each lane's greatest count, and the least y, and then x, at which it occurs.

    These go into the three rows of `found`, which must start as (3, 64) zeros. `rivals` is (X + 1, Y), and
    marks the shifts that each lane considers; its last row is working space. From the highest bit down, a
    shift drops out when it lacks a bit that another rival has.
    """
    shifts, depth, height = counters.shape
    for plane in range(depth - 1, -1, -1):
        seen = no_bits()
        for x in range(shifts):
            for y in range(0, height, WORDS):
                seen |= load(rivals, (x, y)) & load(counters, (x, plane, y))
        store(rivals, (shifts, 0), seen)
        present = np.uint64(0)
        for y in range(WORDS):
            present |= rivals[shifts, y]
        for y in range(WORDS):
            rivals[shifts, y] = ~present
        absent = load(rivals, (shifts, 0))
        for x in range(shifts):
            for y in range(0, height, WORDS):
                store(rivals, (x, y), load(rivals, (x, y)) & (load(counters, (x, plane, y)) | absent))
        for lane in range(64):
            found[0, lane] += (np.int64(present) >> lane & 1) << plane
    placed = np.int64(0)
    for y in range(height):
        for x in range(shifts):
            new = np.int64(rivals[x, y]) & ~placed
            if new:
                placed |= new
                for lane in range(64):
                    if new >> lane & 1:
                        found[1, lane], found[2, lane] = y, x


@inner
def _add_four(words: Words, window: int, places: Any, i: int, ones: Any, twos: Any) -> tuple[Any, Any, Any]:
    """Add four windows to the counters of ones and twos. Returns those two, and the carry into the fours."""
    a, b, c, d = places[i], places[i + 1], places[i + 2], places[i + 3]
    ones, first = full_adders(ones, load(words, window + a), load(words, window + b))
    ones, second = full_adders(ones, load(words, window + c), load(words, window + d))
    twos, fours = full_adders(twos, first, second)
    return ones, twos, fours


@inner
def full_adders(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """The sum bits and the carry bits of three vectors."""
    odd = b ^ c
    total = a ^ odd
    # With AVX-512, any function of three vectors is one instruction. Without, the second form takes fewer.
    return total, b & c | (b | c) & ~total if WORDS == 8 else b & c | a & odd
