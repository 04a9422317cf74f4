"""The pipelines with a network in them."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.aligned_cosine import AlignedCosineMatcher
from candy_bio.baselines.learning.estimators import Cnn
from candy_bio.baselines.learning.hub import DINOV2_SMALL, RESNET_18
from candy_bio.baselines.regions import default_region
from candy_bio.baselines.verification.classical import mc
from candy_bio.baselines.verification.enhancer import Enhancer
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.devices import require_torch_extra


def candy(anatomy: Anatomy) -> Pipeline:
    """The Candy paper's pipeline: `mc` on enhanced regions."""
    region, *rest = mc(anatomy).steps
    return Pipeline([region, ("enhancer", Enhancer()), *rest])


def cnn(anatomy: Anatomy) -> Pipeline:
    """A small ResNet, trained from nothing on the protocol's training group."""
    return _with_network(anatomy, Cnn())


def resnet(anatomy: Anatomy) -> Pipeline:
    """The first half of a pretrained ResNet-18, frozen, with a head that is fitted on the training group."""
    return _with_network(anatomy, Cnn(backbone=RESNET_18, steps=0))


def dinov2(anatomy: Anatomy) -> Pipeline:
    """The first half of the small DINOv2, frozen, with a head that is fitted on the training group."""
    network = Cnn(backbone=DINOV2_SMALL, steps=0, size=168)  # 12 x 12 patches
    return _with_network(anatomy, network)


def _with_network(anatomy: Anatomy, network: Cnn) -> Pipeline:
    require_torch_extra("transformers")
    region = default_region(anatomy)
    return Pipeline([("region", region), ("network", network), ("matcher", AlignedCosineMatcher())])
