"""What reports say of controls: a table if any beats chance, and otherwise one line."""

from collections.abc import Sequence
from typing import NamedTuple

from candy_bio.controls.control import Control, pooled
from candy_bio.core.names import first_few
from candy_bio.core.tables.formats import Table
from candy_bio.metrics.rates import percent
from candy_bio.runs.job import Part
from candy_bio.runs.parts import part_of
from candy_bio.runs.run import Run

_ADVICE = {
    "pad": "A detector can use what a control uses, so its rates may owe little to the attacks themselves.",
    "verification": "A matcher can use what a control uses, so its rates may owe little to the veins.",
}


class ProtocolControl(NamedTuple):
    """One control of one protocol, over all of its folds and repeats."""

    run: Run
    """The first that has the control."""
    control: Control

    @property
    def protocol(self) -> str:
        return part_of(self.run).protocol


def controls_of(runs: Sequence[Run]) -> list[ProtocolControl]:
    """Each protocol's controls once, however many pipelines ran on it."""
    found: dict[tuple[str, str, str], dict[Part, ProtocolControl]] = {}
    for run in runs:
        part = part_of(run)
        for control in run.controls:
            parts = found.setdefault((run.task, part.protocol, control.name), {})
            parts.setdefault(part, ProtocolControl(run, control))
    controls = []
    for parts in found.values():
        first, *_ = own = list(parts.values())
        are_folds = any(part.fold for part in parts)
        controls.append(first._replace(control=pooled([one.control for one in own], are_folds=are_folds)))
    return controls


def control_tables(runs: Sequence[Run], *, details: bool) -> list[Table]:
    """The controls that beat chance, or with `details` all of them."""
    shown = [one for one in controls_of(runs) if details or one.control.beats_chance]
    if not shown:
        return []
    names_protocols = len({part_of(run).protocol for run in runs}) > 1
    labels = ["protocol"] * names_protocols + ["control"]
    rows = []
    for one in shown:
        control = one.control
        eer = "n/a" if control.eer is None else f"{percent(control.eer)}%"
        names = [one.protocol] * names_protocols + [control.name]
        rows.append([*names, eer, str(control.people), _verdict(control)])
    title = "Controls: the same task from what should not matter, on people they have not seen"
    return [Table(title, [("", name) for name in (*labels, "EER", "people", "verdict")], rows, len(labels))]


def _verdict(control: Control) -> str:
    """The control's verdict, with what it used and whether that may be a true cue."""
    if not control.beats_chance:
        return control.verdict
    meaning = "always an accident" if control.is_accident else "a true cue or an accident"
    cues = f" ({', '.join(control.cues)})" if control.cues else ""
    return f"{control.verdict}{cues}: {meaning}"


def control_notes(runs: Sequence[Run]) -> list[str]:
    """What a control that beats chance means, and one line on the others."""
    controls = controls_of(runs)
    notes = list(dict.fromkeys(_ADVICE[one.run.task] for one in controls if one.control.beats_chance))

    others: dict[str, dict[str, list[str]]] = {}  # by verdict and name, the protocols
    for one in controls:
        if not one.control.beats_chance:
            others.setdefault(one.control.verdict, {}).setdefault(one.control.name, []).append(one.protocol)
    everywhere = len({one.protocol for one in controls})
    clauses = []
    for verdict, protocols in others.items():
        names = [
            name if len(own) == everywhere else f"{name} on {first_few(own, 2)}"
            for name, own in protocols.items()
        ]
        clauses.append(f"{', '.join(names)} ({verdict})")
    if clauses:
        notes.append(f"{'Other controls' if notes else 'Controls'}: {'; '.join(clauses)}.")

    left_out = max((one.control.left_out for one in controls), default=0)
    if left_out:
        notes.append(
            f"A control left out up to {left_out:,} samples: unreadable, copies, or with no background."
        )
    return [f"note: {note}" for note in notes]
