"""The sensor that took a picture, measured from that picture, so that it can take an attack too.

A print or a screen blurs away the noise and the stripes of the picture on it. A real sensor then adds its
own again. If a simulated attack lacked them, a detector would learn that, and fail on real attacks.
"""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from candy_bio.core.errors import InputError
from candy_bio.imaging.intensity import normalise, to_grey
from candy_bio.imaging.specks import white_level
from candy_bio.simulation.optics.surfaces import Plane, blur

LENS_BLUR = 0.5
"""In pixels. An attack has passed the lens twice."""
TILE = 16
"""The side of the squares in which noise is measured. Its spectrum has as many frequencies each way."""
NOISE_FROM = 0.2
"""In cycles per pixel. Finer detail in the smoothest tiles is taken for noise, and coarser for the scene."""
_BRIGHTNESS_CLASSES = 8


@dataclass(frozen=True)
class MeasuredSensor:
    """What one picture shows of its sensor. Values are shares of the picture's peak."""

    scene: Plane
    """The picture without its stripes."""
    noise_curve: tuple[Plane, Plane]
    """Brightnesses, and the noise's deviation at each."""
    noise_filter: Plane
    """Gives white noise the sensor's own grain, which its demosaicing or smoothing has shaped."""
    stripes: Plane
    """The fixed offset of each pixel's column and row, in deviations of the noise."""
    step: float
    """Between two stored values."""
    peak: float
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, image: ArrayLike) -> Self:
        """Measure the noise, the stripes and the quantisation of the sensor that took a picture."""
        stored = np.asarray(image)
        if stored.ndim < 2 or min(stored.shape[:2]) < TILE:
            raise InputError(
                f"an image of shape {stored.shape} is too small to copy; give {TILE}x{TILE} pixels or more"
            )
        picture = np.maximum(np.asarray(normalise(stored)), 0)
        grey = to_grey(stored)
        peak = white_level(grey, float(grey.max()))
        levels = np.unique(stored[::4].astype(np.float32))
        step = float(np.diff(levels).min(initial=peak / 64)) / peak

        smooth = blur(picture, 2)
        curve = _noise_curve(picture)
        deviation = _deviation_at(smooth, curve)
        stripes = _stripes(picture, smooth, deviation)
        scene = np.maximum(picture - deviation * stripes, 0)
        return cls(scene, curve, _noise_filter(scene, deviation, step), stripes, step, peak, stored.dtype)

    def record(self, light: Plane, rng: np.random.Generator) -> NDArray[Any]:
        """Return the picture that the sensor would store of `light`, exposed as the original scene was."""
        exposed = blur(light, LENS_BLUR) * matching_gain(light, self.scene)
        white = rng.standard_normal(light.shape, np.float32)
        noise = cv2.filter2D(white, -1, self.noise_filter, borderType=cv2.BORDER_REFLECT)
        noisy = exposed + _deviation_at(exposed, self.noise_curve) * (noise + self.stripes)

        # Full scale is taken to be the least power of two that holds the picture.
        step = self.step * self.peak
        full_scale = 2.0 ** np.ceil(np.log2(self.peak))
        values = np.clip(np.round(noisy / self.step) * step, 0, max(full_scale - step, self.peak))
        return (values if self.dtype.kind == "f" else values.round()).astype(self.dtype)


def matching_gain(light: Plane, scene: Plane) -> float:
    """Return the exposure that makes the brighter part of `light` as bright as that of `scene`."""
    return _bright(scene) / _bright(light)


def _bright(plane: Plane) -> float:
    """Return the mean of the pixels that are at least as bright as the plane's mean."""
    sampled = plane[::2, ::2]
    return max(float(sampled[sampled >= sampled.mean()].mean()), 1e-6)


def _tiles(plane: Plane) -> Plane:
    """Cut a plane into (tiles, TILE, TILE), dropping what is left over at the right and the bottom."""
    rows, columns = plane.shape[0] // TILE, plane.shape[1] // TILE
    whole = plane[: rows * TILE, : columns * TILE]
    return whole.reshape(rows, TILE, columns, TILE).swapaxes(1, 2).reshape(-1, TILE, TILE)


def _noise_curve(picture: Plane) -> tuple[Plane, Plane]:
    """Measure the noise at each brightness.

    The tiles are sorted into classes by brightness. The result has each class's median brightness, and the
    median deviation of its finest detail.
    """
    # A second difference both ways cancels shading and stripes. This one keeps white noise's deviation.
    difference = np.array([1, -2, 1], np.float32) / 6**0.5
    finest = cv2.sepFilter2D(picture, -1, difference, difference)
    deviations = np.sqrt(np.mean(_tiles(finest) ** 2, axis=(1, 2)))
    brightness = _tiles(picture).mean(axis=(1, 2))

    classes = (_BRIGHTNESS_CLASSES * np.sqrt(brightness)).astype(int)
    members = [classes == one for one in np.unique(classes)]
    return (
        np.array([np.median(brightness[tiles]) for tiles in members]),
        np.array([np.median(deviations[tiles]) for tiles in members]),
    )


def _deviation_at(brightness: Plane, curve: tuple[Plane, Plane]) -> Plane:
    """Look up the noise's standard deviation for each pixel's brightness."""
    table = np.interp(np.linspace(0, 1, 256), *curve).astype(np.float32)
    return cv2.LUT(cv2.convertScaleAbs(brightness, alpha=255), np.maximum(table, 1e-6))


def _stripes(picture: Plane, smooth: Plane, deviation: Plane) -> Plane:
    """Measure the stripes: the fine detail that a whole column shares, plus what a whole row shares."""
    detail = (picture - smooth) / deviation
    # An outline that runs down a column is no stripe, and a clipped area shows none.
    slope = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    usable = (slope < 0.04) & (np.abs(detail) < 6) & (deviation > 0.2 * deviation.max())
    detail *= usable

    offsets = []
    for axis in (0, 1):
        counts = np.maximum(usable.sum(axis=axis, keepdims=True, dtype=np.float32), 1)
        means = detail.sum(axis=axis, keepdims=True) / counts
        # Noise alone gives each mean a variance of 1 / count, so shrink the means as a Wiener filter does.
        variance = max(float(np.average(means**2 - 1 / counts, weights=counts**2)), 0)
        offsets.append(means * variance / (variance + 1 / counts))
    return offsets[0] + offsets[1]


def _noise_filter(scene: Plane, deviation: Plane, step: float) -> Plane:
    """Return the filter that gives white noise the spectrum of the smoothest bright tiles.

    The filtered noise is in units of `deviation`.
    """
    tiles, deviations = _tiles(scene), _tiles(deviation).mean(axis=(1, 2))
    brightness, contrast = tiles.mean(axis=(1, 2)), tiles.std(axis=(1, 2))
    bright = brightness >= min(brightness.mean(), brightness.max())
    chosen = bright & (contrast <= np.quantile(contrast[bright], 0.7))
    tiles, deviations = tiles[chosen] - brightness[chosen, None, None], deviations[chosen, None, None]

    window = np.outer(*[np.hanning(TILE + 2)[1:-1]] * 2).astype(np.float32)
    powers = np.abs(fft.fft2(tiles * window)) ** 2 / np.sum(window**2)
    # The median of a periodogram is ln 2 of its mean. Rounding will add its own share of the noise again.
    power = np.median(powers / deviations**2, axis=0) / np.log(2)
    power = np.maximum(power - np.median(step**2 / 12 / deviations**2), 0)

    frequency = np.hypot(*np.meshgrid(*[fft.fftfreq(TILE)] * 2))
    coarse = frequency < NOISE_FROM
    power[coarse] = np.median(power[~coarse & (frequency < 1.5 * NOISE_FROM)])
    taps = fft.fftshift(fft.ifft2(np.sqrt(power)).real)
    middle = slice(TILE // 2 - 3, TILE // 2 + 4)
    return taps[middle, middle].astype(np.float32)
