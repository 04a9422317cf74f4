"""Inverse Fourier transforms of many small spectra at once, one in each lane of a vector of 16-bit integers.

A transform is written out as LLVM instructions, which compile for any processor and give the same integers on
all of them. Nothing here runs on numbers: calling it makes code.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from candy_bio.imaging import vectors

LANES = 2 * vectors.LANES
"""As many as fit a register. With more, the transform's values would not stay in the registers."""
_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)


@dataclass(frozen=True)
class Real:
    builder: Any
    value: Any = None
    """None stands for zero."""

    @classmethod
    def spread(cls, builder: Any, number: Any) -> "Real":
        """The same in every lane."""
        first = builder.insert_element(_SHORTS(None), number, cgutils.intp_t(0))
        return cls(builder, builder.shuffle_vector(first, first, _INTS(None)))

    @property
    def vector(self) -> Any:
        return _SHORTS(None) if self.value is None else self.value

    def __add__(self, other: "Real") -> "Real":
        if self.value is None or other.value is None:
            return other if self.value is None else self
        return Real(self.builder, self.builder.add(self.value, other.value))

    def __sub__(self, other: "Real") -> "Real":
        return self if other.value is None else Real(self.builder, self.builder.sub(self.vector, other.value))

    def __neg__(self) -> "Real":
        return Real(self.builder) - self

    def __mul__(self, other: "Real") -> "Real":
        """The product over 65,536, which is one instruction."""
        make = self.builder
        product = make.mul(make.sext(self.vector, _INTS), make.sext(other.vector, _INTS))
        return Real(make, make.trunc(make.lshr(product, _INTS(16)), _SHORTS))

    def times(self, factor: float) -> "Real":
        """For a factor from -1 to 1."""
        if factor < -0.5:
            return self.times(factor + 1) - self
        if factor >= 0.5:
            return self.times(factor - 1) + self
        return self * Real(self.builder, _SHORTS(round(factor * 2**16)))

    def __and__(self, other: "Real") -> "Real":
        return Real(self.builder, self.builder.and_(self.vector, other.vector))

    def if_above(self, other: "Real", then: "Real", otherwise: "Real") -> "Real":
        above = self.builder.icmp_signed(">", self.vector, other.vector)
        return Real(self.builder, self.builder.select(above, then.vector, otherwise.vector))

    def maximum(self, other: "Real") -> "Real":
        return self.if_above(other, self, other)


@dataclass(frozen=True)
class Complex:
    real: Real
    imag: Real

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def plus_i(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.imag, self.imag + other.real)

    def minus_i(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.imag, self.imag - other.real)

    def times(self, factor: float) -> "Complex":
        return Complex(self.real.times(factor), self.imag.times(factor))

    def turned(self, turns: float) -> "Complex":
        """Times exp(2 pi i turns): whole quarters by swapping, and the rest by three shears."""
        real, imag, quarters = self.real, self.imag, round(4 * turns)
        for _ in range(quarters % 4):
            real, imag = -imag, real
        if angle := 2 * math.pi * (turns - quarters / 4):
            real -= imag.times(math.tan(angle / 2))
            imag += real.times(math.sin(angle))
            real -= imag.times(math.tan(angle / 2))
        return Complex(real, imag)


@dataclass(frozen=True)
class Memory:
    """An int16 array from some element on. An index counts whole vectors."""

    builder: Any
    start: Any

    def after(self, index: Any, stride: int) -> "Memory":
        return Memory(
            self.builder, self.builder.gep(self.start, [self.builder.mul(index, index.type(stride))])
        )

    def number(self, place: int) -> Any:
        return self.builder.load(self.builder.gep(self.start, [cgutils.intp_t(place)]))

    def __getitem__(self, place: int) -> Real:
        return Real(self.builder, self.builder.load(self._vector(place), align=2))

    def __setitem__(self, place: int, value: Real) -> None:
        self.builder.store(value.vector, self._vector(place), align=2)

    def _vector(self, place: int) -> Any:
        first = self.builder.gep(self.start, [cgutils.intp_t(place * LANES)])
        return self.builder.bitcast(first, _SHORTS.as_pointer())


def aligned(shape: tuple[int, ...]) -> NDArray[np.int16]:
    """Zeros of (*shape, LANES) in which no vector straddles two cache lines, which would cost double."""
    size = math.prod(shape) * LANES
    room = np.zeros(size + LANES, np.int16)
    return room[-room.ctypes.data % (2 * LANES) // 2 :][:size].reshape(*shape, LANES)


def inverse_transform(values: Sequence[Complex]) -> list[Complex]:
    """Without the division by the length, which is a power of two or three times one."""
    if len(values) % 3 == 0:
        return _in_thirds(values)
    if len(values) <= 2:
        return [values[0] + values[1], values[0] - values[1]] if len(values) == 2 else list(values)
    even, first, third = (inverse_transform(part) for part in (values[::2], values[1::4], values[3::4]))
    size, quarters = len(values), []
    for place in range(size // 4):  # the split-radix butterfly
        a, b = first[place].turned(place / size), third[place].turned(3 * place / size)
        total, difference, near, far = a + b, a - b, even[place], even[place + size // 4]
        quarters.append((near + total, far.plus_i(difference), near - total, far.minus_i(difference)))
    return [value for quarter in zip(*quarters, strict=True) for value in quarter]


def _in_thirds(values: Sequence[Complex]) -> list[Complex]:
    """Good's prime factor algorithm, which needs no turns between its two stages."""
    size, part = len(values), len(values) // 3
    parts = [inverse_transform([values[(3 * i + part * j) % size] for i in range(part)]) for j in range(3)]
    threes = []
    for a, b, c in zip(*parts, strict=True):
        total = b + c
        middle, side = a + total.times(-0.5), (b - c).times(math.sqrt(0.75))
        threes.append((a + total, middle.plus_i(side), middle.minus_i(side)))
    return [threes[place % part][place % 3] for place in range(size)]
