"""What reports say of controls: a table of those that were not cleared, and notes on the others.

A control tries the run's task from something that should not matter, such as the background of the pictures.
"""

from collections.abc import Sequence
from typing import NamedTuple

from candy_bio.controls.control import PEOPLE_TO_CLEAR, SIGNIFICANCE, SUSPECT_EER, Control, pooled
from candy_bio.core.names import first_few
from candy_bio.core.tables.formats import Table
from candy_bio.metrics.rates import percent
from candy_bio.reports.lines import distinct, in_words
from candy_bio.reports.tables.grids import columns_named
from candy_bio.runs.job import Part
from candy_bio.runs.parts import part_of
from candy_bio.runs.run import Run

_WARNINGS = {
    "pad": "A control beats chance, and a detector can use the same cue. Its rates may owe little to the "
    "attacks themselves.",
    "verification": "A control beats chance, and a matcher can use the same cue. Its rates may owe little to "
    "the veins.",
}


class ProtocolControl(NamedTuple):
    """One control of one protocol, over all of its folds and repeats."""

    run: Run
    """The first run that has the control."""
    control: Control

    @property
    def protocol(self) -> str:
        return part_of(self.run).protocol


def controls_of(runs: Sequence[Run]) -> list[ProtocolControl]:
    """Each protocol's controls once, however many pipelines ran on it. Folds and repeats are pooled."""
    by_part_of_each: dict[tuple[str, str, str], dict[Part, ProtocolControl]] = {}
    for run in runs:
        part = part_of(run)
        for control in run.controls:
            by_part = by_part_of_each.setdefault((run.task, part.protocol, control.name), {})
            by_part.setdefault(part, ProtocolControl(run, control))

    controls = []
    for by_part in by_part_of_each.values():
        parts = list(by_part.values())
        are_folds = any(part.fold for part in by_part)
        whole = pooled([one.control for one in parts], are_folds=are_folds)
        controls.append(ProtocolControl(parts[0].run, whole))
    return controls


def control_tables(runs: Sequence[Run], *, details: bool) -> list[Table]:
    """A table of the controls that beat chance or might, or with `details` of all the controls."""
    shown = [one for one in controls_of(runs) if details or _is_in_question(one.control)]
    if not shown:
        return []
    has_several_protocols = len({part_of(run).protocol for run in runs}) > 1
    labels = ["protocol", "control"] if has_several_protocols else ["control"]
    rows = []
    for one in shown:
        control = one.control
        names = [one.protocol, control.name] if has_several_protocols else [control.name]
        eer = "n/a" if control.eer is None else f"{percent(control.eer)}%"
        rows.append([*names, eer, str(control.people), _p_text(control.p_value), _verdict(control)])
    title = (
        "Controls: the same task, done from what should not matter. An EER of 50% is chance. "
        f"A control beats chance if a t-test on each person's mean scores gives p under {SIGNIFICANCE}"
    )
    return [Table(title, columns_named(*labels, "EER", "people", "p", "verdict"), rows, len(labels))]


def _p_text(p_value: float | None) -> str:
    if p_value is None:
        return "n/a"
    return "<0.0001" if p_value < 0.0001 else f"{p_value:.4f}"


def _is_in_question(control: Control) -> bool:
    """Whether the control was run, and was not cleared."""
    return control.beats_chance or (control.eer is not None and not control.is_conclusive)


def _verdict(control: Control) -> str:
    """The control's verdict. If it beats chance, also what it used and whether that may be a true cue."""
    if not control.beats_chance:
        return control.verdict
    cues = f" ({', '.join(control.cues)})" if control.cues else ""
    meaning = "always an accident" if control.is_accident else "a true cue, or an accident"
    return f"{control.verdict}{cues}: {meaning} of how the data was collected"


def control_notes(runs: Sequence[Run]) -> list[str]:
    """A warning if a control beats chance, the outcome of the others, and how many samples they left out."""
    controls = controls_of(runs)
    notes = distinct(_WARNINGS[one.run.task] for one in controls if one.control.beats_chance)
    sentences = _outcome_sentences(controls)
    if any(one.control.eer is not None and not one.control.is_conclusive for one in controls):
        sentences.append(
            f"To be cleared, a control needs at least {PEOPLE_TO_CLEAR} tested people and an EER over "
            f"{SUSPECT_EER:.0%}."
        )
    if sentences:
        notes.append(" ".join(sentences))
    if left_out := max((one.control.left_out for one in controls), default=0):
        samples = "1 sample" if left_out == 1 else f"up to {left_out:,} samples"
        notes.append(
            f"The controls left out {samples}. A control cannot use a file that is unreadable, is a copy of "
            "another, or shows no background."
        )
    return [f"note: {note}" for note in notes]


def _outcome_sentences(controls: Sequence[ProtocolControl]) -> list[str]:
    """A sentence for each outcome but beating chance. It names its protocols unless it holds for all."""
    protocols_of: dict[tuple[str, str], list[ProtocolControl]] = {}  # by verdict and control's name
    for one in controls:
        if not one.control.beats_chance:
            protocols_of.setdefault((one.control.verdict, one.control.name), []).append(one)

    protocol_count = len({one.protocol for one in controls})
    alike: dict[tuple[str, str], list[Control]] = {}  # by verdict and place
    for (verdict, _), own in protocols_of.items():
        place = "" if len(own) == protocol_count else f" on {first_few((one.protocol for one in own), 2)}"
        alike.setdefault((verdict, place), []).append(own[0].control)
    return [_outcome_sentence(own, place) for (_, place), own in alike.items()]


def _outcome_sentence(controls: Sequence[Control], place: str) -> str:
    """The outcome that these controls share. `place` is empty, or names their protocols."""
    first, is_one = controls[0], len(controls) == 1
    names = in_words(control.name for control in controls)
    subject = f"{names} {'control' if is_one else 'controls'}{place}"
    if first.not_run:
        return f"The {subject} {'was' if is_one else 'were'} not run: {first.not_run}."
    if not first.is_conclusive:
        return f"There are too few people to tell whether the {subject} can beat chance."
    return f"The {subject} did not reach the p of {SIGNIFICANCE} that it takes to beat chance."
