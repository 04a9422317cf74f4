"""The units of which a report is made: entries and lines.

An *entry* is one result of one run. A *line* is what one row of a table stands for: a single entry, or the
entries of all the folds and repeats of one pipeline, pooled. The *labels* of a line are its protocol,
pipeline, condition, unit and criterion. A table shows only the labels that differ between its rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from candy_bio.core.tasks import Task
from candy_bio.metrics.judging.discarding import discard_figures
from candy_bio.metrics.judging.evaluation import Result, evaluate
from candy_bio.metrics.judging.failures import unscored_trials
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.judging.identification import identification_figures, search
from candy_bio.metrics.plots.series import Series
from candy_bio.metrics.rates import Rate
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.pooling import pooled_table
from candy_bio.runs.parts import part_of, whole_protocol
from candy_bio.runs.run import Run

CLEAN = "clean"
"""The condition of probes that were not degraded."""


class Entry(NamedTuple):
    """One result of a run, for one unit and one criterion."""

    run: Run
    result: Result

    @property
    def group(self) -> str:
        """The name of the evaluated group, whose figures are the headline. It is usually "eval"."""
        return self.result.evaluated_group

    @property
    def table(self) -> ScoreTable:
        """The evaluated group's scores."""
        return self.run.score_tables[self.result.unit][self.group]

    @property
    def search_table(self) -> ScoreTable:
        """The scores for identification. A fold's probes may have searched the references of all folds."""
        return self.run.searches.get(self.result.unit, self.table)

    @property
    def figures(self) -> Figures:
        """The evaluated group's figures."""
        return self.result.groups[self.group]

    @property
    def labels(self) -> dict[str, str]:
        """The names that tell this entry from others. The protocol's name includes any fold or repeat."""
        return {
            "protocol": self.run.protocol,
            "pipeline": self.run.pipeline,
            "unit": self.result.unit,
            "criterion": self.result.criterion,
        }

    @property
    def failures(self) -> Rate:
        """The share of the evaluated group's samples that could not be enrolled, acquired or classified."""
        if self.table.says("symmetric"):
            keys = ["fta"]  # every sample is both a reference and a probe, and must count once
        elif self.run.task == "pad":
            keys = ["apnrr", "bpnrr"]
        else:
            keys = ["fte", "fta"]
        rates = [self.figures[key] for key in keys]
        return Rate(sum(rate.errors for rate in rates), sum(rate.trials for rate in rates))

    def series(self, label: str) -> Series:
        """The evaluated group's scores and threshold, for a plot."""
        return self.run.series_at(self.result, label)


class Spread(NamedTuple):
    """The mean and the sample standard deviation of a figure over folds or repeats, in fractions."""

    mean: float
    deviation: float | None
    """None if there is only one value."""

    @classmethod
    def of(cls, figures: Sequence[Any]) -> "Spread | None":
        """The spread of the figures that are defined, or None if none is."""
        numbers = [one.rate if isinstance(one, Rate) else one for one in figures]
        defined = [float(number) for number in numbers if number is not None]
        if not defined:
            return None
        deviation = float(np.std(defined, ddof=1)) if len(defined) > 1 else None
        return cls(float(np.mean(defined)), deviation)


@dataclass(frozen=True, eq=False)
class Line:
    """One pipeline on one protocol under one condition, for one unit and one criterion."""

    parts: Sequence[Entry]
    """An entry for each fold and repeat."""
    whole: Entry
    """The only part, or all the parts pooled."""

    @classmethod
    def of(cls, parts: Sequence[Entry], by: Sequence[str], rank: int | None, quality: str | None) -> "Line":
        """The line of these entries. Several are pooled, with the breakdowns that are asked for."""
        whole = parts[0] if len(parts) == 1 else _pool(parts, by, rank, quality)
        return cls(parts, whole)

    @property
    def task(self) -> Task:
        return self.whole.run.task

    @property
    def figures(self) -> Figures:
        """The evaluated group's figures, over all folds and repeats."""
        return self.whole.figures

    @property
    def pooled(self) -> bool:
        """Whether the line stands for several folds or repeats."""
        return len(self.parts) > 1

    @property
    def labels(self) -> dict[str, str]:
        """The names that tell this line from others."""
        run, result = self.parts[0]
        part = part_of(run)
        protocol = [part.protocol] if self.pooled else [part.protocol, part.suffix]
        return {
            "protocol": "/".join(filter(None, protocol)),
            "pipeline": run.pipeline,
            "condition": part.condition or CLEAN,
            "unit": result.unit,
            "criterion": result.criterion,
        }

    def cells(self, labels: Sequence[str]) -> list[str]:
        """The line's value for each of these labels."""
        return [self.labels[name] for name in labels]

    @property
    def extent(self) -> str:
        """What was pooled, such as "3 repeats of 5 folds". It is empty for a single run."""
        places = [part_of(entry.run) for entry in self.parts]
        counts = {"repeats": len({one.seed for one in places}), "folds": len({one.fold for one in places})}
        return " of ".join(f"{count} {name}" for name, count in counts.items() if count > 1)

    @property
    def gallery(self) -> str:
        """How many subjects a probe searches, such as "136", or "8-9" if that differs between folds."""
        return search(self.whole.search_table).gallery_text

    def series(self, label: str, *, searches: bool = False) -> Series:
        """The line for a plot. With `searches`, it has the scores for identification."""
        series = self.whole.series(label)
        if searches:
            series = replace(series, table=self.whole.search_table)
        if not self.pooled:
            return series
        first = self.parts[0]
        threshold = "its fold's threshold" if part_of(first.run).fold else "its repeat's threshold"
        name = f"{threshold} minus distance" if first.table.distance else f"score minus {threshold}"
        return replace(series, score_name=name)

    def spread(self, *path: str) -> Spread | None:
        """The spread over the line's folds and repeats of the figure that these keys lead to."""
        return Spread.of([figure_at(part.figures, path) for part in self.parts])


def _pool(parts: Sequence[Entry], by: Sequence[str], rank: int | None, quality: str | None) -> Entry:
    """One entry with the evaluated trials of all the folds and repeats.

    Each part has a threshold of its own. So each score is measured from its part's threshold, and the pooled
    threshold is 0.
    """
    first = parts[0]
    unit, group = first.result.unit, first.group
    cuts = [part.result.cut for part in parts]
    pad_cuts = [
        part.table.pad_cut(part.result.pad_threshold)
        for part in parts
        if part.result.pad_threshold is not None
    ]
    repeats = len({part_of(part.run).seed for part in parts})

    table = pooled_table([part.table for part in parts], cuts, pad_cuts, repeats)
    searches = {}
    if all(part.run.searches for part in parts):
        searches[unit] = pooled_table([part.search_table for part in parts], cuts, repeats=repeats)

    columns = [column for column in by if column in first.figures.get("by", ())]
    result = evaluate({group: table}, "threshold=0", by=columns, pad_threshold=0.0 if pad_cuts else None)
    figures = result.groups[group]
    if rank is not None:
        figures["identification"] = identification_figures(
            searches.get(unit, table), threshold=0.0, rank=rank
        )
    if quality and "discard" in first.figures:
        figures["discard"] = discard_figures(table, 0.0, quality)
    result = replace(
        result,
        criterion=first.result.criterion,
        threshold_group=first.result.threshold_group,
        unit=unit,
        notes=(),
    )

    run = first.run.with_scores({unit: {group: table}})
    run = replace(run, protocol=whole_protocol(first.run), data_fingerprint="", searches=searches)
    return Entry(run, result)


def varying(labels: Sequence[Mapping[str, str]], always: Sequence[str] = ()) -> list[str]:
    """The names of the labels whose values differ between the rows, and those in `always`."""
    return [name for name in labels[0] if name in always or len({row[name] for row in labels}) > 1]


def varying_labels(lines: Sequence[Line]) -> list[str]:
    """The names of the labels that tell these lines apart."""
    return varying([line.labels for line in lines])


def distinct(names: Iterable[str | None]) -> list[str]:
    """The names that are not empty, each once, in their first order."""
    return list(dict.fromkeys(name for name in names if name))


def in_words(names: Iterable[str], conjunction: str = "and") -> str:
    """The names as a sentence lists them: "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def evaluated_groups(lines: Sequence[Line]) -> str:
    """The groups whose figures the lines show, such as "eval" or "eval or dev"."""
    return " or ".join(distinct(line.whole.group for line in lines))


def threshold_groups(lines: Sequence[Line]) -> str:
    """The groups on which the lines' thresholds were set. It is empty if the thresholds were given."""
    return " or ".join(distinct(line.whole.result.threshold_group for line in lines))


def has_degraded_probes(lines: Sequence[Line]) -> bool:
    """Whether any line is of a condition such as blur."""
    return any(line.labels["condition"] != CLEAN for line in lines)


def has_failures(lines: Sequence[Line], *, attacks: bool = False) -> bool:
    """Whether any evaluated trial has no score. With `attacks`, whether any attack on a matcher has none."""
    incomplete = [line.whole.table for line in lines if not line.whole.table.scored.all()]
    return any(unscored_trials(table, attacks=attacks).errors for table in incomplete)


def searching_own_folds(lines: Sequence[Line]) -> list[str]:
    """The methods whose probes were compared only with the references of their own fold."""
    runs = [part.run for line in lines for part in line.parts]
    return distinct(run.pipeline for run in runs if part_of(run).fold and not run.searches)


def figure_at(figures: Any, path: Sequence[str]) -> Any:
    """The figure that these keys lead to, such as ("with_pad", "iapar"), or None if there is none."""
    for key in path:
        figures = figures.get(key) if figures else None
    return figures
