"""Steps that raise a region's contrast before its veins are extracted."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import Step
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.ranges import require_within
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.intensity import normalise


class HistogramEqualisation(Step):
    """Replace each grey value by the share of the region's pixels that are no brighter.

    It takes an (H, W) image, and gives a float32 `Region` of that shape from 0 to 1.
    """

    def apply(self, sample: NDArray[Any]) -> Region:
        image, mask = np.asarray(normalise(sample)), mask_of(sample)
        if not mask.any():
            raise AcquisitionError("empty region")
        skin = np.sort(image[mask])
        shares = np.searchsorted(skin, image, side="right") / skin.size
        return Region(shares.astype(np.float32), mask, to_picture=getattr(sample, "to_picture", None))


class Clahe(Step):
    """Contrast-limited adaptive histogram equalisation, from an (H, W) image to a `Region` from 0 to 1.

    Parameters
    ----------
    clip_limit : float
        The most that a grey level may count in a tile, as a multiple of the mean count.
    tiles : int
        How many square tiles lie across the shorter side.
    """

    def __init__(self, clip_limit: float = 2.0, tiles: int = 4) -> None:
        self.clip_limit = clip_limit
        self.tiles = tiles

    def apply(self, sample: NDArray[Any]) -> Region:
        image = np.asarray(normalise(sample))
        side = min(image.shape)
        require_within(1, side, tiles=self.tiles)
        require_within(0.0, 256.0, clip_limit=self.clip_limit)
        grid = [round(self.tiles * length / side) for length in image.shape[::-1]]
        # 8 bits: over 65,536 bins a small tile's histogram is so thin that the limit would clip nothing.
        levels = cv2.convertScaleAbs(np.maximum(image, 0), alpha=255)
        equalised = cv2.createCLAHE(self.clip_limit, grid).apply(levels) / np.float32(255)
        return Region(equalised, mask_of(sample), to_picture=getattr(sample, "to_picture", None))
