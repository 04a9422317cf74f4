"""One-to-many search. A candidate is a subject, at its best template, and a tie goes against the mate."""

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


_MET, _AS_GOOD_AS_THE_MATE = np.uint8(1), np.uint8(3)


class Searches(NamedTuple):
    """An entry for each bona fide probe."""

    mated: NDArray[np.bool_]
    """Whether its subject is enrolled."""
    ranks: NDArray[np.float64]
    """Of its mate, from 1; infinite if the mate has no score."""
    mate_scores: NDArray[np.float64]
    top_scores: NDArray[np.float64]
    gallery: int
    """How many subjects the largest gallery has. Each fold may have its own."""
    probes: ScoreTable
    """A row for each, which names only its person."""
    smallest_gallery: int

    @property
    def gallery_text(self) -> str:
        """The gallery's size, such as "136", or "8-9" if the galleries differ."""
        return "-".join(f"{size:,}" for size in sorted({self.smallest_gallery, self.gallery}))


def search(table: ScoreTable) -> Searches:
    return table.cached(_search)


def _search(table: ScoreTable) -> Searches:
    ways = directions(table)
    probes = numbered_samples(ways, "probe")
    if probes is None or table.role("reference_subject") is None:
        raise InputError(
            f"{table.name}: identification needs each row's probe_template_id and bio_ref_subject_id"
        )
    subjects, licit = shared_column(ways, "reference_subject"), table.kinds != ATTACK
    examples = [own.example_rows(licit) for own in probes]
    present = np.max(examples, axis=0) >= 0

    def of_each_probe(columns: Sequence[Labels]) -> NDArray[np.intp]:
        codes = np.zeros(present.size, np.intp)
        for column, rows in zip(columns, examples, strict=True):
            codes[rows >= 0] = column[rows[rows >= 0]].codes
        return codes

    def comparisons() -> Iterator[tuple[Any, ...]]:
        """Batches of the bona fide rows' probes, subjects, scores and kinds."""
        for probe, subject in zip(probes, subjects, strict=True):
            for rows in table.batches():
                own = probe[rows].codes.astype(np.intp), subject[rows].codes.astype(np.intp)
                values = (*own, table.scores[rows].astype(float, copy=False), table.kinds[rows])
                yield values if licit[rows].all() else tuple(one[licit[rows]] for one in values)

    galleries = np.zeros(present.size, np.intp)
    for column in _gallery_columns(table):
        galleries = galleries * len(column.distinct) + of_each_probe([column] * len(ways))
    enrolled = np.zeros((galleries.max() + 1, len(subjects[0].distinct)), bool)
    mated, (mate_scores, top_scores) = np.zeros(present.size, bool), np.full((2, present.size), np.nan)
    for probe, subject, scores, kinds in comparisons():
        enrolled[galleries[probe] if len(enrolled) > 1 else 0, subject] = True
        mates = np.flatnonzero(kinds == MATED)
        mated[probe[mates]] = True
        np.fmax.at(mate_scores, probe[mates], scores[mates])
        np.fmax.at(top_scores, probe, scores)
    sizes = enrolled.sum(axis=1)[galleries[present]]
    # Among all pairs, a subject's only sample has no mate left to be compared with.
    needed = sizes.sum() - np.count_nonzero(present & ~mated) * _is_all_against_all(table)

    def require_compared(count: int) -> None:
        if count < needed:
            raise InputError(
                f"{table.name}: identification needs each of the {sizes.size} probes compared with all "
                f"{sizes.max()} enrolled subjects; run with --impostors all"
            )

    require_compared(len(ways) * int(np.count_nonzero(licit)))
    gallery, places = int(sizes.max(initial=0)), np.cumsum(enrolled, axis=1) - 1
    starts, candidates = (np.cumsum(present) - 1) * gallery, np.zeros(sizes.size * gallery, np.uint8)
    for probe, subject, scores, _ in comparisons():
        cells = starts[probe] + (places[galleries[probe], subject] if len(places) > 1 else places[0][subject])
        candidates[cells] |= _MET
        candidates[cells[scores >= mate_scores[probe]]] = _AS_GOOD_AS_THE_MATE
    require_compared(int(np.count_nonzero(candidates)))
    candidates >>= 1
    mate_scores = mate_scores[present]
    ranks = np.where(np.isnan(mate_scores), np.inf, candidates.reshape(sizes.size, gallery).sum(axis=1))
    person = {}
    if people := shared_column(ways, "probe_person"):
        person["probe_person"] = Labels(of_each_probe(people)[present], people[0].distinct)
    kinds = np.full(sizes.size, MATED, np.int8)
    searchers = ScoreTable(table.task, mate_scores, kinds, person, repeats=table.repeats)
    smallest = int(sizes.min(initial=gallery))
    return Searches(mated[present], ranks, mate_scores, top_scores[present], gallery, searchers, smallest)


def _gallery_columns(table: ScoreTable) -> list[Labels]:
    """A probe searches the subjects of its fold, and a finger perhaps only its namesakes."""
    fingers, theirs = (table.columns.get(f"{side}_finger") for side in ("probe", "bio_ref"))
    namesakes = fingers if fingers and theirs and same_names(fingers, theirs).all() else None
    return list(filter(None, (table.columns.get(PART), namesakes)))


def _is_all_against_all(table: ScoreTable) -> bool:
    if table.self_comparisons or table.says("symmetric"):
        return True
    probes, references = (table.columns.get(f"{side}_key") for side in ("probe", "bio_ref"))
    if not (probes and references):
        return False
    probing, enrolled = probes.used().keys(), references.used().keys()
    return enrolled <= probing or probing <= enrolled  # a fold's probes are only some of the samples


def search_errors(table: ScoreTable, threshold: float, rank: int) -> dict[str, Errors]:
    """The searches behind the rates "misses", "fnir" and "fpir"."""
    found = search(table)
    beyond_rank = found.ranks > rank
    mate_accepted = found.mate_scores >= threshold
    return {
        "misses": Errors(found.probes, found.mated, beyond_rank),
        "fnir": Errors(found.probes, found.mated, beyond_rank | ~mate_accepted),
        "fpir": Errors(found.probes, ~found.mated, found.top_scores >= threshold),
    }


def _complement(misses: Rate) -> Estimate | None:
    if misses.rate is None or misses.interval is None:
        return None
    return Estimate(1 - misses.rate, (1 - misses.interval[1], 1 - misses.interval[0]))


def identification_figures(
    table: "ScoreTable | pd.DataFrame", *, threshold: float, rank: int = 1
) -> dict[str, Any]:
    """Misses within `rank` at any score; FNIR, which adds the threshold; and FPIR of unenrolled probes.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject.
    threshold : float
        A candidate at or above it is accepted.
    rank : int
        From 1.
    """
    if rank < 1:
        raise InputError(f"rank {rank} does not exist; the best candidate has rank 1")
    table = ScoreTable.of(table)
    rates = {name: errors.rate() for name, errors in search_errors(table, threshold, rank).items()}
    identified = _complement(rates["misses"])
    return {"rank": rank, "gallery": search(table).gallery, "identification_rate": identified, **rates}


def open_set_curve(table: "ScoreTable | pd.DataFrame", *, rank: int = 1) -> Curve:
    """Every corner of the trade-off between FPIR and FNIR.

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
    (fpir, fnir), (most, least) = classes.curve(), classes.rates(-np.finfo(float).max)
    return Curve(np.minimum(fpir, most), np.maximum(fnir, least))


def search_classes(table: ScoreTable, rank: int) -> Classes:
    """The scores that decide mated and non-mated searches; -inf where no threshold gives a candidate."""
    found = search(table)
    if found.mated.all() or not found.mated.any():
        raise InputError(
            f"{table.name}: FNIR against FPIR needs probes whose subject is enrolled and probes whose "
            "subject is not; make the protocol with --unenrolled"
        )
    mates = np.where(found.ranks <= rank, found.mate_scores, -np.inf)
    return Classes(mates[found.mated], np.fmax(found.top_scores[~found.mated], -np.inf))


def cmc_curve(table: "ScoreTable | pd.DataFrame") -> NDArray[np.float64]:
    """The share of mated searches whose mate is within rank 1, 2, ... up to the gallery's size.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject.

    Returns
    -------
    (subjects,) array of float
    """
    table = ScoreTable.of(table)
    found = search(table)
    if not found.mated.any():
        raise InputError(f"{table.name}: no probe has its subject among the references")
    ranks = np.sort(found.ranks[found.mated])
    return np.searchsorted(ranks, np.arange(1, found.gallery + 1), side="right") / ranks.size
