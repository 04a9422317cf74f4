"""Opening the rig that a command's options name."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from candy_bio import hardware
from candy_bio.core.errors import InputError
from candy_bio.scripts.console import say
from candy_bio.scripts.rig.options import DEFAULT_RIG

if TYPE_CHECKING:
    from candy_bio.hardware import Operator, Station


def uncalibrated_station(rig: str, simulate: bool) -> AbstractContextManager["Station"]:
    from candy_bio.rigs import load_rig

    described = load_rig(rig)
    return nullcontext(hardware.SimulatedStation(described)) if simulate else hardware.open_rig(described)


@contextmanager
def ready_station(
    rig: str, simulate: bool, replay: list[Path] | None, calibration: Path | None
) -> Iterator["Station"]:
    """The station with its calibration, announced on stderr."""
    from candy_bio.hardware.calibration.file import default_calibration_path

    if replay:
        if simulate or calibration or rig != DEFAULT_RIG:
            raise InputError(
                "a replayed capture has its own rig; leave out --rig, --simulate and --calibration"
            )
        replaying = hardware.ReplayStation(replay)
        say(f"Rig: {rig_in_words(replaying)}")
        yield replaying
        return
    with uncalibrated_station(rig, simulate) as station:
        path = calibration or default_calibration_path(rig, simulated=simulate)
        if calibration or path.exists():
            station.calibration = hardware.read_calibration(path, station.rig, simulated=simulate)
        state = f"calibrated by {path}" if station.calibration else "not calibrated"
        say(f"Rig: {rig_in_words(station)}, {state}")
        yield station


def rig_in_words(station: "Station") -> str:
    return station.rig.name + " (SIMULATED)" * station.simulated + " (replayed)" * station.replayed


def operator_for(station: "Station", prompt: bool) -> "Operator":
    """A real rig always waits for Enter, even from a pipe; a stand-in only if someone is at the terminal."""
    from candy_bio.scripts.rig.prompts import Terminal

    stand_in = station.simulated or station.replayed
    if prompt and (not stand_in or sys.stdin.isatty()):
        return Terminal(station.rig.distance_mm)
    return hardware.Operator(attempts=1) if station.replayed else hardware.Operator()
