"""A paper's table of results: methods down the side, protocols across the top, and the best marked.

A line's *place* in the table has three coordinates:

- Its *method* is the pipeline, and names the row.
- Its *case* is the condition of the probes, or the species that was left out of training. Each case is a
  block of rows, within which the methods are ranked.
- Its *heading* is the protocol, with the unit or level if needed. Each heading has a column for each figure.

A cell gives the mean and the standard deviation over any folds and repeats. If intervals are asked for, it
gives the figure of their pooled trials instead, and the methods are ranked and tested by that.

`captions.py` writes the caption.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from candy_bio.core.names import WITHOUT
from candy_bio.core.tables.formats import WORSE, Best, Table
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.intervals import Interval
from candy_bio.metrics.judging.chosen_figures import ChosenFigure
from candy_bio.metrics.judging.comparison import Gap, above_zero, gap_value
from candy_bio.metrics.judging.failures import unscored_trials
from candy_bio.metrics.judging.figures import Decisions
from candy_bio.metrics.rates import bracketed
from candy_bio.reports.lines import Entry, Line, Spread, has_failures, varying_labels
from candy_bio.reports.seeds import by_repeat, has_too_few_seeds, is_random
from candy_bio.reports.tables.captions import Marks, methods_caption
from candy_bio.reports.tables.cells import in_brief, only_level, spread_text
from candy_bio.reports.tables.costs import cost_text
from candy_bio.runs.cost import CostFigure, split_figures


class _Row(NamedTuple):
    method: str
    case: str


class _Column(NamedTuple):
    heading: str
    figure: ChosenFigure
    criterion: str
    """It is empty for a figure that does not depend on the threshold."""


class _Place(NamedTuple):
    """Where a line stands in the table."""

    line: Line
    row: _Row
    heading: str
    species: str
    """The species that was left out of training, if any. The row's case starts with it."""


@dataclass
class _Cell:
    spread: Spread
    line: Line | None = None
    """None for the mean or the worst over the species that were left out."""
    interval: Interval | None = None
    is_best: bool = False
    is_worse: bool = False
    """Whether it is significantly worse than the best."""


_Cells = dict[tuple[_Row, _Column], _Cell]


class _Counting(NamedTuple):
    """How the figures are counted."""

    rank: int | None
    intervals: bool

    def pools(self, figure: ChosenFigure) -> bool:
        """Whether the figure is of the pooled trials, and not a mean over the folds and repeats."""
        return self.intervals and figure.has_interval

    def decisions(self, line: Line, figure: ChosenFigure) -> list[Decisions]:
        """The decisions on the trials that the figure is about: pooled, or else of each fold and repeat."""
        decisions = []
        for part in [line.whole] if self.pools(figure) else line.parts:
            table = part.search_table if figure.searches else part.table
            decisions.append(Decisions(table, part.result.cut, part.result.pad_threshold, self.rank or 1))
        return decisions


def methods_table(
    lines: Sequence[Line], chosen: Sequence[str] = (), rank: int | None = None, *, intervals: bool = False
) -> Table:
    """The table of results for the lines of one task. `chosen` names its figures, as --figure does."""
    counting = _Counting(rank, intervals)
    figures, costs = _figures(lines, chosen, rank)
    places = _places(lines)
    cells = _cells(places, figures, counting)
    incomparable = _columns_of_different_trials(cells)
    if incomparable and not chosen:
        figures.append(ChosenFigure.parse(TASKS[lines[0].task].half_total_with_failures, lines[0].task))
        cells |= _cells(places, figures[-1:], counting)
    comparable = {place: cell for place, cell in cells.items() if place[1] not in incomparable}
    for figure in figures:
        _mark_best_and_worse(comparable, figure, counting)
    rows = _rows(places, cells)
    columns = _columns(places, cells, figures, keep_empty=bool(chosen))

    # The table is built a column at a time: its two headings, and its text in each row.
    has_cases = any(row.case for row in rows)
    built = [(("", "method"), [row.method for row in rows])]
    if has_cases:
        name = "left out" if any(place.species for place in places) else "condition"
        built.insert(0, (("", name), [row.case for row in rows]))
    has_several_criteria = len({column.criterion for column in columns} - {""}) > 1
    for heading in dict.fromkeys(place.heading for place in places):
        for column in (column for column in columns if column.heading == heading):
            title = column.figure.title
            if has_several_criteria and column.criterion:
                title += f" ({column.criterion})"
            built.append(((heading, title), [_text(cells.get((row, column)), column.figure) for row in rows]))
        line_in = {place.row: place.line for place in places if place.heading == heading}
        for title, text_of in _unranked_columns(list(line_in.values()), figures, costs).items():
            built.append(
                ((heading, title), [text_of(line_in[row]) if row in line_in else "-" for row in rows])
            )

    shown = [(column.figure, column.criterion) for column in columns]
    marks = Marks(
        has_best=any(cell.is_best for cell in cells.values()),
        has_worse=any(cell.is_worse for cell in cells.values()),
        unranked=[column.figure for column in columns if column in incomparable],
    )
    return Table(
        methods_caption(lines, shown, costs, marks, intervals=intervals),
        [headings for headings, _ in built],
        [list(row) for row in zip(*(texts for _, texts in built), strict=True)],
        labels=2 if has_cases else 1,
        rules=_block_starts(rows),
    )


def _figures(
    lines: Sequence[Line], chosen: Sequence[str], rank: int | None
) -> tuple[list[ChosenFigure], list[CostFigure]]:
    """The figures that are ranked, and the figures of cost."""
    task = lines[0].task
    names, costs = split_figures(chosen or _usual_figures(lines))
    figures = [ChosenFigure.parse(name, task) for name in names]
    if rank and not any(figure.searches for figure in figures):  # otherwise --rank would show nothing
        figures.append(ChosenFigure.parse(f"rank-{rank}", task))
    return list(dict.fromkeys(figures)), costs


def _usual_figures(lines: Sequence[Line]) -> list[str]:
    """The names of the figures that the table shows if none were chosen."""
    terms = TASKS[lines[0].task]
    names = ["eer", terms.false_accepts, terms.false_rejects]
    computed = {name for line in lines for name in line.figures}
    if lines[0].task == "pad":
        names.append("acer")
    if "iapar" in computed:
        names.append("iapar")
    if "with_pad" in computed:
        names += ["iapar-with-pad", "frr-with-pad"] if "iapar" in computed else ["frr-with-pad"]
    if "tandem_eer" in computed:
        names.append("tandem-eer")
    return names


def _places(lines: Sequence[Line]) -> list[_Place]:
    """Where each line stands."""
    has_conditions = "condition" in varying_labels(lines)
    places = []
    for line in lines:
        labels = line.labels
        protocol, _, species = labels["protocol"].partition(f"/{WITHOUT}")
        case = [species, labels["condition"] if has_conditions else ""]

        same_protocol = [one for one in lines if one.labels["protocol"] == labels["protocol"]]
        heading = [protocol]
        if not species:
            heading.append(only_level(one.figures for one in same_protocol))
        if len({one.labels["unit"] for one in same_protocol}) > 1:
            heading.append(labels["unit"])
        if len({one.extent for one in same_protocol}) > 1:
            heading.append(line.extent)

        row = _Row(labels["pipeline"], ", ".join(filter(None, case)))
        places.append(_Place(line, row, ", ".join(filter(None, heading)), species))
    return places


def _cells(places: Sequence[_Place], figures: Sequence[ChosenFigure], counting: _Counting) -> _Cells:
    """Every figure of every line, and then the mean and the worst over the species that were left out."""
    cells: _Cells = {}
    over_species: dict[tuple[_Row, _Column], list[float]] = {}
    for line, row, heading, species in places:
        for figure in figures:
            column = _Column(heading, figure, line.labels["criterion"] if figure.at_threshold else "")
            if (row, column) in cells:  # a figure that needs no threshold is the same at every criterion
                continue
            decisions = counting.decisions(line, figure)
            spread = Spread.of([figure.value(one) for one in decisions])
            if spread is None:
                continue
            interval = figure.interval(decisions[0]) if counting.pools(figure) else None
            cells[row, column] = _Cell(spread, line, interval)
            if species:
                any_species = _Row(row.method, row.case.removeprefix(species))
                over_species.setdefault((any_species, column), []).append(spread.mean)

    for ((method, condition), column), values in over_species.items():
        if len(values) > 1:
            mean = sum(values) / len(values)
            worst = min(values) if column.figure.figure.higher_is_better else max(values)
            cells[_Row(method, f"mean{condition}"), column] = _Cell(Spread(mean, None))
            cells[_Row(method, f"worst{condition}"), column] = _Cell(Spread(worst, None))
    return cells


def _rivals(cells: _Cells) -> dict[tuple[str, _Column], list[_Cell]]:
    """The cells that are ranked against each other, which are those of one case and one column."""
    rivals: dict[tuple[str, _Column], list[_Cell]] = {}
    for (row, column), cell in cells.items():
        rivals.setdefault((row.case, column), []).append(cell)
    return rivals


def _columns_of_different_trials(cells: _Cells) -> set[_Column]:
    """The columns that cannot be ranked, because their figure leaves out other failures for each method."""
    columns = set()
    for (_, column), rivals in _rivals(cells).items():
        tables = [cell.line.whole.table for cell in rivals if cell.line]
        if len(tables) > 1 and not column.figure.counts_same_trials(tables):
            columns.add(column)
    return columns


def _mark_best_and_worse(cells: _Cells, figure: ChosenFigure, counting: _Counting) -> None:
    """Mark the best method in each case and column of a figure, and those that are significantly worse."""
    choose_best = max if figure.figure.higher_is_better else min
    tested_cells, gaps, gaps_by_seed = [], [], []
    pair_count = 0  # Holm's correction covers every pair, since any of them might have been the one tested
    for (_, column), rivals in _rivals(cells).items():
        if column.figure != figure or len(rivals) < 2:
            continue
        if figure.searches and len({cell.line.gallery for cell in rivals if cell.line}) > 1:
            continue  # a smaller gallery is easier to search
        best = choose_best(rivals, key=lambda cell: cell.spread.mean)
        if best.line:
            pair_count += math.comb(len(rivals), 2)
        for cell in rivals:
            cell.is_best = _printed_mean(cell, figure) == _printed_mean(best, figure)
            if cell.is_best or not (figure.is_tested and cell.line and best.line):
                continue
            if gap := _gap(best.line, cell.line, figure, counting):
                tested_cells.append(cell)
                gaps.append(gap)
                gaps_by_seed.append(_gaps_by_seed(best.line, cell.line, figure, counting))

    for cell, is_worse in zip(tested_cells, above_zero(gaps, pair_count, gaps_by_seed), strict=True):
        cell.is_worse = is_worse


def _printed_mean(cell: _Cell, figure: ChosenFigure) -> str:
    """A cell's mean as it is printed. Values that a reader cannot tell apart share the mark of the best."""
    return spread_text(Spread(cell.spread.mean, None), is_fraction=figure.figure.is_fraction)


def _gap(best: Line, other: Line, figure: ChosenFigure, counting: _Counting) -> Gap:
    """The errors of `other` minus those of `best`. It is empty if the difference cannot be tested."""
    if len(best.parts) != len(other.parts) or has_too_few_seeds(best) or has_too_few_seeds(other):
        return []
    of_best, of_other = counting.decisions(best, figure), counting.decisions(other, figure)
    return figure.gap(of_best, of_other, best.whole.table.repeats)


def _gaps_by_seed(best: Line, other: Line, figure: ChosenFigure, counting: _Counting) -> list[float]:
    """That difference in each repeat, if the training of either method is random."""
    if not is_random(best, other):
        return []

    def decisions(folds: Sequence[Entry]) -> list[Decisions]:
        # Pooling takes time, so the first fold stands for the whole where the whole is not used.
        repeat = Line.of(folds, (), None, None) if counting.pools(figure) else Line(folds, folds[0])
        return counting.decisions(repeat, figure)

    return [
        gap_value(figure.gap(decisions(best_folds), decisions(other_folds)))
        for best_folds, other_folds in by_repeat(best, other)
    ]


def _rows(places: Sequence[_Place], cells: _Cells) -> list[_Row]:
    """The rows in order. The methods of each case stand together, so that the best is seen among them."""
    present = [*(place.row for place in places), *(row for row, _ in cells)]
    methods = dict.fromkeys(row.method for row in present)
    cases = dict.fromkeys(row.case for row in present)
    all_rows = [_Row(method, case) for case in cases for method in methods]
    return [row for row in all_rows if row in present]


def _block_starts(rows: Sequence[_Row]) -> list[int]:
    """The rows that get a rule above them: each new case, or with only one method the mean."""
    if len({row.method for row in rows}) == 1:
        return [number for number, row in enumerate(rows) if row.case == "mean"]
    return [number for number in range(1, len(rows)) if rows[number].case != rows[number - 1].case]


def _columns(
    places: Sequence[_Place], cells: _Cells, figures: Sequence[ChosenFigure], *, keep_empty: bool
) -> list[_Column]:
    """The ranked columns, in the order of the figures. With `keep_empty`, also those that have no value."""
    columns = list(dict.fromkeys(column for _, column in cells))
    if keep_empty:
        filled = {(column.heading, column.figure) for column in columns}
        for heading in dict.fromkeys(place.heading for place in places):
            columns += [_Column(heading, figure, "") for figure in figures if (heading, figure) not in filled]
    return sorted(columns, key=lambda column: figures.index(column.figure))


def _unranked_columns(
    lines: Sequence[Line], figures: Sequence[ChosenFigure], costs: Sequence[CostFigure]
) -> dict[str, Callable[[Line], str]]:
    """The columns that follow a heading's figures. Each title has a function that gives a line's text."""
    columns: dict[str, Callable[[Line], str]] = {}
    if any(figure.searches for figure in figures):
        columns["gallery"] = lambda line: line.gallery
    for cost in costs:
        columns[cost.title] = partial(cost_text, figure=cost)
    if has_failures(lines):
        columns["no score"] = lambda line: in_brief(unscored_trials(line.whole.table))
    if has_failures(lines, attacks=True):
        columns["no score (attacks)"] = lambda line: in_brief(unscored_trials(line.whole.table, attacks=True))
    return columns


def _text(cell: _Cell | None, figure: ChosenFigure) -> str:
    """A cell's value with its mark, or "-" if there is no such cell."""
    if cell is None:
        return "-"
    text = spread_text(cell.spread, is_fraction=figure.figure.is_fraction) + bracketed(cell.interval)
    if cell.is_best:
        return Best(text)
    return WORSE + text if cell.is_worse else text
