"""Image files as sources. Each gives the picture that a viewer would show, or a reason why there is none.

Each format has one decoder. OpenCV reads PNG, BMP and PGM, since Pillow cuts 16-bit colour to 8 bits. JPEG
and TIFF have modules of their own. Pillow only reads headers, so that a huge picture is refused undecoded.
"""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Header, Region, Source
from candy_bio.database.readers import jpeg
from candy_bio.database.readers.limits import DAMAGED_IMAGE, MAX_FILE_BYTES, MAX_PIXELS, require_size

SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg", ".pgm", ".ppm")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
MAX_ANNOTATION_BYTES = 2**20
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


@dataclass(frozen=True)
class ImageFile(Source):
    """The source of a frame that is an image file. `load` gives what `read_image` does.

    Parameters
    ----------
    path : str
        The image.
    annotation : str, optional
        A text file of polygon corners in the upright picture, one "row column" a line, in pixels. With one,
        `load` gives a `Region`.
    """

    path: str
    annotation: str = ""

    def load(self) -> NDArray[Any]:
        image = decode(_read(self.path))
        return Region(image, self.mask(image.shape[:2])) if self.annotation else image

    def fingerprint(self) -> str:
        outline = xxhash.xxh3_128_hexdigest(self._outline()) if self.annotation else ""
        return xxhash.xxh3_128_hexdigest(_read(self.path)) + outline

    def header(self) -> Header:
        with _opened(self.path, "file", MAX_FILE_BYTES) as stream:
            return read_header(stream)

    @property
    def files(self) -> tuple[str, ...]:
        return (self.path,)

    @property
    def masked(self) -> bool:
        return bool(self.annotation)

    def mask(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Return the mask of the annotation's polygon, for a picture of this shape."""
        from candy_bio.imaging.regions.foreground import polygon_mask

        lines = self._outline().decode("utf-8-sig", "replace").replace(",", " ").splitlines()
        try:
            corners = np.array([line.split() for line in lines if line.strip()], dtype=float)
        except ValueError:
            corners = np.empty(0)
        if corners.shape[1:] != (2,) or len(corners) < 3 or not (np.abs(corners) < 2**15).all():
            raise AcquisitionError('annotation is not three or more lines of "row column"')
        mask = polygon_mask(corners, shape)
        if not mask.any():
            raise AcquisitionError("annotation lies outside the image")
        return mask

    def _outline(self) -> bytes:
        return _read(self.annotation, "annotation", MAX_ANNOTATION_BYTES)


def read_image(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read an image file, turned upright if it records an orientation.

    Parameters
    ----------
    path : path
        A PNG, BMP, TIFF, JPEG or PGM file.

    Returns
    -------
    (H, W) or (H, W, 3) array
        The values at their stored bit depth. It is RGB only if the channels differ.

    Raises
    ------
    InputError
        If the file is missing, damaged or too large.
    """
    try:
        return ImageFile(os.fspath(path)).load()
    except AcquisitionError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def _opened(path: str, what: str, limit: int) -> Iterator[IO[bytes]]:
    """Open a file of up to `limit` bytes. Any fault becomes an `AcquisitionError` that calls it `what`."""
    try:
        status = os.stat(path)  # noqa: PTH116  (pathlib would double the time to open a large dataset)
        if not stat.S_ISREG(status.st_mode):
            raise AcquisitionError(f"{what} is not a regular file")
        if status.st_size > limit:
            raise AcquisitionError(f"{what} is over the limit of {limit // 2**20} MiB")
        with open(path, "rb") as stream:  # noqa: PTH123
            yield stream
    except FileNotFoundError:
        raise AcquisitionError(f"{what} not found") from None
    except OSError as error:
        raise AcquisitionError(f"{what} cannot be read: {error.strerror}") from None


def _read(path: str, what: str = "file", limit: int = MAX_FILE_BYTES) -> bytes:
    """Return the content of a file, as `_opened` allows it."""
    with _opened(path, what, limit) as stream:
        return stream.read()


def read_header(stream: IO[bytes]) -> Header:
    """Return the shape and the type of the upright picture, without decoding it."""
    (shape, dtype), orientation = _stored_header(stream)
    swapped, _ = _TURNS.get(orientation, (False, ()))
    return (shape[1], shape[0], *shape[2:]) if swapped else shape, dtype


def decode(data: bytes) -> NDArray[Any]:
    """Return the upright picture in a file's content: (H, W), or RGB (H, W, 3) if its channels differ."""
    if data.startswith(_TIFF_STARTS):
        from candy_bio.database.readers import tiff

        image, orientation = tiff.decode(data)
    else:
        (shape, _), orientation = _stored_header(io.BytesIO(data))
        if data.startswith(jpeg.START):
            image = jpeg.decode(data, colour=len(shape) == 3)
        else:
            image = _decode_lossless(data)
    if image.ndim == 3:
        first, *others = np.moveaxis(image, 2, 0)
        if all(np.array_equal(first, other) for other in others):
            image = first
    if orientation in _TURNS:
        swapped, reversed_axes = _TURNS[orientation]
        image = np.flip(image.swapaxes(0, 1) if swapped else image, reversed_axes)
    return np.ascontiguousarray(image)


def silence_opencv() -> None:
    """Stop OpenCV from printing about damaged files and raw video. candy-bio reports failures itself."""
    import cv2

    logging: Any = getattr(cv2.utils, "logging", cv2)  # where the function is depends on the release
    logging.setLogLevel(0)


def _stored_header(stream: IO[bytes]) -> tuple[Header, int]:
    """Return the header of the pixels as they are stored, and their orientation. Refuse what is too large."""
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
    """Return the pixels of a PNG, BMP or PGM file, as grey or RGB."""
    import cv2

    if data.startswith(b"\x89PNG") and data.rfind(b"IEND\xaeB`\x82") < 0:  # libpng would print a complaint
        raise AcquisitionError(DAMAGED_IMAGE)
    silence_opencv()
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise AcquisitionError(DAMAGED_IMAGE)
    return image if image.ndim == 2 else image[..., 2::-1]
