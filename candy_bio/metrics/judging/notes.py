"""The notes that go with a result: what a reader must know before trusting its figures.

Each public function returns a list of whole sentences, which is empty if there is nothing to say.
"""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from candy_bio.metrics.judging.failures import unscored_trials
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.judging.tandem import tandem_point
from candy_bio.metrics.rates import percent
from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, ScoreTable
from candy_bio.metrics.table.classes import Classes, count_below
from candy_bio.metrics.table.labels import same_names
from candy_bio.metrics.thresholds import REJECTION_RATES, Criterion

_NOTABLE_GAIN = 0.02
"""A lower threshold is worth a note if it accepts this share of the mated scores more."""
_WORSE_THAN_CHANCE = 0.4
"""Scores are worse than chance if their AUC is below this."""


class Aside(str):
    """A note that casts no doubt on the figures, so that a brief report leaves it out."""


class TooFewTrials(str):
    """The note that too few trials set the threshold to support its target. A paper's caption repeats it."""


def threshold_notes(
    rule: Criterion, cut: float, tables: Mapping[str, ScoreTable], source: str, evaluated: str
) -> list[str]:
    """Return the notes on a threshold that was chosen on the group `source`."""
    notes = []
    if source == evaluated:
        notes.append(
            f"The threshold was chosen on {source}, which is also the evaluated group, so its rates are "
            "optimistic."
        )
    elif shared := people_in_both(tables[source], tables[evaluated]):
        notes.append(
            f"{shared} identities are in both {source} and {evaluated}, so {evaluated} is not independent."
        )
    return notes + _too_few_trials(rule, tables[source], source) + _lower_threshold(rule, tables[source], cut)


def people_in_both(source: ScoreTable, evaluated: ScoreTable) -> int:
    """Return how many people who gave bona fide probes in the first table also probe in the second."""
    first, second = source.role("probe_person"), evaluated.role("probe_person")
    if not (first and second):
        return 0
    shared = first.used(source.kinds != ATTACK).keys() & second.used().keys()
    return len(shared - {""})


def trials_needed(target: Fraction) -> int:
    """Return how many trials with no error show, at 95%, that a rate is below the target."""
    return math.ceil(3 / target)


def _too_few_trials(rule: Criterion, table: ScoreTable, group: str) -> list[str]:
    """Return a note if the group is too small to show that a rate is within the target."""
    if not rule.target:
        return []
    trials, kind = _limited_trials(rule, table)
    needed = trials_needed(rule.target)
    if trials >= needed:
        return []
    bound = 1 - 0.05 ** (1 / trials)
    return [
        TooFewTrials(
            f"The data cannot support {rule.text}: {group} has {trials} {kind}, and about {needed} are "
            f"needed. Even with zero errors in independent trials, the true rate could be {percent(bound)}%."
        )
    ]


def _limited_trials(rule: Criterion, table: ScoreTable) -> tuple[int, str]:
    """Return how many trials a target applies to, and what to call them."""
    if rule.name == "apcer":
        return min(scores.size for scores in table.species_scores()), "attacks of its smallest species"
    if rule.name in REJECTION_RATES:
        return table.classes.mated.size, f"{KIND_NAMES[table.task][MATED]} scores"
    return table.classes.non_mated.size, "attacks" if table.task == "pad" else "non-mated scores"


def _lower_threshold(rule: Criterion, table: ScoreTable, cut: float) -> list[str]:
    """Return a note if a lower threshold would meet the target and accept many more mated scores.

    A target on FMR or APCER puts the threshold on a non-mated score, even if many mated ones lie just below.
    """
    if rule.target is None or rule.name in REJECTION_RATES:
        return []
    mated, non_mated = table.classes.mated, table.classes.non_mated
    if cut > float(non_mated[-1]):
        return []
    rejected_non_mated = non_mated[: count_below(non_mated, cut)]
    first = np.searchsorted(mated, rejected_non_mated[-1], "right") if rejected_non_mated.size else 0
    needlessly_rejected = mated[first : np.searchsorted(mated, cut)]
    gain = needlessly_rejected.size
    if gain < _NOTABLE_GAIN * mated.size:
        return []
    lower = float(-needlessly_rejected[0] if table.distance else needlessly_rejected[0])
    return [
        Aside(
            f"The threshold for {rule.text} is a cautious one, as in Idiap's toolkit Bob. On the same "
            f"scores, threshold={lower!r} would meet the target too, and accept {gain} more of the "
            f"{mated.size} {KIND_NAMES[table.task][MATED]} ones."
        )
    ]


def chance_notes(tables: Mapping[str, ScoreTable], figures: Mapping[str, Figures]) -> list[str]:
    """Return the notes on groups whose scores are worse than chance.

    Reversed scores are reversed everywhere. If any group or species is the right way round, then being worse
    than chance is a result, as it can be for a species that a detector never saw.
    """
    areas = {name: own["auc"] for name, own in figures.items() if own["auc"] is not None}
    below_chance = [name for name, area in areas.items() if area < _WORSE_THAN_CHANCE]
    if not below_chance:
        return []
    everywhere = len(below_chance) == len(areas)
    if not everywhere or any(_has_a_species_above_chance(tables[name]) for name in below_chance):
        return [f"The {name} scores are worse than chance (AUC {areas[name]:.2f})." for name in below_chance]
    read_as_distances = tables[below_chance[0]].distance
    advice = "leave out --distance" if read_as_distances else "if they are distances, add --distance"
    groups = " and ".join(below_chance)
    return [f"The {groups} scores are worse than chance, as if reversed: {advice}."]


def _has_a_species_above_chance(table: ScoreTable) -> bool:
    """Return whether a detector clearly tells any one attack species from the bona fide presentations."""
    if table.task != "pad":
        return False
    return any(
        Classes(table.classes.mated, attacks, presorted=True).auc() > 1 - _WORSE_THAN_CHANCE
        for attacks in table.species_scores()
    )


def tandem_notes(table: ScoreTable) -> list[str]:
    """Return a note if the three rates of the tandem EER are far from equal."""
    point = table.cached(tandem_point)
    if point is None or min(point.rates) >= point.eer / 2:
        return []
    rejected, non_mated, attacks = map(percent, point.rates)
    return [
        f"The tandem's three error rates do not meet. At their closest, {rejected}% of mated trials are "
        f"rejected, and {non_mated}% of non-mated trials and {attacks}% of attacks are accepted. The tandem "
        "EER is the highest of these."
    ]


def data_notes(tables: Mapping[str, ScoreTable]) -> list[str]:
    """Return the tables' own notes, and notes on anything suspect in their scores. None is given twice."""
    notes: list[str] = []
    for name, table in tables.items():
        notes += table.notes
        if _has_one_mated_score(table):
            notes.append(
                f"Every mated score on {name} is the same, as when samples are compared with themselves. "
                "If they were, these rates mean nothing."
            )
        if table.people is None:
            reason = "No people are named" if table.role("probe_person") is None else "A group has one person"
            notes.append(f"{reason}, so the intervals are binomial: too narrow if errors cluster by person.")
        elif table.has_unnamed_attacks:
            notes.append(
                "The attacks name no people, so their intervals are binomial: too narrow if errors cluster "
                "by person."
            )
        if count := _attacks_on_other_subjects(table):
            notes.append(f"IAPAR on {name} includes {count} attacks on someone other than the person copied.")
        notes += _unscored_attacks(table, name)
        if count := _attacks_on_absent_subjects(table):
            notes.append(f"IAPAR on {name} includes {count} attacks on subjects who are not in {name}.")
    return list(dict.fromkeys(notes)) + _subjects_as_people(tables)


def _unscored_attacks(table: ScoreTable, group: str) -> list[str]:
    """Return a note if any attacks on a matcher have no score. They lower IAPAR, and FTA leaves them out."""
    if table.task == "pad" or table.scored.all():
        return []
    unscored = unscored_trials(table, attacks=True)
    if not unscored.errors:
        return []
    return [
        f"{unscored.errors:,} of the {unscored.trials:,} attacks of {group} have no score. IAPAR counts "
        "them as rejected, but leaves out any on a reference that failed to enrol. They are not among the "
        "failed samples."
    ]


def _attacks_on_absent_subjects(table: ScoreTable) -> int:
    """Return how many attacks claim a subject who has no other trial, as one of another group would."""
    subjects, attacks = table.role("reference_subject"), table.rows_of(ATTACK)
    if table.task == "pad" or subjects is None or not attacks.any() or attacks.all():
        return 0
    present = subjects.used(~attacks).keys() | {""}
    return int(np.count_nonzero(attacks & subjects.where(lambda name: name not in present)))


def _subjects_as_people(tables: Mapping[str, ScoreTable]) -> list[str]:
    """Return a note if the intervals take each subject for a person, because no column names the people."""
    counts = [
        f"{table.people.count:,} in {name}"
        for name, table in tables.items()
        if table.people is not None and not table.names_people
    ]
    if not counts:
        return []
    return [
        f"The intervals take each subject for a different person ({', '.join(counts)}). If a person has "
        "several subjects, such as two hands, they may be too narrow: name the people too."
    ]


def _has_one_mated_score(table: ScoreTable) -> bool:
    """Return whether all the mated scores are equal, as on the diagonal of a matrix of all pairs."""
    if table.task == "pad" or table.missing_class():
        return False
    mated = table.classes.mated
    return mated.size > 2 and bool(mated[0] == mated[-1])


def _attacks_on_other_subjects(table: ScoreTable) -> int:
    """Return how many of a matcher's attack trials have another reference than the subject that they copy.

    If all of them do, the result is 0, because some files give every attack a subject of its own.
    """
    if table.task == "pad":
        return 0
    rows = np.flatnonzero(table.kinds == ATTACK)
    if not rows.size:
        return 0
    attacks = table[rows]
    probes, references = attacks.role("probe_subject"), attacks.role("reference_subject")
    if probes is None or references is None:
        return 0
    count = int(np.count_nonzero(~same_names(probes, references)))
    return count if count < len(attacks) else 0
