"""Image files as sources. Values come back as stored, and a file that is not whole is never decoded."""

import io
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region
from candy_bio.database.readers.limits import DAMAGED_IMAGE, MAX_FILE_BYTES, MAX_PIXELS, Header, require_size

SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg", ".pgm", ".ppm")
MAX_ANNOTATION_BYTES = 2**20
_TIFF_STARTS = (b"II", b"MM")


@dataclass(frozen=True)
class ImageFile:
    path: str
    annotation: str = ""
    """A text file of polygon corners, one "row column" a line. With one, `load` gives a `Region`."""

    def load(self) -> NDArray[Any]:
        image = _decode(_read(self.path))
        return Region(image, self.mask(image.shape[:2])) if self.annotation else image

    def fingerprint(self) -> str:
        outline = xxhash.xxh3_128_hexdigest(self._outline()) if self.annotation else ""
        return xxhash.xxh3_128_hexdigest(_read(self.path)) + outline

    def header(self) -> Header:
        with _opened(self.path, "file", MAX_FILE_BYTES) as stream:
            return _header(stream)

    def mask(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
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
    """A PNG, BMP, TIFF, JPEG or PGM file's values: (H, W), or RGB (H, W, 3) if its channels differ."""
    try:
        return ImageFile(os.fspath(path)).load()
    except AcquisitionError as error:
        raise InputError(f"{path}: {error}") from None


def pixel_fingerprint(pixels: NDArray[Any]) -> str:
    return f"{xxhash.xxh3_128_hexdigest(np.ascontiguousarray(pixels).data)}{pixels.dtype.str}{pixels.shape}"


def picture_fingerprint(pixels: NDArray[Any]) -> str:
    """Text that all lossless copies of a picture share, in any file format and at any bit depth."""
    values = np.asarray(pixels, np.float32)
    return pixel_fingerprint(values / (values.max(initial=0) or 1))


@contextmanager
def _opened(path: str, what: str, limit: int) -> Iterator[IO[bytes]]:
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
    with _opened(path, what, limit) as stream:
        return stream.read()


@cache
def _pillow() -> Any:
    from PIL import Image

    # Pillow only reads headers here. What it would warn of is refused below, with a reason.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    return Image


def _header(stream: IO[bytes]) -> Header:
    start = stream.read(2)
    stream.seek(0)
    if start in _TIFF_STARTS:
        from candy_bio.database.readers import tiff

        return tiff.header(stream)
    try:
        with _pillow().open(stream, formats=("PNG", "BMP", "JPEG", "PPM")) as image:
            mode, shape = image.mode, image.size[::-1]
    except _pillow().DecompressionBombError:
        mode, shape = "L", (MAX_PIXELS + 1, 1)
    except (OSError, ValueError, SyntaxError):
        raise AcquisitionError("not a readable PNG, BMP, TIFF, JPEG or PGM image") from None
    require_size(shape)
    if mode == "F" or mode.startswith("I"):
        return shape, np.dtype(np.float32 if mode == "F" else np.uint16)
    if mode in ("1", "L", "LA"):
        return shape, np.dtype(np.uint8)
    return (*shape, 3), np.dtype(np.uint16)  # Pillow's modes do not tell 8-bit colour from 16-bit


def _decode(data: bytes) -> NDArray[Any]:
    if data.startswith(_TIFF_STARTS):
        from candy_bio.database.readers import tiff

        image = tiff.decode(data)
    else:
        image = _decode_with_opencv(data)
    if image.ndim == 2:
        return image
    grey = all(np.array_equal(image[..., 0], image[..., channel]) for channel in range(1, image.shape[2]))
    return np.ascontiguousarray(image[..., 0] if grey else image)


def _decode_with_opencv(data: bytes) -> NDArray[Any]:
    import cv2

    _header(io.BytesIO(data))  # refuses what is too large
    if _cut_short(data):
        raise AcquisitionError(DAMAGED_IMAGE)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # the failure is reported below
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise AcquisitionError(DAMAGED_IMAGE)
    return image if image.ndim == 2 else image[..., 2::-1]


def _cut_short(data: bytes) -> bool:
    """Whether the end marker is missing. Some JPEG decoders would fill the rest with grey."""
    if data.startswith(b"\xff\xd8"):
        return data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
    return data.startswith(b"\x89PNG") and data.rfind(b"IEND\xaeB`\x82") < 0
