"""Finding samples that are filed under the wrong subject, as they are when two hands were swapped.

Every level is relative to the data's own scores, so nothing here depends on the matcher's scale.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.progress import Progress, silent
from candy_bio.database.dataset import Dataset, Origin
from candy_bio.experiments.api import verify
from candy_bio.protocols.building import selecting
from candy_bio.protocols.model import Trials, VerificationProtocol

NEIGHBOURS = 50
"""A sample is compared with this many subjects on either side of its own, in name order."""
MIN_SCORE, MIN_LEAD = 0.65, 0.5
"""What another subject must score, and by how much it must lead a sample's own, where chance is 0 and a
typical best match is 1. Chosen on the real two-visit sets of dorsal hands and of fingers."""
MIN_SEPARATION = 4
"""How far a typical best match must lie above chance, in standard deviations. Noise alone gives 2 or 3."""


class Mismatch(NamedTuple):
    """Samples of `subject`, by key, that match the subject `matches` far better than their own."""

    subject: str
    matches: str
    keys: list[str]


def find_mislabelled(
    dataset: Dataset, anatomy: str | None = None, progress: Progress = silent
) -> list[Mismatch]:
    """Find the bona fide samples that match another subject far better than their own.

    `ridge` compares each sample with the first and the last sample of its own subject and of others. Using
    both ends shows a swap in either of a subject's visits. Raises `InputError`, with the reason, if the data
    is not fit for this search.
    """
    anatomy = selecting.chosen_anatomy(anatomy, dataset)
    selection = selecting.Selection.of(dataset)
    rows = selection.vein_images()
    fields = _kind_fields(rows)
    kinds = [kind for _, kind in rows.groupby(fields)] if fields else [rows]
    kinds = [selecting.numbered(kind, selection.subject_fields(kind, None)) for kind in kinds]
    protocols = [_protocol(kind, anatomy, dataset.origin) for kind in kinds]
    return [found for protocol in protocols for found in mismatches(_scores(protocol, progress))]


def _kind_fields(rows: pd.DataFrame) -> list[str]:
    """Name the fields, such as a sensor, that distinguish two samples of one subject with the same number.

    Samples that differ in such a field are of different kinds, and are not compared.
    """
    known = rows.columns.intersection(["person", "hand", "finger", *selecting.NUMBERING]).tolist()
    if not set(known) & set(selecting.NUMBERING):
        return []
    others = rows.columns.difference([*known, "key", "source", "annotation"])
    return [name for name in others if rows.groupby(known)[name].nunique().max() > 1]


def _protocol(rows: pd.DataFrame, anatomy: str, origin: Origin) -> VerificationProtocol:
    """Make the protocol in which every sample probes, and each subject's first and last samples enrol."""
    rows = rows[["key", "source", "person", "subject_id", "template_id"]]
    if rows["subject_id"].nunique() < 3 or rows["subject_id"].is_unique:
        raise InputError("it takes three subjects, and two samples of one")
    ends = {end: rows.drop_duplicates("subject_id", keep=end) for end in ("first", "last")}
    references = pd.concat(
        [end.assign(template_id=f"{name} " + end["subject_id"]) for name, end in ends.items()]
    )
    trials = Trials(references.reset_index(drop=True), rows, _nearby_pairs(references, rows))
    return VerificationProtocol("the folder", anatomy, origin, {"dev": trials}, criteria=("eer",))


def _nearby_pairs(references: pd.DataFrame, probes: pd.DataFrame) -> pd.DataFrame:
    """Pair each probe with the references of the subjects near its own in name order, but not with itself."""
    subjects = pd.Index(probes["subject_id"].unique())
    width = min(2 * NEIGHBOURS + 1, len(subjects))
    starts = np.clip(subjects.get_indexer(probes["subject_id"]) - NEIGHBOURS, 0, len(subjects) - width)
    pairs = pd.DataFrame(
        {
            "probe": probes["template_id"].array.repeat(width),
            "probe_key": probes["key"].array.repeat(width),
            "subject_id": subjects[(starts[:, None] + np.arange(width)).ravel()],
        }
    ).merge(references[["subject_id", "template_id", "key"]])
    pairs = pairs[pairs["probe_key"] != pairs["key"]].rename(columns={"template_id": "reference"})
    return pairs[["reference", "probe"]].reset_index(drop=True)


def _scores(protocol: VerificationProtocol, progress: Progress) -> pd.DataFrame:
    """Run `ridge`, and return the table that `mismatches` takes. A hand scores the mean of its fingers."""
    table = verify(protocol, "ridge", progress=progress).scores("dev")
    trials = protocol.groups["dev"]
    scores = table.groupby(["probe_key", "bio_ref_key"], observed=True)["score"].mean().dropna().reset_index()
    scores = scores.astype({"probe_key": str, "bio_ref_key": str})
    probes = trials.probes[["key", "subject_id"]].set_axis(["probe_key", "subject"], axis=1)
    references = pd.DataFrame(
        {
            "bio_ref_key": trials.references["key"],
            "reference": trials.references["subject_id"],
            "end": trials.references["template_id"].str.partition(" ")[0],
        }
    )
    return probes.merge(scores).merge(references).rename(columns={"probe_key": "key"})


def mismatches(scores: pd.DataFrame) -> list[Mismatch]:
    """Find the probes whose best other subject scores well, and far above their own subject.

    Each row is a trial, with the probe's `key` and `subject`, the `reference` subject, the `end` (first or
    last) that the reference's sample is from, and the `score`.
    """
    is_mated = scores["subject"] == scores["reference"]
    mated, non_mated = scores[is_mated], scores[~is_mated]
    # The median and the median absolute deviation are not moved by a few wrong names.
    chance = non_mated["score"].median()
    deviation = 1.4826 * (non_mated["score"] - chance).abs().median()

    # A row for each probe and end: its score against its `own` subject, and its best against another.
    best_other = non_mated.sort_values("score", kind="stable").drop_duplicates(["key", "end"], keep="last")
    best = mated[["key", "end", "score"]].rename(columns={"score": "own"}).merge(best_other)
    typical = best[["own", "score"]].max(axis=1).median() - chance
    if not typical > MIN_SEPARATION * deviation:
        raise InputError("ridge does not tell these subjects apart well enough")

    matches_other = best["score"] - chance > MIN_SCORE * typical
    prefers_other = best["score"] - best["own"] > MIN_LEAD * typical
    suspects = best[matches_other & prefers_other]
    return [
        Mismatch(subject, other, list(rows["key"].unique()))
        for (subject, other), rows in suspects.groupby(["subject", "reference"], sort=False)
    ]
