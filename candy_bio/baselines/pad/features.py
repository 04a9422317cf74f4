"""The steps that describe a presentation for an attack detector."""

from candy_bio.baselines.plain import features as plain
from candy_bio.baselines.steps import Step


class NormalHistogram(plain.PlainNormalHistogram, Step):
    """From `LitFrames` to the flattened histogram of the hand region's normals.

    Parameters
    ----------
    bins : int
        Cells along each of the two angles, from -90 to 90 degrees.
    """


class MaterialCues(plain.PlainMaterialCues, Step):
    """From `LitFrames` to a short vector: the values of `imaging.cues.material_cues`, in its order."""


class TexturePatch(plain.PlainTexturePatch, Step):
    """A hand's largest square of skin, or a finger's whole picture, equalised and resized."""


class OrientedGradients(plain.PlainOrientedGradients, Step):
    """Laplacian of Gaussian, then a tuple of HoG vectors, one for each cell size."""


class UniformPatterns(plain.PlainUniformPatterns, Step):
    """The 59-bin LBP histogram, alone in a tuple."""
