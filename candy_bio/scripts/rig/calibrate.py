"""`candy-bio calibrate`. The work is in `candy_bio.hardware.calibration`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file, require_writable
from candy_bio.core.tables import printable
from candy_bio.scripts.console import say
from candy_bio.scripts.rig import options as rig_options
from candy_bio.scripts.rig import stations

if TYPE_CHECKING:
    from candy_bio.hardware import Station

SUSPICIOUS_DEGREES = 30
"""A light that is further than this from its direction in the rig file gets a warning."""


def calibrate(
    rig: rig_options.Rig = None,
    simulate: rig_options.Simulate = False,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="The file to write. Default: beside the rig file."),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier calibration.")] = False,
    prompt: rig_options.Prompt = None,
    sphere: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Use no rig, and find the lights' directions in these pictures of a mirror sphere.",
        ),
    ] = None,
    focal_px: Annotated[
        float | None,
        typer.Option(
            min=1, metavar="PX", help="For --sphere: the focal length in pixels. Default: a distant camera."
        ),
    ] = None,
) -> None:
    """Measure a rig's lights and cameras.

    It asks you for an empty rig, a matte card and a mirror sphere. These give the dark frames, the flat
    fields and the lights' directions. `capture` and `live` then use the calibration without being told.
    """
    from candy_bio.hardware.calibration.file import default_calibration_path

    if sphere:
        if simulate or rig or prompt is not None:
            raise InputError(
                "--sphere reads stored pictures and no rig; leave out --rig, --simulate and --prompt"
            )
        if out:
            _check_out(out, replace)
        elif replace:
            raise InputError("--sphere writes a file only with --out, so there is nothing to --replace")
        _from_pictures(sphere, focal_px, out, replace)
        return

    if focal_px:
        raise InputError("--focal-px goes with --sphere; a rig's focal lengths are in its file")
    rig = rig or rig_options.DEFAULT_RIG
    out = out or default_calibration_path(rig, simulated=simulate)
    _check_out(out, replace)
    _on_rig(rig, simulate, prompt, out, replace)


def _check_out(out: Path, replace: bool) -> None:
    """Refuse a file that could not be written, before anything is measured."""
    if out.exists() and not replace:
        raise InputError(f"{out} already exists; add --replace, or choose another --out")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"--out {out} is not a file in an existing folder")
    require_writable(out.parent)


def _from_pictures(folder: Path, focal_px: float | None, out: Path | None, replace: bool) -> None:
    """Print the direction of the light in each picture of a mirror sphere, and write them to `out`."""
    from candy_bio.hardware.calibration.sphere_pictures import directions_in

    lines = ["# towards each light: x right, y up, z towards the camera"]
    lines += [
        f"{x:8.5f} {y:8.5f} {z:8.5f}  # {name!a}"
        for name, (x, y, z) in directions_in(folder, focal_px).items()
    ]
    text = "\n".join(lines)
    print(text)
    if out:
        with atomic_file(out, overwrite=replace) as scratch:
            scratch.write_text(f"{text}\n")


def _on_rig(rig: str, simulate: bool, prompt: bool | None, out: Path, replace: bool) -> None:
    """Calibrate the rig, write the calibration, and print what was measured."""
    from candy_bio import hardware

    with stations.uncalibrated_station(rig, simulate) as station:
        station.calibration = hardware.calibrate(station, stations.operator_for(station, prompt))
        hardware.write_calibration(out, station, replace=replace)
    print(printable(f"Rig: {stations.rig_in_words(station)}"))
    _print_lights(station)
    print(f"Wrote {out}")


def _print_lights(station: "Station") -> None:
    """Print the direction and the strength of each bank of lights, and warn if one is far from nominal."""
    import numpy as np

    print(f"{'camera':10} {'bank':10} {'nm':>4} {'x':>7} {'y':>7} {'z':>7} strength  degrees from nominal")
    worst = 0.0
    for camera, measured in station.calibration.items():
        for (bank, nm), (x, y, z) in measured.directions.items():
            cosine = np.dot((x, y, z), station.rig.bank(bank).direction)
            degrees = np.degrees(np.arccos(min(cosine, 1)))
            worst = max(worst, degrees)
            strength = np.median(measured.flats[bank, nm])
            print(f"{camera:10} {bank:10} {nm:4} {x:7.3f} {y:7.3f} {z:7.3f} {strength:8.2f} {degrees:8.1f}")
    if worst > SUSPICIOUS_DEGREES:
        say(f"A bank is {worst:.0f} degrees from nominal. If that is a surprise, check which bank is which.")
