"""`inspect`: a figure of one sample or of one pair, and the result in words."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from candy_bio.baselines.steps import parts_of
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.progress import Progress, silent
from candy_bio.database.dataset import Data
from candy_bio.inspection.choices import Choices, Opened, open_choices
from candy_bio.inspection.detector_picture import draw_detector
from candy_bio.inspection.picture import draw_stages
from candy_bio.inspection.reasons import find_reasons
from candy_bio.inspection.stages import Trace, match, trace
from candy_bio.models.model import Model
from candy_bio.runs.job import PipelineLike, ProtocolLike
from candy_bio.runs.run import Run


@dataclass(frozen=True)
class Inspection:
    """What `examine` found."""

    figure: Figure
    findings: Sequence[str]
    """Lines to print: why a sample was refused, the score or the decision, and the furthest cue."""


def inspect(
    *samples: str | Path,
    protocol: ProtocolLike | None = None,
    pad: bool = False,
    model: str | PathLike[str] | Run | Model | None = None,
    criterion: str | None = None,
    allow_changed_code: bool = False,
    pipeline: PipelineLike | None = None,
    anatomy: Anatomy | None = None,
    settings: Mapping[str, Any] | None = None,
    cache: str | Path | None = None,
    data: Data | None = None,
    subjects: int | None = None,
    seed: int | None = None,
    progress: Progress | None = None,
) -> Figure:
    """Draw a sample through each step, a pair with their templates overlaid, or why a detector decided.

    Without `model`, steps that learn are fitted on the protocol, and a line on stderr says so.

    Parameters
    ----------
    *samples : str or path
        One sample, or a reference and a probe. Each is a file, or a key or template id of `protocol`.
    protocol : str, path or protocol, optional
        Where keys and bona fide pictures are looked up, and what steps that learn are fitted on. By default
        that of the model's run, or else P5, or candy for `pad`.
    pad : bool
        Draw an attack detector's steps, and which parts of the picture moved its score. A detector's `model`
        needs no `pad`.
    model : path, Run or Model, optional
        A finished run. Its fitted steps are used as they are, and its threshold and decision are shown.
    criterion : str, optional
        Which of the model's thresholds decides, or "threshold=X". By default its first.
    allow_changed_code : bool
        As for `load_model`.
    pipeline : str, path or Pipeline, optional
        As for `verify`. With `model`, it only gives the code of your own steps.
    anatomy, settings, cache, data, subjects, progress
        As for `verify`.
    seed : int, optional
        Fixes simulated data and every random choice. By default the model's, or else 0.

    Returns
    -------
    matplotlib.figure.Figure
    """
    choices = Choices(
        samples=[str(sample) for sample in samples],
        protocol=protocol,
        pad=pad,
        model=model,
        criterion=criterion,
        allow_changed_code=allow_changed_code,
        pipeline=pipeline,
        anatomy=anatomy,
        settings=settings,
        cache=cache,
        data=data,
        subjects=subjects,
        seed=seed,
        progress=progress or silent,
        say=partial(print, file=sys.stderr),
    )
    return examine(choices).figure


def examine(choices: Choices) -> Inspection:
    """Make the figure of `inspect`, and the lines that the command prints."""
    opened = open_choices(choices)
    # The last step is the matcher or the classifier, unless the steps end early at an untrained one.
    transformers = opened.links if opened.untrained_step else opened.links[:-1]
    traces = []
    for sample in opened.samples:
        try:
            traces.append(trace(sample.key, opened.loaded(sample.source), transformers))
        except AcquisitionError as error:  # it cannot even be read, so there is nothing to draw
            raise InputError(f"{sample.key}: {error}") from None
    examine_task = _examine_detector if opened.task == "pad" else _examine_matcher
    figure, verdict = examine_task(choices, opened, traces)

    findings = [f"{one.key}: {one.failure}" for one in traces if one.failure]
    findings += verdict
    if opened.model:
        findings.append(f"{opened.name}, {opened.model.history}")
    if _simulated(opened):
        findings.append(f"{_simulated(opened).capitalize()}: this says nothing of real hands.")
    return Inspection(figure, findings)


def _examine_matcher(choices: Choices, opened: Opened, traces: list[Trace]) -> tuple[Figure, list[str]]:
    """Draw one sample, or a reference and a probe. Return the figure and the lines of the verdict."""
    model = opened.model
    matches = match(opened.links[-1], *traces) if len(traces) == 2 else []
    parts = parts_of(link.step for link in opened.links)
    verdict = []
    if model and len(traces) == 2:
        part_scores = np.array([one.score for one in matches])
        score = model.fused(part_scores).item() if matches else None
        verdict.append(_decision(model, choices.criterion, score))
        if not model.form.single_frames:
            choices.say("The run's templates have several samples each. Only one of each is compared here.")
    elif model:
        criterion, threshold = model.threshold_at(choices.criterion)
        verdict.append(f"threshold {threshold:.6g} ({criterion}); name a probe too for a decision")
    return draw_stages(traces, matches, parts, [_heading(opened), *verdict]), verdict


def _examine_detector(choices: Choices, opened: Opened, traces: list[Trace]) -> tuple[Figure, list[str]]:
    """Draw one sample and the detector's reasons. Return the figure and the lines of the verdict."""
    [traced] = traces
    reasons, verdict = None, []
    if opened.untrained_step:
        verdict.append(
            f'no score, since step "{opened.untrained_step}" learns from data; give --model or --protocol'
        )
    elif not traced.failure:
        seed = opened.seed if choices.seed is None else choices.seed
        reasons = find_reasons(opened, traced, seed, choices.progress)

    if opened.model:
        verdict.append(_decision(opened.model, choices.criterion, reasons.score if reasons else None))
    elif reasons:
        verdict.append(f"score {reasons.score:.6g}; higher is bona fide, and only a --model has a threshold")
    if reasons and reasons.cues:
        verdict.append(f"furthest cue: {reasons.cues[0]}")
    return draw_detector(opened, traced, reasons, [_heading(opened), *verdict]), verdict


def _decision(model: Model, criterion: str | None, score: float | None) -> str:
    """Put the model's decision into words. A sample with no score is rejected."""
    criterion, threshold = model.threshold_at(criterion)
    if score is None:
        return f"REJECTED: no score, against the threshold {threshold:.6g} ({criterion})"
    word, sign = ("ACCEPTED", ">=") if score >= threshold else ("REJECTED", "<")
    return f"{word}: score {score:.6g} {sign} threshold {threshold:.6g} ({criterion})"


def _heading(opened: Opened) -> str:
    """Return the figure's first line: the pipeline's name, and any warnings."""
    notes = [_simulated(opened)] if _simulated(opened) else []
    if opened.model and opened.model.changed:
        notes.append("its code has changed since its run")
    return f"{opened.name} ({'; '.join(notes)})" if notes else opened.name


def _simulated(opened: Opened) -> str:
    """Say in a few words what is simulated, or return "" if nothing is."""
    if any(sample.simulated for sample in opened.samples):
        return "simulated data"
    if opened.model and opened.model.simulated:
        return "model made on simulated data"
    if opened.protocol and opened.protocol.origin.simulated:
        return "protocol of simulated data"
    return ""
