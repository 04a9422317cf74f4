"""`ridge`: fields of vein strength and direction, aligned from coarse to fine. It needs no training."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import Matcher, Step
from candy_bio.core.anatomies import Anatomy, traits_of
from candy_bio.core.errors import InputError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.ridge import settings
from candy_bio.imaging.ridge.blocks import pack
from candy_bio.imaging.ridge.chance import autocorrelation, significance
from candy_bio.imaging.ridge.field import ZERO, Field, crop_box, ridge_fields
from candy_bio.imaging.ridge.pose import Poses
from candy_bio.imaging.ridge.stretch import correlate, correlate_at

_STRANGERS_SCORE = 3
_VEINS_AGREE = (0.3, 0.5)
"""What a pair scores above strangers counts from a tenth to fully, as its strong veins correlate so."""


class RidgeTemplate(TypedDict):
    veins: Region
    """The picture of `fine`, at half the region's size."""
    fine: Field
    coarse: Field
    lags: NDArray[np.int16]
    """The autocorrelation of `fine`."""
    area: NDArray[np.float64]
    trust: NDArray[np.float64]
    cropped: NDArray[np.bool_]
    strong: NotRequired[Field]
    """Of a crop: the plainest veins alone."""


class _Batch:
    """Probes, laid out for the kernels."""

    def __init__(self, templates: Sequence[RidgeTemplate]) -> None:
        self.templates = templates
        self.fine, self.coarse = pack([t["fine"] for t in templates]), pack([t["coarse"] for t in templates])
        self.lags, self.areas, self.trust = (_each(templates, key) for key in ("lags", "area", "trust"))


class RidgeField(Step):
    """From a region to a `RidgeTemplate`.

    Parameters
    ----------
    anatomy : str
        What the regions show.
    sigma : float
        The scale of the veins, in pixels of the region.
    """

    def __init__(self, anatomy: Anatomy = "finger", sigma: float = 2.0) -> None:
        self.anatomy = anatomy
        self.sigma = sigma

    def apply(self, sample: NDArray[Any]) -> RidgeTemplate:
        if not isinstance(self.sigma, Real) or not 0.5 <= self.sigma <= 10:
            raise InputError(f"sigma is {self.sigma!r}; give a number of pixels from 0.5 to 10")
        image, mask = np.maximum(np.asarray(normalise(sample)), 0), np.ascontiguousarray(mask_of(sample))
        cropped = crop_box(mask) is not None
        tuning = _tuning(self.anatomy, cropped)
        fine, coarse, trust = ridge_fields(image, mask, tuning.lines, float(self.sigma))
        template: RidgeTemplate = {
            "veins": Region(np.maximum(fine[..., 0], ZERO) - ZERO, fine[..., 3] > 127),
            "fine": fine,
            "coarse": coarse,
            "lags": autocorrelation(fine),
            "area": np.array(fine[..., 3].sum() / 255),
            "trust": np.array(trust),
            "cropped": np.array(cropped),
        }
        if tuning.strong_lines:
            template["strong"] = ridge_fields(image, mask, tuning.strong_lines, float(self.sigma))[0]
        return template


class RidgeMatcher(Matcher):
    """How far the correlation of two aligned `RidgeTemplate`s exceeds what chance gives for such patterns.

    Parameters
    ----------
    anatomy : str
        What the regions show. It sets how far the matcher searches.
    """

    def __init__(self, anatomy: Anatomy = "finger") -> None:
        self.anatomy = anatomy

    def compare(
        self, references: Sequence[RidgeTemplate], probes: Sequence[RidgeTemplate]
    ) -> NDArray[np.float64]:
        _require_alike([*references, *probes])
        scores = np.zeros((len(references), len(probes)))
        for start in range(0, len(probes), 128):  # packed, this many stay in the processor's cache
            batch = _Batch(probes[start : start + 128])
            for row, reference in zip(scores, references, strict=True):
                row[start : start + 128] = self._scores(reference, batch)
        return scores

    def align(self, reference: RidgeTemplate, probe: RidgeTemplate) -> NDArray[np.float64]:
        """The 2x3 matrix that takes (x, y, 1) of the probe's picture to the reference's."""
        _require_alike([reference, probe])
        _, (pose,) = self._correlate(reference, _Batch([probe]))
        return np.linalg.inv(pose)[:2]

    def _correlate(self, reference: RidgeTemplate, batch: _Batch) -> tuple[NDArray[np.float64], Poses]:
        search = _tuning(self.anatomy, bool(reference["cropped"])).search
        return correlate((reference["fine"], reference["coarse"]), (batch.fine, batch.coarse), search)

    def _scores(self, reference: RidgeTemplate, batch: _Batch) -> NDArray[np.float64]:
        correlations, poses = self._correlate(reference, batch)
        lags, areas = (_each([reference], "lags"), batch.lags), (_each([reference], "area"), batch.areas)
        tuning = _tuning(self.anatomy, bool(reference["cropped"]))
        trusted = correlations[None] * reference["trust"] * batch.trust
        (scores,) = tuning.gain * significance(trusted, lags, areas, tuning.chance_weight)
        if "strong" in reference and (high := np.flatnonzero(scores > _STRANGERS_SCORE)).size:
            strong = pack(
                [batch.templates[i].get("strong", batch.templates[i]["fine"]) for i in high.tolist()]
            )
            support = np.interp(
                correlate_at(reference["strong"], strong, poses[high]), _VEINS_AGREE, (0.1, 1)
            )
            scores[high] = _STRANGERS_SCORE + support * (scores[high] - _STRANGERS_SCORE)
        return scores


def ridge(anatomy: Anatomy) -> Pipeline:
    """Our matcher: ridge fields, aligned over rotation, scale and local stretch.

    Parameters
    ----------
    anatomy : {"hand", "finger", "dorsal", "palm", "crop"}
        What the pictures show.

    Examples
    --------
    >>> list(ridge("finger").named_steps)
    ['region', 'veins', 'matcher']
    """
    steps = (
        ("region", default_region(anatomy)),
        ("veins", RidgeField(anatomy)),
        ("matcher", RidgeMatcher(anatomy)),
    )
    return Pipeline(list(steps))


def _tuning(anatomy: Anatomy, cropped: bool) -> settings.Tuning:
    traits = traits_of(anatomy)
    if traits.shape == "strip":
        return settings.WHOLE_FINGER if traits.oriented else settings.FINGER
    return settings.CROP if cropped or traits.cropped else settings.OUTLINED_PATCH


def _each(templates: Iterable[Any], key: str) -> NDArray[np.float64]:
    return np.array([template[key] for template in templates], np.float64)


def _require_alike(templates: Iterable[Any]) -> None:
    """The kernels check no bounds."""
    try:
        shapes = {(each["fine"].shape, each["coarse"].shape, each["lags"].shape) for each in templates}
    except (KeyError, IndexError, TypeError) as error:
        raise InputError(
            "RidgeMatcher compares what RidgeField gives; put that step before it, or enrol again"
        ) from error
    if len(shapes) > 1:
        sizes = " and ".join(f"{2 * fine[0]}x{2 * fine[1]}" for fine, *_ in sorted(shapes)[:2])
        raise InputError(
            f"ridge cannot compare regions of different sizes ({sizes}); begin with a region step"
        )
