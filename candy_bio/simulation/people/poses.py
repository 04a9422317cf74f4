"""How a hand, or anything in its place, is held before the cameras."""

from typing import NamedTuple

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Grid, Surface
from candy_bio.simulation.recipes import HandRecipe
from candy_bio.simulation.seeds import bounded_normal


class Pose(NamedTuple):
    """The turn and the shift of something that is held before the cameras.

    Angles are in radians. Roll is about the fingers' axis, pitch is across it, and yaw is in the picture's
    plane.
    """

    roll: float
    pitch: float
    yaw: float
    shift: tuple[float, float, float]

    @property
    def rotation(self) -> Grid:
        turns = ((0.0, 0.0, self.yaw), (self.pitch, 0.0, 0.0), (0.0, self.roll, 0.0))
        return np.linalg.multi_dot([cv2.Rodrigues(np.array(turn))[0] for turn in turns])

    def place(self, surface: Surface) -> Surface:
        """Return the surface in this pose."""
        return surface.moved(self.rotation, self.shift)


def held_pose(scene: HandRecipe) -> Pose:
    """Draw the pose of a presentation.

    Hands and attacks share one distribution, so that a pose never tells them apart.
    """
    rng = scene.generator("pose")
    roll, pitch, yaw = (np.radians(bounded_normal(rng, degrees)) for degrees in (6, 4, 3.5))
    distance = scene.rig.distance_mm * (1 + bounded_normal(rng, 0.036))
    return Pose(roll, pitch, yaw, (bounded_normal(rng, 3.5), bounded_normal(rng, 2.5), -distance))
