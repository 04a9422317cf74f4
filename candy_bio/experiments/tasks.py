"""What an experiment does differently for verification and for attack detection."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from candy_bio.core.tasks import Task
from candy_bio.experiments import pad, verification
from candy_bio.experiments.scoring import Scored, Setup
from candy_bio.metrics.table import ScoreTable
from candy_bio.runs.job import ProtocolChoice
from candy_bio.runtime.engine import Engine


class Procedure(NamedTuple):
    """The functions of one task. `Any` stands for that task's kind of protocol."""

    open_protocols: Callable[[ProtocolChoice, int], list[Any]]
    """Open every protocol that a choice stands for, with a seed."""
    score: Callable[[Setup, Engine], Scored]
    """Fit the pipeline, and score the protocol."""
    blank_tables: Callable[[Any, Pipeline], list[ScoreTable]]
    """Make score tables without rows, so that their columns can be checked before the work."""
    for_tuning: Callable[[Any], Any]
    """Reduce a protocol to what a sweep may see."""
    tuning_error: Callable[[Mapping[str, Any]], float]
    """Compute the error that a sweep minimises, from a group's figures."""


PROCEDURES: dict[Task, Procedure] = {
    "verification": Procedure(
        verification.open_protocols,
        verification.score,
        verification.blank_tables,
        verification.for_tuning,
        verification.tuning_error,
    ),
    "pad": Procedure(pad.open_protocols, pad.score, pad.blank_tables, pad.for_tuning, pad.tuning_error),
}
