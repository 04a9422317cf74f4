"""What an experiment does differently for verification and for attack detection."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from candy_bio.core.tasks import Task
from candy_bio.experiments import pad, verification
from candy_bio.metrics.table import ScoreTable
from candy_bio.protocols import pad_protocols, verification_protocols
from candy_bio.runs.run import Run


class Procedure(NamedTuple):
    open_protocols: Callable[..., list[Any]]
    """From names, with `data`, `anatomy`, `subjects`, `seed` and `own_option`."""
    own_option: str
    """The option for opening protocols that the other task lacks."""
    run: Callable[..., Run]
    """From a protocol, a pipeline, its name, an engine, `in_sample` and a model or None."""
    blank_tables: Callable[..., list[ScoreTable]]
    for_tuning: Callable[..., Any]
    """The protocol that a sweep runs on."""
    tuning_error: Callable[[Mapping[str, Any]], float]
    """Half the total error, in which failed samples count: rejecting the hard ones must not win."""


def _open_pad(names: Any, *, level: str | None, **options: Any) -> list[Any]:
    return [pad.judging_level(one, level) if level else one for one in pad_protocols(names, **options)]


PROCEDURES: dict[Task, Procedure] = {
    "verification": Procedure(
        verification_protocols,
        "impostors",
        verification.run_verification,
        verification.blank_tables,
        verification.for_tuning,
        lambda dev: (dev["far"].rate + dev["gfrr"].rate) / 2,
    ),
    "pad": Procedure(
        _open_pad,
        "level",
        pad.run_pad,
        pad.blank_tables,
        pad.for_tuning,
        lambda dev: (dev["apcer"].rate + dev["bpcer"].rate * (1 - dev["bpnrr"].rate) + dev["bpnrr"].rate) / 2,
    ),
}
