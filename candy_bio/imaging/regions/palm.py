"""A square of the palm, below the line where the fingers join it.

That line is found in one of two ways. If four whole fingers are in view, the hand finder closes in on them
and gives each finger's base. A palm sensor often leaves the fingers dim or cuts them off, and then the finder
closes in on the palm itself. Both ways lead to the same square.

Points and directions are complex numbers here: x + iy, with y downwards.
"""

import cmath
import math
from functools import cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.hand import (
    BACKGROUND_CLASS,
    FINGER_CLASSES,
    PALM_CLASS,
    confirmed_fingers,
    turned_view,
)
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks
from candy_bio.imaging.regions.canvas import CROP_SIZE, DORSAL_CANVAS, Placement, fit_crop, warp_mask
from candy_bio.imaging.regions.closing_in import Search, Shares, View, first_success
from candy_bio.imaging.regions.foreground import require_something_in_view
from candy_bio.imaging.regions.networks import TO_CELLS, agreement, certainty
from candy_bio.imaging.regions.skin import is_crop
from candy_bio.imaging.regions.views import PALM_SIZE, VIEW, Matrix, similarity, whole_view

# A palm's size is the root of its area, which spreading the fingers does not change. These are shares of it.
_SIDE = 0.68
"""The side of the square."""
_GAP = 0.1
"""The distance between the fingers' bases and the square."""
_ASIDE = 0.04
"""How far the square is moved away from the thumb."""

_USUAL_SIZES = (1.15, 1.9)
"""A palm's size is kept between these multiples of the span of its fingers' bases."""
_POSSIBLE_SIZES = (1.0, 2.0)
"""Beyond these multiples, some fingers are missing or something else was taken for one."""
_SPAN_IN_VIEW = 28
"""The span of the bases, in pixels, in the view that follows a close view of four fingers."""
_SPAN_PER_DEVIATION = 2.6
"""The span of four evenly spaced bases, over the standard deviation of the line that they cover."""

_LEAST_IN_VIEW = 0.75
"""This share of the square must be skin within the picture."""
_LEAST_AGREEMENT = 0.8
_LEAST_CERTAINTY = 0.85
_MOST_SHIFT = 0.15
"""How far the bases may move in a mirror image, as a share of their span."""
_MOST_SLANT = math.radians(35)
"""How far the line of the bases may be from square to the palm's length."""
_LEAST_CONTACT = 0.07
"""Each finger must have this share of the line of bases. One that is rolled up over the palm has less."""
_MOST_PALM_IN_CROP = 0.3
"""The hand finder takes a crop for background, and seldom gives more of its view than this to a palm."""
_FEW_CELLS = 10
_NO_PALM = "the palm is not in view"
_NO_BASES = "the bases of the fingers are not in view"


class Bases(NamedTuple):
    """The line where the fingers join the palm, in the cells of a view."""

    middle: complex
    span: complex
    """From one outer finger's base to the other's. A quarter turn clockwise makes it point to the wrist."""
    to_little: complex
    """The direction of the little finger's end of the line. It is shorter than 1 if that is in doubt."""


def square_palm(image: NDArray[np.float32], networks: Networks = SHIPPED_NETWORKS) -> Placement:
    """Place a palm's square on the canvas, with the fingers above it.

    A ready-made crop is placed whole. The skin finder must then see skin throughout, and the hand finder must
    not see a palm with an outline.
    """
    require_something_in_view(image)
    search = Search(image, "hand-finder", networks)
    whole = search.view(whole_view(image.shape))
    palm = whole.shares[PALM_CLASS]
    sees_palm = palm.mean() >= _MOST_PALM_IN_CROP or certainty(palm) >= _LEAST_CERTAINTY
    if not sees_palm and is_crop(image, networks, strict=True):
        return fit_crop(image.shape)

    turned = cache(partial(turned_view, search))
    return first_success(
        [
            lambda: _from_fingers(search, whole),
            lambda: _from_palm(search, whole),
            lambda: _from_fingers(search, turned()),
            lambda: _from_palm(search, turned()),
        ]
    )


def _from_fingers(search: Search, start: View) -> Placement:
    """Place the square by the bases of four fingers that can be told apart."""
    close = confirmed_fingers(search, start)
    points = np.array(
        [_centre(_contact(finger, close.shares) ** 2) for finger in close.shares[FINGER_CLASSES]]
    )
    to_little = points[3] - points[0]
    span = to_little * np.sign(to_little.imag)  # the fingers point to the right

    # The close view ends just behind the fingers, so another must show the whole palm.
    centre = points.mean() - 0.4 * abs(span)
    wider = similarity(VIEW, (centre.real, centre.imag), _SPAN_IN_VIEW / abs(span))
    view = search.view(wider @ close.to_cells)
    step = TO_CELLS @ wider
    zoom, shift = step[0, 0], complex(*step[:2, 2])
    return _placed(search, view, Bases(zoom * points.mean() + shift, zoom * span, to_little / abs(to_little)))


def _from_palm(search: Search, start: View) -> Placement:
    """Place the square by a view of the palm, in which only stubs of the fingers need be seen."""
    view = search.close_in(start, _step_closer)
    mirrored = search.mirrored(view, axes=(1,))  # the wrist and the fingers change places
    mean = (view.shares + mirrored) / 2
    first, second, bases = _bases(view.shares), _bases(mirrored), _bases(mean)

    palm = mean[PALM_CLASS]
    least, most = np.multiply(_POSSIBLE_SIZES, abs(bases.span))
    slant = cmath.phase((_centre(palm) - bases.middle) / (1j * bases.span))
    if not least < np.sqrt(palm.sum()) < most or abs(slant) > _MOST_SLANT:
        raise AcquisitionError(_NO_BASES)
    if min(_least_contact(view.shares), _least_contact(mirrored)) < _LEAST_CONTACT:
        raise AcquisitionError(_NO_BASES)
    if (
        agreement(view.shares[PALM_CLASS], mirrored[PALM_CLASS]) < _LEAST_AGREEMENT
        or certainty(palm) < _LEAST_CERTAINTY
        or abs(first.middle - second.middle) > _MOST_SHIFT * abs(bases.span)
    ):
        raise AcquisitionError("the palm's outline is in doubt")
    return _placed(search, view._replace(shares=mean), bases)


def _step_closer(shares: Shares) -> Matrix:
    """The matrix from a view to one with the palm in its middle, and any fingers pointing to the right."""
    palm = shares[PALM_CLASS]
    if palm.sum() < _FEW_CELLS:
        raise AcquisitionError(_NO_PALM)
    centre, contact = _centre(palm), _contact(_fingers(shares), shares) ** 2
    heading = cmath.phase(_centre(contact) - centre) if contact.sum() > 0.05 else 0
    return similarity(VIEW, (centre.real, centre.imag), PALM_SIZE / np.sqrt(palm.sum()), heading) @ TO_CELLS


def _bases(shares: Shares) -> Bases:
    """The straight line that best fits the cells where any finger touches the palm."""
    contact = _contact(_fingers(shares), shares)
    moments = cv2.moments(np.minimum(contact, 0.15) ** 2)  # a short stub counts as much as a long finger
    if moments["m00"] < 0.05:
        raise AcquisitionError(_NO_BASES)
    middle = complex(moments["m10"], moments["m01"]) / moments["m00"]
    # Its root points along the line, and is as long as the line's standard deviation.
    elongation = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"]) / moments["m00"]
    span = _SPAN_PER_DEVIATION * cmath.sqrt(elongation)
    if abs(span) < 1:
        raise AcquisitionError(_NO_BASES)
    if ((_centre(shares[PALM_CLASS]) - middle) / span).imag < 0:
        span = -span

    index, _, _, little = shares[FINGER_CLASSES]
    rows, columns = np.indices(index.shape)
    side = np.sign((columns - middle.real) * span.real + (rows - middle.imag) * span.imag)
    little_is_ahead = ((little - index) * side).sum() / ((little + index).sum() + 1e-6)
    return Bases(middle, span, little_is_ahead * span / abs(span))


def _least_contact(shares: Shares) -> float:
    """The share of the line of bases that belongs to the finger with the least of it."""
    contacts = [_contact(finger, shares).sum() for finger in shares[FINGER_CLASSES]]
    return float(min(contacts) / sum(contacts))


def _placed(search: Search, view: View, bases: Bases) -> Placement:
    """The square below these bases. Raises `AcquisitionError` if too little of it is skin."""
    palm = view.shares[PALM_CLASS]
    size = np.clip(np.sqrt(palm.sum()), *np.multiply(_USUAL_SIZES, abs(bases.span)))
    # The way to the wrist lies between the way to the palm's centre and the normal of the line of bases.
    down = _unit(_unit(_centre(palm) - bases.middle) + _unit(1j * bases.span))
    centre = bases.middle + size * ((_GAP + _SIDE / 2) * down + _ASIDE * bases.to_little)
    scale = CROP_SIZE / (_SIDE * size)
    from_cells = similarity(DORSAL_CANVAS, (centre.real, centre.imag), scale, cmath.phase(-1j * down))
    to_canvas = from_cells @ view.to_cells

    square = np.pad(np.ones((CROP_SIZE, CROP_SIZE), bool), (DORSAL_CANVAS[0] - CROP_SIZE) // 2)
    skin = cv2.warpAffine(1 - view.shares[BACKGROUND_CLASS], from_cells[:2], DORSAL_CANVAS[::-1]) > 0.5
    inside = square & skin & warp_mask(np.ones(search.shape, bool), to_canvas, DORSAL_CANVAS)
    if inside.sum() < _LEAST_IN_VIEW * square.sum():
        raise AcquisitionError(_NO_PALM)
    return to_canvas, inside


def _fingers(shares: Shares) -> NDArray[Any]:
    """The share of each cell that any of the four fingers has."""
    return shares[FINGER_CLASSES].sum(axis=0)


def _contact(finger: NDArray[Any], shares: Shares) -> NDArray[Any]:
    """A map that is about 0.25 where a finger meets the palm, and 0 a few cells away."""
    return cv2.GaussianBlur(finger, (0, 0), 1) * cv2.GaussianBlur(shares[PALM_CLASS], (0, 0), 1)


def _centre(weights: NDArray[Any]) -> complex:
    """The centre of mass of a map. Raises `AcquisitionError` if the map is all but empty."""
    moments = cv2.moments(weights)
    if moments["m00"] < 0.05:
        raise AcquisitionError(_NO_PALM)
    return complex(moments["m10"], moments["m01"]) / moments["m00"]


def _unit(vector: complex) -> complex:
    return cmath.rect(1, cmath.phase(vector))
