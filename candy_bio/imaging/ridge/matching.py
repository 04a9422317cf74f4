"""Score `ridge` templates: a quick search of all pairs, and a refinement of those that agree in it.

A fixed rule says which pairs are refined, so no score depends on the other templates.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.ridge.fields.chance import significance
from candy_bio.imaging.ridge.search.pose import Poses, find_poses
from candy_bio.imaging.ridge.settings import Tuning, tuning_for
from candy_bio.imaging.ridge.stretch.refinement import alignment, correlations
from candy_bio.imaging.ridge.template import RidgeTemplate, Stack, require_one_size, stack_templates

_SEARCH_SHARE = 0.35
"""The search's share of a score. Its errors differ from the refinement's, so their mean is better."""
_UNREFINED_SHARE = 0.85
"""A pair that is not refined gets this share of its search score there, as non-mated pairs do on average."""
_NON_MATED_SCORE = 3
"""About the highest usual score of a non-mated pair."""
_VEINS_AGREE = (0.3, 0.5)
"""Between these correlations of the strong veins, a crop's score above that counts from a tenth to fully."""
_REFERENCES_AT_ONCE, _PROBES_AT_ONCE = 4096, 256


def ridge_scores(
    references: Sequence[RidgeTemplate] | Stack, probes: Sequence[RidgeTemplate], anatomy: Anatomy
) -> NDArray[np.float64]:
    """The score of each reference against each probe, as (references, probes). Higher means mated."""
    enrolled = references if isinstance(references, Stack) else stack_templates(references)
    probing = stack_templates(probes)
    scores = np.zeros((len(references), len(probes)))
    require_one_size(enrolled.sizes | probing.sizes)
    # Crops and outlined regions have their own settings, and the reference decides which apply.
    for cropped in np.unique(enrolled.cropped).tolist():
        tuning = tuning_for(anatomy, cropped)
        alike = np.flatnonzero(enrolled.cropped == cropped)
        for rows in np.split(alike, range(_REFERENCES_AT_ONCE, len(alike), _REFERENCES_AT_ONCE)):
            block = enrolled.part(rows)
            for start in range(0, len(probes), _PROBES_AT_ONCE):
                columns = np.arange(start, min(start + _PROBES_AT_ONCE, len(probes)))
                scores[np.ix_(rows, columns)] = _scores(block, probing.part(columns), tuning)
    return scores


def ridge_alignment(reference: RidgeTemplate, probe: RidgeTemplate, anatomy: Anatomy) -> NDArray[np.float64]:
    """The 2x3 matrix that takes (x, y, 1) of the probe's picture to the reference's."""
    sides = stack_templates([reference]), stack_templates([probe])
    require_one_size(sides[0].sizes | sides[1].sizes)
    search = replace(tuning_for(anatomy, bool(reference["cropped"])).search, least_agreement=0)
    _, candidates = find_poses(sides[0].spectra, [probe["fine"]], search)
    best, _ = _refine(*sides, candidates)
    to_probe = alignment(reference["fine"], probe["fine"], best.turns[0], best.shifts[0])
    return np.linalg.inv(to_probe)[:2].astype(np.float64)


def _scores(references: Stack, probes: Stack, tuning: Tuning) -> NDArray[np.float64]:
    """(references, probes): the scores of a block whose references are all of one kind."""
    probe_fields = [probe["fine"] for probe in probes.templates]
    agreement, candidates = find_poses(references.spectra, probe_fields, tuning.search)
    trust = np.outer(references.trust, probes.trust)
    search_scores = tuning.search_gain * agreement * trust

    poses, correlation = _refine(references, probes, candidates)
    rows, columns = poses.references, poses.probes
    lags = references.lags[rows], probes.lags[columns]
    areas = references.areas[rows], probes.areas[columns]
    above_chance = significance(correlation * trust[rows, columns], lags, areas, tuning.chance_weight)
    refined_scores = _UNREFINED_SHARE * search_scores
    refined_scores[rows, columns] = tuning.gain * above_chance

    scores = _SEARCH_SHARE * search_scores + (1 - _SEARCH_SHARE) * refined_scores
    if "strong" in references.templates[0]:
        _require_strong_veins(scores, references, probes, poses)
    return scores


def _require_strong_veins(
    scores: NDArray[np.float64], references: Stack, probes: Stack, poses: Poses
) -> None:
    """Lower, in place, the high scores of crops whose strong veins do not agree.

    A crop's field includes the texture of the skin, which alone must not make a match.
    """
    high = poses.at(np.flatnonzero(scores[poses.references, poses.probes] > _NON_MATED_SCORE))
    pairs = high.references, high.probes
    correlation = correlations(references.strong_field, probes.strong_field, high)
    support = np.interp(correlation, _VEINS_AGREE, (0.1, 1))
    scores[pairs] = _NON_MATED_SCORE + support * (scores[pairs] - _NON_MATED_SCORE)


def _refine(references: Stack, probes: Stack, poses: Poses) -> tuple[Poses, NDArray[np.float64]]:
    """Refine the poses. Returns the best pose of each pair that has any, and that pose's correlation."""
    found = correlations(references.fine_field, probes.fine_field, poses)
    pairs = poses.probes * len(references) + poses.references
    order = np.lexsort((-found, pairs))  # by pair, and within each pair from the best pose down
    is_first_of_pair = np.diff(pairs[order], prepend=-1) > 0
    best = order[is_first_of_pair]
    return poses.at(best), found[best]
