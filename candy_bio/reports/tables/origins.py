"""In a caption's words: on whom the figures were measured, and how their threshold was set."""

from collections.abc import Sequence

from candy_bio.metrics.judging.notes import TooFewTrials, people_in_both
from candy_bio.metrics.thresholds import Criterion
from candy_bio.reports.lines import (
    Entry,
    Line,
    distinct,
    has_degraded_probes,
    in_words,
)
from candy_bio.runs.parts import part_of
from candy_bio.runs.thresholds import KEPT

_GROUPS = {"train": "the training set", "dev": "the development set", "eval": "the evaluation set"}


def thresholds_in_words(lines: Sequence[Line], criteria: Sequence[str]) -> str:
    """The thresholds of these criteria, such as "the threshold that was set for an FMR of 1%"."""
    thresholds = [_fixed_threshold(text) for text in criteria]
    if aims := aims_in_words(criteria):
        chosen = f"the threshold that was set for {aims}"
        is_chosen = [line for line in lines if line.whole.result.threshold_group]
        if origins := distinct(_threshold_origin(line) for line in is_chosen):
            chosen += f" on {' or '.join(origins)}"
        thresholds.append(chosen + (", with clean probes" if has_degraded_probes(lines) else ""))
    return " or at ".join(distinct(thresholds))


def _fixed_threshold(criterion: str) -> str:
    """In words, a threshold that was not set on any of the run's scores. It is empty for any other."""
    if criterion == KEPT:
        return "the threshold that the trained model came with"
    name, _, value = criterion.partition("=")
    return f"a given threshold of {value}" if name == "threshold" else ""


def aims_in_words(criteria: Sequence[str]) -> str:
    """What these criteria aim at, such as "an FMR of 1% or equal error rates"."""
    return " or ".join(distinct(Criterion.parse(text).aim for text in criteria if text != KEPT))


def has_folds(line: Line) -> bool:
    """Whether the line pools several folds."""
    return len({part_of(part.run).fold for part in line.parts}) > 1


def evaluated_in_words(line: Line) -> str:
    """On whom a line's figures were measured."""
    return "the held-out folds" if has_folds(line) else _group_in_words(line, line.whole.group)


def _threshold_origin(line: Line) -> str:
    """On whom a line's threshold was set."""
    source = line.whole.result.threshold_group or ""
    if source == line.whole.group:
        return evaluated_in_words(line)
    return "other folds" if has_folds(line) else _group_in_words(line, source)


def _group_in_words(line: Line, group: str) -> str:
    """A group's name, such as "the development set". It is empty for a single score file, which has none."""
    run, result = line.parts[0]
    is_one_file = not run.protocol and len(result.groups) == 1
    return "" if is_one_file else _GROUPS.get(group, group)


def threshold_warning(lines: Sequence[Line]) -> str:
    """Why the rates at the threshold may be optimistic. It is empty if other people set every threshold."""
    entries = [part for line in lines for part in line.parts]
    if in_sample := [entry for entry in entries if entry.result.threshold_group == entry.group]:
        return f"{_whose_threshold(in_sample, lines)} was set on the evaluated scores"
    for run, result in entries:
        tables = run.score_tables[result.unit]
        source, evaluated = result.threshold_group, result.evaluated_group
        if source in tables and people_in_both(tables[source], tables[evaluated]):
            both = in_words(_GROUPS.get(group, group) for group in (source, evaluated))
            return f"some identities are in both {both}"
    return ""


def target_warning(lines: Sequence[Line]) -> str:
    """Which criteria have too few trials for their target. It is empty if all have enough."""
    short = [
        entry
        for line in lines
        for entry in line.parts
        if any(isinstance(note, TooFewTrials) for note in entry.result.notes)
    ]
    if not short:
        return ""
    criteria = distinct(entry.result.criterion for entry in short)
    subject = _whose_threshold(short, [line for line in lines if line.labels["criterion"] in criteria])
    return f"{subject} was set on too few trials to support {aims_in_words(criteria)}"


def _whose_threshold(entries: Sequence[Entry], lines: Sequence[Line]) -> str:
    """The subject of a warning about these entries' thresholds. It says so if other lines are not meant."""
    methods = distinct(entry.run.pipeline for entry in entries)
    own_lines = [line for line in lines if line.labels["pipeline"] in methods]
    subject = "the threshold" if len(own_lines) == len(lines) else f"the threshold of {in_words(methods)}"
    meant = {id(entry) for entry in entries}
    is_every_line = all(any(id(part) in meant for part in line.parts) for line in own_lines)
    return subject if is_every_line else f"in some cases {subject}"
