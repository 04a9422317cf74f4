"""The first step of a verification pipeline: find the skin, and put it on a canvas of fixed size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import RegionStep, RunsNetworks
from candy_bio.core.anatomies import Anatomy, checked_anatomy, traits_of
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.hand import find_fingers
from candy_bio.imaging.regions import canvas
from candy_bio.imaging.regions.canvas import Placement
from candy_bio.imaging.regions.finger import finger_mask, lee_mask
from candy_bio.imaging.regions.fingers import FINGERS
from candy_bio.imaging.regions.foreground import otsu_mask, polygon_mask, require_something_in_view
from candy_bio.imaging.regions.grooves import follow_grooves
from candy_bio.imaging.regions.palm import square_palm
from candy_bio.imaging.regions.skin import is_crop, skin_mask
from candy_bio.imaging.regions.views import halved


class CanvasRegion(RegionStep):
    """A region step that only says where each region lies. Subclasses write `placements`."""

    size: int | None = None

    def placements(self, image: NDArray[np.float32]) -> list[Placement]:
        """For each part, the matrix from the picture to its canvas, and the skin on that canvas."""
        raise NotImplementedError

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        return [canvas.place(image, placement, self.size) for placement in self.placements(image)]


@dataclass(eq=False, repr=False)
class HandRegion(RunsNetworks, CanvasRegion):
    """The index, middle and ring finger of a hand that shows all four, with their tips to the right.

    Parameters
    ----------
    mask : {"network", "otsu"}
        "otsu" is the Candy paper's threshold and opening. It needs a dark background and no thumb in view.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """

    mask: Literal["network", "otsu"] = "network"
    size: int | None = None

    parts = FINGERS[:3]

    def networks_used(self) -> tuple[str, ...]:
        return ("hand-finder", "skin-finder") if self.mask == "network" else ("skin-finder",)

    def placements(self, image: NDArray[np.float32]) -> list[Placement]:
        by_network = partial(find_fingers, networks=self.networks)
        find = _choose("mask", self.mask, {"network": by_network, "otsu": follow_grooves})
        try:
            fingers = find(image)
        except AcquisitionError:
            if is_crop(image, self.networks):
                raise AcquisitionError("a crop has no four fingers; its anatomy is crop") from None
            raise
        return [canvas.level_finger_of_hand(fingers, number) for number in (1, 2, 3)]


@dataclass(eq=False, repr=False)
class FingerRegion(RunsNetworks, CanvasRegion):
    """A single finger, levelled on a canvas of 80 x 256.

    Parameters
    ----------
    mask : {"network", "otsu", "lee"}
        "otsu" is a threshold and an opening, and "lee" is Lee et al.'s edge filter.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """

    mask: Literal["network", "otsu", "lee"] = "network"
    size: int | None = None

    def networks_used(self) -> tuple[str, ...]:
        return ("hand-finder", "skin-finder") if self.mask == "network" else ()

    def placements(self, image: NDArray[np.float32]) -> list[Placement]:
        by_network = partial(finger_mask, networks=self.networks)
        find = _choose("mask", self.mask, {"network": by_network, "otsu": otsu_mask, "lee": lee_mask})
        # The network's outline is coarse, so a smaller picture will do. Lee's filter is measured in pixels.
        small, to_small = halved(image, 2**18 if find is by_network else image.size)
        to_canvas, inside = canvas.level_finger(find(small))
        return [(to_canvas @ to_small, inside)]


@dataclass(eq=False, repr=False)
class DorsalRegion(RunsNetworks, CanvasRegion):
    """The back of a hand, centred on a canvas of 160 x 160.

    Parameters
    ----------
    mask : {"network", "otsu"}
        "otsu" is a threshold and an opening. It needs a dark background.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    full_zoom : float or None
        A hand of few pixels is enlarged in full up to this factor, and beyond it only by the square root of
        the rest. Its blurred veins would otherwise grow wider than the extractors expect. None sets no limit.
    """

    mask: Literal["network", "otsu"] = "network"
    size: int | None = None
    full_zoom: float | None = 1.4

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"full_zoom": None, **state})  # the models of release 0.2 have no limit

    def networks_used(self) -> tuple[str, ...]:
        return ("skin-finder",) if self.mask == "network" else ()

    def placements(self, image: NDArray[np.float32]) -> list[Placement]:
        by_network = partial(skin_mask, networks=self.networks)
        find = _choose("mask", self.mask, {"network": by_network, "otsu": otsu_mask})
        if self.full_zoom is not None and not (isinstance(self.full_zoom, Real) and self.full_zoom >= 1):
            raise InputError(f"full_zoom is {self.full_zoom!r}; give a factor of at least 1, or None")
        return [canvas.centre_hand(find(image), self.full_zoom)]


@dataclass(eq=False, repr=False)
class PalmRegion(RunsNetworks, CanvasRegion):
    """A square of the palm, below the bases of the fingers, on a canvas of 160 x 160.

    The fingers may be dim, or cut off by the picture's frame. A ready-made crop is used whole.

    Parameters
    ----------
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """

    size: int | None = None

    def networks_used(self) -> tuple[str, ...]:
        return ("hand-finder", "skin-finder")

    def placements(self, image: NDArray[np.float32]) -> list[Placement]:
        return [square_palm(image, self.networks)]


@dataclass(eq=False, repr=False)
class ReadyMadeRegion(CanvasRegion):
    """The whole picture, in its own proportions, on a canvas of 160 x 160.

    Parameters
    ----------
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """

    size: int | None = None

    def placements(self, image: NDArray[np.float32]) -> list[Placement]:
        require_something_in_view(image)
        return [canvas.fit_crop(image.shape)]


class WholePicture(RegionStep):
    """No region at all: the picture at its own size, grey and from 0 to 1."""

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        return [Region(image, mask_of(image), to_picture=np.eye(2, 3))]


@dataclass(eq=False, repr=False)
class CropRegion(RegionStep):
    """What is left once a fixed number of pixels is cut from each side. All of it is taken for skin.

    Parameters
    ----------
    anatomy : {"finger", "dorsal", "palm", "crop"}
        Chooses the canvas.
    top, bottom, left, right : int
        Pixels to cut.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """

    anatomy: Anatomy = "finger"
    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0
    size: int | None = None

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        margins = self.top, self.bottom, self.left, self.right
        if not all(isinstance(margin, int | np.integer) and margin >= 0 for margin in margins):
            raise InputError(f"crop {margins}: top, bottom, left and right must be whole pixels, 0 or more")
        crop = np.asarray(image)[self.top : -self.bottom or None, self.left : -self.right or None]
        if min(crop.shape) < 8:
            raise AcquisitionError("the crop leaves nothing of the image")
        region = _on_canvas(self.anatomy, crop, np.ones(crop.shape, dtype=bool), self.size)
        assert region.to_picture is not None
        region.to_picture[:, 2] += self.left, self.top
        return [region]


@dataclass(eq=False, repr=False)
class PolygonRegion(RegionStep):
    """The inside of a polygon.

    Parameters
    ----------
    anatomy : {"finger", "dorsal", "palm", "crop"}
        Chooses the canvas.
    polygon : sequence of (row, column), optional
        Its corners. By default, each sample's own annotation.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """

    anatomy: Anatomy = "finger"
    polygon: Sequence[Sequence[float]] | None = None
    size: int | None = None

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        if self.polygon is not None:
            mask = polygon_mask(self.polygon, image.shape)
        elif isinstance(image, Region) and image.mask is not None:
            mask = np.ascontiguousarray(image.mask)
        else:
            raise AcquisitionError("no annotated region")
        return [_on_canvas(self.anatomy, image, mask, self.size)]


def _on_canvas(
    anatomy: Anatomy, image: NDArray[np.float32], mask: NDArray[np.bool_], size: int | None
) -> Region:
    """The region that this mask marks, placed as the anatomy's own step would place it."""
    if traits_of(anatomy).divided:
        raise InputError(f"anatomy {anatomy} has several regions, and a crop or a polygon is only one")
    placed = canvas.level_finger if traits_of(anatomy).shape == "strip" else canvas.centre_hand
    return canvas.place(image, placed(mask), size)


def _choose(name: str, value: str, choices: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """The function that a step's parameter stands for."""
    if value not in list(choices):
        raise InputError(f"{name} is {value!r}; use one of {', '.join(choices)}")
    return choices[value]


DEFAULT_REGIONS: dict[Anatomy, Callable[..., CanvasRegion]] = {
    "hand": HandRegion,
    "finger": FingerRegion,
    "dorsal": DorsalRegion,
    "palm": PalmRegion,
    "crop": ReadyMadeRegion,
}


def default_region(anatomy: Anatomy, size: int | None = None) -> CanvasRegion:
    """The step that finds an anatomy's regions.

    Parameters
    ----------
    anatomy : {"hand", "finger", "dorsal", "palm", "crop"}
        What the pictures show.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.

    Returns
    -------
    RegionStep
        Its `parts` name the regions that it gives for each picture.

    Examples
    --------
    >>> default_region("hand").parts
    ('index', 'middle', 'ring')
    """
    return DEFAULT_REGIONS[checked_anatomy(anatomy, "anatomy")](size=size)
