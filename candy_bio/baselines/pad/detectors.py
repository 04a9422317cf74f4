"""The named attack detectors. docs/reference/detectors.md describes each."""

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.estimators import CnnClassifier
from candy_bio.baselines.learning.hub import DINOV2_SMALL, RESNET_18
from candy_bio.baselines.pad.classifiers import (
    DistanceAndMargin,
    GaussianMixtures,
    KernelCascade,
    LinearVote,
    OpenSet,
)
from candy_bio.baselines.pad.features import (
    BinarisedFeatures,
    LocalPhases,
    MaterialCues,
    NormalHistogram,
    OrientedGradients,
    QualityMeasures,
    SkinRegion,
    SkinSquare,
    SpectralBandwidths,
    TextureCues,
    TexturePatch,
    TotalVariationPatterns,
    UniformPatterns,
)
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.devices import require_torch_extra


def texture(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The marks of a print or a screen in one picture, scored against both classes of training samples."""
    return _single_image(SkinRegion(anatomy), TextureCues(), DistanceAndMargin())


def texture_one_class(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The cues of `texture`, scored against the bona fide samples alone."""
    return _single_image(SkinRegion(anatomy), TextureCues(), DistanceAndMargin(one_class=True))


def normals_gmm(anatomy: Anatomy = "hand") -> Pipeline:
    """The Candy paper's detector: a histogram of photometric-stereo normals, and a GMM per class."""
    return Pipeline([("features", NormalHistogram()), ("classifier", GaussianMixtures())])


def multicue(anatomy: Anatomy = "hand") -> Pipeline:
    """Cues of shape and material, scored against both classes of training samples."""
    return Pipeline([("features", MaterialCues()), ("classifier", OpenSet())])


def multicue_one_class(anatomy: Anatomy = "hand") -> Pipeline:
    """The cues of `multicue`, scored against the bona fide samples alone."""
    return Pipeline([("features", MaterialCues()), ("classifier", OpenSet(one_class=True))])


def hog_svm(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The dorsal-hand paper's detector: HoG at three scales, and the vote of three linear SVMs."""
    return _single_image(TexturePatch(anatomy), OrientedGradients(), LinearVote())


def lbp_svm(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The dorsal-hand paper's baseline: a 59-bin LBP histogram, and a linear SVM."""
    return _single_image(TexturePatch(anatomy), UniformPatterns(), LinearVote())


def fourier(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The bandwidth of the Fourier spectrum's energy, after Tome et al. (2015)."""
    return _single_image(SkinSquare(anatomy), SpectralBandwidths(), KernelCascade())


def bsif(anatomy: Anatomy = "dorsal") -> Pipeline:
    """Binarised statistical image features (Kannala and Rahtu, 2012), with filters learnt in training."""
    return _single_image(SkinSquare(anatomy), BinarisedFeatures(), KernelCascade())


def lpq(anatomy: Anatomy = "dorsal") -> Pipeline:
    """Local phase quantisation (Ojansivu and Heikkilä, 2008)."""
    return _single_image(SkinSquare(anatomy), LocalPhases(), KernelCascade())


def tv_lbp(anatomy: Anatomy = "dorsal") -> Pipeline:
    """Block LBP of the structure and the noise that total variation separates (Qiu et al., 2018)."""
    return _single_image(SkinSquare(anatomy), TotalVariationPatterns(), KernelCascade())


def iqm(anatomy: Anatomy = "dorsal") -> Pipeline:
    """No-reference image quality measures, after Bhogal et al. (2017)."""
    return _single_image(SkinSquare(anatomy), QualityMeasures(), KernelCascade())


def resnet(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The first stage of a pretrained ResNet-18, frozen, and a logistic regression on its features."""
    return _frozen_network(anatomy, RESNET_18)


def dinov2(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The first stage of the small DINOv2, frozen, and a logistic regression on its features."""
    return _frozen_network(anatomy, DINOV2_SMALL)


def _frozen_network(anatomy: Anatomy, backbone: str) -> Pipeline:
    """A pretrained backbone on the patches that `hog-svm` sees."""
    require_torch_extra("transformers")
    classifier = CnnClassifier(backbone=backbone, steps=0, stages=1)
    return Pipeline([("region", TexturePatch(anatomy)), ("classifier", classifier)])


def _single_image(region: BaseEstimator, features: BaseEstimator, classifier: BaseEstimator) -> Pipeline:
    """Join the three steps of a single-image detector, under the names that `--set` uses."""
    return Pipeline([("region", region), ("features", features), ("classifier", classifier)])
