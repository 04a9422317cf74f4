"""The highest correlation of a reference with a probe in each of its poses, over all shifts.

A correlation is the inverse transform of a product of spectra, and each pose has a lane of its own. A
spectrum is int16 (rows, columns, 2): its rows run from frequency 0 up, and its columns have 0 in their
middle. The shifts divide one period evenly, and have 0 in their middle too.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.search.lanes import (
    LANES,
    Complex,
    Memory,
    Real,
    inverse_transform,
    real_transform,
)
from candy_bio.imaging.vectors import aligned

PERFECT = 8000
"""The peak of two equal spectra whose length is `LENGTH`. The sums on the way then fit 16 bits."""
LENGTH = (PERFECT * 2**16) ** 0.5

Spectra = NDArray[np.int16]


class Shifts(NamedTuple):
    """The shifts along one axis: `in_period` of them divide one period of the correlation."""

    in_period: int
    reach: int
    """How many of them count, to either side of 0."""

    @property
    def counted(self) -> range:
        """The places, within a period, of the shifts that count."""
        return range(self.in_period // 2 - self.reach, self.in_period // 2 + self.reach + 1)


def spectrum_shape(down: int, across: int) -> tuple[int, int]:
    """The rows and columns of a spectrum whose period has this many shifts.

    Higher frequencies would let a peak slip between two shifts.
    """
    return down * 3 // 8, across * 3 // 4 + 1


def correlations_in_numpy(
    references: Spectra, posed: Spectra, down: Shifts, across: Shifts
) -> NDArray[np.float64]:
    """(references, poses, down, across): the correlation at every shift, or 0 at those that do not count.

    `highest_peaks` gives the greatest of each pair's, and its column. It rounds to 16 bits on the way.
    """
    rows, columns = spectrum_shape(down.in_period, across.in_period)
    conjugates, probes = references @ (1, -1j), posed @ (1, 1j)
    products = np.zeros((len(references), len(posed), down.in_period, across.in_period), complex)
    products[..., :rows, np.arange(columns) - columns // 2] = conjugates[:, None] * probes
    correlations = np.fft.fftshift(np.fft.ifft2(products, norm="forward").real, axes=(2, 3))
    counted = np.zeros(products.shape[2:], bool)
    counted[np.ix_(down.counted, across.counted)] = True
    return correlations * counted * PERFECT / LENGTH**2


def highest_peaks(
    references: Spectra, posed: Spectra, down: Shifts, across: Shifts
) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """(references, poses): each pair's highest correlation, if it is above 0, and the column of its shift."""
    shape = (*spectrum_shape(down.in_period, across.in_period), 2)
    groups = math.ceil(len(posed) / LANES)
    if not references.shape[1:] == posed.shape[1:] == shape:  # the kernel checks no bounds
        raise ValueError(f"spectra of {references.shape[1:]} and {posed.shape[1:]} where {shape} are needed")
    lanes = aligned((groups, *shape, LANES), np.int16)
    for group in range(groups):
        own = posed[group * LANES :][:LANES]
        lanes[group, ..., : len(own)] = np.moveaxis(own, 0, -1)
    lanes[:, 1::2] *= -1  # half a period down, so that the rows' roundings add up where no shift counts
    found = np.zeros((len(references), 2, groups, LANES), np.int16)
    scratch = aligned((len(across.counted), shape[0], 2, LANES), np.int16)
    _search_for(*down, *across)(references, lanes, scratch, found)
    peaks, columns = found.reshape(len(references), 2, -1)[..., : len(posed)].swapaxes(0, 1)
    return peaks, columns


@cache
def _search_for(rows: int, down: int, columns: int, across: int) -> Callable[..., None]:
    """The search kernel for one set of shifts.

    The shifts are constants when it compiles, so nothing is computed for those that do not count.
    """

    def search(references: Spectra, lanes: Spectra, scratch: Spectra, found: NDArray[np.int16]) -> None:
        for group in range(len(lanes)):
            for place in range(len(references)):
                peaks, at = found[place, 0, group], found[place, 1, group]
                _correlate(references[place], lanes[group], scratch, peaks, at, rows, down, columns, across)

    # Variants of one name would share numba's cache files, which two first runs may write at once.
    search.__qualname__ = f"_search_{rows}_{down}_{columns}_{across}"
    return kernel(search)


def _correlation_code(
    context: Any, reference: Any, posed: Any, scratch: Any, peaks: Any, at: Any,
    rows: Any, down: Any, columns: Any, across: Any,
) -> Any:  # fmt: skip
    """Generate the code that correlates one reference with a vector of poses.

    For each pose, the code puts the highest correlation in `peaks`, and the column of its shift in `at`.
    """
    numbers = [number.literal_value for number in (rows, down, columns, across)]
    shifts = Shifts(*numbers[:2]), Shifts(*numbers[2:])
    height, width = spectrum_shape(*numbers[::2])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        reference, posed, scratch, peaks, at = (
            Memory(builder, context.make_array(kind)(context, builder, value).data)
            for kind, value in zip(signature.args[:5], arguments[:5], strict=True)
        )
        with cgutils.for_range(builder, cgutils.intp_t(height)) as row:
            sides = reference.after(row.index, 2 * width), posed.after(row.index, 2 * width * LANES)
            _transform_row(*sides, scratch.after(row.index, 2 * LANES), (height, width), shifts[1])
        with cgutils.for_range(builder, cgutils.intp_t(len(shifts[1].counted))) as column:
            top = _column_peak(scratch.after(column.index, 2 * height * LANES), height, shifts[0])
            place = builder.add(column.index, cgutils.intp_t(shifts[1].counted.start))
            at[0] = top.if_above(peaks[0], Real.spread(builder, place), at[0])
            peaks[0] = top.maximum(peaks[0])

    return types.void(reference, posed, scratch, peaks, at, rows, down, columns, across), generate


_correlate: Any = intrinsic(prefer_literal=True)(_correlation_code)


def _transform_row(
    reference: Memory, posed: Memory, out: Memory, shape: tuple[int, int], shifts: Shifts
) -> None:
    """One row of the product of the probe and the reference's conjugate, transformed along x."""

    def product(frequency: int) -> Complex:
        if (column := (frequency + shape[1] // 2) % shifts.in_period) >= shape[1]:
            return Complex(Real(out.builder), Real(out.builder))
        a, b = (Real.spread(out.builder, reference.number(2 * column + part)) for part in (0, 1))
        c, d = posed[2 * column], posed[2 * column + 1]
        # Products are rounded down, which cancels only in a difference.
        return Complex(a * c - (-b) * d, a * d - b * c)

    for shift, value in inverse_transform(product, shifts.in_period):
        if (column := (shift + shifts.reach) % shifts.in_period) < len(shifts.counted):
            out[2 * shape[0] * column], out[2 * shape[0] * column + 1] = value.real, value.imag


def _column_peak(source: Memory, rows: int, shifts: Shifts) -> Real:
    """The highest value of a column, transformed along y."""
    top = zero = Real(source.builder)

    def coefficient(row: int) -> Complex:
        return Complex(source[2 * row], source[2 * row + 1]) if row < rows else Complex(zero, zero)

    for place, middle, swing in real_transform(coefficient, shifts.in_period):
        first, second = (one in shifts.counted for one in (place, place + shifts.in_period // 2))
        if first or second:
            top = top.maximum(middle + (abs(swing) if first and second else swing if first else -swing))
    return top
