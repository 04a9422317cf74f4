"""Choosing a threshold from scores. Applying one is the job of `rates`.

Conventions
-----------
A score is accepted when it is at or above the threshold, so tied scores always fall on the same side. For an
attack detector, read bona fide for mated, and attack for non-mated.

A target is an exact fraction, so that no rounding can let a rate exceed it. Where several thresholds would
meet a criterion, the choice follows the Bob toolkit, so that published counts can be reproduced.
docs/reference/metrics.md lists the exceptions.
"""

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
_DECIMAL = r"(\d+(\.\d*)?|\.\d+)"
_THRESHOLD = re.compile(rf"[+-]?(inf|{_DECIMAL}(e[+-]?\d+)?)")
_TARGET = re.compile(rf"{_DECIMAL}(e[+-]?\d{{1,2}})?%?")
REJECTION_RATES = ("fnmr", "bpcer")
"""The rates that count wrong rejections. Any other rate that a criterion limits counts wrong accepts."""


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
        The given threshold, if the rule is `threshold=X`.
    bobs_rule : bool
        Whether the target ends in `:bob`. See `choose`.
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
        if tidy in ("eer", "min-hter"):
            return cls(tidy, name)
        if name == "threshold" and _THRESHOLD.fullmatch(value):
            return cls(tidy, name, threshold=float(value))

        value, _, suffix = value.partition(":")
        rates = [
            rate for own_task, terms in TASKS.items() if task in (None, own_task) for rate in terms.targets
        ]
        target = parse_target(name, value) if name in rates else None
        if target is None:
            examples = ", ".join(["eer", "min-hter", *(f"{rate}=1%" for rate in rates), "threshold=0.5"])
            scores = f" for {TASKS[task].title} scores" if task else ""
            raise InputError(f"{excerpt(text)} is not a criterion{scores}; write one like {examples}")
        if ":" in tidy and (suffix != "bob" or name in REJECTION_RATES):
            raise InputError(
                f"criterion {excerpt(text)}: the only suffix is :bob, and only a target on FMR or APCER "
                "takes it, as in apcer=1%:bob"
            )
        return cls(tidy, name, target, bobs_rule=suffix == "bob")

    @property
    def aim(self) -> str:
        """The rule in the words of a paper, such as "an FMR of 1%". It is empty for a given threshold."""
        if self.target is None:
            return {"eer": "equal error rates", "min-hter": "the lowest half total error"}.get(self.name, "")
        irregular = {"bpcer": "a BPCER", "apcer-pooled": "a pooled APCER"}
        rate = irregular.get(self.name, f"an {self.name.upper()}")
        return f"{rate} of {np.format_float_positional(float(100 * self.target), trim='-')}%"

    def choose(
        self, classes: Classes, species: Sequence[NDArray[np.float64]] = (), bobs_rule: bool = False
    ) -> float:
        """Return the threshold that meets this rule on the scores.

        A target may be so strict that it rejects every non-mated score. All thresholds up to the next mated
        score then give the same counts. The middle one is taken, because the lowest would accept each new
        impostor who beats the best one so far.

        Parameters
        ----------
        classes : Classes
            The mated and the non-mated scores.
        species : list of 1-D arrays
            The sorted scores of each attack species, for a target on the worst species.
        bobs_rule : bool
            Take the lowest of those thresholds and not the middle one, as `:bob` does.
        """
        if self.threshold is not None:
            return self.threshold
        if self.target is None:
            return equal_error_threshold(classes) if self.name == "eer" else weighted_threshold(classes, 0.5)
        if self.name in REJECTION_RATES:
            return _limiting_rejections(classes.mated, self.target)

        limited = species if self.name == "apcer" and species else [classes.non_mated]
        threshold = max(_limiting_accepts(scores, self.target) for scores in limited)
        highest_non_mated = float(classes.non_mated[-1])
        if bobs_rule or self.bobs_rule or threshold <= highest_non_mated:
            return threshold
        next_mated = np.searchsorted(classes.mated, threshold)
        if next_mated == classes.mated.size:
            return threshold
        return _between(highest_non_mated, float(classes.mated[next_mated]))


def parse_target(name: str, value: str) -> Fraction | None:
    """Return the share that a text such as `1%` or `0.01` stands for, or None if it is not a number.

    `name` is the rate that the target limits, for the message if the share is too large.
    """
    if not _TARGET.fullmatch(value):
        return None
    is_percentage = value.endswith("%")
    target = Fraction(value.rstrip("%")) / (100 if is_percentage else 1)
    # A bare 1 is refused, since it may well mean 1%.
    if target > 1 or (target == 1 and not is_percentage):
        written = excerpt(f"{name}={value}")
        raise InputError(f"criterion {written}: give a fraction below 1, or a percentage such as {name}=1%")
    return target


def lowest_within(scores: NDArray[np.floating], trials: int, target: Fraction) -> float:
    """Return the lowest threshold that accepts at most `target` of the trials.

    `scores` are sorted. There are fewer of them than `trials` if some trials have no score.
    """
    allowed = math.floor(target * trials)
    if allowed >= scores.size:
        return -math.inf
    return _just_above(float(scores[-allowed - 1]))


def highest_within(scores: NDArray[np.floating], trials: int, target: Fraction) -> float | None:
    """Return the highest threshold that rejects at most `target` of the trials.

    `scores` are sorted. A trial with no score is a rejection. If those trials alone exceed the target, there
    is no such threshold, and the result is None.
    """
    unscored = trials - scores.size
    allowed = math.floor(target * trials) - unscored
    if allowed < 0 or not scores.size:
        return None
    return float(scores[allowed]) if allowed < scores.size else math.inf


def equal_error_threshold(classes: Classes) -> float:
    """Return the threshold at which FMR and FNMR are closest."""
    return _least_cost_threshold(classes, classes.crossing(), lambda fmr, fnmr: np.abs(fmr - fnmr))


def weighted_threshold(classes: Classes, weight: float) -> float:
    """Return the threshold with the least ``weight * FMR + (1 - weight) * FNMR``."""
    candidates = classes.mated
    highest = max(classes.mated[-1], classes.non_mated[-1])
    if weight > 0.5 and highest < math.inf:
        # Rejecting everything can be best only if false matches weigh more.
        candidates = np.r_[candidates, _just_above(highest)]
    return _least_cost_threshold(classes, candidates, lambda fmr, fnmr: weight * fmr + (1 - weight) * fnmr)


def _limiting_rejections(mated: NDArray[np.float64], target: Fraction) -> float:
    """Return the highest of the sorted scores that, as a threshold, rejects at most `target` of them."""
    if target == 1:
        return _just_above(mated[-1])
    return float(mated[math.floor(target * mated.size)])


def _limiting_accepts(non_mated: NDArray[np.float64], target: Fraction) -> float:
    """Return the lowest of the sorted scores that, as a threshold, accepts at most `target` of them.

    If there is none, the threshold is just above them all. This is Bob's rule, which published figures use.
    """
    if target == 1:
        return math.nextafter(non_mated[0], -math.inf)
    lowest = lowest_within(non_mated, non_mated.size, target)
    first_accepted = count_below(non_mated, lowest)
    return float(non_mated[first_accepted]) if first_accepted < non_mated.size else lowest


def _least_cost_threshold(
    classes: Classes, candidates: NDArray[np.float64], cost: Callable[[Any, Any], Any]
) -> float:
    """Return the threshold with the least `cost` of FMR and FNMR.

    Each of the rising `candidates` is tried as the lowest accepted score. The threshold is halfway from the
    best candidate to the next score below it.

    Candidates with the same cost are equally right, so the tie is settled as in Bob. The first test is the
    cost of the rates as Bob rounds them. The second prefers the highest candidate that both classes reach.
    """
    false_matches, false_non_matches = classes.counts(candidates)
    # The rates are put on a common denominator, so that ties are exact.
    costs = cost(false_matches * classes.mated.size, false_non_matches * classes.non_mated.size)
    tied = candidates[costs == costs.min()]
    if tied[0] != tied[-1]:
        rounded_fmr = _running_rate(classes.non_mated, tied, start=1, direction=-1)
        rounded_fnmr = _running_rate(classes.mated, tied, start=0, direction=1)
        rounded_costs = cost(rounded_fmr, rounded_fnmr)
        tied = tied[rounded_costs == rounded_costs.min()]

    reached_by_both = tied[tied <= min(classes.mated[-1], classes.non_mated[-1])]
    lowest_accepted = float(reached_by_both[-1] if reached_by_both.size else tied[0])
    highest_rejected = classes.below(lowest_accepted)
    return lowest_accepted if highest_rejected is None else _between(highest_rejected, lowest_accepted)


def _running_rate(
    scores: NDArray[np.float64], thresholds: NDArray[np.float64], start: int, direction: int
) -> NDArray[np.float64]:
    """Return a rate at each threshold, with the rounding errors of adding one score's share at a time.

    The rate begins at `start`, and moves in `direction` for each of the sorted scores below the threshold.
    """
    steps_needed = count_below(scores, thresholds)
    most_steps = int(steps_needed.max())
    rates = np.full(steps_needed.size, float(start))
    running_total = float(start)
    for steps_done in range(0, most_steps, _ADDED_AT_ONCE):
        steps = np.full(min(_ADDED_AT_ONCE, most_steps - steps_done), direction / scores.size)
        totals = np.cumsum(np.r_[running_total, steps])
        ends_here = (steps_done <= steps_needed) & (steps_needed <= steps_done + steps.size)
        rates[ends_here] = totals[steps_needed[ends_here] - steps_done]
        running_total = totals[-1]
    return rates


def _just_above(score: float) -> float:
    """Return the lowest threshold that rejects this score."""
    if score == math.inf:
        raise InputError("the target cannot be met, since no threshold rejects a score of +inf")
    return math.nextafter(score, math.inf)


def _between(rejected: float, accepted: float) -> float:
    """Return a threshold that parts two neighbouring scores. It is halfway, if there is such a number."""
    if math.isinf(accepted):
        return 0.0 if math.isinf(rejected) else _just_above(rejected)
    halfway = rejected / 2 + accepted / 2  # their sum could overflow
    return halfway if rejected < halfway <= accepted else accepted


def choose_threshold(mated: ArrayLike, non_mated: ArrayLike, criterion: str = "eer") -> float:
    """Return the threshold that meets a criterion on these scores.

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
    """Return the equal error rate (EER).

    It is the mean of FMR and FNMR at the threshold where they are closest, with no interpolation.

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
    fmr, fnmr = classes.rates(equal_error_threshold(classes))
    return float((fmr + fnmr) / 2)


def epc_curve(dev: Classes, evaluation: Classes, weights: ArrayLike) -> NDArray[np.float64]:
    """Return the expected performance curve (EPC).

    For each weight w, the threshold minimises ``w * FMR + (1 - w) * FNMR`` on `dev`. The curve is the half
    total error rate on `evaluation` at that threshold.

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
    thresholds = [weighted_threshold(dev, weight) for weight in np.asarray(weights)]
    fmr, fnmr = evaluation.rates(thresholds)
    return (fmr + fnmr) / 2


def epsc_curve(
    dev: tuple[Classes, ArrayLike],
    evaluation: tuple[Classes, ArrayLike],
    weights: ArrayLike,
    beta: float = 0.5,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the expected performance and spoofability curve (EPSC) of Chingovska, Anjos and Marcel (2014).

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
    dev_classes, dev_attacks = dev
    scores = np.unique(np.r_[dev_classes.mated, dev_classes.non_mated, as_scores(dev_attacks)])
    scores = scores[np.isfinite(scores)]
    if not scores.size:
        raise InputError("an EPSC sets its thresholds on dev, and dev has no finite scores")
    midpoints = scores[:-1] / 2 + scores[1:] / 2
    candidates = np.r_[scores[0], midpoints, _just_above(scores[-1])]

    attack_weights = np.asarray(weights, float)
    fmr, fnmr, iapar = _rates_under_attack(*dev, candidates)
    chosen = []
    for weight in attack_weights:
        false_accepts = weight * iapar + (1 - weight) * fmr
        imbalance = np.abs(beta * false_accepts - (1 - beta) * fnmr)
        chosen.append(imbalance.argmin())

    fmr, fnmr, iapar = _rates_under_attack(*evaluation, candidates[chosen])
    false_accepts = attack_weights * iapar + (1 - attack_weights) * fmr
    return beta * false_accepts + (1 - beta) * fnmr, iapar


def _rates_under_attack(classes: Classes, attacks: ArrayLike, thresholds: ArrayLike) -> tuple[Any, Any, Any]:
    """Return FMR, FNMR and the share of attacks that are accepted, at each threshold."""
    attack_scores = np.sort(np.fmax(as_scores(attacks), -np.inf))  # NaN becomes -inf
    fmr, fnmr = classes.rates(thresholds)
    iapar = 1 - np.searchsorted(attack_scores, thresholds) / attack_scores.size
    return fmr, fnmr, iapar
