"""The back of a fist, with the wrist at the top and the knuckles at the bottom."""

from dataclasses import replace

import cv2
import numpy as np

from candy_bio.simulation.memory import keep_latest
from candy_bio.simulation.optics.surfaces import (
    NEUTRAL,
    Material,
    Patch,
    Pigment,
    Plane,
    Surface,
    bell,
    blur,
    grid,
    mottle,
)
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.people.poses import held_pose
from candy_bio.simulation.people.skin import at_capture, living_skin, vein_depth
from candy_bio.simulation.people.vessels import Bed, Vessels, grow
from candy_bio.simulation.recipes import HandRecipe
from candy_bio.simulation.seeds import bounded_normal, generator
from candy_bio.simulation.truth import HAND

# The skin's maps start at the forearm, so that the veins drain that way.
PX_PER_MM = 2.5
WIDTH_MM, LENGTH_MM, KNUCKLES_MM = 130, 140, 125
MAP_SHAPE = (int(LENGTH_MM * PX_PER_MM), int(WIDTH_MM * PX_PER_MM))
KNUCKLE_Y = -27


def back_of_hand(scene: HandRecipe) -> Surface:
    """Build the back of the hand as it is in one capture, posed before the camera."""
    skin = at_capture(_skin(scene.owner, scene.hand, scene.veins), scene.generator("skin"))
    fist = _fist(scene)
    return held_pose(scene).place(Surface([fist if scene.hand == "right" else fist.mirrored()], skin))


def _fist(scene: HandRecipe) -> Patch:
    """Build the shape of a right fist, whose thumb is at +x.

    The grid's columns go around the hand, and its rows go from the rounded front back to the forearm. The
    shape is the person's, but the wrist bends and the grip tightens anew in each capture.
    """
    rng = generator("fist", scene.owner)
    held = scene.generator("grip")
    size = (1.04 if scene.owner.gender == "male" else 0.94) + bounded_normal(rng, 0.04)

    # `side` runs from -1 to 1 across the hand, and `back` is the distance behind the knuckles in mm.
    angle = np.linspace(-1.8, 1.8, 91)
    side = np.sin(angle)
    dome = np.linspace(np.pi / 2 - 0.02, 0, 12, endpoint=False)
    back = np.r_[-11 * np.sin(dome), np.linspace(0, 1, 44) ** 1.4 * KNUCKLES_MM][:, None]

    # The hand narrows to the wrist, bulges at the base of the thumb, and is rounded at the front.
    to_wrist = 0.5 + 0.5 * np.tanh((back - rng.normal(62, 4)) / 24)
    half_width = size * (rng.normal(42, 1.2) * (1 - to_wrist) + rng.normal(28, 1.2) * to_wrist)
    half_width = half_width + rng.uniform(1, 6) * bell(back - 38, 16) * np.maximum(side, 0)
    half_width *= np.r_[np.cos(dome) ** 0.12, np.ones(44)][:, None]

    # The knuckles, and the tendons that converge behind them, stand out more under a tighter grip.
    knuckles = np.array([-0.78, -0.33, 0.19, 0.74]) + rng.normal(0, 0.025, 4)
    ridges = bell(side[:, None] - knuckles, 0.125) @ rng.uniform(0.7, 1.2, 4)
    converging = knuckles * (1 - back[..., None] / 160)
    tendons = bell(side[:, None] - converging, 0.06).sum(axis=-1) * bell(back - 15, 22)
    grip = rng.uniform(0.7, 1.2) * held.lognormal(0, 0.12)
    height = size * rng.normal(24, 1.5) + grip * (5.5 * ridges * bell(back + 1, 11) + 0.5 * tendons)
    z = height * np.cos(angle) * np.r_[np.cos(dome), np.ones(44)][:, None]

    # The wrist bends to one side, and the row of knuckles is arched.
    wrist_bend = rng.normal(0, 4) + held.normal(0, 3)
    x = half_width * side + wrist_bend * (np.maximum(back, 0) / 90) ** 2
    arch = rng.normal(11, 2) * (side - 0.25) ** 2 - 6.5 * grip * ridges * bell(back + 11, 12)
    y = KNUCKLE_Y + size * back + arch * bell(np.maximum(back, 0), 35)

    # The skin slides over the veins' bed as the fist closes.
    slip = 0.5 * np.stack([mottle(held, z.shape, 20) for _ in range(2)], axis=-1)
    places = grid(WIDTH_MM / 2 + 22 * side + 17 * angle, KNUCKLES_MM - back) + slip
    return Patch(grid(x, y, z - 20), places, label=HAND)


@keep_latest
def _skin(person: Person, hand: str, veins: int) -> Material:
    """Build the skin of the back of one hand, with its veins and hair. It is the same in every capture."""
    rng = generator("dorsal veins", person, hand, veins)
    trunks = int(rng.integers(5, 9))
    depth = 1.5 * vein_depth(person)
    bed = Bed(15, WIDTH_MM - 30, KNUCKLES_MM, trunks, branches=20, radius=1.9, depth=depth, meander=3.6)
    marks = generator("dorsal marks", person, hand)
    furrows = 0.015 * np.abs(mottle(marks, MAP_SHAPE, 0.8 * PX_PER_MM, stretch=4))
    skin = living_skin(person, Vessels(grow(rng, bed), MAP_SHAPE, PX_PER_MM), furrows, marks)
    swelling = marks.uniform(0, 2) * skin.pigments[1].amount  # the veins raise the skin
    hair = Pigment(_hair(person, marks), NEUTRAL)
    return replace(skin, pigments=(*skin.pigments, hair), relief=swelling + np.asarray(skin.relief))


def _hair(person: Person, rng: np.random.Generator) -> Plane:
    """Draw the hairs, as a map of how much light they absorb."""
    count = int(generator("hair", person).exponential(350 if person.gender == "male" else 40))
    roots = rng.uniform((0, 0), (WIDTH_MM, KNUCKLES_MM - 20), (count, 1, 2))
    strands = roots + np.array([[0], [1]]) * rng.normal((3, 1), 1, (count, 1, 2))
    canvas = np.zeros(MAP_SHAPE, np.uint8)
    cv2.polylines(canvas, list((strands * PX_PER_MM).astype(np.int32)), False, (255,), 1, cv2.LINE_AA)
    return blur(canvas.astype(np.float32), 0.4) * (rng.uniform(0.04, 0.12) / 255)
