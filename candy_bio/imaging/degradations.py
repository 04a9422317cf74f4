"""Worse versions of a picture, for testing robustness. Each keeps the picture's size and its mask."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.samples import LitFrames, Region, mask_of
from candy_bio.core.tables import excerpt
from candy_bio.imaging.intensity import normalise, normalise_frames

Picture = NDArray[Any]
_ELECTRONS = 10_000
"""That the brightest pixel gathers before it is dimmed."""


def _blur(image: Picture, sigma: float, _: np.random.Generator) -> Picture:
    """Blur by a Gaussian."""
    return cv2.GaussianBlur(image, (0, 0), sigma) if sigma else image


def _noise(image: Picture, percent: float, rng: np.random.Generator) -> Picture:
    """Add Gaussian noise, and clip to the range from 0 to 1."""
    return np.clip(image + rng.normal(0, percent / 100, image.shape), 0, 1)


def _turn(image: Picture, degrees: float, _: np.random.Generator) -> Picture:
    """Rotate anticlockwise about the middle."""
    height, width = image.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def _shift(image: Picture, pixels: float, rng: np.random.Generator) -> Picture:
    """Move the picture in a random direction. It moves by whole pixels, since a fraction would blur it."""
    direction = rng.uniform(0, 2 * math.pi)
    right, down = round(pixels * math.cos(direction)), round(pixels * math.sin(direction))
    matrix = np.array([[1.0, 0, right], [0, 1, down]])
    return cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def _occlude(image: Picture, percent: float, rng: np.random.Generator) -> Picture:
    """Black out a rectangle with the picture's proportions, at a random place within it."""
    size = np.round(np.multiply(image.shape, math.sqrt(percent / 100))).astype(int)
    room = image.shape - size
    top, left = np.round(rng.random(2) * room).astype(int)
    covered = image.copy()
    covered[top : top + size[0], left : left + size[1]] = 0
    return covered


def _dim(image: Picture, factor: float, rng: np.random.Generator) -> Picture:
    """Imitate less light, by adding shot noise and keeping fewer grey levels.

    A pipeline scales each picture to its white level, so nothing else of the dimming would show.
    """
    noise = rng.normal(0, np.sqrt(np.maximum(image, 0) * (factor - 1) / _ELECTRONS))
    return np.round(np.clip(image + noise, 0, None) * 255 / factor) / 255


def _shrink(image: Picture, factor: float, _: np.random.Generator) -> Picture:
    """Lower the resolution, and enlarge the result to the original size."""
    size = [max(1, round(side / factor)) for side in image.shape[::-1]]
    return cv2.resize(cv2.resize(image, size, interpolation=cv2.INTER_AREA), image.shape[::-1])


def _jpeg(image: Picture, quality: float, _: np.random.Generator) -> Picture:
    """Compress as an 8-bit JPEG, and decode again."""
    levels = np.round(np.clip(image, 0, 1) * 255).astype(np.uint8)
    data = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1]
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE)) / 255


class _Kind(NamedTuple):
    """One kind of degradation: its function, what its level means, and the levels that it takes."""

    apply: Callable[[Picture, float, np.random.Generator], Picture]
    level: str
    least: float
    most: float
    unit: str
    clean: float | None
    """The level at which nothing changes, if there is one."""
    is_noise: bool = False
    """Noise differs between the frames of one capture. Any other random choice is the same for them all."""
    moves_mask: bool = False


_KINDS = {
    "blur": _Kind(_blur, "a Gaussian's sigma in pixels", 0, 100, "pixels", 0),
    "noise": _Kind(_noise, "a Gaussian's sigma in percent of the peak", 0, 100, "%", 0, is_noise=True),
    "turn": _Kind(_turn, "degrees anticlockwise", -360, 360, "degrees", 0, moves_mask=True),
    "shift": _Kind(_shift, "a distance in pixels", 0, 10_000, "pixels", 0, moves_mask=True),
    "occlude": _Kind(_occlude, "the percent of the picture that is covered", 0, 100, "%", 0),
    "dim": _Kind(_dim, "the factor by which the light falls", 1, 255, "factor", 1, is_noise=True),
    "shrink": _Kind(_shrink, "the factor by which the resolution falls", 1, 1000, "factor", 1),
    "jpeg": _Kind(_jpeg, "the JPEG quality", 1, 100, "quality", None),
}


def axis_of(kind: str) -> tuple[str, float | None]:
    """For a plot: the kind's name with its unit, and the level at which a picture stays clean."""
    return f"{kind} ({_KINDS[kind].unit})", _KINDS[kind].clean


def check_degradation(kind: str, level: Any) -> None:
    """Refuse a kind that does not exist, or a level that the kind does not take."""
    if kind not in _KINDS:
        raise InputError(f"{excerpt(kind)} is not a degradation; choose from {', '.join(_KINDS)}")
    rule = _KINDS[kind]
    is_number = isinstance(level, int | float | np.number) and not isinstance(level, bool)
    if not (is_number and rule.least <= level <= rule.most):
        raise InputError(
            f"{kind} is {excerpt(str(level))}; give {rule.level}, from {rule.least} to {rule.most}"
        )


def degrade(sample: Picture | LitFrames, kind: str, level: float, seed: int = 0) -> Any:
    """A worse version of a sample.

    Parameters
    ----------
    sample : (H, W) array, Region or LitFrames
        At any bit depth.
    kind, level : str, float
        "blur" (sigma in pixels), "noise" (sigma in percent of the peak), "turn" (degrees anticlockwise),
        "shift" (pixels), "occlude" (percent of the area), "dim" or "shrink" (a factor from 1), or "jpeg"
        (quality from 1 to 100).
    seed : int
        Fixes the noise, the direction of a shift and the place of an occlusion.

    Returns
    -------
    (H, W) array of float32, Region or LitFrames
        On a scale where the sample's own peak is 1.

    Examples
    --------
    >>> degrade(np.array([[0, 4], [0, 0]]), "turn", 90).tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """
    check_degradation(kind, level)
    rule, noise = _KINDS[kind], np.random.default_rng(seed)

    def worse(image: Picture) -> Picture:
        rng = noise if rule.is_noise else np.random.default_rng(seed)
        return rule.apply(np.ascontiguousarray(image), level, rng).astype(np.float32)

    if isinstance(sample, LitFrames):
        frames = normalise_frames(sample)
        return replace(
            frames,
            images=np.stack([worse(image) for image in frames.images]),
            lights=_turned_lights(frames.lights, level if kind == "turn" else 0),
            bands={wavelength: worse(image) for wavelength, image in frames.bands.items()},
        )
    image = normalise(sample)
    if not isinstance(image, Region):
        return worse(image)
    mask = mask_of(image)
    if rule.moves_mask:
        mask = worse(mask.astype(np.float32)) > 0.5
    return Region(worse(image), mask)


def _turned_lights(lights: NDArray[Any], degrees: float) -> NDArray[Any]:
    """The directions of the lights, which turn with the picture."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return lights @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
