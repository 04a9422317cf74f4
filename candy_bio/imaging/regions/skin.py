"""Find the one piece of skin in a picture: a finger, the back of a hand, or a whole crop."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks
from candy_bio.imaging.regions.foreground import largest_blob, quantiles, require_something_in_view
from candy_bio.imaging.regions.networks import agreement, class_shares
from candy_bio.imaging.regions.views import squeezed

_LEAST_SKIN = 0.02
_ALL_SKIN = 0.95
"""A picture with this share of skin is a crop. The rest is a dark corner, or the rim that its maker left."""
_MOSTLY_SKIN = 0.6
_SURE = 0.03
"""A look that hesitates over less than this share of the skin is hardly changed by a second."""
_LEAST_AGREEMENT = 0.85
_MOST_UNDECIDED = 0.12


def skin_mask(
    image: NDArray[Any], folds: bool = True, networks: Networks = SHIPPED_NETWORKS
) -> NDArray[np.bool_]:
    """The skin of a grey picture. Raises `AcquisitionError` if there is none, or its outline is in doubt.

    Where skin has `folds`, as a hand's does, a faint step in a picture that is mostly skin is no outline.
    """
    require_something_in_view(image)
    upright = image.shape[0] > image.shape[1]
    view = squeezed(cv2.transpose(image) if upright else image)
    first = second = class_shares("skin-finder", view, networks)[1]
    if np.minimum(first, 1 - first).sum() >= _SURE * first.sum():
        # A second look, upside down, is independent enough to show a guess for what it is.
        second = cv2.flip(class_shares("skin-finder", cv2.flip(view, -1), networks)[1], -1)
    shares = (first + second) / 2
    darkest, brightest = quantiles(view[::3, ::3], 0.02, 0.98)
    covered = np.count_nonzero(shares > 0.5) / shares.size
    if covered >= (_MOSTLY_SKIN if folds and darkest > 0.5 * brightest else _ALL_SKIN):
        return np.ones(image.shape, bool)
    if covered < _LEAST_SKIN:
        raise AcquisitionError("no skin found")
    piece = largest_blob(shares > 0.5, opening=1).view(np.uint8)
    around, within = (change(piece, np.ones((3, 3), np.uint8)) for change in (cv2.dilate, cv2.erode))
    cleaned = np.maximum(shares * around, within, dtype=np.float32)
    undecided = np.abs(cleaned - shares)[around == within].sum() / cv2.countNonZero(piece)
    if agreement(first, second) < _LEAST_AGREEMENT or undecided > _MOST_UNDECIDED:
        raise AcquisitionError("the skin's outline is in doubt")
    return cv2.resize(cv2.transpose(cleaned) if upright else cleaned, image.shape[::-1]) > 0.5


def is_crop(image: NDArray[Any], networks: Networks) -> bool:
    """Whether a picture shows only skin."""
    try:
        return bool(skin_mask(image, networks=networks).all())
    except AcquisitionError:
        return False
