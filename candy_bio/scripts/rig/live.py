"""`candy-bio live enrol`, `verify`, `list` and `remove`. A `candy_bio.hardware.Gate` makes the decisions."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit

from candy_bio.core.errors import InputError
from candy_bio.core.files import require_writable, scratch_folder
from candy_bio.core.tables import printable
from candy_bio.scripts import options
from candy_bio.scripts.console import prints_to_stderr, say
from candy_bio.scripts.options import option
from candy_bio.scripts.output import REJECTED
from candy_bio.scripts.rig import options as rig_options
from candy_bio.scripts.rig import stations

if TYPE_CHECKING:
    from candy_bio.hardware import Decision, Gate, Operator, Presentation, Station
    from candy_bio.hardware.live.gate import Check
    from candy_bio.hardware.live.scorers import Scorer
    from candy_bio.runs.run import Run

ENROLMENT_POSE, PROBE_POSE = 101, 102
"""For the simulator. They differ from each other, and from the poses of a dataset."""
_TEMPLATE = "The template"
_MODELS = "The matcher and the detector"
_SIMULATOR = "What the simulator shows"

Name = Annotated[str, Argument(metavar="NAME", help="The name under which the template is kept.")]
Templates = Annotated[Path, option(metavar="DIR", help="The folder of templates.", section=_TEMPLATE)]
Hand = Annotated[
    Literal["left", "right"],
    option(case_sensitive=False, metavar="left|right", help="The hand to enrol.", section=_TEMPLATE),
]
Finger = Annotated[
    str,
    option(
        metavar="NAME",
        help="On a finger rig: thumb, index, middle, ring or little. Default: index.",
        section=_TEMPLATE,
    ),
]
Replace = Annotated[bool, option("--replace", help="Replace this name's template.", section=_TEMPLATE)]

RunFolder = Annotated[
    Path,
    option(metavar="DIR", help="The `verify` run that gives the matcher and its threshold.", section=_MODELS),
]
PadRunFolder = Annotated[
    Path,
    option(metavar="DIR", help="The `pad` run that gives the detector and its threshold.", section=_MODELS),
]
Pipeline = Annotated[
    str | None,
    option(
        "--pipeline",
        "-p",
        metavar="PIPELINE",
        help="The pipeline of --run, if it has steps of your own.",
        section=_MODELS,
    ),
]
PadPipeline = Annotated[
    str | None,
    option(
        metavar="PIPELINE", help="The pipeline of --pad-run, if it has steps of your own.", section=_MODELS
    ),
]
Criterion = Annotated[
    str | None,
    option(
        "--criterion",
        "-c",
        metavar="TEXT",
        help="How the matcher's threshold is set. Default: its run's first criterion.",
        section=_MODELS,
    ),
]
PadCriterion = Annotated[
    str | None,
    option(
        metavar="TEXT",
        help="How the detector's threshold is set. Default: its run's first criterion.",
        section=_MODELS,
    ),
]
AllowChangedCode = Annotated[
    bool,
    option(
        "--allow-changed-code",
        help="Use the models even if your code has changed since their runs.",
        section=_MODELS,
    ),
]

Json = Annotated[bool, option("--json", help="Print the decision as one JSON object.")]

Shown = Annotated[
    str | None,
    option("--as", metavar="PERSON", help="Whose hand is shown. Default: NAME's.", section=_SIMULATOR),
]
Species = Annotated[
    str, option(metavar="NAME", help="Show an attack of this kind, such as A1 or laser.", section=_SIMULATOR)
]
Pose = Annotated[
    int | None, option(min=0, metavar="N", help="Another number gives another pose.", section=_SIMULATOR)
]


@dataclass(frozen=True)
class Models:
    """The bundle of options that name the matcher and the attack detector."""

    run: RunFolder
    pad_run: PadRunFolder
    pipeline: Pipeline = None
    pad_pipeline: PadPipeline = None
    pad_criterion: PadCriterion = None
    allow_changed_code: AllowChangedCode = False

    def gate(self, station: "Station", criterion: str | None = None) -> "Gate":
        """The gate that decides with both models. `criterion` sets the matcher's threshold."""
        from candy_bio.hardware import Detection, Gate, Matching

        run, pad_run = _usable_run(self.run, station), _usable_run(self.pad_run, station)
        changed = self.allow_changed_code
        matching = Matching(run, pipeline=self.pipeline, criterion=criterion, allow_changed_code=changed)
        detection = Detection(
            pad_run, pipeline=self.pad_pipeline, criterion=self.pad_criterion, allow_changed_code=changed
        )
        return Gate(station, matching, detection)


@dataclass(frozen=True)
class Setup:
    """The bundle of options that say which rig is used, and what its simulator shows."""

    rig: rig_options.Rig = None
    simulate: rig_options.Simulate = False
    replay: rig_options.Replay = None
    calibration: rig_options.Calibration = None
    prompt: rig_options.Prompt = None
    preview: rig_options.Preview = False
    shown: Shown = None
    species: Species = ""
    pose: Pose = None

    def presentation(self, name: str, hand: str, finger: str, usual_pose: int) -> "Presentation":
        """What is asked of the person at the rig, or of the simulator."""
        from candy_bio.hardware import Presentation

        if (self.shown or self.species or self.pose is not None) and not self.simulate:
            raise InputError(
                "--as, --species and --pose tell the simulator what to show; add --simulate, or leave "
                "them out"
            )
        pose = usual_pose if self.pose is None else self.pose
        return Presentation(self.shown or name, hand, pose, self.species, finger)

    def station(self) -> AbstractContextManager["Station"]:
        """The open rig."""
        return stations.ready_station(self.rig, self.simulate, self.replay, self.calibration)

    @contextmanager
    def operator(self, station: "Station") -> Iterator["Operator"]:
        """The station's operator. `live` keeps no pictures, so a preview's file is deleted at the end."""
        if not self.preview:
            yield stations.operator_for(station, self.prompt)
            return
        with (
            scratch_folder() as scratch,
            stations.preview_of(station, True, scratch / "preview.png") as preview,
        ):
            yield stations.operator_for(station, self.prompt, preview)


@options.with_options(models=Models, setup=Setup)
def enrol(
    name: Name,
    models: Models,
    hand: Hand = "right",
    finger: Finger = "",
    templates: Templates = rig_options.DEFAULT_TEMPLATES,
    replace: Replace = False,
    *,
    setup: Setup,
    as_json: Json = False,
) -> None:
    """Capture a hand or a finger, and keep its template.

    An attack detector checks the capture first. The exit status is 0 if the person is enrolled, and 3 if the
    capture is rejected.
    """
    from candy_bio.hardware.live.templates import require_enrolled_spelling, template_path, write_template

    require_enrolled_spelling(templates, name)  # before anyone is asked for a hand
    if template_path(templates, name).exists() and not replace:
        raise InputError(f'"{name}" is already enrolled in {templates}; to enrol again, add --replace')
    require_writable(templates)
    presentation = setup.presentation(name, hand, finger.lower(), ENROLMENT_POSE)
    with prints_to_stderr(), setup.station() as station:
        gate = models.gate(station)
        with setup.operator(station) as operator:
            decision, template = gate.enrol(name, presentation, operator)
        if template:
            say(f"Wrote {write_template(templates, template, replace=replace)}")
    _print_and_exit(name, "enrolled", decision, gate, as_json)


@options.with_options(models=Models, setup=Setup)
def verify(
    name: Name,
    models: Models,
    criterion: Criterion = None,
    templates: Templates = rig_options.DEFAULT_TEMPLATES,
    *,
    setup: Setup,
    as_json: Json = False,
) -> None:
    """Capture a hand or a finger, and compare it with a template.

    Both the matcher and the attack detector must accept it. The exit status is 0 if they do, and 3 if the
    capture is rejected.
    """
    from candy_bio.hardware.live.templates import read_template

    template = read_template(templates, name)
    presentation = setup.presentation(name, template.hand, template.finger, PROBE_POSE)
    with prints_to_stderr(), setup.station() as station:
        gate = models.gate(station, criterion)
        with setup.operator(station) as operator:
            decision = gate.verify(template, presentation, operator)
    _print_and_exit(name, "accepted", decision, gate, as_json)


def list_templates(templates: Templates = rig_options.DEFAULT_TEMPLATES) -> None:
    """Show who is enrolled."""
    from candy_bio.hardware import Presentation
    from candy_bio.hardware.live.templates import enrolled_names, read_template

    names = enrolled_names(templates)
    if not names:
        say(f"Nobody is enrolled in {templates}")
    width = max(map(len, names), default=0)
    for name in names:
        try:
            template = read_template(templates, name)
        except InputError as error:
            about = f"unusable: {error}"
        else:
            body_part = Presentation(name, template.hand, finger=template.finger).body_part
            about = f"{body_part}, by {template.made_by['pipeline']}"
            if template.simulated:
                about += " (SIMULATED)"
        print(printable(f"{name:{width}}  {about}"))


def remove(name: Name, templates: Templates = rig_options.DEFAULT_TEMPLATES) -> None:
    """Delete a template."""
    from candy_bio.hardware.live.templates import remove_template

    print(printable(f"Removed {remove_template(templates, name)}"))


def _usable_run(folder: Path, station: "Station") -> "Run":
    """The one run in a folder. A run on simulated data is refused for a real station."""
    from candy_bio.hardware.live.gate import require_fit_for_thresholds
    from candy_bio.reports import load_runs

    runs = load_runs(folder)
    if len(runs) != 1:
        raise InputError(f"{folder} holds {len(runs)} runs; give the subfolder of one")
    require_fit_for_thresholds(f"the run in {folder}", runs[0].simulated, station)  # before the slow part
    return runs[0]


def _print_and_exit(name: str, success: str, decision: "Decision", gate: "Gate", as_json: bool) -> None:
    """Print the decision, with the word `success` for an acceptance. A rejection sets the exit status."""
    from candy_bio.metrics.judging.evaluation import as_json as plain

    report = {
        "name": name,
        "decision": success if decision.accepted else "rejected",
        "reason": decision.reason,
        "rig": gate.station.rig.name,
        "simulated": gate.station.simulated,
        "replayed": gate.station.replayed,
        "match": decision.match and _described(decision.match, gate.matching),
        "same_hand": decision.same_hand and {**vars(decision.same_hand), "passed": decision.same_hand.passed},
        "pad": decision.pad and _described(decision.pad, gate.detection),
        "furthest_cue": decision.furthest_cue and decision.furthest_cue._asdict(),
    }
    lines = _lines(report, gate, decision)
    print(json.dumps(plain(report), indent=2) if as_json else "\n".join(lines))
    if not decision.accepted:
        raise Exit(REJECTED)


def _described(check: "Check", scorer: "Scorer") -> dict[str, Any]:
    """The matcher's or the detector's check, with where its threshold comes from."""
    changes = [
        f"{what} changed after the run, so its threshold may not apply." for what in scorer.model.changed
    ]
    return {
        **vars(check),
        "pipeline": scorer.run.pipeline,
        "protocol": scorer.run.protocol,
        "criterion": scorer.result.criterion,
        "passed": check.passed,
        "notes": [*scorer.result.notes, *changes],
    }


def _lines(report: dict[str, Any], gate: "Gate", decision: "Decision") -> Iterator[str]:
    """The decision as text: the outcome, each check's score and threshold, and their notes."""
    rig = stations.rig_in_words(gate.station)
    reason = f": {report['reason']}" if report["reason"] else ""
    yield f"{report['decision'].upper()} {report['name']} on {rig}{reason}"
    checks = {key: report[key] for key in ("match", "pad") if report[key]}
    for key, check in checks.items():
        comparison = f"{check['score']:9.4f} {'>=' if check['passed'] else '< '} {check['threshold']:9.4f}"
        rule = (
            "given as a number" if check["criterion"].startswith("threshold=") else f"at {check['criterion']}"
        )
        yield f"  {key:5} {comparison}  {check['pipeline']} on {check['protocol']}, threshold {rule}"
    if decision.furthest_cue:
        yield f"  furthest cue: {decision.furthest_cue}"
    if decision.pad and not decision.pad.passed:
        yield from _help_with_attack_verdict(gate.detection, decision)
    for key, check in checks.items():
        yield from (f"Note on {key}: {note}" for note in check["notes"])


def _help_with_attack_verdict(detection: "Scorer", decision: "Decision") -> Iterator[str]:
    """Where the furthest cue is defined, and how often the detector takes a real hand for an attack."""
    if decision.furthest_cue:
        yield '  The manual defines each cue, under "Inspecting a sample".'
    group = detection.result.evaluated_group
    bpcer = detection.result.groups[group]["bpcer"]
    if bpcer.trials:
        yield (
            f"  At this threshold, the detector also rejected {bpcer.errors} of the {bpcer.trials} bona fide "
            f"samples in its run's {group} group."
        )
