"""Score two fields that are roughly aligned, letting the skin stretch a little.

Each block may shift by up to three cells, but only as its neighbours do. Blocks start at the reference's first
row of skin. Their grids have an empty border, so that every block has eight neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.blocks import BLOCK, ROWS, RUN, correlate_blocks
from candy_bio.imaging.ridge.field import ZERO
from candy_bio.imaging.ridge.lines import Planes
from candy_bio.imaging.ridge.pose import vertex
from candy_bio.imaging.ridge.turning import Turned, packed

MIDDLE = 4
"""The row and the column of a window that stand for no shift."""
_VOTE = np.float32(0.7)
"""How much the next block counts when a block's shift is chosen."""
_PULL = np.float32(0.45)
"""How much its shift then pulls on it."""
_COST = 0.004
"""The correlation that a shift must gain to be taken, for each square cell."""
_vertex = kernel(vertex)


class Blocks(NamedTuple):
    """Room for what is worked out for a pair."""

    cells: NDArray[np.int32]
    """The reference's."""
    energy: Planes
    """(block rows, columns of cells): sums of squares, at first of each column and then of each block."""
    surfaces: Planes
    """(block rows, ROWS, block columns x BLOCK): each block's correlation at each shift of its window."""
    votes: Planes
    """(2, ROWS x block columns x BLOCK): those of a row of blocks, with their neighbours' added."""
    costs: Planes
    """(2, block columns x BLOCK): the most that those votes could be, and the cost of a shift across."""
    best: NDArray[np.int32]
    """For each column of those votes, the highest gain, with its row in the lowest bits."""
    moves: Planes
    """(3, block rows, block columns): each block's x and y in its window, and its weight."""

    @classmethod
    def room_for(cls, height: int, width: int) -> "Blocks":
        down, wide = -(-height // BLOCK) + 2, -(-width // RUN) * RUN + 2 * BLOCK
        shapes = (down, wide), (down, ROWS, wide), (2, ROWS * wide), (2, wide), (3, down, wide // BLOCK)
        energy, surfaces, votes, costs, moves = (np.zeros(shape, np.float32) for shape in shapes)
        cells = np.zeros((down * BLOCK, wide), np.int32)
        return cls(cells, energy, surfaces, votes, costs, np.empty(wide, np.int32), moves)


@kernel
def stretched_correlation(
    reference: NDArray[np.uint32],
    box: NDArray[np.intp],
    probe: Turned,
    probe_area: float,
    x: float,
    y: float,
    room: Blocks,
) -> float:
    """The normalised correlation, times the root of the share of the two masks that overlaps.

    The reference has a word for each cell, and its first lies at `x` and `y` of the probe's planes. `box` is
    the top, bottom, left and right of its mask. A small overlap agrees more easily by chance, hence the root.
    """
    cells, energy, surfaces, votes, costs, best, moves = room
    top, count, width, down = (
        box[0],
        box[1] - box[0],
        reference.shape[1],
        (box[1] - box[0] + BLOCK - 1) // BLOCK,
    )
    left, row = int(x + 0.5), int(y + 0.5) + top
    _clear(energy.ravel())
    _clear(surfaces[: down + 2].ravel())
    _clear(moves.ravel())
    own = other = area = overlap = np.float32(0)
    for i in range(count):
        for j in range(width):
            word, to = reference[top + i, j], np.uint64(left + j)
            even, odd = np.int32((word >> 8 & 255) - ZERO), np.int32((word >> 16 & 255) - ZERO)
            squares, inside = np.float32(np.int32(even * even + odd * odd)), np.float32(np.int32(word >> 24))
            cells[i, j] = packed(even, odd)
            energy[i // BLOCK + 1, j + BLOCK] += squares
            own += squares * probe.mask[row + i, to]
            other += inside * probe.energy[row + i, to]
            area += inside
            overlap += inside * probe.mask[row + i, to]
    if own * other == 0:
        return 0.0
    for i in range(count, down * BLOCK):
        for j in range(width):
            cells[i, j] = 0

    left = int(x) + 1  # the window has one more column on its left than on its right
    for i in range(down):
        for j in range(0, width, RUN):
            if _add_up_blocks(energy[i + 1], j + BLOCK):
                under = probe.cells[row + i * BLOCK - MIDDLE :, left + j - MIDDLE :]
                correlate_blocks(cells[i * BLOCK :, j:], under, surfaces[i + 1, :, j + BLOCK :])
    for i in range(1, down + 1):
        _choose_moves(
            i, surfaces, energy, x - left + MIDDLE, y + top - row + MIDDLE, votes, costs, best, moves
        )
    shared = overlap / np.sqrt(255 * area * probe_area)
    return _moved_sum(surfaces, moves) * np.sqrt(shared * 255 / own / other)


@kernel
def _clear(values: Planes) -> None:
    for i in range(len(values)):
        values[i] = 0


@kernel
def _add_up_blocks(energy: Planes, start: int) -> bool:
    """Put the sum of each block of a run in its first column, and say if any has energy."""
    run = np.float32(0)
    for first in range(np.uint64(start), np.uint64(start + RUN), np.uint64(BLOCK)):
        total = np.float32(0)
        for i in range(BLOCK):
            total += energy[first + np.uint64(i)]
        energy[first] = total
        run += total
    return bool(run > 0)


@kernel
def _choose_moves(
    row: int, surfaces: Planes, energy: Planes, x: float, y: float,
    votes: Planes, costs: Planes, best: NDArray[np.int32], moves: Planes,
) -> None:  # fmt: skip
    """For one row of blocks, whose windows have the pose itself at `x` and `y`."""
    wide = surfaces.shape[2]
    above, own, below, voted = (
        surfaces[row - 1].ravel(),
        surfaces[row].ravel(),
        surfaces[row + 1].ravel(),
        votes[1],
    )
    for i in range(len(own)):
        votes[0, i] = own[i] + _VOTE * (above[i] + below[i])
    for i in range(len(own) - 2 * BLOCK):
        voted[i + BLOCK] = votes[0, i + BLOCK] + _VOTE * (votes[0, i] + votes[0, i + 2 * BLOCK])
    for first in range(np.uint64(BLOCK), np.uint64(wide - BLOCK), np.uint64(BLOCK)):
        most = np.float32(0)
        for side in range(3):
            at = np.uint64(np.int64(first) + (side - 1) * BLOCK)
            column = energy[row, at] + _VOTE * (energy[row - 1, at] + energy[row + 1, at])
            most += column if side == 1 else _VOTE * column
        for i in range(BLOCK):  # the rim is there only to interpolate
            at = first + np.uint64(i)
            costs[0, at], best[at] = most, -(2**31)
            costs[1, at] = _COST * (i - x) * (i - x) if 0 < i < BLOCK - 1 else 10
    for down in range(1, ROWS - 1):
        cost, line = np.float32(_COST * (down - y) * (down - y)), voted[down * wide :]
        for i in range(wide):
            gain = np.int32(line[i] - costs[0, i] * (costs[1, i] + cost))
            best[i] = max(best[i], np.int32(gain & ~127 | down << 3 | i & 7))
    for first in range(BLOCK, wide - BLOCK, BLOCK):
        if energy[row, np.uint64(first)]:
            highest = best[np.uint64(first)]
            for i in range(1, BLOCK):
                highest = max(highest, best[np.uint64(first + i)])
            down, right, block = highest >> 3 & 15, highest & 7, np.uint64(first // BLOCK)
            place = down * wide + first + right
            peak = voted[np.uint64(place)]
            agreement = max(peak / costs[0, np.uint64(first)], np.float32(0))
            moves[0, row, block] = right + _vertex(
                voted[np.uint64(place - 1)], peak, voted[np.uint64(place + 1)]
            )
            moves[1, row, block] = down + _vertex(
                voted[np.uint64(place - wide)], peak, voted[np.uint64(place + wide)]
            )
            moves[2, row, block] = (agreement * agreement + 1e-9) * energy[row, np.uint64(first)]


@kernel
def _moved_sum(surfaces: Planes, moves: Planes) -> float:
    """The sum of the blocks' correlations, each at the weighted mean of the shifts around it.

    Between shifts, a correlation follows the parabolas through the nearest three by three.
    """
    total, one, half = 0.0, np.float32(1), np.float32(0.5)
    for row in range(moves.shape[1] - 2):
        for column in range(moves.shape[2] - 2):
            if moves[2, row + 1, column + 1] == 0:
                continue
            x = y = weights = np.float32(0)
            for i in range(3):
                for j in range(3):
                    weight = (
                        (one if i == 1 else _PULL)
                        * (one if j == 1 else _PULL)
                        * moves[2, row + i, column + j]
                    )
                    x += weight * moves[0, row + i, column + j]
                    y += weight * moves[1, row + i, column + j]
                    weights += weight
            x, y = x / weights, y / weights
            left, top = min(max(int(x - half), 0), BLOCK - 3), min(max(int(y - half), 0), ROWS - 3)
            u, v = x - np.float32(left + 1), y - np.float32(top + 1)
            across = half * u * (u - one), one - u * u, half * u * (u + one)
            down = half * v * (v - one), one - v * v, half * v * (v + one)
            value = np.float32(0)
            for i in range(3):
                for j in range(3):
                    at = np.uint64((column + 1) * BLOCK + left + j)
                    value += down[i] * across[j] * surfaces[row + 1, np.uint64(top + i), at]
            total += value
    return total
