"""Pictures that show no real skin, for the region finders to learn from.

Empty sensors and photographs of other things are labelled as background. Drawings of skin are labelled as
skin, since people try the toolkit on drawn pictures.
"""

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Plane, blur, mottle
from candy_bio.simulation.truth import HAND
from candy_bio.simulation.varied.draws import Draws, Sketch, axes, log_uniform, sometimes
from candy_bio.simulation.varied.surroundings import add_clutter, housing, room

_KINDS_WITHOUT_SKIN = ("housing", "housing", "clutter", "clutter", "ball", "heap", "heap", "pattern", "room")
"""A kind that is listed twice is twice as likely."""


def photograph_of_things(draws: Draws, shape: tuple[int, int]) -> Sketch:
    """Shaded and textured blobs of every size that hide each other, as things in a photograph do."""
    rng, size = draws.sensor, max(shape)
    light = _texture(rng, shape) * room(draws, shape, log_uniform(rng, 0.03, 1))
    textures = [_texture(rng, shape) for _ in range(3)]
    for radius in size * np.geomspace(rng.uniform(0.1, 0.4), 0.02, int(log_uniform(rng, 4, 40))):
        cover = blur(_blob(rng, shape, rng.normal(0, 0.22, 2) * shape, radius), log_uniform(rng, 0.3, 2.5))
        light += cover * (log_uniform(rng, 0.06, 1.6) * textures[rng.integers(3)] - light)
    return Sketch(light.astype(np.float32), np.zeros(shape, np.uint8))


def drawing_of_skin(draws: Draws, shape: tuple[int, int], crop: Sketch) -> Sketch:
    """A rounded patch or a straight band, with a few wavy lines and perhaps the veins of `crop`."""
    rng, size = draws.sensor, min(shape)
    along, across = axes(shape, 90 * rng.integers(2) + sometimes(rng, 0.3, 90))
    lines = np.exp(sometimes(rng, 0.7, 0.2) * mottle(rng, shape, size / 2))
    for _ in range(int(log_uniform(rng, 1, 9))):
        reach = size * rng.uniform(0.02, 0.12)
        wave = reach * np.sin(along / (size * rng.uniform(0.1, 0.4)) + 7 * rng.random())
        away = across - wave - rng.normal(0, 0.25) * along - size * rng.normal(0, 0.1)
        lines *= 1 - rng.uniform(0.1, 0.5) * np.exp(-((away / (size * rng.uniform(0.008, 0.03))) ** 2))
    skin = lines * cv2.resize(crop.light / crop.light.mean(), shape[::-1]) ** sometimes(rng, 0.5, 1)

    # The drawing covers a band like a finger, a patch like the back of a hand, or the whole picture.
    band = (np.abs(across) < size * rng.uniform(0.15, 0.4)) & (along < size * rng.uniform(0.3, 2))
    patch = _blob(rng, shape, rng.normal(0, 0.05, 2) * shape, size * rng.uniform(0.22, 0.5))
    cover = (band.astype(np.float32), patch, patch, np.ones(shape, np.float32))[rng.integers(4)]
    skin = skin * blur(cover, size * rng.uniform(0.01, 0.08)) ** sometimes(rng, 0.5, 1)
    behind = room(draws, shape, log_uniform(rng, 0.01, 0.3))
    return Sketch((behind + cover * (skin - behind)).astype(np.float32), np.uint8(HAND) * (cover > 0.5))


def _blob(rng: np.random.Generator, shape: tuple[int, int], offset: Plane, radius: float) -> Plane:
    """A picture that is 1 inside an ellipse with a wavy rim, `offset` from its middle."""
    angles = np.linspace(0, 2 * np.pi, 48)
    waves = sum(rng.normal(0, 1 / n) * np.cos(n * angles + 7 * rng.random()) for n in range(2, 8))
    rim = radius * np.exp(sometimes(rng, 0.6, 0.25) * waves + 1j * angles)
    rim = (rim.real * rng.uniform(1, 1.3) + 1j * rim.imag * rng.uniform(0.7, 1)) * np.exp(7j * rng.random())
    points = np.c_[rim.real, rim.imag] + (offset + np.divide(shape, 2))[::-1]
    return cv2.fillPoly(np.zeros(shape, np.float32), [points.astype(np.int32)], (1,))


def _texture(rng: np.random.Generator, shape: tuple[int, int]) -> Plane:
    """A factor near 1 that varies at four scales, like the surface of a thing."""
    strength, stretch = rng.uniform(0, 0.25), log_uniform(rng, 0.3, 3)
    sizes = max(shape) * np.geomspace(0.012, 0.4, 4)
    return np.exp(sum(strength * rng.uniform(0, 1.5) * mottle(rng, shape, size, stretch) for size in sizes))


def no_skin(draws: Draws, shape: tuple[int, int]) -> Sketch:
    """An empty housing, a room, a heap of things, a ball, a lumpy object, or a pattern."""
    sensor = draws.sensor
    kind = _KINDS_WITHOUT_SKIN[sensor.integers(len(_KINDS_WITHOUT_SKIN))]
    light = room(draws, shape, log_uniform(sensor, 0.02, 1))
    along, across = axes(shape, sometimes(sensor, 0.5, 180))
    if kind == "housing":
        heading, half_width = 90 * (sensor.random() < 0.3), min(shape) * sensor.uniform(0.1, 0.4)
        light, hidden, frame = housing(draws, shape, heading, half_width, sensor.random() < 0.2)
        light += hidden * (frame - light)
    elif kind == "clutter":
        add_clutter(sensor, light, int(log_uniform(sensor, 1, 150)), 1)
        for size in max(shape) * np.geomspace(0.008, 0.3, 5):
            strength = sometimes(sensor, 0.4, 0.3)
            light *= np.exp(strength * mottle(sensor, shape, size, log_uniform(sensor, 0.3, 3)))
    elif kind in ("ball", "heap"):
        behind = 0.3 * light * sensor.random() ** 2
        light = _balls(sensor, behind, 1 if kind == "ball" else int(sensor.integers(2, 14)))
    elif kind == "pattern":
        period = max(shape) * log_uniform(sensor, 0.004, 0.06)
        waves = np.sin(along / period) * (np.sin(across / period) if sensor.random() < 0.5 else 1)
        light = 1 + sensor.uniform(0.2, 0.95) * np.tanh(log_uniform(sensor, 1, 20) * waves)
    return Sketch(light.astype(np.float32), np.zeros(shape, np.uint8))


def _balls(rng: np.random.Generator, light: Plane, count: int) -> Plane:
    """A heap of matte balls under one lamp."""
    lamp, ambient = rng.normal(0, 0.4, 2), rng.uniform(0, 1) ** 2
    for _ in range(count):
        radius = min(light.shape) * rng.uniform(0.15, 0.5) / count**0.3
        x, y = (
            axis + min(light.shape) * rng.normal(0, 0.13) for axis in axes(light.shape, rng.uniform(0, 180))
        )
        x, y = x / radius, y / radius * rng.uniform(0.85, 1.2)
        height = np.sqrt(np.maximum(1 - x * x - y * y, 0))
        lit = ambient + (1 - ambient) * np.maximum(height + lamp[0] * x + lamp[1] * y, 0)
        light = np.where(height > 0, lit * rng.uniform(0.6, 1), light)
    return light
