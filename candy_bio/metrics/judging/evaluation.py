"""Evaluating groups of trials: choose a threshold on one group, and give every group's figures at it.

The groups are named "train", "dev" and "eval". The threshold comes from dev, or from train if there is no
dev. The *evaluated group* is the one whose figures a report puts first.
"""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from candy_bio.core.errors import InputError
from candy_bio.core.tables.formats import Document, Table, terminal
from candy_bio.core.tasks import Task
from candy_bio.metrics.judging.breakdowns import breakdown_figures, breakdown_notes
from candy_bio.metrics.judging.figures import Figures, figure_title, threshold_figures, threshold_free_figures
from candy_bio.metrics.judging.identification import identification_figures
from candy_bio.metrics.judging.notes import Aside, chance_notes, data_notes, tandem_notes, threshold_notes
from candy_bio.metrics.rates import Estimate, Rate
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.thresholds import Criterion

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_BRIEFLY = ("eer", "fmr", "fnmr", "iapar", "apcer", "bpcer")


@dataclass(frozen=True, repr=False)
class Result:
    """Every group's figures at one threshold, as `evaluate` gives them.

    Attributes
    ----------
    criterion : str
        The rule by which the threshold was chosen.
    threshold : float
        In the scores' own units: distances are accepted at or below it, other scores at or above.
    threshold_group : str or None
        The group on which the threshold was chosen, or None if the threshold was given.
    groups : mapping
        For each group, its figures by name: "fmr", "eer" and so on, in fractions.
    notes : tuple of str
        What a reader must know before trusting the figures.
    distance : bool
        Whether the scores were distances.
    pad_threshold : float or None
        The attack detector's threshold, in the units of its file, for the figures under `with_pad`.
    unit : str
        What each trial compares, such as "finger" or "hand".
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
    def evaluated_group(self) -> str:
        """The name of the group whose figures a report puts first."""
        return evaluated_group(self.groups)

    @property
    def decision_rule(self) -> str:
        """The threshold in words. It has every digit, so that reusing it gives the same counts."""
        condition = "distance <=" if self.distance else "score >="
        origin = f"{self.criterion} on {self.threshold_group}" if self.threshold_group else "as given"
        return f"accept {condition} {self.threshold!r} ({origin})"

    def __repr__(self) -> str:
        """Return the threshold and each group's main rates, as a table. `groups` holds the other figures."""
        evaluated = self.groups[self.evaluated_group]
        task: Task = "pad" if "apcer" in evaluated else "verification"
        has_several_species = len(evaluated.get("species", ())) > 1
        names = [name for name in _SHOWN_BRIEFLY if name in evaluated]
        headings = ["group", *(figure_title(name, task, has_several_species) for name in names)]
        rows = []
        for group, figures in self.groups.items():
            cells = ["n/a" if figures.get(name) is None else str(figures[name]) for name in names]
            rows.append([group, *cells])

        title = f"Result for {self.unit}" if self.unit else "Result"
        table = Table(f"{title}: {self.decision_rule}", [("", heading) for heading in headings], rows)
        notes = [f"note: {note}" for note in self.notes if not isinstance(note, Aside)]
        return terminal(Document([], [table], notes))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def to_json(self) -> dict[str, Any]:
        """Return the result as plain values, in the form that `--json` prints."""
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
    """Return figures as plain values.

    An `Estimate` becomes a number with `<name>_interval` beside it. Infinity, which JSON lacks, becomes text.
    """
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


def evaluated_group(groups: Mapping[str, Any]) -> str:
    """Return the name of the group whose figures a report puts first: eval if there is one."""
    for name in ("eval", "test", "dev"):
        if name in groups:
            return name
    return list(groups)[-1]


def evaluate(
    groups: "Mapping[str, ScoreTable | pd.DataFrame]",
    criterion: str = "eer",
    *,
    by: Sequence[str] = (),
    rank: int | None = None,
    pad_threshold: float | None = None,
) -> Result:
    """Choose a threshold on one group of trials, and return every group's figures at that threshold.

    Parameters
    ----------
    groups : mapping from a group's name to a ScoreTable or pandas.DataFrame
        The threshold is chosen on "dev", or on "train" if there is no "dev".
    criterion : str
        The rule for the threshold, such as "eer", "fmr=0.1%", "apcer=1%" or "threshold=0.5".
    by : list of str
        Columns by which to break the rates down.
    rank : int, optional
        Adds identification within this rank.
    pad_threshold : float, optional
        Adds the matcher's rates behind the detector whose scores are in the column `pad_score`. If those
        came from a file of distances, the threshold is a distance too.

    Returns
    -------
    Result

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
    evaluated = evaluated_group(tables)
    threshold_table = tables[source or evaluated]
    _require_one_kind_of_score(tables, threshold_table, needs_pad_scores=pad_threshold is not None)

    rule = Criterion.parse(criterion, threshold_table.task)
    cut = choose_cut(rule, threshold_table)
    threshold_group = source if rule.threshold is None else None

    figures = {}
    for name, table in tables.items():
        figures[name] = threshold_figures(table, cut, pad_threshold) | threshold_free_figures(table)
        if by:
            figures[name] |= breakdown_figures(table, by, cut, pad_threshold)
        if rank is not None:
            figures[name]["identification"] = identification_figures(table, threshold=cut, rank=rank)

    notes = threshold_notes(rule, cut, tables, threshold_group, evaluated) if threshold_group else []
    notes += chance_notes(tables, figures)
    notes += data_notes(tables)
    notes += tandem_notes(tables[evaluated])
    notes += breakdown_notes(tables.values(), by)
    return Result(
        criterion=rule.text,
        threshold=-cut + 0.0 if threshold_table.distance else cut,  # adding 0.0 turns -0.0 into 0.0
        threshold_group=threshold_group,
        groups=figures,
        notes=tuple(notes),
        distance=threshold_table.distance,
        pad_threshold=pad_threshold,
        inputs={name: _how_it_was_read(table) for name, table in tables.items() if table.reading},
    )


def choose_cut(rule: Criterion, table: ScoreTable) -> float:
    """Return the threshold on `table.scores` that meets the rule."""
    if rule.threshold is not None:
        return -rule.threshold if table.distance else rule.threshold
    species = table.species_scores() if rule.name == "apcer" else ()
    return rule.choose(table.classes, species)


def _require_one_kind_of_score(
    tables: Mapping[str, ScoreTable], first: ScoreTable, *, needs_pad_scores: bool
) -> None:
    """Refuse groups to which the same thresholds cannot apply."""
    for table in tables.values():
        if (table.task, table.distance) != (first.task, first.distance):
            raise InputError(
                f"{table.name} and {first.name} hold different kinds of score; give one system's files"
            )
        if needs_pad_scores and table.pad_scores is None:
            raise InputError(f"{table.name} has no pad_score column for the PAD threshold to apply to")
        if needs_pad_scores and table.pad_distance != first.pad_distance:
            raise InputError(
                f"the detector gave distances for only one of {table.name} and {first.name}; "
                "give one detector's files"
            )


def _how_it_was_read(table: ScoreTable) -> dict[str, Any]:
    """Return the table's entry for `Result.inputs`."""
    accounts = [asdict(account) for account in table.accounts]
    return {"read": table.describe(), "self_comparisons": table.self_comparisons, "accounts": accounts}
