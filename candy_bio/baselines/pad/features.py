"""The steps that describe a presentation for an attack detector.

A single-image detector asks the anatomy's region step where the skin is. It does not use that step's canvas,
since resampling would destroy the fine detail that gives an attack away. A picture that the region step
refuses is a non-response, which never passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from candy_bio.baselines.regions import CanvasRegion, default_region
from candy_bio.baselines.steps import RunsNetworks, Step
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.ranges import require_within
from candy_bio.core.samples import LitFrames, Region, mask_of
from candy_bio.imaging.cues import MATERIAL_CUES, material_cues
from candy_bio.imaging.descriptors.codes import code_histogram, independent_filters, local_phase_filters
from candy_bio.imaging.descriptors.statistics import quality_measures, spectral_bandwidths
from candy_bio.imaging.descriptors.texture import (
    block_patterns,
    equalise,
    laplacian_of_gaussian,
    largest_square,
    oriented_gradients,
    structure_and_noise,
    uniform_patterns,
)
from candy_bio.imaging.intensity import normalise, own_brightness
from candy_bio.imaging.photometric.surface import reconstruct
from candy_bio.imaging.regions import canvas
from candy_bio.imaging.regions.foreground import otsu_mask, require_something_in_view
from candy_bio.imaging.texture_cues import TEXTURE_CUES, texture_cues

TEXTURE_WAVELENGTH = 850
"""The frame of a capture that a single-image detector takes, in nm."""
_MARGIN = 12
_LEAST_SQUARE = 15

Vectors = tuple[NDArray[Any], ...]
"""A sample's feature vectors. The baselines' classifiers train one support vector machine for each."""


@dataclass(eq=False, repr=False)
class NormalHistogram(Step):
    """From `LitFrames` to the flattened histogram of the hand region's normals.

    Parameters
    ----------
    bins : int
        Cells along each of the two angles, from -90 to 90 degrees.
    """

    bins: int = 41

    def apply(self, sample: Any) -> NDArray[np.float32]:
        require_within(1, 1000, bins=self.bins)
        return reconstruct(_lit_frames(sample)).histogram(self.bins).ravel().astype(np.float32)


class MaterialCues(Step):
    """From `LitFrames` to a short vector: the values of `imaging.cues.material_cues`, in its order."""

    cue_names = MATERIAL_CUES

    def apply(self, sample: Any) -> NDArray[np.float64]:
        return np.array(list(material_cues(_lit_frames(sample)).values()))


class _FindsSkin(RunsNetworks, Step):
    """A step that finds the skin as the region step of its anatomy does."""

    anatomy: Anatomy

    def networks_used(self) -> tuple[str, ...]:
        region = default_region(self.anatomy)
        return region.networks_used() if isinstance(region, RunsNetworks) else ()

    def _region_step(self) -> CanvasRegion:
        """Make the anatomy's region step, with this step's own networks."""
        region = default_region(self.anatomy)
        if isinstance(region, RunsNetworks):
            region.networks = self.networks
        return region

    def _skin_mask(self, image: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Mark the pixels of the picture that lie in any of the anatomy's regions."""
        skin = np.zeros(image.shape, bool)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for to_canvas, inside in self._region_step().placements(image):
            in_picture = cv2.warpAffine(inside * np.uint8(255), to_canvas[:2], image.shape[::-1], flags=flags)
            skin |= in_picture > 127
        if not skin.any():
            raise AcquisitionError("no skin found")
        return skin


@dataclass(eq=False, repr=False)
class PresentationRegion(_FindsSkin):
    """One `Region` of a fixed size for each presentation, as a network needs it.

    It is the anatomy's own region, and of a whole hand the middle finger. Of a set of frames it takes the one
    at 850 nm.

    Parameters
    ----------
    anatomy : {"hand", "finger", "dorsal", "palm", "crop"}
        What the pictures show.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    own_brightness : bool
        Whether 1 stands for the full scale of the picture's type, and not for the brightest skin.
    """

    anatomy: Anatomy = "dorsal"
    size: int | None = None
    own_brightness: bool = False

    def apply(self, sample: Any) -> Region:
        image = _single_picture(sample)
        placements = self._region_step().placements(image)
        if self.own_brightness:
            image = own_brightness(_single_frame(sample))
        middle = placements[len(placements) // 2]
        return canvas.place(image, middle, self.size, keep_levels=self.own_brightness)


@dataclass(eq=False, repr=False)
class SkinRegion(_FindsSkin):
    """Cuts out all the skin at full resolution, as one `Region` with a margin that shows its outline.

    The fingers of a hand share one mask, so that a presentation gets one score.
    """

    anatomy: Anatomy = "dorsal"

    def apply(self, sample: Any) -> Region:
        image = _single_picture(sample)
        mask = self._skin_mask(image)
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        rows = slice(max(top - _MARGIN, 0), top + height + _MARGIN)
        columns = slice(max(left - _MARGIN, 0), left + width + _MARGIN)
        to_picture = np.array([[1.0, 0, columns.start], [0, 1, rows.start]])
        return Region(image[rows, columns].copy(), mask[rows, columns].copy(), to_picture=to_picture)


@dataclass(eq=False, repr=False)
class SkinSquare(_FindsSkin):
    """Cuts out the middle of the largest square of skin, unscaled and at most `size` pixels wide."""

    anatomy: Anatomy = "dorsal"
    size: int = 160

    def apply(self, sample: Any) -> NDArray[np.float32]:
        require_within(_LEAST_SQUARE, 10_000, size=self.size)
        image = _single_picture(sample)
        square = image[largest_square(self._skin_mask(image))]
        if len(square) < _LEAST_SQUARE:
            raise AcquisitionError(f"the skin is narrower than {_LEAST_SQUARE} pixels")
        start = max(len(square) - self.size, 0) // 2
        middle = slice(start, start + self.size)
        return normalise(square[middle, middle])


@dataclass(eq=False, repr=False)
class TexturePatch(_FindsSkin):
    """The largest square of skin, equalised and resized, as the dorsal-hand paper's detectors take it.

    With `mask="otsu"`, a threshold finds the skin on a dark background. A finger's picture is taken whole.
    """

    anatomy: Anatomy = "dorsal"
    size: int = 100
    clip_limit: float = 2.0
    mask: Literal["network", "otsu"] = "network"

    def networks_used(self) -> tuple[str, ...]:
        return super().networks_used() if self.mask == "network" else ()

    def apply(self, sample: Any) -> NDArray[Any]:
        require_within(1, 10_000, size=self.size)
        require_within(0.0, 1000, clip_limit=self.clip_limit)
        equalised = equalise(self._skin(_single_picture(sample)), self.clip_limit).astype(np.float32)
        return cv2.resize(equalised, (self.size, self.size), interpolation=cv2.INTER_AREA)

    def _skin(self, image: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the part of the picture that is equalised."""
        if self.mask == "network":
            return image[largest_square(self._skin_mask(image))]
        if self.mask != "otsu":
            raise InputError(f"mask is {self.mask!r}; use one of network, otsu")
        if self.anatomy == "finger":
            require_something_in_view(image)
            return image
        return image[largest_square(otsu_mask(image))]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Models that release 0.2 kept have no `mask`, and were trained on Otsu's."""
        super().__setstate__({"mask": "otsu", **state})


class TextureCues(Step):
    """From a `Region` at full resolution to a short vector: the values of `imaging.texture_cues`."""

    cue_names = TEXTURE_CUES

    def apply(self, sample: NDArray[Any]) -> NDArray[np.float64]:
        return np.array(list(texture_cues(np.asarray(sample), mask_of(sample)).values()))


@dataclass(eq=False, repr=False)
class OrientedGradients(Step):
    """Filters with a Laplacian of Gaussian, and gives histograms of oriented gradients for each cell size."""

    sigma: float = 1.4
    cells: tuple[int, ...] = (4, 25, 50)

    def apply(self, sample: NDArray[Any]) -> Vectors:
        require_within(0.0, 1000, sigma=self.sigma)
        return tuple(oriented_gradients(laplacian_of_gaussian(sample, self.sigma), self.cells))


class UniformPatterns(Step):
    """Gives one feature vector: the 59-bin histogram of uniform local binary patterns."""

    def apply(self, sample: NDArray[Any]) -> Vectors:
        return (uniform_patterns(sample),)


class SpectralBandwidths(Step):
    """Gives one feature vector: the bandwidths of the vertical and the horizontal Fourier spectrum."""

    def apply(self, sample: NDArray[Any]) -> Vectors:
        return (spectral_bandwidths(sample),)


@dataclass(eq=False, repr=False)
class LocalPhases(Step):
    """Gives one feature vector: the 256-bin histogram of local phase in windows `side` pixels wide."""

    side: int = 5

    def apply(self, sample: NDArray[Any]) -> Vectors:
        require_within(1, 1000, side=self.side)
        return (code_histogram(sample, local_phase_filters(self.side)),)


@dataclass(eq=False, repr=False)
class BinarisedFeatures(TransformerMixin, BaseEstimator):
    """Gives one feature vector: the histogram of binarised statistical image features (BSIF).

    `fit` learns `bits` filters, each `side` pixels wide.
    """

    side: int = 3
    bits: int = 8
    seed: int | None = None

    def fit(self, X: Sequence[NDArray[Any]], y: Any = None) -> Self:
        require_within(1, 1000, side=self.side, bits=self.bits)
        self.filters_ = independent_filters(X, self.side, self.bits, self.seed or 0)
        return self

    def transform(self, X: Sequence[NDArray[Any]]) -> list[Vectors]:
        check_is_fitted(self)
        return [(code_histogram(sample, self.filters_),) for sample in X]


@dataclass(eq=False, repr=False)
class TotalVariationPatterns(Step):
    """Gives two feature vectors: the local binary patterns of the picture's structure, and of its noise.

    Each joins the histograms of `blocks` x `blocks` parts of the picture.
    """

    weight: float = 0.02
    blocks: int = 3

    def apply(self, sample: NDArray[Any]) -> Vectors:
        require_within(1e-12, 1000, weight=self.weight)
        require_within(1, 1000, blocks=self.blocks)
        return tuple(block_patterns(part, self.blocks) for part in structure_and_noise(sample, self.weight))


class QualityMeasures(Step):
    """Gives one feature vector: measures of image quality that need no reference picture."""

    def apply(self, sample: NDArray[Any]) -> Vectors:
        return (quality_measures(sample),)


def _lit_frames(sample: Any) -> LitFrames:
    """Return the sample if it is a photometric set, and otherwise refuse it."""
    if not isinstance(sample, LitFrames):
        raise InputError(
            f"this detector needs a frame for each light (LitFrames), and got an array of shape "
            f"{np.shape(sample)}; for single images use the pipeline texture or hog-svm"
        )
    return sample


def _single_picture(sample: Any) -> NDArray[np.float32]:
    """Return the one frame that a single-image detector takes, as grey levels from 0 to 1."""
    return np.asarray(normalise(_single_frame(sample)))


def _single_frame(sample: Any) -> Any:
    """Return a single image as it is, or the frame at 850 nm of a set of frames."""
    if not isinstance(sample, LitFrames):
        return sample
    if TEXTURE_WAVELENGTH not in sample.bands:
        raise AcquisitionError(f"missing {TEXTURE_WAVELENGTH} nm frame")
    return sample.bands[TEXTURE_WAVELENGTH]
