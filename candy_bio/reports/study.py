"""Runs that are shown together: their results, and each one's difference from its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

from candy_bio.core.errors import InputError
from candy_bio.experiments.runs.folder import FORMAT_VERSION
from candy_bio.experiments.runs.run import Run
from candy_bio.metrics.judging.comparison import Difference, paired_difference
from candy_bio.metrics.judging.evaluation import Result


class Entry(NamedTuple):
    run: Run
    result: Result


class Comparison(NamedTuple):
    baseline: Entry
    other: Entry
    difference: Difference

    def to_json(self) -> dict[str, Any]:
        run, result = self.other
        names = {"protocol": run.protocol, "pipeline": run.pipeline, "baseline": self.baseline.run.pipeline}
        where = {"unit": result.unit, "criterion": result.criterion, "group": result.judged_group}
        return names | where | self.difference.to_json()


@dataclass(frozen=True, eq=False)
class Study:
    runs: Sequence[Run]
    by: Sequence[str] = ()
    rank: int | None = None

    @classmethod
    def of(cls, runs: Run | Sequence[Run], by: Sequence[str] = (), rank: int | None = None) -> "Study":
        listed = [runs] if isinstance(runs, Run) else list(runs)
        if not listed:
            raise InputError("there are no runs to report")
        return cls(listed, [by] if isinstance(by, str) else by, rank)

    @cached_property
    def entries(self) -> list[Entry]:
        plain = not self.by and self.rank is None
        return [
            Entry(run, result)
            for run in self.runs
            for result in (run.results if plain else run.judge(by=self.by, rank=self.rank))
        ]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each result against the first one of its protocol, unit and criterion."""
        baselines: dict[tuple[str, ...], Entry] = {}
        comparisons = []
        for entry in self.entries:
            run, result = entry
            baseline = baselines.setdefault((run.task, run.protocol, result.unit, result.criterion), entry)
            if baseline.run is not run:
                comparisons.append(compare(baseline, entry))
        return comparisons

    @property
    def simulated(self) -> bool:
        return any(run.simulated for run in self.runs)

    def to_json(self) -> dict[str, Any]:
        results = [
            {"protocol": run.protocol, "pipeline": run.pipeline, "simulated": run.simulated}
            | (replace(result, inputs={}) if run.protocol else result).to_json()
            for run, result in self.entries
        ]
        return {
            "format_version": FORMAT_VERSION,
            "simulated": self.simulated,
            "results": results,
            "comparisons": [comparison.to_json() for comparison in self.comparisons],
            "runs": [_describe(run) for run in self.runs],
        }


def _describe(run: Run) -> dict[str, Any]:
    kept = [field.name for field in fields(run) if field.name != "tables"]
    groups = {unit: list(tables) for unit, tables in run.tables.items()}
    return {name: getattr(run, name) for name in kept} | {
        "distance": run.result().distance,
        "units": groups,
        "provenance": dict(run.provenance),
    }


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
