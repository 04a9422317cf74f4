"""A picture that a phone took, shown on a screen, and taken again by the biometric sensor."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.imaging.intensity import normalise
from candy_bio.simulation.attacks.species import ARTEFACTS, Display
from candy_bio.simulation.optics.sensor import record
from candy_bio.simulation.optics.surfaces import Plane, blur, mottle
from candy_bio.simulation.recipes import require_one_of
from candy_bio.simulation.seeds import generator

VIEW_MM = 160
"""The width of the scene that a picture is taken to show."""
GAMMA = 2.2


def display_attack(image: ArrayLike, artefact: str, seed: int = 0) -> NDArray[Any]:
    """What the sensor records when `image`, the back of a hand, is replayed to it on one of `ARTEFACTS`.

    The result is grey, with the size, type and exposure of `image`, which therefore give nothing away.

    Parameters
    ----------
    image : (H, W) array
        A real or simulated picture.
    artefact : {"artefact1", "artefact2"}
        A phone, or a coarser tablet.
    seed : int
        Chooses the noise and the moiré.

    Returns
    -------
    (H, W) array
        The simulated attack.
    """
    require_one_of("artefact", artefact, ARTEFACTS)
    image = np.asarray(image)
    if image.ndim < 2 or min(image.shape[:2]) < 16:
        raise InputError(
            f"an image of shape {image.shape} is too small to display; give 16x16 pixels or more"
        )
    rng, original = generator("display", artefact, seed), np.maximum(np.asarray(normalise(image)), 0)
    px_per_mm = image.shape[1] / VIEW_MM
    shown = _show(_photograph(original, px_per_mm, rng), ARTEFACTS[artefact], px_per_mm, rng)
    gain = _bright(original) / _bright(shown) * float(image.max())
    # The sensor's noise follows its full scale, taken as the least power of two that holds the image.
    full_scale = 2.0 ** np.ceil(np.log2(float(image.max())))
    taken = record(shown, gain / full_scale, 2**16 - 1, rng) * np.float32(full_scale / 2**16)
    return (
        taken.astype(image.dtype)
        if image.dtype.kind == "f"
        else np.minimum(taken.round(), full_scale - 1).astype(image.dtype)
    )


def _bright(plane: Plane) -> float:
    return float(plane[plane >= plane.mean()].mean())


def _photograph(light: Plane, px_per_mm: float, rng: np.random.Generator) -> Plane:
    """A phone filters out most infrared, so its picture is noisy. It then sharpens and compresses it."""
    focused = 0.85 * blur(light, rng.uniform(0.25, 0.5) * px_per_mm)
    grain = mottle(rng, light.shape, max(0.6 * px_per_mm, 1))
    noisy = focused + rng.uniform(0.012, 0.03) * np.sqrt(focused + 0.01) * grain
    sharpened = noisy + rng.uniform(0.2, 0.7) * (noisy - blur(noisy, px_per_mm))
    coded = (255 * np.clip(sharpened, 0, 1) ** (1 / GAMMA)).round().astype(np.uint8)
    _, jpeg = cv2.imencode(".jpg", coded, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(88, 97))))
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.float32) / 255


def _show(coded: Plane, display: Display, px_per_mm: float, rng: np.random.Generator) -> Plane:
    rows, columns = coded.shape
    light = display.black + coded ** np.float32(GAMMA * display.gamma * rng.lognormal(0, 0.05))
    pitch = display.pitch_mm * px_per_mm * rng.normal(1, 0.03)
    light = blur(light, np.hypot(0.5 * pitch, rng.uniform(0.12, 0.3) * px_per_mm))
    # The screen's grid beats with the sensor's. The finer it is, the less of it passes the lens.
    x, y = np.arange(columns, dtype=np.float32), np.arange(rows, dtype=np.float32)[:, None]
    turn, contrast = rng.normal(0, 0.04), rng.uniform(0.01, 0.04) * min(pitch, 1)
    for across, down in ((np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))):
        phase = x * float(across / pitch % 1) + y * float(down / pitch % 1) + rng.random()
        light *= 1 + float(contrast) * np.cos(2 * np.pi * phase)
    backlight = 1 + 0.015 * mottle(rng, light.shape, 60 * px_per_mm)
    return light * backlight
