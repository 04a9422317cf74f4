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
    score: Callable[[Setup, Engine], Scored]
    blank_tables: Callable[[Any, Pipeline], list[ScoreTable]]
    for_tuning: Callable[[Any], Any]
    tuning_error: Callable[[Mapping[str, Any]], float]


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
