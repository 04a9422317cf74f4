"""Attacks made from one picture: it is printed or shown on a screen, and the sensor takes it again.

Light runs from 0 to 1, where 1 is the instrument's white. `species` gives each instrument's usual settings.
Each seed varies them, as another unit of the same kind would.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.simulation.attacks.recapture import MeasuredSensor
from candy_bio.simulation.attacks.species import DISPLAYS, PAPERS, PRINTERS, Display, Paper, Printer
from candy_bio.simulation.optics.surfaces import Plane, blur, mottle
from candy_bio.simulation.recipes import require_one_of
from candy_bio.simulation.seeds import bounded_normal, generator

VIEW_MM = 160.0
"""The width of a picture of the back of a hand."""
GAMMA = 2.2
"""The exponent with which a picture file codes light."""


def display_attack(
    image: ArrayLike, artefact: str = "artefact1", seed: int = 0, view_mm: float = VIEW_MM
) -> NDArray[Any]:
    """What the sensor records when `image` is replayed to it on a screen.

    The result is grey. It has the size, type, exposure, noise and stripes of `image`.

    Parameters
    ----------
    image : (H, W) array
        A real or simulated picture, of any anatomy.
    artefact : {"artefact1", "artefact2", "laptop", "oled", "e-paper", "calibrated"}
        The screen. The first two are the dorsal-hand paper's phone and tablet.
    seed : int
        Chooses the screen's settings and position, and the noise.
    view_mm : float
        The width of the scene in the picture. The narrower it is, the more of the screen's pixels show.

    Returns
    -------
    (H, W) array
        The simulated attack.
    """
    require_one_of("artefact", artefact, DISPLAYS)
    rng = generator("display", artefact, seed)
    sensor = MeasuredSensor.of(image)
    return sensor.record(displayed(sensor.scene, DISPLAYS[artefact], rng, view_mm), rng)


def displayed(scene: Plane, display: Display, rng: Generator, view_mm: float = VIEW_MM) -> Plane:
    """Return the light that reaches the sensor from a screen that shows the attacker's picture of `scene`."""
    px_per_mm = _px_per_mm(scene, view_mm)
    picture = _photograph(scene, px_per_mm, rng) if display.photographed else scene
    picture = _sharpen(picture, display.sharpening, rng)
    return _show(_hold(picture, rng), display, px_per_mm, rng)


def print_attack(
    image: ArrayLike, printer: str = "laser", paper: str = "matte", seed: int = 0, view_mm: float = VIEW_MM
) -> NDArray[Any]:
    """What the sensor records when it is shown a life-sized print of `image`.

    The result is grey. It has the size, type, exposure, noise and stripes of `image`.

    Parameters
    ----------
    image : (H, W) array
        A real or simulated picture, of any anatomy.
    printer : {"laser", "copier", "inkjet", "dye-sublimation", "photo-lab"}
        Each is taken to use a black that absorbs infrared.
    paper : {"office", "matte", "glossy", "film"}
        What the picture is printed on.
    seed : int
        Chooses the printer's settings, the sheet and its position, and the noise.
    view_mm : float
        The width of the scene in the picture. The narrower it is, the more of the printer's dots show.

    Returns
    -------
    (H, W) array
        The simulated attack.

    Examples
    --------
    >>> from candy_bio.simulation import dorsal_catalogue
    >>> hand = dorsal_catalogue(subjects=2).source.iloc[0].load()
    >>> print_attack(hand, "inkjet", "glossy").shape == hand.shape
    True
    """
    require_one_of("printer", printer, PRINTERS)
    require_one_of("paper", paper, PAPERS)
    rng = generator("print", printer, paper, seed)
    sensor = MeasuredSensor.of(image)
    px_per_mm = _px_per_mm(sensor.scene, view_mm)

    picture = _sharpen(sensor.scene, PRINTERS[printer].sharpening, rng)
    tones = _print(_hold(picture, rng), PRINTERS[printer], px_per_mm, rng)
    return sensor.record(_light_sheet(tones, PAPERS[paper], px_per_mm, rng), rng)


def retake(image: ArrayLike, seed: int = 0) -> NDArray[Any]:
    """`image` taken again as an attack would be, but with no print or screen.

    Use it for the bona fide class beside `print_attack` and `display_attack`. Both classes have then passed
    through the same camera, and differ only by the instrument.

    Parameters
    ----------
    image : (H, W) array
        A real or simulated picture, of any anatomy.
    seed : int
        Chooses the position and the noise.

    Returns
    -------
    (H, W) array
        The new picture.
    """
    rng = generator("retake", seed)
    sensor = MeasuredSensor.of(image)
    return sensor.record(_hold(sensor.scene, rng), rng)


def _px_per_mm(picture: Plane, view_mm: float) -> float:
    """Return a picture's scale from the width of its scene, or refuse a width that cannot be right."""
    if not 10 <= view_mm <= 1000:
        raise InputError(f"view_mm is {view_mm!r}; give the scene's width, from 10 to 1000 mm")
    return picture.shape[1] / view_mm


def _varied(nominal: float, rng: Generator) -> float:
    """Draw a value from about half to twice the nominal one."""
    return nominal * float(np.exp(bounded_normal(rng, 0.3)))


def _photograph(light: Plane, px_per_mm: float, rng: Generator) -> Plane:
    """Photograph a scene with a phone.

    A phone filters out most infrared light, so its picture is noisy. It then sharpens and compresses the
    picture.
    """
    focused = 0.85 * blur(light, rng.uniform(0.25, 0.5) * px_per_mm)
    grain = mottle(rng, light.shape, max(0.6 * px_per_mm, 1))
    noisy = focused + rng.uniform(0.012, 0.03) * np.sqrt(focused + 0.01) * grain
    sharpened = noisy + rng.uniform(0.2, 0.7) * (noisy - blur(noisy, px_per_mm))
    coded = (255 * np.clip(sharpened, 0, 1) ** (1 / GAMMA)).round().astype(np.uint8)
    _, jpeg = cv2.imencode(".jpg", coded, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(88, 97))))
    decoding = np.linspace(0, 1, 256, dtype=np.float32) ** GAMMA
    return cv2.LUT(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)), decoding)


def _sharpen(picture: Plane, amount: float, rng: Generator) -> Plane:
    """Boost fine detail with an unsharp mask of about this strength."""
    if not amount:
        return picture
    detail = picture - blur(picture, _varied(1.5, rng))
    return picture + _varied(amount, rng) * detail


def _hold(picture: Plane, rng: Generator) -> Plane:
    """Turn and scale a picture a little, since nothing is held twice in exactly the same place."""
    rows, columns = picture.shape
    degrees, scale = bounded_normal(rng, 0.7), 1 + bounded_normal(rng, 0.01)
    matrix = cv2.getRotationMatrix2D((columns / 2, rows / 2), degrees, scale)
    held = cv2.warpAffine(picture, matrix, (columns, rows), borderMode=cv2.BORDER_REFLECT)
    return np.clip(held, 0, 1)


def _show(picture: Plane, display: Display, px_per_mm: float, rng: Generator) -> Plane:
    """Return the light that leaves a screen that shows the picture."""
    steps = display.levels - 1
    coded = np.round(steps * picture ** (1 / GAMMA)) / steps
    light = _varied(display.black, rng) + coded ** (GAMMA * display.gamma * rng.lognormal(0, 0.05))

    pitch = display.pitch_mm * px_per_mm * rng.normal(1, 0.03)
    light = blur(light, np.hypot(0.5 * pitch, _varied(display.blur_mm, rng) * px_per_mm))
    # The finer the screen's grid is, the less of it passes the lens.
    contrast = _varied(display.grid, rng) * min(pitch, 1)
    light *= 1 + contrast * _grid(light.shape, pitch, rng.normal(0, 0.04), rng)

    if display.flicker:
        phase = np.arange(len(light))[:, None] / rng.uniform(8, 60) + rng.random()
        light *= 1 + _varied(display.flicker, rng) * np.cos(2 * np.pi * phase)
    light *= 1 + 0.015 * mottle(rng, light.shape, 60 * px_per_mm)  # an uneven backlight
    return _with_glare(light, display.glare, rng)


def _print(picture: Plane, printer: Printer, px_per_mm: float, rng: Generator) -> Plane:
    """Return the share of the paper's white that the ink leaves, as far as the sensor resolves it."""
    shape = picture.shape
    pitch = printer.pitch_mm * px_per_mm * rng.lognormal(0, 0.12)
    tones = blur(picture, 0.4 * pitch) ** (printer.gamma * rng.lognormal(0, 0.06))

    flaws = _varied(printer.grain, rng) * mottle(rng, shape, max(_varied(0.4, rng) * px_per_mm, 1))
    flaws += _varied(printer.banding, rng) * _streaks(shape, _varied(1.2, rng) * px_per_mm, rng)
    if printer.screen == "halftone":
        # Black is usually screened at 45 degrees. Dots finer than a pixel reach the sensor only as moiré.
        angle = np.radians(rng.choice([45, 45, 15, 75, 0]) + rng.normal(0, 2))
        passed = float(np.exp(-((0.9 / pitch) ** 2)))
        flaws += 0.1 * passed * _grid(shape, pitch, angle, rng)
    elif printer.screen == "dither":
        # Error diffusion leaves blue noise, which has no coarse part. A pixel averages the drops in it.
        drops = rng.standard_normal(shape, np.float32)
        flaws += 0.3 * min(pitch, 1) * (drops - blur(drops, 0.7 + pitch))

    # Blank paper and solid black have no dots, so the flaws are strongest in the middle tones.
    strength = 2 * np.sqrt(np.maximum(tones * (1 - tones), 0))
    return np.clip(tones + strength * flaws, 0, 1)


def _light_sheet(tones: Plane, paper: Paper, px_per_mm: float, rng: Generator) -> Plane:
    """Return the light that a sheet reflects, once these tones are printed on it."""
    black = _varied(paper.black, rng)
    light = black + (1 - black) * blur(tones, _varied(paper.spread_mm, rng) * px_per_mm)
    for size_mm in (0.4, 2.5):  # fibres, and the flocs that they settle in
        cloud = mottle(rng, light.shape, max(_varied(size_mm, rng) * px_per_mm, 1))
        light *= 1 + _varied(paper.fibres, rng) * cloud
    light *= 1 + 0.02 * mottle(rng, light.shape, 70 * px_per_mm)  # the sheet is never quite flat
    return _with_glare(light, paper.glare, rng)


def _grid(shape: tuple[int, ...], pitch: float, angle: float, rng: Generator) -> Plane:
    """Return a grid of dots or pixels as two crossed waves, from -2 to 2.

    The waves are read at each pixel's centre, so a pitch under 2 pixels gives moiré.
    """
    waves = np.zeros(shape, np.float32)
    for direction in (angle, angle + np.pi / 2):
        down = np.arange(shape[0]) * np.sin(direction) / pitch + rng.random()
        across = np.arange(shape[1]) * np.cos(direction) / pitch
        phases = [(2 * np.pi * (turns % 1)).astype(np.float32) for turns in (down, across)]
        waves += np.cos(np.add.outer(*phases))
    return waves


def _streaks(shape: tuple[int, ...], width: float, rng: Generator) -> Plane:
    """Return streaks of about unit deviation, along the rows or the columns as the sheet was fed."""
    if rng.random() < 0.5:
        return mottle(rng, shape, max(width, 1), stretch=300)
    return mottle(rng, shape[::-1], max(width, 1), stretch=300).T


def _with_glare(light: Plane, strength: float, rng: Generator) -> Plane:
    """Add the lamp's reflection: a soft spot, which may lie partly out of view."""
    if not strength:
        return light
    width = rng.uniform(0.08, 0.3) * max(light.shape)
    down, across = (
        np.exp(-0.5 * ((np.arange(side) - rng.uniform(0, side)) / width) ** 2) for side in light.shape
    )
    return light + _varied(strength, rng) * np.outer(down, across).astype(np.float32)
