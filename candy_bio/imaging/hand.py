"""Find the four fingers of a whole hand, and name them.

The hand finder closes in on the fingers, until they point to the right and nearly fill its view. Its answer
is used only if it gives the same fingers the same names in a mirror, and if they have the shapes of fingers.
"""

import math
from functools import partial, reduce
from statistics import median
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks
from candy_bio.imaging.regions.closing_in import Search, Shares, View, first_success
from candy_bio.imaging.regions.fingers import NOT_FOUND, Fingers
from candy_bio.imaging.regions.foreground import largest_outline, require_something_in_view
from candy_bio.imaging.regions.networks import CELLS, agreement, certainty
from candy_bio.imaging.regions.views import VIEW, WIDER, Matrix, close_view, resizing, similarity, whole_view

BACKGROUND_CLASS, FINGER_CLASSES, PALM_CLASS = 0, slice(1, 5), 5
"""The hand finder's classes. The thumb and the forearm follow the palm."""
_INDEX, _LITTLE = 1, 4

_LABELS = (2 * VIEW[0], 2 * VIEW[1])
"""The rows and columns of `Fingers.labels`."""
_MIDDLE = (np.array(VIEW[::-1]) - 1) / 2
_LEAST_AGREEMENT = 0.7
_LEAST_CERTAINTY = 0.72


def label_fingers(image: NDArray[np.float32]) -> NDArray[Any]:
    """Mark the four fingers of a left or right hand, whichever way it points.

    Parameters
    ----------
    image : (H, W) array of float32
        A grey picture, as `normalise` gives it.

    Returns
    -------
    (H, W) array of uint8
        1 to 4 on the index, middle, ring and little finger; 0 on the background, the thumb and the palm.

    Raises
    ------
    AcquisitionError
        If four whole fingers are not in view, or their names are in doubt.
    """
    fingers = find_fingers(image)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(fingers.labels, fingers.from_image[:2], image.shape[::-1], flags=flags)


def find_fingers(image: NDArray[np.float32], networks: Networks = SHIPPED_NETWORKS) -> Fingers:
    """The four fingers, each from its own base to its tip.

    There are up to three attempts. The second starts from another angle, and the third does not close in as
    far, which keeps a little finger that stands far out in view.
    """
    require_something_in_view(image)
    search = Search(image, "hand-finder", networks)
    whole = search.view(whole_view(image.shape))

    def attempt(start: View, zoom: float = 1) -> Fingers:
        return _outlined(confirmed_fingers(search, start, zoom))

    return first_success(
        [lambda: attempt(whole), lambda: attempt(turned_view(search)), lambda: attempt(whole, WIDER)]
    )


def turned_view(search: Search) -> View:
    """The whole picture at an odd angle, as a second start that owes nothing to the first."""
    return search.view(similarity(VIEW, _MIDDLE, 0.9, 2.6) @ whole_view(search.shape))


def confirmed_fingers(search: Search, start: View, zoom: float = 1) -> View:
    """A close view of the fingers, whose shares are the mean of its own and those of its mirror image.

    Raises `AcquisitionError` unless both name the same four fingers. The mean also steadies their outlines,
    which Miura matching needs.
    """
    view = search.close_in(start, partial(_step_closer, zoom=zoom))
    direct, mirrored = _one_name_each(view.shares), _one_name_each(search.mirrored(view, axes=(0,)))
    mean = (direct + mirrored) / 2
    for finger in range(_INDEX, _LITTLE + 1):
        if np.count_nonzero(mean[finger] > 0.5) < 10:
            raise AcquisitionError(NOT_FOUND)
        agreed = agreement(direct[finger], mirrored[finger]) >= _LEAST_AGREEMENT
        if not agreed or certainty(mean[finger]) < _LEAST_CERTAINTY:
            raise AcquisitionError("the fingers' names or outlines are in doubt")
    return view._replace(shares=mean)


def _step_closer(shares: Shares, zoom: float) -> Matrix:
    """The matrix from a view to a close one of its fingers. With no fingers, it closes in on any skin."""

    def mask_in_view(plane: NDArray[Any]) -> NDArray[np.bool_]:
        return cv2.resize(plane, VIEW[::-1]) > 0.4

    step = close_view(mask_in_view(shares[FINGER_CLASSES].sum(axis=0)), mask_in_view(shares[PALM_CLASS]))
    if step is not None:
        return similarity(VIEW, _MIDDLE, zoom) @ step
    left, top, width, height = cv2.boundingRect(mask_in_view(1 - shares[BACKGROUND_CLASS]).view(np.uint8))
    if max(width, height) < 8:
        raise AcquisitionError("no hand found")
    return similarity(VIEW, (left + width / 2, top + height / 2), 0.8 * VIEW[0] / max(width, height))


def _one_name_each(shares: Shares) -> Shares:
    """The shares of a close view, with one outer finger wholly named index and the other wholly little.

    Either outer finger alone can look like the other, so the evidence of both is pooled. If that is not
    clear either, the shares are left as they are.
    """
    _, index, middle, ring, little, *_ = shares
    inner_by_row = (middle + ring).sum(axis=1)
    divide = math.ceil(inner_by_row @ np.arange(len(inner_by_row)) / (inner_by_row.sum() + 1e-6))
    outer = index + little
    index_is_above = (index[:divide].sum() + little[divide:].sum()) / (outer.sum() + 1e-6)
    if max(index_is_above, 1 - index_is_above) < _LEAST_CERTAINTY:
        return shares

    upper, lower = (_INDEX, _LITTLE) if index_is_above > 0.5 else (_LITTLE, _INDEX)
    named = shares.copy()
    named[upper] = named[lower] = outer
    named[upper, divide:] = named[lower, :divide] = 0
    return named


def _outlined(view: View) -> Fingers:
    """Turn a close view's shares into one solid piece for each finger, at four times their resolution."""
    shares = view.shares[FINGER_CLASSES]
    planes = [cv2.resize(plane, _LABELS[::-1]) for plane in shares]
    highest = reduce(cv2.max, planes)
    is_finger = cv2.resize(shares.sum(axis=0), _LABELS[::-1]) > 0.5

    labels, boxes = np.zeros(_LABELS, np.uint8), []
    for number, plane in enumerate(planes, 1):
        own = (plane == highest) & is_finger
        if np.count_nonzero(own) < 100:
            raise AcquisitionError(NOT_FOUND)
        left, top, width, height = cv2.boundingRect(own.view(np.uint8))
        box = np.s_[top : top + height, left : left + width]
        cv2.fillPoly(labels, [largest_outline(own[box], opening=0)], number, offset=(left, top))
        boxes.append(box)
    _require_finger_shapes(labels, boxes)
    return Fingers(labels, resizing(CELLS, _LABELS) @ view.to_cells)


def _require_finger_shapes(labels: NDArray[np.uint8], boxes: list[tuple[slice, slice]]) -> None:
    """Refuse a fist, fingers that the frame cuts short, and one finger under two names."""
    widths, lengths, rows = [], [], []
    for number, box in enumerate(boxes, 1):
        moments = cv2.moments((labels[box] == number).view(np.uint8))
        area = moments["m00"]
        if not area:
            raise AcquisitionError(NOT_FOUND)
        # These are the sides of the rectangle that has the same second moments as the finger.
        spread = moments["mu20"] + moments["mu02"]
        stretch = math.hypot(moments["mu20"] - moments["mu02"], 2 * moments["mu11"])
        widths.append(math.sqrt(6 * max(spread - stretch, 0) / area))
        lengths.append(math.sqrt(6 * (spread + stretch) / area))
        rows.append(box[0].start + moments["m01"] / area)

    usual_width = median(widths)
    stubby = min(lengths) < 1.2 * usual_width or median(lengths) < 2 * usual_width
    uneven = min(widths) < 0.5 * usual_width or max(widths) > 1.6 * usual_width
    out_of_order = sorted(rows) not in (rows, rows[::-1])
    if stubby or uneven or out_of_order:
        raise AcquisitionError(NOT_FOUND)
