"""How the classical extractors turn a region into a binary vein map."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.plain.steps import PlainStep
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import mask_of
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.veins.curvature import maximum_curvature
from candy_bio.imaging.veins.filters import gabor_veins, principal_curvature, wide_lines
from candy_bio.imaging.veins.tracking import repeated_line_tracking
from candy_bio.imaging.veins.vein_maps import LARGEST_SCALE, require_length, require_within


def _length(chosen: float | None, image: NDArray[Any], percent: float) -> float:
    return percent / 100 * np.sqrt(image.size) if chosen is None else chosen


def _blurred(image: NDArray[np.float32], blur: float | None) -> NDArray[np.float32]:
    """For the methods that compare single pixels, and so would follow the sensor's noise."""
    if blur == 0:
        return image
    sigma = _length(blur, image, 0.7)
    require_length(blur=sigma)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))


class PlainVeinExtractor(PlainStep):
    margin: float | None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        raise NotImplementedError

    def apply(self, sample: NDArray[Any]) -> NDArray[np.bool_]:
        image = np.asarray(normalise(sample))
        depth = cv2.distanceTransform(mask_of(sample).astype(np.uint8), cv2.DIST_L2, 3)
        margin = _length(self.margin, image, 2)
        require_within(0.0, LARGEST_SCALE, margin=margin)
        veins = self.extract(image, depth > margin)
        if not veins.any():
            raise AcquisitionError("no veins found")
        return veins


@dataclass(eq=False, repr=False)
class PlainMaximumCurvature(PlainVeinExtractor):
    sigma: float | None = None
    white: float = 30.0
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        require_within(0.001, 65535.0, white=self.white)
        return maximum_curvature(image * np.float32(self.white), mask, _length(self.sigma, image, 1.3))


@dataclass(eq=False, repr=False)
class PlainWideLineDetector(PlainVeinExtractor):
    radius: float | None = None
    threshold: float = 1.0
    share: float = 0.51
    blur: float | None = None
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        require_within(0.0, 255.0, threshold=self.threshold)
        radius = _length(self.radius, image, 3.4)
        return wide_lines(_blurred(image, self.blur), mask, radius, self.threshold / 255, self.share)


@dataclass(eq=False, repr=False)
class PlainRepeatedLineTracking(PlainVeinExtractor):
    iterations: int = 3000
    profile_width: float | None = None
    seed: int | None = None
    blur: float | None = None
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        width = _length(self.profile_width, image, 9)
        return repeated_line_tracking(
            _blurred(image, self.blur), mask, self.iterations, width, self.seed or 0
        )


@dataclass(eq=False, repr=False)
class PlainPrincipalCurvature(PlainVeinExtractor):
    sigma: float | None = None
    threshold: float = 1.0
    level: Literal["median", "otsu"] = "otsu"
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return principal_curvature(image, mask, _length(self.sigma, image, 1.3), self.threshold, self.level)


@dataclass(eq=False, repr=False)
class PlainGabor(PlainVeinExtractor):
    wavelength: float | None = None
    orientations: int = 8
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return gabor_veins(image, mask, _length(self.wavelength, image, 6), self.orientations)
