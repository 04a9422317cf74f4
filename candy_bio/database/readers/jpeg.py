"""Decoding JPEG files, with damaged ones refused and padded ones accepted.

Most decoders fill in what a damaged file lacks. A strict one refuses the file, but it also refuses the
padding that webcams write. So a file that is refused is tried again without its padding, just as strictly.

A JPEG is a row of markers, each 0xFF and a code. The header is made of segments that state their lengths. The
coded picture follows it. Restart markers may cut that into intervals, and an end marker closes it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import simplejpeg
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.database.readers.limits import DAMAGED_IMAGE

START = b"\xff\xd8"
_END, _SCAN, _FIRST_RESTART = b"\xff\xd9", b"\xff\xda", b"\xff\xd0"
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_NOT_A_TABLE = re.compile(rb"\xff[\xd8\xe0-\xfe]")  # the start, a maker's own segment, or a comment
_RESTART = re.compile(rb"(\xff[\xd0-\xd7])")
_MOST_CODED_ZEROS = 2
"""Coded data may end in a zero or two of its own. If it needs more, they stand for data that was lost."""


def decode(data: bytes, colour: bool) -> NDArray[Any]:
    """Return the picture, as (H, W, 3) in RGB or as (H, W, 1). Raise `AcquisitionError` if it is damaged."""
    for version in _with_and_without_padding(data, channels=3 if colour else 1):
        with suppress(ValueError):
            return simplejpeg.decode_jpeg(version, "RGB" if colour else "GRAY", strict=True)
    raise AcquisitionError(DAMAGED_IMAGE)


def _with_and_without_padding(data: bytes, channels: int) -> Iterator[bytes]:
    """Yield the file as it is, and then each version of it that taking its padding off could give."""
    yield data
    header, rest = _split_header(data)
    coded, end, _ = rest.partition(_END)
    scans = header[header.rfind(_SCAN) :] + coded
    if not end or _finished_coefficients(scans) < 64 * channels:
        return
    *pieces, last_interval = _RESTART.split(coded)
    intervals, restarts = pieces[::2], pieces[1::2]
    earlier = b"".join(
        _unpadded_interval(header, interval) + restart
        for interval, restart in zip(intervals, restarts, strict=True)
    )
    for ending in _possible_endings(last_interval):
        yield header + earlier + ending + _END


def _split_header(data: bytes) -> tuple[bytes, bytes]:
    """Return the header without the padding between its segments, and the rest of the file.

    After a table, only zeros are padding. Other bytes there suggest that the table is damaged.
    """
    segments, place = [START], len(START)
    while found := _SEGMENT.search(data, place):
        gap = data[place : found.start()]
        if gap.strip(b"\0\xff") and not _NOT_A_TABLE.match(segments[-1]):
            raise AcquisitionError(DAMAGED_IMAGE)
        length = int.from_bytes(data[found.end() : found.end() + 2])
        place = found.end() + length
        segments.append(data[found.start() : place])
        if found[0] == _SCAN:
            break
    return b"".join(segments), data[place:]


def _finished_coefficients(scans: bytes) -> int:
    """Count the coefficients that the scans give down to the last bit. A whole file has 64 a channel.

    A progressive file has several scans. If it is cut between two, it still decodes, to a coarser picture.
    """
    finished = 0
    for scan in scans.split(_SCAN)[1:]:
        fields = scan[2 : int.from_bytes(scan[:2])]
        if len(fields) >= 4:
            channels, *_, first, last, bits = fields
            finished += channels * (last - first + 1) if bits % 16 == 0 else 0
    return finished


def _possible_endings(interval: bytes) -> list[bytes]:
    """Return the interval with its last zeros taken off, and then with one more of them at a time."""
    unfilled = interval.rstrip(b"\xff")  # any marker may follow a row of 0xFF
    shortest = len(unfilled.rstrip(b"\0"))
    longest = min(len(unfilled), shortest + _MOST_CODED_ZEROS)
    return [unfilled[:length] for length in range(shortest, longest + 1)]


def _unpadded_interval(header: bytes, interval: bytes) -> bytes:
    """Return the shortest version of an interval that holds all of its blocks.

    Intervals are independent and have equally many blocks, so each can be tried as the first of a file.
    """
    *shorter, longest = _possible_endings(interval)
    for ending in shorter:
        try:
            simplejpeg.decode_jpeg(header + ending + _FIRST_RESTART, "GRAY", strict=True)
        except ValueError as error:
            if "Premature end of JPEG file" in str(error):  # the decoder got as far as the next interval
                return ending
    return longest
