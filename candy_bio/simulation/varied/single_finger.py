"""One finger in a housing, lit from behind, from the sides or from the front."""

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Material, Plane, blur, mottle
from candy_bio.simulation.people.hands import ROOT_MM, STRIP_MM
from candy_bio.simulation.varied.draws import Draws, Sketch, axes, log_uniform, sometimes
from candy_bio.simulation.varied.skin import skin_tone
from candy_bio.simulation.varied.surroundings import housing

LIGHTINGS = ("through", "sides", "front", "backlight")


def single_finger(draws: Draws, skin: Material, shape: tuple[int, int], finger: int) -> Sketch:
    """Draw a finger in its housing. `finger` is 1 to 4, from the index to the little one."""
    sensor = draws.sensor
    lighting = sensor.choice(LIGHTINGS, p=(0.35, 0.3, 0.17, 0.18))

    # Where each pixel lies, in mm along the finger from its base and across it. A finger is 18 mm wide.
    heading = sensor.choice([0, 180]) + 90 * (shape[0] > shape[1]) + sometimes(sensor, 0.15, 360)
    scale = min(shape) * sensor.uniform(0.22, 0.85) / 18
    in_view = max(shape) / scale
    aim = sensor.uniform(30, 55) if in_view < 60 else 80 - in_view * sensor.uniform(0.25, 0.6)
    along, across = axes(shape, heading + draws.habit(sensor.uniform(1, 7)))
    along = along / scale + np.float32(aim + draws.habit(3))
    across = across / scale + np.float32(sensor.normal(0, 1.2) + draws.habit(sensor.uniform(0.5, 2.5)))

    # The outline is worked out at stations half a mm apart, and looked up for each pixel.
    stations = np.linspace(-120, 100, 441)
    half_width, middle, joints = _outline(draws, stations)
    station = np.clip(2 * (along + 120), 0, 440)

    def looked_up(values: Plane) -> Plane:
        return np.asarray(cv2.remap(values[None].astype(np.float32), station, 0 * station, cv2.INTER_LINEAR))

    radius, across = looked_up(half_width), across - looked_up(middle)
    inward = radius - np.abs(across)  # mm from the outline
    side = np.clip(across / np.maximum(radius, 0.1), -1, 1)  # from one edge to the other
    cover = np.clip(inward * scale + 0.5, 0, 1) * (radius > 0.05)
    column = (finger - 0.5) * STRIP_MM + 8.5 * (np.arcsin(0.95 * side) + np.float32(draws.habit(0.12)))
    tone = skin_tone(draws, skin, column, along + ROOT_MM, scale, creases=1 if lighting == "front" else 0.2)

    # A row of lamps is uneven, and light from behind passes the joints more easily.
    lamps = np.exp(sensor.uniform(0, 0.35) * np.cumsum(sensor.normal(0, 0.1, 441)))
    glow = looked_up(lamps * np.exp(sensor.uniform(0, 1.1) * joints * (lighting != "front")))
    glow /= glow[cover > 0].mean() if cover.any() else 1
    light = _round_shading(draws, lighting, side, np.maximum(inward, 0)) * glow * tone
    light *= np.exp(draws.body.uniform(0, 0.15) * mottle(draws.visit.spawn(1)[0], shape, 8 * scale))

    # The lit finger also scatters some light onto the housing behind it.
    behind, in_front, frame = housing(draws, shape, heading, 9 * scale, backlight=lighting == "backlight")
    behind += sometimes(sensor, 0.4, 0.35) * blur(light * cover, sensor.uniform(0.5, 3) * scale)
    light = behind + cover * (light - behind)
    visible = cover * (1 - in_front) > 0.5
    return Sketch(light + in_front * (frame - light), np.uint8(finger) * visible)


def _outline(draws: Draws, along: Plane) -> tuple[Plane, Plane, Plane]:
    """At each distance from the finger's base: half its width, its middle, and how near a joint is."""
    body = draws.body
    length, dome = body.uniform(66, 88), body.uniform(8, 16)
    places = length * (np.array([0.34, 0.66]) + body.normal(0, 0.02, 2))
    near_each_joint = np.exp(-0.5 * ((along[:, None] - places) / body.uniform(3.5, 8, 2)) ** 2)
    joints = near_each_joint @ body.uniform(0.5, 1, 2)

    # The finger tapers, swells at its joints, may flare into the palm, and ends in a dome.
    half_width = body.uniform(9, 11) * (1 - body.uniform(0.1, 0.4) * np.maximum(along, 0) / length)
    half_width *= 1 + body.uniform(0, 0.12) * joints
    flare = sometimes(body, 0.3, 9) / (1 + np.exp(np.clip((along - body.uniform(-8, 12)) / 1.5, -30, 30)))
    half_width *= np.sqrt(1 - np.clip((along - length + dome) / dome, 0, 1) ** 2)
    bend = body.normal(0, 1.5) + draws.habit(0.8)
    middle = bend * np.clip((along - 35) / 40, -1.5, 1.5) ** 2 + body.normal(0, 0.4) * joints
    return half_width + flare, middle + flare * body.uniform(-1, 1), joints


def _round_shading(draws: Draws, lighting: str, side: Plane, inward: Plane) -> Plane:
    """How the light changes from one edge of a finger to the other."""
    sensor, facing = draws.sensor, np.sqrt(1 - side**2)
    ambient = sensor.uniform(0.05, 1)
    light = ambient + (1 - ambient) * facing ** sensor.uniform(0.5, 2.5)
    if lighting == "front":
        highlight = np.exp(-(((side - sensor.normal(0, 0.3)) / sensor.uniform(0.08, 0.4)) ** 2))
        return light * np.exp(sensor.normal(0, 0.3) * side) + sometimes(sensor, 0.4, 0.7) * highlight
    # Light leaks round the rim: in a narrow line, or from lamps at the sides in a wide band as well.
    line = sometimes(sensor, 0.6, 3) * np.exp(-inward / log_uniform(sensor, 0.15, 0.8))
    wide = sensor.uniform(0.3, 3) if lighting == "sides" else sometimes(sensor, 0.3, 1)
    band = wide * np.exp(-inward / sensor.uniform(0.8, 3.5))
    lopsided = np.exp(np.float32(sensor.normal(0, 0.4) + draws.habit(0.35)) * side)
    light = light if lighting == "through" else np.sqrt(light)
    return light * np.exp(sensor.normal(0, 0.2) * side) + (line + band) * lopsided
