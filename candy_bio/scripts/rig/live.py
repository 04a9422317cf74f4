"""`candy-bio live`: enrol, verify, list and remove."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer
from typer import Argument, Option

from candy_bio.core.errors import InputError
from candy_bio.core.files import require_writable, scratch_folder
from candy_bio.core.tables import printable
from candy_bio.scripts import options
from candy_bio.scripts.console import prints_to_stderr, say
from candy_bio.scripts.models.deciding import REJECTED, AllowChangedCode
from candy_bio.scripts.rig import options as rig_options
from candy_bio.scripts.rig import stations

if TYPE_CHECKING:
    from candy_bio.hardware import Decision, Gate, Operator, Station
    from candy_bio.hardware.live.gate import Check
    from candy_bio.hardware.live.scorers import Scorer
    from candy_bio.runs.run import Run

app = typer.Typer(name="live", help="Enrol and verify people at a rig.", no_args_is_help=True)

ENROLMENT_POSE, PROBE_POSE = 101, 102
"""For the simulator. They differ from each other, and from the poses of a dataset."""

Name = Annotated[str, Argument(metavar="NAME", help="Whose template it is.")]
RunFolder = Annotated[Path, Option(metavar="DIR", help="The `verify` run that gives matcher and threshold.")]
PadRunFolder = Annotated[Path, Option(metavar="DIR", help="The `pad` run that gives detector and threshold.")]
Templates = Annotated[Path, Option(metavar="DIR", help="Where the templates are kept.")]
Pipeline = Annotated[
    str | None,
    Option("--pipeline", "-p", metavar="P", help="The pipeline of --run, if it has your own code."),
]
PadPipeline = Annotated[
    str | None, Option(metavar="P", help="The pipeline of --pad-run, if it has your own code.")
]
Criterion = Annotated[
    str | None,
    Option(
        "--criterion", "-c", metavar="TEXT", help="Sets the matcher's threshold. Default: the run's first."
    ),
]
PadCriterion = Annotated[
    str | None, Option(metavar="TEXT", help="Sets the detector's threshold. Default: the run's first.")
]
Shown = Annotated[str | None, Option("--as", metavar="PERSON", help="With --simulate: whose hand is shown.")]
Species = Annotated[
    str, Option(metavar="NAME", help="With --simulate: show this attack, such as A1 or laser.")
]
Pose = Annotated[
    int | None, Option(min=0, metavar="N", help="With --simulate: another number is another pose.")
]


class _Choice(NamedTuple):
    """A run folder, and what the options say of its pipeline and threshold."""

    folder: Path
    pipeline: str | None
    criterion: str | None = None


@app.command()
def enrol(
    name: Name,
    run: RunFolder,
    pad_run: PadRunFolder,
    hand: Annotated[
        Literal["left", "right"], Option(case_sensitive=False, help="The hand to enrol.")
    ] = "right",
    finger: Annotated[
        str,
        Option(metavar="NAME", help="On a finger rig: thumb, index, middle, ring or little. Default: index."),
    ] = "",
    templates: Templates = Path("templates"),
    replace: Annotated[bool, Option("--replace", help="Replace this name's template.")] = False,
    rig: rig_options.Rig = None,
    simulate: rig_options.Simulate = False,
    replay: rig_options.Replay = None,
    calibration: rig_options.Calibration = None,
    prompt: rig_options.Prompt = None,
    preview: rig_options.Preview = False,
    pipeline: Pipeline = None,
    pad_pipeline: PadPipeline = None,
    pad_criterion: PadCriterion = None,
    allow_changed_code: AllowChangedCode = False,
    shown: Shown = None,
    species: Species = "",
    pose: Pose = None,
    as_json: options.Json = False,
) -> None:
    """Capture a hand or a finger and, if it is bona fide, keep its template."""
    from candy_bio.hardware import Presentation
    from candy_bio.hardware.live.templates import template_path, write_template

    if template_path(templates, name).exists() and not replace:
        raise InputError(f'"{name}" is already enrolled in {templates}; to enrol again, add --replace')
    require_writable(templates)
    _require_simulator(simulate, shown, species, pose)
    pose = ENROLMENT_POSE if pose is None else pose
    presentation = Presentation(shown or name, hand, pose, species, finger.lower())
    matcher, detector = _Choice(run, pipeline), _Choice(pad_run, pad_pipeline, pad_criterion)
    with prints_to_stderr(), stations.ready_station(rig, simulate, replay, calibration) as station:
        gate = _gate(station, matcher, detector, allow_changed_code)
        with _operator(station, prompt, preview) as operator:
            decision, template = gate.enrol(name, presentation, operator)
        if template:
            say(f"Wrote {write_template(templates, template, replace=replace)}")
    _conclude(name, "enrolled", decision, gate, as_json)


@app.command()
def verify(
    name: Name,
    run: RunFolder,
    pad_run: PadRunFolder,
    templates: Templates = Path("templates"),
    rig: rig_options.Rig = None,
    simulate: rig_options.Simulate = False,
    replay: rig_options.Replay = None,
    calibration: rig_options.Calibration = None,
    prompt: rig_options.Prompt = None,
    preview: rig_options.Preview = False,
    pipeline: Pipeline = None,
    pad_pipeline: PadPipeline = None,
    criterion: Criterion = None,
    pad_criterion: PadCriterion = None,
    allow_changed_code: AllowChangedCode = False,
    shown: Shown = None,
    species: Species = "",
    pose: Pose = None,
    as_json: options.Json = False,
) -> None:
    """Compare a presentation with a template. Exits with 0 if accepted, and 3 if rejected."""
    from candy_bio.hardware import Presentation
    from candy_bio.hardware.live.templates import read_template

    template = read_template(templates, name)
    _require_simulator(simulate, shown, species, pose)
    pose = PROBE_POSE if pose is None else pose
    presentation = Presentation(shown or name, template.hand, pose, species, template.finger)
    matcher, detector = _Choice(run, pipeline, criterion), _Choice(pad_run, pad_pipeline, pad_criterion)
    with prints_to_stderr(), stations.ready_station(rig, simulate, replay, calibration) as station:
        gate = _gate(station, matcher, detector, allow_changed_code)
        with _operator(station, prompt, preview) as operator:
            decision = gate.verify(template, presentation, operator)
    _conclude(name, "accepted", decision, gate, as_json)


@app.command("list")
def list_templates(templates: Templates = Path("templates")) -> None:
    """Show who is enrolled."""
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
            body_part = f"{template.hand} {template.finger or template.anatomy}"
            about = f"{body_part}, by {template.made_by['pipeline']}" + " (SIMULATED)" * template.simulated
        print(printable(f"{name:{width}}  {about}"))


@app.command()
def remove(name: Name, templates: Templates = Path("templates")) -> None:
    """Delete a template."""
    from candy_bio.hardware.live.templates import remove_template

    print(printable(f"Removed {remove_template(templates, name)}"))


def _require_simulator(simulate: bool, shown: str | None, species: str, pose: int | None) -> None:
    if (shown or species or pose is not None) and not simulate:
        raise InputError(
            "--as, --species and --pose tell the simulator what to show; add --simulate, or leave them out"
        )


@contextmanager
def _operator(station: "Station", prompt: bool | None, preview: bool) -> Iterator["Operator"]:
    """`live` keeps no pictures, so a preview's file lasts only as long as the command."""
    if not preview:
        yield stations.operator_for(station, prompt)
        return
    with scratch_folder() as scratch, stations.preview_of(station, preview, scratch / "preview.png") as shown:
        yield stations.operator_for(station, prompt, shown)


def _gate(station: "Station", matcher: _Choice, detector: _Choice, allow_changed_code: bool) -> "Gate":
    from candy_bio.hardware import Detection, Gate, Matching

    run, pad_run = _usable_run(matcher.folder, station), _usable_run(detector.folder, station)
    matching = Matching(
        run, pipeline=matcher.pipeline, criterion=matcher.criterion, allow_changed_code=allow_changed_code
    )
    detection = Detection(
        pad_run,
        pipeline=detector.pipeline,
        criterion=detector.criterion,
        allow_changed_code=allow_changed_code,
    )
    return Gate(station, matching, detection)


def _usable_run(folder: Path, station: "Station") -> "Run":
    from candy_bio.hardware.live.gate import require_fit_for_thresholds
    from candy_bio.reports import load_runs

    runs = load_runs(folder)
    if len(runs) != 1:
        raise InputError(f"{folder} holds {len(runs)} runs; give the subfolder of one")
    require_fit_for_thresholds(f"the run in {folder}", runs[0].simulated, station)  # before the slow part
    return runs[0]


def _conclude(name: str, success: str, decision: "Decision", gate: "Gate", as_json: bool) -> None:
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
    lines = _lines(report, stations.rig_in_words(gate.station), decision)
    print(json.dumps(plain(report), indent=2) if as_json else "\n".join(lines))
    if not decision.accepted:
        raise typer.Exit(REJECTED)


def _described(check: "Check", scorer: "Scorer") -> dict[str, Any]:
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


def _lines(report: dict[str, Any], rig: str, decision: "Decision") -> Iterator[str]:
    reason = f": {report['reason']}" if report["reason"] else ""
    yield f"{report['decision'].upper()} {report['name']} on {rig}{reason}"
    checks = {key: report[key] for key in ("match", "pad") if report[key]}
    for key, check in checks.items():
        comparison = f"{check['score']:9.4f} {'>=' if check['passed'] else '< '} {check['threshold']:9.4f}"
        origin = f"{check['pipeline']} on {check['protocol']}, threshold at {check['criterion']}"
        yield f"  {key:5} {comparison}  {origin}"
    if decision.furthest_cue:
        yield f"  furthest cue: {decision.furthest_cue}"
    for key, check in checks.items():
        yield from (f"Note on {key}: {note}" for note in check["notes"])
