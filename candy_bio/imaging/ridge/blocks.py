"""Correlate blocks of one field with another over a small window of shifts, with the sums in vector registers.

numba vectorises along a loop, and would store the sums after every term. So this is written as LLVM vectors,
which compile for any processor. A cell is an int32 that holds its two direction channels as 16 bits each.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from candy_bio.imaging.ridge.lanes import LANES

BLOCK = 8
"""The side of a block, in cells. The window has as many columns, so that the next block's begin where they end."""
ROWS = 9
"""Of the window."""
RUN = LANES // 2
"""How many columns of cells, which are one or two blocks, are correlated at once."""

_INT = ir.IntType(32)
_CELLS, _HALVES = ir.VectorType(_INT, RUN), ir.VectorType(ir.IntType(16), 2 * RUN)


def _block_code(context: Any, reference: Any, probe: Any, out: Any) -> Any:
    """For kernels, on views whose rows are contiguous. No bounds are checked.

    With `x` the start of a block in the run, it sets float32 `out[down, x + right]` to the sum over the block of
    the products of `reference[y, x + i]` and `probe[y + down, x + i + right]`.
    """
    return types.void(reference, probe, out), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    reference, probe, out = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )

    def run_at(array: Any, row: int, column: Any, kind: Any) -> Any:
        offset = builder.mul(builder.extract_value(array.strides, 0), cgutils.intp_t(row))
        start = builder.gep(cgutils.pointer_add(builder, array.data, offset), [column])
        return builder.bitcast(start, kind.as_pointer())

    def picked(vector: Any, places: Any) -> Any:
        return builder.shuffle_vector(vector, vector, _CELLS([_INT(place) for place in places]))

    def halves(cells: Any) -> Any:
        return builder.sext(builder.bitcast(cells, _HALVES), ir.VectorType(_INT, 2 * RUN))

    sums = [cgutils.alloca_once_value(builder, _CELLS(None)) for _ in range(ROWS)]
    with cgutils.for_range(builder, cgutils.intp_t(BLOCK)) as column:
        weights, values = (
            [builder.load(run_at(array, row, column.index, _CELLS), align=4) for row in range(rows)]
            for array, rows in ((reference, BLOCK), (probe, BLOCK + ROWS - 1))
        )
        weights = [halves(picked(row, (lane - lane % BLOCK for lane in range(RUN)))) for row in weights]
        totals = [builder.load(total) for total in sums]
        for row, value in enumerate(map(halves, values)):
            for down in range(max(row - BLOCK + 1, 0), min(row + 1, ROWS)):
                products = builder.mul(weights[row - down], value)
                both = builder.add(*(picked(products, range(half, 2 * RUN, 2)) for half in (0, 1)))
                totals[down] = builder.add(totals[down], both)
        for total, place in zip(totals, sums, strict=True):
            builder.store(total, place)
    floats = ir.VectorType(ir.FloatType(), RUN)
    for down, total in enumerate(sums):
        builder.store(
            builder.sitofp(builder.load(total), floats), run_at(out, down, cgutils.intp_t(0), floats), align=4
        )


correlate_blocks: Any = intrinsic(_block_code)
