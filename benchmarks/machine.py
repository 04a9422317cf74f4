"""What one core of this machine can do at best, and how far a kernel is from that."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from harness import cpu_seconds
from numba import njit

from candy_bio.imaging.miura.counters import full_adders
from candy_bio.imaging.vectors import LANES, WORDS, load, store

ARITHMETIC, BITS, BYTES = "float32 operations", "one-bit additions", "bytes moved"
TALLIES, STEPS, SHORTS = "histogram tallies", "dependent reads", "int16 operations"
_ROUNDS = 1_000_000


@njit
def _multiply_add(values: np.ndarray) -> None:
    """Twelve sums keep every multiplier busy, and fit in the registers of AVX2."""
    a, b, c, d = load(values, 0), load(values, 1), load(values, 2), load(values, 3)
    e, f, g, h = load(values, 4), load(values, 5), load(values, 6), load(values, 7)
    i, j, k, m = load(values, 8), load(values, 9), load(values, 10), load(values, 11)
    x = load(values, 12)
    for _ in range(_ROUNDS):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    store(values, 16, (a + b + c + d + e + f + g + h + i + j + k + m) * 0.01)


@njit
def _add_bits(words: np.ndarray) -> None:
    a, b, c, d = load(words, 0), load(words, 1), load(words, 2), load(words, 3)
    e, f, g, h = load(words, 4), load(words, 5), load(words, 6), load(words, 7)
    i, j, x = load(words, 8), load(words, 9), load(words, 10)
    for _ in range(_ROUNDS):
        (a, b), (c, d), (e, f) = full_adders(b, a, x), full_adders(d, c, x), full_adders(f, e, x)
        (g, h), (i, j) = full_adders(h, g, x), full_adders(j, i, x)
        x = ~x
    store(words, 0, a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ i ^ j)


@njit
def _tally(bins: np.ndarray, counts: np.ndarray) -> None:
    for index in bins:
        counts[index] += 1


@njit
def _follow(links: np.ndarray) -> int:
    place = links[0]
    for _ in range(_ROUNDS):
        place = links[place]
    return place


@cache
def limits() -> dict[str, float]:
    """Of each kind of work, the most in a second. A multiply-add is one operation."""
    rng = np.random.default_rng(0)
    values, words = np.full(32, 0.5, np.float32), rng.integers(2**64, size=32, dtype=np.uint64)
    source, copy = np.ones((2, 4, 480, 640), np.float32)  # a few frames, which the outer cache may hold
    bins, counts = rng.integers(256, size=_ROUNDS, dtype=np.uint8), np.zeros(256, np.int32)
    order, links = rng.permutation(380 * 672), np.empty(380 * 672, np.uint32)
    links[order] = np.roll(order, 1)
    timed = {
        ARITHMETIC: (12 * LANES * _ROUNDS, lambda: _multiply_add(values)),
        BITS: (5 * 64 * WORDS * _ROUNDS, lambda: _add_bits(words)),
        BYTES: (2 * source.nbytes, lambda: np.copyto(copy, source)),
        TALLIES: (_ROUNDS, lambda: _tally(bins, counts)),
        STEPS: (_ROUNDS, lambda: _follow(links)),
    }
    found = {kind: count / cpu_seconds(call, 15) for kind, (count, call) in timed.items()}
    # Derived: twice the lanes, and an adder beside each multiplier.
    return found | {SHORTS: 4 * found[ARITHMETIC]}


class Distance(NamedTuple):
    seconds: float
    kind: str
    """Of the work that binds: the one that would take longest at the machine's limit."""
    count: float
    times_the_limit: float


def distance(call: Callable[[], object], work: Mapping[str, float], repeats: int = 15) -> Distance:
    """`work` counts what one call has to do, by the kinds of `limits`."""
    seconds, kind = cpu_seconds(call, repeats), max(work, key=lambda kind: work[kind] / limits()[kind])
    return Distance(seconds, kind, float(work[kind]), seconds * limits()[kind] / work[kind])
