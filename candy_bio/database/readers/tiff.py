"""Decoding TIFF files with tifffile. OpenCV misreads some ordinary kinds, and half decodes damaged ones."""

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
"""How many pages are looked at. A file with more is a stack, and its first pages show that."""
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a damaged file is reported as a failure


def header(stream: IO[bytes]) -> tuple[Header, int]:
    """Return the shape and the type of the stored pixels, and their orientation."""
    with _only_page(stream) as page:
        shape = page.imagelength, page.imagewidth
        dtype = np.uint16 if page.photometric == PHOTOMETRIC.PALETTE else page.dtype
        return (shape if page.photometric in _GREY else (*shape, 3), np.dtype(dtype)), _orientation(page)


def decode(data: bytes) -> tuple[NDArray[Any], int]:
    """Return the pixels and their orientation. They are grey (H, W) with black as 0, or RGB (H, W, 3)."""
    with _only_page(io.BytesIO(data)) as page:
        _require_whole(page, data)
        return _pixels(page), _orientation(page)


def _orientation(page: Any) -> int:
    """Return a page's orientation, numbered as in EXIF."""
    return int(page.tags.valueof("Orientation", 1))


def _require_whole(page: Any, data: bytes) -> None:
    """Refuse a page if any of its strips or tiles is missing, cut short, or a damaged JPEG."""
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    all_in_file = all(size > 0 and offset + size <= len(data) for offset, size in pieces)
    if len(pieces) < math.prod(page.chunked) or not all_in_file:
        raise AcquisitionError(DAMAGED_IMAGE)
    if page.compression == tifffile.COMPRESSION.JPEG and page.bitspersample == 8 and not page.extrasamples:
        import simplejpeg

        start = page.jpegtables[:-2] if page.jpegtables else b"\xff\xd8"  # the pieces may share their tables
        for offset, size in pieces:
            piece = start + data[offset + 2 : offset + size]
            require_size(simplejpeg.decode_jpeg_header(piece)[:2])
            simplejpeg.decode_jpeg(piece, strict=True)  # tifffile's decoder would fill in the damage


def _pixels(page: Any) -> NDArray[Any]:
    """Return a page as grey or RGB. Any alpha channel is left out."""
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
    """Return the one page that is not a preview. A preview is marked as one, or is at most half the size."""
    pages: list[Any] = list(islice(file.pages, MAX_PAGES))
    pages += [inner for page in pages for inner in islice(page.pages or (), MAX_PAGES)]
    images = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not images:
        raise AcquisitionError("TIFF file holds only a preview")
    *others, main = sorted(images, key=lambda page: page.imagelength * page.imagewidth)
    has_second_image = any(
        2 * page.imagelength > main.imagelength + 1 or 2 * page.imagewidth > main.imagewidth + 1
        for page in others
    )
    if has_second_image or max(main.imagedepth, main.tiledepth) > 1:
        raise AcquisitionError("TIFF file holds several images; save each in a file of its own")
    return main


@contextmanager
def _only_page(stream: IO[bytes]) -> Iterator[Any]:
    """Open a file's main page. Whatever goes wrong in reading it becomes an `AcquisitionError`."""
    try:
        with tifffile.TiffFile(stream) as file:
            page = _main_page(file)
            require_size((page.imagelength, page.imagewidth))
            require_size((page.tilelength, page.tilewidth))
            is_jpeg = page.compression == tifffile.COMPRESSION.JPEG
            decodes_as_rgb = is_jpeg and page.photometric == PHOTOMETRIC.YCBCR
            is_grey_or_rgb = page.photometric in _GREY + _COLOUR or decodes_as_rgb
            holds_numbers = page.dtype is not None and page.dtype.kind in "uif"
            if not (is_grey_or_rgb and holds_numbers) or page.samplesperpixel > 4:
                raise AcquisitionError("not a grey or RGB image")
            yield page
    except AcquisitionError:
        raise
    except Exception as error:  # on a damaged file, tifffile and its codecs raise errors of many types
        raise AcquisitionError(DAMAGED_IMAGE) from error
