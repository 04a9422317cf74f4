"""Enrolling and verifying people at a rig. A presentation that cannot be scored is rejected."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from candy_bio.baselines.pad.cues import Cue
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import Capture
from candy_bio.hardware.acquisition import Operator, acquire
from candy_bio.hardware.devices.station import Frames, Presentation, Station
from candy_bio.hardware.live.scorers import Detection, Matching
from candy_bio.hardware.live.templates import Template
from candy_bio.hardware.quality import check_quality
from candy_bio.hardware.session import finger_for
from candy_bio.rigs import Rig
from candy_bio.runtime.workers import one_thread_each


@dataclass(frozen=True)
class Check:
    """A score, and the threshold that it must reach."""

    score: float
    threshold: float

    @property
    def passed(self) -> bool:
        return self.score >= self.threshold


@dataclass(frozen=True)
class Decision:
    """What became of one presentation.

    Attributes
    ----------
    pad, match : Check or None
        The detector's and the matcher's `score` and `threshold`. At enrolment there is no match.
    failure : str
        Why there are no scores.
    same_hand : Check or None
        The matcher's score of the frame that was matched against the frames that a photometric detector
        scored. It is None for a single-image detector, which scores the matched frame itself.
    furthest_cue : Cue or None
        Of a detector's named cues, the one that is furthest from its bona fide mean.
    """

    pad: Check | None = None
    match: Check | None = None
    failure: str = ""
    same_hand: Check | None = None
    furthest_cue: Cue | None = None

    @property
    def reason(self) -> str:
        """Why the presentation is rejected, or "" if it is accepted."""
        if self.pad is None:
            return f"no usable capture: {self.failure}"
        checks = {
            "presentation attack": self.pad,
            "the object changed between frames": self.same_hand,
            "no match": self.match,
        }
        return ", ".join(name for name, check in checks.items() if check and not check.passed)

    @property
    def accepted(self) -> bool:
        return not self.reason


class Gate:
    """A rig, with the matcher and the attack detector of two finished runs.

    Parameters
    ----------
    station : Station
        The open rig.
    matching : Matching
        The matcher, with its threshold.
    detection : Detection
        The attack detector, with its threshold.
    """

    def __init__(self, station: Station, matching: Matching, detection: Detection) -> None:
        for scorer in (matching, detection):
            require_fit_for_thresholds(scorer.label, scorer.simulated, station)
            if scorer.model.anatomy != station.rig.anatomy:
                raise InputError(
                    f"{scorer.label} is for anatomy {scorer.model.anatomy}, "
                    f'but rig "{station.rig.name}" is for {station.rig.anatomy}'
                )
        _require_frames_for(detection, matching, station.rig)
        self.station, self.matching, self.detection = station, matching, detection

    def enrol(
        self, name: str, shown: Presentation, operator: Operator | None = None
    ) -> tuple[Decision, Template | None]:
        """Record a presentation, and return the decision and its template.

        The template is None unless the detector accepts the presentation as bona fide.
        """
        rig, matching = self.station.rig, self.matching
        shown = replace(shown, finger=finger_for(rig, shown.finger))

        def enrolled(frames: Frames) -> tuple[Decision, Template | None]:
            capture = self._checked(frames)
            features = matching.features(capture)
            decision = self._detect(capture, features)
            template = Template(
                name,
                shown.hand,
                self.station.simulated,
                matching.made_by,
                features,
                matching.weights,
                anatomy=rig.anatomy,
                finger=shown.finger,
            )
            return decision, template if decision.accepted else None

        try:
            return acquire(self.station, shown, operator or Operator(), enrolled)
        except AcquisitionError as error:
            return Decision(failure=str(error)), None

    def verify(self, template: Template, shown: Presentation, operator: Operator | None = None) -> Decision:
        """Record a presentation, and compare it with a template.

        A recording that cannot be scored may be taken again, but a rejection by a score is final.
        """
        self._require_comparable(template)
        try:
            return acquire(self.station, shown, operator or Operator(), partial(self._decide, template))
        except AcquisitionError as error:
            return Decision(failure=str(error))

    def decide(self, template: Template, frames: Frames) -> Decision:
        """Decide on frames that are already recorded. Raises `AcquisitionError` if they cannot be scored."""
        self._require_comparable(template)
        return self._decide(template, frames)

    def _decide(self, template: Template, frames: Frames) -> Decision:
        capture = self._checked(frames)
        with one_thread_each():  # one pair is too little work to share, and on a busy machine threads wait
            features = self.matching.features(capture)
            decision = self._detect(capture, features)
            return replace(decision, match=self._match(template.features, features))

    def _checked(self, frames: Frames) -> Capture:
        """Return the frames as a capture, or raise `AcquisitionError` if their quality is poor."""
        check_quality(self.station.rig, frames)
        return Capture(self.station.rig, frames, person="", hand="", calibration=self.station.calibration)

    def _detect(self, capture: Capture, features: list[Any]) -> Decision:
        """Run the attack detector, and check that it saw the same object as the matcher.

        Photometric frames are recorded after the matched frame. Without this check, an attacker could show a
        print to the matcher, and then a live hand to the detector.
        """
        score, cue = self.detection.score_and_cue(capture)
        pad = Check(score, self.detection.result.threshold)
        if not (pad.passed and self.detection.is_photometric):
            return Decision(pad, furthest_cue=cue)
        later_features = self.matching.features_during(capture, self.detection.steps_scored(capture))
        return Decision(pad, same_hand=self._match(later_features, features), furthest_cue=cue)

    def _match(self, reference: list[Any], probe: list[Any]) -> Check:
        return Check(self.matching.score(reference, probe), self.matching.result.threshold)

    def _require_comparable(self, template: Template) -> None:
        """Refuse a template that another kind of rig, or another matcher, has made."""
        whose, advice = f'the template of "{template.name}"', "enrol again with --replace"
        if template.simulated != self.station.simulated:
            kind = "simulated" if template.simulated else "real"
            raise InputError(f"{whose} is from a {kind} rig, and this one is not; {advice}")
        if difference := self.matching.difference_from(template):
            raise InputError(f"{whose} {difference}; use what it was enrolled with, or {advice}")


def _require_frames_for(detection: Detection, matching: Matching, rig: Rig) -> None:
    """Refuse a detector whose frames the rig lacks, or whose single frame is not the matched one."""
    if detection.is_photometric:
        if not any(step.role == "photometric" for step in rig.sequence):
            raise InputError(
                f'{detection.label} needs photometric lights, which rig "{rig.name}" lacks; '
                "use a single-image detector, such as texture"
            )
        return
    scored, matched = detection.vein_frame(rig), matching.vein_frame(rig)
    if scored != matched:
        raise InputError(
            f"{detection.label} would score the frame of {scored}, but the matcher takes that of {matched}; "
            "train the detector on those frames"
        )


def require_fit_for_thresholds(label: str, simulated: bool, station: Station) -> None:
    """Refuse to use a run on simulated data for a real rig. `label` names the run in the message."""
    if simulated and not station.simulated:
        raise InputError(
            f"{label} was made on simulated data, so it cannot set thresholds for a real rig; "
            "record people with `candy-bio capture`, and run `verify` and `pad` on that folder"
        )
