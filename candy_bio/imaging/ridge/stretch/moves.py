"""Score two fields that are roughly aligned, letting the skin stretch a little.

Each block may shift by up to three cells, but only as its neighbours do. Blocks start at the reference's
first row of skin. Their grids have an empty border, so that every block has eight neighbours.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import inner, kernel
from candy_bio.imaging.ridge.fields.field import ZERO
from candy_bio.imaging.ridge.fields.lines import Planes
from candy_bio.imaging.ridge.search.pose import Complexes, Places, vertex
from candy_bio.imaging.ridge.stretch.blocks import BLOCK, ROWS, correlate_blocks
from candy_bio.imaging.ridge.stretch.turning import Turned, packed
from candy_bio.imaging.vectors import LANES, any_lane, floats, load, maximum, store, where

MIDDLE = 4
"""The row and the column of a window that stand for no shift."""
_VOTE = 0.7
"""How much the next block counts when a block's shift is chosen."""
_PULLS = np.outer((0.45, 1, 0.45), (0.45, 1, 0.45)).astype(np.float32)
"""How much the shifts of the blocks around then pull on it."""
_COST = 0.004
"""The correlation that a shift must gain to be taken, for each square cell."""
_RIM_COST = 10
"""A window's rim is there only to interpolate."""


class Blocks(NamedTuple):
    """Room for what is worked out for a pair. In its planes, a block has `BLOCK` columns."""

    cells: NDArray[np.int32]
    """The reference's."""
    surfaces: Planes
    """(block rows, ROWS + 1, columns): each block's correlation at each shift, and below that its energy."""
    votes: Planes
    """One row of those with their neighbours' added, and below that each column's best gain and its row."""
    costs: Planes
    """(2, shifts): across, and down."""
    moves: Planes
    """(3, block rows, block columns): each block's x and y in its window, and its weight."""

    @classmethod
    def room_for(cls, height: int, width: int) -> "Blocks":
        down, wide = -(-height // BLOCK) + 2, -(-width // LANES) * LANES + 2 * LANES
        shapes = (down, ROWS + 1, wide), (ROWS + 3, wide), (2, 2 * BLOCK), (3, down, wide // BLOCK)
        return cls(np.zeros((down * BLOCK, wide), np.int32), *(np.zeros(one, np.float32) for one in shapes))


@kernel
def correlate_stretched(
    references: NDArray[np.uint32], boxes: Places, rows: Places, corners: Complexes,
    probe: Turned, probe_area: float, room: Blocks, found: NDArray[np.float64],
) -> None:  # fmt: skip
    """For each of `rows`: the normalised correlation, times the root of the share of the masks that overlaps.

    A reference has a word for each cell, and the first lies at its corner in the probe's planes. Its box is
    the top, bottom, left and right of its mask. A small overlap agrees more easily by chance, hence the root.
    """
    cells, surfaces, votes, costs, moves = room
    width = references.shape[2]
    for pair in range(len(found)):
        reference, top, height = references[rows[pair]], boxes[rows[pair], 0], boxes[rows[pair], 1]
        height -= top
        x, y, down = corners[pair].real, corners[pair].imag + top, (height + BLOCK - 1) // BLOCK
        for place in range(0, (down + 2) * surfaces[0].size, LANES):
            store(surfaces, place, floats(0))

        left, row = int(x + 0.5), int(y + 0.5)
        own = other = area = overlap = np.float32(0)
        for i in range(height):
            for j in range(width):
                word, under = reference[top + i, j], np.uint64(left + j)
                even, odd = np.int32((word >> 8 & 255) - ZERO), np.int32((word >> 16 & 255) - ZERO)
                energy = np.float32(np.int32(even * even + odd * odd))
                inside = np.float32(np.int32(word >> 24))
                cells[i, j] = packed(even, odd)
                surfaces[i // BLOCK + 1, ROWS, j + LANES] += energy
                own += energy * probe.mask[row + i, under]
                other += inside * probe.energy[row + i, under]
                area += inside
                overlap += inside * probe.mask[row + i, under]
        for place in range(height * cells.shape[1], down * BLOCK * cells.shape[1], LANES):
            store(cells, place, floats(0))

        left = int(x) + 1  # the window has one more column on its left than on its right
        for i in range(down):
            for j in range(0, width, LANES):
                if any_lane(load(surfaces, (i + 1, ROWS, j + LANES)) > 0):
                    start = row + i * BLOCK - MIDDLE, left + j - MIDDLE
                    correlate_blocks(
                        cells, (i * BLOCK, j), probe.cells, start, surfaces[i + 1], (0, j + LANES)
                    )
        for i in range(2 * BLOCK):
            aside, below = i % BLOCK - (x - left + MIDDLE), i - (y - row + MIDDLE)
            costs[0, i] = _COST * aside * aside if 0 < i % BLOCK < BLOCK - 1 else _RIM_COST
            costs[1, i] = _COST * below * below if 0 < i < ROWS - 1 else _RIM_COST
        _choose_moves(down, surfaces, votes, costs, moves)
        shared = overlap / np.sqrt(255 * area * probe_area)
        found[pair] = (
            _moved_sum(down, surfaces, moves) * np.sqrt(255 * shared / own / other) if own * other else 0
        )


@inner
def _voted(surfaces: Planes, place: int, step: int) -> Any:
    """The vector at `place` plus those of the eight blocks around. `step` leads to the next row of blocks."""
    total = floats(0)
    for side in range(place - BLOCK, place + 2 * BLOCK, BLOCK):
        column = load(surfaces, side) + _VOTE * (load(surfaces, side - step) + load(surfaces, side + step))
        total += (1 if side == place else _VOTE) * column
    return total


@inner
def _choose_moves(down: int, surfaces: Planes, votes: Planes, costs: Planes, moves: Planes) -> None:
    _, tall, wide = surfaces.shape
    for row in range(1, down + 1):
        for block in range(wide // BLOCK):  # from the energy of each column to that of its block
            energy = np.float32(0)
            for i in range(BLOCK):
                energy += surfaces[row, ROWS, np.uint64(block * BLOCK + i)]
            for i in range(BLOCK):
                surfaces[row, ROWS, np.uint64(block * BLOCK + i)] = energy
            moves[2, row, block], moves[2, row + 1, block] = energy, 0
    for row in range(1, down + 1):
        for first in range(LANES, wide - LANES, LANES):
            if any_lane(load(surfaces, (row, ROWS, first)) > 0):
                most = _voted(surfaces, (row * tall + ROWS) * wide + first, tall * wide)
                best, best_row = floats(-np.inf), floats(0)
                for y in range(ROWS):
                    vote = _voted(surfaces, (row * tall + y) * wide + first, tall * wide) / maximum(most, 1)
                    store(votes, (y, first), vote)
                    gain = vote - load(costs, 0) - costs[1, y]
                    best, best_row = maximum(gain, best), where(gain > best, y, best_row)
                store(votes, (ROWS + 1, first), best)
                store(votes, (ROWS + 2, first), best_row)
        for block in range(wide // BLOCK):
            if moves[2, row, block]:
                x = first = block * BLOCK + 1
                for other in range(first + 1, first + BLOCK - 2):
                    x = other if votes[ROWS + 1, other] > votes[ROWS + 1, x] else x
                y = int(votes[ROWS + 2, x])
                peak = votes[y, x]
                moves[0, row, block] = x % BLOCK + vertex(votes[y, x - 1], peak, votes[y, x + 1])
                moves[1, row, block] = y + vertex(votes[y - 1, x], peak, votes[y + 1, x])
                moves[2, row, block] *= peak * peak + 1e-9 if peak > 0 else 1e-9


@inner
def _moved_sum(down: int, surfaces: Planes, moves: Planes) -> float:
    """The sum of the blocks' correlations, each at the weighted mean of the shifts around it.

    Between shifts, a correlation follows the parabolas through the nearest three by three.
    """
    total = 0.0
    for row in range(down):
        for block in range(moves.shape[2] - 2):
            if moves[2, row + 1, block + 1]:
                x = y = weights = 0.0
                for i in range(3):
                    for j in range(3):
                        weight = _PULLS[i, j] * moves[2, row + i, block + j]
                        x += weight * moves[0, row + i, block + j]
                        y += weight * moves[1, row + i, block + j]
                        weights += weight
                x, y = x / weights, y / weights
                left, top = min(int(x - 0.5), BLOCK - 3), min(int(y - 0.5), ROWS - 3)
                u, v, left = x - left - 1, y - top - 1, left + (block + 1) * BLOCK
                for i in range(3):
                    line = surfaces[row + 1, top + i]
                    value = (
                        u * (u - 1) / 2 * line[left]
                        + (1 - u * u) * line[left + 1]
                        + u * (u + 1) / 2 * line[left + 2]
                    )
                    total += value * (1 - v * v if i == 1 else v * (v + i - 1) / 2)
    return total
