"""One picture of a person, taken on some visit by one of endlessly many made-up sensors."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.samples import Header, Source
from candy_bio.simulation.optics.surfaces import Material
from candy_bio.simulation.people.hands import palmar_skin
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.seeds import generator
from candy_bio.simulation.truth import FINGERS
from candy_bio.simulation.varied.camera import photograph
from candy_bio.simulation.varied.draws import Draws, Sketch, log_uniform
from candy_bio.simulation.varied.hands.whole_hand import whole_hand
from candy_bio.simulation.varied.single_finger import single_finger
from candy_bio.simulation.varied.skin import skin_crop
from candy_bio.simulation.version import simulator_version

VIEWS = {"finger": 320 * 200, "hand": 640 * 480, "fingers": 480 * 360, "crop": 200 * 160}
"""What a sensor can show, and about how many pixels its pictures have."""
_OF_HANDS = ("hand", "fingers")


@dataclass(frozen=True)
class Shot(Source):
    """The `Source` of one picture from a made-up sensor.

    Parameters
    ----------
    view : {"finger", "hand", "fingers", "crop"}
        One finger in a housing, a whole hand, four fingers close up, or a ready-made crop of a palm.
    person : int
        The same number gives the same veins in every view and sensor.
    hand : {"left", "right"}
    finger : {"index", "middle", "ring", "little"}
        Which one the view "finger" shows.
    visit, number : int
        Another visit changes the pose, exposure, vein contrast, dirt and sensor pattern. Another number
        within a visit changes the pose a little, and the noise.
    sensor : int
        Chooses the housing, light, lens and picture size.
    seed : int
        Another seed gives other people.
    """

    view: str
    person: int
    hand: str = "right"
    finger: str = "index"
    visit: int = 1
    number: int = 1
    _: KW_ONLY
    sensor: int = 1
    seed: int = 0

    simulated = True
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, int]:
        return picture_shape(self.view, self._draws().sensor, VIEWS[self.view])

    def header(self) -> Header:
        return self.shape, self.dtype

    def load(self) -> NDArray[np.uint8]:
        draws = self._draws()
        return photograph(self._sketch(draws), draws, brightest=0.7)

    def labels(self) -> NDArray[np.uint8]:
        """What each pixel shows, as in `Truth.labels`."""
        return self._sketch(self._draws()).labels

    def fingerprint(self) -> str:
        return f"{self!r} {simulator_version().hex()[:32]}"

    def _draws(self) -> Draws:
        """The random streams of this shot. Shots of one body, sensor or visit share that stream."""
        part = (self.seed, self.person, self.hand, self.finger if self.view == "finger" else "")
        visit = (*part, self.view, self.sensor, self.visit)
        return Draws(
            generator("body", *part),
            generator("sensor", self.view, self.sensor),
            generator("visit", *visit),
            generator("shot", *visit, self.number),
        )

    def _sketch(self, draws: Draws) -> Sketch:
        """The scene, before the camera records it."""
        skin = palmar_skin(Person(self.person, self.seed, "dataset"), self.hand, 0)
        return sketch_of(self.view, draws, skin, VIEWS[self.view], self.hand == "left", FINGERS[self.finger])


def sketch_of(
    view: str, draws: Draws, skin: Material, pixels: int, left: bool, finger: int, injured: float = 0
) -> Sketch:
    """Draw one of `VIEWS`, in a picture of about this many pixels whose proportions the sensor chooses."""
    shape = picture_shape(view, draws.sensor, pixels)
    if view in _OF_HANDS:
        return whole_hand(draws, skin, shape, left, view == "fingers", injured)
    return single_finger(draws, skin, shape, finger) if view == "finger" else skin_crop(draws, skin, shape)


def picture_shape(view: str, sensor: np.random.Generator, pixels: int) -> tuple[int, int]:
    """The rows and columns of a sensor's pictures. Those of a finger or a crop are at times upright."""
    aspect = log_uniform(sensor, 1, 1.7 if view in _OF_HANDS else 3)
    shape = (round((pixels / aspect) ** 0.5), round((pixels * aspect) ** 0.5))
    return shape[::-1] if view not in _OF_HANDS and sensor.random() < 0.3 else shape
