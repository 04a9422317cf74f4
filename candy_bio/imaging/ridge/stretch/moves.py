"""Move each block of a reference to where it correlates best: by up to three cells, as its neighbours do.

A block's place is counted row after row of its grid. In a plane of shifts, it has `BLOCK` columns.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import inner
from candy_bio.imaging.ridge.fields.lines import Planes
from candy_bio.imaging.ridge.search.pose import vertex
from candy_bio.imaging.ridge.stretch.blocks import BLOCK, BORDER, ROWS, Sampled
from candy_bio.imaging.vectors import LANES, aligned, floats, lane_sum, load, maximum, ramp, store, where

MIDDLE = 4
"""The row and the column of a window that stand for no shift."""
_VOTE = 0.7
"""How much the next block counts when a block's shift is chosen."""
_PULL = 0.45
"""How much its shift then pulls on the block's."""
_COST = 0.004
"""The correlation that a shift must gain to be taken, for each square cell."""

_COLUMN = np.arange(LANES, dtype=np.float32) % BLOCK
_PARABOLA = np.pad(
    np.array([[0, 1, 0], [-0.5, 0, 0.5], [0.5, -1, 0.5]], np.float32), ((0, 0), (0, LANES - 3))
)
"""By the powers of a place: how much each of three values counts in the parabola through them."""


class Blocks(NamedTuple):
    """Working arrays for the blocks of one pair. They are allocated once, and used for pair after pair."""

    surfaces: Planes
    """(block rows, ROWS, columns): each block's correlation at each shift."""
    votes: Planes
    """For a row of blocks: those with the blocks' above and below added, and then with all neighbours'."""
    best: Planes
    """(3, columns): each column's highest gain; its row; and the blocks' energies, added like votes."""
    peaks: Planes
    """(7, places): x and y of each block's best shift; the votes there, and left, right, above and below."""
    moves: Planes
    """(6, places): x and y, times the block's weight; that weight; and those with the neighbours' added."""

    @classmethod
    def allocate(cls, references: Sampled) -> "Blocks":
        """Zeroed arrays of the sizes that these references need."""
        _, down, across = references.block_energy.shape
        wide, places = across * BLOCK, down * across + 2 * LANES
        return cls(*map(aligned, [(down, ROWS, wide), (2, ROWS, wide), (3, wide), (7, places), (6, places)]))


def moved_sum_in_numpy(surfaces: NDArray[Any], energy: NDArray[Any], x: float, y: float) -> float:
    """What `choose_shifts` and `moved_sum` compute together, for a pose at (x, y) of a window.

    `surfaces` is from `correlate_blocks_in_numpy`, and `energy` has each block's. Neither has a border.
    """
    # Each block chooses the shift that suits it and its neighbours best, less the cost of going there.
    votes = (
        _with_neighbours(surfaces, _VOTE) / np.maximum(_with_neighbours(energy, _VOTE), 1)[..., None, None]
    )
    rows, columns = np.indices((ROWS, BLOCK))
    cost = _COST * ((columns - x) ** 2 + (rows - y) ** 2)
    shifts, weights = np.empty((*energy.shape, 2)), np.empty((*energy.shape, 1))
    for block in np.ndindex(energy.shape):
        vote = votes[block]
        gain = (vote - cost)[1:-1, 1:-1]
        i, j = np.add(np.unravel_index(gain.argmax(), gain.shape), 1)
        shifts[block] = j + vertex(*vote[i, j - 1 : j + 2]), i + vertex(*vote[i - 1 : i + 2, j])
        weights[block] = energy[block] * (max(vote[i, j], 0) ** 2 + 1e-9)

    # It then moves by the weighted mean of the shifts around it, and its correlation is read there.
    pulls, total_weights = _with_neighbours(weights * shifts, _PULL), _with_neighbours(weights, _PULL)
    total = 0.0
    for block in zip(*np.nonzero(energy), strict=True):
        right, down = pulls[block] / total_weights[block]
        total += _on_parabola(_on_parabola(surfaces[block], down), right)
    return total


def _with_neighbours(grid: NDArray[Any], share: float) -> NDArray[Any]:
    """Add to each block a share of the blocks above and below it, and then of those left and right."""
    for _ in range(2):
        summed = grid.astype(float)
        summed[1:] += share * grid[:-1]
        summed[:-1] += share * grid[1:]
        grid = summed.swapaxes(0, 1)
    return grid


def _on_parabola(values: NDArray[Any], place: float) -> Any:
    """Read between the rows of `values`, on the parabola through the nearest three."""
    middle = min(int(place + 0.5), len(values) - 2)
    before, level, after = values[middle - 1 : middle + 2]
    step = place - middle
    return level + step * (after - before) / 2 + step**2 * (before - 2 * level + after) / 2


@inner
def _around(grid: Planes, place: int, step: int, share: float) -> Any:
    """The vector at `place`, with a share of those a step before and after."""
    return load(grid, place) + share * (load(grid, place - step) + load(grid, place + step))


@inner
def choose_shifts(down: int, energy: Planes, x: float, y: float, scratch: Blocks) -> None:
    """Choose each block's best shift, and put it in `scratch.peaks`.

    The pose lies at (x, y) of the window of shifts. The window's rim is never chosen, and only serves to
    interpolate.
    """
    surfaces, votes, best, peaks, _ = scratch
    across, wide, aside = energy.shape[1], surfaces.shape[2], load(_COLUMN, 0) - x
    for row in range(1, down + 1):
        for place in range(0, ROWS * wide, LANES):
            store(votes, place, _around(surfaces, row * ROWS * wide + place, ROWS * wide, _VOTE))
        for block in range(across):
            best[2, block] = energy[row, block] + _VOTE * (energy[row - 1, block] + energy[row + 1, block])
        for first in range(LANES, wide - LANES, LANES):
            most = floats(1)
            for block in range(first // BLOCK, first // BLOCK + BORDER):
                near = best[2, block] + _VOTE * (best[2, block - 1] + best[2, block + 1])
                most = where(ramp() >= block * BLOCK - first, max(near, 1), most)
            scale, highest, its_row = 1 / most, floats(-np.inf), floats(0)
            for i in range(ROWS):
                vote = _around(votes, i * wide + first, BLOCK, _VOTE) * scale
                store(votes, (1, i, first), vote)
                if 0 < i < ROWS - 1:
                    gain = vote - _COST * (i - y) * (i - y)
                    highest, its_row = maximum(gain, highest), where(gain > highest, i, its_row)
            store(best, (0, first), highest - _COST * aside * aside)
            store(best, (1, first), its_row)
        for block in range(BORDER, across - BORDER):
            j = first = block * BLOCK + 1
            top = best[0, first]
            for other in range(first + 1, first + BLOCK - 2):  # no branch, as none could be predicted
                j, top = max(j, other * (best[0, other] > top)), max(top, best[0, other])
            i, place = int(best[1, j]), row * across + block
            peaks[0, place], peaks[1, place], peaks[2, place] = j % BLOCK, i, votes[1, i, j]
            peaks[3, place], peaks[4, place] = votes[1, i, j - 1], votes[1, i, j + 1]
            peaks[5, place], peaks[6, place] = votes[1, i - 1, j], votes[1, i + 1, j]


@inner
def moved_sum(down: int, energy: Planes, scratch: Blocks) -> float:
    """The sum of the blocks' correlations, each at the weighted mean of the best shifts around it.

    Between shifts, a correlation follows the parabolas through the nearest three by three.
    """
    surfaces, _, _, peaks, moves = scratch
    across, size = energy.shape[1], moves.shape[1]
    end = (down + 2) * across
    for start in range(0, end, LANES):
        place = min(start, end - LANES)
        peak = load(peaks, (2, place))
        weight = load(energy, place) * (maximum(peak, 0) * maximum(peak, 0) + 1e-9)
        for axis in range(2):
            before, after = load(peaks, (3 + 2 * axis, place)), load(peaks, (4 + 2 * axis, place))
            shift = load(peaks, (axis, place)) + vertex(before, peak, after)
            store(moves, (axis, place), weight * shift)
        store(moves, (2, place), weight)
    for plane in range(3):
        for place in range(plane * size + across + 1, plane * size + end - across, LANES):
            sides = _around(moves, place - 1, across, _PULL) + _around(moves, place + 1, across, _PULL)
            store(moves, 3 * size + place, _around(moves, place, across, _PULL) + _PULL * sides)

    total = floats(0)
    constant, linear, square = load(_PARABOLA, (0, 0)), load(_PARABOLA, (1, 0)), load(_PARABOLA, (2, 0))
    for row in range(1, down + 1):
        for block in range(BORDER, across - BORDER):
            if energy[row, block]:
                place = row * across + block
                x, y = moves[3, place] / moves[5, place], moves[4, place] / moves[5, place]
                left, top = min(int(x - 0.5), BLOCK - 3), min(int(y - 0.5), ROWS - 3)
                u, v, left = floats(x - left - 1), floats(y - top - 1), left + block * BLOCK
                above, below = load(surfaces, (row, top, left)), load(surfaces, (row, top + 2, left))
                level = load(surfaces, (row, top + 1, left))
                line = level + 0.5 * v * (below - above + v * (above + below - level - level))
                total += line * (constant + u * (linear + u * square))
    return lane_sum(total)
