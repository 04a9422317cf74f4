"""The pipelines with a network in them."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.backbones import RESNET_18
from candy_bio.baselines.learning.estimators import Cnn
from candy_bio.baselines.regions import default_region
from candy_bio.baselines.verification.classical import mc
from candy_bio.baselines.verification.enhancer import Enhancer
from candy_bio.baselines.verification.matchers import ShiftedCosineMatcher
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.devices import require_torch_extra


def candy(anatomy: Anatomy) -> Pipeline:
    """The Candy paper's pipeline: `mc` on enhanced regions."""
    region, *rest = mc(anatomy).steps
    return Pipeline([region, ("enhancer", Enhancer()), *rest])


def cnn(anatomy: Anatomy) -> Pipeline:
    """A small ResNet, trained from nothing on the protocol's training group."""
    return _trained(anatomy, Cnn())


def resnet(anatomy: Anatomy) -> Pipeline:
    """The first half of a ResNet-18 from the model hub, fine-tuned on the protocol's training group."""
    return _trained(anatomy, Cnn(backbone=RESNET_18))


def _trained(anatomy: Anatomy, network: Cnn) -> Pipeline:
    require_torch_extra()
    return Pipeline(
        [("region", default_region(anatomy)), ("network", network), ("matcher", ShiftedCosineMatcher())]
    )
