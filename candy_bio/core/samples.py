"""What stored, simulated and live data all look like.

A *catalogue* is a pandas table with a row per frame. It holds metadata and a `Source`, never pixels:

==============  ==============================================================================
key             unique name of the frame, for people to read (for a file, its relative path)
source          the `Source` that loads it
person          identifier, as text; for an attack, the person whom it copies
hand, finger    "left" or "right"; a finger's name
capture         number of the presentation, from 1
camera          "left", "right" or "colour" on the sweet rig
role            "vein" (every bank lit), "photometric" (one bank lit) or "colour"
wavelength      in nm; 0 for white light
shot            number, from 1, of a repeated vein frame, or of a photometric frame's set
light_x/_y/_z   of a photometric frame: direction towards the light (x right, y up, z to the camera)
species         attack species; "" for bona fide
gender, ...     anything else that is known
==============  ==============================================================================

Only `key` and `source` are always there. A *sampleset* is the same table as an `xarray.Dataset`, with
the metadata as coordinates along `sample` and the pixels as the dask array `image`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Source(Protocol):
    """A small, picklable recipe for one sample. It holds a path or a seed, never an open file."""

    def load(self) -> Any:
        """The values as stored: (H, W), colour (H, W, 3), or `LitFrames`. May raise `AcquisitionError`."""

    def fingerprint(self) -> str:
        """Text that changes whenever what `load` returns does. May raise `AcquisitionError`."""


@dataclass(frozen=True, eq=False)
class LitFrames:
    """What one camera saw of one presentation: the input of photometric attack detection."""

    images: NDArray[Any]
    """(K, H, W), one frame per light bank."""
    lights: NDArray[np.floating]
    """(K, 3) directions towards the banks."""
    bands: Mapping[int, NDArray[Any]] = field(default_factory=dict)
    """A frame with every bank lit, for each wavelength in nm."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.images, dtype=dtype, copy=copy)


class Region(np.ndarray):
    """An image that knows which of its pixels are finger or hand. Any code can use it as a plain array.

    Parameters
    ----------
    image : (H, W) array
        The pixels.
    mask : (H, W) array of bool
        True on the skin.
    size_in_picture : float, optional
        How large one of its pixels was in the picture that it came from, as a share of that picture's size.
    """

    mask: NDArray[np.bool_] | None
    size_in_picture: float | None

    def __new__(
        cls, image: NDArray[Any], mask: NDArray[np.bool_], size_in_picture: float | None = None
    ) -> "Region":
        region = np.asarray(image).view(cls)
        region.mask, region.size_in_picture = mask, size_in_picture
        return region

    def __array_finalize__(self, parent: object) -> None:
        self.mask = None  # a transposed or reshaped view no longer lines up with its parent's mask
        self.size_in_picture = None

    def __getitem__(self, index: Any) -> Any:
        pixels = np.asarray(self)[index]
        return Region(pixels, self.mask[index]) if self.mask is not None and pixels.ndim >= 2 else pixels

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        if return_scalar:
            return plain[()]
        return Region(plain, self.mask) if self.mask is not None and plain.shape == self.shape else plain

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Region, (np.asarray(self), self.mask, self.size_in_picture)


def mask_of(image: NDArray[Any]) -> NDArray[np.bool_]:
    """The mask of a `Region`; every pixel of any other image."""
    mask = image.mask if isinstance(image, Region) else None
    return np.ones(image.shape[:2], dtype=bool) if mask is None else mask
