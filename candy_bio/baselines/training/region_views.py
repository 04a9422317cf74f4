"""From a labelled picture to one input and target of a region finder, varied anew each time.

The views are those that the finders take when they close in on a picture, but each is a little off, as it is
when it follows from an earlier guess.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from candy_bio.baselines.training.region_examples import CLASSES, LabelledPicture
from candy_bio.imaging.hand import PALM_CLASS
from candy_bio.imaging.regions import views
from candy_bio.imaging.regions.views import VIEW, Matrix, similarity
from candy_bio.simulation.optics.surfaces import mottle
from candy_bio.simulation.varied.draws import log_uniform, sometimes

InputAndTarget = tuple[NDArray[Any], NDArray[Any]]
"""The `channels` of a view, and the share of each of its cells that each class covers."""

_MIDDLE = np.divide(VIEW[::-1], 2)
_MIRROR = np.array([[1, 0, 0], [0, -1, VIEW[0] - 1], [0, 0, 1]])
_LEAST_PIXELS = 200
"""A palm or a piece of skin with fewer pixels than this gets no close view."""


def skin_input_and_target(example: LabelledPicture, rng: Generator) -> InputAndTarget:
    """A whole picture or a part of it, or a close view of skin that is small in its picture."""
    skin_share = example.classes.mean()
    if skin_share < 0.3 and rng.random() < (0.5 if skin_share else 0.15):
        return _input_and_target(example, _close_skin_view(example.classes, rng), "skin-finder", rng)

    picture, classes = _part_of(example, rng) if rng.random() < 0.35 else example
    rows_of_skin = np.flatnonzero(classes.mean(axis=1) > 0.97)
    if rng.random() < 0.06 and rows_of_skin.size > 20:  # a ready-made crop of a finger
        rows = slice(rows_of_skin[0], rows_of_skin[-1])
        picture, classes = picture[rows], classes[rows]
    if rng.random() < (0.2 if classes.all() else 0.02):
        picture = cv2.equalizeHist(np.ascontiguousarray(picture))
    if rng.random() < 0.12:
        picture, classes = _turned(LabelledPicture(picture, classes), rng)
    if picture.shape[0] > picture.shape[1] * rng.uniform(0.9, 1.1):
        picture, classes = picture.T, classes.T
    flip = np.s_[:: rng.choice((-1, 1)), :: rng.choice((-1, 1))]
    view, skin = (views.squeezed(plane[flip].astype(np.float32)) for plane in (picture, classes))
    return views.channels(_retouched(view / 255, rng)), _in_cells(np.dstack([1 - skin, skin]))


def hand_input_and_target(example: LabelledPicture, rng: Generator) -> InputAndTarget:
    """A close view of the fingers, a view of the palm, or a whole picture at any angle."""
    wanted = rng.choice(["fingers", "palm", "whole"], p=(0.45, 0.23, 0.32))
    if rng.random() < {"fingers": 0.04, "palm": 0.65, "whole": 0.3}[wanted]:
        example = _cut_to_palm(example, rng)
    elif rng.random() < 0.12:
        example = _part_of(example, rng)

    to_view = None
    if wanted == "fingers":
        to_view = _fingers_view(example.classes, rng)
    elif wanted == "palm":
        to_view = _palm_view(example.classes, rng)
    if to_view is None:
        angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.5 else np.pi * rng.integers(2)
        zoomed = similarity(VIEW, _MIDDLE, log_uniform(rng, 0.6, 1.3), angle)
        to_view = zoomed @ views.whole_view(example.picture.shape)
    return _input_and_target(example, to_view, "hand-finder", rng)


def _input_and_target(
    example: LabelledPicture, to_view: Matrix, finder: str, rng: Generator
) -> InputAndTarget:
    """What this view of the picture shows. Half of the views are mirrored."""
    if rng.random() < 0.5:
        to_view = _MIRROR @ to_view
    view = views.warp(example.picture.astype(np.float32) / 255, to_view, VIEW, cv2.BORDER_CONSTANT)
    classes: NDArray[Any] = cv2.warpAffine(example.classes, to_view[:2], VIEW[::-1], flags=cv2.INTER_NEAREST)
    one_hot = np.eye(CLASSES[finder], dtype=np.float32).take(classes, axis=0)
    return views.channels(_retouched(view, rng)), _in_cells(one_hot)


def _close_skin_view(classes: NDArray[Any], rng: Generator) -> Matrix:
    """A view that the skin nearly fills. Without skin it shows any part, as after a false alarm."""
    if np.count_nonzero(classes) < _LEAST_PIXELS:
        centre = rng.uniform(0.2, 0.8, 2) * classes.shape[::-1]
        return similarity(VIEW, centre, log_uniform(rng, 0.7, 2.5), rng.uniform(-np.pi, np.pi))
    upside_down = similarity(VIEW, _MIDDLE, 1, np.pi * rng.integers(2))
    return _nudge(rng, 1.5) @ upside_down @ views.skin_view(classes > 0)


def _fingers_view(classes: NDArray[Any], rng: Generator) -> Matrix | None:
    """A close view of the fingers, or None if none is in the picture."""
    halved = classes[::2, ::2]
    close = views.close_view((halved > 0) & (halved < PALM_CLASS), halved == PALM_CLASS)
    if close is None:
        return None
    wider = similarity(VIEW, _MIDDLE, views.WIDER if rng.random() < 0.12 else 1)
    return _nudge(rng, rng.choice((0.5, 1, 2), p=(0.5, 0.35, 0.15))) @ wider @ close @ np.diag([0.5, 0.5, 1])


def _palm_view(classes: NDArray[Any], rng: Generator) -> Matrix | None:
    """A view round the palm, or None if it is not in the picture.

    The fingers point left as often as right, so that a view cannot talk the network into a wrong direction.
    """
    palm = cv2.moments((classes == PALM_CLASS).view(np.uint8))
    if palm["m00"] < _LEAST_PIXELS:
        return None
    centre = np.array([palm["m10"], palm["m01"]]) / palm["m00"]
    fingers = cv2.moments(((classes > 0) & (classes < PALM_CLASS)).view(np.uint8))
    if fingers["m00"] and rng.random() < 0.75:
        x, y = np.array([fingers["m10"], fingers["m01"]]) / fingers["m00"] - centre
        angle = np.arctan2(y, x) + np.pi * rng.integers(2)
    else:
        angle = rng.uniform(-np.pi, np.pi)
    size = views.PALM_SIZE * rng.uniform(0.72, 1.12)
    return _nudge(rng, 1) @ similarity(VIEW, centre, size / palm["m00"] ** 0.5, angle)


def _nudge(rng: Generator, strength: float) -> Matrix:
    """A small random shift, zoom and turn of a view."""
    centre = _MIDDLE + rng.normal(0, 4 * strength, 2)
    return similarity(VIEW, centre, rng.lognormal(0, 0.08 * strength), rng.normal(0, 0.12 * strength))


def _part_of(example: LabelledPicture, rng: Generator) -> LabelledPicture:
    """A random rectangle with over half of the picture's width and height."""
    height, width = (round(side * rng.uniform(0.55, 1)) for side in example.picture.shape)
    top, left = rng.integers(np.subtract(example.picture.shape, (height, width)) + 1)
    return LabelledPicture(*(plane[top : top + height, left : left + width] for plane in example))


def _cut_to_palm(example: LabelledPicture, rng: Generator) -> LabelledPicture:
    """The picture as a palm sensor frames it, with a narrow margin that cuts the fingers short."""
    left, top, width, height = cv2.boundingRect((example.classes == PALM_CLASS).view(np.uint8))
    if min(width, height) < 24:
        return example
    margins = (width * height) ** 0.5 * (0.45 * rng.random(4) ** 2 - 0.03)
    above, below, before, after = margins.round().astype(int)
    box = np.s_[max(top - above, 0) : top + height + below, max(left - before, 0) : left + width + after]
    return LabelledPicture(example.picture[box], example.classes[box])


def _turned(example: LabelledPicture, rng: Generator) -> LabelledPicture:
    """The picture as a user might turn it, with black corners."""
    angle, shape = rng.uniform(-0.8, 0.8), example.picture.shape
    middle = np.divide(shape[::-1], 2)
    if rng.random() < 0.5:  # the new picture is large enough for all of the old one
        cos, sin = abs(np.cos(angle)), abs(np.sin(angle))
        shape = int(cos * shape[0] + sin * shape[1]), int(sin * shape[0] + cos * shape[1])
    turn = similarity(shape, middle, 1, angle)[:2]
    return LabelledPicture(*(cv2.warpAffine(plane, turn, shape[::-1]) for plane in example))


def _in_cells(shares: NDArray[Any]) -> NDArray[Any]:
    """From (H, W, classes) to (classes, H / 2, W / 2), by the mean of each cell's 2 x 2 pixels."""
    rows = shares[::2] + shares[1::2]
    return np.moveaxis(rows[:, ::2] + rows[:, 1::2], 2, 0) / 4


def _retouched(view: NDArray[Any], rng: Generator) -> NDArray[np.float32]:
    """The view with other shading and response, and at times equalised, as makers of datasets do."""
    view = view * np.exp(sometimes(rng, 0.4, 0.3) * mottle(rng, VIEW, rng.uniform(20, 80)))
    view = np.minimum(view, 1) ** log_uniform(rng, 0.7, 1.4) + sometimes(rng, 0.08, 1)
    if rng.random() < 0.06:
        equaliser = cv2.createCLAHE(rng.uniform(1, 5), (int(rng.integers(1, 8)),) * 2)
        view = equaliser.apply(cv2.convertScaleAbs(view, alpha=255 / (view.max() + 1e-3))) / 255
    return view.astype(np.float32)
