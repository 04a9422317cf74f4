"""The first step of a verification pipeline: find the skin, and put it on a canvas of fixed size."""

from collections.abc import Callable

from candy_bio.baselines.plain import regions as plain
from candy_bio.baselines.steps import RegionStep
from candy_bio.core.anatomies import Anatomy, checked_anatomy


class CanvasRegion(plain.PlainCanvasRegion, RegionStep):
    """A region step that only says where each region lies. Subclasses write `placements`."""


class HandRegion(plain.PlainHandRegion, CanvasRegion):
    """The index, middle and ring finger of a hand that shows all four, with their tips to the right.

    Parameters
    ----------
    mask : {"network", "otsu"}
        "otsu" is the Candy paper's threshold and opening. It needs a dark background and no thumb in view.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """


class FingerRegion(plain.PlainFingerRegion, CanvasRegion):
    """A single finger, levelled on a canvas of 80 x 256.

    Parameters
    ----------
    mask : {"network", "otsu", "lee"}
        "otsu" is a threshold and an opening, and "lee" is Lee et al.'s edge filter.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """


class DorsalRegion(plain.PlainDorsalRegion, CanvasRegion):
    """The back of a hand, centred on a canvas of 160 x 160.

    Parameters
    ----------
    mask : {"network", "otsu"}
        "otsu" is a threshold and an opening. It needs a dark background.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """


class PalmRegion(plain.PlainPalmRegion, CanvasRegion):
    """A square of the palm, placed by the valleys between the fingers, on a canvas of 160 x 160.

    Parameters
    ----------
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """


class ReadyMadeRegion(plain.PlainReadyMadeRegion, CanvasRegion):
    """The whole picture, in its own proportions, on a canvas of 160 x 160.

    Parameters
    ----------
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """


class WholePicture(plain.PlainWholePicture, RegionStep):
    """No region at all: the picture at its own size, grey and from 0 to 1."""


class CropRegion(plain.PlainCropRegion, RegionStep):
    """What is left once a fixed number of pixels is cut from each side. All of it is taken for skin.

    Parameters
    ----------
    anatomy : {"finger", "dorsal", "palm", "crop"}
        Chooses the canvas.
    top, bottom, left, right : int
        Pixels to cut.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """


class PolygonRegion(plain.PlainPolygonRegion, RegionStep):
    """The inside of a polygon.

    Parameters
    ----------
    anatomy : {"finger", "dorsal", "palm", "crop"}
        Chooses the canvas.
    polygon : sequence of (row, column), optional
        Its corners. By default, each sample's own annotation.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.
    """


DEFAULT_REGIONS: dict[Anatomy, Callable[..., CanvasRegion]] = {
    "hand": HandRegion,
    "finger": FingerRegion,
    "dorsal": DorsalRegion,
    "palm": PalmRegion,
    "crop": ReadyMadeRegion,
}


def default_region(anatomy: Anatomy, size: int | None = None) -> CanvasRegion:
    """The step that finds an anatomy's regions.

    Parameters
    ----------
    anatomy : {"hand", "finger", "dorsal", "palm", "crop"}
        What the pictures show.
    size : int, optional
        Scales the canvas so that its longer side has this many pixels.

    Returns
    -------
    RegionStep
        Its `parts` name the regions that it gives for each picture.

    Examples
    --------
    >>> default_region("hand").parts
    ('index', 'middle', 'ring')
    """
    return DEFAULT_REGIONS[checked_anatomy(anatomy, "anatomy")](size=size)
