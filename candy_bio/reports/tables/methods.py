"""A paper's table of results: methods down the side, protocols across the top, and the best marked."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from candy_bio.core.names import WITHOUT, first_few
from candy_bio.core.tables.formats import WORSE, Best, Table
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.comparison import ChosenFigure, Gap, above_zero, gap_value
from candy_bio.metrics.judging.figures import Decisions, pools_species
from candy_bio.metrics.rates import percent
from candy_bio.reports.lines import Entry, Line, Spread, group_names, searching_own_folds
from candy_bio.reports.seeds import by_repeat, has_too_few_seeds, is_random, untested_methods, why_untested
from candy_bio.reports.tables.costs import cost_sentences, cost_text
from candy_bio.reports.tables.glance import failures
from candy_bio.reports.tables.grids import (
    detector_names,
    has_several_species,
    only_level,
    spread_text,
    varying,
)
from candy_bio.runs.cost import CostFigure, split_figures


class _Column(NamedTuple):
    heading: str
    figure: ChosenFigure
    criterion: str


@dataclass
class _Cell:
    spread: Spread
    line: Line | None = None
    """None for a mean or a worst over species."""
    best: bool = False
    worse: bool = False


_Cells = dict[tuple[str, str, _Column], _Cell]
"""By method, case and column. A case is a condition or a species that was left out."""


def _usual_figures(lines: Sequence[Line], rank: int | None) -> list[str]:
    """The names of the figures that the table shows if none were chosen."""
    task = lines[0].whole.run.task
    terms = TASKS[task]
    names = ["eer", terms.false_accepts, terms.false_rejects]
    computed = {name for line in lines for name in line.whole.figures}
    if task == "pad":
        names.append("acer")
    if "iapar" in computed:
        names.append("iapar")
    if "with_pad" in computed:
        names += ["iapar-with-pad", "frr-with-pad"] if "iapar" in computed else ["frr-with-pad"]
    if "tandem_eer" in computed:
        names.append("tandem-eer")
    if rank:
        names.append(f"rank-{rank}")
    return names


def _judged(parts: Sequence[Entry], figure: ChosenFigure, rank: int | None) -> list[Decisions]:
    """The decisions of each fold and repeat, on the trials that the figure is about."""
    decisions = []
    for part in parts:
        table = part.searched if figure.searches else part.table
        decisions.append(Decisions(table, part.result.cut, part.result.pad_threshold, rank or 1))
    return decisions


def _places(lines: Sequence[Line]) -> Iterator[tuple[Line, str, str, str, str]]:
    """Each line with its method, the species that it leaves out, its whole case, and its columns' heading."""
    shown = varying([line.labels for line in lines])
    for line in lines:
        labels = line.labels
        protocol, _, species = labels["protocol"].partition(f"/{WITHOUT}")
        case = ", ".join(filter(None, (species, labels["condition"] * ("condition" in shown))))
        alike = [one for one in lines if one.labels["protocol"] == labels["protocol"]]
        unit = labels["unit"] * (len({one.labels["unit"] for one in alike}) > 1)
        extent = line.extent * (len({one.extent for one in alike}) > 1)
        level = "" if species else only_level(one.whole.figures for one in alike)
        yield (
            line,
            labels["pipeline"],
            species,
            case,
            ", ".join(filter(None, (protocol, level, unit, extent))),
        )


def _cells(lines: Sequence[Line], figures: Sequence[ChosenFigure], rank: int | None) -> _Cells:
    cells: _Cells = {}
    left_out: dict[tuple[str, str, _Column], list[float]] = {}
    for line, method, species, case, heading in _places(lines):
        for figure in figures:
            column = _Column(heading, figure, line.labels["criterion"] * figure.at_threshold)
            if (method, case, column) in cells:
                continue
            if spread := Spread.of([figure.value(judged) for judged in _judged(line.parts, figure, rank)]):
                cells[method, case, column] = _Cell(spread, line)
                if species:
                    left_out.setdefault((method, case.removeprefix(species), column), []).append(spread.mean)
    for (method, condition, column), values in left_out.items():
        if len(values) > 1:
            worst = min(values) if column.figure.figure.higher_is_better else max(values)
            cells[method, f"mean{condition}", column] = _Cell(Spread(sum(values) / len(values), None))
            cells[method, f"worst{condition}", column] = _Cell(Spread(worst, None))
    return cells


def _mark(cells: _Cells, figure: ChosenFigure, rank: int | None) -> bool:
    """Mark the best of each contest, and those significantly worse. Says whether there was any contest."""
    contests: dict[tuple[str, _Column], list[_Cell]] = {}
    for (_, case, column), cell in cells.items():
        if column.figure == figure:
            contests.setdefault((case, column), []).append(cell)
    tested, gaps, by_seed, family = [], [], [], 0
    for rivals in (rivals for rivals in contests.values() if len(rivals) > 1):
        if figure.searches and len({cell.line.gallery for cell in rivals if cell.line}) > 1:
            continue  # a smaller gallery is easier
        best = (max if figure.figure.higher_is_better else min)(rivals, key=lambda cell: cell.spread.mean)
        family += math.comb(len(rivals), 2) * bool(best.line)  # any pair might have been the one tested
        for cell in rivals:
            cell.best = math.isclose(cell.spread.mean, best.spread.mean)
            if cell.best or not (figure.is_tested and cell.line and best.line):
                continue
            if gap := _gap(best.line, cell.line, figure, rank):
                tested.append(cell)
                gaps.append(gap)
                by_seed.append(_gaps_by_seed(best.line, cell.line, figure, rank))
    for cell, worse in zip(tested, above_zero(gaps, family, by_seed), strict=True):
        cell.worse = worse
    return bool(family)


def _gap(best: Line, other: Line, figure: ChosenFigure, rank: int | None) -> Gap:
    """The errors of `other` minus those of `best`. It is empty if the difference cannot be tested."""
    if len(best.parts) != len(other.parts) or has_too_few_seeds(best) or has_too_few_seeds(other):
        return []
    first, second = (_judged(line.parts, figure, rank) for line in (best, other))
    return figure.gap(first, second, best.whole.table.repeats)


def _gaps_by_seed(best: Line, other: Line, figure: ChosenFigure, rank: int | None) -> list[float]:
    """The same difference for each repeat, if the training of either method is random."""
    if not is_random(best, other):
        return []
    return [
        gap_value(figure.gap(_judged(own, figure, rank), _judged(others, figure, rank)))
        for own, others in by_repeat(best, other)
    ]


def _text(cell: _Cell | None, figure: ChosenFigure) -> str:
    if cell is None:
        return "-"
    text = spread_text(cell.spread, is_fraction=figure.figure.is_fraction)
    return Best(text) if cell.best else WORSE * cell.worse + text


def _titles(figures: Sequence[ChosenFigure]) -> str:
    *others, last = (figure.title for figure in figures)
    return f"{', '.join(others)} and {last}" if others else last


def _explanations(lines: Sequence[Line], figures: Sequence[ChosenFigure], failed: bool) -> list[str]:
    """The sentences of the caption that say what the short headings leave out."""
    about: dict[str, list[ChosenFigure]] = {}
    several = has_several_species(line.whole.figures for line in lines)
    detector = detector_names(lines)
    for chosen in figures:
        figure = chosen.figure
        traits = {
            "not in percent": not figure.is_fraction,
            "of the worst species": several and figure.of_worst_species,
            "of all attacks pooled": several and pools_species(chosen.name, chosen.task),
            f"behind the detector {detector}": detector
            and (chosen.with_pad or figure.given == "with a detector"),
            "counted with a failure as a rejection": failed and figure.rejects_failures,
        }
        for trait in filter(traits.get, traits):
            about.setdefault(trait, []).append(chosen)
    sentences = [f"The {_titles(own)} {'are' if own[1:] else 'is'} {trait}" for trait, own in about.items()]
    if failed and not all(chosen.figure.rejects_failures for chosen in figures):
        others = " other" * any(chosen.figure.rejects_failures for chosen in figures)
        sentences.append(f"Failed samples are left out of the{others} error rates")
    return sentences


def _caption(
    lines: Sequence[Line],
    columns: Sequence[_Column],
    costs: Sequence[CostFigure],
    contested: bool,
    failed: bool,
) -> str:
    groups, sources = group_names(lines)
    if not columns:
        return ". ".join(["Cost", *cost_sentences(lines, costs)]) + "."
    sentences = [f"Results (%) on {groups}"]
    if extents := dict.fromkeys(line.extent for line in lines if line.pooled):
        sentences[0] += f", as mean \N{PLUS-MINUS SIGN} SD over {' or '.join(extents)}"
    if criteria := dict.fromkeys(filter(None, (column.criterion for column in columns))):
        names = ", ".join(dict.fromkeys(column.figure.title for column in columns if column.criterion))
        clean = ", with clean probes" * any(line.labels["condition"] != "clean" for line in lines)
        sentences.append(f"{names}: at {' or '.join(criteria)}" + f" on {sources}{clean}" * bool(sources))
    figures = list(dict.fromkeys(column.figure for column in columns))
    sentences += _explanations(lines, figures, failed)
    if any(figure.searches for figure in figures):
        sentences += _gallery_sentences(lines)
    if contested:
        sentences += _mark_sentences(lines, figures)
    return ". ".join([*sentences, *cost_sentences(lines, costs)]) + "."


def _gallery_sentences(lines: Sequence[Line]) -> list[str]:
    sizes = dict.fromkeys(line.gallery for line in lines)
    sentences = [f"Identification searches a gallery of {' or '.join(sizes)} subjects"]
    if methods := searching_own_folds(lines):
        sentences.append(f"For {first_few(methods, 4)}, those are only the subjects of the probe's own fold")
    if len(sizes) > 1:
        sentences.append("Figures from galleries of different sizes are not compared")
    return sentences


def _mark_sentences(lines: Sequence[Line], figures: Sequence[ChosenFigure]) -> list[str]:
    """What the marks mean, and which differences are not tested."""
    untested = [figure for figure in figures if not figure.is_tested]
    few_seeds = untested_methods(lines)
    others = [line for line in lines if not has_too_few_seeds(line)]
    sentences = ["The best is marked"]
    if len(untested) < len(figures) and len({line.labels["pipeline"] for line in others}) > 1:
        spread = "with the spread over training seeds, " * is_random(*others)
        sentences[0] += (
            f"; {WORSE} is significantly worse than it (paired by trial, clustered by person, {spread}"
            "Holm's correction for each figure, 5%)"
        )
    if untested:
        sentences.append(f"Differences in {_titles(untested)} are not tested")
    if few_seeds:
        sentences.append(why_untested(few_seeds))
    return sentences


def _facts(
    lines: Sequence[Line], searches: bool, costs: Sequence[CostFigure]
) -> dict[str, Callable[[Line], str]]:
    """The columns that follow a protocol's figures and are not ranked. Each has a title and a line's text."""
    facts: dict[str, Callable[[Line], str]] = {}
    if searches:
        facts["gallery"] = lambda line: line.gallery
    for cost in costs:
        facts[cost.title] = partial(cost_text, figure=cost)
    if any(failures(line.whole).errors for line in lines):
        facts["failed"] = lambda line: percent(failures(line.whole).rate)
    return facts


def methods_table(lines: Sequence[Line], chosen: Sequence[str] = (), rank: int | None = None) -> Table:
    """`chosen` names the figures, as `ChosenFigure.parse` reads them."""
    task = lines[0].whole.run.task
    asked, costs = split_figures(chosen or _usual_figures(lines, rank))
    figures = list(dict.fromkeys(ChosenFigure.parse(text, task) for text in asked))
    line_at = {(method, case, heading): line for line, method, _, case, heading in _places(lines)}
    cells = _cells(lines, figures, rank)
    contests = [_mark(cells, figure, rank) for figure in figures]
    cases, methods = (list(dict.fromkeys(key[place] for key in line_at)) for place in (1, 0))
    cases = list(dict.fromkeys([*cases, *(case for _, case, _ in cells)]))
    rows = {(method, case): [method, case] for case in cases for method in methods}
    rows = {key: row for key, row in rows.items() if key in {place[:2] for place in (*cells, *line_at)}}
    columns = list(dict.fromkeys(key[2] for key in cells))
    if chosen:  # a figure that was asked for has its column, even where these scores do not give it
        shown = {(column.heading, column.figure) for column in columns}
        for heading in dict.fromkeys(key[2] for key in line_at):
            columns += [_Column(heading, figure, "") for figure in figures if (heading, figure) not in shown]
    columns.sort(key=lambda column: figures.index(column.figure))
    searches = any(figure.searches for figure in figures)
    several = len({column.criterion for column in columns} - {""}) > 1
    leaves_out = any(species for _, _, species, _, _ in _places(lines))
    names = [("", "method"), ("", "left out" if leaves_out else "condition")]
    for heading in dict.fromkeys(key[2] for key in line_at):
        for column in (column for column in columns if column.heading == heading):
            names.append(
                (
                    heading,
                    column.figure.title + f" ({column.criterion})" * bool(several and column.criterion),
                )
            )
            for key, row in rows.items():
                row.append(_text(cells.get((*key, column)), column.figure))
        own = {key[:2]: line for key, line in line_at.items() if key[2] == heading}
        for title, text in _facts(list(own.values()), searches, costs).items():
            names.append((heading, title))
            for key, row in rows.items():
                row.append(text(own[key]) if key in own else "-")
    # With several cases, the methods of each stand together, so that the best is seen among them.
    order = [1, 0] if any(cases) else [0]
    order += range(2, len(names))
    starts = [place for place, (method, _) in enumerate(rows) if place and method == methods[0]]
    return Table(
        _caption(lines, columns, costs, any(contests), "failed" in (name for _, name in names)),
        [names[place] for place in order],
        [[row[place] for place in order] for row in rows.values()],
        2 if any(cases) else 1,
        rules=starts
        if len(methods) > 1
        else [place for place, (_, case) in enumerate(rows) if case == "mean"],
    )
