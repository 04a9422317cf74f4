"""The named attack detector that is a network."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.backbones import RESNET_18
from candy_bio.baselines.learning.estimators import CnnClassifier
from candy_bio.baselines.pad.features import TexturePatch
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.devices import require_torch_extra


def resnet(anatomy: Anatomy = "dorsal") -> Pipeline:
    """The first half of a ResNet-18 from the model hub, fine-tuned on the patches that `hog-svm` sees."""
    require_torch_extra()
    return Pipeline([("region", TexturePatch(anatomy)), ("classifier", CnnClassifier(backbone=RESNET_18))])
