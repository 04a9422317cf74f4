"""Choose a threshold on one group, judge every group at it, and note what a reader must know."""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.tables.formats import Document, Table, terminal
from candy_bio.core.tasks import Task
from candy_bio.metrics.judging.breakdowns import breakdown_figures, spelling_notes
from candy_bio.metrics.judging.figures import Figures, figure_title, threshold_figures, threshold_free_figures
from candy_bio.metrics.judging.identification import identification_figures
from candy_bio.metrics.judging.tandem import tandem_point
from candy_bio.metrics.rates import Estimate, Rate, percent
from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, ScoreTable
from candy_bio.metrics.table.classes import Classes, count_below
from candy_bio.metrics.table.labels import same_names
from candy_bio.metrics.thresholds import Criterion

if TYPE_CHECKING:
    import pandas as pd

_NOTABLE_SLACK = 0.02
_WORSE_THAN_CHANCE = 0.4
"""An AUC below this."""
_SHOWN_BRIEFLY = ("eer", "fmr", "fnmr", "iapar", "apcer", "bpcer")


@dataclass(frozen=True, repr=False)
class Result:
    """Every group's figures at one threshold, as `evaluate` gives them.

    Attributes
    ----------
    criterion : str
    threshold : float
        In the scores' own units: distances are accepted at or below it, other scores at or above.
    threshold_group : str or None
        Where the threshold was chosen; None if it was given.
    groups : mapping
        For each group, its figures by name: "fmr", "eer" and so on, in fractions.
    notes : tuple of str
        What a reader must know before trusting the figures.
    distance : bool
        Whether the scores were distances.
    pad_threshold : float or None
        The detector's, for the figures `with_pad`.
    unit : str
        What was judged, such as "finger" or "hand".
    inputs : mapping
        For each group, how its table was `read`, the number of `self_comparisons` left out, and the
        `accounts` of what its files held.
    """

    criterion: str
    threshold: float
    threshold_group: str | None
    groups: Mapping[str, Figures]
    notes: tuple[str, ...] = ()
    distance: bool = False
    pad_threshold: float | None = None
    unit: str = ""
    inputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def cut(self) -> float:
        """The threshold on `ScoreTable.scores`, where higher is always better."""
        return -self.threshold if self.distance else self.threshold

    @property
    def judged_group(self) -> str:
        return judged_group(self.groups)

    @property
    def decision_rule(self) -> str:
        """The threshold in words. It has every digit, so that reusing it gives the same counts."""
        origin = f"{self.criterion} on {self.threshold_group}" if self.threshold_group else "as given"
        return f"accept {'distance <=' if self.distance else 'score >='} {self.threshold!r} ({origin})"

    def __repr__(self) -> str:
        """The threshold and each group's main rates. `groups` holds the rest."""
        judged = self.groups[self.judged_group]
        task: Task = "pad" if "apcer" in judged else "verification"
        several = len(judged.get("species", ())) > 1
        names = [name for name in _SHOWN_BRIEFLY if name in judged]
        headings = ["group", *(figure_title(name, task, several) for name in names)]
        rows = [
            [group, *("n/a" if figures.get(name) is None else str(figures[name]) for name in names)]
            for group, figures in self.groups.items()
        ]
        title = f"Result for {self.unit}" if self.unit else "Result"
        table = Table(f"{title}: {self.decision_rule}", [("", heading) for heading in headings], rows)
        notes = [f"note: {note}" for note in self.notes if not isinstance(note, Aside)]
        return terminal(Document([], [table], notes))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def to_json(self) -> dict[str, Any]:
        optional = {
            "unit": self.unit or None,
            "pad_threshold": self.pad_threshold,
            "inputs": self.inputs or None,
        }
        return as_json(
            {
                "criterion": self.criterion,
                "threshold": self.threshold,
                "threshold_group": self.threshold_group,
                "distance": self.distance,
                **{key: value for key, value in optional.items() if value is not None},
                "groups": self.groups,
                "notes": list(self.notes),
            }
        )


def as_json(value: Any) -> Any:
    """An estimate becomes a number with `<name>_interval` beside it. Infinity becomes text."""
    if isinstance(value, Rate):
        return value.to_json()
    if isinstance(value, Mapping):
        entries: dict[str, Any] = {}
        for name, entry in value.items():
            entries[name] = as_json(entry)
            if isinstance(entry, Estimate):
                entries[f"{name}_interval"] = [as_json(end) for end in entry.interval]
        return entries
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else repr(float(value))
    return value


def judged_group(groups: Mapping[str, Any]) -> str:
    """The group whose figures are the headline."""
    return next((name for name in ("eval", "test", "dev") if name in groups), list(groups)[-1])


def evaluate(
    groups: "Mapping[str, ScoreTable | pd.DataFrame]",
    criterion: str = "eer",
    *,
    by: Sequence[str] = (),
    rank: int | None = None,
    pad_threshold: float | None = None,
) -> Result:
    """Judge score tables at the threshold that meets `criterion` on "dev", or failing that on "train".

    Parameters
    ----------
    groups : mapping from a group's name to a ScoreTable or pandas.DataFrame
    criterion : str
        Such as "eer", "fmr=0.1%", "apcer=1%" or "threshold=0.5".
    by : list of str
        Columns by which to break the rates down.
    rank : int, optional
        Adds identification within this rank.
    pad_threshold : float, optional
        Adds the matcher's rates behind the detector whose scores are in the column `pad_score`.

    Examples
    --------
    >>> result = evaluate({"dev": ScoreTable.from_arrays([8, 9], [1, 2])})
    >>> result.threshold, result.groups["dev"]["fmr"].errors
    (5.0, 0)
    """
    tables = {
        name: ScoreTable.of(table, f"the {name} group").by_presentation() for name, table in groups.items()
    }
    source = next((name for name in ("dev", "train") if name in tables), None)
    if source is None and (not tables or Criterion.parse(criterion).threshold is None):
        raise InputError(f'one group must be "dev" or "train", to set the threshold; found {list(tables)}')
    chosen = tables[source or judged_group(tables)]
    for table in tables.values():
        if (table.task, table.distance) != (chosen.task, chosen.distance):
            raise InputError(f"{table.name} and {chosen.name} hold different kinds of score")
        if pad_threshold is not None and table.pad_scores is None:
            raise InputError(f"{table.name} has no pad_score column for the PAD threshold to apply to")
    rule = Criterion.parse(criterion, chosen.task)
    cut = choose_cut(rule, chosen)
    figures = {
        name: threshold_figures(table, cut, pad_threshold) | threshold_free_figures(table)
        for name, table in tables.items()
    }
    for name, table in tables.items():
        if by:
            figures[name] |= breakdown_figures(table, by, cut, pad_threshold)
        if rank is not None:
            figures[name]["identification"] = identification_figures(table, threshold=cut, rank=rank)
    origin = source if rule.threshold is None else None
    notes = (
        *_threshold_notes(rule, tables, origin, judged_group(tables)),
        *_slack_notes(rule, chosen, cut),
        *_chance_notes(tables, figures),
        *_data_notes(tables),
        *_tandem_notes(tables[judged_group(tables)]),
        *spelling_notes(tables.values(), by),
    )
    threshold = -cut + 0.0 if chosen.distance else cut
    inputs = {name: _how_it_was_read(table) for name, table in tables.items() if table.reading}
    return Result(rule.text, threshold, origin, figures, notes, chosen.distance, pad_threshold, inputs=inputs)


def _how_it_was_read(table: ScoreTable) -> dict[str, Any]:
    accounts = [asdict(account) for account in table.accounts]
    return {"read": table.describe(), "self_comparisons": table.self_comparisons, "accounts": accounts}


def choose_cut(rule: Criterion, table: ScoreTable) -> float:
    """The threshold on `table.scores` that meets the rule."""
    if rule.threshold is not None:
        return -rule.threshold if table.distance else rule.threshold
    return rule.choose(table.classes, table.species_scores() if rule.name == "apcer" else ())


class Aside(str):
    """A note that casts no doubt on the figures, so that a brief report leaves it out."""


def _threshold_notes(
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


def _slack_notes(rule: Criterion, table: ScoreTable, cut: float) -> list[str]:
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


def _chance_notes(tables: Mapping[str, ScoreTable], figures: Mapping[str, Figures]) -> list[str]:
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


def _tandem_notes(table: ScoreTable) -> list[str]:
    """A note if the three rates of the tandem EER are far from equal."""
    point = table.cached(tandem_point) if table.has_detector else None
    if point is None or min(point.rates) >= point.eer / 2:
        return []
    rejected, non_mated, attacks = map(percent, point.rates)
    return [
        f"The tandem's three error rates do not meet. At their closest, {rejected}% of mated trials are "
        f"rejected, and {non_mated}% of non-mated trials and {attacks}% of attacks are accepted. The tandem "
        "EER is the highest of these."
    ]


def _data_notes(tables: Mapping[str, ScoreTable]) -> list[str]:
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
