"""The classical pipelines: find the region, mark its veins, and match by Miura's score."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import Step
from candy_bio.baselines.verification.extractors import (
    Gabor,
    MaximumCurvature,
    PrincipalCurvature,
    RepeatedLineTracking,
    WideLineDetector,
)
from candy_bio.baselines.verification.matchers import MiuraMatcher
from candy_bio.core.anatomies import Anatomy, traits_of


def _pipeline(anatomy: Anatomy, extractor: Step) -> Pipeline:
    """The anatomy's region step, this extractor, and Miura's matcher."""
    # A finger is levelled by its midline. The back of a hand has none, so the matcher looks for its angle.
    matcher = MiuraMatcher(max_angle=12.0 if traits_of(anatomy).shape == "patch" else 0.0)
    return Pipeline([("region", default_region(anatomy)), ("veins", extractor), ("matcher", matcher)])


def mc(anatomy: Anatomy) -> Pipeline:
    """Maximum curvature and Miura matching."""
    return _pipeline(anatomy, MaximumCurvature())


def wld(anatomy: Anatomy) -> Pipeline:
    """The wide line detector and Miura matching."""
    return _pipeline(anatomy, WideLineDetector())


def rlt(anatomy: Anatomy) -> Pipeline:
    """Repeated line tracking and Miura matching."""
    return _pipeline(anatomy, RepeatedLineTracking())


def pc(anatomy: Anatomy) -> Pipeline:
    """Principal curvature and Miura matching."""
    return _pipeline(anatomy, PrincipalCurvature())


def gabor(anatomy: Anatomy) -> Pipeline:
    """Gabor filters and Miura matching."""
    return _pipeline(anatomy, Gabor())
