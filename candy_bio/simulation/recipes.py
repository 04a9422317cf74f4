"""The few values that a scene follows from, and which are all that the renderer's parts know of it."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.rigs import Rig, load_rig
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.seeds import generator

if TYPE_CHECKING:
    from candy_bio.simulation.optics.surfaces import Surface

HANDS = ("left", "right")


@dataclass(frozen=True)
class Recipe(ABC):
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

    def _keep_whole(self, *names: str) -> None:
        # 7 and numpy's 7 are equal but print differently, and would get different noise.
        for name in names:
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))


@dataclass(frozen=True)
class HandRecipe(Recipe):
    person: int
    hand: str = "right"
    capture: int = 1
    species: str = ""
    _: KW_ONLY
    cohort: str = "dataset"
    veins: int = 0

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


def whole_number(name: str, value: object) -> int:
    if not isinstance(value, Integral):
        raise InputError(f"{name} is {value!r}; give a whole number")
    return int(value)


def require_one_of(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} {value!r} is not simulated; choose from {', '.join(map(str, choices))}")
