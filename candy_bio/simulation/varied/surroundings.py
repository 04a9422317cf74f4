"""What lies round the skin: a room with clutter, or a finger sensor's housing."""

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Plane, blur, mottle
from candy_bio.simulation.varied.draws import Draws, axes, log_uniform, sometimes


def room(draws: Draws, shape: tuple[int, int], level: float | None = None) -> Plane:
    """The light of a blurred, cluttered background, where well-lit skin would have 1.

    Without a `level` it is mostly dark, as under infrared light, but at times brighter than skin.
    """
    sensor = draws.sensor
    usual = log_uniform(sensor, *((0.004, 0.25) if sensor.random() < 0.8 else (0.25, 3)))
    level = usual if level is None else level
    uneven = sensor.uniform(0, 0.4) * mottle(sensor, shape, max(shape) * sensor.uniform(0.2, 0.8))
    grain = sometimes(sensor, 0.3, 0.3) * mottle(sensor, shape, max(shape) * log_uniform(sensor, 0.008, 0.08))
    light = np.float32(level) * np.exp(uneven + grain)
    add_clutter(sensor, light, int(sometimes(sensor, 0.55, 12)), min(level * sensor.uniform(2, 12), 3))
    return blur(light, max(shape) * log_uniform(sensor, 0.001, 0.012))


def add_clutter(rng: np.random.Generator, light: Plane, count: int, brightest: float) -> None:
    """Paint this many discs, cables and boxes into `light`."""
    size = max(light.shape)
    for _ in range(count):
        centre = rng.uniform(0, light.shape[::-1])
        sides = (size * log_uniform(rng, 0.02, 0.7), size * log_uniform(rng, 0.01, 0.4))
        box = (tuple(centre), sides, sometimes(rng, 0.5, 180) + 90 * rng.integers(2))
        level = (brightest * rng.random() ** 2,)
        kind = ("disc", "cable", "box", "box")[rng.integers(4)]
        if kind == "disc":
            cv2.ellipse(light, box, level, -1)
        elif kind == "cable":
            cv2.ellipse(light, box, level, 1 + int(size * 0.015 * rng.random()))
        else:
            cv2.fillConvexPoly(light, cv2.boxPoints(box).astype(np.int32), level)


def housing(
    draws: Draws, shape: tuple[int, int], heading: float, half_width: float, backlight: bool
) -> tuple[Plane, Plane, float]:
    """What lies behind a finger, the share of each pixel that a frame in front hides, and that frame's level.

    Rails run along `heading`, mostly clear of a finger that reaches `half_width` pixels from the middle.
    """
    sensor = draws.sensor
    light = room(draws, shape, log_uniform(sensor, *((1.6, 8) if backlight else (0.004, 0.6))))
    along, across = axes(shape, heading + sensor.normal(0, 1))
    length, room_beside = float(along.max()), max(float(across.max()), 1.2 * half_width)

    def band(distance: Plane, half: float, softness: float) -> Plane:
        """1 where the distance is within `half` of 0, fading to 0 over `softness` pixels."""
        return np.clip((half - np.abs(distance)) / softness + 0.5, 0, 1)

    for _ in range(int(sometimes(sensor, 0.5, 3))):  # steps and rests that cross the slot
        place = sensor.choice([-1, 1]) * length * sensor.uniform(0.5, 1)
        half = length * sensor.uniform(0, 0.3)
        light *= 1 + (log_uniform(sensor, 0.05, 3) - 1) * band(along - place, half, sensor.uniform(1, 4))
    for _ in range(int(sometimes(sensor, 0.8, 7, 1))):  # shiny rails beside the finger
        place = sensor.choice([-1, 1]) * sensor.uniform(0.95 * half_width, 1.05 * room_beside)
        softness = max(half_width * log_uniform(sensor, 0.01, 0.25), 1)
        rail = band(across - place, half_width * log_uniform(sensor, 0.015, 0.35), softness)
        rail *= band(along - length * sensor.normal(0, 0.4), length * sensor.uniform(0.3, 2), 4 * softness)
        shine = np.exp(
            sometimes(sensor, 0.6, 0.8) * mottle(sensor, shape, length * sensor.uniform(0.05, 0.8))
        )
        light += rail * (log_uniform(sensor, 0.03, 6) * shine - light)

    window = np.ones(shape, np.float32)
    if sensor.random() < 0.25:  # the camera looks through an opening in a frame
        softness = max(length * log_uniform(sensor, 0.005, 0.08), 1)
        window = band(along - length * sensor.normal(0, 0.08), length * sensor.uniform(0.7, 1), softness)
        window *= band(across, sensor.uniform(1.25 * half_width, 1.3 * room_beside), softness)
    return light, 1 - window, log_uniform(sensor, 0.004, 0.35)
