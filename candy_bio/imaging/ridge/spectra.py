"""A few hundred Fourier coefficients of a coarse field, from which its correlation with another follows.

They are scaled so that the correlation of two strangers has a spread of about 1 / `sqrt(2 * coefficients)`.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.ridge.field import ZERO, Field
from candy_bio.imaging.ridge.peaks import LENGTH, Spectra, spectrum_shape

_FLOOR = 0.3
"""Coefficients below this share of the mean power are mostly noise, and are not raised to the others."""


class Grid(NamedTuple):
    """Both pairs are (down, across)."""

    shifts: tuple[int, int]
    period: tuple[float, float]
    """In coarse cells. A field is folded into this, which costs little and keeps the transforms small."""
    whitening: float
    """How far all coefficients are made equally strong. Strangers share the strongest."""


_STRIP, _PATCH = Grid((24, 32), (19, 48), 0.55), Grid((48, 48), (43, 46), 0.7)


def grid_for(shape: tuple[int, ...]) -> Grid:
    return _STRIP if shape[1] >= 2 * shape[0] else _PATCH


def spectra(field: Field, poses: tuple[complex, ...] = (1,)) -> Spectra:
    """(poses, rows, columns, 2): of the field as read at `pose * (x + iy)`, counted from its middle cell."""
    grid, transform = grid_for(field.shape), _line_transform(field)
    places, kept = _places(grid, transform.shape, poses)
    values = cv2.remap(transform, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    values = values.view(np.complex64)[..., 0]
    power = np.square(np.abs(values)) * kept
    floor = _FLOOR * power.mean(axis=1, keepdims=True) + np.float32(1e-9)
    gain = kept * (power + floor) ** np.float32(-grid.whitening)
    power *= gain
    total = power.sum(axis=1, keepdims=True) + np.float32(1e-9)
    # Uneven power, and a field too small to fill the period, both leave fewer independent coefficients.
    evenness = total**2 / (np.square(power).sum(axis=1, keepdims=True) * kept.shape[1] + np.float32(1e-18))
    filled = min(cv2.sumElems(field)[3] / 255 / (grid.period[0] * grid.period[1]), 1)
    gain *= LENGTH**2 * filled**0.5 * np.minimum(evenness, 1) ** 0.25 / total
    scaled = (values * np.sqrt(gain)).view(np.float32)
    return np.rint(scaled).astype(np.int16).reshape(len(poses), *spectrum_shape(*grid.shifts), 2)


def frequencies(grid: Grid) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of the rows and of the columns, in cycles a cell."""
    rows, columns = spectrum_shape(*grid.shifts)
    return np.arange(rows) / grid.period[0], (np.arange(columns) - columns // 2) / grid.period[1]


def _line_transform(field: Field) -> NDArray[np.float32]:
    """(2H, 2W, 2). A line's frequencies lie across it, so each takes the direction's channels that agree."""
    height, width, _ = field.shape
    size = cv2.getOptimalDFTSize(2 * height), cv2.getOptimalDFTSize(2 * width)
    planes = np.zeros((3, *size), np.float32)
    planes[:, :height, :width] = np.moveaxis(field[..., :3], 2, 0) - np.float32(ZERO)
    parts = [cv2.dft(plane, None, cv2.DFT_COMPLEX_OUTPUT, height).view(np.complex64) for plane in planes]
    weights = _channel_weights(size, (height // 2, width // 2))
    return (weights[0] * parts[0] + weights[1] * parts[1] + weights[2] * parts[2]).view(np.float32)


@cache
def _channel_weights(size: tuple[int, int], middle: tuple[int, int]) -> NDArray[np.complex64]:
    down, across = np.fft.fftfreq(size[0])[:, None], np.fft.fftfreq(size[1])
    doubled = -np.exp(2j * np.angle(across + 1j * down))
    about_middle = np.exp(2j * np.pi * (down * middle[0] + across * middle[1]))
    return (np.array([np.ones(size), doubled.real, doubled.imag]) * about_middle).astype(np.complex64)[
        ..., None
    ]


@cache
def _places(
    grid: Grid, shape: tuple[int, ...], poses: tuple[complex, ...]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Where each pose's coefficients lie in the transform, and 0 for those beyond it or given twice."""
    down, across = frequencies(grid)
    plain = (across + 1j * down[:, None]).ravel()
    posed = plain / np.conj(poses)[:, None]
    kept = (np.maximum(abs(posed.real), abs(posed.imag)) < 0.5) & ((plain.imag > 0) | (plain.real > 0))
    places = np.dstack([posed.real * shape[1] % shape[1], posed.imag * shape[0] % shape[0]])
    return places.astype(np.float32), kept.astype(np.float32)
