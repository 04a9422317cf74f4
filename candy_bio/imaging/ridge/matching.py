"""Score `ridge` templates against each other."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.imaging.ridge.blocks import pack
from candy_bio.imaging.ridge.chance import significance
from candy_bio.imaging.ridge.pose import Poses
from candy_bio.imaging.ridge.settings import tuning_for
from candy_bio.imaging.ridge.stretch import correlate, correlate_at
from candy_bio.imaging.ridge.template import RidgeTemplate

_STRANGERS_SCORE = 3
_VEINS_AGREE = (0.3, 0.5)
"""What a pair scores above strangers counts from a tenth to fully, as its strong veins correlate so."""


class _Batch:
    """Probes, laid out for the kernels."""

    def __init__(self, templates: Sequence[RidgeTemplate]) -> None:
        self.templates = templates
        self.fine, self.coarse = pack([t["fine"] for t in templates]), pack([t["coarse"] for t in templates])
        self.lags, self.areas, self.trust = (_each(templates, key) for key in ("lags", "area", "trust"))


def ridge_scores(
    references: Sequence[RidgeTemplate], probes: Sequence[RidgeTemplate], anatomy: Anatomy
) -> NDArray[np.float64]:
    _require_alike([*references, *probes])
    scores = np.zeros((len(references), len(probes)))
    for start in range(0, len(probes), 128):  # packed, this many stay in the processor's cache
        batch = _Batch(probes[start : start + 128])
        for row, reference in zip(scores, references, strict=True):
            row[start : start + 128] = _scores(reference, batch, anatomy)
    return scores


def ridge_alignment(reference: RidgeTemplate, probe: RidgeTemplate, anatomy: Anatomy) -> NDArray[np.float64]:
    """The 2x3 matrix that takes (x, y, 1) of the probe's picture to the reference's."""
    _require_alike([reference, probe])
    _, (pose,) = _correlate(reference, _Batch([probe]), anatomy)
    return np.linalg.inv(pose)[:2]


def _correlate(
    reference: RidgeTemplate, batch: _Batch, anatomy: Anatomy
) -> tuple[NDArray[np.float64], Poses]:
    search = tuning_for(anatomy, bool(reference["cropped"])).search
    return correlate((reference["fine"], reference["coarse"]), (batch.fine, batch.coarse), search)


def _scores(reference: RidgeTemplate, batch: _Batch, anatomy: Anatomy) -> NDArray[np.float64]:
    correlations, poses = _correlate(reference, batch, anatomy)
    lags, areas = (_each([reference], "lags"), batch.lags), (_each([reference], "area"), batch.areas)
    tuning = tuning_for(anatomy, bool(reference["cropped"]))
    trusted = correlations[None] * reference["trust"] * batch.trust
    (scores,) = tuning.gain * significance(trusted, lags, areas, tuning.chance_weight)
    if "strong" in reference and (high := np.flatnonzero(scores > _STRANGERS_SCORE)).size:
        strong = pack([batch.templates[i].get("strong", batch.templates[i]["fine"]) for i in high.tolist()])
        support = np.interp(correlate_at(reference["strong"], strong, poses[high]), _VEINS_AGREE, (0.1, 1))
        scores[high] = _STRANGERS_SCORE + support * (scores[high] - _STRANGERS_SCORE)
    return scores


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
