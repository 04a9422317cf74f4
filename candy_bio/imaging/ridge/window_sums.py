"""The inner loop of a correlation: a weighted sum of small windows, held in vector registers.

numba vectorises along a loop, and would store the sums after every term. Spelling them out as LLVM vectors,
which compile for any processor, is several times faster.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS = 9


def window_sum(columns: int) -> Any:
    """A function for kernels, on C-contiguous float32 arrays and int32 offsets. It checks no bounds.

    `function(source, at, stride, offsets, weights, start, stop, out, out_at, out_stride)` sets, for each
    of `ROWS` x `columns` places and with flat indices,
    `out[out_at + row * out_stride + column]` to the sum over `i` in `range(start, stop)` of
    `weights[i] * source[at + offsets[i] + row * stride + column]`.
    """
    vector = ir.VectorType(ir.FloatType(), columns)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, at, stride, offsets, weights, start, stop, out, out_at, out_stride = (
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )

        def row_at(data: Any, first: Any, step: Any, row: int) -> Any:
            index = builder.add(first, builder.mul(step, step.type(row)))
            return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROWS)]
        with cgutils.for_range(builder, stop, start=start) as loop:
            offset, weight = (builder.load(builder.gep(data, [loop.index])) for data in (offsets, weights))
            first = builder.add(at, builder.sext(offset, at.type))
            weight = builder.insert_element(vector(None), weight, at.type(0))
            weight = builder.shuffle_vector(weight, weight, ir.VectorType(ir.IntType(32), columns)(None))
            for row, total in enumerate(sums):
                values = builder.load(row_at(source, first, stride, row), align=4)
                term = builder.fmul(weight, values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in enumerate(sums):
            builder.store(builder.load(total), row_at(out, out_at, out_stride, row), align=4)

    @intrinsic
    def function(  # numba needs the arguments spelt out
        context: Any, source: Any, at: Any, stride: Any, offsets: Any, weights: Any,
        start: Any, stop: Any, out: Any, out_at: Any, out_stride: Any,
    ) -> Any:  # fmt: skip
        index = types.intp
        return types.void(source, index, index, offsets, weights, index, index, out, index, index), generate

    return function
