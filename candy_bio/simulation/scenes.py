"""What can be put before a rig's cameras: small recipes, which import the renderer only to render."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.rigs import Bank, Camera, Rig, Step, load_rig
from candy_bio.simulation.attacks.species import ARTEFACTS, SPECIES
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.seeds import generator

if TYPE_CHECKING:
    from candy_bio.simulation.optics.surfaces import Surface

HANDS = ("left", "right")
FINGERS = {"index": 1, "middle": 2, "ring": 3, "little": 4}
HAND, OBJECT = 5, 6


@dataclass(frozen=True, eq=False)
class Truth:
    """What each pixel of a camera shows, on the surface nearest to it."""

    labels: NDArray[np.uint8]
    """0 for the background, 1 to 4 as in `FINGERS`, 5 for the rest of a hand, 6 for any other object."""
    veins: NDArray[np.bool_]
    """Where a vein under living skin can be seen."""
    normals: NDArray[np.float32]
    """(H, W, 3) unit normals of the shape, without wrinkles; 0 on the background."""

    @property
    def mask(self) -> NDArray[np.bool_]:
        return self.labels > 0

    def finger(self, name: str) -> NDArray[np.bool_]:
        return self.labels == FINGERS[name]


@dataclass(frozen=True)
class Scene(ABC):
    """Its `repr` seeds the noise, and leaves the rig out."""

    _: KW_ONLY
    seed: int = 0
    rig: Rig = field(default_factory=load_rig, repr=False)

    hand_held = False

    def __post_init__(self) -> None:
        self._keep_whole("seed")

    @abstractmethod
    def surfaces(self) -> "list[Surface]":
        """From the farthest to the nearest."""

    def render(self, camera: Camera, step: Step | None, take: int = 0) -> NDArray[Any]:
        """One frame as stored: (H, W), or RGB from a colour camera.

        `step` may light any of the rig's banks at any wavelength, and None leaves them all off.
        Another `take` has other noise.
        """
        from candy_bio.simulation.optics.rendering import view

        return view(self, camera).frame(step, take)

    def truth(self, camera: Camera) -> Truth:
        from candy_bio.simulation.optics.rendering import view

        return view(self, camera).truth()

    def _keep_whole(self, *names: str) -> None:
        # 7 and numpy's 7 are equal but print differently, and would get different noise.
        for name in names:
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))


@dataclass(frozen=True)
class EmptyScene(Scene):
    def surfaces(self) -> "list[Surface]":
        return []


@dataclass(frozen=True)
class MirrorSphere(Scene):
    """A polished ball with its centre on the rig's axis, at the working distance."""

    radius_mm: float = 18

    def surfaces(self) -> "list[Surface]":
        from candy_bio.simulation.optics.targets import mirror_sphere

        return [mirror_sphere(self.radius_mm, self.rig.distance_mm)]


@dataclass(frozen=True)
class WhiteTarget(Scene):
    """A flat matte card that fills the view at the working distance."""

    def surfaces(self) -> "list[Surface]":
        from candy_bio.simulation.optics.targets import white_card

        return [white_card(self.rig.distance_mm)]


@dataclass(frozen=True)
class HandScene(Scene):
    person: int
    hand: str = "right"
    capture: int = 1
    species: str = ""
    """Empty for the hand itself; else an attack that copies it."""
    _: KW_ONLY
    cohort: str = "dataset"
    """The people of any other cohort, such as "training", are in no catalogue under any seed."""
    veins: int = 0
    """Any other number gives the same hand, skin and pose with other veins."""

    hand_held = True

    def __post_init__(self) -> None:
        self._keep_whole("seed", "person", "capture", "veins")
        for name in ("hand", "species", "cohort"):
            object.__setattr__(self, name, str(getattr(self, name)))
        require_one_of("hand", self.hand, HANDS)

    @property
    def owner(self) -> Person:
        return Person(self.person, self.seed, self.cohort)

    def generator(self, purpose: str) -> np.random.Generator:
        """Random numbers of this one presentation, whatever its veins."""
        return generator(purpose, type(self).__name__, self.owner, self.hand, self.capture, self.species)


@dataclass(frozen=True)
class Presentation(HandScene):
    """Four closed fingers with the palm towards the cameras, or one of `SPECIES` in their place."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.species:
            require_one_of("species", self.species, SPECIES)

    def surfaces(self) -> "list[Surface]":
        from candy_bio.simulation.attacks.instruments import instrument
        from candy_bio.simulation.people.hands import hand_of
        from candy_bio.simulation.people.poses import held_pose

        return instrument(self) if self.species else [held_pose(self).place(hand_of(self))]


@cache
def dorsal_rig(light_slope: float = 0.4) -> Rig:
    """The dorsal-hand paper's box: one camera, and an 850 nm LED in each upper corner. Sizes are nominal."""
    corners = {"ne": (1, 1), "nw": (-1, 1), "sw": (-1, -1), "se": (1, -1)}
    return Rig(
        format_version=1,
        name="dorsal",
        distance_mm=250,
        cameras=(Camera(name="top", width=400, height=300, pixel_format="GREY", bit_depth=8, focal_px=680),),
        banks=tuple(
            Bank(name=name, direction=(x * light_slope, y * light_slope, 1), wavelengths=(850,))
            for name, (x, y) in corners.items()
        ),
        sequence=(Step(role="vein", wavelength=850, banks=tuple(corners)),),
    )


@dataclass(frozen=True)
class DorsalPresentation(HandScene):
    """The back of a fist with the wrist at the top, or a photograph of it on one of `ARTEFACTS`."""

    _: KW_ONLY
    rig: Rig = field(default_factory=dorsal_rig, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.species:
            require_one_of("species", self.species, ARTEFACTS)

    def surfaces(self) -> "list[Surface]":
        from candy_bio.simulation.people.dorsal import back_of_hand

        return [back_of_hand(self)]

    def render(self, camera: Camera, step: Step | None, take: int = 0) -> NDArray[Any]:
        from candy_bio.simulation.attacks.displays import display_attack

        if not self.species:
            return super().render(camera, step, take)
        # The attacker takes a picture of their own, with a ring of LEDs round the phone's lens.
        photograph = Scene.render(replace(self, rig=dorsal_rig(light_slope=0.15)), camera, step, take)
        return display_attack(photograph, self.species, seed=int(generator(self, take).integers(2**62)))


def whole_number(name: str, value: object) -> int:
    if not isinstance(value, Integral):
        raise InputError(f"{name} is {value!r}; give a whole number")
    return int(value)


def require_one_of(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} {value!r} is not simulated; choose from {', '.join(map(str, choices))}")
