"""What the region networks learn from: simulated scenes alone, varied anew each time that one is shown."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.regions.views import VIEW, channels, close_view, similarity, squeezed, warp, whole_view
from candy_bio.simulation import SPECIES, DorsalPresentation, Presentation
from candy_bio.simulation.optics.surfaces import mottle
from candy_bio.simulation.people.hands import palmar_skin
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.truth import FOREARM, HAND, OBJECT, THUMB
from candy_bio.simulation.varied.camera import photograph
from candy_bio.simulation.varied.draws import Draws, Sketch, log_uniform, sometimes
from candy_bio.simulation.varied.odd_pictures import drawing_of_skin, no_skin, photograph_of_things
from candy_bio.simulation.varied.shots import sketch_of
from candy_bio.simulation.varied.surroundings import room

# How many scenes of each kind one simulated person gives.
_SCENES = {
    "skin-finder": {"finger": 15, "crop": 4, "nothing": 4, "things": 3, "drawing": 2, "dorsal": 2, "hand": 1},
    "hand-finder": {"hand": 17, "fingers": 4, "rig": 2, "nothing": 1, "other": 1, "dorsal": 1},
}
CLASSES = {"skin-finder": 2, "hand-finder": 8}
_PIXELS = {"skin-finder": 170 * 125, "hand-finder": 280 * 200}
_HAND_CLASSES = np.zeros(FOREARM + 1, np.uint8)
_HAND_CLASSES[1 : HAND + 1], _HAND_CLASSES[THUMB], _HAND_CLASSES[FOREARM] = range(1, HAND + 1), 6, 7


class LabelledPicture(NamedTuple):
    picture: NDArray[Any]
    classes: NDArray[Any]


def examples_of(kind: str, person: int, seed: int) -> Iterator[LabelledPicture]:
    """Scenes of a person who is in no protocol, each with its own sensor and shape of hand."""
    rng = np.random.default_rng([seed, person])
    draws, pixels = Draws(rng, rng, rng, rng), _PIXELS[kind]
    shape = round(0.85 * pixels**0.5), round(1.18 * pixels**0.5)
    skin = palmar_skin(Person(person, seed, "training"), "right", 0)
    for view, count in _SCENES[kind].items():
        for capture in range(count):
            if view in ("rig", "dorsal"):
                sketch = _rig_sketch(view, person, capture, seed, draws, pixels)
            elif view == "nothing":
                sketch = no_skin(draws, shape)
            elif view == "things":
                sketch = photograph_of_things(draws, shape)
            elif view == "drawing":
                sketch = drawing_of_skin(draws, shape, sketch_of("crop", draws, skin, pixels, False, 1))
            else:
                shown = rng.choice(["finger", "crop"]) if view == "other" else view
                sketch = sketch_of(
                    shown, draws, skin, pixels, rng.random() < 0.5, int(rng.integers(1, 5)), 0.05
                )
            picture = photograph(sketch, draws)
            if kind == "skin-finder":
                yield LabelledPicture(picture, (sketch.labels > 0).view(np.uint8))
            elif OBJECT not in sketch.labels:  # nobody knows where the fingers of a print are
                yield LabelledPicture(
                    picture, _HAND_CLASSES[sketch.labels] * np.uint8(view not in ("other", "dorsal"))
                )


def _rig_sketch(view: str, person: int, capture: int, seed: int, draws: Draws, pixels: int) -> Sketch:
    """A frame from one of the papers' rigs, half of the time before another background."""
    rng = draws.shot
    hand, species = rng.choice(["left", "right"]), rng.choice(list(SPECIES)) if rng.random() < 0.25 else ""
    scene = (
        Presentation(person, hand, capture, species, seed=seed, cohort="training")
        if view == "rig"
        else DorsalPresentation(person, "right", capture, seed=seed, cohort="training")
    )
    cameras = [camera for camera in scene.rig.cameras if not camera.colour]
    steps = scene.rig.steps_for(camera := cameras[rng.integers(len(cameras))])
    frame = scene.render(camera, steps[rng.integers(len(steps))]).astype(np.float32)
    size = tuple(round(side * (pixels / frame.size) ** 0.5) for side in frame.shape[::-1])
    light = cv2.resize(frame / np.quantile(frame[::4, ::4], 0.97), size, interpolation=cv2.INTER_AREA)
    labels = cv2.resize(scene.truth(camera).labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    behind = room(draws, light.shape) * cv2.blur((labels == 0).astype(np.float32), (2, 2))
    return Sketch((light + behind * (rng.random() < 0.5)).astype(np.float32), labels.astype(np.uint8))


def skin_input_and_target(
    example: LabelledPicture, rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A picture or a part of it, mirrored and perhaps turned."""
    picture, classes = _part_of(example, rng) if rng.random() < 0.35 else example
    if rng.random() < 0.06 and (rows := np.flatnonzero(classes.mean(axis=1) > 0.97)).size > 20:
        picture, classes = picture[rows[0] : rows[-1]], classes[rows[0] : rows[-1]]  # a finger's crop
    if rng.random() < (0.2 if classes.all() else 0.02):
        picture = cv2.equalizeHist(np.ascontiguousarray(picture))
    if rng.random() < 0.12:  # as users turn pictures, with black corners
        angle, middle = rng.uniform(-0.8, 0.8), np.divide(picture.shape[::-1], 2)
        cos, sin = abs(np.cos(angle)), abs(np.sin(angle))
        grown = np.array([[cos, sin], [sin, cos]]) @ picture.shape if rng.random() < 0.5 else picture.shape
        size = int(grown[1]), int(grown[0])
        turn = similarity(size[::-1], middle, 1, angle)[:2]
        picture, classes = (cv2.warpAffine(plane, turn, size) for plane in (picture, classes))
    if picture.shape[0] > picture.shape[1] * rng.uniform(0.9, 1.1):
        picture, classes = picture.T, classes.T
    flip = np.s_[:: rng.choice((-1, 1)), :: rng.choice((-1, 1))]
    view, skin = (squeezed(plane[flip].astype(np.float32)) for plane in (picture, classes))
    return channels(_retouched(view / 255, rng)), _halved(np.dstack([1 - skin, skin]))


def hand_input_and_target(
    example: LabelledPicture, rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A whole picture at any angle, or a close view that is a little off."""
    picture, classes = _part_of(example, rng) if rng.random() < 0.12 else example
    half = classes[::2, ::2]
    close = close_view((half > 0) & (half < HAND), half == HAND) if rng.random() < 0.6 else None
    middle = np.divide(VIEW[::-1], 2)
    if close is None:
        angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.5 else np.pi * rng.integers(2)
        matrix = similarity(VIEW, middle, log_uniform(rng, 0.6, 1.3), angle) @ whole_view(picture.shape)
    else:
        off = rng.choice((0.5, 1, 2), p=(0.5, 0.35, 0.15))
        nudge = middle + rng.normal(0, 4 * off, 2), rng.lognormal(0, 0.08 * off), rng.normal(0, 0.12 * off)
        matrix = similarity(VIEW, *nudge) @ close @ np.diag([0.5, 0.5, 1])
    if rng.random() < 0.5:
        matrix = np.array([[1, 0, 0], [0, -1, VIEW[0] - 1], [0, 0, 1]]) @ matrix
    view = warp(picture.astype(np.float32) / 255, matrix, VIEW, cv2.BORDER_CONSTANT)
    target: NDArray[Any] = cv2.warpAffine(classes, matrix[:2], VIEW[::-1], flags=cv2.INTER_NEAREST)
    return channels(_retouched(view, rng)), _halved(np.eye(CLASSES["hand-finder"], dtype=np.float32)[target])


def _part_of(example: LabelledPicture, rng: np.random.Generator) -> LabelledPicture:
    height, width = (round(side * rng.uniform(0.55, 1)) for side in example.picture.shape)
    top, left = rng.integers(np.subtract(example.picture.shape, (height, width)) + 1)
    return LabelledPicture(*(plane[top : top + height, left : left + width] for plane in example))


def _halved(shares: NDArray[Any]) -> NDArray[Any]:
    """The networks answer at half the size of a view, with the share of each cell that each class covers."""
    rows = shares[::2] + shares[1::2]
    return np.moveaxis(rows[:, ::2] + rows[:, 1::2], 2, 0) / 4


def _retouched(view: NDArray[Any], rng: np.random.Generator) -> NDArray[np.float32]:
    """Other shading and response, and at times the equalising that makers of datasets apply."""
    view = view * np.exp(sometimes(rng, 0.4, 0.3) * mottle(rng, VIEW, rng.uniform(20, 80)))
    view = np.minimum(view, 1) ** log_uniform(rng, 0.7, 1.4) + sometimes(rng, 0.08, 1)
    if rng.random() < 0.06:
        equaliser = cv2.createCLAHE(rng.uniform(1, 5), (int(rng.integers(1, 8)),) * 2)
        view = equaliser.apply(cv2.convertScaleAbs(view, alpha=255 / (view.max() + 1e-3))) / 255
    return view.astype(np.float32)
