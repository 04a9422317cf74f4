"""The simulated datasets, as catalogues whose sources render when they are loaded."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.samples import Header, Source
from candy_bio.rigs import Camera, Rig, Step, load_rig
from candy_bio.simulation.attacks.species import ARTEFACTS, SPECIES
from candy_bio.simulation.recipes import HANDS, require_one_of, whole_number
from candy_bio.simulation.scenes import DorsalPresentation, HandScene, Presentation, Scene, dorsal_rig
from candy_bio.simulation.truth import Truth
from candy_bio.simulation.version import simulator_version

MAX_SUBJECTS = 2000
CAPTURES = range(1, 6)
PEOPLE_PER_TARGET = 6


@dataclass(frozen=True, slots=True)
class SimulatedFrame(Source):
    """The source of one simulated frame, which is rendered each time that it is loaded."""

    scene: Scene
    camera: Camera
    step: Step

    simulated = True

    @property
    def shape(self) -> tuple[int, ...]:
        size = (self.camera.height, self.camera.width)
        return (*size, 3) if self.camera.colour else size

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.min_scalar_type(self.camera.full_scale)

    @property
    def series(self) -> int:
        return id(self.camera)

    def header(self) -> Header:
        return self.shape, self.dtype

    def load(self) -> NDArray[Any]:
        return self.scene.render(self.camera, self.step)

    def truth(self) -> Truth:
        return self.scene.truth(self.camera)

    def fingerprint(self) -> str:
        return f"{self.scene!r} {_digest(self.scene.rig, self.camera, self.step)}"


def candy_catalogue(
    part: int = 1, subjects: int = 120, seed: int = 0, rig: Rig | None = None
) -> pd.DataFrame:
    """A stand-in for the Candy dataset, with every frame of the rig's sequence.

    Part 1 has five captures of each hand. Part 2 has the same captures of the right hands, and five of
    each attack species for every sixth person.

    Parameters
    ----------
    part : {1, 2}
        For verification, or for attack detection.
    subjects : int
        How many people, up to 2,000.
    seed : int
        Another seed gives other people.
    rig : Rig, optional
        By default the sweet sensor.

    Returns
    -------
    pandas.DataFrame
        A catalogue, with a row for each frame. Nothing is rendered until a source is loaded.
    """
    require_one_of("part", part, (1, 2))
    people = numbered_people(subjects, fewest=part)
    rig = rig or load_rig()
    hands = HANDS if part == 1 else ("right",)
    targets = [] if part == 1 else _targets(len(people))
    scenes = [
        Presentation(person, hand, capture, species, seed=seed, rig=rig)
        for person in people
        for hand in hands
        for species in ("", *(SPECIES if person in targets else ()))
        for capture in CAPTURES
    ]
    return _catalogue(scenes, rig)


def dorsal_catalogue(subjects: int = 52, seed: int = 0) -> pd.DataFrame:
    """A stand-in for the dorsal-hand paper's set: of each hand, six images and three of each artefact.

    Parameters
    ----------
    subjects : int
        How many people, up to 2,000.
    seed : int
        Another seed gives other people.

    Returns
    -------
    pandas.DataFrame
        A catalogue, with a row for each frame. Nothing is rendered until a source is loaded.

    Examples
    --------
    >>> len(dorsal_catalogue(subjects=2))
    48
    """
    scenes = [
        DorsalPresentation(person, hand, capture, species, seed=seed)
        for person in numbered_people(subjects)
        for hand in HANDS
        for species in ("", *ARTEFACTS)
        for capture in range(1, 4 if species else 7)
    ]
    table = _catalogue(scenes, dorsal_rig()).drop(columns=["camera", "shot", "light_x", "light_y", "light_z"])
    return table.assign(key=[_folder(scene) for scene in scenes])


def sensor_catalogue(anatomy: str, subjects: int = 30, sensor: int = 1, seed: int = 0) -> pd.DataFrame:
    """Two visits to a made-up sensor, with three pictures of each hand or finger on each.

    Parameters
    ----------
    anatomy : {"finger", "hand", "palm", "crop"}
        "finger" shows the index, middle and ring finger in turn. "hand" and "palm" both show whole hands.
    subjects : int
        How many people.
    sensor : int
        Each number gives another housing, light and lens.
    seed : int
        Another seed gives other people.

    Returns
    -------
    pandas.DataFrame
        A catalogue with the fields `person`, `hand`, `visit` and `shot`, and `finger` for single fingers.

    Examples
    --------
    >>> len(sensor_catalogue("palm", subjects=2))
    24
    """
    from candy_bio.simulation.varied.shots import Shot

    require_one_of("anatomy", anatomy, ("finger", "hand", "palm", "crop"))
    fingers = ("index", "middle", "ring") if anatomy == "finger" else ("index",)
    made = partial(Shot, sensor=whole_number("sensor", sensor), seed=whole_number("seed", seed))
    rows = list(product(numbered_people(subjects), HANDS, fingers, (1, 2), (1, 2, 3)))
    table = pd.DataFrame(rows, columns=["person", "hand", "finger", "visit", "shot"])
    table["person"] = table["person"].map("{:03d}".format)
    table = table if anatomy == "finger" else table.drop(columns="finger")
    table.insert(0, "key", table.astype(str).agg("/".join, axis=1))
    sources = (made("hand" if anatomy == "palm" else anatomy, *row) for row in rows)
    table.insert(1, "source", np.fromiter(sources, dtype=object))
    return table


def numbered_people(subjects: int, fewest: int = 1) -> range:
    """Return the numbers from 1 to `subjects`, or refuse a count that the simulator does not take."""
    if not fewest <= whole_number("subjects", subjects) <= MAX_SUBJECTS:
        raise InputError(f"subjects is {subjects}; the simulator takes {fewest} to {MAX_SUBJECTS:,}")
    return range(1, subjects + 1)


def _targets(subjects: int) -> list[int]:
    """Choose the people whom attacks copy: about every sixth, spread evenly, and at least two."""
    count = max(2, round(subjects / PEOPLE_PER_TARGET))
    return [(2 * run + 1) * subjects // (2 * count) + 1 for run in range(count)]


def _catalogue(scenes: Sequence[HandScene], rig: Rig) -> pd.DataFrame:
    """Make a catalogue with a row for each frame that the rig records of each scene."""
    frames = [(camera, step) for camera in rig.cameras for step in rig.steps_for(camera)]
    by_scene = pd.DataFrame(map(_scene_row, scenes))
    by_frame = pd.DataFrame(_frame_row(rig, camera, step) for camera, step in frames)
    table = by_scene.merge(by_frame, how="cross")
    table.insert(0, "key", table.pop("folder") + "/" + table.pop("file"))
    sources = (SimulatedFrame(scene, camera, step) for scene in scenes for camera, step in frames)
    table.insert(1, "source", np.fromiter(sources, dtype=object))
    return table


def _folder(scene: HandScene) -> str:
    """Return the start of the keys of a scene's frames, such as "001/left/bonafide_2"."""
    return f"{scene.owner.name}/{scene.hand}/{scene.species or 'bonafide'}_{scene.capture}"


def _scene_row(scene: HandScene) -> dict[str, object]:
    """Return the catalogue's fields that all the frames of a scene share."""
    return {
        "folder": _folder(scene),
        "person": scene.owner.name,
        "hand": scene.hand,
        "capture": scene.capture,
        "species": scene.species,
        "gender": scene.owner.gender,
        "age_group": scene.owner.age_group,
    }


def _frame_row(rig: Rig, camera: Camera, step: Step) -> dict[str, object]:
    """Return the catalogue's fields that describe one frame of a rig, whatever the scene."""
    file = f"{camera.name}_{step.role}_{step.wavelength}_{step.shot}"
    light = (np.nan, np.nan, np.nan)
    if step.role == "photometric":
        file, light = f"{file}_{step.banks[0]}", rig.bank(step.banks[0]).direction
    return {
        "file": file,
        "camera": camera.name,
        "role": step.role,
        "wavelength": step.wavelength,
        "shot": step.shot,
        **dict(zip(("light_x", "light_y", "light_z"), light, strict=True)),
    }


@lru_cache(maxsize=256)
def _digest(*settings: Rig | Camera | Step) -> str:
    """Return a digest of the simulator's code and of the settings that a frame depends on."""
    text = "".join(setting.model_dump_json() for setting in settings)
    return hashlib.blake2b(simulator_version() + text.encode(), digest_size=16).hexdigest()
