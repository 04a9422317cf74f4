"""Runs that are shown together: their results, and each one's difference from its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.comparison import ChosenFigure, Difference, paired_difference, with_seed_spread
from candy_bio.metrics.judging.evaluation import as_json
from candy_bio.metrics.rates import Estimate, Rate
from candy_bio.reports.lines import Entry, Line, Spread
from candy_bio.reports.seeds import by_repeat, has_too_few_seeds, is_random
from candy_bio.reports.tables.controls import controls_of
from candy_bio.runs.cost import split_figures
from candy_bio.runs.folder import FORMAT_VERSION, describe
from candy_bio.runs.parts import part_of, whole_protocol
from candy_bio.runs.run import Run, Views


class Comparison(NamedTuple):
    baseline: Entry
    other: Entry
    difference: Difference
    is_tested: bool = True
    """It is not if either method's training is random, and had too few seeds."""

    @property
    def significant(self) -> bool | None:
        """None if there is no test."""
        return self.difference.significant if self.is_tested else None

    def to_json(self) -> dict[str, Any]:
        run, result = self.other
        names = {"protocol": run.protocol, "pipeline": run.pipeline, "baseline": self.baseline.run.pipeline}
        where = {"unit": result.unit, "criterion": result.criterion, "group": result.judged_group}
        return names | where | self.difference.to_json() | {"significant": self.significant}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Runs, and the views of them that were asked for. `render` and `save_runs` take one in place of runs.

    Parameters
    ----------
    runs : list of Run
    by, rank, quality, figures, details
        As for `render`.
    """

    runs: Sequence[Run]
    by: Sequence[str] = ()
    rank: int | None = None
    quality: str | None = None
    figures: Sequence[str] = ()
    details: bool = False

    @classmethod
    def of(cls, runs: "Run | Sequence[Run] | Study", **views: Any) -> "Study":
        """A study of the runs, with the views that they were made with and any that are given here."""
        if not isinstance(runs, Study):
            runs = [runs] if isinstance(runs, Run) else list(runs)
            runs = cls(runs, *runs[0].views) if runs else cls(runs)
        if not runs.runs:
            raise InputError("there are no runs to report")
        asked = {
            name: view for name, view in views.items() if view not in (None, (), []) and view is not False
        }
        for name in ("by", "figures"):
            if isinstance(asked.get(name), str):
                asked[name] = [asked[name]]
        return replace(runs, **asked) if asked else runs

    def alone(self, run: Run) -> "Study":
        """One of the runs, with the results that have been worked out for it."""
        study = replace(self, runs=[run])
        vars(study)["entries"] = [entry for entry in self.entries if entry.run is run]
        return study

    @cached_property
    def entries(self) -> list[Entry]:
        """Every result of every run."""
        entries = []
        for run in self.runs:
            views = self.views_of(run)
            is_as_made = views[:3] == run.views[:3]  # the other views change no result
            entries += [Entry(run, one) for one in (run.results if is_as_made else run.results_with(views))]
        return entries

    def views_of(self, run: Run) -> Views:
        """The study's views, less the columns that only other runs have: fused people have no hand, say."""

        def applies(column: str) -> bool:
            # A column that no run has is kept, so that it is refused by name.
            return run.has_column(column) or not any(other.has_column(column) for other in self.runs)

        quality = self.quality if self.quality and applies(self.quality) else None
        return Views(tuple(filter(applies, self.by)), self.rank, quality, self.figures, self.details)

    @cached_property
    def lines(self) -> list[Line]:
        """The entries, with the folds and repeats of each system together."""
        parts: dict[Any, list[Entry]] = {}
        for entry in self.entries:
            run, result = entry
            system = (run.task, whole_protocol(run), run.pipeline) if part_of(run).is_one_of_many else id(run)
            parts.setdefault((system, result.unit, result.criterion), []).append(entry)
        return [Line.of(own, self.by, self.rank, self.quality) for own in parts.values()]

    @property
    def main_lines(self) -> list[Line]:
        """Each system's line for its main unit and its first criterion."""
        first: dict[int, Line] = {}
        for line in self.lines:
            first.setdefault(id(line.parts[0].run), line)
        return list(first.values())

    @property
    def identifies(self) -> bool:
        """Whether any figure of identification is asked for."""
        names, _ = split_figures(self.figures)
        figures = (ChosenFigure.parse(name, self.runs[0].task) for name in names)
        return self.rank is not None or any(figure.searches for figure in figures)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each result against the first one of its protocol, unit and criterion."""
        return _against_the_first([Line([entry], entry) for entry in self.entries])

    @cached_property
    def line_comparisons(self) -> list[Comparison]:
        """As `comparisons`, but over all folds and repeats at once."""
        pooled = _against_the_first([line for line in self.lines if line.pooled])
        single = {id(line.whole) for line in self.lines}
        return [one for one in self.comparisons if id(one.other) in single] + pooled

    @property
    def simulated(self) -> bool:
        return any(run.simulated for run in self.runs)

    @property
    def title(self) -> str:
        """The protocols and the methods."""
        protocols = [run.protocol if len(self.runs) == 1 else part_of(run).protocol for run in self.runs]
        names = dict.fromkeys(run.pipeline for run in self.runs)
        methods = ("; " if "," in "".join(names) else ", ").join(names)
        return " on ".join(filter(None, (methods, ", ".join(dict.fromkeys(filter(None, protocols))))))

    def __repr__(self) -> str:
        return f"<Study of {len(self.runs)} run{'s' * (len(self.runs) != 1)}: {self.title}>"

    def to_json(self) -> dict[str, Any]:
        results = [
            {"protocol": run.protocol, "pipeline": run.pipeline, "simulated": run.simulated}
            | ({"closed_set": True} if run.closed_set else {})
            | {
                name: value
                for name, value in part_of(run)._asdict().items()
                if name != "protocol" and value is not None
            }
            | (replace(result, inputs={}) if run.protocol else result).to_json()
            for run, result in self.entries
        ]
        versus = {id(one.other): one.to_json() for one in self.line_comparisons}
        pooled = [_pooled(line, versus.get(id(line.whole))) for line in self.lines if line.pooled]
        controls = [one.control.to_json() | {"protocol": one.protocol} for one in controls_of(self.runs)]
        return {
            "format_version": FORMAT_VERSION,
            "simulated": self.simulated,
            "results": results,
            "comparisons": [comparison.to_json() for comparison in self.comparisons],
            **({"pooled": pooled} if pooled else {}),
            **({"controls": controls} if controls else {}),
            "runs": [describe(run) for run in self.runs],
        }


def spreads(line: Line) -> dict[str, dict[str, float | None]]:
    """The mean and the deviation of each rate."""
    paths: list[tuple[str, ...]] = [
        (name,) for name, figure in line.whole.figures.items() if isinstance(figure, Rate | Estimate)
    ]
    paths += [("identification", name) for name in ("identification_rate", "fnir", "fpir")]
    found = {path[-1]: spread for path in paths if (spread := line.spread(*path))}
    return {kind: {name: getattr(one, kind) for name, one in found.items()} for kind in ("mean", "deviation")}


def _pooled(line: Line, comparison: dict[str, Any] | None) -> dict[str, Any]:
    return {
        **line.labels,
        "simulated": line.whole.run.simulated,
        "runs": len(line.parts),
        "groups": as_json(line.whole.result.groups),
        **spreads(line),
        "comparison": comparison,
    }


def _against_the_first(lines: Sequence[Line]) -> list[Comparison]:
    baselines: dict[tuple[str, ...], Line] = {}
    comparisons = []
    for line in lines:
        run, result = line.whole
        baseline = baselines.setdefault((run.task, run.protocol, result.unit, result.criterion), line)
        if baseline.whole.run is not run:
            comparisons.append(_compare_lines(baseline, line))
    return comparisons


def _compare_lines(baseline: Line, other: Line) -> Comparison:
    """The difference over all folds and repeats. Its intervals include the spread of any random training."""
    comparison = compare(baseline.whole, other.whole)
    if has_too_few_seeds(baseline) or has_too_few_seeds(other):
        return comparison._replace(is_tested=False)
    if not is_random(baseline, other):
        return comparison
    repeats = [
        [compare(*fold).difference for fold in zip(*folds, strict=True)]
        for folds in by_repeat(baseline, other)
    ]
    widened = {}
    for name, difference in vars(comparison.difference).items():
        by_seed = [Spread.of([getattr(fold, name) for fold in folds]) for folds in repeats]
        if difference is not None:
            widened[name] = with_seed_spread(difference, [spread.mean for spread in by_seed if spread])
    return comparison._replace(difference=replace(comparison.difference, **widened))


def compare(baseline: Entry, other: Entry) -> Comparison:
    first, second = baseline.run, other.run
    if (group := baseline.result.judged_group) != other.result.judged_group:
        raise InputError(
            f"{first.name} is judged on {group} and {second.name} on {other.result.judged_group}, "
            "so they cannot be compared"
        )
    tables = [run.score_tables[result.unit][group] for run, result in (baseline, other)]
    difference = paired_difference(*tables, thresholds=(baseline.result.threshold, other.result.threshold))
    fingerprints = {first.data_fingerprint, second.data_fingerprint} - {""}
    if first.simulated != second.simulated or len(fingerprints) > 1:
        described = f"{first.data} against {second.data}"
        if first.data == second.data:
            described = "their samples' contents differ"
        raise InputError(
            f"{first.name} and {second.name} ran on different data ({described}), so they cannot be compared"
        )
    return Comparison(baseline, other, difference)
