"""What a simulated rig sees.

The simulator renders hands and the backs of hands through a rig's own cameras and lights, if the file states
their geometry. Any other rig is given the pictures of one of the simulator's made-up sensors.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from candy_bio import simulation
from candy_bio.core.errors import InputError
from candy_bio.hardware.devices.station import Presentation, Subject
from candy_bio.rigs import Camera, Rig, Step
from candy_bio.simulation.recipes import require_one_of
from candy_bio.simulation.varied.shots import Shot

MADE_UP_SENSORS = {"finger": ("finger", 2), "palm": ("hand", 18), "hand": ("fingers", 3), "crop": ("crop", 1)}
"""The simulator's view and sensor for each anatomy. These sensors expose and focus well."""
VIEW_MM = {"finger": 80, "palm": 250, "hand": 140, "crop": 70, "dorsal": 160}
"""About how wide each view is, which decides how much of a printer's dots or a screen's pixels shows."""
UNSTATED_SHAPE = (240, 320)


def scene_for(rig: Rig, subject: Subject, seed: int) -> "simulation.Scene | MadeUpScene":
    """Return a scene whose `render` gives the frames of a subject on this rig."""
    if not (rig.has_geometry and rig.anatomy in ("hand", "dorsal")):
        if any(step.role != "vein" for step in rig.sequence):
            raise InputError(f"only vein steps are simulated on a rig like {rig.name}, which has others")
        return MadeUpScene(rig.anatomy, subject if isinstance(subject, Presentation) else None, seed)
    if isinstance(subject, Presentation):
        kind = simulation.Presentation if rig.anatomy == "hand" else simulation.DorsalPresentation
        return kind(
            _number(subject.person), subject.hand, subject.capture, subject.species, seed=seed, rig=rig
        )
    targets = {"card": simulation.WhiteTarget, "sphere": simulation.MirrorSphere}
    return targets.get(subject, simulation.EmptyScene)(seed=seed, rig=rig)


@dataclass(frozen=True)
class MadeUpScene:
    """A presentation to a made-up sensor. An attack's species is a simulated printer or screen."""

    anatomy: str
    shown: Presentation | None
    seed: int

    def __post_init__(self) -> None:
        if self.shown and self.shown.species:
            require_one_of("species", self.shown.species, [*simulation.PRINTERS, *simulation.DISPLAYS])

    def render(self, camera: Camera, step: Step | None, take: int = 0) -> NDArray[Any]:
        """Return one frame as the camera would store it. It is black if nothing is shown or lit."""
        dtype = np.uint16 if camera.deep else np.uint8
        if self.shown is None or step is None:
            return np.zeros((camera.height, camera.width) if camera.width else UNSTATED_SHAPE, dtype)
        picture = self._skin(self.shown)
        if camera.width:
            picture = np.asarray(ImageOps.pad(Image.fromarray(picture), (camera.width, camera.height)))
        noise_seed = zlib.crc32(repr((self, camera.name, step, take)).encode())
        recorded = self._recorded(picture, self.shown.species, noise_seed)
        return np.round(recorded * (camera.full_scale / 255)).astype(dtype)

    def _skin(self, shown: Presentation) -> NDArray[np.uint8]:
        """Return the simulator's picture of the hand or finger, before any attack."""
        person = _number(shown.person)
        if self.anatomy == "dorsal":
            scene = simulation.DorsalPresentation(person, shown.hand, shown.capture, seed=self.seed)
            return scene.render(scene.rig.cameras[0], scene.rig.sequence[0])
        finger = shown.finger or "index"
        require_one_of("finger", finger, simulation.FINGERS)
        view, sensor = MADE_UP_SENSORS[self.anatomy]
        return Shot(
            view, person, shown.hand, finger, number=shown.capture, sensor=sensor, seed=self.seed
        ).load()

    def _recorded(self, picture: NDArray[np.uint8], species: str, seed: int) -> NDArray[Any]:
        """Return the picture as the sensor records it, directly or from a print or a screen.

        A bona fide picture passes through the simulated sensor too. Otherwise a detector would only learn
        that an attack has passed through it twice.
        """
        view_mm = VIEW_MM[self.anatomy]
        if species in simulation.PRINTERS:
            return simulation.print_attack(picture, species, seed=seed, view_mm=view_mm)
        if species:
            return simulation.display_attack(picture, species, seed, view_mm)
        return simulation.retake(picture, seed)


def _number(person: str) -> int:
    """Return the number of the simulated person who stands for a name. A name of digits is that number."""
    return int(person) if person.isdecimal() else zlib.crc32(person.encode())
