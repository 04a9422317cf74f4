"""Choosing a threshold, which is apart from applying it. Tied scores always fall on the same side."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.core.tasks import TASKS, Task
from candy_bio.metrics.table.arrays import as_scores
from candy_bio.metrics.table.classes import Classes, count_below

_ADDED_AT_ONCE = 2**19


@dataclass(frozen=True)
class Criterion:
    """A rule for choosing a threshold. Make one with `parse`.

    Attributes
    ----------
    text : str
        The rule as results name it.
    name : str
        "eer", "min-hter", "threshold", or the rate that is limited.
    target : Fraction or None
        The share of errors that must not be exceeded.
    threshold : float or None
        Of `threshold=X`, which chooses nothing.
    bobs_rule : bool
        Of a target that ends in `:bob`. See `choose`.
    """

    text: str
    name: str
    target: Fraction | None = None
    threshold: float | None = None
    bobs_rule: bool = False

    @classmethod
    def parse(cls, text: str, task: Task | None = None) -> "Criterion":
        """Read `eer`, `min-hter`, `threshold=0.5`, or a target such as `fmr=0.1%` or `apcer=0.01:bob`."""
        tidy = re.sub(r"\s", "", text.lower()).replace("_", "-").replace("<=", "=").replace(",", ".")
        name, _, value = tidy.partition("=")
        targets = [name for key, terms in TASKS.items() if task in (None, key) for name in terms.targets]
        if tidy in ("eer", "min-hter"):
            return cls(tidy, name)
        if name == "threshold" and re.fullmatch(r"[+-]?(inf|(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?)", value):
            return cls(tidy, name, threshold=float(value))
        value, _, rule = value.partition(":")
        if name not in targets or (target := parse_target(name, value)) is None:
            known = ", ".join(["eer", "min-hter", *(f"{target}=1%" for target in targets), "threshold=0.5"])
            scores = f" for {TASKS[task].title} scores" if task else ""
            raise InputError(f"{excerpt(text)} is not a criterion{scores}; write one like {known}")
        if ":" in tidy and (rule != "bob" or name in ("fnmr", "bpcer")):
            raise InputError(
                f"criterion {excerpt(text)}: only a target on FMR or APCER takes a rule's name, and that is "
                "bob, as in apcer=1%:bob"
            )
        return cls(tidy, name, target, bobs_rule=rule == "bob")

    def choose(
        self, classes: Classes, species: Sequence[NDArray[np.float64]] = (), bobs_rule: bool = False
    ) -> float:
        """The threshold. `species` holds each one's sorted scores, for a target on the worst of them.

        If a target rejects every non-mated score, all thresholds up to the next mated score look the same.
        The lowest would let in each new impostor who beats the best one so far, so the middle one is taken.
        Under `bobs_rule` it is the lowest all the same.
        """
        if self.threshold is not None:
            return self.threshold
        if self.target is None:
            return equal_error_threshold(classes) if self.name == "eer" else weighted_threshold(classes, 0.5)
        if self.name in ("fnmr", "bpcer"):
            allowed = math.floor(self.target * classes.mated.size)
            return float(classes.mated[allowed]) if self.target < 1 else _above(classes.mated[-1])
        limited = species if self.name == "apcer" and species else [classes.non_mated]
        threshold = max(_limiting_acceptance(scores, self.target) for scores in limited)
        highest = float(classes.non_mated[-1])
        place = np.searchsorted(classes.mated, threshold)
        if bobs_rule or self.bobs_rule or threshold <= highest or place == classes.mated.size:
            return threshold
        return _between(highest, float(classes.mated[place]))


def parse_target(name: str, value: str) -> Fraction | None:
    """The share that `1%` or `0.01` stands for, as a limit on the named rate; None if it is no number."""
    if not re.fullmatch(r"(\d+(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?%?", value):
        return None
    is_percentage = value.endswith("%")
    target = Fraction(value.rstrip("%")) / (100 if is_percentage else 1)
    if target > 1 or (target == 1 and not is_percentage):
        written = excerpt(f"{name}={value}")
        raise InputError(f"criterion {written}: give a fraction below 1, or a percentage such as {name}=1%")
    return target


def lowest_within(scores: NDArray[np.floating], trials: int, target: Fraction) -> float:
    """The lowest threshold that accepts at most `target` of the trials, whose sorted scores these are."""
    allowed = math.floor(target * trials)
    if allowed >= scores.size:
        return -math.inf
    return _above(float(scores[-allowed - 1]))


def highest_within(scores: NDArray[np.floating], trials: int, target: Fraction) -> float | None:
    """The highest threshold that rejects at most `target` of the trials, whose sorted scores these are.

    A trial with no score is a rejection. If those alone exceed the target, there is no such threshold.
    """
    allowed = math.floor(target * trials) - (trials - scores.size)
    if allowed < 0 or not scores.size:
        return None
    return float(scores[allowed]) if allowed < scores.size else math.inf


def _above(score: float) -> float:
    if score == math.inf:
        raise InputError("the target cannot be met, since no threshold rejects a score of +inf")
    return math.nextafter(score, math.inf)


def _limiting_acceptance(non_mated: NDArray[np.float64], target: Fraction) -> float:
    """The lowest non-mated score that may be accepted. This is Bob's rule, which published figures use."""
    allowed = math.floor(target * non_mated.size)
    if allowed == non_mated.size:
        return math.nextafter(non_mated[0], -math.inf)
    lowest = lowest_within(non_mated, non_mated.size, target)
    place = np.searchsorted(non_mated, non_mated[-allowed - 1], "right")
    return float(non_mated[place]) if place < non_mated.size else lowest


def _stepped_rates(classes: Classes, thresholds: NDArray[np.float64]) -> tuple[Any, Any]:
    """FMR and FNMR with the rounding of adding one score's share at a time."""

    def stepped(start: int, step: float, scores: NDArray[np.float64]) -> Any:
        passed = count_below(scores, thresholds)
        rates = np.full(passed.size, float(start))
        reached, last = float(start), int(passed.max())
        for first in range(0, last, _ADDED_AT_ONCE):
            steps = np.full(min(_ADDED_AT_ONCE, last - first), step / scores.size)
            sums = np.cumsum(np.r_[reached, steps])
            within = (first <= passed) & (passed <= first + steps.size)
            rates[within] = sums[passed[within] - first]
            reached = sums[-1]
        return rates

    return stepped(1, -1, classes.non_mated), stepped(0, 1, classes.mated)


def _cheapest(classes: Classes, candidates: NDArray[np.float64], cost: Callable[[Any, Any], Any]) -> float:
    """A threshold halfway below the best candidate for the lowest accepted score.

    `cost` gets FMR and FNMR on a common denominator, so that ties are exact. Any tied candidate is right, so
    they are settled as in Bob: by the cost of its rounded rates, then the highest that both classes reach.
    """
    false_matches, false_non_matches = classes.counts(candidates)
    costs = cost(false_matches * classes.mated.size, false_non_matches * classes.non_mated.size)
    tied = candidates[costs == costs.min()]
    if tied[0] != tied[-1]:
        rounded = cost(*_stepped_rates(classes, tied))
        tied = tied[rounded == rounded.min()]
    reached = tied[tied <= min(classes.mated[-1], classes.non_mated[-1])]
    score = float(reached[-1] if reached.size else tied[0])
    below = classes.below(score)
    return score if below is None else _between(below, score)


def _between(below: float, score: float) -> float:
    """A threshold that rejects `below` and accepts `score`: halfway, where there is such a number."""
    if math.isinf(score):
        return 0.0 if math.isinf(below) else _above(below)
    halfway = below / 2 + score / 2
    return halfway if below < halfway <= score else score


def equal_error_threshold(classes: Classes) -> float:
    return _cheapest(classes, classes.crossing(), lambda fmr, fnmr: np.abs(fmr - fnmr))


def weighted_threshold(classes: Classes, weight: float) -> float:
    """The threshold with the least `weight * FMR + (1 - weight) * FNMR`."""
    candidates = classes.mated
    if weight > 0.5 and (top := max(classes.mated[-1], classes.non_mated[-1])) < math.inf:
        candidates = np.r_[candidates, _above(top)]
    return _cheapest(classes, candidates, lambda fmr, fnmr: weight * fmr + (1 - weight) * fnmr)


def choose_threshold(mated: ArrayLike, non_mated: ArrayLike, criterion: str = "eer") -> float:
    """The threshold that meets a criterion on these scores.

    Parameters
    ----------
    mated, non_mated : (N,) array of float
        Similarity scores. NaN is left out.
    criterion : str
        "eer", "min-hter", or a target such as "fmr=0.1%" or "fnmr=1%".

    Returns
    -------
    float
        A score at or above it is accepted.

    Examples
    --------
    >>> choose_threshold([0.75, 0.9], [0.1, 0.25], "fmr=1%")
    0.5
    """
    return Criterion.parse(criterion).choose(Classes(mated, non_mated))


def eer(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """The mean of FMR and FNMR where they are closest, with no interpolation.

    Parameters
    ----------
    mated, non_mated : (N,) array of float
        Similarity scores. NaN is left out.

    Returns
    -------
    float
        A fraction.

    Examples
    --------
    >>> eer([0.3, 0.8], [0.1, 0.5])
    0.5
    """
    classes = Classes(mated, non_mated)
    return float(sum(classes.rates(equal_error_threshold(classes))) / 2)


def epc_curve(dev: Classes, evaluation: Classes, weights: ArrayLike) -> NDArray[np.float64]:
    """HTER on `evaluation` at the threshold that is best on `dev` for each weight of FMR.

    Parameters
    ----------
    dev, evaluation : Classes
        Each group's mated and non-mated scores.
    weights : (W,) array of float
        From 0 to 1.

    Returns
    -------
    (W,) array of float
        Fractions.
    """
    fmr, fnmr = evaluation.rates([weighted_threshold(dev, weight) for weight in np.asarray(weights)])
    return (fmr + fnmr) / 2


def epsc_curve(
    dev: tuple[Classes, ArrayLike],
    evaluation: tuple[Classes, ArrayLike],
    weights: ArrayLike,
    beta: float = 0.5,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The expected performance and spoofability curve of Chingovska, Anjos and Marcel (2014).

    For a weight w, the false acceptance rate is ``w * IAPAR + (1 - w) * FMR``. The threshold balances
    `beta` of that against ``1 - beta`` of FNMR on `dev`, and the weighted error rate is their sum.

    Parameters
    ----------
    dev, evaluation : (Classes, 1-D array of float)
        Each group's mated and non-mated scores, and its attacks' scores. A NaN attack is not accepted.
    weights : (W,) array of float
        From 0 to 1.
    beta : float
        From 0 to 1.

    Returns
    -------
    wer, iapar : (W,) array of float
        Fractions on `evaluation`, with all species pooled.
    """

    def rates(group: tuple[Classes, ArrayLike], cuts: Any) -> tuple[Any, Any, Any]:
        attacks = np.sort(np.fmax(as_scores(group[1]), -np.inf))
        return *group[0].rates(cuts), 1 - np.searchsorted(attacks, cuts) / attacks.size

    scores = np.unique(np.r_[dev[0].mated, dev[0].non_mated, as_scores(dev[1])])
    if not (scores := scores[np.isfinite(scores)]).size:
        raise InputError("an EPSC needs finite dev scores")
    cuts = np.r_[scores[0], scores[:-1] / 2 + scores[1:] / 2, _above(scores[-1])]
    fmr, fnmr, iapar = rates(dev, cuts)
    w = np.asarray(weights, float)
    best = [np.abs(beta * (one * iapar + (1 - one) * fmr) - (1 - beta) * fnmr).argmin() for one in w]
    fmr, fnmr, iapar = rates(evaluation, cuts[best])
    return beta * (w * iapar + (1 - w) * fmr) + (1 - beta) * fnmr, iapar
