"""The named attack detectors. docs/pad.md describes each."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.backbones import RESNET_18
from candy_bio.baselines.learning.estimators import CnnClassifier
from candy_bio.baselines.pad.classifiers import GaussianMixtures, LinearVote, OpenSet
from candy_bio.baselines.pad.features import (
    MaterialCues,
    NormalHistogram,
    OrientedGradients,
    TexturePatch,
    UniformPatterns,
)
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.devices import require_torch_extra


def normals_gmm(anatomy: Anatomy = "hand") -> Pipeline:
    """The Candy paper's detector: a histogram of photometric-stereo normals, and a GMM per class."""
    return Pipeline([("features", NormalHistogram()), ("classifier", GaussianMixtures())])


def multicue(anatomy: Anatomy = "hand") -> Pipeline:
    """Shape and material cues, judged against both the bona fide samples and the known attacks."""
    return Pipeline([("features", MaterialCues()), ("classifier", OpenSet())])


def multicue_one_class(anatomy: Anatomy = "hand") -> Pipeline:
    """The same cues, judged against the bona fide samples alone."""
    return Pipeline([("features", MaterialCues()), ("classifier", OpenSet(one_class=True))])


def hog_svm(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The dorsal-hand paper's detector: HoG at three scales, and the vote of three linear SVMs."""
    return Pipeline(
        [("region", TexturePatch(anatomy)), ("features", OrientedGradients()), ("classifier", LinearVote())]
    )


def lbp_svm(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The dorsal-hand paper's baseline: a 59-bin LBP histogram, and a linear SVM."""
    return Pipeline(
        [("region", TexturePatch(anatomy)), ("features", UniformPatterns()), ("classifier", LinearVote())]
    )


def resnet(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The first half of a ResNet-18 from the model hub, fine-tuned on the patches that `hog-svm` sees."""
    require_torch_extra()
    return Pipeline([("region", TexturePatch(anatomy)), ("classifier", CnnClassifier(backbone=RESNET_18))])
