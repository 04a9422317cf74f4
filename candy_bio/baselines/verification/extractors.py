"""Steps that turn a region into a binary vein map.

Lengths are in pixels of the region. One left at `None` follows the region's size, the square root of its
area, so that the defaults hold on any canvas.
"""

from candy_bio.baselines.plain import extractors as plain
from candy_bio.baselines.steps import Step


class MaximumCurvature(plain.PlainMaximumCurvature, Step):
    """Miura's maximum curvature, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    sigma : float, optional
        The scale of the veins, in pixels. By default 1.3% of the region's size.
    white : float
        The value of the brightest pixel when curvature is taken. Curvature is not linear in it.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.

    Examples
    --------
    >>> import numpy as np
    >>> region = np.random.default_rng(0).uniform(0.98, 1, (64, 64))
    >>> region[:, 19:22] -= 0.5
    >>> bool(MaximumCurvature(sigma=2).apply(region)[32, 20])
    True
    """


class WideLineDetector(plain.PlainWideLineDetector, Step):
    """Huang's wide line detector, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    radius : float, optional
        Of the disc around each pixel, in pixels, rounded up. By default 3.4% of the region's size.
    threshold : float
        How much brighter a neighbour may be and still be alike, in 255ths of the brightest pixel.
    share : float
        A pixel is vein if no more than this share of its disc is alike.
    blur : float, optional
        The sigma of a Gaussian that is applied first, in pixels, or 0. By default 0.7% of the region's size.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """


class RepeatedLineTracking(plain.PlainRepeatedLineTracking, Step):
    """Miura's repeated line tracking, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    iterations : int
        How many tracks start from random places.
    profile_width : float, optional
        Of the cross-section in which a valley is sought, in pixels. By default 9% of the region's size.
    seed : int, optional
        The same image and seed give the same map. By default the run's, or 0 outside a run.
    blur : float, optional
        The sigma of a Gaussian that is applied first, in pixels, or 0. By default 0.7% of the region's size.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """


class PrincipalCurvature(plain.PlainPrincipalCurvature, Step):
    """Choi's principal curvature, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    sigma : float, optional
        The scale of the veins, in pixels. By default 1.3% of the region's size.
    threshold : float
        Gradients below this percentage of the steepest are left out.
    level : {"median", "otsu"}
        How the curvature is made binary.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """


class Gabor(plain.PlainGabor, Step):
    """A bank of even Gabor filters, from an (H, W) region to an (H, W) boolean vein map.

    A region's size is the square root of its area.

    Parameters
    ----------
    wavelength : float, optional
        In pixels: twice the width of the vein that answers most. By default 6% of the region's size.
    orientations : int
        How many filters share the half circle.
    margin : float, optional
        The skin's rim, which looks like a vein and is left out, in pixels. By default 2% of the size.
    """
