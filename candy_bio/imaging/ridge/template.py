"""What `ridge` keeps of a region."""

from numbers import Real
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.ridge.chance import autocorrelation
from candy_bio.imaging.ridge.field import ZERO, Field, crop_box, ridge_fields
from candy_bio.imaging.ridge.settings import tuning_for


class RidgeTemplate(TypedDict):
    veins: Region
    """The picture of `fine`, at half the region's size."""
    fine: Field
    coarse: Field
    lags: NDArray[np.int16]
    """The autocorrelation of `fine`."""
    area: NDArray[np.float64]
    trust: NDArray[np.float64]
    cropped: NDArray[np.bool_]
    strong: NotRequired[Field]
    """Of a crop: the plainest veins alone."""


def ridge_template(region: NDArray[Any], anatomy: Anatomy, sigma: float) -> RidgeTemplate:
    if not isinstance(sigma, Real) or not 0.5 <= sigma <= 10:
        raise InputError(f"sigma is {sigma!r}; give a number of pixels from 0.5 to 10")
    image, mask = np.maximum(np.asarray(normalise(region)), 0), np.ascontiguousarray(mask_of(region))
    cropped = crop_box(mask) is not None
    tuning = tuning_for(anatomy, cropped)
    fine, coarse, trust = ridge_fields(image, mask, tuning.lines, float(sigma))
    template: RidgeTemplate = {
        "veins": Region(np.maximum(fine[..., 0], ZERO) - ZERO, fine[..., 3] > 127),
        "fine": fine,
        "coarse": coarse,
        "lags": autocorrelation(fine),
        "area": np.array(fine[..., 3].sum() / 255),
        "trust": np.array(trust),
        "cropped": np.array(cropped),
    }
    if tuning.strong_lines:
        template["strong"] = ridge_fields(image, mask, tuning.strong_lines, float(sigma))[0]
    return template
