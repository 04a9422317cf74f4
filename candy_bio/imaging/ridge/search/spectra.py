"""A few hundred Fourier coefficients of a field, from which its correlation with another field follows.

They are scaled so that a chance correlation has a standard deviation of about `PERFECT / sqrt(2 *
coefficients)`. Places count from the field's middle cell. A frequency is a complex number, across + i down,
in cycles per cell.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.ridge.fields.field import ZERO, Field
from candy_bio.imaging.ridge.search.peaks import LENGTH, Spectra, spectrum_shape

_STRENGTH = 0.25
"""The weight of a line's strength beside that of its direction, which uneven light changes less."""
_BLUR = 1.0
"""In cells. It lets a pose that is a little off still find the lines."""
_FLOOR = 0.3
"""Coefficients below this share of the mean power are mostly noise, and are not raised to the others."""

Values = NDArray[np.complex64]


class Lattice(NamedTuple):
    """The frequencies that a spectrum holds. `shifts` and `period` are each (down, across)."""

    shifts: tuple[int, int]
    period: tuple[float, float]
    """In cells. A longer field is folded into this, which costs little and keeps the transforms small."""
    whitening: float
    """How far the coefficients are made equally strong. The strongest tell people apart least."""

    def frequencies(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The frequencies of a spectrum's rows and of its columns, in cycles per cell."""
        rows, columns = spectrum_shape(*self.shifts)
        return np.arange(rows) / self.period[0], (np.arange(columns) - columns // 2) / self.period[1]


class _Transform(NamedTuple):
    """From a field to its coefficients at some rows and columns of frequencies."""

    down: Values
    across: NDArray[np.float32]
    """Real and imaginary parts in turn."""
    weights: NDArray[np.float32]
    """Of the three channels. A line's frequencies lie across it, so each takes the direction that agrees."""

    @classmethod
    def at(
        cls, down: NDArray[np.float64], across: NDArray[np.float64], shape: tuple[int, ...]
    ) -> "_Transform":
        """The transform of a field of this shape, at these vertical and horizontal frequencies."""
        rows, columns = (
            np.exp(-2j * np.pi * np.outer(np.arange(size) - size // 2, cycles)).astype(np.complex64)
            for size, cycles in ((shape[0], down), (shape[1], across))
        )
        doubled = -np.exp(2j * np.angle(across + 1j * down[:, None]))
        weights = np.array([np.full(doubled.shape, _STRENGTH), doubled.real, doubled.imag], np.float32)
        return cls(rows.T.copy(), columns.view(np.float32), weights.repeat(2, axis=2))

    def of(self, field: Field) -> NDArray[np.float32]:
        """A field's coefficients, as (rows, columns, 2) real and imaginary parts."""
        planes = np.subtract(cv2.split(field)[:3], np.float32(ZERO)).reshape(-1, field.shape[1])
        half_done = (planes @ self.across).view(np.complex64).reshape(3, len(field), -1)
        weighted = (self.down @ half_done).view(np.float32) * self.weights
        return (weighted[0] + weighted[1] + weighted[2]).reshape(len(self.down), -1, 2)


def lattice_for(shape: tuple[int, ...]) -> Lattice:
    """The lattice for a field of this shape: one for a finger's long canvas, and one for any other."""
    if shape[1] >= 2 * shape[0]:
        return Lattice(shifts=(32, 32), period=(38, 92), whitening=0.55)
    return Lattice(shifts=(48, 48), period=(86, 92), whitening=0.7)


def spectrum(field: Field) -> Spectra:
    """A reference's spectrum, as (rows, columns, 2) real and imaginary parts."""
    return _whitened(_plain_transform(field.shape).of(field)[None], field, np.float32(1))[0]


def turned_spectra(field: Field, turns: tuple[complex, ...], weights: NDArray[np.float32]) -> Spectra:
    """(turns, rows, columns, 2): the spectra of a probe, read at `turn * (x + iy)`, times their weights."""
    transform, places, signs = _turned_transform(field.shape, turns)
    turned = cv2.remap(transform.of(field), places, None, cv2.INTER_LINEAR) * signs
    return _whitened(turned, field, weights)


def _whitened(parts: NDArray[Any], field: Field, weights: Any) -> Spectra:
    """Even out the power of some spectra of one field, weight them, and round them to int16."""
    lattice = lattice_for(field.shape)
    values = parts.reshape(len(parts), -1).view(np.complex64)
    counted = _counted(lattice)
    power = (np.square(values.real) + np.square(values.imag)) * counted
    floor = power.sum(axis=1, keepdims=True) * np.float32(_FLOOR / counted.size) + np.float32(1e-9)
    gain = np.exp(np.log(power + floor) * np.float32(-lattice.whitening))
    power *= gain
    total = power.sum(axis=1) + np.float32(1e-9)
    # Uneven power, and a field too small to fill the period, both leave fewer independent coefficients.
    evenness = np.minimum(total**2 / (np.vecdot(power, power) * counted.size + np.float32(1e-18)), 1)
    filled = min(cv2.sumElems(field)[3] / 255 / (lattice.period[0] * lattice.period[1]), 1)
    gain *= counted * ((LENGTH * weights) ** 2 * filled**0.44 * evenness**0.25 / total)[:, None]
    scaled = np.rint((values * np.sqrt(gain)).view(np.float32)).astype(np.int16)
    return scaled.reshape(len(parts), *spectrum_shape(*lattice.shifts), 2)


def _plain_frequencies(lattice: Lattice) -> NDArray[np.complex128]:
    """The complex frequency of each coefficient, as a flat array."""
    down, across = lattice.frequencies()
    return (across + 1j * down[:, None]).ravel()


@lru_cache
def _counted(lattice: Lattice) -> NDArray[np.float32]:
    """The share of each coefficient's power that the blur leaves. Half of the first row repeats the rest."""
    plain = _plain_frequencies(lattice)
    left_by_blur = np.exp(-np.square(2 * np.pi * _BLUR * abs(plain)))
    is_independent = plain.imag + plain.real.clip(0) > 0
    return (left_by_blur * is_independent).astype(np.float32)


@lru_cache(8)
def _plain_transform(shape: tuple[int, ...]) -> _Transform:
    """The transform of a field that is not turned."""
    return _Transform.at(*lattice_for(shape).frequencies(), shape)


@lru_cache(8)
def _turned_transform(
    shape: tuple[int, ...], turns: tuple[complex, ...]
) -> tuple[_Transform, NDArray[np.float32], NDArray[np.float32]]:
    """What `turned_spectra` needs to read the spectrum of each turn from one dense transform.

    Returns that transform, the place in it of each turned frequency, and the signs of the real and imaginary
    parts. The transform has only the frequencies that point down, whose conjugates give the others.
    """
    turned = _plain_frequencies(lattice_for(shape)) / np.conj(turns)[:, None]
    signs = np.where(turned.imag < 0, -1, 1)
    x, y = signs * turned.real * 2 * shape[1], signs * turned.imag * 2 * shape[0]
    rows, columns = np.arange(y.max() + 1), np.arange(np.floor(x.min()), x.max() + 1)
    transform = _Transform.at(rows / (2 * shape[0]), columns / (2 * shape[1]), shape)
    places, signs = np.dstack([x - columns[0], y]), np.dstack([abs(signs), signs])
    return transform, places.astype(np.float32), signs.astype(np.float32)
