"""`candy-bio live enrol` and `live verify`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer
from typer import Argument, Option

from candy_bio.core.errors import InputError
from candy_bio.core.files import require_writable
from candy_bio.scripts import options
from candy_bio.scripts.console import prints_to_stderr, say
from candy_bio.scripts.models.deciding import REJECTED, AllowChangedCode
from candy_bio.scripts.rig import options as rig_options
from candy_bio.scripts.rig import stations

if TYPE_CHECKING:
    from candy_bio.hardware import Decision, Gate, Presentation, Station
    from candy_bio.hardware.live.gate import Check
    from candy_bio.hardware.live.scorers import Scorer
    from candy_bio.runs.run import Run

app = typer.Typer(name="live", help="Enrol and verify people at a rig.", no_args_is_help=True)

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
Species = Annotated[str, Option(metavar="NAME", help="With --simulate: show this attack, such as A1.")]
Pose = Annotated[int, Option(min=0, metavar="N", help="With --simulate: another number is another pose.")]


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
    templates: Templates = Path("templates"),
    replace: Annotated[bool, Option("--replace", help="Replace this name's template.")] = False,
    rig: rig_options.Rig = None,
    simulate: rig_options.Simulate = False,
    replay: rig_options.Replay = None,
    calibration: rig_options.Calibration = None,
    prompt: rig_options.Prompt = None,
    pipeline: Pipeline = None,
    pad_pipeline: PadPipeline = None,
    pad_criterion: PadCriterion = None,
    allow_changed_code: AllowChangedCode = False,
    shown: Shown = None,
    species: Species = "",
    pose: Pose = 101,
    as_json: options.Json = False,
) -> None:
    """Capture a hand and, if it is bona fide, keep its template."""
    from candy_bio.hardware.live.templates import template_path, write_template

    if template_path(templates, name).exists() and not replace:
        raise InputError(f'"{name}" is already enrolled in {templates}; to enrol again, add --replace')
    require_writable(templates)
    presentation = _presentation(name, hand, simulate, shown, species, pose)
    matcher, detector = _Choice(run, pipeline), _Choice(pad_run, pad_pipeline, pad_criterion)
    with prints_to_stderr(), stations.ready_station(rig, simulate, replay, calibration) as station:
        gate = _gate(station, matcher, detector, allow_changed_code)
        decision, template = gate.enrol(name, presentation, stations.operator_for(station, prompt))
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
    pipeline: Pipeline = None,
    pad_pipeline: PadPipeline = None,
    criterion: Criterion = None,
    pad_criterion: PadCriterion = None,
    allow_changed_code: AllowChangedCode = False,
    shown: Shown = None,
    species: Species = "",
    pose: Pose = 102,
    as_json: options.Json = False,
) -> None:
    """Capture a hand and compare it with a template. Exits with 0 if accepted, and 3 if rejected."""
    from candy_bio.hardware.live.templates import read_template

    template = read_template(templates, name)
    presentation = _presentation(name, template.hand, simulate, shown, species, pose)
    matcher, detector = _Choice(run, pipeline, criterion), _Choice(pad_run, pad_pipeline, pad_criterion)
    with prints_to_stderr(), stations.ready_station(rig, simulate, replay, calibration) as station:
        gate = _gate(station, matcher, detector, allow_changed_code)
        decision = gate.verify(template, presentation, stations.operator_for(station, prompt))
    _conclude(name, "accepted", decision, gate, as_json)


def _presentation(
    name: str, hand: str, simulate: bool, shown: str | None, species: str, pose: int
) -> "Presentation":
    from candy_bio.hardware import Presentation

    if (shown or species) and not simulate:
        raise InputError(
            "--as and --species tell the simulator what to show; add --simulate, or leave them out"
        )
    return Presentation(shown or name, hand, pose, species)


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
    }
    lines = _lines(report, stations.rig_in_words(gate.station))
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


def _lines(report: dict[str, Any], rig: str) -> Iterator[str]:
    reason = f": {report['reason']}" if report["reason"] else ""
    yield f"{report['decision'].upper()} {report['name']} on {rig}{reason}"
    checks = {key: report[key] for key in ("match", "pad") if report[key]}
    for key, check in checks.items():
        comparison = f"{check['score']:9.4f} {'>=' if check['passed'] else '< '} {check['threshold']:9.4f}"
        origin = f"{check['pipeline']} on {check['protocol']}, threshold at {check['criterion']}"
        yield f"  {key:5} {comparison}  {origin}"
    for key, check in checks.items():
        yield from (f"Note on {key}: {note}" for note in check["notes"])
