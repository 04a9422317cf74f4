"""What `candy-bio calibrate` measures of one camera, and how it corrects that camera's frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import cv2
import h5py
import numpy as np
from numpy.typing import NDArray

from candy_bio.rigs.model import Camera, Rig, Step

FLAT_SHAPE = (48, 64)
"""Illumination varies slowly, so a flat field is kept small. That also averages out the target's grain."""

Lighting = tuple[str, int]
"""A bank's name and a wavelength."""


def photometric_lightings(rig: Rig) -> dict[Lighting, Step]:
    """Map each lighting that the photometric steps use to a step that has it, in the order of first use."""
    return {(step.banks[0], step.wavelength): step for step in rig.sequence if step.role == "photometric"}


@dataclass(frozen=True, eq=False)
class Calibration:
    """One camera's dark frame, and the direction and the flat field of each of its lightings."""

    dark: NDArray[np.float32]
    """(H, W): what the camera reads with the lights off."""
    directions: Mapping[Lighting, NDArray[np.floating]]
    """Unit vectors towards the banks."""
    flats: Mapping[Lighting, NDArray[np.float32]]
    """`FLAT_SHAPE`: each lighting's strength across the view, about 1 in the middle."""
    full_scale: float = float("inf")

    def direction(self, step: Step) -> NDArray[np.floating]:
        """Return the measured direction of a photometric step's light."""
        return self.directions[step.banks[0], step.wavelength]

    def correct(self, frame: NDArray[Any], step: Step) -> NDArray[np.float32]:
        """Subtract the dark frame. Also divide a photometric frame by the flat field of its light."""
        signal = np.maximum(np.subtract(frame, self.dark, dtype=np.float32), 0)
        if step.role == "photometric":
            signal /= cv2.resize(self.flats[step.banks[0], step.wavelength], signal.shape[::-1])
            # Photometric stereo knows clipped readings by their sharing the highest value.
            signal[(frame >= self.full_scale) | (signal > self.full_scale)] = self.full_scale
        return signal

    def write(self, group: h5py.Group, rig: Rig) -> None:
        """Store the calibration in an HDF5 group."""
        lightings = photometric_lightings(rig)
        group["dark"] = self.dark
        group["directions"] = np.stack([self.directions[lighting] for lighting in lightings])
        group["flats"] = np.stack([self.flats[lighting] for lighting in lightings])

    @classmethod
    def read(cls, group: h5py.Group, rig: Rig, camera: Camera) -> Self:
        """Read what `write` stored. Raises `ValueError` or `KeyError` if the group does not fit the rig."""
        lightings = photometric_lightings(rig)
        dark = _array(group, "dark", (camera.height, camera.width))
        directions = _array(group, "directions", (len(lightings), 3))
        flats = _array(group, "flats", (len(lightings), *FLAT_SHAPE))
        if flats.min() <= 0:
            raise ValueError(f"{group.name}/flats holds values that are not positive")
        return cls.of(rig, camera, dark, directions, flats)

    @classmethod
    def of(cls, rig: Rig, camera: Camera, dark: Any, directions: Any, flats: Any) -> Self:
        """Make a calibration from arrays that have a row for each of `photometric_lightings`."""
        lightings = photometric_lightings(rig)
        return cls(
            dark,
            directions=dict(zip(lightings, directions, strict=True)),
            flats=dict(zip(lightings, flats, strict=True)),
            full_scale=camera.full_scale,
        )


def _array(group: h5py.Group, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Read an array of finite floats. Its shape is checked before any of it is read."""
    stored = group[name]
    if getattr(stored, "shape", None) != shape or stored.dtype.kind != "f":
        raise ValueError(f"{stored.name} is not an array of floats of shape {shape}")
    values = stored[()].astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"{stored.name} holds values that are not finite")
    return values
