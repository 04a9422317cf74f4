"""`ridge`: fields of vein strength and direction, aligned from coarse to fine. It needs no training."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.plain import ridge as plain
from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import Matcher, Step
from candy_bio.core.anatomies import Anatomy


class RidgeField(plain.PlainRidgeField, Step):
    """From a region to a `RidgeTemplate`.

    Parameters
    ----------
    anatomy : str
        What the regions show.
    sigma : float
        The scale of the veins, in pixels of the region.
    """


class RidgeMatcher(plain.PlainRidgeMatcher, Matcher):
    """How far the correlation of two aligned `RidgeTemplate`s exceeds what chance gives for such patterns.

    Parameters
    ----------
    anatomy : str
        What the regions show. It sets how far the matcher searches.
    """


def ridge(anatomy: Anatomy) -> Pipeline:
    """Our matcher: ridge fields, aligned over rotation, scale and local stretch.

    Parameters
    ----------
    anatomy : {"hand", "finger", "dorsal", "palm", "crop"}
        What the pictures show.

    Examples
    --------
    >>> list(ridge("finger").named_steps)
    ['region', 'veins', 'matcher']
    """
    steps = (
        ("region", default_region(anatomy)),
        ("veins", RidgeField(anatomy)),
        ("matcher", RidgeMatcher(anatomy)),
    )
    return Pipeline(list(steps))
