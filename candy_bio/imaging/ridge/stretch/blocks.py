"""Correlate blocks of one field with another over a small window of shifts.

It is written as LLVM vectors of integers, which compile for any processor. A cell is an int32 that holds its
two direction channels as 16 bits each, so that one instruction multiplies and adds both.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from candy_bio.imaging.vectors import LANES

BLOCK = 8
"""The side of a block, in cells. The window has as many columns, so a vector holds those of whole blocks."""
ROWS = 9
"""Of the window."""

_INT = ir.IntType(32)
_CELLS, _HALVES = ir.VectorType(_INT, LANES), ir.VectorType(ir.IntType(16), 2 * LANES)


def _block_code(
    context: Any, reference: Any, in_reference: Any, probe: Any, in_probe: Any, out: Any, in_out: Any
) -> Any:
    """For kernels. Each C-contiguous array starts at the (row, column) after it. No bounds are checked.

    For each block that starts at an `x` below `LANES`, it sets float32 `out[down, x + right]` to the sum over
    the block of the products of `reference[y, x + i]` and `probe[2 * y + i % 2 + down, x + i + right]`.
    """
    place = types.UniTuple(types.intp, 2)
    return types.void(reference, place, probe, place, out, place), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    def rows_of(number: int) -> tuple[Any, Any]:
        """Where an array's first row starts, and how far it is to the next."""
        kind, place = signature.args[2 * number], cgutils.unpack_tuple(builder, arguments[2 * number + 1])
        array = context.make_array(kind)(context, builder, arguments[2 * number])
        return cgutils.get_item_pointer(context, builder, kind, array, place), builder.extract_value(
            array.shape, 1
        )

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
