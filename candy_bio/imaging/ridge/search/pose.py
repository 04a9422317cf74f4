"""Try probes against references at every rotation, scale and shift, and find the poses worth refining.

Places, shifts and turns are complex numbers. A place is x + iy. A *turn* is a rotation together with a scale,
and is applied by multiplying.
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
"""How many of a pair's best turns may be refined."""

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
    """Below this, in standard deviations of chance, a pose is not refined."""
    rival: float = 1
    """Another pose of the pair is refined too if it has this share of the best one's agreement."""


class Poses(NamedTuple):
    """Poses of some pairs, as arrays of one length. `references` and `probes` say which pair each is of.

    A pose takes a place of its reference, counted from the middle, to `turn * (place + shift)` of its probe.
    """

    references: Places
    probes: Places
    turns: Complexes
    shifts: Complexes

    def at(self, places: Any) -> "Poses":
        """The poses that an index or a mask selects."""
        return Poses._make(values[places] for values in self)


def find_poses(
    references: Spectra, probes: Sequence[Field], search: Search
) -> tuple[NDArray[np.float64], Poses]:
    """Search every pair. Returns the (references, probes) *agreement*, and the poses that are worth refining.

    A pair's agreement is the correlation at its best pose, in standard deviations of a chance correlation.
    """
    shape = probes[0].shape
    lattice = lattice_for(shape)
    turns, weights = _turns(search)
    down, across = axes_of(lattice, search.shift)
    chance_spread = PERFECT / np.sqrt(2 * np.prod(spectrum_shape(*lattice.shifts)))

    agreement = np.empty((len(probes), len(references)))
    candidates = []
    for place, probe in enumerate(probes):
        posed = turned_spectra(probe, turns, weights)
        peaks, columns = highest_peaks(references, posed, down.shifts, across.shifts)
        highest = peaks.max(axis=1)
        agreement[place] = highest / chance_spread
        rows, chosen = _best_turns(peaks, highest, search.rival, search.least_agreement * chance_spread)
        shifts = best_shifts(references, posed, np.array([rows, chosen]), columns[rows, chosen], down, across)
        candidates.append((rows, np.full(len(rows), place), np.take(turns, chosen), shifts))
    poses = Poses._make(map(np.concatenate, zip(*candidates, strict=True)))
    return agreement.T, _distinct(poses, np.hypot(*shape[:2]) / 4.5)


@cache
def _turns(search: Search) -> tuple[tuple[complex, ...], NDArray[np.float32]]:
    """The turns that a search tries, and a weight of up to 1 for each.

    Extreme turns weigh less, because few true poses lie at the ends of the search and chance peaks lie
    anywhere.
    """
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
    """The rows and columns of the (references, turns) `peaks` to be refined, best first in each row.

    These are the peaks that reach both `least` and the share `rival` of their row's highest.
    """
    close = np.flatnonzero(highest >= least)
    rows, columns = np.nonzero(peaks[close] >= np.maximum(rival * highest[close], least)[:, None])
    order = np.lexsort((-peaks[close[rows], columns], rows))
    rank_in_row = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = order[rank_in_row < _CANDIDATES]
    return close[rows[kept]], columns[kept]


def _distinct(poses: Poses, radius: float) -> Poses:
    """The poses without those that nearly repeat a better pose of the same pair.

    Two poses are alike if they put a place at `radius` from the middle within `_REACH` of each other. The
    poses of a pair must follow each other, best first.
    """
    distinct = np.ones(len(poses.turns), bool)
    for back in range(1, _CANDIDATES):
        own, better = poses.at(slice(back, None)), poses.at(slice(-back))
        apart_by_shift = abs(own.turns * own.shifts - better.turns * better.shifts)
        apart_by_turn = radius * abs(own.turns - better.turns)
        is_other_pair = (own.references != better.references) | (own.probes != better.probes)
        distinct[back:] &= is_other_pair | (np.hypot(apart_by_shift, apart_by_turn) > _REACH)
    return poses.at(distinct)


class Axis(NamedTuple):
    """The shifts that the search tries along one axis."""

    shifts: Shifts
    step: float
    """From one shift to the next, in cells."""
    waves: Floats
    """(shifts, 2, coefficients): the cosine and the sine of each coefficient's phase at that shift."""

    def shift_at(self, places: NDArray[np.int16], around: Floats) -> NDArray[np.float64]:
        """The shifts, in cells, of peaks at these places, interpolated from the (N, 3) values around each."""
        return self.step * (places - self.shifts.in_period // 2 + vertex(*around.T).astype(float))


@inner
def vertex(before: Any, peak: Any, after: Any) -> Any:
    """The offset from the middle of three values to the top of their parabola, limited to half a step."""
    bend = maximum(2 * peak - before - after, 1e-6)
    return minimum(maximum((after - before) / (2 * bend), -0.5), 0.5)


@cache
def axes_of(lattice: Lattice, furthest: tuple[float, float]) -> list[Axis]:
    """The vertical and the horizontal `Axis`, for shifts of up to `furthest` cells."""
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
    """The best shift of each of (2, N) `pairs` of a reference and a turned probe, to a fraction of a step.

    `highest_peaks` has given only the column of each peak. This finds the row, and interpolates in both axes.
    """
    own, other = (side.view(np.int32).reshape(len(side), -1) for side in (references, posed))
    by_row = np.ascontiguousarray(down.waves[..., :: references.shape[2]].transpose(2, 1, 0))
    rows = np.empty_like(columns)
    around = np.empty((2, len(columns), 3), np.float32)
    scratch = np.empty((3, max(down.waves.shape)), np.float32)
    reach = down.shifts.reach
    _peaks(own, other, pairs, columns, down.waves, across.waves, by_row, reach, scratch, rows, around)
    return across.shift_at(columns, around[1]) + 1j * down.shift_at(rows, around[0])


@kernel
def _peaks(
    references: NDArray[np.int32], posed: NDArray[np.int32], pairs: Places, columns: NDArray[np.int16],
    down: Floats, across: Floats, by_row: Floats, reach: int,
    scratch: Floats, rows: NDArray[np.int16], around: Floats,
) -> None:  # fmt: skip
    """Fill in each peak's row, and its values with those above and below, and with those left and right.

    A coefficient is one word of its spectrum. `by_row` is `down` for one column, with the shifts last.
    """
    size, (height, _, shifts) = references.shape[1], by_row.shape
    width, beside = size // height, across.shape[0] // 2 + 1
    for pair in range(len(columns)):
        reference, pose, column = pairs[0, pair], pairs[1, pair], columns[pair]
        # The product of the two spectra, shifted to the peak's column.
        for i in range(size):
            one, other = references[reference, i], posed[pose, i]
            a, b = np.float32(np.int32(np.int16(one))), np.float32(np.int32(one >> 16))
            c, d = np.float32(np.int32(np.int16(other))), np.float32(np.int32(other >> 16))
            real, imag, cos, sin = a * c + b * d, a * d - b * c, across[column, 0, i], across[column, 1, i]
            scratch[0, i], scratch[1, i] = real * cos - imag * sin, real * sin + imag * cos
        # The correlation at every row of that column, and the highest.
        for shift in range(shifts):
            scratch[2, shift] = 0
        for y in range(height):
            real = imag = np.float32(0)
            for i in range(y * width, y * width + width):
                real, imag = real + scratch[0, i], imag + scratch[1, i]
            for shift in range(shifts):
                scratch[2, shift] += real * by_row[y, 0, shift] - imag * by_row[y, 1, shift]
        row, peak = shifts // 2 - reach, scratch[2, shifts // 2 - reach]
        for shift in range(row + 1, row + 2 * reach + 1):  # no branch, as none could be predicted
            row, peak = max(row, shift * (scratch[2, shift] > peak)), max(peak, scratch[2, shift])
        # The correlation one column to each side.
        even = odd = np.float32(0)
        for i in range(size):
            cos, sin = down[row, 0, i], down[row, 1, i]
            even += (scratch[0, i] * cos - scratch[1, i] * sin) * across[beside, 0, i]
            odd += (scratch[0, i] * sin + scratch[1, i] * cos) * across[beside, 1, i]
        rows[pair] = row
        for i in range(3):
            around[0, pair, i] = scratch[2, row + i - 1]
        around[1, pair, 0], around[1, pair, 1], around[1, pair, 2] = even + odd, peak, even - odd
