"""The two kinds of experiment, and the words and rates in which they differ."""

from typing import Literal, NamedTuple

Task = Literal["verification", "pad"]


SCORE_METHODS = ("decision_function", "score_samples", "predict_proba")
"""The methods that can give a detector's scores, in order of preference.

`predict_proba` comes last, because a Gaussian mixture's gives the probabilities of its components.
"""


class Terms(NamedTuple):
    """What one task calls the things that both have."""

    title: str
    command: str
    """The command that runs it."""
    accepted: str
    """The class that should be accepted."""
    rejected: str
    """The class that should be rejected."""
    false_accepts: str
    """The name, among a result's figures, of the share of `rejected` that is accepted."""
    false_rejects: str
    """The name of the share of `accepted` that is rejected."""
    half_total: str
    """The name of the mean of those two shares."""
    half_total_with_failures: str
    """The name of that mean when every failure counts as a rejection."""
    targets: tuple[str, ...]
    """The rates that a criterion may limit."""


TASKS: dict[Task, Terms] = {
    "verification": Terms(
        "verification", "verify", "mated", "non-mated", "fmr", "fnmr", "hter", "ghter", ("fmr", "fnmr")
    ),
    "pad": Terms(
        "PAD",
        "pad",
        "bona fide",
        "attack",
        "apcer",
        "bpcer",
        "acer",
        "gacer",
        ("apcer", "apcer-pooled", "bpcer"),
    ),
}
