"""The highest correlation of a reference with a probe in each of its poses, over all shifts.

A correlation is the inverse transform of a product of spectra, and each pose has a lane of its own. A
spectrum is int16 (rows, columns, 2): its rows run from frequency 0 up, and its columns have 0 in their
middle. The shifts divide one period evenly, and have 0 in their middle too.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.search.lanes import LANES, Complex, Memory, Real, aligned, inverse_transform

PERFECT = 16_000
"""The peak of two equal spectra whose length is `LENGTH`. It leaves room for the sums on the way."""
LENGTH = (PERFECT * 2**15) ** 0.5

Spectra = NDArray[np.int16]
Allowed = tuple[np.int16, ...]
"""For each shift, -1 if it counts and 0 if not. As a tuple, its length is known when compiling."""


def spectrum_shape(down: int, across: int) -> tuple[int, int]:
    """For a period of this many shifts. Higher frequencies would let a peak slip between two shifts."""
    return down * 3 // 8, across * 3 // 4 + 1


def highest_peaks(
    references: Spectra, posed: Spectra, down: Allowed, across: Allowed
) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """(references, poses): each pair's highest correlation, if it is above 0, and the column of its shift."""
    shape, groups = (*spectrum_shape(len(down), len(across)), 2), -(-len(posed) // LANES)
    if not references.shape[1:] == posed.shape[1:] == shape:  # the kernel checks no bounds
        raise ValueError(f"spectra of {references.shape[1:]} and {posed.shape[1:]} where {shape} are needed")
    lanes = aligned((groups, *shape))
    for group in range(groups):
        own = posed[group * LANES :][:LANES]
        lanes[group, ..., : len(own)] = np.moveaxis(own, 0, -1)
    lanes[:, 1::2] *= -1  # half a period down, so that the rows' roundings add up where no shift counts
    found = np.zeros((len(references), 2, groups, LANES), np.int16)
    _search(references, lanes, down, across, aligned((len(across), shape[0], 2)), found)
    peaks, columns = found.reshape(len(references), 2, -1)[..., : len(posed)].swapaxes(0, 1)
    return peaks, columns


@kernel
def _search(
    references: Spectra,
    lanes: Spectra,
    down: Allowed,
    across: Allowed,
    room: Spectra,
    found: NDArray[np.int16],
) -> None:
    for group in range(len(lanes)):
        for place in range(len(references)):
            peaks, columns = found[place, 0, group], found[place, 1, group]
            _correlate(references[place], lanes[group], down, across, room, peaks, columns)


def _correlation_code(
    context: Any, reference: Any, posed: Any, down: Any, across: Any, room: Any, peaks: Any, columns: Any
) -> Any:
    shifts = len(down), len(across)
    rows, width = spectrum_shape(*shifts)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def memory(kind: Any, value: Any) -> Memory:
            if isinstance(kind, types.Array):
                return Memory(builder, context.make_array(kind)(context, builder, value).data)
            stored = cgutils.alloca_once_value(builder, value)
            return Memory(builder, builder.bitcast(stored, ir.IntType(16).as_pointer()))

        reference, posed, down, across, room, peaks, columns = map(memory, signature.args, arguments)
        with cgutils.for_range(builder, cgutils.intp_t(rows)) as row:
            sides = reference.after(row.index, 2 * width), posed.after(row.index, 2 * width * LANES)
            _transform_row(*sides, room.after(row.index, 2 * LANES), shifts)
        with cgutils.for_range_slice(builder, *map(cgutils.intp_t, (0, shifts[1], 2))) as (first, _):
            allowed = across.after(first, 1)
            with builder.if_then(cgutils.is_true(builder, builder.or_(allowed.number(0), allowed.number(1)))):
                for side, top in enumerate(_column_peaks(room.after(first, 2 * rows * LANES), down, shifts)):
                    top &= Real.spread(builder, allowed.number(side))
                    column = builder.trunc(builder.add(first, first.type(side)), ir.IntType(16))
                    columns[0] = top.if_above(peaks[0], Real.spread(builder, column), columns[0])
                    peaks[0] = top.maximum(peaks[0])

    return types.void(reference, posed, down, across, room, peaks, columns), generate


_correlate: Any = intrinsic(_correlation_code)


def _transform_row(reference: Memory, posed: Memory, out: Memory, shifts: tuple[int, int]) -> None:
    """One row of the product of the probe and the reference's conjugate, transformed along x."""
    (rows, columns), zero = spectrum_shape(*shifts), Real(out.builder)
    products = [Complex(zero, zero)] * shifts[1]
    for column in range(columns):
        a, b = (Real.spread(out.builder, reference.number(2 * column + part)) for part in (0, 1))
        c, d = posed[2 * column], posed[2 * column + 1]
        # Products are rounded down, which cancels only in a difference.
        products[column - columns // 2] = Complex(a * c - (-b) * d, a * d - b * c)
    values = inverse_transform(products)
    for column in range(shifts[1]):
        value = values[column - shifts[1] // 2]
        out[2 * rows * column], out[2 * rows * column + 1] = value.real, value.imag


def _column_peaks(source: Memory, allowed: Memory, shifts: tuple[int, int]) -> tuple[Real, Real]:
    """Two columns, transformed along y. Both results are real, so they share a transform as its two parts."""
    rows, zero = spectrum_shape(*shifts)[0], Real(source.builder)
    spectrum = [Complex(zero, zero)] * shifts[0]
    spectrum[0] = Complex(source[0] + source[0], source[2 * rows] + source[2 * rows])
    for row in range(1, rows):
        a, b, c, d = (source[2 * (column * rows + row) + part] for column in (0, 1) for part in (0, 1))
        spectrum[row], spectrum[-row] = Complex(a - d, b + c), Complex(a + d, c - b)
    values, left, right = inverse_transform(spectrum), zero, zero
    for row in range(shifts[0]):
        value, counts = values[row], Real.spread(source.builder, allowed.number(row))
        left, right = left.maximum(value.real & counts), right.maximum(value.imag & counts)
    return left, right
