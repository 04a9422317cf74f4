"""Opening the rig that a command's options name. A station is an open rig: real, simulated or replayed."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from candy_bio import hardware
from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.scripts.console import say
from candy_bio.scripts.rig.options import DEFAULT_RIG

if TYPE_CHECKING:
    from candy_bio.hardware import Operator, Station
    from candy_bio.hardware.preview import Preview


def uncalibrated_station(rig: str, simulate: bool) -> AbstractContextManager["Station"]:
    """The real or simulated station of a rig, without its calibration."""
    from candy_bio.rigs import load_rig

    described = load_rig(rig)
    if simulate:
        return nullcontext(hardware.SimulatedStation(described))
    for camera in described.cameras:
        if Path(camera.device).is_file():
            say(f"{camera.device} is a video, which every command reads from its first frame")
        recorded_elsewhere = Path(camera.device).is_file() or "!" in camera.device
        if recorded_elsewhere and (camera.exposure, camera.gain) != (None, None):
            say(f'Exposure and gain are not set on camera "{camera.name}", which is a video or a pipeline')
    return hardware.open_rig(described)


@contextmanager
def ready_station(
    rig: str | None, simulate: bool, replay: list[Path] | None, calibration: Path | None
) -> Iterator["Station"]:
    """The station with its calibration, announced on stderr."""
    from candy_bio.hardware.calibration.file import default_calibration_path

    if replay:
        if simulate or calibration or rig:
            raise InputError(
                "a replayed capture has its own rig; leave out --rig, --simulate and --calibration"
            )
        replaying = hardware.ReplayStation(replay)
        say(f"Rig: {rig_in_words(replaying)}")
        yield replaying
        if replaying.unplayed:
            say(f"Not replayed, since no presentation was left: {first_few(map(str, replaying.unplayed))}")
        return
    rig = rig or DEFAULT_RIG
    with uncalibrated_station(rig, simulate) as station:
        path = calibration or default_calibration_path(rig, simulated=simulate)
        if calibration or path.exists():
            station.calibration = hardware.read_calibration(path, station.rig, simulated=simulate)
        needs_calibration = any(step.role == "photometric" for step in station.rig.sequence)
        state = ", not calibrated" if needs_calibration else ""
        if station.calibration:
            state = f", calibrated by {path}"
        say(f"Rig: {rig_in_words(station)}{state}")
        yield station


def rig_in_words(station: "Station") -> str:
    """The rig's name, which says if its frames are simulated or replayed."""
    name = station.rig.name
    if station.simulated:
        name += " (SIMULATED)"
    if station.replayed:
        name += " (replayed)"
    return name


@contextmanager
def preview_of(station: "Station", wanted: bool, file: Path) -> Iterator["Preview | None"]:
    """The preview, if one is wanted. It is drawn in `file` if there is no screen."""
    if not wanted:
        yield None
        return
    from candy_bio.hardware.preview import Preview

    with closing(Preview(station, file)) as preview:
        if not preview.has_window:
            say(f"No window can be opened, so the preview is kept up to date in {file}")
        yield preview


def operator_for(station: "Station", prompt: bool | None, preview: "Preview | None" = None) -> "Operator":
    """The operator, who is prompted at the terminal or else is absent.

    By default a real rig waits for Enter, even from a pipe. A simulated or replayed one waits only at a
    terminal.
    """
    from candy_bio.scripts.rig.prompts import Terminal, Unattended

    if prompt is None:
        is_real = not (station.simulated or station.replayed)
        prompt = is_real or sys.stdin.isatty()
    return Terminal(station, preview) if prompt else Unattended(station, preview)
