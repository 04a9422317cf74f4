"""Scenes: the things that can be put before a rig's cameras.

The renderer is imported only when a scene is rendered, so that listing a dataset stays quick.
"""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from candy_bio.rigs import Bank, Camera, Rig, Step
from candy_bio.simulation.attacks.species import ARTEFACTS, SPECIES
from candy_bio.simulation.recipes import HandRecipe, Recipe, require_one_of
from candy_bio.simulation.seeds import generator
from candy_bio.simulation.truth import Truth

if TYPE_CHECKING:
    from candy_bio.simulation.optics.surfaces import Surface


@dataclass(frozen=True)
class Scene(Recipe):
    """Something before a rig's cameras.

    Parameters
    ----------
    seed : int
        Another seed gives other noise, and other people.
    rig : Rig
        The cameras and lights.
    """

    def render(self, camera: Camera, step: Step | None, take: int = 0) -> NDArray[Any]:
        """Render one frame as the camera would store it: (H, W), or RGB from a colour camera.

        `step` may light any of the rig's banks at any wavelength, and None leaves them all off. Each value of
        `take` gives other noise.
        """
        from candy_bio.simulation.optics.rendering import view

        return view(self, camera).frame(step, take)

    def truth(self, camera: Camera) -> Truth:
        """Return what each pixel of the camera really shows."""
        from candy_bio.simulation.optics.rendering import view

        return view(self, camera).truth()


@dataclass(frozen=True)
class EmptyScene(Scene):
    """Nothing but the dark room.

    Parameters
    ----------
    seed : int
        Another seed gives other noise, and other people.
    rig : Rig
        The cameras and lights.
    """

    def surfaces(self) -> "list[Surface]":
        return []


@dataclass(frozen=True)
class MirrorSphere(Scene):
    """A polished ball with its centre on the rig's axis, at the working distance.

    Parameters
    ----------
    radius_mm : float
        The ball's radius.
    seed : int
        Another seed gives other noise, and other people.
    rig : Rig
        The cameras and lights.
    """

    radius_mm: float = 18

    def surfaces(self) -> "list[Surface]":
        from candy_bio.simulation.optics.targets import mirror_sphere

        return [mirror_sphere(self.radius_mm, self.rig.distance_mm)]


@dataclass(frozen=True)
class WhiteTarget(Scene):
    """A flat matte card that fills the view at the working distance.

    Parameters
    ----------
    seed : int
        Another seed gives other noise, and other people.
    rig : Rig
        The cameras and lights.
    """

    def surfaces(self) -> "list[Surface]":
        from candy_bio.simulation.optics.targets import white_card

        return [white_card(self.rig.distance_mm)]


@dataclass(frozen=True)
class HandScene(HandRecipe, Scene):
    """A person's hand, or an attack that copies it."""


@dataclass(frozen=True)
class Presentation(HandScene):
    """Four closed fingers with the palm towards the cameras, or one of `SPECIES` in their place.

    Parameters
    ----------
    person : int
        From 1.
    hand : {"left", "right"}
        Which hand.
    capture : int
        Each number has its own pose.
    species : str
        Empty for the hand itself; else an attack that copies it.
    cohort : str
        The people of any but "dataset", such as "training", are in no catalogue.
    veins : int
        Any but 0 gives the same hand, skin and pose with other veins.
    seed : int
        Another seed gives other noise, and other people.
    rig : Rig
        The cameras and lights.
    """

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
    """Return the dorsal-hand paper's box: one camera, and an 850 nm LED in each upper corner.

    The sizes are our guesses. `light_slope` is how far the LEDs lie to the side, for each unit of height.
    """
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
    """The back of a fist with the wrist at the top, or a photograph of it on one of `ARTEFACTS`.

    Parameters
    ----------
    person : int
        From 1.
    hand : {"left", "right"}
        Which hand.
    capture : int
        Each number has its own pose.
    species : str
        Empty for the hand itself; else an attack that copies it.
    cohort : str
        The people of any but "dataset", such as "training", are in no catalogue.
    veins : int
        Any but 0 gives the same hand, skin and pose with other veins.
    seed : int
        Another seed gives other noise, and other people.
    rig : Rig
        The cameras and lights.
    """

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
        from candy_bio.imaging.intensity import normalise
        from candy_bio.simulation.attacks.recapture import matching_gain
        from candy_bio.simulation.attacks.replays import displayed
        from candy_bio.simulation.optics.sensor import record

        if not self.species:
            return super().render(camera, step, take)
        # The attacker takes a picture of their own, with a ring of LEDs round the phone's lens.
        photograph = Scene.render(replace(self, rig=dorsal_rig(light_slope=0.15)), camera, step, take)
        rng = generator(self, take)
        light = displayed(normalise(photograph), ARTEFACTS[self.species], rng)
        gain = matching_gain(light, photograph) / camera.full_scale
        return record(light, gain, camera.full_scale, rng)
