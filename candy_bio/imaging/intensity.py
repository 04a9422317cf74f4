"""One intensity scale, whatever the bit depth that a picture was saved in.

A picture is divided by its own white level: its brightest pixel, leaving out specks such as stuck pixels and
glints. That one rule treats 8 bits, 10 bits inside 16, and 16 bits alike.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames, Region, with_mask_of
from candy_bio.imaging.specks import Picture, Pixels, fill_in, fill_outliers, lone_pixels, white_level


def normalise(image: ArrayLike) -> NDArray[np.float32]:
    """A grey float32 picture whose specks are filled in, and whose brightest pixel is then 1.

    Specks are stuck pixels and small glints, up to 2% of the picture. They take the values of their
    neighbours, so that they neither set the scale nor disturb later steps. The other pixels are only divided
    by one number, so fine texture is kept. A `Region` keeps its mask.

    Parameters
    ----------
    image : (H, W) or (H, W, 3) array
        As stored, of any type.

    Returns
    -------
    (H, W) array of float32
        With 1 as its highest value.

    Raises
    ------
    AcquisitionError
        If the picture is blank apart from its specks, or holds values that are not finite.

    Examples
    --------
    >>> normalise([[0, 256, 1024]]).tolist()
    [[0.0, 0.25, 1.0]]
    >>> dim = np.tile([100, 100, 200, 200], (40, 10))
    >>> dim[0, 0] = 65535  # a stuck pixel
    >>> normalise(dim)[0, :4].tolist()
    [0.5, 0.5, 1.0, 1.0]
    """
    if isinstance(image, Region) and image.size_in_picture is not None:
        return divided_by_peak(image)  # a region step made it, and has filled in the specks already
    return with_mask_of(image, _without_specks(to_grey(np.asarray(image))))


def divided_by_peak(sample: Any) -> Any:
    """A grey picture, or `LitFrames`, divided by its highest value. Specks are left as they are.

    Copies of a picture give the same result at any bit depth, and in every release, so digests are taken of
    this. Raises `AcquisitionError` if a picture is blank or not finite.
    """
    if isinstance(sample, LitFrames):
        peak = max(_peak(picture) for picture in (*sample.images, *sample.bands.values()))
        return _divided_frames(sample, peak)
    grey = to_grey(np.asarray(sample))
    return with_mask_of(sample, _divided(grey, _peak(grey)))


def with_highlights(image: ArrayLike) -> NDArray[np.float32]:
    """As `normalise`, for a picture whose glints are its subject. Only lone pixels are filled in."""
    scaled = divided_by_peak(np.asarray(image))
    fill_in(scaled, lone_pixels(scaled))
    return divided_by_peak(scaled)


def for_display(image: ArrayLike) -> NDArray[np.float32]:
    """A grey picture from 0 to 1 in which specks stay visible, but do not darken the rest. It never fails."""
    grey = np.nan_to_num(to_grey(np.asarray(image)).astype(np.float32), posinf=0, neginf=0)
    white = white_level(grey, float(grey.max()))
    return np.clip(grey / (white if white > 0 else 1), 0, 1, dtype=np.float32)


def normalise_frames(frames: LitFrames) -> LitFrames:
    """Put all the frames of a presentation on one scale, on which 1 is the highest of their white levels.

    Nothing is clipped, so a glint may exceed 1, and saturated readings still share the highest value. That is
    how photometric stereo knows them. A pixel is filled in only if it is a speck under every light, as a
    stuck pixel is. The bands take no part in photometric stereo, and each has all its specks filled in.
    """
    pictures = [*frames.images, *frames.bands.values()]
    white = _highest_white_level(pictures, [_peak(picture) for picture in pictures])
    scaled = _divided_frames(frames, white)
    for group in (scaled.images, *(band[None] for band in scaled.bands.values())):
        if (stuck := _specks_in_all(group)).size:
            for picture in group:
                fill_in(picture, stuck)
    return scaled


def without_lone_glints(frames: LitFrames) -> LitFrames:
    """The frames with each lone pixel that is far above white filled in. Larger highlights are kept.

    It is for code that takes statistics of the frames, which a few such readings would dominate.
    """
    peaks = [float(image.max()) for image in frames.images]
    white = _highest_white_level(list(frames.images), peaks)
    if not 0 < 2 * white < max(peaks):
        return frames
    images = frames.images.astype(np.float32, order="C")
    for image in images:
        lone = lone_pixels(image / np.float32(2 * white))
        fill_in(image, lone[image.take(lone) > 2 * white])
    return replace(frames, images=images)


def _highest_white_level(pictures: list[NDArray[Any]], peaks: list[float]) -> float:
    """The highest white level of several pictures, whose brightest pixels are `peaks`."""
    highest = -np.inf
    for index in np.argsort(peaks)[::-1]:
        if peaks[index] <= highest:
            break  # no picture's white level is above its peak, so the rest cannot be higher
        highest = max(highest, white_level(pictures[index], peaks[index]))
    return highest


def _divided_frames(frames: LitFrames, level: float) -> LitFrames:
    """New float32 frames and bands, all divided by one level."""
    bands = {wavelength: _divided(band, level) for wavelength, band in frames.bands.items()}
    return LitFrames(_divided(frames.images, level), frames.lights, bands)


def _specks_in_all(pictures: NDArray[np.float32]) -> Pixels:
    """The pixels that are specks in each of (K, H, W) pictures, whose white level is 1."""
    common = np.empty(0, np.intp)
    for number, picture in enumerate(pictures):
        specks = np.union1d(np.flatnonzero(picture > 1), lone_pixels(picture))
        common = np.intersect1d(common, specks, assume_unique=True) if number else specks
        if not common.size:
            break
    return common


def _without_specks(grey: NDArray[Any]) -> Picture:
    """A grey picture with its specks filled in, divided by its brightest remaining pixel."""
    peak = _peak(grey)
    white = white_level(grey, peak)
    scaled = _divided(grey, white)
    if white < peak:
        fill_outliers(scaled, white=1)
    if (lone := lone_pixels(scaled)).size:
        fill_in(scaled, lone)
    if white < peak or lone.size:
        scaled /= np.float32(_peak(scaled))
    return scaled


def _divided(image: NDArray[Any], level: float) -> Picture:
    """A new float32 array, in the order of rows."""
    return np.divide(image, np.float32(level), dtype=np.float32, order="C")


def own_brightness(sample: Any) -> Any:
    """A picture or `LitFrames` in grey, as shares of its type's `full_scale`. Specks are left as they are."""
    if isinstance(sample, LitFrames):
        bands = {nm: own_brightness(band) for nm, band in sample.bands.items()}
        return LitFrames(np.stack([own_brightness(image) for image in sample.images]), sample.lights, bands)
    image = np.asarray(sample)
    levels = np.divide(to_grey(image), full_scale(image), dtype=np.float32)
    return with_mask_of(sample, levels)


def full_scale(image: NDArray[Any]) -> float:
    """The largest value of a picture's type of integer, such as 255. For floats it is 1."""
    return float(np.iinfo(image.dtype).max) if image.dtype.kind in "iu" else 1.0


def to_grey(image: NDArray[Any]) -> NDArray[Any]:
    """(H, W): the mean of a colour picture's channels. A grey picture is returned as it is."""
    if image.ndim == 2:
        return image
    if image.ndim != 3 or image.shape[2] > 4:
        raise AcquisitionError("not a single grey or colour image")
    # An NIR camera's channels all see the same light, so they weigh the same. Alpha is left out.
    if image.shape[2] < 3:
        return image[..., 0]
    red, green, blue = (image[..., channel].astype(np.float32) for channel in range(3))
    return (red + green + blue) / 3  # ten times as fast as a mean along so short an axis


def _peak(image: NDArray[Any]) -> float:
    """A picture's highest value. Raises `AcquisitionError` if the picture is blank or not finite."""
    peak = image.max()
    if not np.isfinite(peak):
        raise AcquisitionError("image holds values that are not finite")
    if peak <= 0 or peak == image.flat[0] == image.min():  # the first pixel nearly always settles it
        raise AcquisitionError("blank image")
    return float(peak)
