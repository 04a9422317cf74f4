"""Comparing each pipeline with the first one that ran on the same trials, which is its baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.comparison import Difference, paired_difference, with_seed_spread
from candy_bio.reports.lines import Entry, Line, Spread
from candy_bio.reports.seeds import by_repeat, has_too_few_seeds, is_random


class Comparison(NamedTuple):
    """The errors of `other` minus those of `baseline`."""

    baseline: Entry
    other: Entry
    difference: Difference
    is_tested: bool = True
    """False if either method's training is random and had too few seeds."""

    @property
    def significant(self) -> bool | None:
        """Whether the difference is significant, or None if it was not tested."""
        return self.difference.significant if self.is_tested else None

    @property
    def verdict(self) -> str:
        """How `other` differs from the baseline, in two words."""
        half_total = self.difference.half_total
        if not self.is_tested:
            return "not tested"
        if half_total is None or not self.difference.significant:
            return "not significant"
        return "significantly better" if half_total < 0 else "significantly worse"

    def to_json(self) -> dict[str, Any]:
        """The comparison as results.json holds it."""
        run, result = self.other
        return {
            "protocol": run.protocol,
            "pipeline": run.pipeline,
            "baseline": self.baseline.run.pipeline,
            "unit": result.unit,
            "criterion": result.criterion,
            "group": self.other.group,
            **self.difference.to_json(),
            "significant": self.significant,
        }


def against_the_first(lines: Sequence[Line]) -> list[Comparison]:
    """Compare each line with the first one that has the same task, protocol, unit and criterion."""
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
    difference = _difference(baseline.whole, other.whole)
    is_tested = not has_too_few_seeds(baseline) and not has_too_few_seeds(other)
    if is_tested and is_random(baseline, other):
        difference = _widened_by_seeds(difference, baseline, other)
    return Comparison(baseline.whole, other.whole, difference, is_tested)


def _widened_by_seeds(difference: Difference, baseline: Line, other: Line) -> Difference:
    """The difference with intervals that also cover how much it varies from one repeat to the next."""
    repeats = []  # for each repeat, the difference in each of its folds
    for baseline_folds, other_folds in by_repeat(baseline, other):
        repeats.append([_difference(*pair) for pair in zip(baseline_folds, other_folds, strict=True)])

    widened = {}
    for name, estimate in vars(difference).items():
        if estimate is not None:
            spreads = [Spread.of([getattr(fold, name) for fold in folds]) for folds in repeats]
            widened[name] = with_seed_spread(estimate, [spread.mean for spread in spreads if spread])
    return replace(difference, **widened)


def _difference(baseline: Entry, other: Entry) -> Difference:
    """The paired difference of two entries. Entries of different groups, trials or data are refused."""
    first, second = baseline.run, other.run
    if baseline.group != other.group:
        raise InputError(
            f"{first.name} is evaluated on {baseline.group} and {second.name} on {other.group}, so they "
            "cannot be compared; give eval scores for both or for neither"
        )
    thresholds = (baseline.result.threshold, other.result.threshold)
    difference = paired_difference(baseline.table, other.table, thresholds=thresholds)

    fingerprints = {first.data_fingerprint, second.data_fingerprint} - {""}
    if first.simulated != second.simulated or len(fingerprints) > 1:
        is_named_alike = first.data == second.data
        how = "their samples' contents differ" if is_named_alike else f"{first.data} against {second.data}"
        raise InputError(
            f"{first.name} and {second.name} ran on different data ({how}), so they cannot be compared"
        )
    return difference
