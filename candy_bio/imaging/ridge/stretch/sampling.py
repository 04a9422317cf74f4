"""The cells of references that count in a closer look: every other one, as the black squares of a chessboard.

A field is so smooth that the others would add next to nothing. A quarter of the cells does cost accuracy.
Blocks start at a reference's first row of skin, and their grids have an empty border.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.fields.field import ZERO, Field, mask_box
from candy_bio.imaging.ridge.stretch.blocks import BLOCK
from candy_bio.imaging.ridge.stretch.turning import packed
from candy_bio.imaging.vectors import LANES, aligned

BORDER = LANES // BLOCK
"""The empty blocks on the left of a grid, and on its right. Above and below there is one."""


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
    out = Sampled(
        np.array([mask_box(field)[:2] for field in fields]),
        aligned((count, down * BLOCK // 2, wide + LANES), np.int32),
        aligned((count, down * BLOCK // 2, wide), np.uint16),
        aligned((count, down * BLOCK // 2, wide), np.uint8),
        aligned((count, down + 2, wide // BLOCK + 2 * BORDER)),
    )
    _sample(np.array(fields).view(np.uint32)[..., 0], out)
    return out


@kernel
def _sample(words: NDArray[np.uint32], out: Sampled) -> None:
    spans, cells, energies, mask, block_energy = out
    for own in range(len(words)):
        top = spans[own, 0]
        for y in range(spans[own, 1] - top):
            for x in range(y % 2, words.shape[2], 2):
                word = words[own, top + y, x]
                even, odd = np.int32((word >> 8 & 255) - ZERO), np.int32((word >> 16 & 255) - ZERO)
                cells[own, y // 2, x] = packed(even, odd)
                energies[own, y // 2, x] = energy = even * even + odd * odd
                mask[own, y // 2, x] = word >> 24
                block_energy[own, y // BLOCK + 1, x // BLOCK + BORDER] += energy
