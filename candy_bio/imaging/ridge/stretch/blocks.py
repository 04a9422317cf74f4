"""Cut a reference into blocks, and correlate each with a probe over a small window of shifts.

Every other cell of a reference counts, as the black squares of a chessboard. A field is so smooth that the
others would add next to nothing, but a quarter of the cells does cost accuracy. Blocks start at a reference's
first row of skin, and their grids have an empty border.

The correlation is written as LLVM vectors of integers, which compile for any processor. A cell is an int32
that holds its two direction channels as 16 bits each, so that one instruction multiplies and adds both.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from candy_bio.imaging.jit import inner, kernel
from candy_bio.imaging.ridge.fields.field import ZERO, Field
from candy_bio.imaging.vectors import LANES, aligned, lane_sum, load, ramp, where

BLOCK = 8
"""The side of a block, in cells. The window has as many columns, so a vector holds those of whole blocks."""
ROWS = 9
"""The height of the window of shifts."""
BORDER = LANES // BLOCK
"""The empty blocks on the left of a grid, and on its right. Above and below there is one."""
_EMPTY = np.uint32(ZERO * 0x010101)

_INT = ir.IntType(32)
_CELLS, _HALVES = ir.VectorType(_INT, LANES), ir.VectorType(ir.IntType(16), 2 * LANES)


class Sampled(NamedTuple):
    """References with only every other cell kept. The first axis of each array is the reference.

    A row stands for two rows of the field: its odd columns come from the lower one.
    """

    spans: NDArray[np.intp]
    """The top and the bottom of the mask."""
    cells: NDArray[np.int32]
    """As `correlate_blocks` takes them."""
    energy: NDArray[np.uint16]
    mask: NDArray[np.uint8]
    block_energy: NDArray[np.float32]


def sampled_in_numpy(field: Field) -> tuple[int, NDArray[np.int64], NDArray[np.int64]]:
    """What `_sample` keeps of a field: its first row of skin, and from there on its directions and its mask.

    Both are 0 on the white squares, and are filled up to whole blocks. The kernel leaves those squares out.
    """
    skin_rows = np.flatnonzero(field[..., 3].any(axis=1))
    top = int(skin_rows[0])
    row_pairs = (skin_rows[-1] - top) // 2 + 1
    kept = field[top : top + 2 * row_pairs].astype(np.int64) - (ZERO, ZERO, ZERO, 0)
    height, width, _ = kept.shape
    y, x = np.indices((height, width))
    kept[(x + y) % 2 == 1] = 0
    kept = np.pad(kept, ((0, -height % BLOCK), (0, -width % BLOCK), (0, 0)))
    return top, kept[..., 1:3], kept[..., 3]


def block_sums(plane: NDArray[Any]) -> NDArray[Any]:
    """The sum over each block of a plane of whole blocks."""
    return plane.reshape(len(plane) // BLOCK, BLOCK, -1, BLOCK).sum(axis=(1, 3))


def sampled(fields: Sequence[Field]) -> Sampled:
    """Sample the fields of some references, which all have one size."""
    count = len(fields)
    height, width, _ = fields[0].shape
    down = math.ceil(height / BLOCK)
    wide = math.ceil(width / LANES) * LANES
    cells, energy, mask = (
        aligned((count, down * BLOCK // 2, wide + LANES), kind) for kind in ("i4", "u2", "u1")
    )
    block_energy = aligned((count, down + 2, wide // BLOCK + 2 * BORDER))
    out = Sampled(np.zeros((count, 2), np.intp), cells, energy, mask, block_energy)
    _sample(np.array(fields).view(np.uint32)[..., 0], out)
    return out


@inner
def packed(even: Any, odd: Any) -> Any:
    """One int32 cell that holds two direction channels of 16 bits."""
    return np.int32(even & 0xFFFF | odd << 16)


@kernel
def _sample(words: NDArray[np.uint32], out: Sampled) -> None:
    """Fill `out` from (references, H, W) fields, each of whose cells is read as one 32-bit word."""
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


def correlate_blocks_in_numpy(reference: NDArray[Any], probe: NDArray[Any]) -> NDArray[np.float64]:
    """What `correlate_blocks` computes, as (block rows, block columns, `ROWS` down, `BLOCK` right).

    `reference` is the directions from `sampled_in_numpy`. `probe` is directions too, from the first shift on.
    """
    height, width, _ = reference.shape
    surfaces = np.empty((height // BLOCK, width // BLOCK, ROWS, BLOCK))
    for down, right in np.ndindex(ROWS, BLOCK):
        shifted = probe[down : down + height, right : right + width]
        surfaces[..., down, right] = block_sums(np.sum(reference * shifted, axis=2))
    return surfaces


def _block_code(
    context: Any, reference: Any, in_reference: Any, probe: Any, in_probe: Any, out: Any, in_out: Any
) -> Any:
    """Give the type and the code of `correlate_blocks`, which only kernels can call. No bounds are checked.

    Each C-contiguous array starts at the (row, column) that follows it. For each block that starts at an `x`
    below `LANES`, the code sets float32 `out[down, x + right]` to the sum over the block of the products of
    `reference[y, x + i]` and `probe[2 * y + i % 2 + down, x + i + right]`.
    """
    place = types.UniTuple(types.intp, 2)
    return types.void(reference, place, probe, place, out, place), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit the instructions of `correlate_blocks`."""

    def rows_of(number: int) -> tuple[Any, Any]:
        """Where an array's first row starts, and how far it is to the next."""
        kind, place = signature.args[2 * number], cgutils.unpack_tuple(builder, arguments[2 * number + 1])
        array = context.make_array(kind)(context, builder, arguments[2 * number])
        first = cgutils.get_item_pointer(context, builder, kind, array, place)
        return first, builder.extract_value(array.shape, 1)

    def run_at(rows: tuple[Any, Any], row: int, column: Any, kind: Any) -> Any:
        place = builder.add(builder.mul(rows[1], cgutils.intp_t(row)), column)
        return builder.bitcast(builder.gep(rows[0], [place]), kind.as_pointer())

    def picked(vector: Any, places: Any) -> Any:
        return builder.shuffle_vector(vector, vector, _CELLS([_INT(place) for place in places]))

    def halves(cells: Any) -> Any:
        return builder.sext(builder.bitcast(cells, _HALVES), ir.VectorType(_INT, 2 * LANES))

    reference, probe, out = map(rows_of, range(3))
    sums = [cgutils.alloca_once_value(builder, _CELLS(None)) for _ in range(ROWS)]
    with cgutils.for_range(builder, cgutils.intp_t(BLOCK)) as column:
        lower = builder.mul(builder.and_(column.index, cgutils.intp_t(1)), probe[1])
        start = builder.add(lower, column.index)
        weights, values = (
            [builder.load(run_at(array, row, first, _CELLS), align=4) for row in range(rows)]
            for array, first, rows in (
                (reference, column.index, BLOCK // 2),
                (probe, start, BLOCK + ROWS - 2),
            )
        )
        weights = [halves(picked(row, (lane - lane % BLOCK for lane in range(LANES)))) for row in weights]
        totals = [builder.load(total) for total in sums]
        for row, value in enumerate(map(halves, values)):
            for pair, weight in enumerate(weights):
                if 0 <= (down := row - 2 * pair) < ROWS:
                    products = builder.mul(weight, value)
                    both = builder.add(*(picked(products, range(half, 2 * LANES, 2)) for half in (0, 1)))
                    totals[down] = builder.add(totals[down], both)
        for total, place in zip(totals, sums, strict=True):
            builder.store(total, place)
    floats = ir.VectorType(ir.FloatType(), LANES)
    for down, total in enumerate(sums):
        builder.store(
            builder.sitofp(builder.load(total), floats), run_at(out, down, cgutils.intp_t(0), floats), align=4
        )


correlate_blocks: Any = intrinsic(_block_code)
