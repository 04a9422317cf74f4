"""The matcher and the attack detector of finished runs, for one capture at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from candy_bio import simulation
from candy_bio.core.errors import AcquisitionError, CandyError, InputError
from candy_bio.core.samples import LitFrames
from candy_bio.database import Capture
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.folds import fitted_fusion
from candy_bio.experiments.pad import Training
from candy_bio.experiments.runs.provenance import parameters
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runtime.chain import load
from candy_bio.experiments.runtime.fitting import learns
from candy_bio.experiments.runtime.matching import compare
from candy_bio.experiments.runtime.preparation import prepare
from candy_bio.hardware.live.evidence import doubt_about_detector, doubt_about_matcher
from candy_bio.hardware.live.rebuilding import RebuiltRun
from candy_bio.hardware.live.templates import Template
from candy_bio.imaging.intensity import normalise, normalise_frames
from candy_bio.metrics.table import NON_MATED
from candy_bio.rigs import Step, load_rig

MAX_DRIFT = 0.05
"""How far the witness's score against itself may move, as a share of the way to a stranger's score."""


class Matching(RebuiltRun):
    """From a capture to its fingers' features, and from two sets of those to the hand's score.

    Parameters
    ----------
    run : Run
        A `verify` run on four-finger hands. One that cannot support its threshold is refused.
    engine : Engine
        Does any fitting.
    pipeline : str or Pipeline, optional
        The run's pipeline, if it is not built in.
    criterion : str, optional
        Sets the threshold, on the run's scores. By default the run's first.
    """

    task, option = "verification", "--pipeline"
    doubt = staticmethod(doubt_about_matcher)

    def __init__(self, run: Run, engine: Engine, pipeline: Any = None, criterion: str | None = None) -> None:
        super().__init__(run, pipeline, criterion)
        sides = self.protocol.catalogues
        if any(side["template_id"].duplicated().any() for side in sides):
            raise InputError(f"{self.label} has templates of several frames, but a live template has one")
        self.channel = _channel(pd.concat(sides), self.label)
        engine.begin_run(self.seed)
        self._comparer = prepare(self.protocol, self.pipeline, engine)
        fingers, dev = run.score_tables["finger"]["dev"], run.score_tables["hand"]["dev"]
        by_finger = fingers.scores.reshape(len(dev), -1)
        self._fusion = fitted_fusion(by_finger, dev, run.provenance.get("fusion", "svm"))

        def score_row(row: int) -> float:
            keys = [fingers.column(name).at(row) for name in ("bio_ref_key", "probe_key")]
            pair = (self._features(load(source)) for source in self._rows(sides, keys)["source"])
            return self._finger_scores(*pair)[0, row % by_finger.shape[1]]

        self._require_same_scores(fingers, score_row)
        if (judged := run.score_tables["hand"].get("eval")) is not None:  # dev's scores may be out of fold
            fused = self._fusion(run.score_tables["finger"]["eval"].scores.reshape(len(judged), -1))
            self._require_same_scores(judged, fused.__getitem__)
        self.made_by = {"pipeline": run.pipeline, **self.channel, **parameters(self.pipeline)}
        self._stranger = np.nanmedian(by_finger[dev.kinds == NON_MATED])
        self._has_witness = self.built_in and not any(learns(step) for _, step in self.pipeline.steps)
        if not self._has_witness:
            # Parameters do not pin down a user's code or what a step has learnt. The run's scores do.
            self.made_by["run"] = xxhash.xxh3_64_hexdigest(fingers.scores.astype(np.float32).tobytes())

    def difference_from(self, template: Template) -> str:
        """Why this matcher cannot use the template; empty if it can."""
        then, now = template.made_by, self.made_by
        keys = list({**now, **then})
        witnessed = self._has_witness and bool(template.witness)
        if witnessed:  # it shows whether an added or dropped parameter matters
            keys = [key for key in keys if key in then and key in now]
        for key in keys:
            if then.get(key) != now.get(key):
                return f"was made with {key} = {then.get(key)!r}, but this run has {now.get(key)!r}"
        if witnessed and not self._makes_alike(template.witness_picture, template.witness):
            return f"was made by a release whose {self.run.pipeline} gives other features"
        return ""

    def witness(self) -> tuple[list[Any], Any] | tuple[None, None]:
        """A simulated hand's features and its picture, by which a later release checks its own features."""
        if not self._has_witness:
            return None, None
        rig = load_rig()
        frame = simulation.Presentation(1, "right", 1, "", seed=0, rig=rig).render(
            rig.cameras[0], rig.sequence[0]
        )
        picture = np.round(255 * normalise(frame)).astype(np.uint8)
        try:
            return self._features(normalise(picture)), picture
        except AcquisitionError:  # the run's settings do not suit it
            return None, None

    def _makes_alike(self, picture: Any, then: Any) -> bool:
        """The matcher is the judge, since only it knows which differences between features count."""
        if picture is None:  # format 1 did not keep it
            return False
        try:
            now = self._features(normalise(picture))
            crossed = self._finger_scores(then, now)
        except (CandyError, IndexError):  # features of another shape, or of more fingers
            return False
        same = self._finger_scores(now, now)
        return bool(np.all(abs(same - crossed) <= MAX_DRIFT * abs(same - self._stranger)))

    def features(self, capture: Capture) -> list[Any]:
        """What the matcher takes of the capture's vein frame, for each finger."""
        camera = _camera(capture, self.channel)
        return self._features(normalise(capture.frame(camera, _vein_index(capture, camera, self.channel))))

    def features_during(self, capture: Capture, steps: Sequence[Step]) -> list[Any]:
        """Those of the mean of what the matcher's camera saw under these lights."""
        camera = _camera(capture, self.channel)
        frames = [capture.frames[camera][capture.steps(camera).index(step)] for step in steps]
        return self._features(normalise(np.mean(frames, axis=0, dtype=np.float32)))

    def score(self, reference: list[Any], probe: list[Any]) -> float:
        return float(self._fusion(self._finger_scores(reference, probe))[0])

    def _finger_scores(self, reference: list[Any], probe: list[Any]) -> Any:
        pair = [("the template", reference)], [("the probe", probe)]
        matcher = self._comparer.matcher
        with matcher.calling():
            return compare(matcher.name, matcher.step, *pair)[0]

    def _features(self, image: Any) -> list[Any]:
        return self._comparer.chain.uncached(image, "the capture")


class Detection(RebuiltRun):
    """From a capture to its PAD score.

    Parameters
    ----------
    run : Run
        A `pad` run on four-finger hands. One whose detector does not stop attacks is refused.
    engine, pipeline, criterion
        As for `Matching`.
    """

    task, option = "pad", "--pad-pipeline"
    doubt = staticmethod(doubt_about_detector)

    def __init__(self, run: Run, engine: Engine, pipeline: Any = None, criterion: str | None = None) -> None:
        super().__init__(run, pipeline, criterion)
        table = run.score_tables["hand"]["train"]
        keys = table.column("test_label")
        train = self._rows(self.protocol.catalogues, [keys.at(row) for row in range(len(table))])
        self.channel = _channel(train, self.label)
        engine.begin_run(self.seed)
        self._detector = Training.of(
            replace(self.protocol, groups={**self.protocol.groups, "train": train}), self.pipeline, engine
        ).fit()
        *_, judged = (
            one for group, one in run.score_tables["hand"].items() if group != "train"
        )  # not out of fold

        def score_row(row: int) -> float:
            [source] = self._rows(self.protocol.catalogues, [judged.column("test_label").at(row)])["source"]
            return self._detector.score_one(load(source))

        self._require_same_scores(judged, score_row)
        self._example = train["source"][table.scored.argmax()].load()

    def steps_judged(self, capture: Capture) -> list[Step]:
        """The steps of the rig's sequence whose frames the detector's verdict is on."""
        camera = _camera(capture, self.channel)
        steps = capture.steps(camera)
        if not isinstance(self._example, LitFrames):
            return [steps[_vein_index(capture, camera, self.channel)]]
        first = min(step.shot for step in steps if step.role == "photometric")
        return [step for step in steps if step.role == "photometric" and step.shot == first]

    def score(self, capture: Capture) -> float:
        """The detector is given what it was trained on, or nothing."""
        if np.asarray(self._example).dtype.kind != "f":  # corrected frames are floats, and raw ones are not
            capture = replace(capture, calibration={})
        elif not capture.calibration:
            raise InputError(f"{self.label} was trained on calibrated captures; run `candy-bio calibrate`")
        camera = _camera(capture, self.channel)
        if not isinstance(self._example, LitFrames):
            return self._detector.score_one(
                normalise(capture.frame(camera, _vein_index(capture, camera, self.channel)))
            )
        frames = capture.lit_frames(camera)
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


def _vein_index(capture: Capture, camera: str, channel: dict[str, Any]) -> int:
    wanted = channel.get("wavelength")
    for index, step in enumerate(capture.steps(camera)):
        if step.role == "vein" and wanted in (None, step.wavelength):
            return index
    raise InputError(f'the run used vein frames at {wanted} nm, which rig "{capture.rig.name}" lacks')
