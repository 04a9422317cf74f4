"""The first step of a verification pipeline: find the skin, and put it on a canvas of fixed size."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import RegionStep
from candy_bio.core.anatomies import Anatomy, traits_of
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region
from candy_bio.imaging.hand import FINGERS, find_fingers
from candy_bio.imaging.regions.canvas import centre_hand, finger_of_hand, huang_normalise
from candy_bio.imaging.regions.finger import finger_mask, lee_mask
from candy_bio.imaging.regions.foreground import dorsal_mask, polygon_mask

Choice = TypeVar("Choice")
_PLACE = {"finger": huang_normalise, "dorsal": centre_hand}


class HandRegion(RegionStep):
    """The index, middle and ring finger of a hand that shows all four, with their tips to the right."""

    parts = FINGERS[:3]

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        found = find_fingers(image)
        return [finger_of_hand(image, found.labels == label, found.from_image) for label in (1, 2, 3)]


class FingerRegion(RegionStep):
    """A single finger, found by following its two edges, or by Lee et al.'s filter with `mask="lee"`."""

    def __init__(self, mask: Literal["edges", "lee"] = "edges") -> None:
        self.mask = mask

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        return [
            huang_normalise(image, choose("mask", self.mask, {"edges": finger_mask, "lee": lee_mask})(image))
        ]


class DorsalRegion(RegionStep):
    """The back of a hand."""

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        return [centre_hand(image, dorsal_mask(image))]


class CropRegion(RegionStep):
    """What is left once a fixed number of pixels is cut from each side. All of it is taken for skin."""

    def __init__(
        self, anatomy: Anatomy = "finger", top: int = 0, bottom: int = 0, left: int = 0, right: int = 0
    ) -> None:
        self.anatomy = anatomy
        self.top = top
        self.bottom = bottom
        self.left = left
        self.right = right

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        margins = self.top, self.bottom, self.left, self.right
        if not all(isinstance(margin, int | np.integer) and margin >= 0 for margin in margins):
            raise InputError(f"crop {margins}: top, bottom, left and right must be whole pixels, 0 or more")
        crop = np.asarray(image)[self.top : -self.bottom or None, self.left : -self.right or None]
        if min(crop.shape) < 8:
            raise AcquisitionError("the crop leaves nothing of the image")
        return [choose("anatomy", self.anatomy, _PLACE)(crop, np.ones(crop.shape, dtype=bool))]


class PolygonRegion(RegionStep):
    """The inside of `polygon`, whose corners are (row, column). Without one, each sample's own annotation."""

    def __init__(self, anatomy: Anatomy = "finger", polygon: Sequence[Sequence[float]] | None = None) -> None:
        self.anatomy = anatomy
        self.polygon = polygon

    def find(self, image: NDArray[np.float32]) -> list[Region]:
        if self.polygon is not None:
            mask = polygon_mask(self.polygon, image.shape)
        elif isinstance(image, Region) and image.mask is not None:
            mask = np.ascontiguousarray(image.mask)
        else:
            raise AcquisitionError("no annotated region")
        return [choose("anatomy", self.anatomy, _PLACE)(image, mask)]


def default_region(anatomy: Anatomy) -> RegionStep:
    return globals()[traits_of(anatomy).region_step]()


def choose(name: str, value: str, choices: Mapping[str, Choice]) -> Choice:
    """What a step's parameter stands for."""
    if value not in list(choices):
        raise InputError(f"{name} is {value!r}; use one of {', '.join(choices)}")
    return choices[value]
