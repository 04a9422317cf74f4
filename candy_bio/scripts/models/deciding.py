"""`candy-bio match` and `candy-bio detect`."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.tables import printable
from candy_bio.scripts import options
from candy_bio.scripts.console import prints_to_stderr

if TYPE_CHECKING:
    from candy_bio.models.model import Model

app = typer.Typer()

REJECTED = 3
"""The exit status; 1 is an error, and 2 a mistake in the command."""

RunFolder = Annotated[Path, Argument(metavar="RUN", help="The run folder whose model decides.")]
Pipeline = Annotated[
    str | None, Option("--pipeline", "-p", metavar="P", help="The run's pipeline, if it has your own code.")
]
Criterion = Annotated[
    str | None,
    Option("--criterion", "-c", metavar="TEXT", help="One of the run's, or threshold=X. Default: its first."),
]
AllowChangedCode = Annotated[
    bool, Option("--allow-changed-code", help="Use the model even if your code has changed since its run.")
]


@app.command()
def match(
    run: RunFolder,
    reference: Annotated[str, Argument(metavar="REFERENCE", help="An image or a capture file.")],
    probe: Annotated[str, Argument(metavar="PROBE", help="Another.")],
    pipeline: Pipeline = None,
    criterion: Criterion = None,
    allow_changed_code: AllowChangedCode = False,
    as_json: options.Json = False,
) -> None:
    """Compare two files with a `verify` run's model. Exits with 0 if accepted, and 3 if rejected."""
    from candy_bio.models.folder import load_model

    def score() -> float:
        features = []
        for name in (reference, probe):
            try:
                features.append([model.features(name)])
            except AcquisitionError as error:
                raise AcquisitionError(f"{name}: {error}") from None
        return model.fused(model.part_scores(*features)).item()

    with prints_to_stderr():
        model = load_model(run, pipeline, allow_changed_code=allow_changed_code)
        model.require_task("verification")
        criterion, threshold = model.threshold_at(criterion)
        decision = _decided(score, threshold)
    _conclude(model, criterion, decision, [_line(decision)], as_json)


@app.command()
def detect(
    run: RunFolder,
    samples: Annotated[list[str], Argument(metavar="SAMPLE...", help="Images or capture files.")],
    pipeline: Pipeline = None,
    criterion: Criterion = None,
    allow_changed_code: AllowChangedCode = False,
    as_json: options.Json = False,
) -> None:
    """Judge files with a `pad` run's model. Exits with 0 if all are bona fide, and 3 if any is rejected."""
    from candy_bio.baselines.pad.cues import Cue
    from candy_bio.models.folder import load_model

    with prints_to_stderr():
        model = load_model(run, pipeline, allow_changed_code=allow_changed_code)
        model.require_task("pad")
        criterion, threshold = model.threshold_at(criterion)
        each = [_detected(model, name, threshold) for name in samples]
    worst = min(each, key=lambda one: -math.inf if one["score"] is None else one["score"])
    lines = []
    for one in each:
        lines.append(f"{_line(one)}  {one['sample']}")
        if one["furthest_cue"]:
            lines[-1] += f"  (furthest cue: {Cue(**one['furthest_cue'])})"
    _conclude(model, criterion, worst | {"samples": each}, lines, as_json)


def _detected(model: "Model", name: str, threshold: float) -> dict[str, Any]:
    """The decision on one presentation, with its furthest cue if the detector has named cues."""
    cues = []

    def score() -> float:
        features = model.features(name)
        cues.extend(model.cues_of(features))
        return model.verdict(features)

    decision = _decided(score, threshold)
    return {"sample": name, **decision, "furthest_cue": cues[0]._asdict() if cues else None}


def _decided(scoring: Callable[[], float], threshold: float) -> dict[str, Any]:
    """What cannot be scored is rejected."""
    try:
        score, failure = scoring(), ""
    except AcquisitionError as error:
        score, failure = None, str(error)
    accepted = score is not None and score >= threshold
    return {"score": score, "threshold": threshold, "accepted": accepted, "failure": failure}


def _line(decision: dict[str, Any]) -> str:
    if decision["score"] is None:
        return f"REJECTED  no score ({decision['failure']})"
    word, sign = ("ACCEPTED", ">=") if decision["accepted"] else ("REJECTED", "<")
    return f"{word}  {decision['score']:.6g} {sign} {decision['threshold']:.6g}"


def _conclude(
    model: "Model", criterion: str, decision: dict[str, Any], lines: list[str], as_json: bool
) -> None:
    if as_json:
        about = {"pipeline": model.name, "criterion": criterion, "simulated": model.simulated}
        # JSON has no infinity, so it is written as text, as in a run's results.
        print(
            json.dumps(
                json.loads(json.dumps(decision | about), parse_constant=lambda word: str(float(word))),
                indent=2,
            )
        )
    else:
        lines = [*lines, f"{model.name} at {criterion}, {model.history}"]
        lines += [
            "The model was made on SIMULATED data: its threshold says nothing of real hands."
        ] * model.simulated
        print("\n".join(map(printable, lines)))
    if not decision["accepted"]:
        raise typer.Exit(REJECTED)
