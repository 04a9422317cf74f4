"""Why a detector of named cues decided as it did: each cue beside its bona fide range."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from candy_bio.baselines.pad.classifiers import LOWEST_SOUND_THRESHOLD, CueClassifier, DistanceAndMargin

RANGE_DEVIATIONS = 3
"""A cue's bona fide range reaches this many standard deviations each side of its mean in training."""


class Cue(NamedTuple):
    """One cue of one presentation."""

    name: str
    value: float
    low: float
    high: float
    """From `low` to `high` is the bona fide range."""
    deviations: float
    """The value's distance from the bona fide mean, in standard deviations. It is negative below the mean."""

    @property
    def in_range(self) -> bool:
        return abs(self.deviations) <= RANGE_DEVIATIONS

    def __str__(self) -> str:
        side = "above" if self.deviations > 0 else "below"
        text = f"{self.name}, {abs(self.deviations):.1f} standard deviations {side} the bona fide mean"
        return f"{text}, which is within its range" if self.in_range else text


def explain_cues(steps: Iterable[Any], features: ArrayLike) -> list[Cue]:
    """List the cues of one presentation, with the one that is furthest from the bona fide mean first.

    Parameters
    ----------
    steps : Pipeline, or its steps without their names
        A trained detector.
    features : array
        The classifier's input for the presentation.

    Returns
    -------
    list of Cue
        It is empty unless the detector has named cues, as `texture` and `multicue` do.
    """
    *transformers, classifier = steps
    names = getattr(transformers[-1], "cue_names", ()) if transformers else ()
    if not names or not isinstance(classifier, CueClassifier):
        return []
    values = np.asarray(features, float)
    means, spreads = classifier.centre_, classifier.spreads()
    reach = RANGE_DEVIATIONS * spreads
    rows = np.column_stack([values, means - reach, means + reach, (values - means) / spreads])
    # A rig with three lights lacks the last of `multicue`'s cues.
    cues = [Cue(name, *row) for name, row in zip(names, rows.tolist(), strict=False)]
    return sorted(cues, key=lambda cue: -abs(cue.deviations))


def doubt_about_threshold(classifier: Any, threshold: float) -> str:
    """Say why `texture` cannot be trusted at this threshold, or return "" if it can or is another detector.

    Its distance from the bona fide samples is what stops unseen species. A threshold near the lowest score
    gives that up, even if it makes no errors on the known species.
    """
    if not isinstance(classifier, DistanceAndMargin) or threshold >= LOWEST_SOUND_THRESHOLD:
        return ""
    return (
        f"has a threshold under {LOWEST_SOUND_THRESHOLD:g}, near its lowest score of -1, so it accepts "
        "pictures that are far from every real hand in training, and unseen attacks may pass. The usual "
        "cause is that some real hands scored as low as attacks; train on more people"
    )
