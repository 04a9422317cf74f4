"""Sets of 512 bits for compiled loops.

A `Bits` value is one LLVM vector, which stays in a register where the processor has AVX-512 and is split
into narrower ones anywhere else. The loop vectoriser cannot do this for a counter carried round a loop.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

WORDS = 8
"""64-bit words in a set."""

_VECTOR = ir.VectorType(ir.IntType(64), WORDS)
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic  # callers leave out the first parameter


class Bits(types.Type):
    def __init__(self) -> None:
        super().__init__("Bits")


@register_model(Bits)
class _BitsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bits: Bits) -> None:
        super().__init__(manager, bits, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    words = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(words.data, [arguments[1]]), _VECTOR.as_pointer())


@_intrinsic
def no_bits(_: Any) -> Any:
    return Bits()(), lambda *_: ir.Constant(_VECTOR, None)


@_intrinsic
def load(_: Any, words: Any, start: Any) -> Any:
    """The set at flat index `start` of a contiguous uint64 array. Bounds are the caller's to keep."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), typ=_VECTOR, align=8)

    return Bits()(words, types.intp), emit


@_intrinsic
def store(_: Any, words: Any, start: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(words, types.intp, bits), emit


@_intrinsic
def add(_: Any, first: Any, second: Any, third: Any) -> Any:
    """512 full adders side by side: the sum bits and the carry bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c = arguments
        total = builder.xor(builder.xor(a, b), c)
        carry = builder.or_(builder.and_(b, c), builder.and_(builder.or_(b, c), builder.not_(total)))
        return context.make_tuple(builder, signature.return_type, (total, carry))

    return types.UniTuple(Bits(), 2)(first, second, third), emit
