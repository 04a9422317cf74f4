"""What each control sees of a sample: its file, its brightness, its background and its outline.

Every function takes a sample as it is stored, before it is scaled by its brightest pixel. Properties are
numbers, under the names that reports give them.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.intensity import for_display, full_scale, to_grey
from candy_bio.imaging.regions.foreground import disc, otsu_mask, quantiles
from candy_bio.imaging.regions.networks import CELLS, class_shares
from candy_bio.imaging.regions.views import squeezed
from candy_bio.imaging.specks import fill_outliers, white_level

Properties = dict[str, float]

BYTES = "size in bytes"
_FORMATS = ("PNG", "BMP", "JPEG", "PPM", "TIFF")
_BLOCK = 8
"""JPEG codes a picture in squares of this many pixels."""
_BLOCKS_ACROSS = 8
_LEAST_JPEG_TRACE = 0.07
"""Real pictures that were never JPEG stay under 0.04, and those saved at a quality up to 98 are over 0.1."""
_MARGIN = 2
"""How many cells around the skin are blanked too, since its edge is not sharp."""
_LEAST_BACKGROUND = 0.02
_FAINTEST_SPOT = 0.03
"""As a share of the picture's white. Anything fainter is noise, which resizing or JPEG would change."""
_MOST_UNDECIDED = 0.15
"""The share of the skin over which the network may hesitate. On real hands and fingers it is under 0.1."""
_PLACES = [" ".join(words) for words in product(("top", "middle", "bottom"), ("left", "centre", "right"))]


class Layout(NamedTuple):
    """A thumbnail of a picture, and where its skin is. Each is (48, 64), whatever the picture's shape."""

    levels: NDArray[np.float32]
    """As shares of the full scale."""
    skin: NDArray[np.bool_]
    background: NDArray[np.bool_]
    """What is well clear of the skin. In a crop, nothing is."""


def picture_of(stored: Any) -> NDArray[Any]:
    """Return the one picture that stands for a sample.

    Of a set of frames, it is the first with all lights on.
    """
    if isinstance(stored, LitFrames):
        return next(iter(stored.bands.values()), stored.images[0])
    return np.asarray(stored)


def pixel_properties(picture: NDArray[Any]) -> Properties:
    """Measure what the pixels themselves show of how a picture was saved."""
    height, width = picture.shape[:2]
    return {
        "width": width,
        "height": height,
        "bit depth": 8 * picture.dtype.itemsize,
        "colour": picture.ndim == 3,
        "traces of JPEG": jpeg_trace(picture) > _LEAST_JPEG_TRACE,
    }


def file_properties(paths: Sequence[str]) -> Properties:
    """The format, compression and size of a sample's image files.

    All are 0 if it has none. The size of an HDF5 file, which holds many frames, says nothing about one.
    """
    from PIL import Image

    try:
        with Image.open(paths[0], formats=_FORMATS) as image:
            tables = getattr(image, "quantization", None) or {0: [0]}
            return {
                "format": 1 + _FORMATS.index("JPEG" if image.format == "MPO" else str(image.format)),
                "JPEG quality": -float(np.mean(tables[min(tables)])),
                BYTES: sum(Path(path).stat().st_size for path in paths),
            }
    except (IndexError, OSError):
        return {"format": 0, "JPEG quality": 0, BYTES: 0}


def jpeg_trace(picture: NDArray[Any]) -> float:
    """How clearly the middle of a picture shows that it has been a JPEG, from about 0 to 0.6.

    JPEG rounds most cosine coefficients of each block to zero, and they stay zero however the picture is
    saved later. This is the share of zeros on the best grid of blocks, less that on the grid half a block
    away. Every grid is tried, since the picture may have been cropped. Resizing wipes the trace out.
    """
    rows, columns = (min(side // _BLOCK - 1, _BLOCKS_ACROSS) for side in picture.shape[:2])
    if min(rows, columns) < _BLOCKS_ACROSS // 2:
        return 0.0  # so few blocks would show a trace by chance
    height, width = (_BLOCK * (count + 1) - 1 for count in (rows, columns))
    top, left = (picture.shape[0] - height) // 2, (picture.shape[1] - width) // 2
    patch = _in_grey_steps(picture[top : top + height, left : left + width])

    cosines = cv2.dct(np.eye(_BLOCK, dtype=np.float32), flags=cv2.DCT_ROWS)
    blocks = sliding_window_view(patch, (_BLOCK, _BLOCK)).reshape(-1, _BLOCK**2)
    coefficients = blocks @ np.kron(cosines, cosines)
    zeros = np.count_nonzero(np.abs(coefficients) < 0.5, axis=1) / _BLOCK**2
    by_grid = zeros.reshape(rows, _BLOCK, columns, _BLOCK).mean(axis=(0, 2))
    half_a_block_away = np.roll(by_grid, _BLOCK // 2, axis=(0, 1))
    return float((by_grid - half_a_block_away).flat[by_grid.argmax()])


def _in_grey_steps(patch: NDArray[Any]) -> NDArray[np.float32]:
    """Return a patch's luminance, in units of the smallest step between its values.

    An 8-bit picture that was stored in 16 bits thus gets its 8-bit values back.
    """
    steps = np.diff(np.unique(patch).astype(np.float32))
    levels = patch.astype(np.float32) / (steps.min() if steps.size else 1)
    is_rgb = levels.shape[2:] == (3,)
    return np.asarray(cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY) if is_rgb else to_grey(levels), np.float32)


def brightness_properties(picture: NDArray[Any]) -> Properties:
    """Measure how bright a picture is as stored, and how bright it is once a run has scaled it."""
    grey = to_grey(picture)
    mean, peak = float(grey[::2, ::2].mean()), float(grey.max())
    white = white_level(grey, peak)
    [bright] = quantiles(grey[::8, ::8], 0.9)
    scale = full_scale(picture)
    return {
        "mean level": mean / scale,
        "level of the bright parts": float(bright) / scale,
        "brightest pixel": peak / scale,
        "mean level after scaling": mean / white,
    }


def layout_of(picture: NDArray[Any]) -> Layout:
    """Make a picture's thumbnail, and mark its skin and its background."""
    grey = to_grey(picture).astype(np.float32)
    if (white := white_level(grey, float(grey.max()))) < grey.max():
        fill_outliers(grey, white)
    is_upright = grey.shape[0] > grey.shape[1]  # the network has learnt from pictures that lie on their side
    view = squeezed(cv2.transpose(grey) if is_upright else grey)
    shares = _skin_shares(for_display(view))
    if is_upright:
        view, shares = view.T, shares.T
    levels = _in_cells(view) / np.float32(full_scale(picture))

    skin = _largest_part(_in_cells(shares) > 0.5)  # a lamp in a corner may look like skin too
    background = cv2.dilate(skin.view(np.uint8), disc(_MARGIN)) == 0
    if background.mean() < _LEAST_BACKGROUND:
        background[:] = False
    return Layout(levels, skin, background)


def _skin_shares(view: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return how much of each cell is skin, from one pass of the skin finder.

    A region step may refuse a picture, but a control must still blank whatever was presented. So if the
    network is in doubt, the largest bright object counts as skin too.
    """
    shares = class_shares("skin-finder", view)[1]
    undecided = np.minimum(shares, 1 - shares).sum()
    if undecided > _MOST_UNDECIDED * shares.sum():
        with suppress(AcquisitionError):
            return np.maximum(shares, _in_cells(otsu_mask(view).astype(np.float32)))
    return shares


def _in_cells(image: NDArray[Any]) -> NDArray[np.float32]:
    """Average a picture into the cells of a `Layout`."""
    return np.asarray(cv2.resize(image, CELLS[::-1], interpolation=cv2.INTER_AREA), np.float32)


def _largest_part(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Keep only the largest connected part of a mask."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return labels == np.bincount(labels[mask]).argmax() if count > 1 else mask


def background_properties(layout: Layout) -> Properties:
    """Measure the level and the brightest and darkest spots of each ninth of the background.

    The result is empty if the picture has no background.
    """
    if not layout.background.any():
        return {}
    everywhere = quantiles(layout.levels[layout.background], 0.5)
    faintest = _FAINTEST_SPOT * layout.levels.max()
    rows, columns = (side // 3 for side in layout.levels.shape)
    properties = {}
    for place, (down, across) in zip(_PLACES, product(range(3), repeat=2), strict=True):
        ninth = np.s_[down * rows : (down + 1) * rows + 1, across * columns : (across + 1) * columns + 1]
        seen = layout.levels[ninth][layout.background[ninth]]
        # A ninth that is all skin gets an ordinary level, so that it does not tell where the hand was.
        darkest, usual, brightest = quantiles(seen, 0, 0.5, 1) if seen.size else everywhere * 3
        properties[f"{place}: level"] = float(usual)
        for name, contrast in (("bright spot", brightest - usual), ("dark spot", usual - darkest)):
            properties[f"{place}: {name}"] = float(contrast) if contrast > faintest else 0.0
    return properties
