"""Identification: searching a gallery of enrolled subjects for each probe.

Conventions
-----------
A *search* is one bona fide probe against its whole gallery. The probe's *mate* is its own subject. A search
is mated if that subject is enrolled.

A subject with several references takes its best score. A subject that ties with the mate ranks ahead of it.
A mate with no score has no rank, so a failed probe is a miss.

One table may hold several galleries: each fold has its own, and so does each finger if the protocol only
compares fingers of the same name.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.rates import Errors, Estimate, Rate
from candy_bio.metrics.table import ATTACK, MATED, ScoreTable
from candy_bio.metrics.table.classes import Classes, Curve
from candy_bio.metrics.table.labels import Labels, same_names
from candy_bio.metrics.table.presentations import PART
from candy_bio.metrics.table.samples import directions, numbered_samples, shared_column

if TYPE_CHECKING:
    import pandas as pd

_COMPARED = np.uint8(0b01)
_AT_LEAST_THE_MATE = np.uint8(0b10)
"""The flags of one subject in one search."""


class Searches(NamedTuple):
    """The outcome of every search in a table. Each array has an entry for each search."""

    mated: NDArray[np.bool_]
    """Whether the probe's subject is enrolled."""
    ranks: NDArray[np.float64]
    """The mate's rank, from 1. It is infinite if the mate has no score."""
    mate_scores: NDArray[np.float64]
    top_scores: NDArray[np.float64]
    """The best score of any subject."""
    gallery: int
    """The number of subjects in the largest gallery."""
    probes: ScoreTable
    """A table with a row for each search, which names the probe's person for the intervals."""
    smallest_gallery: int

    @property
    def gallery_text(self) -> str:
        """The gallery's size, such as "136", or "8-9" if the galleries differ."""
        return "-".join(f"{size:,}" for size in sorted({self.smallest_gallery, self.gallery}))


class _Batch(NamedTuple):
    """Some comparisons. Probes and subjects are given by their numbers."""

    probes: NDArray[np.intp]
    subjects: NDArray[np.intp]
    scores: NDArray[np.float64]
    kinds: NDArray[np.int8]


class _Comparisons:
    """A table's bona fide comparisons, with its probes and its enrolled subjects numbered.

    If the table holds each pair of samples once, each row is two comparisons: either sample is the probe.
    """

    def __init__(self, table: ScoreTable) -> None:
        self.table = table
        self.directions = directions(table)
        probes = numbered_samples(self.directions, "probe")
        if probes is None or table.role("reference_subject") is None:
            raise InputError(
                f"{table.name}: identification needs each row's probe_template_id and bio_ref_subject_id"
            )
        self._probes = probes
        self._subjects = shared_column(self.directions, "reference_subject")
        self._bona_fide = table.kinds != ATTACK
        self._example_rows = [column.example_rows(self._bona_fide) for column in probes]

        self.is_probe = np.max(self._example_rows, axis=0) >= 0
        """For each probe's number, whether it has a bona fide row."""
        self.subject_count = len(self._subjects[0].distinct)
        self.count = len(self.directions) * int(np.count_nonzero(self._bona_fide))

    def code_of_each_probe(self, columns: Sequence[Labels]) -> NDArray[np.intp]:
        """Return each probe's code in a column that describes probes. Give the column of each direction."""
        codes = np.zeros(self.is_probe.size, np.intp)
        for column, rows in zip(columns, self._example_rows, strict=True):
            has_row = rows >= 0
            codes[has_row] = column[rows[has_row]].codes
        return codes

    def batches(self) -> Iterator[_Batch]:
        """Yield the comparisons a batch at a time, since a table may be larger than memory."""
        for probes, subjects in zip(self._probes, self._subjects, strict=True):
            for rows in self.table.batches():
                batch = _Batch(
                    probes[rows].codes.astype(np.intp),
                    subjects[rows].codes.astype(np.intp),
                    self.table.scores[rows].astype(float, copy=False),
                    self.table.kinds[rows],
                )
                bona_fide = self._bona_fide[rows]
                yield batch if bona_fide.all() else _Batch._make(values[bona_fide] for values in batch)


def search(table: ScoreTable) -> Searches:
    """Return the outcome of every search. A table that lacks some of the comparisons is refused."""
    return table.cached(_search)


def _search(table: ScoreTable) -> Searches:
    """Work out the searches in two passes: the first finds each mate's score, and the second its rank."""
    comparisons = _Comparisons(table)
    is_probe = comparisons.is_probe
    galleries = _gallery_of_each_probe(comparisons)

    enrolled = np.zeros((galleries.max() + 1, comparisons.subject_count), bool)
    mated = np.zeros(is_probe.size, bool)
    mate_scores = np.full(is_probe.size, np.nan)
    top_scores = np.full(is_probe.size, np.nan)
    for probes, subjects, scores, kinds in comparisons.batches():
        enrolled[galleries[probes] if len(enrolled) > 1 else 0, subjects] = True
        mates = np.flatnonzero(kinds == MATED)
        mated[probes[mates]] = True
        np.fmax.at(mate_scores, probes[mates], scores[mates])
        np.fmax.at(top_scores, probes, scores)

    gallery_sizes = enrolled.sum(axis=1)[galleries[is_probe]]
    needed = gallery_sizes.sum()
    if _is_all_against_all(table):
        # A subject's only sample is in the gallery, but is not compared with itself.
        needed -= np.count_nonzero(is_probe & ~mated)
    if comparisons.count < needed:  # checked first, since the flags of a sparse table could be huge
        raise _incomplete(table, gallery_sizes)
    largest = int(gallery_sizes.max(initial=0))
    flags = _flags_of_subjects(comparisons, galleries, enrolled, mate_scores, width=largest)
    if np.count_nonzero(flags) < needed:
        raise _incomplete(table, gallery_sizes)

    flags >>= 1  # this leaves 1 where the flag _AT_LEAST_THE_MATE was set, and needs no second array
    mate_scores = mate_scores[is_probe]
    return Searches(
        mated=mated[is_probe],
        ranks=np.where(np.isnan(mate_scores), np.inf, flags.sum(axis=1)),
        mate_scores=mate_scores,
        top_scores=top_scores[is_probe],
        gallery=largest,
        probes=_table_of_probes(comparisons, mate_scores),
        smallest_gallery=int(gallery_sizes.min(initial=largest)),
    )


def _gallery_of_each_probe(comparisons: _Comparisons) -> NDArray[np.intp]:
    """Return the number of the gallery that each probe searches, which depends on its fold and its finger."""
    columns = comparisons.table.columns
    dividing = [columns[PART]] if PART in columns else []
    probe_fingers, reference_fingers = columns.get("probe_finger"), columns.get("bio_ref_finger")
    if probe_fingers and reference_fingers and same_names(probe_fingers, reference_fingers).all():
        dividing.append(probe_fingers)

    galleries = np.zeros(comparisons.is_probe.size, np.intp)
    for column in dividing:
        codes = comparisons.code_of_each_probe([column] * len(comparisons.directions))
        galleries = galleries * len(column.distinct) + codes
    return galleries


def _flags_of_subjects(
    comparisons: _Comparisons,
    galleries: NDArray[np.intp],
    enrolled: NDArray[np.bool_],
    mate_scores: NDArray[np.float64],
    width: int,
) -> NDArray[np.uint8]:
    """Return flags with a row for each search, and a column for each subject of that search's gallery.

    `enrolled` says which subjects each gallery has, and `width` is the size of the largest.
    """
    search_count = int(np.count_nonzero(comparisons.is_probe))
    row_starts = (np.cumsum(comparisons.is_probe) - 1) * width
    column_in_gallery = np.cumsum(enrolled, axis=1) - 1
    flags = np.zeros(search_count * width, np.uint8)
    for probes, subjects, scores, _ in comparisons.batches():
        if len(enrolled) > 1:
            columns = column_in_gallery[galleries[probes], subjects]
        else:
            columns = column_in_gallery[0][subjects]  # the same, and faster
        cells = row_starts[probes] + columns
        flags[cells] |= _COMPARED
        flags[cells[scores >= mate_scores[probes]]] = _COMPARED | _AT_LEAST_THE_MATE
    return flags.reshape(search_count, width)


def _table_of_probes(comparisons: _Comparisons, mate_scores: NDArray[np.float64]) -> ScoreTable:
    """Return a table with a row for each search, which names the probe's person if the trials do."""
    columns = {}
    if people := shared_column(comparisons.directions, "probe_person"):
        codes = comparisons.code_of_each_probe(people)[comparisons.is_probe]
        columns["probe_person"] = Labels(codes, people[0].distinct)
    kinds = np.full(mate_scores.size, MATED, np.int8)
    return ScoreTable(comparisons.table.task, mate_scores, kinds, columns, repeats=comparisons.table.repeats)


def _incomplete(table: ScoreTable, gallery_sizes: NDArray[np.intp]) -> InputError:
    """Return the error for a table in which some probe did not meet its whole gallery."""
    return InputError(
        f"{table.name}: identification needs each of the {gallery_sizes.size} probes compared with all "
        f"{gallery_sizes.max()} enrolled subjects; run with --impostors all"
    )


def _is_all_against_all(table: ScoreTable) -> bool:
    """Return whether the same samples are both the probes and the references."""
    if table.self_comparisons or table.says("symmetric"):
        return True
    probes, references = table.columns.get("probe_key"), table.columns.get("bio_ref_key")
    if not (probes and references):
        return False
    probing, enrolled = probes.used().keys(), references.used().keys()
    return enrolled <= probing or probing <= enrolled  # a fold's probes are only some of the samples


def search_errors(table: ScoreTable, threshold: float, rank: int) -> dict[str, Errors]:
    """Return the searches that the rates "misses", "fnir" and "fpir" count, and which of them went wrong."""
    searches = search(table)
    beyond_rank = searches.ranks > rank
    mate_accepted = searches.mate_scores >= threshold
    return {
        "misses": Errors(searches.probes, searches.mated, beyond_rank),
        "fnir": Errors(searches.probes, searches.mated, beyond_rank | ~mate_accepted),
        "fpir": Errors(searches.probes, ~searches.mated, searches.top_scores >= threshold),
    }


def _complement(misses: Rate) -> Estimate | None:
    """Return one minus the rate, with its interval, or None if it has no trials."""
    if misses.rate is None or misses.interval is None:
        return None
    return Estimate(1 - misses.rate, (1 - misses.interval[1], 1 - misses.interval[0]))


def identification_figures(
    table: "ScoreTable | pd.DataFrame", *, threshold: float, rank: int = 1
) -> dict[str, Any]:
    """Return the identification rate within a rank, and the open-set error rates at a threshold.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject.
    threshold : float
        A candidate at or above it is accepted.
    rank : int
        How many of the best candidates may hold the mate, from 1.

    Returns
    -------
    dict
        `rank`, and `gallery`, the number of subjects that a probe searches.
        `misses`, the share of mated searches whose mate is beyond the rank.
        `identification_rate`, which is one minus that share.
        `fnir`, the false negative identification rate, which also counts a mate below the threshold.
        `fpir`, the false positive identification rate: the share of other searches that accept anyone.
    """
    if rank < 1:
        raise InputError(f"rank {rank} does not exist; the best candidate has rank 1")
    table = ScoreTable.of(table)
    rates = {name: errors.rate() for name, errors in search_errors(table, threshold, rank).items()}
    identified = _complement(rates["misses"])
    return {"rank": rank, "gallery": search(table).gallery, "identification_rate": identified, **rates}


def open_set_curve(table: "ScoreTable | pd.DataFrame", *, rank: int = 1) -> Curve:
    """Return the false positive and false negative identification rates (FPIR and FNIR) at every threshold.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject. Some probes' subjects are not enrolled.
    rank : int
        A mate beyond it is missed at any threshold.

    Returns
    -------
    Curve
        Its `fmr` is FPIR, and its `fnmr` FNIR.
    """
    classes = search_classes(ScoreTable.of(table), rank)
    fpir, fnir = classes.curve()
    # No threshold accepts a score of -inf, so the curve ends where every finite score is accepted.
    highest_fpir, lowest_fnir = classes.rates(-np.finfo(float).max)
    return Curve(np.minimum(fpir, highest_fpir), np.maximum(fnir, lowest_fnir))


def search_classes(table: ScoreTable, rank: int) -> Classes:
    """Return the score that decides each mated search, and each other search.

    For a mated search it is the mate's score, and otherwise the top score. It is -inf if the mate is beyond
    the rank, or if the probe has no score.
    """
    searches = search(table)
    if searches.mated.all() or not searches.mated.any():
        raise InputError(
            f"{table.name}: FNIR against FPIR needs probes whose subject is enrolled and probes whose "
            "subject is not; make the protocol with --unenrolled"
        )
    mate_scores = np.where(searches.ranks <= rank, searches.mate_scores, -np.inf)
    top_scores = np.fmax(searches.top_scores, -np.inf)
    return Classes(mate_scores[searches.mated], top_scores[~searches.mated])


def cmc_curve(table: "ScoreTable | pd.DataFrame") -> NDArray[np.float64]:
    """Return the cumulative match characteristic (CMC): the identification rate at each rank.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject.

    Returns
    -------
    (subjects,) array of float
        The share of mated searches whose mate is within rank 1, 2 and so on, up to the gallery's size.
    """
    table = ScoreTable.of(table)
    searches = search(table)
    if not searches.mated.any():
        raise InputError(f"{table.name}: no probe has its subject among the references")
    ranks = np.sort(searches.ranks[searches.mated])
    return np.searchsorted(ranks, np.arange(1, searches.gallery + 1), side="right") / ranks.size
