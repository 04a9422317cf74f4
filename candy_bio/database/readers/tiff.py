"""TIFF files. OpenCV would misread several ordinary kinds, and decode damaged ones in part."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Header
from candy_bio.database.readers.limits import DAMAGED_IMAGE, require_size

MAX_PAGES = 32
"""How many are looked at. A file with more is a stack, and its first pages show that."""
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a damaged file is reported as a failure


def header(stream: IO[bytes]) -> tuple[Header, int]:
    """The header of the stored pixels, and their orientation."""
    with _only_page(stream) as page:
        shape = page.imagelength, page.imagewidth
        dtype = np.uint16 if page.photometric == PHOTOMETRIC.PALETTE else page.dtype
        return (shape if page.photometric in _GREY else (*shape, 3), np.dtype(dtype)), _orientation(page)


def decode(data: bytes) -> tuple[NDArray[Any], int]:
    """Grey (H, W) with black as 0, or RGB (H, W, 3), and its orientation. Alpha is left out."""
    with _only_page(io.BytesIO(data)) as page:
        _require_whole(page, data)
        return _pixels(page), _orientation(page)


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _require_whole(page: Any, data: bytes) -> None:
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(pieces) < math.prod(page.chunked) or not all(n and at + n <= len(data) for at, n in pieces):
        raise AcquisitionError(DAMAGED_IMAGE)
    if page.compression == tifffile.COMPRESSION.JPEG and page.bitspersample == 8 and not page.extrasamples:
        import simplejpeg

        start = page.jpegtables[:-2] if page.jpegtables else b"\xff\xd8"  # the pieces may share their tables
        for at, size in pieces:
            require_size(simplejpeg.decode_jpeg_header(piece := start + data[at + 2 : at + size])[:2])
            simplejpeg.decode_jpeg(piece, strict=True)  # tifffile's decoder would fill in the damage


def _pixels(page: Any) -> NDArray[Any]:
    # Channels are stored as planes or interleaved, so one of the outer axes has a length of 1.
    stored = page.asarray(maxworkers=1).reshape(page.shaped)
    channels = np.moveaxis(stored, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return np.take(page.colormap.T, channels[..., 0], axis=0)
    if page.photometric not in _GREY:
        return channels[..., :3]
    grey = channels[..., 0]
    return 2**page.bitspersample - 1 - grey if page.photometric == PHOTOMETRIC.MINISWHITE else grey


def _main_page(file: tifffile.TiffFile) -> Any:
    """The one page that is no preview: those are marked so, or have at most half its height and width."""
    pages: list[Any] = list(islice(file.pages, MAX_PAGES))
    pages += [inner for page in pages for inner in islice(page.pages or (), MAX_PAGES)]
    images = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not images:
        raise AcquisitionError("TIFF file holds only a preview")
    *others, main = sorted(images, key=lambda page: page.imagelength * page.imagewidth)
    rivals = any(
        2 * p.imagelength > main.imagelength + 1 or 2 * p.imagewidth > main.imagewidth + 1 for p in others
    )
    if rivals or max(main.imagedepth, main.tiledepth) > 1:
        raise AcquisitionError("TIFF file holds several images; save each in a file of its own")
    return main


@contextmanager
def _only_page(stream: IO[bytes]) -> Iterator[Any]:
    try:
        with tifffile.TiffFile(stream) as file:
            page = _main_page(file)
            require_size((page.imagelength, page.imagewidth))
            require_size((page.tilelength, page.tilewidth))
            jpeg = (
                page.photometric == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
            )  # which is decoded as RGB
            plain = page.photometric in _GREY + _COLOUR or jpeg
            if not plain or page.samplesperpixel > 4 or page.dtype is None or page.dtype.kind not in "uif":
                raise AcquisitionError("not a grey or RGB image")
            yield page
    except AcquisitionError:
        raise
    except Exception as error:  # on a damaged file, tifffile and its codecs raise errors of many types
        raise AcquisitionError(DAMAGED_IMAGE) from error
