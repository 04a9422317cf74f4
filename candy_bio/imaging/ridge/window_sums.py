"""The inner loop of a correlation: a weighted sum of small windows, held in vector registers.

numba vectorises along a loop, and would store the sums after every term. Spelling them out as LLVM vectors,
which compile for any processor, is several times faster.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS, COLUMNS = 9, 8
_ROW = ir.VectorType(ir.FloatType(), COLUMNS)


def _sum_windows(
    context: Any, source: Any, at: Any, stride: Any, offsets: Any, weights: Any,
    start: Any, stop: Any, out: Any, out_at: Any,
) -> Any:  # fmt: skip
    """For kernels, on C-contiguous float32 arrays and int32 offsets. Indices are flat, and are not checked.

    For each of `ROWS` x `COLUMNS` places, it sets `out[out_at + row * COLUMNS + column]` to the sum over `i`
    in `range(start, stop)` of `weights[i] * source[at + offsets[i] + row * stride + column]`.
    """
    index = types.intp
    return types.void(source, index, index, offsets, weights, index, index, out, index), _generate


sum_windows: Any = intrinsic(_sum_windows)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    source, at, stride, offsets, weights, start, stop, out, out_at = (
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    )

    def row_at(data: Any, first: Any, step: Any, row: int) -> Any:
        index = builder.add(first, builder.mul(step, step.type(row)))
        return builder.bitcast(builder.gep(data, [index]), _ROW.as_pointer())

    sums = [cgutils.alloca_once_value(builder, _ROW(None)) for _ in range(ROWS)]
    with cgutils.for_range(builder, stop, start=start) as loop:
        offset, weight = (builder.load(builder.gep(data, [loop.index])) for data in (offsets, weights))
        first = builder.add(at, builder.sext(offset, at.type))
        weight = builder.insert_element(_ROW(None), weight, at.type(0))
        weight = builder.shuffle_vector(weight, weight, ir.VectorType(ir.IntType(32), COLUMNS)(None))
        for row, total in enumerate(sums):
            values = builder.load(row_at(source, first, stride, row), align=4)
            term = builder.fmul(weight, values, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    for row, total in enumerate(sums):
        builder.store(builder.load(total), row_at(out, out_at, at.type(COLUMNS), row), align=4)
