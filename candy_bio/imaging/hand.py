"""Find the four fingers of a whole hand, and name them."""

import math
from functools import reduce
from statistics import median
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks
from candy_bio.imaging.regions.fingers import Fingers
from candy_bio.imaging.regions.foreground import largest_outline, require_something_in_view
from candy_bio.imaging.regions.networks import CELLS, TO_CELLS, agreement, class_shares
from candy_bio.imaging.regions.views import (
    VIEW,
    Matrix,
    close_view,
    halved,
    resizing,
    similarity,
    warp,
    whole_view,
)

FINGER_CLASSES, PALM_CLASS = slice(1, 5), 5
"""The network's classes, between the background and the thumb and forearm."""
_LABELS = (2 * VIEW[0], 2 * VIEW[1])
_MOST_LOOKS = 4
_CORNERS = np.array([[0, VIEW[1]] * 2, [0, 0, VIEW[0], VIEW[0]], [1] * 4])
_STEADY = 10
"""A view is close enough when the next would move its corners by fewer pixels than this."""
_LEAST_AGREEMENT = 0.7
_LEAST_CERTAINTY = 0.72
_NOT_FOUND = "four fingers not found"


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
    """The four fingers, each from its own base to its tip."""
    shares, from_image = look_at_hand(image, networks)
    planes = [cv2.resize(plane, _LABELS[::-1]) for plane in shares[FINGER_CLASSES]]
    any_finger = cv2.resize(shares[FINGER_CLASSES].sum(axis=0), _LABELS[::-1]) > 0.5
    labels, best, boxes = np.zeros(_LABELS, np.uint8), reduce(cv2.max, planes), []
    for number, plane in enumerate(planes, 1):
        own = (plane == best) & any_finger
        if np.count_nonzero(own) < 100:
            raise AcquisitionError(_NOT_FOUND)
        left, top, width, height = cv2.boundingRect(own.view(np.uint8))
        boxes.append(box := np.s_[top : top + height, left : left + width])
        cv2.fillPoly(labels, [largest_outline(own[box], opening=0)], number, offset=(left, top))
    _require_finger_shapes(labels, boxes)
    return Fingers(labels, resizing(CELLS, _LABELS) @ from_image)


def look_at_hand(image: NDArray[np.float32], networks: Networks) -> tuple[NDArray[np.float32], Matrix]:
    """The network's shares for a close view of the fingers, and the matrix from the image to their cells.

    A look at the whole picture finds the hand, and closer ones straighten it. A last one, in a mirror,
    must name the same fingers, or another angle is tried. It also steadies their outlines, which Miura needs.
    """
    require_something_in_view(image)
    small, to_small = halved(image, 2**19)
    middle = (np.array(VIEW[::-1]) - 1) / 2
    starts = (similarity(VIEW, middle, *turn) @ whole_view(small.shape) for turn in ((1, 0), (0.9, 2.6)))
    try:
        shares, to_cells = _look_closely(small, next(starts), networks)
    except AcquisitionError:
        shares, to_cells = _look_closely(small, next(starts), networks)
    return shares, to_cells @ to_small


def _look_closely(
    image: NDArray[np.float32], start: Matrix, networks: Networks
) -> tuple[NDArray[np.float32], Matrix]:
    to_view = start
    for look in range(_MOST_LOOKS):
        view = warp(image, to_view, VIEW, cv2.BORDER_CONSTANT)
        first = class_shares("hand-finder", view, networks)
        step = _step_closer(first)
        if look == _MOST_LOOKS - 1 or (look and np.abs((step - np.eye(3)) @ _CORNERS).max() < _STEADY):
            break
        to_view = step @ to_view
    second = class_shares("hand-finder", view[::-1], networks)[:, ::-1]
    first, second = _one_name_each(first), _one_name_each(second)
    shares = (first + second) / 2
    for finger, *looks in zip(
        shares[FINGER_CLASSES], first[FINGER_CLASSES], second[FINGER_CLASSES], strict=True
    ):
        if np.count_nonzero(finger > 0.5) < 10:
            raise AcquisitionError(_NOT_FOUND)
        certainty = np.square(finger).sum() / finger.sum()
        if agreement(*looks) < _LEAST_AGREEMENT or certainty < _LEAST_CERTAINTY:
            raise AcquisitionError("the fingers' names or outlines are in doubt")
    return shares, TO_CELLS @ to_view


def _one_name_each(shares: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give each outer finger the name that most of both support. Either alone can look like the other."""
    _, index, middle, ring, little, *_ = shares
    inner, outer = (middle + ring).sum(axis=1), index + little
    above = math.ceil(inner @ np.arange(len(inner)) / (inner.sum() + 1e-6))
    support = (index[:above].sum() + little[above:].sum()) / (outer.sum() + 1e-6)
    if max(support, 1 - support) < _LEAST_CERTAINTY:
        return shares
    named, (upper, lower) = shares.copy(), (1, 4) if support > 0.5 else (4, 1)
    named[upper], named[lower] = outer, outer
    named[upper, above:] = named[lower, :above] = 0
    return named


def _step_closer(shares: NDArray[np.float32]) -> Matrix:
    """From a view to a close one of its fingers, or else to one that the rest of the hand fills."""

    def in_view(plane: NDArray[Any]) -> NDArray[np.bool_]:
        return cv2.resize(plane, VIEW[::-1]) > 0.4

    step = close_view(in_view(shares[FINGER_CLASSES].sum(axis=0)), in_view(shares[PALM_CLASS]))
    if step is not None:
        return step
    left, top, *size = cv2.boundingRect(in_view(1 - shares[0]).view(np.uint8))
    if max(size) < 8:
        raise AcquisitionError("no hand found")
    return similarity(VIEW, np.add((left, top), np.divide(size, 2)), 0.8 * VIEW[0] / max(size))


def _require_finger_shapes(labels: NDArray[np.uint8], boxes: list[tuple[slice, slice]]) -> None:
    """Refuse a fist, fingers that the frame cuts short, and one finger under two names."""
    widths, lengths, rows = [], [], []
    for number, box in enumerate(boxes, 1):
        m = cv2.moments((labels[box] == number).view(np.uint8))
        if not m["m00"]:
            raise AcquisitionError(_NOT_FOUND)
        spread, stretch = m["mu20"] + m["mu02"], math.hypot(m["mu20"] - m["mu02"], 2 * m["mu11"])
        widths.append(math.sqrt(6 * max(spread - stretch, 0) / m["m00"]))  # of a rectangle with these moments
        lengths.append(math.sqrt(6 * (spread + stretch) / m["m00"]))
        rows.append(box[0].start + m["m01"] / m["m00"])
    typical = median(widths)
    stubby = min(lengths) < 1.2 * typical or median(lengths) < 2 * typical
    uneven = min(widths) < 0.5 * typical or max(widths) > 1.6 * typical
    if stubby or uneven or sorted(rows) not in (rows, rows[::-1]):
        raise AcquisitionError(_NOT_FOUND)
