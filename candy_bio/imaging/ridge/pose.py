"""Find the rotation, scale and shift that bring two coarse ridge fields together.

A small turn or stretch only shifts each block. So the blocks are correlated once, and each such pose
costs no more than adding up their results at the right offsets.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.blocks import Blocks, blank_planes, resample, split, vertex
from candy_bio.imaging.ridge.field import Field, Planes
from candy_bio.imaging.ridge.window_sums import ROWS, window_sum

_COLUMNS = 16
_BORDER = 6
"""The furthest that a pose may move a block, in cells."""
_TO_FINE = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
_TO_COARSE = np.linalg.inv(_TO_FINE)
_sum_windows = window_sum(_COLUMNS)

Poses = NDArray[np.float64]
"""(N, 3, 3): each takes (x, y, 1) of the reference to the probe."""


@dataclass(frozen=True)
class Search:
    """The poses that are tried. Angles are in degrees."""

    window: tuple[int, int]
    """How many shifts, in rows (a multiple of 9) and columns (of 16) of the coarse field."""
    turns: tuple[float, ...]
    """The probe is resampled at each of these."""
    tilts: tuple[float, ...]
    """Small turns that are added to each."""
    scales: tuple[float, ...]


def find_poses(reference: Field, probes: NDArray[np.uint64], search: Search) -> Poses:
    """The best pose for each packed probe, in cells of the fine field."""
    blocks = split(reference, search.window)
    turns, nudges = _candidates(reference.shape, search)
    used = np.flatnonzero(blocks.energy)
    centres = blocks.centres[used].T
    moves = np.clip(np.rint(nudges[:, :2, :2] @ centres + nudges[:, :2, 2:] - centres), -_BORDER, _BORDER)
    surfaces = np.zeros((len(used), *np.add(search.window, 2 * _BORDER)), np.float32)
    offsets = (np.arange(len(used)) * surfaces.shape[1] + moves[:, 1]) * surfaces.shape[2] + moves[:, 0]
    planes = blank_planes(reference.shape, search.window)
    turn, nudge, x, y = _search(blocks, used, probes, turns, offsets.astype(np.int32), planes, surfaces).T
    poses = nudges[nudge.astype(int)]
    poses[:, 0, 2] += x
    poses[:, 1, 2] += y
    return _TO_FINE @ turns[turn.astype(int)] @ poses @ _TO_COARSE


@cache
def _candidates(shape: tuple[int, ...], search: Search) -> tuple[Poses, Poses]:
    def about_centre(degrees: float, scale: float) -> list[list[float]]:
        factor, centre = scale * np.exp(1j * np.radians(degrees)), complex(shape[1] - 1, shape[0] - 1) / 2
        shift = centre - factor * centre
        return [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]]

    tilts, scales = sorted(search.tilts, key=abs), sorted(search.scales, key=lambda scale: abs(scale - 1))
    nudges = [about_centre(tilt, scale) for tilt in tilts for scale in scales]  # the least wins a tie
    return np.array([about_centre(turn, 1) for turn in search.turns]), np.array(nudges)


@kernel
def _search(
    blocks: Blocks,
    used: NDArray[np.intp],
    probes: NDArray[np.uint64],
    turns: Poses,
    offsets: NDArray[np.int32],
    planes: Planes,
    surfaces: Planes,
) -> NDArray[np.float64]:
    """For each probe: the numbers of the best turn and nudge, and the shift in x and y."""
    count, tall, wide = surfaces.shape
    places, weights = blocks.offsets, blocks.weights
    rows, columns, stride = tall - 2 * _BORDER, wide - 2 * _BORDER, planes.shape[2]
    tiles = [(y, x) for y in range(0, rows, ROWS) for x in range(0, columns, _COLUMNS)]
    ones, total = np.ones(offsets.size, np.float32), np.empty(rows * columns, np.float32)
    found = np.zeros((len(probes), 4))
    for probe in range(len(probes)):
        best = 0
        for turn in range(len(turns)):
            resample(probes[probe], turns[turn], planes)
            for i in range(count):
                start, stop = blocks.starts[used[i]], blocks.starts[used[i] + 1]
                for y, x in tiles:
                    at, to = y * stride + x, (i * tall + _BORDER + y) * wide + _BORDER + x
                    _sum_windows(planes, at, stride, places, weights, start, stop, surfaces, to, wide)
            for nudge in range(len(offsets)):
                start, stop = nudge * count, (nudge + 1) * count
                for y, x in tiles:
                    at = (_BORDER + y) * wide + _BORDER + x
                    _sum_windows(
                        surfaces, at, wide, offsets, ones, start, stop, total, y * columns + x, columns
                    )
                peak = _highest(total)
                if peak > best:
                    best, found[probe, 0], found[probe, 1] = peak, turn, nudge
                    found[probe, 2], found[probe, 3] = _shift_of_peak(total, peak, columns)
    return found


@kernel
def _highest(total: NDArray[np.float32]) -> int:
    """The bits of the largest value. Positive floats sort as their bits do, and integer maxima vectorise."""
    peak, ranks = np.int32(0), total.view(np.int32)
    for i in range(len(ranks)):
        peak = max(peak, ranks[i])
    return int(peak)


@kernel
def _shift_of_peak(total: NDArray[np.float32], peak: int, columns: int) -> tuple[float, float]:
    at, rows, ranks = 0, len(total) // columns, total.view(np.int32)
    while ranks[at] != peak:
        at += 1
    y, x = at // columns, at % columns
    dx = vertex(total[at - 1], total[at], total[at + 1]) if 0 < x < columns - 1 else 0.0
    dy = vertex(total[at - columns], total[at], total[at + columns]) if 0 < y < rows - 1 else 0.0
    return x + dx - columns // 2, y + dy - rows // 2
