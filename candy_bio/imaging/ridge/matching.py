"""Score `ridge` templates: a quick search of all pairs, and a closer look at those that agree in it.

A fixed rule says which get that look, so no score depends on the other templates.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.ridge.fields.chance import significance
from candy_bio.imaging.ridge.search.pose import Poses, find_poses
from candy_bio.imaging.ridge.settings import Tuning, tuning_for
from candy_bio.imaging.ridge.stretch.closer_look import alignment, correlations
from candy_bio.imaging.ridge.template import RidgeTemplate, Stack, require_one_size, stack_templates

_SEARCH_SHARE = 0.35
"""What the search's agreement counts for in a score. It errs in other ways than the closer look does."""
_UNSEEN = 0.85
"""Where there is no closer look, it is taken to give this share of the search's score, as strangers' do."""
_STRANGERS_SCORE = 3
_VEINS_AGREE = (0.3, 0.5)
"""What a pair scores above strangers counts from a tenth to fully, as its strong veins correlate so."""
_AT_ONCE = 4096, 256
"""References and probes."""


def ridge_scores(
    references: Sequence[RidgeTemplate] | Stack, probes: Sequence[RidgeTemplate], anatomy: Anatomy
) -> NDArray[np.float64]:
    """(references, probes)."""
    enrolled = references if isinstance(references, Stack) else stack_templates(references)
    probing, scores = stack_templates(probes), np.zeros((len(references), len(probes)))
    require_one_size(enrolled.sizes | probing.sizes)
    for cropped in np.unique(enrolled.cropped).tolist():
        alike = np.flatnonzero(enrolled.cropped == cropped)
        for rows in np.split(alike, range(_AT_ONCE[0], len(alike), _AT_ONCE[0])):
            own, tuning = enrolled.part(rows), tuning_for(anatomy, cropped)
            for start in range(0, len(probes), _AT_ONCE[1]):
                columns = np.arange(start, min(start + _AT_ONCE[1], len(probes)))
                scores[np.ix_(rows, columns)] = _scores(own, probing.part(columns), tuning)
    return scores


def ridge_alignment(reference: RidgeTemplate, probe: RidgeTemplate, anatomy: Anatomy) -> NDArray[np.float64]:
    """The 2x3 matrix that takes (x, y, 1) of the probe's picture to the reference's."""
    sides = stack_templates([reference]), stack_templates([probe])
    require_one_size(sides[0].sizes | sides[1].sizes)
    search = replace(tuning_for(anatomy, bool(reference["cropped"])).search, least_agreement=0)
    best, _ = _closer_look(*sides, find_poses(sides[0].spectra, [probe["fine"]], search)[1])
    to_probe = alignment(reference["fine"], probe["fine"], best.turns[0], best.shifts[0])
    return np.linalg.inv(to_probe)[:2].astype(np.float64)


def _scores(references: Stack, probes: Stack, tuning: Tuning) -> NDArray[np.float64]:
    agreement, poses = find_poses(
        references.spectra, [probe["fine"] for probe in probes.templates], tuning.search
    )
    trust = np.outer(references.trust, probes.trust)
    searched = tuning.search_gain * agreement * trust
    poses, found = _closer_look(references, probes, poses)
    rows, columns = poses.references, poses.probes
    lags = references.lags[rows], probes.lags[columns]
    areas = references.areas[rows], probes.areas[columns]
    closer = _UNSEEN * searched
    closer[rows, columns] = tuning.gain * significance(
        found * trust[rows, columns], lags, areas, tuning.chance_weight
    )
    scores = _SEARCH_SHARE * searched + (1 - _SEARCH_SHARE) * closer
    if "strong" in references.templates[0]:
        high = np.flatnonzero(scores[rows, columns] > _STRANGERS_SCORE)
        pairs = rows[high], columns[high]
        strong = correlations(references.strong_field, probes.strong_field, poses.at(high))
        support = np.interp(strong, _VEINS_AGREE, (0.1, 1))
        scores[pairs] = _STRANGERS_SCORE + support * (scores[pairs] - _STRANGERS_SCORE)
    return scores


def _closer_look(references: Stack, probes: Stack, poses: Poses) -> tuple[Poses, NDArray[np.float64]]:
    """Each pair's best pose, and its correlation."""
    found = correlations(references.fine_field, probes.fine_field, poses)
    pairs = poses.probes * len(references) + poses.references
    order = np.lexsort((-found, pairs))
    best = order[np.diff(pairs[order], prepend=-1) > 0]
    return poses.at(best), found[best]
