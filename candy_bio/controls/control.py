"""What one control achieved, and whether that beats chance.

Pictures of one person are alike, so the evidence is counted in people and not in pictures. A control's
positives are bona fide samples or mated trials, and its negatives are attacks or non-mated trials. A higher
score always stands for a positive.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

SIGNIFICANCE = 0.005
"""For each control. A run has at most three, so at most 1.5% of sound datasets should be flagged."""
LEAST_PEOPLE = 3
"""With fewer people in either class, no difference is taken for more than chance."""
PEOPLE_TO_CLEAR = math.ceil(-math.log2(SIGNIFICANCE))
"""It takes this many people, 8, to clear a control.

With fewer, even ranking everyone's two classes correctly is not rare enough to be significant in itself. The
test can then miss a control that makes no errors.
"""
SUSPECT_EER = 0.25
"""A control that does this well is never cleared, since more people might well make it significant."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Control:
    """How well one thing that should not matter does the task, on people that the control has not seen.

    Attributes
    ----------
    name : {"file", "background", "brightness", "outline"}
        What the control sees.
    eer : float or None
        Its equal error rate, as a fraction. It is None if the control could not be run.
    not_run : str
        Why it could not be run, if so.
    cues : tuple of str
        The properties in which the classes differ most, such as "width".
    may_be_true_cue : bool
        Whether what it uses could belong to the attack or the person, and not only to how data was collected.
    left_out : int
        How many samples it could not use, such as unreadable files.
    positives, negatives : mapping of str to float
        Each tested person's mean score in that class.
    is_of_folds : bool
        Whether it is pooled from folds, whose tested people trained each other's controls.
    """

    name: str
    eer: float | None = None
    not_run: str = ""
    cues: tuple[str, ...] = ()
    may_be_true_cue: bool = True
    left_out: int = 0
    positives: Mapping[str, float] = field(default_factory=dict, repr=False)
    negatives: Mapping[str, float] = field(default_factory=dict, repr=False)
    is_of_folds: bool = False

    @property
    def people(self) -> int:
        """How many people were tested in the class that has fewer."""
        return min(len(self.positives), len(self.negatives))

    @property
    def p_value(self) -> float | None:
        """The probability that chance alone separates the classes this far, or None with too few people.

        This is a one-sided t-test whose variance is clustered by person. It is the paired test if everyone
        has both classes, and Welch's test with the fewest degrees of freedom if nobody has.
        """
        from scipy.special import stdtr  # reading a run folder need not load scipy

        if self.people < LEAST_PEOPLE:
            return None
        difference = fmean(self.positives.values()) - fmean(self.negatives.values())
        if abs(difference) < _ROUNDING:
            return 0.5

        influence: dict[str, float] = defaultdict(float)  # of each person on the difference
        for sign, scores in ((1, self.positives), (-1, self.negatives)):
            mean, count = fmean(scores.values()), len(scores)
            for person, score in scores.items():
                influence[person] += sign * (score - mean) / math.sqrt(count * (count - 1))
        variance = sum(value**2 for value in influence.values())
        if self.is_of_folds:
            variance *= 2  # any two people count twice, since each trains the control that tests the other
        standard_error = max(math.sqrt(variance), _ROUNDING)
        return float(stdtr(self.people - 1, -difference / standard_error))

    @property
    def beats_chance(self) -> bool:
        """Whether the control does the task better than luck would."""
        return self.p_value is not None and self.p_value < SIGNIFICANCE

    @property
    def is_conclusive(self) -> bool:
        """Whether the control was either shown to beat chance, or cleared on enough evidence."""
        if self.eer is None:
            return False
        is_cleared = self.people >= PEOPLE_TO_CLEAR and self.eer > SUSPECT_EER
        return self.beats_chance or is_cleared

    @property
    def is_accident(self) -> bool:
        """Whether it beats chance by something that can only come from how the data was collected."""
        return self.beats_chance and not self.may_be_true_cue

    @property
    def verdict(self) -> str:
        """The outcome in a few words."""
        if self.not_run:
            return f"not run: {self.not_run}"
        if not self.is_conclusive:
            return "too few people to tell"
        return "beats chance" if self.beats_chance else "does not beat chance"

    def to_json(self) -> dict[str, Any]:
        """Return the figures that a report gives."""
        outcome = ("beats_chance", "is_conclusive", "is_accident", "verdict")
        names = ("name", "eer", *outcome, "p_value", "people", "left_out")
        cues = list(self.cues) if self.beats_chance else []
        return {name: getattr(self, name) for name in names} | {"cues": cues}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Control":
        """Make a control from the fields that a run folder holds."""
        return cls(**{**stored, "cues": tuple(stored["cues"])})


def pooled(parts: Sequence[Control], *, are_folds: bool) -> Control:
    """Combine the results of one control over all the folds and repeats of a protocol.

    Its equal error rate is the mean of theirs. A person who was tested several times still counts once.
    """
    ran = [part for part in parts if part.eer is not None]
    if len(parts) == 1 or not ran:
        return parts[0]
    best = min(ran, key=lambda part: part.eer or 0)
    return Control(
        name=best.name,
        eer=fmean(part.eer or 0 for part in ran),
        cues=best.cues,
        may_be_true_cue=best.may_be_true_cue,
        left_out=max(part.left_out for part in ran),
        positives=_mean_by_person(part.positives for part in ran),
        negatives=_mean_by_person(part.negatives for part in ran),
        is_of_folds=are_folds,
    )


def _mean_by_person(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Average each person's score over the parts that have that person."""
    scores = defaultdict(list)
    for part in parts:
        for person, score in part.items():
            scores[person].append(score)
    return {person: fmean(values) for person, values in scores.items()}
