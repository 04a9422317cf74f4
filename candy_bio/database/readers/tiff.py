"""TIFF files. OpenCV would misread several ordinary kinds, and decode damaged ones in part."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from candy_bio.core.errors import AcquisitionError
from candy_bio.database.readers.limits import DAMAGED_IMAGE, Header, require_size

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a damaged file is reported as a failure


def header(stream: IO[bytes]) -> Header:
    with _only_page(stream) as page:
        shape = page.imagelength, page.imagewidth
        dtype = np.uint16 if page.photometric == PHOTOMETRIC.PALETTE else page.dtype
        return shape if page.photometric in _GREY else (*shape, 3), np.dtype(dtype)


def decode(data: bytes) -> NDArray[Any]:
    """Grey (H, W) with black as 0, or RGB (H, W, 3). Alpha is left out."""
    with _only_page(io.BytesIO(data)) as page:
        pieces = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if len(pieces) < math.prod(page.chunked) or not all(n and at + n <= len(data) for at, n in pieces):
            raise AcquisitionError(DAMAGED_IMAGE)
        # Channels are stored as planes or interleaved, so one of the outer axes has a length of 1.
        stored = page.asarray(maxworkers=1).reshape(page.shaped)
        channels = np.moveaxis(stored, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        if page.photometric == PHOTOMETRIC.PALETTE:
            return np.take(page.colormap.T, channels[..., 0], axis=0)
        if page.photometric not in _GREY:
            return channels[..., :3]
        grey = np.ascontiguousarray(channels[..., 0])
        return 2**page.bitspersample - 1 - grey if page.photometric == PHOTOMETRIC.MINISWHITE else grey


@contextmanager
def _only_page(stream: IO[bytes]) -> Iterator[Any]:
    try:
        with tifffile.TiffFile(stream) as file:
            page = file.pages.first
            require_size((page.imagelength, page.imagewidth))
            require_size((page.tilelength, page.tilewidth))
            stack = max(page.imagedepth, page.tiledepth) > 1 or any(
                p.shape == page.shape for p in file.pages[1:2]
            )
            if stack:
                raise AcquisitionError("TIFF file holds several images; save each in a file of its own")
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
