"""One pipeline's scores on one protocol: what an experiment hands over to be evaluated, shown and saved."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, singledispatch
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict

from candy_bio.controls.control import Control
from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.metrics.judging.discarding import discard_figures
from candy_bio.metrics.judging.evaluation import Result, evaluate
from candy_bio.metrics.judging.identification import identification_figures
from candy_bio.metrics.plots.series import Series
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.thresholds import Criterion
from candy_bio.runs.cost import Cost
from candy_bio.runs.job import Job, Part
from candy_bio.runs.score_frames import score_frame
from candy_bio.runs.thresholds import KEPT, Thresholds

if TYPE_CHECKING:
    import pandas as pd

    from candy_bio.core.samples import Region
    from candy_bio.models.model import Model
    from candy_bio.models.proof import Trial

Tables: TypeAlias = "Mapping[str, Mapping[str, ScoreTable | pd.DataFrame]]"
"""Score tables by unit, such as "finger", and then by group, such as "dev"."""
InputFile: TypeAlias = bytes | Path | Callable[[Path], None]
"""The content of a file, a file to copy, or a function that writes to the path that it is given."""

_RAISED = (
    "The development group has too few pairs of hands to measure this FMR. More were made by combining "
    "finger scores from different pairs, and they raised the threshold."
)


class Provenance(TypedDict, total=False):
    """How a run was made, ready for JSON. It is a record for readers, and no figure depends on it."""

    command: str | None
    experiment: dict[str, Any]
    """The request."""
    parameters: dict[str, Any]
    seeds: dict[str, int]
    versions: dict[str, str]
    machine: dict[str, str | int]
    code: dict[str, str]
    weights: dict[str, str]
    """This and `code` hold the SHA-256 digest of each file."""
    fusion: str
    """The method that fused a hand's fingers."""
    pad_pipeline: str
    pad_criterion: str
    pad_threshold: float


class Views(NamedTuple):
    """The options of an experiment that change its report and no score."""

    by: Sequence[str] = ()
    rank: int | None = None
    quality: str | None = None
    figures: Sequence[str] = ()
    details: bool = False


class Candidate(NamedTuple):
    """One combination of values that a sweep tried, and its errors on the development group."""

    settings: Mapping[str, Any]
    dev_error: float
    dev_eer: float

    @property
    def errors(self) -> tuple[float, float]:
        """What a sweep makes as small as it can. The equal error rate only settles ties."""
        return self.dev_error, self.dev_eer


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One pipeline's scores on one protocol. `verify`, `pad` and `load_runs` make them.

    Printing a run gives its report.

    Attributes
    ----------
    task : {"verification", "pad"}
        Whether it is for a matcher or for an attack detector.
    protocol, pipeline : str
        Their names.
    data, data_fingerprint : str
        Which data was used, in words and as a digest.
    simulated : bool
        Whether the data was simulated.
    tables : dict
        Score tables by unit and then by group. The first unit is the main one; "hand" may follow "finger".
    criteria : tuple of str
        How thresholds are set. `results` has one result for each.
    published : {"candy", "dorsal"} or None
        Is set when the data is that paper's real dataset.
    provenance : dict
        A record of the command, the request, and the parameters, seeds and versions, ready for JSON.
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
    proof : sequence of Trial
        A few trials, which the model must score again once it is stored. They are not saved.
    inputs : dict
        The copies of protocols and code that `rerun` needs, by their names in the run's folder.
    job : Job or None
        The work that made the run. A run that was read from score files, or fused from others, has none.
    part : Part or None
        The run's seed, fold and condition, if its experiment had several.
    thresholds : Thresholds
        Those that do not follow from the scores alone, such as the one that a kept model came with.
    sweep : tuple of Candidate
        The values that a sweep tried, and their errors on the development group.
    model_history : str
        If the run evaluates an earlier run's model, what that was trained and tuned on.
    searches : dict
        By unit, a fold's probes against the references of all the folds, if identification was asked for.
    training_seeds : dict
        The seed of each step whose training is random. A verdict on such a run needs several seeds.
    loss_curves : dict
        By the name of each step that trained a network, its losses at each check.
    cost : Cost or None
        The times, template size and parameter count, if a figure of cost was asked for.
    account : Account or None
        How many of the data's files enrolled, probed or trained, and why the others were not used.
    closed_set : bool
        Whether the evaluated people were seen in training.
    controls : tuple of Control
        How well the task is done from what should not matter. Each has a `name`, an `eer`, `beats_chance`
        and a `verdict`.
    views : Views
        The breakdowns, rank and figures that were asked for. `results` and the report include them.
    """

    task: Task
    protocol: str
    pipeline: str
    data: str
    simulated: bool
    tables: Tables
    criteria: tuple[str, ...]
    data_fingerprint: str
    published: str | None = None
    provenance: Provenance = field(default_factory=lambda: Provenance())
    notes: tuple[str, ...] = ()
    regions: "Callable[[], list[tuple[str, list[Region] | str]]] | None" = None
    kept: "Model | Path | None" = None
    proof: "Sequence[Trial]" = ()
    inputs: Mapping[str, InputFile] = field(default_factory=dict)
    job: Job | None = None
    part: Part | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    sweep: tuple[Candidate, ...] = ()
    model_history: str = ""
    searches: Mapping[str, ScoreTable] = field(default_factory=dict)
    training_seeds: Mapping[str, int] = field(default_factory=dict)
    loss_curves: Mapping[str, Sequence[Mapping[str, float]]] = field(default_factory=dict)
    cost: Cost | None = None
    controls: tuple[Control, ...] = ()
    views: Views = field(default_factory=Views)
    account: Account | None = None
    closed_set: bool = False

    @property
    def name(self) -> str:
        """The protocol and the pipeline, as in "P5 ridge"."""
        return " ".join(filter(None, (self.protocol, self.pipeline)))

    @property
    def main_unit(self) -> str:
        """What one score compares, such as "finger". Any other unit is fused from this one."""
        return next(iter(self.tables))

    @cached_property
    def model(self) -> "Model":
        if self.kept is None:
            raise InputError(
                f"{self.name} has scores and no model; `verify` and `pad` make runs that keep one"
            )
        if isinstance(self.kept, Path):
            from candy_bio.models.folder import load_model  # computing rates needs none of its libraries

            return load_model(self.kept)
        thresholds: dict[str, dict[str, float]] = {unit: {} for unit in self.tables}
        for result in self.results:
            thresholds[result.unit][result.criterion] = float(result.threshold)
        return replace(self.kept, thresholds=thresholds)

    @cached_property
    def score_tables(self) -> dict[str, dict[str, ScoreTable]]:
        """`tables` as score tables, in which a detector has one row for each presentation."""
        return {
            unit: {group: self._score_table(table, group) for group, table in groups.items()}
            for unit, groups in self.tables.items()
        }

    def scores(self, group: str = "dev", unit: str | None = None) -> "pd.DataFrame":
        """A group's score table, with a row for every planned trial.

        A column of numbers, such as `probe_visit`, holds numbers. Names of people, subjects and samples
        stay text, and so does any column with a value such as "001".
        """
        unit = self._unit(unit)
        groups = self.tables[unit]
        if group not in groups:
            raise InputError(f'{self.name} has no group "{group}"; it has {", ".join(groups)}')
        table = groups[group]
        if not isinstance(table, ScoreTable):
            return table
        return score_frame(table, self.score_tables[unit].values())

    def with_scores(self, tables: Tables) -> "Run":
        """A run of other scores that were made from these, such as a selection or a fusion of them.

        It has no job, model or controls, and none of the thresholds that were set on this run's scores.
        """
        thresholds = self.thresholds.for_other_scores()
        bare = replace(self, job=None, kept=None, inputs={}, searches={}, cost=None, controls=())
        return replace(bare, tables=tables, thresholds=thresholds)

    def has_column(self, name: str, unit: str | None = None) -> bool:
        """Whether every group's score table has this column."""
        return all(table.has_column(name) for table in self.score_tables[self._unit(unit)].values())

    @cached_property
    def results(self) -> tuple[Result, ...]:
        """One result for each unit and criterion, in that order."""
        return self.results_with(self.views)

    def result(self, unit: str | None = None) -> Result:
        """A unit's result at the first criterion."""
        return next(result for result in self.results if result.unit == self._unit(unit))

    def results_with(self, views: Views) -> tuple[Result, ...]:
        """`results` with other views than the run's own."""
        return tuple(self._with_searches_and_quality(result, views) for result in self.judge(by=views.by))

    def judge(self, *, by: Sequence[str] = (), rank: int | None = None) -> tuple[Result, ...]:
        """`results`, with the rates broken down by the columns `by`, or with identification at a `rank`."""
        results = []
        for unit in self.tables:
            # Fingers have columns, such as their name, that the hand which they make up has not.
            columns = [name for name in by if unit == self.main_unit or self.has_column(name, unit)]
            results += [self.at(criterion, unit, by=columns, rank=rank) for criterion in self.criteria]
        return tuple(results)

    def at(
        self, criterion: str, unit: str | None = None, *, by: Sequence[str] = (), rank: int | None = None
    ) -> Result:
        """A unit's result at any criterion.

        The criterion usually finds its threshold in the development scores. `thresholds` has the exceptions:
        a stored run, for one, keeps the thresholds that it printed.
        """
        unit = self._unit(unit)
        if rank is not None:
            return self._with_searches_and_quality(self.at(criterion, unit, by=by), Views(rank=rank))
        groups = self.score_tables[unit]
        has_detector_scores = all(table.pad_scores is not None for table in groups.values())
        pad_threshold = self.thresholds.detector if has_detector_scores else None
        evaluate_at = partial(evaluate, groups, by=by, pad_threshold=pad_threshold)
        if criterion == KEPT and unit in self.thresholds.kept:
            result = evaluate_at(f"threshold={self.thresholds.kept[unit]!r}")
            return replace(result, criterion=KEPT, unit=unit)

        rule = Criterion.parse(criterion)
        if rule.threshold == 0 and self.thresholds.decision_point:
            criterion = self.thresholds.decision_point
        result = evaluate_at(criterion)

        chosen = result.threshold
        if unit == "hand" and self.thresholds.hand_tail:
            chosen = max(chosen, self.thresholds.hand_tail.least_threshold(rule, groups["dev"]))
        threshold = self.thresholds.printed.get(unit, {}).get(rule.text, chosen)
        if threshold != result.threshold:
            notes = (*result.notes, _RAISED) if threshold == chosen else result.notes
            figures = evaluate_at(f"threshold={threshold!r}").groups
            result = replace(result, threshold=threshold, groups=figures, notes=notes)
        return replace(result, criterion=rule.text, unit=unit)

    def series(self, unit: str | None = None, label: str | None = None) -> Series:
        """The evaluated group with its operating point, for the plots of `candy_bio.metrics`."""
        return self.series_at(self.result(unit), label)

    def series_at(self, result: Result, label: str | None = None) -> Series:
        """As `series`, at any of this run's results."""
        groups = self.score_tables[result.unit]
        held_out = result.threshold_group != result.evaluated_group
        dev = groups.get(result.threshold_group or "dev") if held_out else None
        return Series(
            label or self.name, groups[result.evaluated_group], result.threshold, result.pad_threshold, dev
        )

    def _with_searches_and_quality(self, result: Result, views: Views) -> Result:
        """The result with the figures of identification, and of errors against discard, if they are asked."""
        is_fold = self.part is not None and self.part.fold is not None
        groups = {name: dict(figures) for name, figures in result.groups.items()}
        for name, table in self.score_tables[result.unit].items():
            is_evaluated = name == result.evaluated_group
            # The other folds, which set a fold's threshold, are several galleries.
            if views.rank is not None and (is_evaluated or not is_fold):
                searched = self.searches.get(result.unit, table) if is_evaluated else table
                groups[name]["identification"] = identification_figures(
                    searched, threshold=result.cut, rank=views.rank
                )
            if views.quality:
                groups[name]["discard"] = discard_figures(table, result.threshold, views.quality)
        return replace(result, groups=groups)

    def _score_table(self, source: "ScoreTable | pd.DataFrame", group: str) -> ScoreTable:
        """One of `tables` as a score table, with the warnings that must follow its file wherever it goes."""
        table = ScoreTable.of(source, f"{self.name} ({group})").by_presentation()
        if self.closed_set:
            table = with_flag(table, "closed_set")
        if self.simulated and not table.simulated:
            table = with_flag(table, "simulated")
        return table

    def _unit(self, unit: str | None) -> str:
        """The unit that a caller named, or the main one if they named none."""
        if unit is not None and unit not in self.tables:
            raise InputError(f'{self.name} has no unit "{unit}"; it has {", ".join(self.tables)}')
        return self.main_unit if unit is None else unit

    def __getstate__(self) -> bytes:
        import cloudpickle  # the model may hold a user's lambdas and classes, which plain pickle refuses

        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str | None:
        return as_html(self)


def with_flag(table: ScoreTable, column: str) -> ScoreTable:
    """The table with a column, such as "simulated", that says "True" in every row."""
    return replace(table, columns={**table.columns, column: Labels.repeat("True", len(table))})


# A run knows nothing of reports. `candy_bio.reports` registers its own views of a run with these two.
@singledispatch
def as_text(run: Any) -> str:
    """What printing a run gives."""
    return f"<Run {run.name}>"


@singledispatch
def as_html(run: Any) -> str | None:
    """What a notebook shows for a run. With None, it shows the text."""
    return None
