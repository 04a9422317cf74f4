"""Many samples on one page, so that a bad mask, or the cause of many failures, is seen at a glance."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.samples import mask_of
from candy_bio.core.tables import printable
from candy_bio.imaging.intensity import for_display

# Lengths are in pixels of the sheet.
_SHEET_WIDTH = 1100
_LINE_HEIGHT = 14
_LETTER_WIDTH = 6
_GAP = 6
_SMALLEST_TILE = (160, 40)
_LARGEST_TILE = (256, 256)
_REASON_LINES = 2
_BLUE = np.array([0.35, 0.55, 1.0])


class FailedSample(NamedTuple):
    """What a contact sheet shows in place of the regions of a sample that has none."""

    reason: str
    picture: NDArray[Any] | None = None
    """None if the sample could not be read."""


def contact_sheet(samples: Sequence[tuple[str, Any]]) -> bytes:
    """A PNG file with a captioned tile for each sample.

    Each sample is a key with either its regions or a `FailedSample`. Regions are drawn with all but the skin
    tinted blue. A failed sample is drawn whole, under its reason in red.
    """
    from PIL import Image, ImageDraw

    tiles = []
    for _, found in samples:
        tile = Image.fromarray(_tile(found))
        tile.thumbnail(_LARGEST_TILE)
        tiles.append(tile)
    width, height = np.max([_SMALLEST_TILE, *(tile.size for tile in tiles)], axis=0).tolist()
    any_failed = any(isinstance(found, FailedSample) for _, found in samples)
    caption_height = _LINE_HEIGHT * (1 + _REASON_LINES * any_failed)
    cell_width, cell_height = width + _GAP, caption_height + height + _GAP
    columns = _SHEET_WIDTH // cell_width
    rows = math.ceil(len(tiles) / columns)

    sheet = Image.new("RGB", (columns * cell_width, rows * cell_height), "white")
    draw = ImageDraw.Draw(sheet)
    letters = width // _LETTER_WIDTH
    for number, ((key, found), tile) in enumerate(zip(samples, tiles, strict=True)):
        row, column = divmod(number, columns)
        x, y = column * cell_width, row * cell_height
        draw.text((x, y), printable(key)[-letters:], fill="black")
        if isinstance(found, FailedSample):
            lines = textwrap.wrap(printable(found.reason), letters)[:_REASON_LINES]
            draw.text((x, y + _LINE_HEIGHT), "\n".join(lines), fill="red", spacing=2)
        sheet.paste(tile, (x, y + caption_height))
    png = io.BytesIO()
    sheet.save(png, "png")
    return png.getvalue()


def _tile(found: Any) -> NDArray[np.uint8]:
    """(H, W, 3): a sample's regions, one above the other, or the picture of a failed sample."""
    if not isinstance(found, FailedSample):
        parts = [_tinted(region) for region in found]
    elif found.picture is None:
        parts = [np.ones((1, 1, 3))]
    else:
        parts = [_tinted(found.picture)]
    widest = max(part.shape[1] for part in parts)
    padded = [np.pad(part, ((0, 0), (0, widest - part.shape[1]), (0, 0))) for part in parts]
    return (255 * np.vstack(padded)).astype(np.uint8)


def _tinted(region: NDArray[Any]) -> NDArray[np.floating]:
    """(H, W, 3), from 0 to 1: grey on the skin, and blue elsewhere."""
    grey = for_display(np.atleast_3d(np.asarray(region, np.float32)).mean(axis=2))[..., None]
    return np.where(mask_of(region)[..., None], grey, (0.25 + 0.6 * grey) * _BLUE)
