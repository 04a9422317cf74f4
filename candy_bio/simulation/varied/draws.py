"""The random numbers of one picture, sorted by how long each choice lasts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.simulation.optics.surfaces import Plane


class Draws(NamedTuple):
    """Four streams of random numbers: for a person's body, a sensor, a visit and a single shot.

    How many numbers are taken from one stream must never depend on what another stream gave. Otherwise a
    second visit, say, would also change the sensor.
    """

    body: np.random.Generator
    sensor: np.random.Generator
    visit: np.random.Generator
    shot: np.random.Generator

    def habit(self, deviation: float, size: int | None = None) -> Any:
        """A normal draw that changes much between visits, and half as much between shots."""
        change = 0.9 * self.visit.normal(size=size) + 0.45 * self.shot.normal(size=size)
        return deviation * np.clip(change, -2.5, 2.5)


class Sketch(NamedTuple):
    """A scene before the camera records it."""

    light: Plane
    """About 1 on well-lit skin."""
    labels: NDArray[np.uint8]
    """As in `Truth`."""


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number from `low` to `high` whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: np.random.Generator, share: float, high: float, low: float = 0) -> float:
    """A uniform number from `low` to `high` in this share of the draws, and otherwise 0."""
    return float(rng.uniform(low, high) * (rng.random() < share))


def axes(shape: tuple[int, ...], degrees: float = 0) -> tuple[Plane, Plane]:
    """Each pixel's distance from the middle, along a direction and across it."""
    y, x = (np.arange(side, dtype=np.float32) - np.float32(side - 1) / 2 for side in shape)
    cos, sin = np.float32(np.cos(np.radians(degrees))), np.float32(np.sin(np.radians(degrees)))
    return x * cos + y[:, None] * sin, y[:, None] * cos - x * sin
