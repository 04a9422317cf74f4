"""The matcher and the attack detector of finished runs, for one capture at a time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from candy_bio.core.errors import AcquisitionError, CandyError, InputError
from candy_bio.core.samples import LitFrames
from candy_bio.database import Capture
from candy_bio.database.readers.images import read_image
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.pad import fit_detector
from candy_bio.experiments.runs.provenance import parameters
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runtime.chain import load
from candy_bio.experiments.runtime.fitting import without_training
from candy_bio.experiments.runtime.matching import compare
from candy_bio.experiments.runtime.preparation import prepare
from candy_bio.hardware.live.rebuilding import RebuiltRun
from candy_bio.hardware.live.templates import Template
from candy_bio.imaging.intensity import normalise, normalise_frames
from candy_bio.metrics import fit_fusion
from candy_bio.metrics.table import ATTACK, MATED

WITNESS = Path(__file__).with_name("witness.png")
"""A simulated hand. It is a file because it must never change: every stored template depends on it."""
MAX_DRIFT = 0.05
"""How far the witness's score against itself may move, as a share of the way to a stranger's score."""


class Matching(RebuiltRun):
    """From a capture to its fingers' features, and from two sets of those to the hand's score."""

    task, option = "verification", "--pipeline"

    def __init__(self, run: Run, engine: Engine, pipeline: Any = None, criterion: str | None = None) -> None:
        super().__init__(run, pipeline, criterion)
        sides = self.protocol.catalogues
        if any(side["template_id"].duplicated().any() for side in sides):
            raise InputError(f"{self.label} has templates of several frames, but a live template has one")
        self.channel = _channel(pd.concat(sides), self.label)
        self._comparer = prepare(self.protocol, self.pipeline, engine)
        fingers, dev = run.score_tables["finger"]["dev"], run.score_tables["hand"]["dev"]
        licit = dev.kinds != ATTACK
        by_finger = fingers.scores.reshape(len(dev), -1)
        self._fusion = fit_fusion(by_finger[licit], dev.kinds[licit] == MATED)

        def score_row(row: int) -> float:
            keys = [fingers.column(name).at(row) for name in ("bio_ref_key", "probe_key")]
            pair = (self._features(load(source)) for source in self._rows(sides, keys)["source"])
            return self._finger_scores(*pair)[0, row % by_finger.shape[1]]

        self._require_same_scores(fingers, score_row)
        self._require_same_scores(dev, self._fusion(by_finger).__getitem__)
        self.made_by = {"pipeline": run.pipeline, **self.channel, **parameters(self.pipeline)}
        self.witness = self._witness()
        self._stranger = np.nanmedian(by_finger[licit & (dev.kinds != MATED)])
        if self.witness is None:
            # Parameters do not pin down a user's code or what a step has learnt. The run's scores do.
            self.made_by["run"] = xxhash.xxh3_64_hexdigest(fingers.scores.astype(np.float32).tobytes())

    def difference_from(self, template: Template) -> str:
        """Why this matcher cannot use the template; empty if it can."""
        then, now = template.made_by, self.made_by
        keys = list({**now, **then})
        if template.witness and self.witness:  # they show whether an added or dropped parameter matters
            keys = [key for key in keys if key in then and key in now]
        for key in keys:
            if then.get(key) != now.get(key):
                return f"was made with {key} = {then.get(key)!r}, but this run has {now.get(key)!r}"
        if template.witness and self.witness and not self._alike(template.witness, self.witness):
            return f"was made by a release whose {self.run.pipeline} gives other features"
        return ""

    def _witness(self) -> list[Any] | None:
        learns = any(without_training(step) is None for _, step in self.pipeline.steps[:-1])
        if learns or not self.built_in:
            return None
        try:
            return self._features(normalise(read_image(WITNESS)))
        except AcquisitionError:
            return None

    def _alike(self, then: list[Any], now: list[Any]) -> bool:
        """The matcher is the judge, since only it knows which differences between features count."""
        try:
            crossed = self._finger_scores(then, now)
        except (CandyError, IndexError):  # features of another shape, or of more fingers
            return False
        same = self._finger_scores(now, now)
        return bool(np.all(abs(same - crossed) <= MAX_DRIFT * abs(same - self._stranger)))

    def features(self, capture: Capture) -> list[Any]:
        return self._features(normalise(_vein_frame(capture, self.channel)))

    def score(self, reference: list[Any], probe: list[Any]) -> float:
        return float(self._fusion(self._finger_scores(reference, probe))[0])

    def _finger_scores(self, reference: list[Any], probe: list[Any]) -> Any:
        pair = [("the template", reference)], [("the probe", probe)]
        return compare(self._comparer.name, self._comparer.matcher, *pair)[0]

    def _features(self, image: Any) -> list[Any]:
        return self._comparer.chain.uncached(image, "the capture")


class Detection(RebuiltRun):
    """From a capture to its PAD score."""

    task, option = "pad", "--pad-pipeline"

    def __init__(self, run: Run, engine: Engine, pipeline: Any = None, criterion: str | None = None) -> None:
        super().__init__(run, pipeline, criterion)
        table = run.score_tables["hand"]["train"]
        keys = table.column("test_label")
        train = self._rows(self.protocol.catalogues, [keys.at(row) for row in range(len(table))])
        self.channel = _channel(train, self.label)
        self._detector = fit_detector(
            replace(self.protocol, groups={**self.protocol.groups, "train": train}), self.pipeline, engine
        )
        self._require_same_scores(table, lambda row: self._detector.score_one(load(train["source"][row])))
        self._example = train["source"][table.scored.argmax()].load()

    def score(self, capture: Capture) -> float:
        """The detector is given what it was trained on, or nothing."""
        if np.asarray(self._example).dtype.kind != "f":  # corrected frames are floats, and raw ones are not
            capture = replace(capture, calibration={})
        elif not capture.calibration:
            raise InputError(f"{self.label} was trained on calibrated captures; run `candy-bio calibrate`")
        if not isinstance(self._example, LitFrames):
            return self._detector.score_one(normalise(_vein_frame(capture, self.channel)))
        frames = capture.lit_frames(_camera(capture, self.channel))
        have, need = (f"{len(f.lights)} lights and {sorted(f.bands)} nm" for f in (frames, self._example))
        if have != need:
            raise InputError(f'{self.label} was trained on {need}, but rig "{capture.rig.name}" has {have}')
        return self._detector.score_one(normalise_frames(frames))


def _channel(catalogue: pd.DataFrame, label: str) -> dict[str, Any]:
    """The camera and wavelength that a run's samples have, where its data names them."""
    channel = {}
    for name, kind in (("camera", str), ("wavelength", int)):
        values = catalogue[name].dropna().unique() if name in catalogue else []
        if len(values) > 1:
            raise InputError(f"{label} mixes more than one {name}, so its threshold fits none of them")
        if len(values):
            channel[name] = kind(values[0])
    return channel


def _camera(capture: Capture, channel: dict[str, Any]) -> str:
    camera = channel.get("camera", capture.rig.cameras_for(None)[0].name)
    if camera not in capture.frames:
        raise InputError(f'the run used camera "{camera}", which rig "{capture.rig.name}" lacks')
    return camera


def _vein_frame(capture: Capture, channel: dict[str, Any]) -> Any:
    camera, wanted = _camera(capture, channel), channel.get("wavelength")
    for index, step in enumerate(capture.steps(camera)):
        if step.role == "vein" and wanted in (None, step.wavelength):
            return capture.frame(camera, index)
    raise InputError(f'the run used vein frames at {wanted} nm, which rig "{capture.rig.name}" lacks')
