"""One intensity scale, whatever the bit depth that a picture was saved in."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames, Region


def normalise(image: ArrayLike) -> NDArray[np.float32]:
    """A grey float32 image whose brightest pixel is 1. A `Region` keeps its mask.

    Dividing by the peak is the one rule that treats 8 bits, 10 bits inside 16, and 16 bits alike.

    Parameters
    ----------
    image : (H, W) or (H, W, 3) array
        As stored, of any type.

    Returns
    -------
    (H, W) array of float32
        With 1 as its peak.

    Examples
    --------
    >>> normalise([[0, 256, 1024]]).tolist()
    [[0.0, 0.25, 1.0]]
    """
    grey = to_grey(np.asarray(image))
    scaled = np.divide(grey, _peak(grey), dtype=np.float32)
    return Region(scaled, image.mask) if isinstance(image, Region) and image.mask is not None else scaled


def normalise_frames(frames: LitFrames) -> LitFrames:
    """Put all frames on one scale whose peak is 1, which keeps their ratios."""
    peak = max(_peak(frame) for frame in (*frames.images, *frames.bands.values()))
    bands = {nm: np.divide(band, peak, dtype=np.float32) for nm, band in frames.bands.items()}
    return LitFrames(np.divide(frames.images, peak, dtype=np.float32), frames.lights, bands)


def own_brightness(sample: Any) -> Any:
    """As `normalise` or `normalise_frames`, but 1 is the `full_scale` and not the brightest pixel."""
    if isinstance(sample, LitFrames):
        bands = {nm: own_brightness(band) for nm, band in sample.bands.items()}
        return LitFrames(np.stack([own_brightness(image) for image in sample.images]), sample.lights, bands)
    image = np.asarray(sample)
    levels = np.divide(to_grey(image), full_scale(image), dtype=np.float32)
    return Region(levels, sample.mask) if isinstance(sample, Region) and sample.mask is not None else levels


def full_scale(image: NDArray[Any]) -> float:
    """The largest value of a picture's type of integer, such as 255. For floats it is 1."""
    return float(np.iinfo(image.dtype).max) if image.dtype.kind in "iu" else 1.0


def to_grey(image: NDArray[Any]) -> NDArray[Any]:
    if image.ndim == 2:
        return image
    if image.ndim != 3 or image.shape[2] > 4:
        raise AcquisitionError("not a single grey or colour image")
    # An NIR camera's channels all see the same light, so they weigh the same. Alpha is left out.
    if image.shape[2] < 3:
        return image[..., 0]
    red, green, blue = (image[..., channel].astype(np.float32) for channel in range(3))
    return (red + green + blue) / 3  # ten times as fast as a mean along so short an axis


def _peak(image: NDArray[Any]) -> np.float32:
    peak = image.max()
    if not np.isfinite(peak):
        raise AcquisitionError("image holds values that are not finite")
    if peak <= 0 or peak == image.flat[0] == image.min():  # the first pixel nearly always settles it
        raise AcquisitionError("blank image")
    return np.float32(peak)
