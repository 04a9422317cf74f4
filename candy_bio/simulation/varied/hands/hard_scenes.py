"""Hands in the conditions that mislead a region finder, for the finders to learn from.

The hands make gestures, wear sleeves, cast shadows, and lie partly outside the lamp's beam. Every choice is
drawn anew for each scene, so these scenes belong to no made-up sensor. Lengths are in mm.
"""

import cv2
import numpy as np
from numpy.random import Generator

from candy_bio.simulation.optics.surfaces import Plane, blur, mottle
from candy_bio.simulation.truth import FOREARM, HAND
from candy_bio.simulation.varied.draws import Draws, Sketch, axes, log_uniform, sometimes
from candy_bio.simulation.varied.hands.skeleton import Gesture
from candy_bio.simulation.varied.hands.whole_hand import HandLayer
from candy_bio.simulation.varied.surroundings import room

_DIMMEST_VISIBLE = 0.04
"""Skin that gets less than this share of the lamp's light is labelled as background."""


def open_gesture(rng: Generator) -> Gesture:
    """Four stretched fingers, often spread widely. At times the thumb is folded across the palm."""
    spread = sometimes(rng, 0.6, 20) * rng.lognormal(0, 0.35, 3)
    spread[2] += sometimes(rng, 0.3, 22)  # the little finger can stand far out
    return Gesture(spread=tuple(spread), thumb_across=sometimes(rng, 0.2, 1, low=0.25))


def closed_gesture(rng: Generator) -> Gesture:
    """One to four of the fingers rolled up."""
    is_closed = rng.permutation(4) < rng.integers(1, 5)
    closed = is_closed * rng.uniform(0.75, 1.1, 4)
    return open_gesture(rng)._replace(closed=tuple(closed), thumb_across=sometimes(rng, 0.6, 1, low=0.25))


def fist_gesture(rng: Generator) -> Gesture:
    """A fist, seen from the back of the hand."""
    closed = rng.uniform(0.7, 1.25) + rng.normal(0, 0.04, 4)
    return Gesture(closed=tuple(closed), thumb_across=sometimes(rng, 0.8, 1, low=0.2), shows_back=True)


def hard_scene(hand: HandLayer, draws: Draws, background: str, narrow_beam: bool = False) -> Sketch:
    """Put a hand in front of a "room", a bright "wall", or the "legs" of its owner.

    A `narrow_beam` lights the palm and leaves the fingers dim, as a palm sensor's lamps do.
    """
    rng, shape = draws.sensor, hand.labels.shape
    if rng.random() < 0.35:
        hand = _with_sleeve(hand, rng)
    if rng.random() < 0.15:
        hand = _with_strap(hand, rng)

    if background == "wall":
        behind = room(draws, shape, log_uniform(rng, 0.5, 2.5))
    elif background == "legs":
        behind = _legs(hand, draws)
    else:
        behind = room(draws, shape)

    if rng.random() < (0.75 if background == "wall" else 0.4):
        for _ in range(1 + (rng.random() < 0.25)):
            hand, behind = _lit_from_the_side(hand, behind, rng)
    if narrow_beam:
        hand, behind = _in_narrow_beam(hand, behind, rng)
    sketch = hand.before(behind)
    if narrow_beam and rng.random() < 0.25:
        sketch = _through_window(sketch, hand.px_per_mm, rng)
    return Sketch(sketch.light.astype(np.float32), sketch.labels)


def _up_the_arm(hand: HandLayer) -> Plane:
    """Each pixel's distance from the palm."""
    outside_palm = (hand.labels != HAND).view(np.uint8)
    return cv2.distanceTransform(outside_palm, cv2.DIST_L2, 3) / np.float32(hand.px_per_mm)


def _with_sleeve(hand: HandLayer, rng: Generator) -> HandLayer:
    """Cover the forearm with creased cloth, which is labelled as background."""
    off_arm = cv2.distanceTransform((hand.labels != FOREARM).view(np.uint8), cv2.DIST_L2, 3)
    near_arm = off_arm <= hand.px_per_mm * rng.uniform(2, 16)
    sleeve = near_arm & (_up_the_arm(hand) > rng.uniform(2, 60)) & np.isin(hand.labels, (0, FOREARM))

    creases = mottle(rng, sleeve.shape, hand.px_per_mm * rng.uniform(5, 25), log_uniform(rng, 0.3, 3))
    cloth = log_uniform(rng, 0.03, 1.2) * np.exp(rng.uniform(0.1, 0.35) * creases)
    return hand._replace(
        light=np.where(sleeve, cloth, hand.light),
        cover=np.maximum(hand.cover, sleeve),
        labels=hand.labels * ~sleeve,
    )


def _with_strap(hand: HandLayer, rng: Generator) -> HandLayer:
    """Put a watch or a bracelet round the wrist. It is labelled as part of the forearm."""
    beyond_edge = _up_the_arm(hand) - rng.uniform(2, 25)
    strap = (hand.labels == FOREARM) & (beyond_edge > 0) & (beyond_edge < log_uniform(rng, 4, 40))
    pattern = np.exp(rng.uniform(0, 0.9) * mottle(rng, strap.shape, max(6 * hand.px_per_mm, 2)))
    return hand._replace(light=np.where(strap, log_uniform(rng, 0.08, 0.8) * pattern, hand.light))


def _legs(hand: HandLayer, draws: Draws) -> Plane:
    """A dark floor, with rounded limbs that are dimmer than the hand, and perhaps the lamp's reflection."""
    rng, shape = draws.sensor, hand.labels.shape
    light = room(draws, shape, log_uniform(rng, 0.02, 0.25))
    folds = np.exp(rng.uniform(0, 0.2) * mottle(rng, shape, hand.px_per_mm * rng.uniform(10, 40)))
    for _ in range(rng.integers(1, 4)):
        along, across = (axis / np.float32(hand.px_per_mm) for axis in axes(shape, rng.uniform(0, 360)))
        beyond_knee = np.maximum(along - rng.uniform(-80, 60), 0)
        from_bone = np.hypot(across - rng.normal(0, 80), beyond_knee) / rng.uniform(25, 70)
        facing = np.sqrt(np.maximum(1 - from_bone**2, 0))
        limb = rng.uniform(0.12, 0.65) * folds * facing ** rng.uniform(0.2, 1)
        light = np.where(facing > 0, limb, light)
    if rng.random() < 0.35:
        x, y = axes(shape)
        from_glint = np.hypot(x - shape[1] * rng.uniform(-0.5, 0.5), y - shape[0] * rng.uniform(-0.5, 0.5))
        radius = hand.px_per_mm * rng.uniform(5, 25)
        light = light + rng.uniform(0.7, 4) * folds / (1 + (from_glint / radius) ** 2) ** 1.5
    return light


def _lit_from_the_side(hand: HandLayer, behind: Plane, rng: Generator) -> tuple[HandLayer, Plane]:
    """Cast the hand's shadow on the background, and darken the sides of the hand that face the shadow."""
    heading = rng.uniform(0, 2 * np.pi)
    away_from_lamp = hand.px_per_mm * np.array([np.cos(heading), np.sin(heading)])

    def outline_moved(mm: float, softness: float) -> Plane:
        shift = np.c_[np.eye(2), mm * away_from_lamp]
        moved = cv2.warpAffine(hand.cover, shift, hand.cover.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return blur(moved, softness * hand.px_per_mm)

    shadow = outline_moved(log_uniform(rng, 3, 45), log_uniform(rng, 0.4, 7))
    far_sides = 1 - outline_moved(-rng.uniform(2, 10), rng.uniform(1.5, 5))
    light = hand.light * (1 - sometimes(rng, 0.7, 0.75) * far_sides)
    return hand._replace(light=light), behind * (1 - rng.uniform(0.2, 0.85) * shadow)


def _from_palm(labels: Plane, px_per_mm: float, rng: Generator) -> tuple[Plane, Plane]:
    """Each pixel's x and y, from a point near the middle of the palm."""
    moments = cv2.moments((labels == HAND).view(np.uint8))
    middle = np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1)
    rows, columns = np.indices(labels.shape, np.float32)
    x, y = (middle / px_per_mm + rng.normal(0, 9, 2)).tolist()
    return columns / np.float32(px_per_mm) - x, rows / np.float32(px_per_mm) - y


def _in_narrow_beam(hand: HandLayer, behind: Plane, rng: Generator) -> tuple[HandLayer, Plane]:
    """Let the light fall off with the distance from the palm. The background may have a light of its own."""
    distance = np.hypot(*_from_palm(hand.labels, hand.px_per_mm, rng))
    stray = log_uniform(rng, 0.02, 0.4)
    beam = stray + (1 - stray) * np.exp(-((distance / rng.uniform(50, 100)) ** rng.uniform(2, 6)))
    if rng.random() < 0.6:
        behind = behind * beam
    return hand._replace(light=hand.light * beam, labels=hand.labels * (beam > _DIMMEST_VISIBLE)), behind


def _through_window(sketch: Sketch, px_per_mm: float, rng: Generator) -> Sketch:
    """Hide all but the palm and its surroundings behind a plate with a round or square opening."""
    x, y = _from_palm(sketch.labels, px_per_mm, rng)
    squareness = rng.choice([2, 8])
    reach = np.abs(x / rng.uniform(62, 100)) ** squareness + np.abs(y / rng.uniform(62, 100)) ** squareness
    opening = blur((reach < 1).astype(np.float32), px_per_mm * log_uniform(rng, 0.4, 4))
    plate = log_uniform(rng, 0.01, 0.9) * np.exp(0.2 * mottle(rng, x.shape, 60 * px_per_mm))
    return Sketch(plate + opening * (sketch.light - plate), sketch.labels * (opening > 0.5))
