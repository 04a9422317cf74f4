"""Image files as sources. Values come back as stored, and a damaged file gives no picture."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Header, Region, Source
from candy_bio.database.readers.decoding import decode, read_header
from candy_bio.database.readers.limits import MAX_FILE_BYTES

SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg", ".pgm", ".ppm")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
MAX_ANNOTATION_BYTES = 2**20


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
