"""One pipeline's scores on one protocol: what an experiment hands over to be judged, shown and saved."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.metrics.judging.evaluation import Result, evaluate
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.plots.series import Series
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.thresholds import Criterion

if TYPE_CHECKING:
    import pandas as pd

    from candy_bio.models.model import Model

KEPT = "kept"
"""The criterion of a run that judges an earlier run's model: that model's own threshold."""
_RAISED = (
    "Dev has too few hands for this FMR, so their threshold is raised to where strangers made of its "
    "recombined fingers meet it."
)


class StoredGroups(dict[str, ScoreTable]):
    """One unit's tables from a run folder, with the threshold that the run printed for each criterion.

    They belong to these very scores, so tables that are made from them leave the thresholds behind.
    """

    def __init__(self, tables: Mapping[str, ScoreTable], thresholds: Mapping[str, float]) -> None:
        super().__init__(tables)
        self.thresholds = thresholds


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One pipeline's scores on one protocol. `verify`, `pad` and `load_runs` make them.

    Attributes
    ----------
    task : {"verification", "pad"}
    protocol, pipeline : str
        Their names.
    data, data_fingerprint : str
        Which data was used, in words and as a digest.
    published : {"candy", "dorsal"} or None
        Set when the data is that paper's real dataset.
    tables : dict
        Score tables by unit and then by group. The first unit is the main one; "hand" may follow "finger".
    simulated : bool
        Whether the data was simulated.
    criteria : tuple of str
        How thresholds are set. `results` has one result for each.
    provenance : dict
        The command, parameters, seeds and versions, ready for JSON.
    notes : tuple of str
        What a reader must know.
    regions : callable or None
        In a verification run that was just made, gives up to 60 samples' keys, each with its list of
        `Region` or the reason why it failed: failures first, then odd ones. It is not saved.
    model : Model
        The fitted pipeline with this run's thresholds. For a stored run whose steps are your own, call
        `load_model`.
    kept : Model, Path or None
        The model before it has thresholds, or the folder from which the run was read.
    inputs : dict or None
        What `rerun` needs beside the data, by its name in the run's folder: content, a file or a writer.
    """

    task: Task
    protocol: str
    pipeline: str
    data: str
    simulated: bool
    tables: Mapping[str, Mapping[str, Any]]
    criteria: tuple[str, ...]
    data_fingerprint: str
    published: str | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """Ready for JSON: `command`, `parameters`, `seeds`, `versions`; with a PAD, `pad_threshold`."""
    notes: tuple[str, ...] = ()
    regions: InitVar[Callable[[], list[tuple[str, Any]]] | None] = None  # no field, since fields are saved

    kept: InitVar["Model | Path | None"] = None
    inputs: InitVar[Mapping[str, bytes | Path | Callable[[Path], None]] | None] = None

    def __post_init__(self, regions: Any, kept: Any, inputs: Any) -> None:
        vars(self).update(regions=regions, kept=kept, inputs=inputs)

    @cached_property
    def model(self) -> "Model":
        from candy_bio.models.folder import load_model

        if (kept := vars(self)["kept"]) is None:
            raise InputError(
                f"{self.name} has scores and no model; `verify` and `pad` make runs that keep one"
            )
        if isinstance(kept, Path):
            return load_model(kept)
        thresholds: dict[str, dict[str, float]] = {unit: {} for unit in self.tables}
        for result in self.results:
            thresholds[result.unit][result.criterion] = float(result.threshold)
        return replace(kept, thresholds=thresholds)

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.protocol, self.pipeline)))

    @property
    def main_unit(self) -> str:
        return next(iter(self.tables))

    @cached_property
    def score_tables(self) -> dict[str, dict[str, ScoreTable]]:
        return {
            unit: {
                group: self._score_table(table, f"{self.name} ({group})") for group, table in groups.items()
            }
            for unit, groups in self.tables.items()
        }

    def _score_table(self, source: Any, name: str) -> ScoreTable:
        table = ScoreTable.of(source, name)
        if self.simulated and not table.simulated:
            return replace(table, columns={**table.columns, "simulated": Labels.repeat("True", len(table))})
        return table

    @cached_property
    def results(self) -> tuple[Result, ...]:
        """One for each unit and criterion, in that order."""
        return self.judge()

    def judge(self, *, by: Sequence[str] = (), rank: int | None = None) -> tuple[Result, ...]:
        """`results`, with the rates broken down by the columns `by`, or with identification at a `rank`."""
        results = []
        for unit, groups in self.score_tables.items():
            # Fingers have columns, such as their name, that the hand which they make up has not.
            columns = [
                name
                for name in by
                if unit == self.main_unit or all(t.has_column(name) for t in groups.values())
            ]
            results += [self.at(criterion, unit, by=columns, rank=rank) for criterion in self.criteria]
        return tuple(results)

    def at(
        self, criterion: str, unit: str | None = None, *, by: Sequence[str] = (), rank: int | None = None
    ) -> Result:
        """A unit's result at any criterion. A stored run keeps the thresholds that it printed."""
        unit, is_kept = self._unit(unit), criterion == KEPT and "model" in self.provenance
        if is_kept:
            criterion = f"threshold={float(self.provenance['model']['thresholds'][unit])!r}"
        rule = Criterion.parse(criterion)
        groups, pad_threshold = self.score_tables[unit], self.provenance.get("pad_threshold")
        guarded = pad_threshold is not None and all(t.pad_scores is not None for t in groups.values())
        gate = float(pad_threshold or 0) if guarded else None
        if rule.threshold == 0 and not is_kept:  # a probability is never below 0
            criterion = self.provenance.get("decision_point", criterion)
        result = evaluate(groups, criterion, by=by, rank=rank, pad_threshold=gate)
        chosen = max(result.threshold, self._least_threshold(unit, rule))
        printed = getattr(self.tables[unit], "thresholds", {}).get(rule.text, chosen)
        if printed == chosen != result.threshold:
            result = replace(result, notes=(*result.notes, _RAISED))
        if printed != result.threshold:
            kept = evaluate(groups, f"threshold={printed!r}", by=by, rank=rank, pad_threshold=gate)
            result = replace(result, threshold=printed, groups=kept.groups)
        return replace(result, criterion=KEPT if is_kept else rule.text, unit=unit)

    def _least_threshold(self, unit: str, rule: Criterion) -> float:
        """For fused hands, at an FMR that dev has too few strangers to measure."""
        tail = self.provenance.get("stranger_tail")
        if not tail or unit != "hand" or rule.name != "fmr" or rule.target is None:
            return -np.inf
        strangers = self.score_tables[unit]["dev"].classes.non_mated
        # The tail belongs to these very scores, and not to any that were made from them.
        if rule.target * strangers.size >= 1 or not np.isclose(strangers[-1], tail["best"]):
            return -np.inf
        share = max(float(rule.target), tail["shares"][0])
        return float(np.interp(np.log(share), np.log(tail["shares"]), tail["scores"]))

    def result(self, unit: str | None = None) -> Result:
        """A unit's result at the first criterion."""
        return next(result for result in self.results if result.unit == self._unit(unit))

    def _unit(self, unit: str | None) -> str:
        if unit is not None and unit not in self.tables:
            raise InputError(f'{self.name} has no unit "{unit}"; it has {", ".join(self.tables)}')
        return self.main_unit if unit is None else unit

    def scores(self, group: str = "dev", unit: str | None = None) -> "pd.DataFrame":
        """A group's score table, a row for every planned trial."""
        groups = self.tables[self._unit(unit)]
        if group not in groups:
            raise InputError(f'{self.name} has no group "{group}"; it has {", ".join(groups)}')
        return groups[group].to_frame() if isinstance(groups[group], ScoreTable) else groups[group]

    def series(self, unit: str | None = None, label: str | None = None) -> Series:
        """The judged group with its operating point, for the plots of `candy_bio.metrics`."""
        return self.series_at(self.result(unit), label)

    def series_at(self, result: Result, label: str | None = None) -> Series:
        """As `series`, at any of this run's results."""
        groups, held_out = self.score_tables[result.unit], result.threshold_group != result.judged_group
        dev = groups.get(result.threshold_group or "dev") if held_out else None
        return Series(
            label or self.name, groups[result.judged_group], result.threshold, result.pad_threshold, dev
        )

    def __getstate__(self) -> bytes:
        import cloudpickle  # the model may hold a user's lambdas and classes, which plain pickle refuses

        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __repr__(self) -> str:
        from candy_bio.reports.rendering import render

        return render([self])

    def _repr_html_(self) -> str:
        from candy_bio.reports.html.page import notebook_view

        return notebook_view([self])
