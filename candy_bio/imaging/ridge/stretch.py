"""Score two fine ridge fields that are roughly aligned, letting the skin stretch a little.

Each block may shift by up to three cells, but only as its neighbours do. Grids of blocks have an empty
border, so that every block has eight neighbours.
"""

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.blocks import Blocks, blank_planes, resample, split, vertex
from candy_bio.imaging.ridge.field import Field, Planes
from candy_bio.imaging.ridge.pose import Poses, Search, find_poses
from candy_bio.imaging.ridge.window_sums import ROWS, window_sum

_COLUMNS = 8
_WINDOW, _SHIFTS = (ROWS, _COLUMNS), ROWS * _COLUMNS
_sum_windows = window_sum(_COLUMNS)

_VOTES = np.outer((0.7, 1, 0.7), (0.7, 1, 0.7)).astype(np.float32).ravel()
"""How much the blocks around count when a block's shift is chosen."""
_PULL = np.outer((0.45, 1, 0.45), (0.45, 1, 0.45))
"""How much their shifts then pull on it."""
_SQUARED_SHIFTS = (np.mgrid[-3:4, -3:3] ** 2).sum(axis=0, dtype=np.float32)
_COST = np.pad(0.004 * _SQUARED_SHIFTS, 1, constant_values=np.inf).ravel()
"""The correlation that a shift must gain to be taken. The rim is there only to interpolate."""
_PROMISING = 0.4
"""A pair that scores above this, as few non-mated ones do, is tried again from its better pose."""

Moves = NDArray[np.float64]
"""(..., rows, columns, 3), border included: each block's x and y in the window of shifts, and its weight."""


def correlate(
    reference: tuple[Field, Field], probes: tuple[NDArray[np.uint64], NDArray[np.uint64]], search: Search
) -> tuple[NDArray[np.float64], Poses]:
    """Each probe's score and pose. Both arguments are a fine and a coarse field, the probes' packed."""
    best, rival, close = find_poses(reference[1], probes[1], search)
    blocks = split(reference[0], _WINDOW)
    scores, poses = _stretch(blocks, probes[0], best)
    if (tried := np.flatnonzero(close)).size:
        rival_scores, rival = _stretch(blocks, probes[0][tried], rival[tried])
        won = rival_scores > scores[tried]
        scores[tried[won]], poses[tried[won]] = rival_scores[won], rival[won]
    return scores, poses


def correlate_at(reference: Field, probes: NDArray[np.uint64], poses: Poses) -> NDArray[np.float64]:
    """Each packed probe's score near a pose that is already known."""
    return _stretch(split(reference, _WINDOW), probes, poses)[0]


def _stretch(blocks: Blocks, probes: NDArray[np.uint64], poses: Poses) -> tuple[NDArray[np.float64], Poses]:
    """The score of each packed probe, and its pose with the affine part of the stretch added.

    A score is the normalised correlation, times the root of the share of the two masks that overlaps.
    """
    planes = blank_planes(blocks.planes.shape[1:], _WINDOW)
    scores, moves = _scores(blocks, probes, poses, planes)
    poses = poses @ _affine_part(blocks.centres, moves)
    again = np.flatnonzero(scores > _PROMISING)
    scores[again] = np.maximum(scores[again], _scores(blocks, probes[again], poses[again], planes)[0])
    return scores, poses


def _affine_part(centres: Planes, moves: Moves) -> Poses:
    """A weighted least-squares fit to each probe's moves."""
    moves = moves[:, 1:-1, 1:-1].reshape(len(moves), -1, 3)
    places = np.ones((len(centres), 3))
    places[:, :2] = centres
    weighted = places.T * moves[:, None, :, 2]
    shifts = moves[..., :2] - (_COLUMNS // 2, ROWS // 2)
    change = np.zeros((len(moves), 3, 3))
    change[..., :2] = np.linalg.solve(weighted @ places + np.diag([1e3, 1e3, 1]), weighted @ shifts)
    return np.eye(3) + change.mT


@kernel
def _scores(
    blocks: Blocks, probes: NDArray[np.uint64], poses: Poses, planes: Planes
) -> tuple[NDArray[np.float64], Moves]:
    down, across = blocks.energy.shape
    offsets, weights = blocks.offsets, blocks.weights
    surfaces = np.zeros((down + 2, across + 2, _SHIFTS), np.float32)
    moves, scores = np.zeros((len(probes), down + 2, across + 2, 3)), np.zeros(len(probes))
    for probe in range(len(probes)):
        resample(probes[probe], poses[probe], planes)
        for block in range(down * across):
            start, stop = blocks.starts[block], blocks.starts[block + 1]
            to = ((block // across + 1) * (across + 2) + block % across + 1) * _SHIFTS
            _sum_windows(planes, 0, planes.shape[2], offsets, weights, start, stop, surfaces, to, _COLUMNS)
        _choose_moves(surfaces, blocks.energy, moves[probe])
        scores[probe] = _correlation(surfaces, moves[probe]) * _normaliser(blocks.planes, planes)
    return scores, moves


@kernel
def _choose_moves(surfaces: Planes, energy: Planes, moves: Moves) -> None:
    down, across = energy.shape
    around, votes = np.empty(9, np.int32), np.empty(_SHIFTS, np.float32)
    for i in range(9):
        around[i] = (i // 3 * (across + 2) + i % 3) * _SHIFTS
    for row in range(down):
        for column in range(across):
            if energy[row, column] == 0:
                continue
            first = (row * (across + 2) + column) * _SHIFTS
            _sum_windows(surfaces, first, _COLUMNS, around, _VOTES, 0, 9, votes, 0, _COLUMNS)
            most = np.float32(0)
            for y in range(max(row - 1, 0), min(row + 2, down)):
                for x in range(max(column - 1, 0), min(column + 2, across)):
                    most += _VOTES[3 * (y - row) + x - column + 4] * energy[y, x]
            at, best = 0, np.float32(-np.inf)
            for i in range(_COLUMNS, _SHIFTS - _COLUMNS):
                gain = votes[i] - most * _COST[i]
                if gain > best:
                    at, best = i, gain
            move, peak = moves[row + 1, column + 1], votes[at]
            move[0] = at % _COLUMNS + vertex(votes[at - 1], peak, votes[at + 1])
            move[1] = at // _COLUMNS + vertex(votes[at - _COLUMNS], peak, votes[at + _COLUMNS])
            move[2] = (max(peak / most, 0) ** 2 + 1e-9) * energy[row, column]


@kernel
def _correlation(surfaces: Planes, moves: Moves) -> float:
    """The sum of the blocks' correlations, each at the weighted mean of the shifts around it."""
    total = 0.0
    for row in range(1, len(moves) - 1):
        for column in range(1, moves.shape[1] - 1):
            if moves[row, column, 2] == 0:
                continue
            x = y = weights = 0.0
            for i in range(3):
                for j in range(3):
                    move = moves[row + i - 1, column + j - 1]
                    weight = _PULL[i, j] * move[2]
                    x, y, weights = x + weight * move[0], y + weight * move[1], weights + weight
            total += _interpolate(surfaces[row, column], x / weights, y / weights)
    return total


@kernel
def _interpolate(surface: Planes, x: float, y: float) -> float:
    """The value between shifts, from parabolas through the nearest three by three."""
    column, row = min(max(round(x), 1), _COLUMNS - 2), min(max(round(y), 1), ROWS - 2)
    u, v, total = x - column, y - row, 0.0
    for i in range(-1, 2):
        for j in range(-1, 2):
            weight = (v * (v + i) / 2 if i else 1 - v * v) * (u * (u + j) / 2 if j else 1 - u * u)
            total += weight * surface[(row + i) * _COLUMNS + column + j]
    return total


@kernel
def _normaliser(reference: Planes, probe: Planes) -> float:
    """Only the overlap counts. A small one agrees more easily by chance, and is marked down to match."""
    _, height, width = reference.shape
    energy = probe_energy = area = probe_area = overlap = np.float32(0)
    for y in range(height):
        for x in range(width):
            i, j = y + ROWS // 2, x + _COLUMNS // 2
            inside, probe_inside = reference[1, y, x], probe[3, i, j]
            energy += probe_inside * reference[0, y, x]
            probe_energy += inside * (probe[0, i, j] ** 2 + probe[1, i, j] ** 2 + probe[2, i, j] ** 2)
            area, probe_area, overlap = (
                area + inside,
                probe_area + probe_inside,
                overlap + inside * probe_inside,
            )
    if energy * probe_energy == 0:
        return 0.0
    return np.sqrt(overlap / np.sqrt(area * probe_area) / (energy * probe_energy))
