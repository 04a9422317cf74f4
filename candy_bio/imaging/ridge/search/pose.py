"""Try probes against references at every turn, scale and shift, and find the poses worth a closer look.

Places, shifts and turns are complex: a place is x + iy, and a turn, with its scale, multiplies it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import inner, kernel
from candy_bio.imaging.ridge.fields.field import Field
from candy_bio.imaging.ridge.search.peaks import PERFECT, Shifts, Spectra, highest_peaks, spectrum_shape
from candy_bio.imaging.ridge.search.spectra import Lattice, lattice_for, turned_spectra
from candy_bio.imaging.vectors import maximum, minimum

_REACH = 3
"""How far off, in cells, a pose may be for the stretch to put it right."""
_RARE = 0.08
"""What the furthest turn, or a scale of 1.4, loses of its agreement."""
_CANDIDATES = 4
"""How many of a pair's best turns may get a closer look."""

Places = NDArray[np.intp]
Complexes = NDArray[np.complex128]
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Search:
    """The poses that are tried."""

    shift: tuple[float, float]
    """The furthest, down and across, in cells."""
    turns: tuple[tuple[float, float, int], ...]
    """Degrees, to be tried either way; the largest scale at that turn; and how many scales lead up to it."""
    least_agreement: float
    """Below this, in spreads of chance, a pose gets no closer look."""
    rival: float = 1
    """A rival pose gets one if it has over this share of the best one's agreement."""


class Poses(NamedTuple):
    """Each takes a place of its reference, from the middle, to `turn * (place + shift)` of its probe."""

    references: Places
    probes: Places
    turns: Complexes
    shifts: Complexes

    def at(self, places: Any) -> "Poses":
        return Poses._make(values[places] for values in self)


def find_poses(
    references: Spectra, probes: Sequence[Field], search: Search
) -> tuple[NDArray[np.float64], Poses]:
    """The (references, probes) *agreement*, and the poses that are worth a closer look.

    A pair's agreement is the correlation at its best pose, in spreads of chance.
    """
    shape, lattice = probes[0].shape, lattice_for(probes[0].shape)
    (turns, weights), axes = _turns(search), axes_of(lattice, search.shift)
    spread = PERFECT / np.sqrt(2 * np.prod(spectrum_shape(*lattice.shifts)))
    agreement, candidates = np.empty((len(probes), len(references))), []
    for place, probe in enumerate(probes):
        posed = turned_spectra(probe, turns, weights)
        peaks, columns = highest_peaks(references, posed, axes[0].shifts, axes[1].shifts)
        agreement[place] = (highest := peaks.max(axis=1)) / spread
        rows, lanes = _best_turns(peaks, highest, search.rival, search.least_agreement * spread)
        shifts = best_shifts(references, posed, np.array([rows, lanes]), columns[rows, lanes], *axes)
        candidates.append((rows, np.full(len(rows), place), np.take(turns, lanes), shifts))
    poses = Poses._make(map(np.concatenate, zip(*candidates, strict=True)))
    return agreement.T, _distinct(poses, np.hypot(*shape[:2]) / 4.5)


@cache
def _turns(search: Search) -> tuple[tuple[complex, ...], NDArray[np.float32]]:
    """With their weights. Few true poses lie at the ends of the search, but chance peaks lie anywhere."""
    degrees, scales = np.transpose([
        (side * degrees, scale)
        for degrees, largest, count in search.turns
        for side in ((1, -1) if degrees % 180 else (1,))
        for scale in np.geomspace(1 / largest, largest, count)
    ])  # fmt: skip
    tilts = (degrees + 90) % 180 - 90
    rarity = np.square(np.log(scales) / np.log(1.4)) + np.square(tilts / max(*abs(tilts), 1))
    turns = scales * np.exp(1j * np.radians(degrees))
    return tuple(turns.tolist()), (1 - _RARE * rarity).astype(np.float32)


def _best_turns(
    peaks: NDArray[np.int16], highest: NDArray[np.int16], rival: float, least: float
) -> tuple[Places, Places]:
    """The row and column of each row's highest peak, if it is high enough, and then of those near it."""
    close = np.flatnonzero(highest >= least)
    rows, columns = np.nonzero(peaks[close] >= np.maximum(rival * highest[close], least)[:, None])
    order = np.lexsort((-peaks[close[rows], columns], rows))
    kept = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < _CANDIDATES]
    return close[rows[kept]], columns[kept]


def _distinct(poses: Poses, radius: float) -> Poses:
    """Of each pair's run of poses, those that put a place at this radius out of reach of every better one."""
    distinct = np.ones(len(poses.turns), bool)
    for back in range(1, _CANDIDATES):
        own, better = poses.at(slice(back, None)), poses.at(slice(-back))
        apart = np.hypot(
            abs(own.turns * own.shifts - better.turns * better.shifts), radius * abs(own.turns - better.turns)
        )
        distinct[back:] &= (
            (own.references != better.references) | (own.probes != better.probes) | (apart > _REACH)
        )
    return poses.at(distinct)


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
    """For each of (2, N) `pairs` of a reference and a pose, the shift of the peak in its column.

    The peak is placed between the shifts that the search tried.
    """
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
