"""The steps that describe a presentation for an attack detector."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import Step
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.cues import material_cues
from candy_bio.imaging.descriptors.texture import (
    equalise,
    laplacian_of_gaussian,
    largest_square,
    oriented_gradients,
    uniform_patterns,
)
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.photometric.surface import reconstruct
from candy_bio.imaging.regions.foreground import otsu_mask, require_something_in_view

TEXTURE_WAVELENGTH = 850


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
        return reconstruct(_lit_frames(sample)).histogram(self.bins).ravel().astype(np.float32)


class MaterialCues(Step):
    """From `LitFrames` to a short vector: the values of `imaging.cues.material_cues`, in its order."""

    def apply(self, sample: Any) -> NDArray[np.float64]:
        return np.array(list(material_cues(_lit_frames(sample)).values()))


@dataclass(eq=False, repr=False)
class TexturePatch(Step):
    """A hand's largest square of skin, or a finger's whole picture, equalised and resized."""

    anatomy: Anatomy = "dorsal"
    size: int = 100
    clip_limit: float = 2.0

    def apply(self, sample: Any) -> NDArray[Any]:
        image = np.asarray(normalise(_single_picture(sample)))
        if self.anatomy == "finger":
            require_something_in_view(image)
        else:
            image = image[largest_square(otsu_mask(image))]
        equalised = equalise(image, self.clip_limit).astype(np.float32)
        return cv2.resize(equalised, (self.size, self.size), interpolation=cv2.INTER_AREA)


@dataclass(eq=False, repr=False)
class OrientedGradients(Step):
    """Laplacian of Gaussian, then a tuple of HoG vectors, one for each cell size."""

    sigma: float = 1.4
    cells: tuple[int, ...] = (4, 25, 50)

    def apply(self, sample: NDArray[Any]) -> tuple[NDArray[np.float32], ...]:
        return tuple(oriented_gradients(laplacian_of_gaussian(sample, self.sigma), self.cells))


class UniformPatterns(Step):
    """The 59-bin LBP histogram, alone in a tuple."""

    def apply(self, sample: NDArray[Any]) -> tuple[NDArray[np.float64]]:
        return (uniform_patterns(sample),)


def _lit_frames(sample: Any) -> LitFrames:
    if not isinstance(sample, LitFrames):
        raise InputError(
            f"this detector needs a frame for each light (LitFrames), and got an array of shape "
            f"{np.shape(sample)}; for single images use the pipeline hog-svm or lbp-svm"
        )
    return sample


def _single_picture(sample: Any) -> Any:
    if not isinstance(sample, LitFrames):
        return sample
    if TEXTURE_WAVELENGTH not in sample.bands:
        raise AcquisitionError(f"missing {TEXTURE_WAVELENGTH} nm frame")
    return sample.bands[TEXTURE_WAVELENGTH]
