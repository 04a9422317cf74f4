"""The matcher for maps of features that tries shifts, turns and scales.

The Fourier transform gives two maps' correlation at every shift at once, and between whole cells too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse

from candy_bio.baselines.steps import Matcher
from candy_bio.baselines.verification.matchers import shift_limits
from candy_bio.core.errors import InputError
from candy_bio.core.ranges import require_within

_REFERENCES_AT_ONCE, _PROBES_AT_ONCE = 16, 128
"""The correlations of so many pairs take a few megabytes."""


@dataclass(eq=False, repr=False)
class AlignedCosineMatcher(Matcher):
    """The best cosine of two feature maps (channels, rows, columns), over shifts, turns and scales.

    The reference is tried at three angles and three scales, and is shifted in steps of half a cell. Each
    cosine is divided by the square root of the share of the map that still overlaps.

    Parameters
    ----------
    max_shift : float
        The largest shift along each axis, as a share of the map's side, from 0 to 0.5.
    max_angle : float
        The turn each way in degrees, for a square map. A long region has been levelled already, so the angle
        is multiplied by the ratio of the shorter side to the longer.
    max_scale : float
        The reference is also enlarged and reduced by this factor, from 1 to 2.

    Examples
    --------
    >>> features = np.random.default_rng(0).normal(size=(4, 8, 8))
    >>> AlignedCosineMatcher().compare([features], [features]).round(3)
    array([[1.]])
    """

    max_shift: float = 0.3
    max_angle: float = 10.0
    max_scale: float = 1.18

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        require_within(0.0, 0.5, max_shift=self.max_shift)
        require_within(0.0, 45.0, max_angle=self.max_angle)
        require_within(1.0, 2.0, max_scale=self.max_scale)
        best = np.full((len(references), len(probes)), -np.inf)
        if not best.size:
            return best
        _, rows, columns = shape = _map_shape(references, probes)
        correlator = _Correlator((rows, columns), shift_limits(shape, self.max_shift))
        probe_spectra = {
            block: correlator.spectra(_by_cell(probes[slice(*block)])).conj().swapaxes(2, 3)
            for block in _blocks(len(probes), _PROBES_AT_ONCE)
        }
        for first, last in _blocks(len(references), _REFERENCES_AT_ONCE):
            maps = _by_cell(references[first:last])
            for warp in _warps(rows, columns, self.max_angle, self.max_scale):
                spectra = correlator.spectra((warp @ maps.reshape(rows * columns, -1)).reshape(maps.shape))
                for (start, stop), conjugates in probe_spectra.items():
                    so_far = best[first:last, start:stop]
                    np.maximum(so_far, correlator.best_cosines(spectra, conjugates), out=so_far)
        return best


class _Correlator:
    """Correlates maps of one size, at every shift of half a cell within the limits."""

    def __init__(self, size: tuple[int, int], limits: tuple[int, int]) -> None:
        # The padding keeps a shift from wrapping around. An odd length has no ambiguous highest frequency.
        self.padded = [(side + limit) | 1 for side, limit in zip(size, limits, strict=True)]
        self.down = _inverse_transform(fft.fftfreq(self.padded[0]), size[0], limits[0]) / self.padded[0]
        self.across = _inverse_transform(fft.rfftfreq(self.padded[1]), size[1], limits[1]) / self.padded[1]
        self.across[:, 1:] *= 2  # each of these frequencies also stands for its negative

    def spectra(self, maps: NDArray[np.float32]) -> NDArray[np.complex64]:
        """The spectra of maps (rows, columns, maps, channels), each scaled to a length of 1."""
        lengths = np.sqrt(np.einsum("yxmc,yxmc->m", maps, maps))
        return fft.rfft2(maps / np.where(lengths == 0, 1, lengths)[:, None], self.padded, axes=(0, 1))

    def best_cosines(self, spectra: NDArray[Any], conjugates: NDArray[Any]) -> NDArray[np.float32]:
        """(references, probes), from the references' spectra and the probes' conjugate transposes."""
        products = spectra @ conjugates
        rows, columns, *pairs = products.shape
        by_row_shift = (self.down @ products.reshape(rows, -1)).reshape(len(self.down), columns, -1)
        return (self.across @ by_row_shift).real.max(axis=(0, 1)).reshape(pairs)


def _inverse_transform(frequencies: NDArray[Any], side: int, limit: int) -> NDArray[np.complex64]:
    """Along one axis, the matrix from a spectrum to each shift's value over the root of its overlap."""
    shifts = np.arange(-2 * limit, 2 * limit + 1)[:, None] / 2
    overlaps = 1 - np.abs(shifts) / side
    return (np.exp(2j * np.pi * shifts * frequencies) / np.sqrt(overlaps)).astype(np.complex64)


@lru_cache(maxsize=8)
def _warps(rows: int, columns: int, max_angle: float, max_scale: float) -> list[Any]:
    """For each turn and scale, the sparse matrix that resamples the cells of a map."""
    angle = max_angle * min(rows, columns) / max(rows, columns)
    centre = (columns - 1) / 2, (rows - 1) / 2
    single_cells = np.eye(rows * columns, dtype=np.float32).reshape(-1, rows, columns)
    warps = []
    for degrees, scale in product({-angle, 0.0, angle}, {1 / max_scale, 1.0, max_scale}):
        pose = cv2.getRotationMatrix2D(centre, degrees, scale)
        moved = [cv2.warpAffine(cell, pose, (columns, rows), flags=cv2.INTER_CUBIC) for cell in single_cells]
        warps.append(sparse.csr_array(np.reshape(moved, (rows * columns, -1)).T))
    return warps


def _map_shape(references: Sequence[Any], probes: Sequence[Any]) -> tuple[int, ...]:
    """The one shape that all the templates have."""
    shapes = sorted({np.shape(template) for template in (*references, *probes)})
    if len(shapes) > 1 or len(shapes[0]) != 3:
        raise InputError(
            "the aligned cosine takes feature maps (channels, rows, columns) of one shape, and was given "
            + " and ".join(map(str, shapes[:2]))
        )
    return shapes[0]


def _by_cell(templates: Sequence[Any]) -> NDArray[np.float32]:
    """The templates as one array (rows, columns, templates, channels)."""
    return np.ascontiguousarray(np.asarray(templates, np.float32).transpose(2, 3, 0, 1))


def _blocks(count: int, size: int) -> list[tuple[int, int]]:
    """Where each block of at most `size` items starts and stops."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]
