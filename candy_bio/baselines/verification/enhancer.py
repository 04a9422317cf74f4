"""The learned enhancement that the Candy paper puts before maximum curvature."""

from candy_bio.baselines.plain import enhancer as plain
from candy_bio.baselines.steps import Step


class Enhancer(plain.PlainEnhancer, Step):
    """Darkens an (H, W) region where the network sees a vein.

    Parameters
    ----------
    weights : path, optional
        A file from `candy-bio train enhancer`. By default, the one that ships.
    strength : float
        The share, from 0 to 1, that is taken off a pixel which is surely vein.
    """
