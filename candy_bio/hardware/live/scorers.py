"""The matcher and the attack detector of finished runs, for one capture at a time."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from candy_bio.baselines.pad.cues import Cue, doubt_about_threshold
from candy_bio.core.anatomies import traits_of
from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS, Task
from candy_bio.database import Capture
from candy_bio.hardware.live.evidence import doubt_about_detector, doubt_about_matcher
from candy_bio.hardware.live.templates import Template
from candy_bio.metrics import Criterion, ScoreTable
from candy_bio.models.folder import open_model
from candy_bio.models.people import file_digest
from candy_bio.models.weights import networks_used, weight_digests
from candy_bio.pipelines.parameters import parameters
from candy_bio.rigs import Rig, Step
from candy_bio.runs.run import KEPT, Run
from candy_bio.runtime.digest import is_built_in
from candy_bio.runtime.engine import Engine


class Scorer:
    """A run's kept model, with a threshold that the run's scores support.

    A subclass sets the `task` of its runs, the command line's `option` that names a user's pipeline, the
    function `doubt` that objects to an unsafe threshold, and in `stricter` which criteria raise a threshold.
    """

    task: Task
    option: str
    stricter: str
    doubt: Callable[[Mapping[str, ScoreTable], str, float], str]

    def __init__(self, run: Run, pipeline: Any, criterion: str | None, allow_changed_code: bool) -> None:
        self.run = run
        self.label = f"the {run.pipeline} run on {run.protocol}"
        if run.task != self.task:
            raise InputError(f"{self.label} is not a `{TASKS[self.task].command}` run")
        unit = "hand" if "hand" in run.tables else run.main_unit  # a hand's fingers are fused
        self.result = run.at(criterion or run.criteria[0], unit)
        # A threshold that the operator gives as a number is their own responsibility.
        is_given_as_number = (
            criterion and criterion != KEPT and Criterion.parse(criterion).threshold is not None
        )
        if not is_given_as_number:
            self._require_support()
        if isinstance(run.kept, Path):
            self.model = open_model(run.kept, pipeline, allow_changed_code, self.option)
        else:
            self.model = run.model
        _, last_step = self.model.steps[-1]
        if not is_given_as_number and (doubt := doubt_about_threshold(last_step, self.result.threshold)):
            raise InputError(f"{self.label} cannot support a decision: at {self.result.criterion} it {doubt}")
        model_criterion, model_threshold = self.model.threshold_at()
        if self.model.task != self.task or run.at(model_criterion, unit).threshold != model_threshold:
            raise InputError(
                f"{self.label} has other scores than its model gave; use the run that made the model"
            )
        self.channel = self.model.form.channel()
        self.simulated = run.simulated or self.model.simulated

    def vein_frame(self, rig: Rig) -> str:
        """Name in words the one frame of a rig's sequence that the model takes."""
        empty = Capture(rig, {camera.name: [] for camera in rig.cameras}, person="", hand="")
        camera = self.model.form.camera(empty)
        step = empty.steps(camera)[self.model.form.vein_index(empty)]
        return f'camera "{camera}" at {step.wavelength} nm'

    def _require_support(self) -> None:
        """Refuse the run if its own scores show that the threshold is not safe."""
        criterion = self.result.criterion
        rule = "eer" if criterion == KEPT else criterion  # neither names a target
        if doubt := self.doubt(self.run.score_tables[self.result.unit], rule, self.result.threshold):
            raise InputError(
                f"{self.label} cannot support a decision: at {criterion} it {doubt}; repeat it with "
                f"more people or a better pipeline, or raise its threshold with {self.stricter}"
            )


class Matching(Scorer):
    """From a capture to its features, and from two captures' features to their score.

    Parameters
    ----------
    run : Run
        A `verify` run. One that cannot support its threshold is refused.
    engine : Engine, optional
        Not needed, since the run's model is already fitted.
    pipeline : str or Pipeline, optional
        For a stored run whose steps are your own, its pipeline.
    criterion : str, optional
        Sets the threshold, on the run's scores. By default the run's first.
    allow_changed_code : bool
        As for `load_model`.
    """

    task, option = "verification", "--pipeline"
    stricter = "`candy-bio verify --criterion threshold=X`, whose rates are then not for publishing"
    doubt = staticmethod(doubt_about_matcher)

    def __init__(
        self,
        run: Run,
        engine: Engine | None = None,
        pipeline: Any = None,
        criterion: str | None = None,
        *,
        allow_changed_code: bool = False,
    ) -> None:
        super().__init__(run, pipeline, criterion, allow_changed_code)
        if not self.model.form.single_frames:
            raise InputError(f"{self.label} has templates of several frames, but a live template has one")
        if traits_of(self.model.anatomy).divided and self.model.fusion is None:
            raise InputError(f"{self.label} scores single fingers, and does not fuse them into hands")
        self.made_by = {"pipeline": run.pipeline, **self.channel, **parameters(self.model.pipeline)}
        networks = {name: file_digest(file) for name, file in networks_used(self.model.steps).items()}
        self.weights = networks | weight_digests(self.model.steps)
        if self.model.trained_on or not all(is_built_in(step) for _, step in self.model.steps):
            # Parameters do not pin down a user's code or what a step has learnt. The run's scores do.
            unfused = run.score_tables[run.main_unit]["dev"]
            self.made_by["run"] = xxhash.xxh3_64_hexdigest(unfused.scores.astype(np.float32).tobytes())

    def difference_from(self, template: Template) -> str:
        """Say why this matcher cannot use the template, or return "" if it can."""
        if template.anatomy != self.model.anatomy:
            return f"is of anatomy {template.anatomy}, but this run's is {self.model.anatomy}"
        enrolled, current = template.made_by, self.made_by
        for key in {**current, **enrolled}:
            # A release adds or drops a parameter only in a way that leaves the features as they were.
            is_added_or_dropped = "__" in key and not (key in enrolled and key in current)
            if enrolled.get(key) != current.get(key) and not is_added_or_dropped:
                return f"was made with {key} = {enrolled.get(key)!r}, but this run has {current.get(key)!r}"
        if "run" in current:  # the run's scores are the same, and so are its features
            return ""
        if template.weights is None:
            return "was made by release 0.1, whose features differ"
        for name, digest in self.weights.items():
            if template.weights.get(name, digest) != digest:
                return f"was made with other weights for {name}"
        return ""

    def features(self, capture: Capture) -> list[Any]:
        """Return the matcher's input for each region of the capture's vein frame."""
        return self.model.features(capture)

    def features_during(self, capture: Capture, steps: Sequence[Step]) -> list[Any]:
        """Return the matcher's input for the mean of the frames that its camera took in these steps."""
        camera = self.model.form.camera(capture)
        frames = [capture.frames[camera][capture.steps(camera).index(step)] for step in steps]
        return self.model.features(np.mean(frames, axis=0, dtype=np.float32))

    def score(self, reference: list[Any], probe: list[Any]) -> float:
        """Compare two captures' features. A hand's finger scores are fused into one."""
        return self.model.fused(self.model.part_scores([reference], [probe])).item()


class Detection(Scorer):
    """From a capture to its PAD score.

    Parameters
    ----------
    run : Run
        A `pad` run. One whose detector does not stop attacks is refused.
    engine, pipeline, criterion, allow_changed_code
        As for `Matching`.
    """

    task, option = "pad", "--pad-pipeline"
    stricter = "a higher bpcer"
    doubt = staticmethod(doubt_about_detector)

    def __init__(
        self,
        run: Run,
        engine: Engine | None = None,
        pipeline: Any = None,
        criterion: str | None = None,
        *,
        allow_changed_code: bool = False,
    ) -> None:
        super().__init__(run, pipeline, criterion, allow_changed_code)

    @property
    def is_photometric(self) -> bool:
        """Whether the detector scores a set of frames under different lights, and not a single image."""
        return bool(self.model.form.lights)

    def steps_scored(self, capture: Capture) -> list[Step]:
        """Return the steps whose frames a photometric detector scores: those of the capture's first set."""
        steps = capture.steps(self.model.form.camera(capture))
        first = min(step.shot for step in steps if step.role == "photometric")
        return [step for step in steps if step.role == "photometric" and step.shot == first]

    def score(self, capture: Capture) -> float:
        """Return the capture's score. A higher score means bona fide."""
        return self.model.detect(capture)

    def score_and_cue(self, capture: Capture) -> tuple[float, Cue | None]:
        """Return the capture's score, and the cue that is furthest from its bona fide mean, if any."""
        features = self.model.features(capture)
        cues = self.model.cues_of(features)
        return self.model.verdict(features), cues[0] if cues else None
