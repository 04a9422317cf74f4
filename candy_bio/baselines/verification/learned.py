"""The pipelines with a network in them."""

from sklearn.pipeline import Pipeline

from candy_bio.baselines.networks import Cnn
from candy_bio.baselines.regions import default_region
from candy_bio.baselines.verification.classical import mc
from candy_bio.baselines.verification.enhancer import Enhancer
from candy_bio.baselines.verification.matchers import CosineMatcher
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.devices import require_torch_extra


def candy(anatomy: Anatomy) -> Pipeline:
    """The Candy paper's pipeline: `mc` on enhanced regions."""
    region, *rest = mc(anatomy).steps
    return Pipeline([region, ("enhancer", Enhancer()), *rest])


def cnn(anatomy: Anatomy) -> Pipeline:
    """A small network, fitted on the protocol's training group, and the cosine of its vectors."""
    require_torch_extra()
    return Pipeline([("region", default_region(anatomy)), ("network", Cnn()), ("matcher", CosineMatcher())])
