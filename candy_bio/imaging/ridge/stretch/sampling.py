"""The cells of references that count in a closer look: every other one, as the black squares of a chessboard.

A field is so smooth that the others would add next to nothing. A quarter of the cells does cost accuracy.
Blocks start at a reference's first row of skin, and their grids have an empty border.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.fields.field import ZERO, Field
from candy_bio.imaging.ridge.stretch.blocks import BLOCK
from candy_bio.imaging.ridge.stretch.turning import packed
from candy_bio.imaging.vectors import LANES, aligned, lane_sum, load, ramp, where

BORDER = LANES // BLOCK
"""The empty blocks on the left of a grid, and on its right. Above and below there is one."""
_EMPTY = np.uint32(ZERO * 0x010101)


class Sampled(NamedTuple):
    """The first axis of each is the reference. A row stands for two: odd columns come from the lower one."""

    spans: NDArray[np.intp]
    """The top and the bottom of the mask."""
    cells: NDArray[np.int32]
    """As `correlate_blocks` takes them."""
    energy: NDArray[np.uint16]
    mask: NDArray[np.uint8]
    block_energy: NDArray[np.float32]


def sampled(fields: Sequence[Field]) -> Sampled:
    count, (height, width, _) = len(fields), fields[0].shape
    down, wide = -(-height // BLOCK), -(-width // LANES) * LANES
    cells, energy, mask = (
        aligned((count, down * BLOCK // 2, wide + LANES), kind) for kind in ("i4", "u2", "u1")
    )
    block_energy = aligned((count, down + 2, wide // BLOCK + 2 * BORDER))
    out = Sampled(np.zeros((count, 2), np.intp), cells, energy, mask, block_energy)
    _sample(np.array(fields).view(np.uint32)[..., 0], out)
    return out


@kernel
def _sample(words: NDArray[np.uint32], out: Sampled) -> None:
    spans, cells, energies, mask, block_energy = out
    _, height, width = words.shape
    for own in range(len(words)):
        top, bottom = height, 0
        for y in range(height):
            highest = np.uint32(0)
            for x in range(width):
                highest = max(highest, words[own, y, x])
            if highest >> 24:  # the mask is a word's highest byte
                top, bottom = min(top, y), y + 1
        spans[own, 0], spans[own, 1] = min(top, bottom), bottom
        for i in range((bottom - top + 1) // 2):
            y = top + 2 * i
            below, beyond = min(y + 1, height - 1), y + 1 == height
            for x in range(width):
                upper, lower = words[own, y, x], _EMPTY if beyond else words[own, below, x]
                word = lower if x & 1 else upper
                even, odd = np.int32((word >> 8 & 255) - ZERO), np.int32((word >> 16 & 255) - ZERO)
                cells[own, i, x], mask[own, i, x] = packed(even, odd), word >> 24
                energies[own, i, x] = even * even + odd * odd
            for x in range(0, width, BLOCK):
                energy = lane_sum(where(ramp() < BLOCK, load(energies, (own, i, x)), 0))
                block_energy[own, 2 * i // BLOCK + 1, x // BLOCK + BORDER] += energy
