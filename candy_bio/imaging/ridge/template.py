"""The template that `ridge` makes of a region, and stacks of templates for fast matching."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NotRequired, TypedDict

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.ridge.fields.chance import autocorrelation
from candy_bio.imaging.ridge.fields.field import ZERO, Field, crop_box, log_level, ridge_field
from candy_bio.imaging.ridge.search.peaks import Spectra
from candy_bio.imaging.ridge.search.spectra import spectrum
from candy_bio.imaging.ridge.settings import tuning_for


class RidgeTemplate(TypedDict):
    """What `ridge` keeps of a region. Galleries and template files store it under these keys."""

    veins: Region
    """The picture of `fine`, at half the region's size."""
    fine: Field
    spectrum: Spectra
    """The Fourier coefficients of `fine` that the search uses."""
    lags: NDArray[np.int16]
    """The autocorrelation of `fine`."""
    area: NDArray[np.float64]
    """Of the skin, in cells."""
    trust: NDArray[np.float64]
    """From 0 to 1. Scores are multiplied by it."""
    cropped: NDArray[np.bool_]
    """Whether the region is a rectangle of skin, with no outline."""
    strong: NotRequired[Field]
    """Only for a crop: a second field, of the strongest veins alone."""


def ridge_template(region: NDArray[Any], anatomy: Anatomy, sigma: float) -> RidgeTemplate:
    """Make a region's template. `sigma` is the scale of the veins, in pixels of the region."""
    if not isinstance(sigma, Real) or not 0.5 <= sigma <= 10:
        raise InputError(f"sigma is {sigma!r}; give a number of pixels from 0.5 to 10")
    level = log_level(region)
    mask = np.ascontiguousarray(mask_of(region))
    box = crop_box(mask)
    cropped = box is not None
    tuning = tuning_for(anatomy, cropped)
    fine, trust = ridge_field(level, mask, box, tuning.lines, float(sigma))
    template: RidgeTemplate = {
        "veins": Region(np.maximum(fine[..., 0], ZERO) - ZERO, fine[..., 3] > 127),
        "fine": fine,
        "spectrum": spectrum(fine),
        "lags": autocorrelation(fine),
        "area": np.array(cv2.sumElems(fine)[3] / 255),
        "trust": np.array(trust),
        "cropped": np.array(cropped),
    }
    if tuning.strong_lines:
        template["strong"] = ridge_field(level, mask, box, tuning.strong_lines, float(sigma))[0]
    return template


@dataclass(frozen=True)
class Stack:
    """Many templates, with their small values gathered in arrays. Only the refinement reads their fields."""

    templates: Sequence[RidgeTemplate]
    sizes: frozenset[tuple[int, ...]]
    """The shapes of their fields."""
    spectra: Spectra
    lags: NDArray[np.int16]
    areas: NDArray[np.float64]
    trust: NDArray[np.float64]
    cropped: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.templates)

    def part(self, places: NDArray[np.intp]) -> "Stack":
        """The stack of the templates at these places, which must be in rising order."""
        if len(places) == len(self):
            return self
        arrays: list[Any] = [self.spectra, self.lags, self.areas, self.trust, self.cropped]
        arrays = [array[places] for array in arrays]
        return Stack([self.templates[place] for place in places.tolist()], self.sizes, *arrays)

    def fine_field(self, place: int) -> Field:
        return self.templates[place]["fine"]

    def strong_field(self, place: int) -> Field:
        """A crop's field of strong veins. For a template that has none, its only field."""
        return self.templates[place].get("strong", self.fine_field(place))


def stack_templates(templates: Sequence[Any]) -> Stack:
    """Gather templates in a `Stack`. Raises `InputError` unless `RidgeField` made them, at one size."""
    try:
        sizes = frozenset(template["fine"].shape for template in templates)
        require_one_size(sizes)
        keys = "spectrum", "lags", "area", "trust", "cropped"
        return Stack(templates, sizes, *(np.array([template[key] for template in templates]) for key in keys))
    except (KeyError, IndexError, TypeError) as error:
        raise InputError(
            "RidgeMatcher compares what RidgeField gives; put that step before it, or enrol again"
        ) from error


def require_one_size(sizes: frozenset[tuple[int, ...]]) -> None:
    """Refuse fields of different sizes, since the kernels check no bounds."""
    if len(sizes) > 1:
        both = " and ".join(f"{2 * height}x{2 * width}" for height, width, _ in sorted(sizes)[:2])
        raise InputError(
            f"ridge cannot compare regions of different sizes ({both}); begin with a region step"
        )
