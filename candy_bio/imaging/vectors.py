"""The processor's vector registers as values in compiled loops.

numba vectorises only the simplest loops, keeps no sum in a register across an inner loop, and takes long to
compile those that it does vectorise. A vector here is one LLVM vector, which compiles for any processor:
`LANES` floats, a mask of as many truth values, or `WORDS` words of 64 bits. Vectors take the arithmetic,
comparing and bitwise operators, and a number beside a vector of floats counts as float32.

Arrays must be C-contiguous, and bounds are the caller's to keep. A loop over a row that is no whole number
of vectors lets its last vector overlap the one before, so rows must be at least `LANES` long.

A kernel is hard to read, so read the function beside it whose name ends in `_in_numpy` first. That function
says plainly what the kernel computes, and tests check that the two agree. Nothing else calls it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray


def processor_features() -> str:
    """The processor features that numba compiles for, such as "+avx2,+fma". Empty if they are unknown."""
    chosen: str | None = config.CPU_FEATURES  # type: ignore[attr-defined]
    try:
        return binding.get_host_cpu_features().flatten() if chosen is None else chosen
    except RuntimeError:  # LLVM cannot list them on some ARM systems
        return ""


LANES = 16 if "+avx512f" in processor_features() else 8
WORDS = LANES // 2
_CACHE_LINE = 64  # bytes

_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic  # callers leave out the first parameter


def aligned(shape: tuple[int, ...], kind: DTypeLike = np.float32) -> NDArray[Any]:
    """An array of zeros that starts on a cache line. A vector that straddles two lines costs double."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(kind).reshape(shape)


class Vector(types.Type):
    """numba's type for one LLVM vector."""

    def __init__(self, name: str, element: ir.Type, count: int) -> None:
        super().__init__(name)
        self.llvm = ir.VectorType(element, count)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    """Tells numba that a `Vector` is held in a register as it is."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


_FLOATS, _MASK = Vector("Floats", ir.FloatType(), LANES), Vector("Mask", ir.IntType(1), LANES)
_BITS = Vector("Bits", ir.IntType(64), WORDS)
_FUSED = ["contract"]
_LANE = ir.IntType(32)
_INTEGERS = ir.VectorType(_LANE, LANES)


def _repeated(builder: Any, scalar: Any) -> Any:
    """Emit a vector with one scalar in every lane."""
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _LANE(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Emit each argument as a vector. A number is repeated in every lane, as float32."""
    return [
        value
        if isinstance(kind, Vector)
        else _repeated(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM function of this name."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _define(function: Any, emit: Callable[..., Any], result: Vector | None = None) -> None:
    """Teach numba a function of two vectors, or of a vector and a number."""

    def typer(first: Any, second: Any) -> Any:
        vectors = {kind for kind in (first, second) if isinstance(kind, Vector)}
        return result or vectors.pop() if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_vectors(context, builder, signature.args, arguments))

    type_callable(function)(lambda _: typer)
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(lower)


def minimum(first: Any, second: Any) -> Any:
    """The lesser in each lane, or outside a kernel in each element."""
    return np.minimum(first, second)


def maximum(first: Any, second: Any) -> Any:
    """The greater in each lane, or outside a kernel in each element."""
    return np.maximum(first, second)


def _define_operators() -> None:
    """Teach numba the arithmetic, bitwise and comparing operators of vectors, and their extremes."""
    for name, method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in getattr(operator, name), getattr(operator, f"i{name}"):
            _define(
                function, lambda builder, a, b, method=method: getattr(builder, method)(a, b, flags=_FUSED)
            )
    for name in "and_", "or_", "xor":
        for function in getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}"):
            _define(function, getattr(ir.IRBuilder, name))
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        _define(getattr(operator, name), lambda builder, a, b, s=sign: builder.fcmp_ordered(s, a, b), _MASK)
    for function, sign in (minimum, "<"), (maximum, ">"):
        _define(function, lambda builder, a, b, s=sign: builder.select(builder.fcmp_ordered(s, a, b), a, b))
    type_callable(operator.invert)(lambda _: lambda bits: bits if bits in (_MASK, _BITS) else None)
    lower_builtin(operator.invert, Vector)(lambda _, builder, __, values: builder.not_(values[0]))


_define_operators()


def _lanewise(signature: Any, emit: Callable[..., Any]) -> Any:
    """What a numba intrinsic returns, for an `emit` that takes the builder and its arguments as vectors."""
    return signature, lambda context, builder, _, values: emit(
        builder, *_vectors(context, builder, signature.args, values)
    )


@_intrinsic
def floats(_: Any, number: Any) -> Any:
    """A number in every lane."""
    return _lanewise(_FLOATS(number), lambda _, vector: vector)


@_intrinsic
def ramp(_: Any) -> Any:
    """The number of each lane: 0, 1, 2 and so on."""
    return _lanewise(_FLOATS(), lambda _: _FLOATS.llvm([float(lane) for lane in range(LANES)]))


@_intrinsic
def no_bits(_: Any) -> Any:
    """A vector of words that are all 0."""
    return _lanewise(_BITS(), lambda _: _BITS.llvm(None))


@_intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where the mask is true, and `otherwise` in the rest."""
    return _lanewise(_FLOATS(mask, chosen, otherwise), ir.IRBuilder.select)


@_intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""
    return _lanewise(_FLOATS(vector), lambda builder, v: _call(builder, f"llvm.sqrt.v{LANES}f32", v.type, v))


@_intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a mask is true in any lane."""
    name = f"llvm.vector.reduce.or.v{LANES}i1"
    return _lanewise(types.boolean(mask), lambda builder, v: _call(builder, name, v.type.element, v))


@_intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of all lanes, as one float32."""

    def emit(builder: Any, vector: Any) -> Any:
        for half in (LANES >> step for step in range(1, LANES.bit_length())):
            others = _INTEGERS([lane ^ half for lane in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, others), flags=_FUSED)
        return builder.extract_element(vector, _LANE(0))

    return _lanewise(types.float32(vector), emit)


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Any) -> Any:
    """Emit a pointer to the vector that starts at an index of an array."""
    assert kind.layout == "C", "a vector's lanes must lie side by side"
    array, index = context.make_array(kind)(context, builder, values[0]), values[1]
    if isinstance(index.type, ir.IntType):
        first = builder.gep(array.data, [index])
    else:
        first = cgutils.get_item_pointer(context, builder, kind, array, cgutils.unpack_tuple(builder, index))
    return builder.bitcast(first, vector.as_pointer())


def _index_type(index: Any) -> Any:
    """The numba type to which an index, or a tuple of indices, is cast."""
    return types.UniTuple(types.intp, len(index)) if isinstance(index, types.BaseTuple) else types.intp


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `index`: a tuple, or a place in the array's `ravel`.

    uint64 gives bits. float32 gives floats, and so do narrow integers.
    """
    result = _BITS if array.dtype == types.uint64 else _FLOATS

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), result.llvm.count)
        value = builder.load(_address(context, builder, array, values, stored), typ=stored, align=1)
        if stored == result.llvm:
            return value
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(value, result.llvm)

    return result(array, _index_type(index)), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`. In an array of narrow integers, floats lose their fractions."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value, stored = values[2], ir.VectorType(context.get_data_type(array.dtype), vector.llvm.count)
        if vector.llvm != stored:
            value = builder.trunc(builder.fptosi(value, _INTEGERS), stored)
        builder.store(value, _address(context, builder, array, values, stored), align=1)
        return context.get_dummy_value()

    return types.none(array, _index_type(index), vector), emit
