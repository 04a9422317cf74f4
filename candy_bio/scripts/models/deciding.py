"""`candy-bio match` and `detect`: a kept model decides about files. What cannot be scored is rejected."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.tables import printable
from candy_bio.experiments.request import OTHER_MODEL
from candy_bio.scripts import options
from candy_bio.scripts.console import prints_to_stderr
from candy_bio.scripts.options import option
from candy_bio.scripts.output import REJECTED

if TYPE_CHECKING:
    from candy_bio.models.model import Model

_Decision = dict[str, Any]
"""As the JSON gives it: score, threshold, accepted and failure."""

RunFolder = Annotated[Path, Argument(metavar="RUN", help="The run folder whose model decides.")]
Pipeline = Annotated[
    str | None,
    option(
        "--pipeline",
        "-p",
        metavar="PIPELINE",
        help="The run's pipeline, as in my.py:pipeline. It is needed only if the run has steps of your own.",
    ),
]
Criterion = Annotated[
    str | None,
    option(
        "--criterion",
        "-c",
        metavar="TEXT",
        help="Which of the model's thresholds to use: one of its run's criteria, or threshold=0.5. Default: "
        "the run's first.",
        section=OTHER_MODEL,
    ),
]


def match(
    run: RunFolder,
    reference: Annotated[str, Argument(metavar="REFERENCE", help="The enrolled image or capture file.")],
    probe: Annotated[str, Argument(metavar="PROBE", help="The image or capture file to compare with it.")],
    pipeline: Pipeline = None,
    criterion: Criterion = None,
    allow_changed_code: options.AllowChangedCode = False,
    as_json: options.Json = False,
) -> None:
    """Decide whether two files show the same hand or finger.

    It uses the model and the threshold of a `verify` run. The exit status is 0 if the probe is accepted, and
    3 if it is rejected.
    """
    from candy_bio.models.folder import load_model

    with prints_to_stderr():
        model = load_model(run, pipeline, allow_changed_code=allow_changed_code)
        model.require_task("verification")
        criterion, threshold = model.threshold_at(criterion)
        decision = _match_files(model, reference, probe, threshold)
    _print_and_exit(model, criterion, decision, [_line(decision)], as_json)


def detect(
    run: RunFolder,
    samples: Annotated[list[str], Argument(metavar="SAMPLE", help="One or more images or capture files.")],
    pipeline: Pipeline = None,
    criterion: Criterion = None,
    allow_changed_code: options.AllowChangedCode = False,
    as_json: options.Json = False,
) -> None:
    """Decide whether files show a real hand or an attack.

    It uses the model and the threshold of a `pad` run. The exit status is 0 if all the files are accepted as
    real (bona fide), and 3 if any is rejected.
    """
    from candy_bio.baselines.pad.cues import Cue
    from candy_bio.models.folder import load_model

    with prints_to_stderr():
        model = load_model(run, pipeline, allow_changed_code=allow_changed_code)
        model.require_task("pad")
        criterion, threshold = model.threshold_at(criterion)
        decisions = [_detect_in_file(model, name, threshold) for name in samples]

    lines = []
    for decision in decisions:
        line = f"{_line(decision)}  {decision['sample']}"
        if decision["furthest_cue"]:
            line += f"  (furthest cue: {Cue(**decision['furthest_cue'])})"
        lines.append(line)
    lowest = min(decisions, key=lambda one: -math.inf if one["score"] is None else one["score"])
    _print_and_exit(model, criterion, lowest | {"samples": decisions}, lines, as_json)


def _match_files(model: "Model", reference: str, probe: str, threshold: float) -> _Decision:
    """The decision on one pair of files."""
    features = []
    for name in (reference, probe):
        try:
            features.append([model.features(name)])
        except AcquisitionError as error:
            return _decision(None, threshold, f"{name}: {error}")
    try:
        return _decision(model.fused(model.part_scores(*features)).item(), threshold)
    except AcquisitionError as error:
        return _decision(None, threshold, str(error))


def _detect_in_file(model: "Model", name: str, threshold: float) -> _Decision:
    """The decision on one file. If the detector names its cues, the one furthest from bona fide is added."""
    furthest_cue = None
    try:
        features = model.features(name)
        if cues := model.cues_of(features):
            furthest_cue = cues[0]._asdict()
        decision = _decision(model.verdict(features), threshold)
    except AcquisitionError as error:
        decision = _decision(None, threshold, str(error))
    return {"sample": name, **decision, "furthest_cue": furthest_cue}


def _decision(score: float | None, threshold: float, failure: str = "") -> _Decision:
    """The decision on a score, or with None on a failure."""
    accepted = score is not None and score >= threshold
    return {"score": score, "threshold": threshold, "accepted": accepted, "failure": failure}


def _line(decision: _Decision) -> str:
    """A decision in words, such as "ACCEPTED  0.31 >= 0.14"."""
    if decision["score"] is None:
        return f"REJECTED  no score ({decision['failure']})"
    word, sign = ("ACCEPTED", ">=") if decision["accepted"] else ("REJECTED", "<")
    return f"{word}  {decision['score']:.6g} {sign} {decision['threshold']:.6g}"


def _print_and_exit(
    model: "Model", criterion: str, decision: _Decision, lines: list[str], as_json: bool
) -> None:
    """Print the decision and which model made it. A rejection sets the exit status."""
    if as_json:
        about = {"pipeline": model.name, "criterion": criterion, "simulated": model.simulated}
        print(_strict_json(decision | about))
    else:
        lines = [*lines, f"{model.name} at {criterion}, {model.history}"]
        if model.simulated:
            lines.append("The model was made on SIMULATED data: its threshold says nothing of real hands.")
        print("\n".join(map(printable, lines)))
    if not decision["accepted"]:
        raise Exit(REJECTED)


def _strict_json(content: dict[str, Any]) -> str:
    """JSON in which infinity is the text "inf", as in a run's results. JSON has no number for it."""
    with_text = json.loads(json.dumps(content), parse_constant=lambda word: str(float(word)))
    return json.dumps(with_text, indent=2)
