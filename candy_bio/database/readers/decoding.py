"""From the bytes of an image file to the picture that a viewer would show, or a reason why there is none.

Each format has one decoder. OpenCV reads PNG, BMP and PGM, since Pillow cuts 16-bit colour to 8 bits. JPEG
and TIFF have modules of their own. Pillow only reads headers, so that a huge picture is refused undecoded.
"""

import io
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Header
from candy_bio.database.readers import jpeg
from candy_bio.database.readers.limits import DAMAGED_IMAGE, MAX_PIXELS, require_size

_TIFF_STARTS = (b"II", b"MM")
_ORIENTATION_TAG = 274
_TURNS: dict[int, tuple[bool, int | tuple[int, ...]]] = {
    2: (False, 1),
    3: (False, (0, 1)),
    4: (False, 0),
    5: (True, ()),
    6: (True, 1),
    7: (True, (0, 1)),
    8: (True, 0),
}
"""For each EXIF orientation: whether rows and columns swap, and the axes that are then reversed."""


def read_header(stream: IO[bytes]) -> Header:
    """The shape and type of the upright picture."""
    (shape, dtype), orientation = _stored_header(stream)
    swapped, _ = _TURNS.get(orientation, (False, ()))
    return (shape[1], shape[0], *shape[2:]) if swapped else shape, dtype


def decode(data: bytes) -> NDArray[Any]:
    """The upright picture: (H, W), or RGB (H, W, 3) if its channels differ."""
    if data.startswith(_TIFF_STARTS):
        from candy_bio.database.readers import tiff

        image, orientation = tiff.decode(data)
    else:
        (shape, _), orientation = _stored_header(io.BytesIO(data))
        if data.startswith(jpeg.START):
            image = jpeg.decode(data, colour=len(shape) == 3)
        else:
            image = _decode_lossless(data)
    if image.ndim == 3 and all(
        np.array_equal(image[..., 0], image[..., c]) for c in range(1, image.shape[2])
    ):
        image = image[..., 0]
    if orientation in _TURNS:
        swapped, reversed_axes = _TURNS[orientation]
        image = np.flip(image.swapaxes(0, 1) if swapped else image, reversed_axes)
    return np.ascontiguousarray(image)


def silence_opencv() -> None:
    """It would print about damaged files and raw video. We report failures ourselves, with their cause."""
    import cv2

    logging: Any = getattr(cv2.utils, "logging", cv2)  # where the function is depends on the release
    logging.setLogLevel(0)


def _stored_header(stream: IO[bytes]) -> tuple[Header, int]:
    """The header of the pixels as they are stored, and their orientation. Refuses what is too large."""
    start = stream.read(2)
    stream.seek(0)
    if start in _TIFF_STARTS:
        from candy_bio.database.readers import tiff

        return tiff.header(stream)
    from PIL import Image

    orientation = 1
    try:
        with Image.open(stream, formats=("PNG", "BMP", "JPEG", "PPM")) as image:
            mode, shape = image.mode, image.size[::-1]
            with suppress(Exception):  # viewers pass over EXIF that cannot be parsed, whatever its fault
                # A PNG's own getexif would decode the whole picture first.
                orientation = int(Image.Image.getexif(image).get(_ORIENTATION_TAG, 1))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        mode, shape = "L", (MAX_PIXELS + 1, 1)
    except (OSError, ValueError, SyntaxError):
        raise AcquisitionError("not a readable PNG, BMP, TIFF, JPEG or PGM image") from None
    require_size(shape)
    if mode == "F" or mode.startswith("I"):
        return (shape, np.dtype(np.float32 if mode == "F" else np.uint16)), orientation
    if mode in ("1", "L", "LA"):
        return (shape, np.dtype(np.uint8)), orientation
    return ((*shape, 3), np.dtype(np.uint16)), orientation  # the mode does not tell 8-bit colour from 16-bit


def _decode_lossless(data: bytes) -> NDArray[Any]:
    import cv2

    if data.startswith(b"\x89PNG") and data.rfind(b"IEND\xaeB`\x82") < 0:  # libpng would print a complaint
        raise AcquisitionError(DAMAGED_IMAGE)
    silence_opencv()
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise AcquisitionError(DAMAGED_IMAGE)
    return image if image.ndim == 2 else image[..., 2::-1]
