"""`sift`: the verification system that the dorsal-hand paper attacks."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.plain import sift as plain
from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import Matcher, Step
from candy_bio.core.anatomies import Anatomy


class SiftDescriptors(plain.PlainSiftDescriptors, Step):
    """From a region to its (keypoints, 128) descriptors."""


class SiftMatcher(plain.PlainSiftMatcher, Matcher):
    """The paper's distance, negated so that higher means mated."""


def sift(anatomy: Anatomy = "dorsal") -> Pipeline:
    """SIFT keypoints, compared by the distance between matching descriptors."""
    return Pipeline(
        [("region", default_region(anatomy)), ("features", SiftDescriptors()), ("matcher", SiftMatcher())]
    )
