"""The palm side of a hand: four closed fingers and the palm that they leave.

A hand is built as a right hand, with its index finger at +x, and mirrored if it is a left one.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from candy_bio.simulation.memory import keep_latest
from candy_bio.simulation.optics.surfaces import Grid, Material, Patch, Plane, Surface, bell, blur, grid
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.people.skin import at_capture, living_skin, vein_depth
from candy_bio.simulation.people.vessels import Bed, Vessels, grow
from candy_bio.simulation.recipes import HandRecipe
from candy_bio.simulation.seeds import bounded_normal, generator
from candy_bio.simulation.truth import HAND

# The skin's maps hold the four fingers unrolled side by side, and then the palm.
PX_PER_MM = 3.5
STRIP_MM, PALM_MM, LENGTH_MM = 42, 116, 104
MAP_SHAPE = (int(LENGTH_MM * PX_PER_MM), int((4 * STRIP_MM + PALM_MM) * PX_PER_MM))
PALM_CENTRE = 4 * STRIP_MM + PALM_MM / 2
FINGER_BED = Bed(5, STRIP_MM - 10, LENGTH_MM - 4, trunks=6, branches=32, radius=0.5, depth=1.1, meander=1.7)
PALM_BED = Bed(
    4 * STRIP_MM + 8, PALM_MM - 16, LENGTH_MM, trunks=9, branches=36, radius=0.8, depth=1.9, meander=3.5
)
MM_PER_RADIAN = 8.5
ROOT_MM = 10
"""How far a finger reaches back into the palm."""
ORIGIN = np.array([-8.0, 31.0, 7.0])
"""The point that a person aims at the middle of the view, from the base of the middle finger's axis."""


@dataclass(frozen=True, eq=False)
class HandShape:
    """The sizes of one hand's fingers, in mm. Each array has the index, middle, ring and little finger."""

    lengths: Grid
    bases: Grid
    half_widths: Grid
    tapers: Grid
    joints: Grid
    """(4, 2): distances of the two joints from a finger's base."""
    knuckles: float
    bend: float

    def half_width(self, finger: int, y: Grid) -> Grid:
        """Return half of a finger's width at each height `y`."""
        narrowing = self.tapers[finger] * (y - self.bases[finger]) / self.lengths[finger]
        return self.half_widths[finger] * (1 - narrowing)

    def centre(self, finger: int, y: Grid, spread: Grid) -> Grid:
        """Return the x of a finger's axis at each height `y`.

        Each finger lies against its neighbour on the side of the middle finger, and parts from it by the
        angle `spread`.
        """
        if finger == 1:
            return self.bend * np.maximum(y / self.lengths[1], 0) ** 2
        inner, side = (1, 1) if finger == 0 else (finger - 1, -1)
        gap = spread[finger] * np.maximum(y - self.bases[finger], 0) - 0.35
        distance = self.half_width(inner, y) + self.half_width(finger, y) + gap
        return self.centre(inner, y, spread) + side * distance


def hand_of(scene: HandRecipe) -> Surface:
    """Build the hand as it is in one capture, before it is posed for the cameras."""
    skin = at_capture(palmar_skin(scene.owner, scene.hand, scene.veins), scene.generator("skin"))
    return Surface(_patches(scene), skin)


def hand_shape(person: Person, hand: str) -> HandShape:
    """Draw the sizes of one hand. A person's two hands are nearly mirror images."""
    rng = generator("shape", person)
    this_hand = generator("shape", person, hand)
    size = (1.03 if person.gender == "male" else 0.95) + bounded_normal(rng, 0.035)
    build = size * (1.03 if person.gender == "male" else 0.96) * (1 + bounded_normal(rng, 0.04))
    lengths = size * (np.array([71, 78, 72.5, 58]) + rng.normal(0, 1.2, 4) + this_hand.normal(0, 0.5, 4))
    return HandShape(
        lengths=lengths,
        bases=size * (np.array([-3, 0, -3, -10.5]) + rng.normal(0, 0.7, 4)),
        half_widths=build
        * (np.array([10.1, 10.0, 9.4, 8.5]) + rng.normal(0, 0.22, 4) + this_hand.normal(0, 0.1, 4)),
        tapers=rng.uniform(0.17, 0.26) + rng.normal(0, 0.015, 4),
        joints=lengths[:, None] * (np.array([0.34, 0.66]) + rng.normal(0, 0.014, (4, 2))),
        knuckles=rng.uniform(0.03, 0.07),
        bend=rng.normal(-0.5, 1.2),
    )


def _patches(scene: HandRecipe) -> list[Patch]:
    """Build the four fingers and the palm. The fingers bend, roll and spread anew in each capture."""
    shape = hand_shape(scene.owner, scene.hand)
    rng = scene.generator("fingers")
    spread = np.radians(np.minimum(rng.exponential(0.4, 4), 1.6))
    flexion = np.radians(
        (3 + bounded_normal(rng, 3)) * np.array([0.6, 1.2, 0.8]) + rng.normal(0, 1.2, (4, 3))
    )
    rolls = np.radians(np.array([-6, 0, 3, 8]) + rng.normal(0, 4, 4))
    patches = [_finger(shape, finger, spread, flexion[finger], rolls[finger]) for finger in range(4)]
    patches.append(_palm(shape, cupping=rng.uniform(1, 4)))
    patches = [patch._replace(points=patch.points - ORIGIN) for patch in patches]
    return patches if scene.hand == "right" else [patch.mirrored() for patch in patches]


def _finger(shape: HandShape, finger: int, spread: Grid, flexion: Grid, roll: float) -> Patch:
    """Build one finger as a tube with a rounded tip. `flexion` has the angles of its three joints."""
    length = shape.lengths[finger]
    joints = np.array([0, *shape.joints[finger]])

    # The grid's rows lie at these distances from the base: 40 on the tube, and 11 on the dome of the tip.
    tip = 1.15 * shape.half_widths[finger]
    dome = np.linspace(0, np.pi / 2 - 0.02, 11)
    along = np.r_[np.linspace(-ROOT_MM, length - tip, 40, endpoint=False), length - tip + tip * np.sin(dome)]
    y = along + shape.bases[finger]
    from_joints = along[:, None] - joints

    # The finger is wider and flatter at its joints, and narrows where it enters the palm.
    half_width = shape.half_width(finger, y) * np.r_[np.ones(40), np.cos(dome)]
    half_width *= 1 + shape.knuckles * (bell(from_joints, 6) @ (0, 1, 0.8))
    half_width *= 1 - 0.2 * (np.minimum(along, 0) / ROOT_MM) ** 2
    half_depth = 0.9 * half_width * (1 - bell(from_joints, 3) @ (0.02, 0.15, 0.12))

    # Its axis bends towards the camera at each joint.
    slope = (0.5 + 0.5 * np.tanh(from_joints / 4)) @ flexion
    steps = np.diff(along, prepend=along[0])
    axis = grid(
        shape.centre(finger, y, spread),
        y[0] + np.cumsum(steps * np.cos(slope)),
        np.cumsum(steps * np.sin(slope)),
    )

    # The grid's columns go around the axis, on a section that is a little fuller than an ellipse.
    angle = np.linspace(-2.2, 2.2, 27)
    fullness = 1 + 0.04 * np.sin(2 * angle) ** 2
    across = np.outer(half_width, fullness * np.sin(angle))
    out = np.outer(half_depth, fullness * np.cos(angle))
    points = axis[:, None] + grid(across, -out * np.sin(slope)[:, None], out * np.cos(slope)[:, None])

    # The palm holds a finger's base still, so it twists more towards its tip.
    twist = roll * (0.5 + 0.7 * along / length)
    column = (finger + 0.5) * STRIP_MM + MM_PER_RADIAN * (angle - twist[:, None])
    return Patch(points, grid(column, along[:, None] + ROOT_MM), label=finger + 1)


def _palm(shape: HandShape, cupping: float) -> Patch:
    """Build the palm as a slab with rounded edges. `cupping` is the depth of its hollow in mm."""
    centres = np.array([shape.centre(finger, shape.bases[finger], np.zeros(4)) for finger in range(4)])
    left, right = centres[3] + 1, centres[0] - 0.5

    # The grid's columns go around the left edge, across the flat core, and around the right edge.
    edge = np.linspace(0.15, 2, 9)
    angle = np.r_[-edge[::-1], np.zeros(30), edge]
    core = np.r_[np.full(9, left), np.linspace(left, right, 30), np.full(9, right)]

    # Its rows go from the wrist to the rounded rim at the fingers. `back` is the distance behind that rim.
    dome = np.linspace(0, np.pi / 2 - 0.02, 9)
    back = np.r_[np.geomspace(88, 4, 20) - 2, -9 * np.sin(dome)][:, None]
    radius = 0.97 * shape.half_widths[1] + 4.5 * np.tanh(np.maximum(back, 0) / 25)
    radius *= np.r_[np.ones(20), np.cos(dome)][:, None]
    x = core + radius * np.sin(angle)
    rim = np.polyval(np.polyfit(centres, shape.bases, 2), core) - 3

    between_fingers = (centres[1:] + centres[:-1]) / 2
    pads = 0.9 * bell(x[..., None] - between_fingers, 6).sum(axis=-1) * bell(back - 6, 7)
    hollow = cupping * bell(x - core.mean(), 17) * bell(back - 38, 16)
    ball_of_thumb = 6 * bell(x - right, 16) * bell(back - 62, 17)
    z = (radius + pads - hollow + ball_of_thumb) * np.cos(angle)

    places = grid(PALM_CENTRE + core - core.mean() + 11 * angle, LENGTH_MM - 10 - back)
    return Patch(grid(x, rim - back, z), places, label=HAND)


@keep_latest
def palmar_skin(person: Person, hand: str, veins: int) -> Material:
    """Build the skin of one hand, with its veins and creases. It is the same in every capture."""
    rng = generator("veins", person, hand, veins)
    depth = vein_depth(person)
    finger = FINGER_BED._replace(depth=FINGER_BED.depth * depth)
    beds = [
        finger._replace(left=finger.left + n * STRIP_MM, trunks=int(rng.integers(6, 8))) for n in range(4)
    ]
    beds.append(PALM_BED._replace(depth=PALM_BED.depth * depth))
    vessels = Vessels(np.concatenate([grow(rng, bed) for bed in beds]), MAP_SHAPE, PX_PER_MM)
    marks = generator("marks", person, hand)
    return living_skin(person, vessels, _creases(hand_shape(person, hand), marks), marks)


def _creases(shape: HandShape, rng: np.random.Generator) -> Plane:
    """Draw the creases of the fingers and the lines of the palm, as a map of their depth in mm."""
    canvas = np.zeros(MAP_SHAPE, np.uint8)
    along = np.linspace(-1, 1, 12)

    def draw(x: Grid, y: Grid, depth: float) -> None:
        line = (grid(x, y) + rng.normal(0, 0.12, (along.size, 2))) * PX_PER_MM * 16
        cv2.polylines(canvas, [line.astype(np.int32)], False, (255 * depth,), 1, cv2.LINE_AA, shift=4)

    for finger, (first, second) in enumerate(shape.joints + ROOT_MM):
        middle = (finger + 0.5) * STRIP_MM
        # Fine lines run along the finger.
        for x, y, length, lean in rng.uniform((-9, ROOT_MM, 2, -1), (9, second, 6, 1), (8, 4)):
            draw(middle + x + lean * along, y + length * along, 0.2)
        # Two folds cross it at its base, and two at each joint.
        for y in (ROOT_MM + 1.5, ROOT_MM + 4, first - 1.2, first + 1.2, second, second + rng.normal(0, 2)):
            offset, lean, bow = rng.normal(0, (1.5, 0.6, 0.8))
            draw(
                middle + offset + rng.uniform(8, 14) * along,
                y + lean * along + bow * along**2,
                rng.uniform(0.4, 1),
            )
    # The palm has three main lines.
    for x, y, reach, rise, bow in ((-14, 76, 32, 4, 5), (10, 62, 34, 9, -2), (26, 48, 16, 22, -9)):
        x, y, rise, bow = rng.normal((x, y, rise, bow), 1.5)
        draw(
            PALM_CENTRE + x + reach * along - min(bow, 0) * along**2,
            y + rise * along + max(bow, 0) * along**2,
            1,
        )
    return blur(canvas.astype(np.float32), 0.35 * PX_PER_MM) * (rng.uniform(0.3, 0.6) / 255)
