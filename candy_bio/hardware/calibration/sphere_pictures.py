"""Light directions from a folder of pictures of a mirror sphere."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.names import natural_order
from candy_bio.database.readers.images import SUFFIXES, read_image
from candy_bio.hardware.calibration.sphere import DISTANT_FOCAL_PX, light_directions
from candy_bio.imaging.intensity import with_highlights

MAX_LIGHTS = 256


def directions_in(folder: Path, focal_px: float | None = None) -> dict[str, NDArray[np.float64]]:
    """Return the light's direction for each picture in a folder, in order of name.

    A picture whose name ends in "mask" shows the sphere in white.
    """
    files = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != "."]
    masks = [path for path in files if path.stem.lower().endswith("mask")]
    lit = sorted(set(files) - set(masks), key=lambda path: natural_order(path.name))
    if not 0 < len(lit) <= MAX_LIGHTS or len(masks) > 1:
        raise InputError(
            f"{folder} has {len(lit)} pictures and {len(masks)} masks; "
            f"give a picture for each of up to {MAX_LIGHTS} lights, and at most one mask"
        )
    pictures = [_grey(path) for path in (*lit, *masks)]
    if len({picture.shape for picture in pictures}) > 1:
        raise InputError(f"the pictures in {folder} differ in size")
    mask = pictures.pop() > 0.5 if masks else None
    try:
        directions = light_directions(pictures, mask, focal_px or DISTANT_FOCAL_PX)
    except AcquisitionError as error:
        advice = "" if masks else "; add mask.png, with the sphere in white on black"
        raise InputError(f"{folder}: {error}{advice}") from None
    return {path.name: direction for path, direction in zip(lit, directions, strict=True)}


def _grey(path: Path) -> NDArray[Any]:
    """Read a picture as grey, keeping its highlight."""
    try:
        return with_highlights(read_image(path))
    except AcquisitionError as error:
        raise InputError(f"{path}: {error}") from None
