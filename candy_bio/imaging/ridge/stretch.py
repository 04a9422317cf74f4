"""Score two fine ridge fields that are roughly aligned, letting the skin stretch a little.

Each block may shift by up to three cells, but only as its neighbours do. Grids of blocks have an empty
border, so that every block has eight neighbours.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.blocks import Blocks, Resampled, resample, split
from candy_bio.imaging.ridge.field import Field
from candy_bio.imaging.ridge.lines import Planes
from candy_bio.imaging.ridge.pose import Places, Poses, vertex
from candy_bio.imaging.ridge.window_sums import COLUMNS, ROWS, sum_windows

_SHIFTS = ROWS * COLUMNS
_VOTES = np.outer((0.7, 1, 0.7), (0.7, 1, 0.7)).astype(np.float32).ravel()
"""How much the blocks around count when a block's shift is chosen."""
_PULL = np.outer((0.45, 1, 0.45), (0.45, 1, 0.45))
"""How much their shifts then pull on it."""
_SQUARED_SHIFTS = (np.mgrid[-3:4, -3:3] ** 2).sum(axis=0, dtype=np.float32)
_COST = np.pad(0.004 * _SQUARED_SHIFTS, 1, constant_values=np.inf).ravel()
"""The correlation that a shift must gain to be taken. The rim is there only to interpolate."""
_PROMISING = 0.4
"""A pair that scores above this, as few non-mated ones do, is tried again from its better pose."""
_AT_ONCE = 512
_vertex = kernel(vertex)

Moves = NDArray[np.float32]
"""(..., rows, columns, 5), border included: each block's x and y in the window of shifts, its weight, and
x and y of its centre."""
Fields = Callable[[int], Field]
"""The field at a place."""


def correlate(
    fields: tuple[Fields, Fields], pairs: tuple[Places, Places], poses: Poses
) -> tuple[NDArray[np.float64], Poses]:
    """Each pair's score near its pose, and that pose with the affine part of the stretch added.

    A score is the normalised correlation, times the root of the share of the two masks that overlaps.
    Both tuples are of references and probes. It is quickest if one reference's pairs follow each other.
    """
    scores, poses = _stretch(fields, pairs, poses)
    again = np.flatnonzero(scores > _PROMISING)
    second, _ = _stretch(fields, (pairs[0][again], pairs[1][again]), poses[again])
    scores[again] = np.maximum(scores[again], second)
    return scores, poses


def _stretch(
    fields: tuple[Fields, Fields], pairs: tuple[Places, Places], poses: Poses
) -> tuple[NDArray[np.float64], Poses]:
    scores, poses = np.empty(len(poses)), poses.copy()
    for start in range(0, len(poses), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        (references, rows), (probes, columns) = (_stacked(fields[side], pairs[side][part]) for side in (0, 1))
        blocks, resampled = Blocks.room_for(*probes.shape[1:3]), Resampled.room_for(*probes.shape[1:3])
        grid = len(blocks.sums) + 2, blocks.sums.shape[1] + 2
        surfaces, moves = np.zeros((*grid, _SHIFTS), np.float32), np.zeros((len(rows), *grid, 5), np.float32)
        room = blocks, resampled, surfaces, np.empty(_SHIFTS, np.float32), _neighbours(grid[1])
        _score(
            references,
            rows,
            probes.reshape(len(probes), -1),
            columns,
            poses[part],
            *room,
            moves,
            scores[part],
        )
        poses[part] @= _affine_part(moves)
    return scores, poses


def _stacked(fields: Fields, places: Places) -> tuple[Field, Places]:
    used, places = np.unique(places, return_inverse=True)
    return np.array([fields(place) for place in used.tolist()]), places


def _neighbours(across: int) -> NDArray[np.int32]:
    """Where the surfaces of three by three blocks begin."""
    return (np.add.outer(np.arange(3) * across, np.arange(3)) * _SHIFTS).astype(np.int32).ravel()


def _affine_part(moves: Moves) -> Poses:
    """A weighted least-squares fit to each pair's moves."""
    inner = moves[:, 1:-1, 1:-1].astype(float).reshape(len(moves), -1, 5)
    places = np.ones((*inner.shape[:2], 3))
    places[..., :2] = inner[..., 3:]
    weighted = places.mT * inner[:, None, :, 2]
    shifts = inner[..., :2] - (COLUMNS // 2, ROWS // 2)
    change = np.zeros((len(moves), 3, 3))
    change[..., :2] = np.linalg.solve(weighted @ places + np.diag([1e3, 1e3, 1]), weighted @ shifts)
    return np.eye(3) + change.mT


@kernel
def _score(
    references: Field, rows: Places, probes: Field, columns: Places, poses: Poses,
    blocks: Blocks, resampled: Resampled, surfaces: Planes, votes: Planes, neighbours: NDArray[np.int32],
    moves: Moves, scores: NDArray[np.float64],
) -> None:  # fmt: skip
    offsets, weights, starts, sums, reference = blocks
    across, probe = sums.shape[1], resampled.planes
    for pair in range(len(poses)):
        if pair == 0 or rows[pair] != rows[pair - 1]:
            split(references[rows[pair]], blocks)
        resample(probes[columns[pair]], poses[pair], resampled)
        for block in range(len(starts) - 1):
            to = ((block // across + 1) * (across + 2) + block % across + 1) * _SHIFTS
            sum_windows(
                probe, 0, probe.shape[2], offsets, weights, starts[block], starts[block + 1], surfaces, to
            )
        _choose_moves(surfaces, sums, votes, neighbours, moves[pair])
        scores[pair] = _correlation(surfaces, moves[pair]) * _normaliser(reference, probe)


@kernel
def _choose_moves(
    surfaces: Planes, sums: Planes, votes: Planes, neighbours: NDArray[np.int32], moves: Moves
) -> None:
    down, across, _ = sums.shape
    for row in range(down):
        for column in range(across):
            if sums[row, column, 0] == 0:
                continue
            sum_windows(
                surfaces, (row * (across + 2) + column) * _SHIFTS, COLUMNS, neighbours, _VOTES, 0, 9, votes, 0
            )
            most = np.float32(0)
            for y in range(max(row - 1, 0), min(row + 2, down)):
                for x in range(max(column - 1, 0), min(column + 2, across)):
                    most += _VOTES[3 * (y - row) + x - column + 4] * sums[y, x, 0]
            at, best = 0, np.float32(-np.inf)
            for i in range(COLUMNS, _SHIFTS - COLUMNS):
                gain = votes[i] - most * _COST[i]
                if gain > best:
                    at, best = i, gain
            move, peak = moves[row + 1, column + 1], votes[at]
            move[0] = at % COLUMNS + _vertex(votes[at - 1], peak, votes[at + 1])
            move[1] = at // COLUMNS + _vertex(votes[at - COLUMNS], peak, votes[at + COLUMNS])
            agreement = max(peak / most, 0)
            move[2] = (agreement * agreement + 1e-9) * sums[row, column, 0]
            move[3], move[4] = sums[row, column, 1], sums[row, column, 2]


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
    column, row = min(max(int(x + 0.5), 1), COLUMNS - 2), min(max(int(y + 0.5), 1), ROWS - 2)
    u, v, total = x - column, y - row, 0.0
    for i in range(-1, 2):
        for j in range(-1, 2):
            weight = (v * (v + i) / 2 if i else 1 - v * v) * (u * (u + j) / 2 if j else 1 - u * u)
            total += weight * surface[(row + i) * COLUMNS + column + j]
    return total


@kernel
def _normaliser(reference: Planes, probe: Planes) -> float:
    """Only the overlap counts. A small one agrees more easily by chance, and is marked down to match."""
    _, height, width = reference.shape
    energy = probe_energy = area = probe_area = overlap = np.float32(0)
    for y in range(height):
        for x in range(width):
            i, j = y + ROWS // 2, x + COLUMNS // 2
            inside, probe_inside = reference[1, y, x], probe[3, i, j]
            strength, even, odd = probe[0, i, j], probe[1, i, j], probe[2, i, j]
            energy += probe_inside * reference[0, y, x]
            probe_energy += inside * (strength * strength + even * even + odd * odd)
            area += inside
            probe_area += probe_inside
            overlap += inside * probe_inside
    if energy * probe_energy == 0:
        return 0.0
    return np.sqrt(overlap / np.sqrt(area * probe_area) / (energy * probe_energy))
