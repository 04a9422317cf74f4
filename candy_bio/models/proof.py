"""Proving a stored model: loaded back, it must give the scores of a few of its run's own trials."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, CandyError
from candy_bio.core.labels import MATED, NON_MATED
from candy_bio.models.model import Model
from candy_bio.runtime.chain import Sample

if TYPE_CHECKING:
    from candy_bio.metrics.table import ScoreTable
    from candy_bio.metrics.table.pairs import Pairs

_OF_EACH_CLASS = 2
_TRIALS_SEARCHED = 100_000
_ROUNDING = 0.01
"""How far a score may move, as a share of the gap between the run's classes. A GPU rounds each batch anew."""


class Trial(NamedTuple):
    """One of a run's trials. A detector's has no reference, and one sample as its probe."""

    reference: Sequence[Sample]
    probe: Sequence[Sample]
    scores: NDArray[np.float64]
    """What the run gave it, for each part, such as a finger."""

    @property
    def name(self) -> str:
        return " against ".join(side[0].key for side in (self.probe, self.reference) if side)


def matcher_trials(
    table: "ScoreTable",
    pairs: "Pairs",
    references: Sequence[Sequence[Sample]],
    probes: Sequence[Sequence[Sample]],
) -> list[Trial]:
    """A few mated and non-mated trials of a group, which between them need few samples.

    `table` has a row for each part of each of `pairs`, whose places are those of `references` and `probes`.
    """
    if not len(pairs):
        return []
    parts = len(table.scores) // len(pairs)
    searched = slice(_TRIALS_SEARCHED * parts)
    scores = np.reshape(table.scores[searched], (-1, parts))
    kinds = np.asarray(table.kinds[searched])[::parts]
    scored = ~np.isnan(scores).any(axis=1)
    of_probe, of_reference = pairs.places(np.arange(len(scores)))

    mated = _spread(np.flatnonzero(scored & (kinds == MATED)))
    non_mated = np.flatnonzero(scored & (kinds == NON_MATED))
    # The cheapest non-mated trials use the samples that the mated ones need anyway.
    new_probe = ~np.isin(of_probe[non_mated], of_probe[mated])
    new_reference = ~np.isin(of_reference[non_mated], of_reference[mated])
    cheapest = non_mated[np.argsort(new_probe.astype(int) + new_reference, kind="stable")[:_OF_EACH_CLASS]]
    return [
        Trial(references[of_reference[row]], probes[of_probe[row]], scores[row].astype(np.float64))
        for row in (*mated, *cheapest)
    ]


def detector_trials(
    tables: Mapping[str, "ScoreTable"], groups: Mapping[str, Sequence[Sample]]
) -> list[Trial]:
    """A few bona fide presentations and attacks of the last group, which has a sample for each table row."""
    *_, last = tables
    table, samples = tables[last], groups[last]
    bona_fide = np.asarray(table.kinds) == MATED
    scored = ~np.isnan(table.scores)
    rows = [row for kind in (bona_fide, ~bona_fide) for row in _spread(np.flatnonzero(scored & kind))]
    return [Trial((), (samples[row],), np.array([table.scores[row]], np.float64)) for row in rows]


def disagreement(loaded: Model, original: Model, trials: Sequence[Trial]) -> str:
    """How a model that was loaded back fails to give its run's scores, or "" if it gives them.

    A trial is passed over if its files have been changed or removed since the run.
    """
    features: dict[str, list[Any]] = {}
    for trial in trials:
        try:
            for sample in (*trial.reference, *trial.probe):
                if sample.key not in features and (picture := _unchanged_picture(sample)) is not None:
                    features[sample.key] = loaded.features(picture)
            if not all(sample.key in features for sample in (*trial.reference, *trial.probe)):
                continue
            sides = ([features[sample.key] for sample in side] for side in (trial.reference, trial.probe))
            score = _score(loaded, *sides)
        except CandyError as error:
            return f"once stored and loaded, it fails on {trial.name}: {error}"
        expected = original.fused(trial.scores).item()
        if not np.isclose(score, expected, rtol=1e-4, atol=_ROUNDING * original.scale):
            return (
                f"once stored and loaded, it scores {trial.name} {score:.6g}, and the run gave "
                f"{expected:.6g}; a step keeps something outside its attributes, or its result depends on "
                "the order of the work"
            )
    return ""


def _score(model: Model, reference: list[Any], probe: list[Any]) -> float:
    """One trial's score. As in a run, it is the mean over a reference's samples, and the best probe's."""
    if model.task == "pad":
        return model.verdict(probe[0])
    return model.fused(model.part_scores(reference, probe).mean(axis=0).max(axis=0)).item()


def _unchanged_picture(sample: Sample) -> Any:
    """What the sample's source loads, or None if that is no longer what the run read."""
    try:
        return sample.source.load() if sample.source.fingerprint() == sample.fingerprint else None
    except AcquisitionError:
        return None


def _spread(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """A few of the rows, from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _OF_EACH_CLASS), dtype=int)]
