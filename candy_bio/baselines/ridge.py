"""`ridge`: fields of vein strength and direction, aligned from coarse to fine. It needs no training."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import Matcher, Step
from candy_bio.core.anatomies import Anatomy, traits_of
from candy_bio.core.errors import InputError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.ridge.blocks import pack
from candy_bio.imaging.ridge.field import ZERO, Field, Lines, chance_score, ridge_fields
from candy_bio.imaging.ridge.pose import Search, find_poses
from candy_bio.imaging.ridge.stretch import stretch

# A finger is shaded like a cylinder and creased at its joints. The back of a hand has knuckles at its rim.
_FINGER_LINES = Lines(
    drawn_out=1.25, margin=5, fade=1, shading=(12, 4), steepness=0.15, creases=0.65, troughs=0.45, chance=0.65
)
_DORSAL_LINES = Lines(
    drawn_out=1, margin=4, fade=20, shading=(5, 5), steepness=0.9, creases=0, troughs=0.6, chance=0
)
_LINES = {"strip": _FINGER_LINES, "patch": _DORSAL_LINES}

# A finger's region is already level, but may slide far along its length.
_FINGER_SEARCH = Search(
    window=(9, 32), turns=(0,), tilts=(-4, -2, 0, 2, 4), scales=(0.88, 0.94, 1, 1.06, 1.13)
)
_DORSAL_SEARCH = Search(
    window=(18, 16), turns=(-32, -16, 0, 16, 32), tilts=(-5.3, 0, 5.3), scales=(0.9, 1, 1.11)
)
_SEARCHES = {"strip": _FINGER_SEARCH, "patch": _DORSAL_SEARCH}


class RidgeTemplate(TypedDict):
    veins: Region
    """The picture of `fine`, at half the region's size."""
    fine: Field
    coarse: Field
    trust: NDArray[np.float64]
    chance: NDArray[np.float64]


class RidgeField(Step):
    """From a region to a `RidgeTemplate`. `sigma` is the scale of the veins, in pixels of the region."""

    def __init__(self, anatomy: Anatomy = "finger", sigma: float = 2.0) -> None:
        self.anatomy = anatomy
        self.sigma = sigma

    def apply(self, sample: NDArray[Any]) -> RidgeTemplate:
        if not isinstance(self.sigma, Real) or not 0.5 <= self.sigma <= 10:
            raise InputError(f"sigma is {self.sigma!r}; give a number of pixels from 0.5 to 10")
        lines = _LINES[traits_of(self.anatomy).shape]
        image = np.maximum(np.asarray(normalise(sample)), 0)
        fine, coarse, trust = ridge_fields(image, mask_of(sample), lines, float(self.sigma))
        veins = Region(np.maximum(fine[..., 0], ZERO) - ZERO, fine[..., 3] > 127)
        chance = np.array(chance_score(fine, lines))
        return {"veins": veins, "fine": fine, "coarse": coarse, "trust": np.array(trust), "chance": chance}


class RidgeMatcher(Matcher):
    """How far the correlation of two aligned `RidgeTemplate`s lies above chance. The same one scores 1."""

    def __init__(self, anatomy: Anatomy = "finger") -> None:
        self.anatomy = anatomy

    def compare(
        self, references: Sequence[RidgeTemplate], probes: Sequence[RidgeTemplate]
    ) -> NDArray[np.float64]:
        search = _SEARCHES[traits_of(self.anatomy).shape]
        _require_alike([*references, *probes])
        scores = np.zeros((len(references), len(probes)))
        for start in range(0, len(probes), 128):  # packed, this many stay in the processor's cache
            batch = probes[start : start + 128]
            fine, coarse = (
                pack([probe["fine"] for probe in batch]),
                pack([probe["coarse"] for probe in batch]),
            )
            for row, reference in zip(scores, references, strict=True):
                poses = find_poses(reference["coarse"], coarse, search)
                row[start : start + 128], _ = stretch(reference["fine"], fine, poses)
        scores *= np.outer(_each(references, "trust"), _each(probes, "trust"))
        chance = np.add.outer(_each(references, "chance"), _each(probes, "chance")) / 2
        return (scores - chance) / (1 - chance)

    def align(self, reference: RidgeTemplate, probe: RidgeTemplate) -> NDArray[np.float64]:
        """The 2x3 matrix that takes (x, y, 1) of the probe's picture to the reference's."""
        search = _SEARCHES[traits_of(self.anatomy).shape]
        _require_alike([reference, probe])
        poses = find_poses(reference["coarse"], pack([probe["coarse"]]), search)
        _, (pose,) = stretch(reference["fine"], pack([probe["fine"]]), poses)
        return np.linalg.inv(pose)[:2]


def ridge(anatomy: Anatomy) -> Pipeline:
    """Our matcher: ridge fields, aligned over rotation, scale and local stretch."""
    steps = (
        ("region", default_region(anatomy)),
        ("veins", RidgeField(anatomy)),
        ("matcher", RidgeMatcher(anatomy)),
    )
    return Pipeline(list(steps))


def _each(templates: Iterable[Any], key: str) -> NDArray[np.float64]:
    return np.array([template[key] for template in templates], np.float64)


def _require_alike(templates: Iterable[Any]) -> None:
    """The kernels check no bounds."""
    try:
        shapes = {(template["fine"].shape, template["coarse"].shape) for template in templates}
    except (KeyError, IndexError, TypeError) as error:
        raise InputError("RidgeMatcher compares what RidgeField gives; put that step before it") from error
    if len(shapes) > 1:
        sizes = " and ".join(f"{2 * fine[0]}x{2 * fine[1]}" for fine, _ in sorted(shapes)[:2])
        raise InputError(
            f"ridge cannot compare regions of different sizes ({sizes}); begin with a region step"
        )
