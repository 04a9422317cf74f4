"""A camera of unknown make: its lamp's beam, lens, dirt, exposure, response, pattern and noise."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.simulation.optics.surfaces import Plane, blur
from candy_bio.simulation.varied.draws import Draws, Sketch, axes, log_uniform, sometimes


def photograph(sketch: Sketch, draws: Draws, brightest: float = 0.95) -> NDArray[np.uint8]:
    """The 8-bit picture that a camera takes of a scene. It exposes typical skin to at most `brightest`."""
    sensor, visit = draws.sensor, draws.visit
    shape, size = sketch.light.shape, max(sketch.light.shape)
    all_skin = bool(sketch.labels.all())

    # The lamp's beam falls off from a point near the middle, and the light passes dirt and a lens.
    x, y = (2 * axis / size - np.float32(sensor.normal(0, 0.2)) for axis in axes(shape))
    beam = sometimes(sensor, 0.7, 1) ** 2 * (0.6 if all_skin else 4)
    light = sketch.light * np.exp(-beam * (x * x + sensor.uniform(0.2, 1.5) * y * y))
    light = light * _dirt(visit, shape, sometimes(sensor, 0.3, 6) ** 2)
    coarse = cv2.resize(light, (32, 32), interpolation=cv2.INTER_AREA)
    glare = sometimes(sensor, 0.4, 0.15) * cv2.resize(blur(coarse, 1.5), shape[::-1])
    light = blur(light + glare, size * log_uniform(sensor, 0.0008, 0.006))

    # The exposure is metered on the skin.
    skin = light[::3, ::3][sketch.labels[::3, ::3] > 0]
    metered = float(np.quantile(skin if skin.size else light, 0.7)) + 1e-6
    exposure = sensor.uniform(0.15, min(0.7, brightest) if all_skin else brightest) * visit.lognormal(0, 0.15)
    level = np.maximum(light * (exposure / metered), 0) ** sensor.uniform(0.6, 1.3)

    # The chip adds a black level, a gain for each column, and shot noise.
    level += sometimes(sensor, 0.5, 0.1)
    level *= 1 + sometimes(sensor, 0.3, 0.015) * visit.standard_normal(shape[1], np.float32)
    noise = log_uniform(sensor, 0.002, 0.025) * np.sqrt(level + 0.05)
    level += noise * draws.shot.standard_normal(shape, np.float32)
    return np.clip(255 * level + 0.5, 0, 255).astype(np.uint8)


def _dirt(rng: np.random.Generator, shape: tuple[int, ...], count: float) -> Plane:
    """The factor by which specks, smears and hairs change the light at each pixel."""
    clear, size = np.ones(shape, np.float32), max(shape)
    for _ in range(int(count)):
        sides = (size * log_uniform(rng, 0.005, 0.2), size * log_uniform(rng, 0.003, 0.06))
        box = (tuple(rng.uniform(0, shape[::-1])), sides, rng.uniform(0, 180))
        factor = 1.25 - rng.random() ** 1.5
        thickness = cv2.FILLED if rng.random() < 0.7 else 1  # an outline looks like a hair
        cv2.ellipse(clear, box, (factor,), thickness)
    return blur(clear, size * log_uniform(rng, 0.001, 0.01))


def cheapen(picture: NDArray[Any], rng: np.random.Generator) -> NDArray[np.uint8]:
    """The picture as a cheap camera might give it: at times with few pixels, and at times with stuck ones."""
    size = picture.shape[::-1]
    if rng.random() < 0.2:
        shrink = rng.uniform(0.4, 0.7)
        picture = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.08:
        stuck = rng.random(picture.shape) < log_uniform(rng, 0.0003, 0.005)
        picture = np.where(stuck, np.uint8(255), picture)
    return np.asarray(cv2.resize(picture, size), np.uint8)
