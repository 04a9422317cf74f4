"""Recipes: the few values, such as a person and a seed, from which everything in a scene is drawn.

The parts of the renderer take a recipe. The scenes of `scenes` are recipes that can also render themselves.
"""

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
    """The base of every scene.

    A recipe's `repr` seeds its noise, so renaming a class or a field would change its pixels. The `repr`
    leaves the rig out.
    """

    _: KW_ONLY
    seed: int = 0
    rig: Rig = field(default_factory=load_rig, repr=False)

    hand_held = False
    """Whether the subject trembles, and its exposure varies, from one frame or capture to the next."""

    def __post_init__(self) -> None:
        self._convert_to_int("seed")

    @abstractmethod
    def surfaces(self) -> "list[Surface]":
        """Return the scene's surfaces, from the farthest to the nearest."""

    def _convert_to_int(self, *names: str) -> None:
        """Convert these fields to Python's `int`, or refuse them.

        The numbers 7 and `np.int64(7)` are equal but print differently, and so would get different noise.
        """
        for name in names:
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))


@dataclass(frozen=True)
class HandRecipe(Recipe):
    """One presentation of a person's hand, or of an attack that copies it."""

    person: int
    hand: str = "right"
    capture: int = 1
    species: str = ""
    _: KW_ONLY
    cohort: str = "dataset"
    veins: int = 0

    hand_held = True

    def __post_init__(self) -> None:
        self._convert_to_int("seed", "person", "capture", "veins")
        for name in ("hand", "species", "cohort"):
            object.__setattr__(self, name, str(getattr(self, name)))
        require_one_of("hand", self.hand, HANDS)

    @property
    def owner(self) -> Person:
        return Person(self.person, self.seed, self.cohort)

    def generator(self, purpose: str) -> np.random.Generator:
        """Return the random numbers of this presentation for one purpose. They do not depend on `veins`."""
        return generator(purpose, type(self).__name__, self.owner, self.hand, self.capture, self.species)


def whole_number(name: str, value: object) -> int:
    """Return a value as an `int`, or refuse it under the name of its parameter."""
    if not isinstance(value, Integral):
        raise InputError(f"{name} is {value!r}; give a whole number")
    return int(value)


def require_one_of(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among the choices, under the name of its parameter."""
    if value not in choices:
        raise InputError(f"{name} {value!r} is not simulated; choose from {', '.join(map(str, choices))}")
