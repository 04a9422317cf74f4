"""Inverse Fourier transforms of many small spectra at once, one in each lane of a vector of 16-bit integers.

A transform is written out as LLVM instructions, which compile for any processor and give the same integers on
all of them. Nothing here runs on numbers: calling it makes code. `peaks.correlations_in_numpy` does the same
work with numpy's transform.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from candy_bio.imaging import vectors

LANES = 2 * vectors.LANES
"""As many as fit a register. With more, the transform's values would not stay in the registers."""
_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)


@dataclass(frozen=True)
class Real:
    """A vector of 16-bit integers in the code that is being generated. Its operators emit instructions."""

    builder: Any
    value: Any = None
    """None stands for zero."""

    @classmethod
    def spread(cls, builder: Any, number: Any) -> "Real":
        """A vector with one number in every lane."""
        first = builder.insert_element(
            _SHORTS(None), builder.trunc(number, _SHORTS.element), cgutils.intp_t(0)
        )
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
        if self.value is None:
            return self
        product = make.mul(make.sext(self.vector, _INTS), make.sext(other.vector, _INTS))
        return Real(make, make.trunc(make.lshr(product, _INTS(16)), _SHORTS))

    def times(self, factor: float) -> "Real":
        """The product with a constant factor from -1 to 1."""
        steps = round(factor * 2**16)
        if steps < -(2**15):
            return self.times(factor + 1) - self
        if steps >= 2**15:
            return self.times(factor - 1) + self
        return self * Real(self.builder, _SHORTS(steps))

    def __abs__(self) -> "Real":
        return self.if_above(Real(self.builder), self, -self)

    def if_above(self, other: "Real", then: "Real", otherwise: "Real") -> "Real":
        """`then` in the lanes where this vector exceeds `other`, and `otherwise` in the rest."""
        above = self.builder.icmp_signed(">", self.vector, other.vector)
        return Real(self.builder, self.builder.select(above, then.vector, otherwise.vector))

    def maximum(self, other: "Real") -> "Real":
        return self.if_above(other, self, other)


@dataclass(frozen=True)
class Complex:
    """A vector of complex numbers in the code that is being generated."""

    real: Real
    imag: Real

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def plus_i(self, other: "Complex") -> "Complex":
        """This plus i times the other."""
        return Complex(self.real - other.imag, self.imag + other.real)

    def minus_i(self, other: "Complex") -> "Complex":
        """This minus i times the other."""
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
        """The same array from `index * stride` elements further on."""
        return Memory(
            self.builder, self.builder.gep(self.start, [self.builder.mul(index, index.type(stride))])
        )

    def number(self, place: int) -> Any:
        """The single element at a place."""
        return self.builder.load(self.builder.gep(self.start, [cgutils.intp_t(place)]))

    def __getitem__(self, place: int) -> Real:
        return Real(self.builder, self.builder.load(self._vector(place), align=2))

    def __setitem__(self, place: int, value: Real) -> None:
        self.builder.store(value.vector, self._vector(place), align=2)

    def _vector(self, place: int) -> Any:
        first = self.builder.gep(self.start, [cgutils.intp_t(place * LANES)])
        return self.builder.bitcast(first, _SHORTS.as_pointer())


Spectrum = Callable[[int], Complex]
"""Makes the coefficient at a place. Each is made just before its use, so that few wait in the registers."""


def inverse_transform(spectrum: Spectrum, size: int) -> Iterator[tuple[int, Complex]]:
    """Yield each place and value of an inverse Fourier transform, without the division by its size.

    The size must be a power of two, or three times a power of two.
    """
    if size % 3 == 0:
        yield from _in_thirds(spectrum, size)
    elif size == 1:
        yield 0, spectrum(0)
    elif size == 2:
        a, b = spectrum(0), spectrum(1)
        yield from enumerate((a + b, a - b))
    else:
        even, first, third = (
            dict(inverse_transform(_every(step, start, spectrum, size), size // step))
            for step, start in ((2, 0), (4, 1), (4, -1))
        )
        for place in range(size // 4):  # the split-radix butterfly
            a, b = first[place].turned(place / size), third[place].turned(-place / size)
            total, difference, near, far = a + b, a - b, even[place], even[place + size // 4]
            yield place, near + total
            yield place + size // 2, near - total
            yield place + size // 4, far.plus_i(difference)
            yield place + 3 * size // 4, far.minus_i(difference)


def real_transform(spectrum: Spectrum, size: int) -> Iterator[tuple[int, Real, Real]]:
    """Yield the real part of `inverse_transform`, at half the cost, for a spectrum whose second half is zero.

    Two values come with each place of the first half. Their sum is the result at that place, and their
    difference is the result half a period further on.
    """
    halves = _every(2, 0, spectrum, size), size // 2
    if size % 4:
        even, odd = (
            dict(inverse_transform(*halves)),
            inverse_transform(_every(2, 1, spectrum, size), size // 2),
        )
        yield from ((place, even[place].real, value.turned(place / size).real) for place, value in odd)
        return
    near = {}
    for place, middle, swing in real_transform(*halves):
        near[place], near[place + size // 4] = middle + swing, middle - swing

    def either_sign(place: int) -> Complex:
        return spectrum(place) if place < size // 2 else spectrum(size - place).conjugate()

    for place, value in inverse_transform(_every(4, 1, either_sign, size), size // 4):
        value = value.turned(place / size)
        yield place, near[place], value.real
        yield place + size // 4, near[place + size // 4], -value.imag


def _every(step: int, start: int, spectrum: Spectrum, size: int) -> Spectrum:
    """The spectrum of every `step`th coefficient from `start` on."""
    return lambda place: spectrum((start + step * place) % size)


def _in_thirds(spectrum: Spectrum, size: int) -> Iterator[tuple[int, Complex]]:
    """`inverse_transform` for three times a power of two, by Good's prime factor algorithm."""
    part = size // 3
    parts = [dict(inverse_transform(_every(3, part * third, spectrum, size), part)) for third in range(3)]
    for first in range(part):
        a, b, c = (values[first] for values in parts)
        total = b + c
        middle, side = a + total.times(-0.5), (b - c).times(math.sqrt(0.75))
        three = a + total, middle.plus_i(side), middle.minus_i(side)
        yield from ((place, three[place % 3]) for place in range(first, size, part))
