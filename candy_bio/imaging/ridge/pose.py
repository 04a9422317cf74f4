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
_PLACES = 2**10 - 1
"""A mask for the place of a shift in a window, which has fewer than this many."""
_REACH = 1.5
"""How far off, in cells, a pose may be for the fine search to put it right."""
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
    rival: float = 1
    """Another pose is worth a closer look if it has over this share of the best one's correlation."""


def find_poses(
    reference: Field, probes: NDArray[np.uint64], search: Search
) -> tuple[Poses, Poses, NDArray[np.bool_]]:
    """For each packed probe, in cells of the fine field: the best pose, its rival, and whether that is close.

    The rival is the best pose that the fine search could not reach from the first.
    """
    blocks = split(reference, search.window)
    turns, nudges = _candidates(reference.shape, search)
    used = np.flatnonzero(blocks.energy)
    centres = blocks.centres[used].T
    moves = np.clip(np.rint(nudges[:, :2, :2] @ centres + nudges[:, :2, 2:] - centres), -_BORDER, _BORDER)
    surfaces = np.zeros((len(used), *np.add(search.window, 2 * _BORDER)), np.float32)
    offsets = (np.arange(len(used)) * surfaces.shape[1] + moves[:, 1]) * surfaces.shape[2] + moves[:, 0]
    planes = blank_planes(reference.shape, search.window)
    found = _search(
        blocks, used, probes, turns, offsets.astype(np.int32), planes, surfaces, float(search.rival)
    )
    chosen, close = _best_and_rival(
        found, turns, nudges, centres.mean(axis=1), centres.std(axis=1), float(search.rival)
    )
    best, rival = _TO_FINE @ chosen @ _TO_COARSE
    return best, rival, close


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
    rival: float,
) -> NDArray[np.float64]:
    """For each probe, turn and nudge: the highest correlation, and its shift in x and y."""
    count, tall, wide = surfaces.shape
    places, weights = blocks.offsets, blocks.weights
    rows, columns, stride = tall - 2 * _BORDER, wide - 2 * _BORDER, planes.shape[2]
    tiles = [(y, x) for y in range(0, rows, ROWS) for x in range(0, columns, _COLUMNS)]
    ones, total = np.ones(offsets.size, np.float32), np.empty(rows * columns, np.float32)
    found = np.zeros((len(probes), len(turns), len(offsets), 3))
    for probe in range(len(probes)):
        best = 0.0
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
                at, result = _highest(total), found[probe, turn, nudge]
                if total[at] > rival * best:
                    best, result[0] = max(best, total[at]), total[at]
                    result[1], result[2] = _shift_of_peak(total, at, columns)
    return found


@kernel
def _best_and_rival(
    found: NDArray[np.float64], turns: Poses, nudges: Poses, middle: Planes, spread: Planes, rival: float
) -> tuple[Poses, NDArray[np.bool_]]:
    """Two poses differ by how far apart they put points that have this `middle` and `spread`."""
    chosen, close = np.zeros((2, len(found), 3, 3)), np.zeros(len(found), np.bool_)
    pose = np.eye(3)
    for probe in range(len(found)):
        best, peaks = chosen[0, probe], np.zeros(2)
        for rank in range(2):
            chosen[rank, probe] = np.eye(3)
            for turn in range(len(turns)):
                for nudge in range(len(nudges)):
                    peak, x, y = found[probe, turn, nudge]
                    if peak <= max(peaks[rank], rank * rival * peaks[0]):
                        continue
                    a, b, apart = turns[turn], nudges[nudge], 0.0
                    for i in range(2):
                        for j in range(3):
                            pose[i, j] = a[i, 0] * b[0, j] + a[i, 1] * b[1, j]
                        pose[i, 2] += a[i, 0] * x + a[i, 1] * y + a[i, 2]
                        dx, dy = pose[i, 0] - best[i, 0], pose[i, 1] - best[i, 1]
                        moved = dx * middle[0] + dy * middle[1] + pose[i, 2] - best[i, 2]
                        apart += moved**2 + (dx * spread[0]) ** 2 + (dy * spread[1]) ** 2
                    if rank == 0 or apart > _REACH**2:
                        peaks[rank], chosen[rank, probe] = peak, pose
        close[probe] = peaks[1] > 0
    return chosen, close


@kernel
def _highest(total: NDArray[np.float32]) -> int:
    """Where the largest value is. Its place rides in its lowest bits, since integer maxima vectorise."""
    peak, ranks = np.int32(0), total.view(np.int32)
    for i in range(len(ranks)):
        peak = max(peak, np.int32(ranks[i] & ~_PLACES | i))
    return int(peak & _PLACES)


@kernel
def _shift_of_peak(total: NDArray[np.float32], at: int, columns: int) -> tuple[float, float]:
    rows, y, x = len(total) // columns, at // columns, at % columns
    dx = vertex(total[at - 1], total[at], total[at + 1]) if 0 < x < columns - 1 else 0.0
    dy = vertex(total[at - columns], total[at], total[at + columns]) if 0 < y < rows - 1 else 0.0
    return x + dx - columns // 2, y + dy - rows // 2
