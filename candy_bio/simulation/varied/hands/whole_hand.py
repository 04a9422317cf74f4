"""A whole hand in any pose, lit from the front or from behind."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.simulation.optics.surfaces import Grid, Material, Plane, blur, mottle
from candy_bio.simulation.people.hands import ROOT_MM
from candy_bio.simulation.people.poses import Pose
from candy_bio.simulation.truth import FINGERS, FOREARM, HAND, THUMB
from candy_bio.simulation.varied.draws import Draws, Sketch, log_uniform, sometimes
from candy_bio.simulation.varied.hands import capsules, skeleton
from candy_bio.simulation.varied.hands.skeleton import Gesture
from candy_bio.simulation.varied.skin import skin_tone
from candy_bio.simulation.varied.surroundings import room


class HandLayer(NamedTuple):
    """A lit hand with no background yet."""

    light: Plane
    """About 1 on well-lit skin. It runs a pixel beyond the outline, so that the outline blends."""
    cover: Plane
    """The share of each pixel that the hand covers."""
    labels: NDArray[np.uint8]
    """As in `Truth`."""
    px_per_mm: float

    def before(self, background: Plane) -> Sketch:
        """The hand in front of a background."""
        return Sketch(background + self.cover * (self.light - background), self.labels)


def whole_hand(
    draws: Draws, skin: Material, shape: tuple[int, int], left: bool, close_up: bool, injured: float
) -> Sketch:
    """Draw an open hand in a room.

    A `close_up` shows the four fingers, and only as much of the rest as falls in the picture.
    `injured` is the chance that a finger is missing.
    """
    hand = hand_layer(draws, skin, shape, left, close_up=close_up, injured=injured)
    return hand.before(room(draws, shape))


def hand_layer(
    draws: Draws,
    skin: Material,
    shape: tuple[int, int],
    left: bool,
    *,
    close_up: bool = False,
    injured: float = 0,
    gesture: Gesture = Gesture(),  # noqa: B008 - it is immutable
    zoom: float = 1,
) -> HandLayer:
    """Draw a hand. Rolled-up fingers and a folded thumb are labelled as part of the palm."""
    body, sensor = draws.body, draws.sensor
    size, broad = body.uniform(0.92, 1.08), body.uniform(0.92, 1.2)
    length = size * body.uniform(88, 112)
    fingers = skeleton.fingers(draws, size, gesture)
    thumb = skeleton.thumb(draws, size, fingers[0], length, gesture.thumb_across)
    palm = skeleton.palm(draws, size, fingers, thumb, length, may_be_ball=gesture == Gesture())
    if any(gesture.closed):
        sunk = body.uniform(5, 14)  # a finger rolls up about its knuckle, which lies inside the palm
        for chain, closed in zip(fingers, gesture.closed, strict=True):
            chain[:, capsules.Y] -= sunk * bool(closed)

    # Each part is its capsules, the mm over which they melt together, and its label.
    parts = [(np.stack([chain[:-1], chain[1:]], axis=1), 0.3, n) for n, chain in enumerate(fingers, 1)]
    if body.random() < injured:
        lost = body.integers(4)
        parts[lost] = (parts[lost][0][: body.integers(1, 3)], 0.3, HAND)
    parts.append((np.stack([thumb[1:-1], thumb[2:]], axis=1), 0.3, THUMB))
    parts.append((np.r_[palm, skeleton.forearm(draws, size, palm)], body.uniform(1.6, 3), HAND))

    # The camera sees `span` mm across, round the point `aim` of the hand.
    span = sensor.uniform(105, 150) if close_up else log_uniform(sensor, 225, 400)
    span /= zoom
    scale = np.sqrt(shape[0] * shape[1] / 0.75) / span * np.exp(draws.habit(0.05))
    aim = np.array([-8, sensor.uniform(22, 38) if close_up else sensor.uniform(-35, 0), 0])
    if all(gesture.closed):
        aim[1] -= 35  # the middle of a fist lies nearer to the wrist
    yaw = sensor.choice([-1, 1]) * np.pi / 2 + sometimes(sensor, 0.3, 2 * np.pi) + draws.habit(0.12)
    loose, distance = sensor.uniform(0.3, 1), sensor.uniform(170, 600)
    roll = float(draws.habit(0.3 * loose)) + np.pi * gesture.shows_back
    pose = Pose(roll, float(draws.habit(0.2 * loose)), float(yaw), (0, 0, 0))
    middle = (np.array(shape[::-1]) - 1) / 2 + draws.habit(0.035 * span * scale * loose, 2)

    def seen(knots: Grid) -> Grid:
        """The knots in perspective, in pixels."""
        points = (knots[..., :3] - aim) * (-broad if left else broad, 1, 1) @ pose.rotation.T
        nearness = scale / np.maximum(1 - points[..., 2:] / distance, 0.4)
        place = points[..., :2] * nearness * (1, -1) + middle
        return np.dstack([place, scale * points[..., 2:], nearness * broad * knots[..., 3:4], knots[..., 4:]])

    labels, planes = np.zeros(shape, np.uint8), np.zeros((capsules.PLANES, *shape), np.float32)
    for knots, softness, label in parts:
        capsules.draw_part(seen(knots), softness * scale, (-1 if left else 1) / scale, label, labels, planes)
    column, row = planes[capsules.PLACE_COLUMN], planes[capsules.PLACE_ROW]
    labels[(labels == HAND) & (row < 90 - length)] = FOREARM
    labels[(labels > 0) & (labels <= len(FINGERS)) & (row < ROOT_MM)] = HAND

    hand = _shading(draws, planes, labels, scale, distance) * skin_tone(draws, skin, column, row, scale)
    grown = cv2.dilate(hand * (labels > 0), np.ones((3, 3), np.uint8))
    hand = cv2.copyTo(hand, labels, grown)
    folded = [number for number, closed in enumerate(gesture.closed, 1) if closed]
    if gesture.thumb_across:
        folded.append(THUMB)
    labels[np.isin(labels, folded)] = HAND
    return HandLayer(hand, planes[capsules.COVER], labels, scale)


def _shading(draws: Draws, planes: Plane, labels: Plane, scale: float, distance: float) -> Plane:
    """How brightly each pixel of the hand is lit. `scale` is in pixels per mm, and `distance` in mm."""
    sensor, inside = draws.sensor, (labels > 0).astype(np.float32)

    def spread(plane: Plane, mm: float) -> Plane:
        """A blur that takes in nothing from beyond the hand's outline."""
        return blur(plane * inside, mm * scale) / (blur(inside, mm * scale) + np.float32(1e-4))

    height = spread(planes[capsules.HEIGHT], sensor.uniform(0.5, 1.6))
    flesh = blur((labels >= HAND) * (labels != THUMB) * inside, 2 * scale) * sensor.uniform(0.5, 1) ** 0.5
    height += flesh * (spread(planes[capsules.HEIGHT], 5) - height)  # it hides the bones of the palm
    height += draws.body.uniform(0, 0.9) * scale * mottle(draws.visit.spawn(1)[0], labels.shape, 14 * scale)

    # Lambert's law, for a lamp that stands a little to one side of the camera.
    slope_x, slope_y = (cv2.Sobel(height, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    towards = sensor.normal(0, 0.35, 2).tolist()
    facing = np.maximum(1 - towards[0] * slope_x - towards[1] * slope_y, 0)
    facing /= np.sqrt((1 + slope_x**2 + slope_y**2) * (1 + towards[0] ** 2 + towards[1] ** 2))
    share = sensor.uniform(0.3, 1)
    facing = share * facing + (1 - share) * planes[capsules.FACING] ** (1 - 0.7 * flesh)
    ambient = sensor.uniform(0, 0.75)
    light = ambient + (1 - ambient) * facing.astype(np.float32)

    # Grooves get less light, light spreads under the skin, and some skin is glossy.
    below_surroundings = np.maximum(spread(planes[capsules.HEIGHT], 2.5) - planes[capsules.HEIGHT], 0)
    hollow = below_surroundings * (1 - flesh) / scale
    light *= np.exp(-sensor.uniform(0.02, 0.3) * hollow * inside)
    scattered = sensor.uniform(0, 0.5)
    light = cv2.addWeighted(light, 1 - scattered, spread(light, 2), scattered, 0)
    light += sometimes(sensor, 0.3, 0.4) * np.minimum(facing, 1) ** 30
    # Parts that are nearer to the lamp are brighter.
    light *= np.exp(np.clip(sensor.uniform(0, 3) * height / (scale * distance), -1.5, 1))
    if sensor.random() < 0.08:  # lit from behind, the thinnest parts are the brightest
        thickness = blur(inside, sensor.uniform(3, 8) * scale)
        light = 0.5 * light**0.3 * np.exp(sensor.uniform(1, 3) * (1 - thickness))
    flat = sensor.random() < 0.06  # like a print or a drawing
    return (light ** (0.15 if flat else 1)).astype(np.float32)
