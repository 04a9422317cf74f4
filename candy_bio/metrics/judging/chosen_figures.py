"""The figures that a user names with `--figure`, such as `eer`, `rank-1` or `fnmr@fmr=0.1%`.

A name is a key of `FIGURES`, which may be changed in three ways:

- `rank-N` gives the rank of an identification rate.
- `-with-pad` asks for the rate when an attack detector must accept as well.
- `@` and a point, such as `@fmr=0.1%`, measures the figure at that point of the evaluated group's own curve,
  and not at the run's threshold.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.core.tasks import TASKS, Task
from candy_bio.metrics.intervals import Interval
from candy_bio.metrics.judging.aligning import align
from candy_bio.metrics.judging.comparison import Gap, better_named
from candy_bio.metrics.judging.evaluation import choose_cut
from candy_bio.metrics.judging.figures import FIGURES, Decisions, ErrorRate, Figure, SearchRate, Sum
from candy_bio.metrics.judging.identification import search
from candy_bio.metrics.judging.notes import trials_needed
from candy_bio.metrics.rates import Errors, Rate
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.table.pooling import pooled_table
from candy_bio.metrics.thresholds import Criterion, highest_within, lowest_within, parse_target

_OTHER_NAMES = {"d'": "d_prime", "dprime": "d_prime", "rank": "rank_1", "t_eer": "tandem_eer"}


class Limit(NamedTuple):
    """A point of a group's own curve: the best one at which a rate is within a target."""

    text: str
    rate: ErrorRate | SearchRate
    target: Fraction

    def threshold(self, decisions: Decisions) -> float | None:
        """Return the point's threshold, or None if the rate has no trials or cannot meet the target."""
        classes = [(scores, trials) for scores, trials in self._limited_classes(decisions) if trials]
        if not classes:
            return None
        if self._limits_rejections:
            return highest_within(*classes[0], self.target)
        return max(lowest_within(scores, trials, self.target) for scores, trials in classes)

    def has_too_few_trials(self, decisions: Decisions) -> bool:
        """Return whether even no errors would leave it open that the true rate is above the target."""
        counts = [trials for _, trials in self._limited_classes(decisions) if trials]
        return bool(self.target and counts) and min(counts) < trials_needed(self.target)

    @property
    def _limits_rejections(self) -> bool:
        """Whether the rate counts wrong rejections, and so rises with the threshold."""
        if isinstance(self.rate, SearchRate):
            return self.rate.name == "fnir"
        return self.rate.kind == MATED

    def _limited_classes(self, decisions: Decisions) -> list[tuple[NDArray[np.floating], int]]:
        """Return the sorted scores and the number of trials of each class that must meet the target.

        There is one class, unless the rate is that of the worst species.
        """
        table, rate = decisions.table, self.rate
        if isinstance(rate, SearchRate):
            searches = search(table)
            if rate.name == "fnir":
                within_rank = np.where(searches.ranks <= decisions.rank, searches.mate_scores, np.nan)
                scores = within_rank[searches.mated]
            else:
                scores = searches.top_scores[~searches.mated]
            return [(np.sort(scores[~np.isnan(scores)]), scores.size)]

        is_sorted_already = rate.kind in (MATED, table.negative) and not table.missing_class()
        if is_sorted_already and not rate.worst_species:
            scores = table.classes.mated if rate.kind == MATED else table.classes.non_mated
            return [(scores, int(np.count_nonzero(decisions.errors(rate).among)))]

        species = list(decisions.species) if rate.worst_species else [None]
        rows_of_each = (decisions.errors(rate, name).among for name in species)
        return [(table.sorted_scores(rows), int(np.count_nonzero(rows))) for rows in rows_of_each]


@dataclass(frozen=True)
class ChosenFigure:
    """A figure that a user named for a table of results. Make one with `parse`."""

    name: str
    """Its key in `FIGURES`."""
    task: Task
    point: Limit | Criterion | None = None
    """The point of the evaluated group's own curve, if the figure is not at the run's threshold."""
    rank: int | None = None
    """The N of `rank-N`. FNIR has none of its own, and takes that of the decisions that it is given."""
    with_pad: bool = False
    """Whether an attack detector must accept as well."""

    @classmethod
    def parse(cls, text: str, task: Task) -> "ChosenFigure":
        """Read a name such as `eer`, `rank-1` or `iapar-with-pad`, or a point such as `tar@far=0.1%`."""
        name, has_point, point = re.sub(r"\s", "", text.lower()).partition("@")
        name = name.replace("-", "_")
        name = _OTHER_NAMES.get(name, name)

        if ranked := re.fullmatch(r"rank_?([1-9]\d{0,8})", name):
            chosen = cls("rank", task, rank=int(ranked[1]))
        elif task == "verification" and name.endswith("_with_pad"):
            chosen = cls(name.removesuffix("_with_pad"), task, with_pad=True)
        else:
            chosen = cls(name, task)

        if chosen.name not in FIGURES[task] or (has_point and not chosen.at_threshold):
            raise _unknown_figure(text, task)
        if chosen.with_pad and not isinstance(chosen.figure.definition, ErrorRate | Sum):
            raise _unknown_figure(text, task)
        return replace(chosen, point=_parse_point(point, task)) if has_point else chosen

    @property
    def figure(self) -> Figure:
        """Its entry in the table of figures."""
        return FIGURES[self.task][self.name]

    @property
    def at_threshold(self) -> bool:
        """Whether it depends on the run's threshold."""
        definition = self.figure.definition
        if callable(definition) or (isinstance(definition, ErrorRate) and definition.no_response):
            return False
        return self.point is None and self.rank is None

    @property
    def searches(self) -> bool:
        """Whether it needs every probe compared with every enrolled subject."""
        return any(isinstance(figure.definition, SearchRate) for figure in self._figure_and_limit)

    @property
    def of_worst_species(self) -> bool:
        """Whether the figure, or the limit that sets its point, is about the worst attack species."""
        return any(figure.of_worst_species for figure in self._figure_and_limit)

    @property
    def _figure_and_limit(self) -> list[Figure]:
        """The figure itself, and any rate whose limit places its threshold. Its value depends on both."""
        if isinstance(self.point, Limit):
            return [self.figure, Figure(self.point.text, self.point.rate)]
        return [self.figure]

    @property
    def is_tested(self) -> bool:
        """Whether it counts errors trial by trial, so that `gap` can compare two systems by it."""
        return self.name == "eer" or not callable(self.figure.definition)

    @property
    def has_interval(self) -> bool:
        """Whether `interval` can give its 95% interval.

        A point of the curve has none, because a rate's interval leaves out how far that point could move.
        """
        return self.point is None and (self.is_tested or self.name in ("fte", "fta"))

    @property
    def title(self) -> str:
        """Its heading in a table, such as "Rank-1" or "FNMR@FMR=0.1%"."""
        if self.rank:
            return f"{self.figure.title}-{self.rank}"
        title = f"{self.figure.title} with PAD" if self.with_pad else self.figure.title
        return f"{title}@{self.point.text.upper()}" if self.point else title

    def value(self, evaluated: Decisions) -> float | None:
        """Return the figure for a group that has the run's thresholds, or None if it is undefined."""
        decisions = self._at_own_point(evaluated)
        if decisions is None:
            return None
        value = decisions.value(self.figure)
        if not isinstance(value, Rate):
            return None if value is None else float(value)
        if value.rate is None:
            return None
        return 1 - value.rate if self.figure.higher_is_better else value.rate

    def has_too_few_trials(self, evaluated: Decisions) -> bool:
        """Return whether the group is too small to show that a rate is within the limit of this point."""
        return isinstance(self.point, Limit) and self.point.has_too_few_trials(evaluated)

    def interval(self, evaluated: Decisions) -> Interval | None:
        """Return the 95% interval of the figure's `value`, or None if it has none."""
        decisions = self._at_own_point(evaluated) if self.has_interval else None
        value = None if decisions is None else decisions.value(self.figure)
        if value is None or value.interval is None:
            return None
        low, high = value.interval
        return (1 - high, 1 - low) if self.figure.higher_is_better else (low, high)

    def counts_same_trials(self, tables: Sequence[ScoreTable]) -> bool:
        """Return whether the figure leaves out the same failures for each of these systems.

        If it does not, a system could look best by failing on the hard samples.
        """
        if all(table.scored.all() for table in tables):
            return True
        systems = [Decisions(align(tables[0], table), np.nan) for table in tables]
        for figure in self._figure_and_limit:
            first, *others = (system.failures_left_out(figure) for system in systems)
            if not all(np.array_equal(first, other) for other in others):
                return False
        return True

    def gap(self, best: Sequence[Decisions], other: Sequence[Decisions], repeats: int = 1) -> Gap:
        """Return the errors of `other` minus those of `best`, over all their folds and paired by trial.

        A failure counts as a rejection. The gap is empty if a fold lacks the figure.
        """
        if self.name == "eer":
            # The EER is the mean of the two error rates, at each system's own threshold for the EER.
            half_total = "acer_pooled" if self.task == "pad" else "hter"
            return ChosenFigure(half_total, self.task, Criterion.parse("eer")).gap(best, other, repeats)
        definition = self.figure.definition
        assert not callable(definition), "see is_tested"
        rates = [definition.first, definition.second] if isinstance(definition, Sum) else [definition]
        weight = definition.weight if isinstance(definition, Sum) else 1.0

        trials = [better_named(one.table, rival.table) for one, rival in zip(best, other, strict=True)]
        gap: Gap = []
        for rate in rates:
            of_best = self._pooled_errors(rate, best, trials, repeats)
            of_other = self._pooled_errors(rate, other, trials, repeats)
            if of_best is None or of_other is None:
                return []
            of_best, of_other = _without_shared_errors(of_best, of_other)
            gap += [(of_other.rate(), weight), (of_best.rate(), -weight)]
        return gap

    def _at_own_point(self, evaluated: Decisions) -> Decisions | None:
        """Return the group's trials as they are decided for this figure, or None if they cannot be."""
        table = evaluated.table
        if self.with_pad and (evaluated.pad_threshold is None or table.pad_scores is None):
            return None
        pad_threshold = evaluated.pad_threshold if self.with_pad else None
        decisions = replace(evaluated, pad_threshold=pad_threshold, rank=self.rank or evaluated.rank)
        if self.point is None:
            return decisions
        if isinstance(self.point, Limit):
            threshold = self.point.threshold(decisions)
        else:
            threshold = None if table.missing_class() else choose_cut(self.point, table)
        return None if threshold is None else replace(decisions, threshold=threshold)

    def _pooled_errors(
        self,
        rate: ErrorRate | SearchRate,
        folds: Sequence[Decisions],
        trials: Sequence[ScoreTable],
        repeats: int,
    ) -> Errors | None:
        """Return the errors of all the folds, among every planned trial and in the row order of `trials`."""
        over_all_trials = replace(rate, among="all") if isinstance(rate, ErrorRate) else rate
        parts = []
        for fold, table in zip(folds, trials, strict=True):
            decisions = self._at_own_point(fold)
            if decisions is None:
                return None
            species = None
            if isinstance(rate, ErrorRate) and rate.worst_species:
                species = decisions.worst_species(rate)
            if fold.table is not table:
                in_order = align(table, fold.table)
                table = replace(table, scores=in_order.scores, pad_scores=in_order.pad_scores)
            parts.append(replace(decisions, table=table).errors(over_all_trials, species))
        return Errors(
            pooled_table([part.table for part in parts], [0] * len(parts), repeats=repeats),
            np.concatenate([part.among for part in parts]),
            np.concatenate([part.wrong for part in parts]),
        )


def _without_shared_errors(first: Errors, second: Errors) -> tuple[Errors, Errors]:
    """Return two systems' errors on the same rows, less the trials that both got wrong.

    If their rates count different trials, as when their worst species differ, every error stays.
    """
    second = second._replace(table=first.table)  # so that the people of the rows are worked out once
    if not np.array_equal(first.among, second.among):
        return first, second
    shared = first.wrong & second.wrong
    return first._replace(wrong=first.wrong & ~shared), second._replace(wrong=second.wrong & ~shared)


def _parse_point(text: str, task: Task) -> Limit | Criterion:
    """Read a limit on a rate, such as `far=1%`, or else any criterion, such as `eer` or `fmr=1%:bob`."""
    text = text.replace("<=", "=").replace(",", ".")
    name, _, value = text.partition("=")
    figure = FIGURES[task].get(name.replace("-", "_"))
    if figure and not figure.higher_is_better and isinstance(figure.definition, ErrorRate | SearchRate):
        target = parse_target(name, value)
        if target is not None and ChosenFigure.parse(name, task).at_threshold:
            return Limit(text, figure.definition, target)
    return Criterion.parse(text, task)


def _unknown_figure(text: str, task: Task) -> InputError:
    """Return the error for a name that is no figure. It lists the names that are."""
    terms = TASKS[task]
    choices = ["rank-1" if name == "rank" else name.replace("_", "-") for name in FIGURES[task]]
    if task == "verification":
        choices.append("a rate behind a detector such as iapar-with-pad")
    choices.append(f"a point of the curve such as {terms.false_rejects}@{terms.false_accepts}=1%")
    return InputError(
        f"{excerpt(text)} is not a figure for {terms.title}; write one of {', '.join(choices)}, or cost"
    )
