"""What a reader must know before trusting a result."""

import math
from collections.abc import Mapping

import numpy as np

from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.judging.tandem import tandem_point
from candy_bio.metrics.labels import same_names
from candy_bio.metrics.rates import percent
from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, ScoreTable
from candy_bio.metrics.table.classes import Classes, count_below
from candy_bio.metrics.thresholds import Criterion

_NOTABLE_SLACK = 0.02
_WORSE_THAN_CHANCE = 0.4
"""An AUC below this."""


class Aside(str):
    """A note that casts no doubt on the figures, so that a brief report leaves it out."""


def threshold_notes(
    rule: Criterion, tables: Mapping[str, ScoreTable], source: str | None, judged: str
) -> list[str]:
    if source is None:
        return []
    notes, table = [], tables[source]
    if judged == source:
        notes.append(
            f"The threshold was chosen on {source}, the group that is judged, so its rates are optimistic."
        )
    elif (first := table.role("probe_person")) and (second := tables[judged].role("probe_person")):
        shared = (first.used(table.kinds != ATTACK).keys() & second.used().keys()) - {""}
        if shared:
            notes.append(
                f"{len(shared)} identities are in both {source} and {judged}, so {judged} is not independent."
            )
    if rule.target:
        trials, kind = _limited_trials(rule, table)
        if trials < (needed := math.ceil(3 / rule.target)):
            notes.append(
                f"The data cannot support {rule.text}: {source} has {trials} {kind}, where even no errors "
                f"would only show a rate below {percent(1 - 0.05 ** (1 / trials))}%. It takes about {needed}."
            )
    return notes


def _limited_trials(rule: Criterion, table: ScoreTable) -> tuple[int, str]:
    """How many trials a target applies to, and what they are."""
    if rule.name == "apcer":
        return min(scores.size for scores in table.species_scores()), "attacks of its smallest species"
    if rule.name in ("fnmr", "bpcer"):
        return table.classes.mated.size, f"{KIND_NAMES[table.task][MATED]} scores"
    return table.classes.non_mated.size, "attacks" if table.task == "pad" else "non-mated scores"


def slack_notes(rule: Criterion, table: ScoreTable, cut: float) -> list[str]:
    """A target on FMR puts the threshold on a non-mated score, even if many mated ones lie just below it."""
    if rule.name not in ("fmr", "apcer", "apcer-pooled"):
        return []
    mated, non_mated = table.classes.mated, table.classes.non_mated
    rejected = non_mated[: count_below(non_mated, cut)]
    start = np.searchsorted(mated, rejected[-1], "right") if rejected.size else 0
    needless = mated[start : np.searchsorted(mated, cut)]
    if needless.size < _NOTABLE_SLACK * mated.size or cut > float(non_mated[-1]):
        return []
    lower = float(-needless[0] if table.distance else needless[0])
    return [
        Aside(
            f"{rule.text} follows Bob's rule. On the same scores, threshold={lower!r} would meet it too, "
            f"and accept {needless.size} more of the {mated.size} {KIND_NAMES[table.task][MATED]} ones."
        )
    ]


def chance_notes(tables: Mapping[str, ScoreTable], figures: Mapping[str, Figures]) -> list[str]:
    """A note for each group that is worse than chance.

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
    distance = tables[below_chance[0]].distance
    advice = "leave out --distance" if distance else "if they are distances, add --distance"
    groups = " and ".join(below_chance)
    return [f"The {groups} scores are worse than chance, as if reversed: {advice}."]


def _has_a_species_above_chance(table: ScoreTable) -> bool:
    if table.task != "pad":
        return False
    each_species = (
        Classes(table.classes.mated, attacks, presorted=True) for attacks in table.species_scores()
    )
    return any(classes.auc() > 1 - _WORSE_THAN_CHANCE for classes in each_species)


def tandem_notes(table: ScoreTable) -> list[str]:
    """A note if the three rates of the tandem EER are far from equal."""
    point = table.remembered(tandem_point) if table.has_detector else None
    if point is None or min(point.rates) >= point.eer / 2:
        return []
    rejected, non_mated, attacks = map(percent, point.rates)
    return [
        f"The tandem's three error rates do not meet. At their closest, {rejected}% of mated trials are "
        f"rejected, and {non_mated}% of non-mated trials and {attacks}% of attacks are accepted. The tandem "
        "EER is the highest of these."
    ]


def data_notes(tables: Mapping[str, ScoreTable]) -> list[str]:
    notes: list[str] = []
    for name, table in tables.items():
        notes += table.notes
        if _compared_with_themselves(table):
            notes.append(
                f"Every mated score on {name} is the same, as when samples are compared with themselves. "
                "If they were, these rates mean nothing."
            )
        if table.people is None:
            notes.append(
                "No people are named, so the intervals are binomial: too narrow if errors cluster by person."
            )
        if table.task == "verification" and (stray := _attacks_off_target(table)):
            notes.append(f"IAPAR on {name} includes {stray} attacks on someone other than the person copied.")
    return list(dict.fromkeys(notes))


def _compared_with_themselves(table: ScoreTable) -> bool:
    """As on the diagonal of a matrix of every sample against every sample."""
    if table.task == "pad" or table.missing_class():
        return False
    mated = table.classes.mated
    return mated.size > 2 and bool(mated[0] == mated[-1])


def _attacks_off_target(table: ScoreTable) -> int:
    """Only where others are on target: some files give every attack a subject of its own."""
    if not (rows := np.flatnonzero(table.kinds == ATTACK)).size:
        return 0
    attacks = table[rows]
    probes, references = attacks.role("probe_subject"), attacks.role("reference_subject")
    if probes is None or references is None:
        return 0
    stray = int(np.count_nonzero(~same_names(probes, references)))
    return stray if stray < len(attacks) else 0
