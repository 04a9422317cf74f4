"""The labelled pictures that the region finders learn from: simulated scenes, and real pictures.

The skin finder has two classes, background and skin. The hand finder has eight: the background, the four
fingers from the index to the little one, the palm, the thumb and the forearm.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.training.hand_photographs import Photograph
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import read_image
from candy_bio.imaging.intensity import normalise, to_grey
from candy_bio.simulation import SPECIES, DorsalPresentation, Presentation
from candy_bio.simulation.optics.surfaces import Material
from candy_bio.simulation.people.hands import palmar_skin
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.truth import FOREARM, HAND, OBJECT, THUMB
from candy_bio.simulation.varied.camera import cheapen, photograph
from candy_bio.simulation.varied.draws import Draws, Sketch, log_uniform
from candy_bio.simulation.varied.hands.hard_scenes import (
    closed_gesture,
    fist_gesture,
    hard_scene,
    open_gesture,
)
from candy_bio.simulation.varied.hands.whole_hand import hand_layer
from candy_bio.simulation.varied.odd_pictures import drawing_of_skin, no_skin, photograph_of_things
from candy_bio.simulation.varied.shots import picture_shape, sketch_of
from candy_bio.simulation.varied.surroundings import room

CLASSES = {"skin-finder": 2, "hand-finder": 8}

# How many scenes of each kind one simulated person gives. `_sketch` draws each kind.
_SCENES = {
    "skin-finder": {
        **{"finger": 15, "crop": 4, "hand": 1, "dorsal rig": 2},
        **{"fist": 8, "open hand": 1, "palm": 2},
        **{"nothing": 4, "things": 3, "drawing": 2},
    },
    "hand-finder": {
        **{"hand": 6, "fingers": 3, "hand rig": 1},
        **{"open hand": 8, "palm": 5, "closed hand": 2},
        **{"nothing": 1, "finger": 1, "crop": 1, "dorsal rig": 1},
    },
}
_WITHOUT_FOUR_FINGERS = ("finger", "crop", "dorsal rig")
"""To the hand finder, these scenes are all background."""
_PIXELS = {"skin-finder": 170 * 125, "hand-finder": 280 * 200}
_BRIGHTEST_SKIN = {"palm": 0.55, "open hand": 0.75}
"""Typical skin is exposed less in scenes that have a brighter palm or wall, which would saturate."""
_MISSING_FINGER = 0.05
"""The share of simulated hands that lack a finger."""
_VERSIONS_OF_PHOTOGRAPH = 10
"""Each photograph is used this often as it is, and as often in a simulated scene."""

_HAND_CLASSES = np.zeros(FOREARM + 1, np.uint8)
"""The hand finder's class for each label of `Truth`."""
_HAND_CLASSES[[1, 2, 3, 4, HAND, THUMB, FOREARM]] = range(1, 8)


class LabelledPicture(NamedTuple):
    picture: NDArray[Any]
    """(H, W) of uint8."""
    classes: NDArray[Any]
    """The class of each pixel."""


def examples_of(finder: str, person: int, seed: int) -> Iterator[LabelledPicture]:
    """Scenes of a simulated person who is in no protocol, each with its own sensor and shape of hand."""
    rng = np.random.default_rng([seed, person])
    draws, pixels = Draws(rng, rng, rng, rng), _PIXELS[finder]
    skin = palmar_skin(Person(person, seed, "training"), "right", 0)
    for scene, count in _SCENES[finder].items():
        for capture in range(count):
            if scene.endswith("rig"):
                sketch = _rig_sketch(scene, person, capture, seed, draws, pixels)
            else:
                sketch = _sketch(scene, draws, skin, pixels)
            picture = cheapen(photograph(sketch, draws, _BRIGHTEST_SKIN.get(scene, 0.95)), rng)
            if finder == "hand-finder" and OBJECT in sketch.labels:
                continue  # nobody knows where the fingers of a printed attack are
            if finder == "hand-finder" and scene in _WITHOUT_FOUR_FINGERS:
                yield LabelledPicture(picture, np.zeros_like(picture))
            else:
                yield LabelledPicture(picture, _classes(finder, sketch.labels))


def examples_from(finder: str, photographs: Sequence[Photograph], seed: int) -> Iterator[LabelledPicture]:
    """Grey versions of the photographs, and their hands cut out and put into simulated scenes."""
    rng = np.random.default_rng([seed, 0])  # simulated people are numbered from 1
    draws = Draws(rng, rng, rng, rng)
    for original in photographs:
        for _ in range(_VERSIONS_OF_PHOTOGRAPH):
            yield LabelledPicture(original.grey(rng).astype(np.uint8), _classes(finder, original.labels))
            background = rng.choice(["room", "wall"], p=(0.7, 0.3))
            sketch = hard_scene(original.cut_out(rng), draws, background, narrow_beam=rng.random() < 0.4)
            yield LabelledPicture(photograph(sketch, draws, 0.7), _classes(finder, sketch.labels))


def masked_examples(pairs: Sequence[tuple[Path, Path]], count: int, seed: int) -> Iterator[LabelledPicture]:
    """At least `count` examples for the skin finder, from files of pictures and of their masks of skin.

    Each version of a picture has a brighter or darker background, and half pass through a made-up camera.
    """
    rng = np.random.default_rng([seed, 0, 1])
    draws = Draws(rng, rng, rng, rng)
    for image_file, mask_file in pairs:
        light, skin = _read_masked(image_file, mask_file)
        background = cv2.GaussianBlur(np.float32(1) - skin, (0, 0), 1)
        for _ in range(math.ceil(count / len(pairs))):
            varied = light * rng.uniform(0.6, 1.4) ** background
            if rng.random() < 0.5:
                yield LabelledPicture(photograph(Sketch(varied, skin), draws), skin)
            else:
                yield LabelledPicture(cv2.convertScaleAbs(varied, alpha=255), skin)


def _read_masked(image_file: Path, mask_file: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """A picture from 0 to 1 and its mask of 0 and 1, at about the size of a simulated scene."""
    try:
        picture, mask = normalise(read_image(image_file)), to_grey(read_image(mask_file))
    except AcquisitionError as error:
        raise InputError(f"{image_file} or its mask cannot be used ({error}); remove it") from None
    if picture.shape != mask.shape:
        raise InputError(
            f"{mask_file} has shape {mask.shape} and its image {picture.shape}; they must be equal"
        )
    zoom = (_PIXELS["skin-finder"] / picture.size) ** 0.5
    light, skin = (
        cv2.resize(plane, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        for plane in (picture, (mask > mask.max() / 2).astype(np.float32))
    )
    return light, (skin > 0.5).view(np.uint8)


def _classes(finder: str, labels: NDArray[np.uint8]) -> NDArray[Any]:
    """A finder's class for each pixel of a scene."""
    return _HAND_CLASSES[labels] if finder == "hand-finder" else (labels > 0).view(np.uint8)


def _sketch(scene: str, draws: Draws, skin: Material, pixels: int) -> Sketch:
    """A scene of this kind, as a made-up sensor would see it."""
    rng = draws.shot
    shape = round(0.85 * pixels**0.5), round(1.18 * pixels**0.5)
    if scene == "nothing":
        return no_skin(draws, shape)
    if scene == "things":
        return photograph_of_things(draws, shape)
    if scene == "drawing":
        return drawing_of_skin(draws, shape, sketch_of("crop", draws, skin, pixels, left=False, finger=1))
    if scene in ("fist", "palm", "open hand", "closed hand"):
        return _hard_sketch(scene, draws, skin, pixels)
    return sketch_of(scene, draws, skin, pixels, rng.random() < 0.5, int(rng.integers(1, 5)), _MISSING_FINGER)


def _hard_sketch(scene: str, draws: Draws, skin: Material, pixels: int) -> Sketch:
    """A hand that makes a gesture, near or far, in one of the `hard_scene`s."""
    rng = draws.shot
    if scene == "fist":
        gesture, zoom = fist_gesture(rng), log_uniform(rng, 0.5, 2.4)
        background = rng.choice(["legs", "room", "wall"], p=(0.6, 0.3, 0.1))
    elif scene == "palm":
        gesture, zoom = open_gesture(rng), rng.uniform(1, 1.7)
        background = rng.choice(["legs", "room", "wall"], p=(0.1, 0.75, 0.15))
    else:
        gesture = open_gesture(rng) if scene == "open hand" else closed_gesture(rng)
        zoom = log_uniform(rng, 0.7, 1.2)
        background = rng.choice(["legs", "room", "wall"], p=(0.1, 0.35, 0.55))
    shape = picture_shape("hand", rng, pixels)
    hand = hand_layer(draws, skin, shape, left=rng.random() < 0.5, gesture=gesture, zoom=zoom)
    return hard_scene(hand, draws, background, narrow_beam=scene == "palm")


def _rig_sketch(scene: str, person: int, capture: int, seed: int, draws: Draws, pixels: int) -> Sketch:
    """A frame from one of the papers' rigs. Half of the time it gets another background."""
    rng = draws.shot
    hand = rng.choice(["left", "right"])
    species = rng.choice(list(SPECIES)) if rng.random() < 0.25 else ""
    presentation = (
        Presentation(person, hand, capture, species, seed=seed, cohort="training")
        if scene == "hand rig"
        else DorsalPresentation(person, "right", capture, seed=seed, cohort="training")
    )
    cameras = [camera for camera in presentation.rig.cameras if not camera.colour]
    camera = cameras[rng.integers(len(cameras))]
    steps = presentation.rig.steps_for(camera)
    frame = presentation.render(camera, steps[rng.integers(len(steps))]).astype(np.float32)

    size = tuple(round(side * (pixels / frame.size) ** 0.5) for side in frame.shape[::-1])
    light = cv2.resize(frame / np.quantile(frame[::4, ::4], 0.97), size, interpolation=cv2.INTER_AREA)
    labels = cv2.resize(presentation.truth(camera).labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    behind = room(draws, light.shape) * cv2.blur((labels == 0).astype(np.float32), (2, 2))
    if rng.random() < 0.5:
        light = light + behind
    return Sketch(light.astype(np.float32), labels.astype(np.uint8))
