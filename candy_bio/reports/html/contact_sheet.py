"""Many regions on one page, so that a bad mask is seen at a glance."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.samples import mask_of
from candy_bio.core.tables import printable

_WIDTH, _CAPTION, _GAP, _LARGEST_TILE = 1100, 14, 6, 256
_OUTSIDE = np.array([0.35, 0.55, 1.0])


def contact_sheet(samples: Sequence[tuple[str, Any]]) -> bytes:
    """A PNG of (key, regions) pairs, with all but the skin tinted blue. A failure gives its reason."""
    from PIL import Image, ImageDraw

    tiles = [None if isinstance(found, str) else Image.fromarray(_tinted(found)) for _, found in samples]
    for shown in filter(None, tiles):
        shown.thumbnail((_LARGEST_TILE, _LARGEST_TILE))
    width, height = np.max([(160, 40), *(tile.size for tile in filter(None, tiles))], axis=0).tolist()
    columns, step = _WIDTH // (width + _GAP), (width + _GAP, height + _CAPTION + _GAP)
    sheet = Image.new("RGB", (columns * step[0], -(-len(tiles) // columns) * step[1]), "white")
    draw, letters = ImageDraw.Draw(sheet), width // 6
    for place, ((key, found), tile) in enumerate(zip(samples, tiles, strict=True)):
        x, y = place % columns * step[0], place // columns * step[1]
        draw.text((x, y), printable(key)[-letters:], fill="black")
        if tile:
            sheet.paste(tile, (x, y + _CAPTION))
        else:
            draw.text((x, y + _CAPTION), "\n".join(textwrap.wrap(printable(found), letters)[:2]), fill="red")
    sheet.save(png := io.BytesIO(), "png")
    return png.getvalue()


def _tinted(regions: Sequence[NDArray[Any]]) -> NDArray[np.uint8]:
    """A sample's regions, one above the other."""
    parts = []
    for region in regions:
        grey = np.atleast_3d(np.asarray(region, float)).mean(axis=2, keepdims=True)
        grey = np.clip(grey / (grey.max() or 1), 0, 1)
        parts.append(np.where(mask_of(region)[..., None], grey, (0.25 + 0.6 * grey) * _OUTSIDE))
    widest = max(part.shape[1] for part in parts)
    stacked = np.vstack([np.pad(part, ((0, 0), (0, widest - part.shape[1]), (0, 0))) for part in parts])
    return (255 * stacked).astype(np.uint8)
