"""The caption of the table of methods. It says all that a paper's reader needs to read the table alone.

That reader has never used candy-bio, so a caption has no names of options, and spells out those of groups.
The helpers here return sentences without their full stops.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from candy_bio.core.names import WITHOUT, first_few
from candy_bio.core.tables.formats import BEST_IS_BOLD, WORSE
from candy_bio.metrics.judging.chosen_figures import ChosenFigure
from candy_bio.metrics.judging.figures import Decisions, pools_species
from candy_bio.metrics.table import ATTACK
from candy_bio.reports.lines import (
    Line,
    distinct,
    has_failures,
    in_words,
    searching_own_folds,
)
from candy_bio.reports.seeds import has_too_few_seeds, is_random, untested_methods, why_untested
from candy_bio.reports.tables.cells import PLUS_MINUS, detector_names, has_several_species
from candy_bio.reports.tables.costs import cost_sentences
from candy_bio.reports.tables.origins import (
    aims_in_words,
    evaluated_in_words,
    has_folds,
    target_warning,
    threshold_warning,
    thresholds_in_words,
)
from candy_bio.runs.cost import CostFigure


class Marks(NamedTuple):
    """Which marks the table of methods has, and which it cannot have."""

    has_best: bool
    has_worse: bool
    unranked: Sequence[ChosenFigure]
    """The figures of the columns in which the methods' different failures prevent a ranking."""


def methods_caption(
    lines: Sequence[Line],
    columns: Sequence[tuple[ChosenFigure, str]],
    costs: Sequence[CostFigure],
    marks: Marks,
    *,
    intervals: bool,
) -> str:
    """The caption. Each of the `columns` is a figure, and its criterion if it depends on the threshold."""
    if not columns:
        return ". ".join(["Cost", *cost_sentences(lines, costs)]) + "."
    figures = list(dict.fromkeys(figure for figure, _ in columns))

    sentences = _opening_sentences(lines, figures, intervals) + _left_out_sentences(lines)
    sentences += _threshold_sentences(lines, columns) + _figure_sentences(lines, figures)
    if any(figure.searches for figure in figures):
        sentences += _gallery_sentences(lines)
    if marks.has_best:
        sentences += _mark_sentences(lines, figures, has_worse=marks.has_worse)
    if marks.unranked:
        subject = _subject(marks.unranked)
        sentences.append(f"{subject} not ranked where the methods failed on different samples")
    return ". ".join([*sentences, *cost_sentences(lines, costs)]) + "."


def _opening_sentences(lines: Sequence[Line], figures: Sequence[ChosenFigure], intervals: bool) -> list[str]:
    """Which trials the table is about, and what a cell holds."""
    groups = distinct(evaluated_in_words(line) for line in lines)
    opening = "Results (%)"
    if people := _people_evaluated(lines):
        opening += f" for {people:,} {'people' if people > 1 else 'person'}"
    if groups:
        opening += f" {'in' if people else 'on'} {' or '.join(groups)}"
    extents = " or ".join(distinct(line.extent for line in lines))
    as_mean = f"mean {PLUS_MINUS} SD over {extents}"
    with_interval = [figure for figure in figures if intervals and figure.has_interval]
    without = [figure for figure in figures if intervals and not figure.has_interval]

    if with_interval:
        opening += f", pooled over {extents}" if extents else ""
        opening += f", with 95% confidence intervals ({_independent_units(lines)})"
    elif extents:
        opening += f", as {as_mean}"
    sentences = [opening]
    if extents and any(figure.name == "eer" for figure in with_interval):
        sentences.append(_pooled_eer_sentence(lines, figures))
    if without:
        sentences.append(f"{_subject(without)} given with no interval")
        if extents and with_interval:
            sentences[-1] += f", as {as_mean}"
    return sentences


def _pooled_eer_sentence(lines: Sequence[Line], figures: Sequence[ChosenFigure]) -> str:
    """How the pooled EER depends on the thresholds. It names their aim unless a later sentence does."""
    part = "fold" if any(map(has_folds, lines)) else "repeat"
    sentence = f"The pooled EER measures each score from the threshold of its own {part}"
    criteria = distinct(line.labels["criterion"] for line in lines)
    is_named_later = len(criteria) == 1 and any(figure.at_threshold for figure in figures)
    # A run with several criteria has one column for the EER, which is pooled at the first of them.
    aims = aims_in_words(distinct(line.parts[0].run.criteria[0] for line in lines))
    return f"{sentence}, which was set for {aims}" if aims and not is_named_later else sentence


def _people_evaluated(lines: Sequence[Line]) -> int | None:
    """How many people each line evaluated. It is None if the scores name none, or if the lines differ."""
    counts = set()
    for table in (line.whole.table for line in lines):
        if not table.names_people:
            return None
        own_hands = None if table.task == "pad" else ~table.rows_of(ATTACK)  # attacks may name no real person
        sides = filter(None, map(table.role, ("probe_person", "reference_person")))
        counts.add(len({name for side in sides for name in side.used(own_hands)} - {""}))
    return counts.pop() if len(counts) == 1 else None


def _left_out_sentences(lines: Sequence[Line]) -> list[str]:
    """That the species of a leave-one-out protocol were unseen, and what the rows that sum them up hold."""
    protocols = _left_out_protocols(lines)
    if not protocols:
        return []
    sentences = ["A species that is left out was unseen in training and in development"]
    if len(protocols) > 1:
        sentences.append("The mean and the worst are over those species, for each column separately")
    return sentences


def _left_out_protocols(lines: Sequence[Line]) -> set[str]:
    """The protocols that each leave one species out of training."""
    return {line.labels["protocol"] for line in lines if f"/{WITHOUT}" in line.labels["protocol"]}


def _independent_units(lines: Sequence[Line]) -> str:
    """What the intervals and the tests take to be independent, as far as the scores name anyone."""
    units = []
    for table in (line.whole.table for line in lines):
        if table.people is None:
            units.append("taking the trials as independent")
        else:
            clusters = "clustered by person" if table.names_people else "clustered by subject"
            units.append(clusters + (", except among the attacks" if table.has_unnamed_attacks else ""))
    if distinct(sorted(units)) == ["clustered by person", "clustered by subject"]:
        return "clustered by person where the scores name people, and otherwise by subject"
    return " or ".join(distinct(units))


def _subject(figures: Sequence[ChosenFigure]) -> str:
    """The start of a sentence about these figures, such as "The FMR and FNMR are"."""
    titles = distinct(figure.title for figure in figures)
    return f"The {in_words(titles)} {'is' if len(titles) == 1 else 'are'}"


def _threshold_sentences(lines: Sequence[Line], columns: Sequence[tuple[ChosenFigure, str]]) -> list[str]:
    """Which figures depend on a threshold, and where that threshold comes from."""
    figures = [figure for figure, criterion in columns if criterion]
    if not figures:
        return []
    criteria = distinct(criterion for _, criterion in columns)
    sentences = [f"{_subject(figures)} at {thresholds_in_words(lines, criteria)}"]
    if warning := threshold_warning(lines):
        sentences.append(f"The rates at the threshold may be optimistic, because {warning}")
    if warning := target_warning(lines):
        sentences.append(warning[0].upper() + warning[1:])
    return sentences


def _figure_sentences(lines: Sequence[Line], figures: Sequence[ChosenFigure]) -> list[str]:
    """What the short headings leave out: which attacks a figure counts, and how it treats failures."""
    several_species = has_several_species(line.figures for line in lines)
    detector = detector_names(lines)
    failed = has_failures(lines)
    anyone_enrols = not all(line.whole.table.says("symmetric") for line in lines)

    figures_that_are: dict[str, list[ChosenFigure]] = {}
    for chosen in figures:
        figure = chosen.figure
        needs_detector = chosen.with_pad or figure.computed == "with a detector"
        rejects_failed_probes = failed and figure.leaves_out_unenrolled and anyone_enrols
        rejects_all_failures = failed and figure.rejects_failures and not rejects_failed_probes
        traits = {
            "not in percent": not figure.is_fraction,
            "for the worst species": several_species and chosen.of_worst_species,
            "for all attacks pooled": several_species and pools_species(chosen.name, chosen.task),
            f"behind the detector {detector}": bool(detector) and needs_detector,
            "counted with each failure as a rejection": rejects_all_failures,
            "counted with each failed probe as a rejection, and without failures to enrol": (
                rejects_failed_probes
            ),
            "measured on too few trials to support that target": _has_too_few_trials(lines, chosen),
        }
        for trait, applies in traits.items():
            if applies:
                figures_that_are.setdefault(trait, []).append(chosen)
    sentences = [f"{_subject(own)} {trait}" for trait, own in figures_that_are.items()]

    if failed:
        sentences.append(_no_score_sentence(figures))
    if has_failures(lines, attacks=True):
        sentences.append("“No score (attacks)” is the share of attacks that failed")
    return sentences


def _no_score_sentence(figures: Sequence[ChosenFigure]) -> str:
    """What the column "no score" holds, and whether the figures leave those trials out."""
    sentence = "“No score” is the share of trials that failed"
    rejects_failures = [chosen.figure.rejects_failures for chosen in figures]
    if all(rejects_failures):
        return sentence
    rates = "other error rates" if any(rejects_failures) else "error rates"
    return f"{sentence}, which the {rates} leave out"


def _has_too_few_trials(lines: Sequence[Line], chosen: ChosenFigure) -> bool:
    """Whether any fold is too small for the point of the curve at which the figure is measured."""
    parts = [part for line in lines for part in line.parts]
    tables = (part.search_table if chosen.searches else part.table for part in parts)
    return any(chosen.has_too_few_trials(Decisions(table, math.nan)) for table in tables)


def _gallery_sentences(lines: Sequence[Line]) -> list[str]:
    """How many subjects identification searches, since a smaller gallery is easier."""
    sizes = distinct(line.gallery for line in lines)
    sentences = [f"Identification searches a gallery of {' or '.join(sizes)} subjects"]
    if methods := searching_own_folds(lines):
        sentences.append(f"For {first_few(methods, 4)}, the gallery holds only the probe's own fold")
    if len(sizes) > 1:
        sentences.append("Figures from galleries of different sizes are not compared")
    return sentences


def _mark_sentences(lines: Sequence[Line], figures: Sequence[ChosenFigure], *, has_worse: bool) -> list[str]:
    """What the marks mean, and which differences are not tested."""
    untested_figures = [figure for figure in figures if not figure.is_tested]
    tested_lines = [line for line in lines if not has_too_few_seeds(line)]
    tested_methods = {line.labels["pipeline"] for line in tested_lines}

    sentences = [BEST_IS_BOLD]
    if len(untested_figures) < len(figures) and len(tested_methods) > 1:
        seeds = "with the spread over training seeds, " if is_random(*tested_lines) else ""
        finding = f"{WORSE} means" if has_worse else "No value was found to be"
        sentences.append(
            f"{finding} significantly worse than the best, at 5% (paired by trial, "
            f"{_independent_units(lines)}, {seeds}with Holm's correction for each figure)"
        )
    if untested_figures:
        titles = in_words(figure.title for figure in untested_figures)
        sentences.append(f"Differences in {titles} are not tested")
    if len(_left_out_protocols(lines)) > 1:
        sentences.append("Differences in the mean and the worst are not tested")
    if methods := untested_methods(lines):
        sentences.append(why_untested(methods))
    return sentences
