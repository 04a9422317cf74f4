"""Why an attack detector gave a sample its score: the parts of the picture, and the cues."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from candy_bio.baselines.pad.classifiers import CueClassifier
from candy_bio.baselines.pad.cues import Cue, explain_cues
from candy_bio.baselines.steps import RegionStep
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.progress import Progress
from candy_bio.core.samples import LitFrames
from candy_bio.inspection.choices import Opened
from candy_bio.inspection.saliency import ROUNDS, Saliency, saliency
from candy_bio.inspection.stages import Trace, is_image, trace
from candy_bio.pipelines.last_step import score_method, verdicts_of
from candy_bio.protocols.model import PadProtocol

_NEAREST_TO_BOUND = 1e-12
_MOST_TRIED = 4 * ROUNDS
"""How many bona fide samples are read, at most, to find one that is usable for each round."""


@dataclass(frozen=True)
class Reasons:
    """A detector's score of one sample, and what it rests on."""

    score: float
    cues: Sequence[Cue]
    """The furthest from the bona fide mean is first. Most detectors have none."""
    picture: Any
    """What the map lies on: the region, or the input if the detector has no region step."""
    saliency: Saliency | None
    """None if the sample is ready-made features, and no picture."""


def find_reasons(opened: Opened, traced: Trace, seed: int, progress: Progress) -> Reasons:
    """Explain a trained detector's score of a sample that all of its steps have accepted.

    The region is found once, and only its parts are replaced. If the region step saw each change, it would
    move or refuse the region, and the map would show that in place of the detector's reasons.
    """
    steps = [(link.name, link.step) for link in opened.links]
    start = _steps_to_region(opened, traced)
    [picture] = list(traced.stages.values())[start]

    def score(value: Any) -> float:
        [verdict] = verdicts_of(steps[start:], [("the sample", [value])], opened.seed)
        if isinstance(verdict, str):
            raise AcquisitionError(verdict)
        return verdict

    score_map = None
    if is_image(picture) or isinstance(picture, LitFrames):
        bona_fide = _bona_fide(opened, start, seed)
        with threadpool_limits(1, "blas"):  # on one small picture, more threads only wait for each other
            score_map = saliency(score, picture, bona_fide, seed, progress, _unsqueezing(steps[-1][1]))
    cues = explain_cues([step for _, step in steps], traced.templates[0])
    sample_score = opened.model.detect(opened.samples[0].source) if opened.model else score(picture)
    return Reasons(sample_score, cues, picture, score_map)


def _unsqueezing(classifier: Any) -> Callable[[float], float]:
    """Return the function that removes the bounds of a classifier's scores, if it is known to have any."""
    if isinstance(classifier, CueClassifier):
        return lambda score: score / math.sqrt(max(1 - score**2, _NEAREST_TO_BOUND))
    if score_method(classifier)[0] == "predict_proba":
        return lambda score: float(logit(np.clip(score, _NEAREST_TO_BOUND, 1 - _NEAREST_TO_BOUND)))
    return float


def _steps_to_region(opened: Opened, traced: Trace) -> int:
    """Count the steps up to and including the detector's region step. Return 0 if it has none."""
    for count, link in enumerate(opened.links[:-1], 1):
        is_region_step = link.name == "region" or isinstance(link.step, RegionStep)
        if is_region_step and is_image(traced.stages[link.name][0]):
            return count
    return 0


def _bona_fide(opened: Opened, start: int, seed: int) -> list[Any]:
    """Return a bona fide training sample for each round of the map, as the first `start` steps leave it."""
    if not isinstance(opened.protocol, PadProtocol):
        return []
    train = opened.protocol.groups["train"]
    rows = train[(train["species"] == "") & (train["key"] != opened.samples[0].key)]
    found = []
    for place in np.random.default_rng(seed).permutation(len(rows))[:_MOST_TRIED]:
        key, source = rows[["key", "source"]].iloc[place]
        with suppress(AcquisitionError):
            traced = trace(key, opened.loaded(source), opened.links[:start])
            if not traced.failure:
                found += traced.templates
        if len(found) == ROUNDS:
            break
    return found
