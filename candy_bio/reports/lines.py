"""What one line of a report stands for: a result, or the results of several folds and repeats together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from candy_bio.metrics.judging.discarding import discard_figures
from candy_bio.metrics.judging.evaluation import Result, evaluate
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.judging.identification import identification_figures, search
from candy_bio.metrics.plots.series import Series
from candy_bio.metrics.rates import Rate
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.pooling import pooled_table
from candy_bio.runs.parts import part_of, whole_protocol
from candy_bio.runs.run import Run


class Entry(NamedTuple):
    run: Run
    result: Result

    @property
    def table(self) -> ScoreTable:
        """The judged group's scores."""
        return self.run.score_tables[self.result.unit][self.result.judged_group]

    @property
    def searched(self) -> ScoreTable:
        """The scores on which identification is judged. A fold's may be against all the folds' references."""
        return self.run.searches.get(self.result.unit, self.table)

    @property
    def figures(self) -> Figures:
        """The judged group's."""
        return self.result.groups[self.result.judged_group]

    def series(self, label: str) -> Series:
        return self.run.series_at(self.result, label)


class Spread(NamedTuple):
    """A figure over folds or repeats, in fractions. The deviation is the sample's, and None for one value."""

    mean: float
    deviation: float | None

    @classmethod
    def of(cls, figures: Sequence[Any]) -> "Spread | None":
        values = [one.rate if isinstance(one, Rate) else one for one in figures]
        if not (values := [float(value) for value in values if value is not None]):
            return None
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)


@dataclass(frozen=True, eq=False)
class Line:
    """One pipeline on one protocol under one condition, for one unit and criterion."""

    parts: Sequence[Entry]
    whole: Entry
    """The only part, or the judged trials of all, with each score measured from its own part's threshold."""

    @classmethod
    def of(cls, parts: Sequence[Entry], by: Sequence[str], rank: int | None, quality: str | None) -> "Line":
        if len(parts) == 1:
            return cls(parts, parts[0])
        run, first = parts[0]
        gates = [part.result.pad_threshold for part in parts if part.result.pad_threshold is not None]
        tables, cuts = [part.table for part in parts], [part.result.cut for part in parts]
        repeats = len({part_of(part.run).seed for part in parts})
        table = pooled_table(tables, cuts, gates, repeats)
        searches = {}
        if all(part.run.searches for part in parts):
            searches[first.unit] = pooled_table([part.searched for part in parts], cuts, repeats=repeats)
        groups = {first.judged_group: table}
        by = [column for column in by if column in parts[0].figures.get("by", ())]
        result = evaluate(groups, "threshold=0", by=by, pad_threshold=0.0 if gates else None)
        result = replace(result, criterion=first.criterion, unit=first.unit, notes=())
        if rank is not None:
            found = identification_figures(searches.get(first.unit, table), threshold=0.0, rank=rank)
            result.groups[first.judged_group]["identification"] = found
        if quality and "discard" in parts[0].figures:
            result.groups[first.judged_group]["discard"] = discard_figures(table, 0.0, quality)
        whole = run.with_scores({first.unit: groups})
        whole = replace(whole, protocol=whole_protocol(run), data_fingerprint="", searches=searches)
        return cls(parts, Entry(whole, replace(result, threshold_group=first.threshold_group)))

    @property
    def pooled(self) -> bool:
        return len(self.parts) > 1

    @property
    def labels(self) -> dict[str, str]:
        run, result = self.parts[0]
        part = part_of(run)
        return {
            "protocol": "/".join(filter(None, (part.protocol, "" if self.pooled else part.suffix))),
            "pipeline": run.pipeline,
            "condition": part.condition or "clean",
            "unit": result.unit,
            "criterion": result.criterion,
        }

    @property
    def extent(self) -> str:
        """Such as "5 folds"; empty for a single run."""
        places = [part_of(entry.run) for entry in self.parts]
        counts = {"folds": len({one.fold for one in places}), "repeats": len({one.seed for one in places})}
        return " x ".join(f"{count} {name}" for name, count in counts.items() if count > 1)

    @property
    def gallery(self) -> str:
        """How many subjects a probe searches, such as "136", or "8-9" if that differs between folds."""
        return search(self.whole.searched).gallery_text

    def series(self, label: str, *, searches: bool = False) -> Series:
        """The line for a plot. With `searches`, it has the scores on which identification is judged."""
        series = self.whole.series(label)
        if searches:
            series = replace(series, table=self.whole.searched)
        if not self.pooled:
            return series
        owner = "fold" if part_of(self.parts[0].run).fold else "repeat"
        name = (
            "its {}'s threshold minus distance"
            if self.parts[0].table.distance
            else "score minus its {}'s threshold"
        )
        return replace(series, score_name=name.format(owner))

    def spread(self, *path: str) -> Spread | None:
        """Of the figure under these keys."""
        return Spread.of([figure_at(part.figures, path) for part in self.parts])


def group_names(lines: Sequence[Line]) -> tuple[str, str]:
    """In words, the groups that are judged, and those that set the thresholds."""
    results = [line.whole.result for line in lines]
    judged = dict.fromkeys(result.judged_group for result in results)
    return " or ".join(judged), " or ".join(
        dict.fromkeys(filter(None, (one.threshold_group for one in results)))
    )


def searching_own_folds(lines: Sequence[Line]) -> list[str]:
    """The methods whose probes were compared only with the references of their own fold."""
    runs = (part.run for line in lines for part in line.parts)
    return list(dict.fromkeys(run.pipeline for run in runs if part_of(run).fold and not run.searches))


def figure_at(figures: Any, path: Sequence[str]) -> Any:
    for key in path:
        figures = figures.get(key) if figures else None
    return figures
