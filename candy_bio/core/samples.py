"""The types that describe samples, whether they are stored, simulated or live.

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

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

Header = tuple[tuple[int, ...], np.dtype[Any]]
"""The shape and type of a frame."""


class Source:
    """A small, picklable object that can load one sample. It holds a path or a seed, never an open file.

    A subclass must write `load`. The other members have defaults that are right for any source, and are
    overridden to save reads.

    Attributes
    ----------
    simulated : bool
        Whether the sample is made up. Every result that uses it then says so.

    Examples
    --------
    >>> class Ramp(Source):
    ...     def load(self):
    ...         return np.arange(6, dtype=np.uint8).reshape(2, 3)
    >>> Ramp().header()
    ((2, 3), dtype('uint8'))
    """

    __slots__ = ()
    simulated: bool = False

    def load(self) -> Any:
        """The values as stored: (H, W), colour (H, W, 3), or `LitFrames`. May raise `AcquisitionError`."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Text that changes whenever what `load` returns does. May raise `AcquisitionError`."""
        return _fingerprint_of(self.load())

    def fingerprint_after(self, loaded: Any) -> str:
        """`fingerprint`, given what `load` has just returned, so that it need not be loaded again."""
        return _fingerprint_of(loaded) if type(self).fingerprint is Source.fingerprint else self.fingerprint()

    def header(self) -> Header:
        """The shape and type of what `load` returns. May raise `AcquisitionError`."""
        frame = np.asarray(self.load())
        return frame.shape, frame.dtype

    @property
    def series(self) -> Hashable:
        """What the frames of one camera or one HDF5 dataset share. One `header` serves them all."""
        return id(self)

    @property
    def files(self) -> tuple[str, ...]:
        """The paths of the files that hold its pixels."""
        return ()

    @property
    def masked(self) -> bool:
        """Whether `load` returns a `Region`."""
        return False

    @property
    def history(self) -> "History | None":
        """For a source that loads a `Prepared` sample, what has been done to it."""
        return None

    def load_series(self, sources: Sequence[Any]) -> list[Any]:
        """`load` of each of some sources of this one's `series`, which may share an open file."""
        return [source.load() for source in sources]

    def fingerprint_series(self, sources: Sequence[Any]) -> list[str]:
        """`fingerprint` of each of some sources of this one's `series`."""
        return [source.fingerprint() for source in sources]


@dataclass(frozen=True)
class History:
    """What has been done to `Prepared` samples.

    Parameters
    ----------
    parts : tuple of str
        The names of each sample's values, such as a hand's fingers. ``("",)`` if it has one.
    steps : tuple of (str, str)
        The class and the parameters, as text, of each step that they have been through since a region step.
    kind : {"pictures", "regions", "templates"}
        What the values are. Pictures have been changed, but their regions are still to be found.
    trained_on : tuple of str
        The people on whom those steps are known to have been trained.
    """

    parts: tuple[str, ...] = ("",)
    steps: tuple[tuple[str, str], ...] = ()
    kind: str = "pictures"
    trained_on: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Prepared:
    """A sample that has been through some steps already. A run passes it on as it is.

    Parameters
    ----------
    values : list
        A region or a template for each part of the sample.
    digest : str
        Text that only samples with equal values share.
    """

    values: list[Any]
    digest: str


@dataclass(frozen=True, eq=False)
class LitFrames:
    """What one camera saw of one presentation: the input of photometric attack detection.

    Parameters
    ----------
    images : (K, H, W) array
        One frame for each light bank. ``np.asarray`` of the whole gives these.
    lights : (K, 3) array of float
        Directions towards the banks: x right, y up, z towards the camera.
    bands : mapping of int to (H, W) array
        A frame with every bank lit, for each wavelength in nm.
    """

    images: NDArray[Any]
    lights: NDArray[np.floating]
    bands: Mapping[int, NDArray[Any]] = field(default_factory=dict)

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
    to_picture : (2, 3) array, optional
        The affine matrix that takes (x, y, 1) of this image to (x, y) of the picture that it came from, where
        x is the column and y the row. Every built-in region step sets it. A slice of a region has None.

    Examples
    --------
    >>> from candy_bio.baselines import CropRegion
    >>> picture = np.random.default_rng(0).uniform(0.5, 1, (200, 300))
    >>> [region] = CropRegion("crop", left=100).transform([picture])
    >>> (region.to_picture @ [79.5, 79.5, 1]).round(1).tolist()  # the middle of the region
    [199.5, 99.5]
    """

    mask: NDArray[np.bool_] | None
    size_in_picture: float | None
    to_picture: NDArray[np.float64] | None

    def __new__(
        cls,
        image: NDArray[Any],
        mask: NDArray[np.bool_],
        size_in_picture: float | None = None,
        to_picture: NDArray[np.float64] | None = None,
    ) -> "Region":
        region = np.asarray(image).view(cls)
        region.mask, region.size_in_picture, region.to_picture = mask, size_in_picture, to_picture
        return region

    def __array_finalize__(self, parent: object) -> None:
        self.mask = None  # a transposed or reshaped view no longer lines up with its parent's mask
        self.size_in_picture = self.to_picture = None

    def __getitem__(self, index: Any) -> Any:
        pixels = np.asarray(self)[index]
        return Region(pixels, self.mask[index]) if self.mask is not None and pixels.ndim >= 2 else pixels

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        if return_scalar:
            return plain[()]
        return with_mask_of(self, plain) if plain.shape == self.shape else plain

    def __deepcopy__(self, memo: Any) -> "Region":
        mask: Any = None if self.mask is None else self.mask.copy()
        return Region(np.array(self), mask, self.size_in_picture, copy.copy(self.to_picture))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Region, (np.asarray(self), self.mask, self.size_in_picture, self.to_picture)


def mask_of(image: NDArray[Any]) -> NDArray[np.bool_]:
    """Where an image shows skin.

    Parameters
    ----------
    image : (H, W) array
        A `Region`, or any other image.

    Returns
    -------
    (H, W) array of bool
        The region's mask. For an image that has none, True everywhere.

    Examples
    --------
    >>> mask_of(Region(np.ones((1, 2)), np.array([[True, False]])))
    array([[ True, False]])
    """
    mask = image.mask if isinstance(image, Region) else None
    return np.ones(image.shape[:2], dtype=bool) if mask is None else mask


def with_mask_of(original: Any, pixels: NDArray[Any]) -> Any:
    """New pixels for an image, as a `Region` with the original's mask and `to_picture` if it has a mask."""
    if isinstance(original, Region) and original.mask is not None:
        return Region(pixels, original.mask, to_picture=original.to_picture)
    return pixels


def _fingerprint_of(value: Any) -> str:
    """The fingerprint of whatever a `Source` has loaded, including its mask or its lights."""
    if isinstance(value, Prepared):
        return value.digest
    pixels = pixel_fingerprint(np.asarray(value))
    if isinstance(value, LitFrames):
        others = "".join(map(pixel_fingerprint, (value.lights, *value.bands.values())))
        return f"{pixels}{others}{list(value.bands)}"
    return pixels + pixel_fingerprint(mask_of(value)) if isinstance(value, Region) else pixels


def pixel_fingerprint(pixels: NDArray[Any]) -> str:
    """Text that only arrays of the same values, type and shape share.

    Parameters
    ----------
    pixels : array
        Of any shape.

    Returns
    -------
    str
    """
    return f"{xxhash.xxh3_128_hexdigest(np.ascontiguousarray(pixels).data)}{pixels.dtype.str}{pixels.shape}"
