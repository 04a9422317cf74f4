"""A study: the runs that are reported together, and the views of them that were asked for.

A *view* is an option that changes a report and no score, such as --by or --rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.metrics.judging.chosen_figures import ChosenFigure
from candy_bio.metrics.judging.evaluation import as_json
from candy_bio.metrics.rates import Estimate, Rate
from candy_bio.reports.comparisons import Comparison, against_the_first
from candy_bio.reports.lines import Entry, Line, distinct
from candy_bio.reports.tables.controls import controls_of
from candy_bio.runs.cost import split_figures
from candy_bio.runs.folder import FORMAT_VERSION, describe
from candy_bio.runs.parts import part_of, pool_of
from candy_bio.runs.run import Run, Views


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Runs that are reported together. `render` and `save_runs` take a study in place of runs.

    Parameters
    ----------
    runs : list of Run
        The first pipeline on each protocol is the baseline of the others.
    by : list of str
        Columns of the score tables by which to break the rates down.
    rank : int, optional
        Adds the rates of identification within this rank.
    quality : str, optional
        Adds how the errors fall when the samples that are worst in this column are discarded.
    figures : list of str
        Gives the table of methods by protocols with these figures, such as "eer" or "fnmr@fmr=0.1%".
    details : bool
        Adds every other table and note.
    intervals : bool
        Gives the table of methods by protocols with 95% intervals. Folds and repeats are then pooled, and
        not averaged.
    """

    runs: Sequence[Run]
    by: Sequence[str] = ()
    rank: int | None = None
    quality: str | None = None
    figures: Sequence[str] = ()
    details: bool = False
    intervals: bool = False

    @classmethod
    def of(cls, runs: "Run | Sequence[Run] | Study", **views: Any) -> "Study":
        """A study of the runs, with the views that they were made with and any that are given here."""
        if isinstance(runs, Study):
            study = runs
        else:
            listed = [runs] if isinstance(runs, Run) else list(runs)
            study = cls(listed, *listed[0].views) if listed else cls(listed)
        if not study.runs:
            raise InputError("there are no runs to report")
        if views.get("rank") is not None and study.tasks == ["pad"]:
            raise InputError("a detector identifies nobody; leave the rank out")

        given: dict[str, Any] = {}
        for name, view in views.items():
            if view is False or view in (None, (), []):
                continue
            is_one_name = name in ("by", "figures") and isinstance(view, str)
            given[name] = [view] if is_one_name else view
        return replace(study, **given) if given else study

    def alone(self, run: Run) -> "Study":
        """A study of one of the runs, which reuses the results that have been worked out for it."""
        study = replace(self, runs=[run])
        vars(study)["entries"] = [entry for entry in self.entries if entry.run is run]
        return study

    @cached_property
    def entries(self) -> list[Entry]:
        """Every result of every run."""
        entries = []
        for run in self.runs:
            asked, own = self.views_of(run), run.views
            has_results = (asked.by, asked.rank, asked.quality) == (own.by, own.rank, own.quality)
            results = run.results if has_results else run.results_with(asked)
            entries += [Entry(run, result) for result in results]
        return entries

    def views_of(self, run: Run) -> Views:
        """The study's views, without the columns that only other runs have.

        A run of whole people has no column "hand", say, although the runs that it was fused from do.
        """

        def applies(column: str) -> bool:
            # A column that no run has is kept, so that it is refused by name.
            return run.has_column(column) or not any(other.has_column(column) for other in self.runs)

        quality = self.quality if self.quality and applies(self.quality) else None
        return Views(tuple(filter(applies, self.by)), self.rank, quality, self.figures, self.details)

    @cached_property
    def lines(self) -> list[Line]:
        """The entries, with the folds and repeats of each pipeline pooled."""
        parts: dict[Any, list[Entry]] = {}
        for entry in self.entries:
            run, result = entry
            system = pool_of(run) if part_of(run).is_one_of_many else id(run)
            parts.setdefault((system, result.unit, result.criterion), []).append(entry)
        return [Line.of(own, self.by, self.rank, self.quality) for own in parts.values()]

    @property
    def main_lines(self) -> list[Line]:
        """For each pipeline, protocol and condition, the line of its main unit and its first criterion."""
        first_lines: dict[int, Line] = {}
        for line in self.lines:
            first_lines.setdefault(id(line.parts[0].run), line)
        return list(first_lines.values())

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each entry against its baseline, fold by fold and repeat by repeat."""
        return against_the_first([Line([entry], entry) for entry in self.entries])

    @cached_property
    def line_comparisons(self) -> list[Comparison]:
        """Each line against its baseline, over all folds and repeats at once."""
        wholes = {id(line.whole) for line in self.lines}
        of_single_runs = [one for one in self.comparisons if id(one.other) in wholes]
        return of_single_runs + against_the_first([line for line in self.lines if line.pooled])

    @property
    def tasks(self) -> list[Task]:
        """Verification, attack detection or both, in the order of the runs."""
        return list(dict.fromkeys(run.task for run in self.runs))

    @property
    def identifies(self) -> bool:
        """Whether any figure of identification is asked for."""
        names, _ = split_figures(self.figures)
        figures = [ChosenFigure.parse(name, self.runs[0].task) for name in names]
        return self.rank is not None or any(figure.searches for figure in figures)

    @property
    def simulated(self) -> bool:
        """Whether any run is on simulated data."""
        return any(run.simulated for run in self.runs)

    @property
    def protocol_names(self) -> list[str]:
        """The protocols. A single run's name includes its fold, repeat and condition."""
        if len(self.runs) == 1:
            return distinct([self.runs[0].protocol])
        return distinct(part_of(run).protocol for run in self.runs)

    @property
    def title(self) -> str:
        """The pipelines and the protocols, such as "mc, wld on P5"."""
        pipelines = distinct(run.pipeline for run in self.runs)
        separator = "; " if "," in "".join(pipelines) else ", "
        return " on ".join(filter(None, (separator.join(pipelines), ", ".join(self.protocol_names))))

    def __repr__(self) -> str:
        runs = "1 run" if len(self.runs) == 1 else f"{len(self.runs)} runs"
        return f"<Study of {runs}: {self.title}>"

    def to_json(self) -> dict[str, Any]:
        """The study as results.json holds it."""
        content: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "simulated": self.simulated,
            "results": [_entry_json(entry) for entry in self.entries],
            "comparisons": [comparison.to_json() for comparison in self.comparisons],
        }
        comparisons = {id(one.other): one.to_json() for one in self.line_comparisons}
        if pooled := [line for line in self.lines if line.pooled]:
            content["pooled"] = [_pooled_json(line, comparisons.get(id(line.whole))) for line in pooled]
        if controls := controls_of(self.runs):
            content["controls"] = [one.control.to_json() | {"protocol": one.protocol} for one in controls]
        content["runs"] = [describe(run) for run in self.runs]
        return content


def _entry_json(entry: Entry) -> dict[str, Any]:
    """One item of "results" in results.json."""
    run, result = entry
    content: dict[str, Any] = {"protocol": run.protocol, "pipeline": run.pipeline, "simulated": run.simulated}
    if run.closed_set:
        content["closed_set"] = True
    for name in ("seed", "fold", "condition"):
        if (value := getattr(part_of(run), name)) is not None:
            content[name] = value
    if run.protocol:  # how a run folder's own score files were read is of no interest
        result = replace(result, inputs={})
    return content | result.to_json()


def _pooled_json(line: Line, comparison: dict[str, Any] | None) -> dict[str, Any]:
    """One item of "pooled" in results.json."""
    return {
        **line.labels,
        "simulated": line.whole.run.simulated,
        "runs": len(line.parts),
        "groups": as_json(line.whole.result.groups),
        **spreads(line),
        "comparison": comparison,
    }


def spreads(line: Line) -> dict[str, dict[str, float | None]]:
    """Under "mean" and "deviation", those of each rate over the line's folds and repeats."""
    paths: list[tuple[str, ...]] = []
    paths += [(name,) for name, figure in line.figures.items() if isinstance(figure, Rate | Estimate)]
    paths += [("identification", name) for name in ("identification_rate", "fnir", "fpir")]
    by_name = {path[-1]: spread for path in paths if (spread := line.spread(*path))}
    return {
        "mean": {name: spread.mean for name, spread in by_name.items()},
        "deviation": {name: spread.deviation for name, spread in by_name.items()},
    }
