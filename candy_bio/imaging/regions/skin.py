"""Find the one piece of skin in a picture: a finger, the back of a hand, or a whole crop.

The skin finder is first shown the whole picture. If the skin is tiny there, or its outline is in doubt, the
finder closes in on it. If that fails too, it closes in on the picture's brightest part, since clutter can
hide a small hand from it. The finder alone decides what is skin there.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks
from candy_bio.imaging.regions.closing_in import Search, Shares, first_success
from candy_bio.imaging.regions.foreground import largest_blob, quantiles, require_something_in_view
from candy_bio.imaging.regions.networks import CELLS, TO_CELLS, agreement, class_shares
from candy_bio.imaging.regions.views import Matrix, resizing, skin_view, squeezed

_SKIN_CLASS = 1
_ALL_SKIN = 0.95
"""A picture with this share of skin is a crop. The rest is a dark corner, or the rim that its maker left."""
_MOSTLY_SKIN = 0.6
_LEAST_SKIN = 0.02
"""Skin that covers less of a view than this cannot be outlined in that view."""
_FEWEST_CELLS = 12
"""Fewer cells of skin than this are not worth closing in on."""
_LITTLE_HESITATION = 0.03
"""An answer that hesitates over less than this share of the skin is hardly changed by a second one."""
_LEAST_AGREEMENT = 0.85
_MOST_UNDECIDED = 0.12
_NO_SKIN = "no skin found"


def skin_mask(
    image: NDArray[Any], folds: bool = True, networks: Networks = SHIPPED_NETWORKS
) -> NDArray[np.bool_]:
    """The skin of a grey picture. Raises `AcquisitionError` if there is none, or its outline is in doubt.

    Where skin has `folds`, as a hand's does, a faint step in a picture that is mostly skin is no outline.
    """
    require_something_in_view(image)
    first, second = _in_whole_picture(image, networks)
    skin = (first + second) / 2
    if _is_all_skin(image, skin, folds):
        return np.ones(image.shape, bool)
    return first_success(
        [
            lambda: cv2.resize(_one_piece(first, second), image.shape[::-1]) > 0.5,
            lambda: _from_close_view(image, skin, networks),
            lambda: _from_close_view(image, _bright_parts(image), networks),
        ]
    )


def is_crop(image: NDArray[Any], networks: Networks, strict: bool = False) -> bool:
    """Whether a picture shows only skin. Unless `strict`, a faint step in it is taken for a fold."""
    try:
        require_something_in_view(image)
    except AcquisitionError:
        return False
    first, second = _in_whole_picture(image, networks)
    return _is_all_skin(image, (first + second) / 2, folds=not strict)


def _in_whole_picture(image: NDArray[Any], networks: Networks) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two answers for the share of skin in each part of the picture.

    The second is for the picture upside down, which is independent enough to expose a guess. If the first
    hardly hesitates, it is given twice.
    """
    upright = image.shape[0] > image.shape[1]
    view = squeezed(cv2.transpose(image) if upright else image)
    first = second = class_shares("skin-finder", view, networks)[_SKIN_CLASS]
    if np.minimum(first, 1 - first).sum() >= _LITTLE_HESITATION * first.sum():
        second = cv2.flip(class_shares("skin-finder", cv2.flip(view, -1), networks)[_SKIN_CLASS], -1)
    return (cv2.transpose(first), cv2.transpose(second)) if upright else (first, second)


def _is_all_skin(image: NDArray[Any], skin: NDArray[Any], folds: bool) -> bool:
    """Whether the finder's answer for the whole picture makes it a ready-made crop."""
    covered = np.count_nonzero(skin > 0.5) / skin.size
    if not (folds and _MOSTLY_SKIN <= covered < _ALL_SKIN):
        return bool(covered >= _ALL_SKIN)
    darkest, brightest = quantiles(squeezed(image)[::3, ::3], 0.02, 0.98)
    return bool(darkest > 0.5 * brightest)


def _bright_parts(image: NDArray[Any]) -> NDArray[Any]:
    """A map that runs from 0 at the picture's median brightness to 1 at its white."""
    view = squeezed(image)
    usual, white = quantiles(view[::3, ::3], 0.5, 0.98)
    return (view - usual) / (white - usual + np.float32(1e-4))


def _from_close_view(image: NDArray[Any], skin: NDArray[Any], networks: Networks) -> NDArray[np.bool_]:
    """The picture's mask, from closing in on where a map of the whole picture suggests `skin`."""
    search = Search(image, "skin-finder", networks)
    # The whole picture was squeezed into its view, but closer views keep its proportions.
    zoom = CELLS[1] / max(image.shape)
    shape = max(round(zoom * image.shape[0]), 1), max(round(zoom * image.shape[1]), 1)
    start = _view_of_largest(cv2.resize(skin, shape[::-1])) @ resizing(image.shape, shape)
    view = search.close_in(search.view(start), _step_closer)

    upside_down = search.mirrored(view, axes=(0, 1))
    piece = _one_piece(view.shares[_SKIN_CLASS], upside_down[_SKIN_CLASS])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(piece, view.to_cells[:2], image.shape[::-1], flags=flags) > 0.5


def _step_closer(shares: Shares) -> Matrix:
    """The matrix from a view to one that its skin nearly fills."""
    return _view_of_largest(shares[_SKIN_CLASS]) @ TO_CELLS


def _view_of_largest(skin: NDArray[Any]) -> Matrix:
    """The matrix from a map of skin to a close view of its largest piece."""
    return skin_view(_largest_piece(skin, _FEWEST_CELLS))


def _largest_piece(skin: NDArray[Any], fewest_cells: float) -> NDArray[np.bool_]:
    """The largest piece in a map of skin, without holes. Raises `AcquisitionError` if there is too little."""
    if np.count_nonzero(skin > 0.5) < fewest_cells:
        raise AcquisitionError(_NO_SKIN)
    try:
        return largest_blob(skin > 0.5, opening=1)
    except AcquisitionError:
        raise AcquisitionError(_NO_SKIN) from None


def _one_piece(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float32]:
    """The mean of two answers, cleaned to one piece with no holes and a soft outline.

    Raises `AcquisitionError` if the answers disagree, or if cleaning has to change too much.
    """
    skin = (first + second) / 2
    piece = _largest_piece(skin, _LEAST_SKIN * skin.size).view(np.uint8)
    neighbours = np.ones((3, 3), np.uint8)
    around, within = cv2.dilate(piece, neighbours), cv2.erode(piece, neighbours)
    cleaned = np.maximum(skin * around, within, dtype=np.float32)

    off_the_outline = around == within
    undecided = np.abs(cleaned - skin)[off_the_outline].sum() / cv2.countNonZero(piece)
    if agreement(first, second) < _LEAST_AGREEMENT or undecided > _MOST_UNDECIDED:
        raise AcquisitionError("the skin's outline is in doubt")
    return cleaned
