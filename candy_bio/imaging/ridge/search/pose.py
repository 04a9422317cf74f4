"""Try probes against references at every turn, scale and shift, and find the poses worth a closer look.

Places, shifts and turns are complex: a place is x + iy, and a turn, with its scale, multiplies it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.ridge.fields.field import Field
from candy_bio.imaging.ridge.search.peaks import PERFECT, Spectra, highest_peaks, spectrum_shape
from candy_bio.imaging.ridge.search.shifts import Complexes, Places, axes_of, best_shifts
from candy_bio.imaging.ridge.search.spectra import lattice_for, turned_spectra

_REACH = 3
"""How far off, in cells, a pose may be for the stretch to put it right."""
_RARE = 0.08
"""What the furthest turn, or a scale of 1.4, loses of its agreement."""
_CANDIDATES = 4
"""How many of a pair's best turns may get a closer look."""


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
