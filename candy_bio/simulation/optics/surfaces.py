"""What the renderer draws: grids of points in space, and the material stretched over them."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.simulation.people.vessels import Vessels
from candy_bio.simulation.truth import OBJECT

Plane = NDArray[Any]
"""One float32 value for each pixel."""
Grid = NDArray[np.float64]

_FEW_KNOTS = 32
"""With up to this many rows of knots, two matrix products interpolate noise faster than OpenCV does."""


class Spectrum(NamedTuple):
    """A quantity at five wavelengths. It is linear between them and constant beyond."""

    blue: float
    green: float
    red: float
    nm850: float
    nm950: float

    def at(self, wavelength: int) -> float:
        return float(np.interp(wavelength, (460, 540, 610, 850, 950), self))

    def times(self, factor: ArrayLike) -> "Spectrum":
        return Spectrum(*np.multiply(self, factor))


NEUTRAL = Spectrum(1, 1, 1, 1, 1)


class Pigment(NamedTuple):
    """Darkens a material by exp(-amount * absorption)."""

    amount: Plane
    absorption: Spectrum
    depth_mm: float = 0
    """A buried pigment shifts against the surface when it is seen from the side."""


@dataclass(frozen=True, eq=False)
class Material:
    """How a surface reflects light.

    Its maps, such as the pigments and the relief, are arrays with `px_per_mm` pixels to the millimetre. A
    patch's `places` say where in them each of its points lies.
    """

    reflectance: Spectrum
    px_per_mm: float = 1
    pigments: tuple[Pigment, ...] = ()
    relief: Plane | None = None
    """Height in mm of detail too fine for the grid."""
    outline: Plane | None = None
    """0 where the material is cut away, and 1 elsewhere."""
    gloss: float = 0
    """Share of the light that the surface mirrors at normal incidence."""
    roughness: float = 1
    translucency: float = 0
    """Share of the diffuse light that travels under the surface before it leaves."""
    scatter_mm: float = 1
    clear: bool = False
    """A film: `reflectance` and the pigments give what it lets through."""
    vessels: Vessels | None = None


class Patch(NamedTuple):
    """A piece of a surface, as a grid of points. Seen from outside, rows run up and columns run right."""

    points: Grid
    """(rows, columns, 3)."""
    places: Grid
    """(rows, columns, 2): the column and the row in the material's maps, in mm."""
    label: int = OBJECT

    def mirrored(self) -> "Patch":
        """Return the mirror image in x, which turns a right hand into a left one."""
        return Patch(self.points[:, ::-1] * (-1, 1, 1), self.places[:, ::-1], self.label)


@dataclass(frozen=True, eq=False)
class Surface:
    """An object: patches that share one material."""

    patches: list[Patch]
    material: Material

    def moved(self, rotation: Grid, shift: ArrayLike) -> "Surface":
        """Return the surface rotated about the origin, and then shifted."""
        patches = [
            patch._replace(points=patch.points @ rotation.T + np.asarray(shift)) for patch in self.patches
        ]
        return replace(self, patches=patches)


def grid(*coordinates: ArrayLike) -> Grid:
    """Broadcast coordinates and stack them along a last axis."""
    return np.stack(np.broadcast_arrays(*coordinates), axis=-1, dtype=np.float64)


def bell(offset: ArrayLike, width: ArrayLike) -> Grid:
    """Return a Gaussian bump of height 1, whose standard deviation is `width`."""
    return np.exp(-0.5 * np.divide(offset, width) ** 2)


def mottle(rng: np.random.Generator, shape: tuple[int, ...], size: float, stretch: float = 1) -> Plane:
    """Return smooth noise of about unit deviation.

    Its blobs are `size` pixels high, and `stretch` times as wide.
    """
    rows, columns = int(shape[0] / size) + 3, int(shape[1] / size / stretch) + 3
    knots = (rng.random((rows, columns), dtype=np.float32) - 0.5) * 4
    if max(rows, columns / 3) > _FEW_KNOTS:
        return np.asarray(cv2.resize(knots, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC))
    return _cubic_weights(rows, shape[0]) @ (knots @ _cubic_weights(columns, shape[1]).T)


@lru_cache(maxsize=32)
def _cubic_weights(knots: int, pixels: int) -> Plane:
    """Return the (pixels, knots) matrix that interpolates evenly spaced knots by cubics."""
    return np.asarray(
        cv2.resize(np.eye(knots, dtype=np.float32), (knots, pixels), interpolation=cv2.INTER_CUBIC)
    )


def blur(plane: Plane, sigma: float) -> Plane:
    """Blur with a Gaussian of `sigma` pixels."""
    return np.asarray(cv2.GaussianBlur(plane, (2 * round(2.5 * sigma + 0.5) + 1,) * 2, sigma))
