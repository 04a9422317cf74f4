"""Steps that turn a region into a binary vein map.

Lengths are in pixels of the region. One left at `None` follows the region's size, the square root of its
area, so that the defaults hold on any canvas.
"""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import Step
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.ranges import require_within
from candy_bio.core.samples import mask_of
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.vein_pattern import require_vein_pattern
from candy_bio.imaging.veins.curvature import maximum_curvature
from candy_bio.imaging.veins.filters import gabor_veins, principal_curvature, wide_lines
from candy_bio.imaging.veins.tracking import repeated_line_tracking
from candy_bio.imaging.veins.vein_maps import LARGEST_SCALE, require_length


def _length(chosen: float | None, image: NDArray[Any], percent: float) -> float:
    """A length in pixels: the chosen one, or else this percentage of the root of the image's area."""
    return percent / 100 * np.sqrt(image.size) if chosen is None else chosen


def _blurred(image: NDArray[np.float32], blur: float | None) -> NDArray[np.float32]:
    """The image blurred by a Gaussian of sigma `blur`.

    Methods that compare single pixels need this, or they would follow the sensor's noise.
    """
    if blur == 0:
        return image
    sigma = _length(blur, image, 0.7)
    require_length(blur=sigma)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))


class VeinExtractor(Step):
    """Marks the veins of a region, away from the rim of its skin. Subclasses write `extract`.

    A region with too little vein pattern fails.
    """

    margin: float | None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The vein map of an image whose white is 1, within a mask that has already lost its rim."""
        raise NotImplementedError

    def apply(self, sample: NDArray[Any]) -> NDArray[np.bool_]:
        image = np.asarray(normalise(sample))
        depth = cv2.distanceTransform(mask_of(sample).astype(np.uint8), cv2.DIST_L2, 3)
        margin = _length(self.margin, image, 2)
        require_within(0.0, LARGEST_SCALE, margin=margin)
        veins = self.extract(image, depth > margin)
        if not veins.any():
            raise AcquisitionError("no veins found")
        require_vein_pattern(sample)
        return veins


@dataclass(eq=False, repr=False)
class MaximumCurvature(VeinExtractor):
    """Miura's maximum curvature, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    sigma : float, optional
        The scale of the veins, in pixels. By default 1.3% of the region's size.
    white : float
        The value of the brightest pixel when curvature is taken. Curvature is not linear in it.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.

    Examples
    --------
    >>> import numpy as np
    >>> region = np.random.default_rng(0).uniform(0.98, 1, (64, 64))
    >>> region[:, 19:22] -= 0.5
    >>> bool(MaximumCurvature(sigma=2).apply(region)[32, 20])
    True
    """

    sigma: float | None = None
    white: float = 30.0
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        require_within(0.001, 65535.0, white=self.white)
        return maximum_curvature(image * np.float32(self.white), mask, _length(self.sigma, image, 1.3))


@dataclass(eq=False, repr=False)
class WideLineDetector(VeinExtractor):
    """Huang's wide line detector, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    radius : float, optional
        Of the disc around each pixel, in pixels, rounded up. By default 3.4% of the region's size.
    threshold : float
        How much brighter a neighbour may be and still be alike, in 255ths of the brightest pixel.
    share : float
        A pixel is vein if no more than this share of its disc is alike.
    blur : float, optional
        The sigma of a Gaussian that is applied first, in pixels, or 0. By default 0.7% of the region's size.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """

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
class RepeatedLineTracking(VeinExtractor):
    """Miura's repeated line tracking, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    iterations : int
        How many tracks start from random places.
    profile_width : float, optional
        Of the cross-section in which a valley is sought, in pixels. By default 9% of the region's size.
    seed : int, optional
        The same image and seed give the same map. By default the run's, or 0 outside a run.
    blur : float, optional
        The sigma of a Gaussian that is applied first, in pixels, or 0. By default 0.7% of the region's size.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """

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
class PrincipalCurvature(VeinExtractor):
    """Choi's principal curvature, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    sigma : float, optional
        The scale of the veins, in pixels. By default 1.3% of the region's size.
    threshold : float
        Gradients below this percentage of the steepest are left out.
    level : {"median", "otsu"}
        How the curvature is made binary.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """

    sigma: float | None = None
    threshold: float = 1.0
    level: Literal["median", "otsu"] = "otsu"
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return principal_curvature(image, mask, _length(self.sigma, image, 1.3), self.threshold, self.level)


@dataclass(eq=False, repr=False)
class Gabor(VeinExtractor):
    """A bank of even Gabor filters, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    wavelength : float, optional
        In pixels: twice the width of the vein that answers most. By default 6% of the region's size.
    orientations : int
        How many filters share the half circle.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """

    wavelength: float | None = None
    orientations: int = 8
    margin: float | None = None

    def extract(self, image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return gabor_veins(image, mask, _length(self.wavelength, image, 6), self.orientations)
