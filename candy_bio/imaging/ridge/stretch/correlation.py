"""Score two fields that are roughly aligned, letting the skin stretch a little."""

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.search.shifts import Complexes, Places
from candy_bio.imaging.ridge.stretch.blocks import BLOCK, ROWS, correlate_blocks
from candy_bio.imaging.ridge.stretch.moves import MIDDLE, Blocks, choose_shifts, moved_sum
from candy_bio.imaging.ridge.stretch.sampling import BORDER, Sampled
from candy_bio.imaging.ridge.stretch.turning import Turned
from candy_bio.imaging.vectors import LANES, floats, lane_sum, load, store, where

_ODD = np.arange(LANES, dtype=np.float32) % 2


@kernel
def correlate_stretched(
    references: Sampled, rows: Places, corners: Complexes,
    probe: Turned, probe_area: float, room: Blocks, found: NDArray[np.float64],
) -> None:  # fmt: skip
    """For each of `rows`: the normalised correlation, times the root of the share of the masks that overlaps.

    A reference's first cell lies at its corner in the probe's planes. A small overlap agrees more easily by
    chance, hence the root.
    """
    spans, cells, energies, masks, block_energies = references
    surfaces, width, odd = room.surfaces, masks.shape[2] - LANES, load(_ODD, 0) > 0
    for pair in range(len(found)):
        reference = rows[pair]
        top, height = spans[reference, 0], spans[reference, 1] - spans[reference, 0]
        x, y, down = corners[pair].real, corners[pair].imag + top, (height + BLOCK - 1) // BLOCK

        left, row = int(x + 0.5), int(y + 0.5)
        own = other = area = overlap = floats(0)
        for i in range((height + 1) // 2):
            for j in range(0, width, LANES):
                upper, lower = (row + 2 * i, left + j), (row + 2 * i + 1, left + j)
                under = where(odd, load(probe.mask, lower), load(probe.mask, upper))
                inside = load(masks, (reference, i, j))
                own += load(energies, (reference, i, j)) * under
                other += inside * where(odd, load(probe.energy, lower), load(probe.energy, upper))
                area += inside
                overlap += inside * under
        both = lane_sum(own) * lane_sum(other)
        shared = lane_sum(overlap) * np.sqrt(2 / (255 * lane_sum(area) * probe_area))

        left, energy = int(x) + 1, block_energies[reference]  # a window has one more column on its left
        for i in range(down + 1):
            for j in range(0, width, LANES):
                if energy[i + 1, j // BLOCK + BORDER] + energy[i + 1, j // BLOCK + 2 * BORDER - 1]:
                    block, start = (i * BLOCK // 2, j), (row + i * BLOCK - MIDDLE, left + j - MIDDLE)
                    correlate_blocks(
                        cells[reference], block, probe.cells, start, surfaces[i + 1], (0, j + LANES)
                    )
                else:
                    for k in range(ROWS):
                        store(surfaces, (i + 1, k, j + LANES), floats(0))
        choose_shifts(down, energy, x - left + MIDDLE, y - row + MIDDLE, room)
        found[pair] = moved_sum(down, energy, room) * np.sqrt(255 * shared / both) if both else 0
