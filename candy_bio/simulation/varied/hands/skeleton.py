"""A whole right hand with its thumb and forearm, as chains of knots in mm.

The fingers point along y, the thumb is at +x, and the palm faces +z.
"""

from typing import Any, NamedTuple

import numpy as np

from candy_bio.simulation.optics.surfaces import Grid
from candy_bio.simulation.people.hands import LENGTH_MM, PALM_CENTRE, ROOT_MM, STRIP_MM
from candy_bio.simulation.varied.draws import Draws, sometimes

# Knots of a finger, as shares of its length: the base, then a waist and a joint twice over, and the tip.
_SHARES = np.array([0, 0.16, 0.35, 0.51, 0.66, 1])
# In a fist, the angle in radians by which each stretch between two knots has turned towards the palm.
_FIST_SLOPES = np.array([0, 1.3, 1.3, 2.8, 2.8, 3.5])


class Gesture(NamedTuple):
    """What a hand does beyond lying open. The default is the open hand that a vein sensor asks for."""

    spread: tuple[float, ...] = (0, 0, 0)
    """Degrees added to each gap between two fingers, from the index finger's side."""
    closed: tuple[float, ...] = (0, 0, 0, 0)
    """For each finger, 0 if it is stretched out, and about 1 if it is rolled up as in a fist."""
    thumb_across: float = 0
    """0 if the thumb is beside the palm, and up to 1 if it is folded right across the palm."""
    shows_back: bool = False
    """Whether the back of the hand faces the camera."""


def fingers(draws: Draws, size: float, gesture: Gesture) -> list[Grid]:
    """Four chains of knots, from the index to the little finger."""
    body, sensor = draws.body, draws.sensor

    # The person's own proportions. `pitch` is the distance between two neighbouring fingers.
    lengths = size * body.uniform(0.85, 1.1) * (np.array([71, 78, 72.5, 58]) + body.normal(0, 2, 4))
    radii = size * body.uniform(0.85, 1.15) * (np.array([10.1, 10.0, 9.4, 8.5]) + body.normal(0, 0.3, 4))
    bases = size * (np.array([-3, 0, -3, -11]) * body.uniform(0.6, 1.4) + body.normal(0, 1, 4))
    waist = body.uniform(0, 0.12)
    profile = 1 - body.uniform(0.08, 0.33) * _SHARES - waist * np.array([0.6, 1, -0.2, 0.4, 0, 0])
    pitch = (radii[1:] + radii[:-1]) * body.uniform(0.96, 1.12) + sometimes(body, 0.15, 6)

    # Closed fingers lean on each other. A sensor's guides decide how far people spread and bend them.
    touching = (radii[1:] + radii[:-1]) * np.array([[profile[2]], [profile[4]]])
    leaning = ((touching - pitch) / (np.array([[0.35], [0.66]]) * lengths[1])).max(axis=0) - 0.01
    spread = sometimes(sensor, 0.45, 20) * np.exp(draws.habit(0.3, 3)) + draws.shot.exponential(1, 3) ** 2
    widest = 32 + np.divide(gesture.spread, 3)
    gaps = leaning + np.radians(np.minimum(spread + gesture.spread, widest))
    pitch += 12 * np.maximum(gaps, 0)  # a finger turns about its knuckle, which lies well inside the palm
    columns = np.r_[pitch[0], 0, -np.cumsum(pitch[1:])]
    headings = np.r_[gaps[0], 0, -np.cumsum(gaps[1:])] + np.radians(draws.habit(2.5)) + 0.2 * gaps[1]

    # Each finger bends towards the palm at its three joints, and curves a little sideways.
    curl = sometimes(sensor, 0.35, 30) * np.exp(draws.habit(0.3, 4))
    flexion = np.radians(curl[:, None] * sensor.uniform((0, 0.4, 0.2), (1, 1.2, 0.8)) + draws.habit(4, 3))
    sway = body.normal(0, 0.05) + np.array([-1, 0, 0.3, 1]) * sometimes(body, 0.6, 0.15)

    chains = []
    for n in range(4):
        radius = radii[n] * np.r_[1, profile]
        along = np.r_[-ROOT_MM, _SHARES * (lengths[n] - radius[-1] * (_SHARES == 1))]
        slope = np.minimum(np.r_[0, np.cumsum(flexion[n])[[0, 0, 1, 1, 2]]], 1.3)
        if gesture.closed[n]:
            slope = gesture.closed[n] * _FIST_SLOPES
        heading = headings[n] + sway[n] * np.r_[0, _SHARES[:-1]] * (gaps.mean() > 0.05 or 0.3)
        steps = np.diff(along)[:, None] * _direction(heading, slope)
        centres = np.r_[np.zeros((1, 3)), np.cumsum(steps, axis=0)] + (columns[n], bases[n] - ROOT_MM, 0)
        chains.append(np.c_[centres, radius, np.full(7, (n + 0.5) * STRIP_MM), along + ROOT_MM])
    return chains


def thumb(draws: Draws, size: float, index: Grid, palm_length: float, across: float) -> Grid:
    """The thumb's four knots, from the root of its ball to its tip.

    It lies against the index finger or stands apart, unless it is folded `across` the palm.
    """
    body, sensor = draws.body, draws.sensor
    radii = size * body.uniform(0.9, 1.15) * np.array([17, 13, 10.5, 8.5])
    bones = size * body.uniform(0.88, 1.12) * np.array([45, 33, 24]) * body.uniform(0.92, 1.08, 3)
    root = np.array([index[1, 0] - 6 * size, 12 * size - palm_length, body.uniform(1, 8)])

    # Each bone's heading in the plane of the palm, and its lift out of that plane.
    beside = index[1, 0] + index[1, 3] + radii[2] + sensor.uniform(-7, 7) + draws.habit(2)
    lean = np.arcsin(np.clip((beside + sensor.uniform(-3, 6) - root[0]) / bones[0], 0, 0.9))
    apart = max(sometimes(sensor, 0.5, 1) + draws.habit(0.06), 0)
    headings = np.array([lean, sensor.uniform(-0.15, 0.15), sensor.uniform(-0.35, 0.2)])
    headings += apart * np.array([0.4, sensor.uniform(0.6, 1.2), sensor.uniform(0.5, 1.7)])
    lift = sensor.uniform((0, -0.2, -0.2), (0.3, 0.3, 0.3)) + draws.habit(0.06, 3)
    if across:
        headings = np.array([sensor.uniform(0.1, 0.6), -1.3 * across, -sensor.uniform(1.2, 2.2) * across])
        lift += (0.35, 0.25, -0.1)
    centres = root + np.r_[np.zeros((1, 3)), np.cumsum(bones[:, None] * _direction(headings, lift), axis=0)]
    return np.c_[centres, radii, np.full(4, 1.5 * STRIP_MM), -np.r_[0, np.cumsum(bones)] + 20]


def palm(
    draws: Draws, size: float, chains: list[Grid], thumb_chain: Grid, length: float, may_be_ball: bool
) -> Grid:
    """(N, 2, 6) capsules: a bone under each finger, the webs between them, and the two balls of the palm."""
    body = draws.body
    knuckles = np.array([chain[1, :4] for chain in chains])
    knuckles += (0, -11.5 * size, body.uniform(0, 2), -1)
    middle, narrowing = knuckles[:, 0].mean(), body.uniform(0.3, 0.6)
    heels = [(middle + narrowing * (x - middle), 8 - length, 0, 12 * size) for x in knuckles[:, 0]]
    pairs: list[Any] = list(zip(heels, knuckles, strict=True))

    # The webs between the fingers.
    webs = np.add((knuckles[1:] + knuckles[:-1]) / 2, (0, body.uniform(-4, 1), -2, -2))
    pairs += [((middle + narrowing * (web[0] - middle), -0.7 * length, -2, 10), web) for web in webs]

    # The ball below the little finger, and then the ball of the thumb.
    edge = knuckles[3, 0] + size * body.uniform(-1, 9)
    pairs.append(
        ((edge + 7, 24 * size - length, body.uniform(0, 4), 14 * size), (edge, -0.5 * length, 0, 12))
    )
    pairs.append((thumb_chain[0, :4], thumb_chain[1, :4] - (0, 0, 0, 2)))
    pairs.append(((middle + 14, 30 * size - length, body.uniform(0, 6), 14 * size), pairs[-1][1]))

    # The web between the thumb and the index finger.
    web = knuckles[0] - (0, body.uniform(8, 26), 3, 2)
    pairs.append(((web + thumb_chain[0, :4]) / 2, (web + thumb_chain[1, :4]) / 2 - (0, 0, 3, 1)))
    pairs.append((thumb_chain[0, :4] - (0, 0, 4, 3), web))
    if may_be_ball and body.random() < 0.06:  # a mitten or a cut-out is rounder than any hand
        ball = (middle, -0.48 * length, -30 * size, body.uniform(0.42, 0.55) * length)
        pairs = [*pairs[:7], (ball, np.add(ball, (0, 1, 0, 0)))]
    return _with_palm_places(np.array(pairs), middle)


def forearm(draws: Draws, size: float, palm_capsules: Grid) -> Grid:
    """(2, 2, 6) capsules side by side, which may be too short to leave the picture."""
    wrist, body = palm_capsules[:4, 0, :3].mean(axis=0) - (0, 6, 6), draws.body
    radius, half_gap = size * body.uniform(15, 20), size * body.uniform(7, 11)
    length = draws.sensor.choice([1, 40, 260], p=[0.1, 0.1, 0.8])
    elbow = wrist - length * _direction(draws.habit(0.15), draws.habit(0.1) + 0.1)
    ends = np.array([[*wrist, radius], [*elbow, radius + length * body.uniform(0.03, 0.08)]])
    side_by_side = np.array([np.add(ends, (side * half_gap, 0, 0, 0)) for side in (-1, 1)])
    return _with_palm_places(side_by_side[:, ::-1], 0)


def _direction(heading: Grid, slope: Grid) -> Grid:
    """Unit vectors that turn from y towards x by `heading`, and rise towards z by `slope`."""
    return np.stack(
        [np.sin(heading) * np.cos(slope), np.cos(heading) * np.cos(slope), np.sin(slope)], axis=-1
    )


def _with_palm_places(capsules: Grid, middle: float) -> Grid:
    """The capsules, with each knot's place in the map of the palm's skin added."""
    return np.dstack([capsules, capsules[..., :2] + (PALM_CENTRE - middle, LENGTH_MM - ROOT_MM)])
