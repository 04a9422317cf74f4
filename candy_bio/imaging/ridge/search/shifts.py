"""Place a pair's peak between the shifts that the search tried, given the column in which it found it."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import inner, kernel
from candy_bio.imaging.ridge.search.peaks import Shifts, Spectra
from candy_bio.imaging.ridge.search.spectra import Lattice
from candy_bio.imaging.vectors import maximum, minimum

Places = NDArray[np.intp]
Complexes = NDArray[np.complex128]
Floats = NDArray[np.float32]


class Axis(NamedTuple):
    shifts: Shifts
    step: float
    """From one shift to the next, in cells."""
    waves: Floats
    """(shifts, 2, coefficients): the cosine and the sine of each coefficient's phase at that shift."""

    def shift_at(self, places: NDArray[np.int16], around: Floats) -> NDArray[np.float64]:
        """In cells, from the (N, 3) values around each place."""
        return self.step * (places - self.shifts.in_period // 2 + vertex(*around.T).astype(float))


@inner
def vertex(before: Any, peak: Any, after: Any) -> Any:
    """Where the parabola through three values peaks, from the middle one and at most half a step away."""
    bend = maximum(2 * peak - before - after, 1e-6)
    return minimum(maximum((after - before) / (2 * bend), -0.5), 0.5)


@cache
def axes_of(lattice: Lattice, furthest: tuple[float, float]) -> list[Axis]:
    """Down and across, for shifts of up to so many cells."""
    axes, frequencies = [], np.meshgrid(*lattice.frequencies(), indexing="ij")
    for count, period, most, cycles in zip(
        lattice.shifts, lattice.period, furthest, frequencies, strict=True
    ):
        step = period / count
        phases = 2 * np.pi * np.outer((np.arange(count) - count // 2) * step, cycles)
        reach = min(int(most / step), count // 2 - 2)  # every shift that counts has neighbours
        waves = np.stack([np.cos(phases), np.sin(phases)], axis=1, dtype=np.float32)
        axes.append(Axis(Shifts(count, reach), step, waves))
    return axes


def best_shifts(
    references: Spectra, posed: Spectra, pairs: Places, columns: NDArray[np.int16], down: Axis, across: Axis
) -> Complexes:
    """For each of (2, N) `pairs` of a reference and a pose, the shift of the peak in its column."""
    own, other = (side.view(np.int32).reshape(len(side), -1) for side in (references, posed))
    by_row = np.ascontiguousarray(down.waves[..., :: references.shape[2]].transpose(2, 1, 0))
    rows, around = np.empty_like(columns), np.empty((2, len(columns), 3), np.float32)
    room, reach = np.empty((3, max(down.waves.shape)), np.float32), down.shifts.reach
    _peaks(own, other, pairs, columns, down.waves, across.waves, by_row, reach, room, rows, around)
    return across.shift_at(columns, around[1]) + 1j * down.shift_at(rows, around[0])


@kernel
def _peaks(
    references: NDArray[np.int32], posed: NDArray[np.int32], pairs: Places, columns: NDArray[np.int16],
    down: Floats, across: Floats, by_row: Floats, reach: int,
    room: Floats, rows: NDArray[np.int16], around: Floats,
) -> None:  # fmt: skip
    """Fill in each peak's row, and its values with those above and below, and with those left and right.

    A coefficient is one word of its spectrum. `by_row` is `down` for one column, with the shifts last.
    """
    size, (height, _, shifts) = references.shape[1], by_row.shape
    width, beside = size // height, across.shape[0] // 2 + 1
    for pair in range(len(columns)):
        reference, pose, column = pairs[0, pair], pairs[1, pair], columns[pair]
        for i in range(size):
            one, other = references[reference, i], posed[pose, i]
            a, b = np.float32(np.int32(np.int16(one))), np.float32(np.int32(one >> 16))
            c, d = np.float32(np.int32(np.int16(other))), np.float32(np.int32(other >> 16))
            real, imag, cos, sin = a * c + b * d, a * d - b * c, across[column, 0, i], across[column, 1, i]
            room[0, i], room[1, i] = real * cos - imag * sin, real * sin + imag * cos
        for shift in range(shifts):
            room[2, shift] = 0
        for y in range(height):
            real = imag = np.float32(0)
            for i in range(y * width, y * width + width):
                real, imag = real + room[0, i], imag + room[1, i]
            for shift in range(shifts):
                room[2, shift] += real * by_row[y, 0, shift] - imag * by_row[y, 1, shift]
        row, peak = shifts // 2 - reach, room[2, shifts // 2 - reach]
        for shift in range(row + 1, row + 2 * reach + 1):  # no branch, as none could be predicted
            row, peak = max(row, shift * (room[2, shift] > peak)), max(peak, room[2, shift])
        even = odd = np.float32(0)
        for i in range(size):
            cos, sin = down[row, 0, i], down[row, 1, i]
            even += (room[0, i] * cos - room[1, i] * sin) * across[beside, 0, i]
            odd += (room[0, i] * sin + room[1, i] * cos) * across[beside, 1, i]
        rows[pair] = row
        for i in range(3):
            around[0, pair, i] = room[2, row + i - 1]
        around[1, pair, 0], around[1, pair, 1], around[1, pair, 2] = even + odd, peak, even - odd
