"""`candy-bio calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file, require_writable
from candy_bio.core.tables import printable
from candy_bio.scripts.console import say
from candy_bio.scripts.rig import options as rig_options
from candy_bio.scripts.rig import stations

app = typer.Typer()

SUSPICIOUS_DEGREES = 30


@app.command()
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
        typer.Option(metavar="DIR", help="Only find the lights in stored pictures of a mirror sphere."),
    ] = None,
    focal_px: Annotated[
        float | None,
        typer.Option(min=1, metavar="PX", help="For --sphere, the focal length. Default: a distant camera."),
    ] = None,
) -> None:
    """Measure a rig's lights and cameras.

    Asks for an empty rig, a matte card and a mirror sphere, which give dark frames, flat fields and light
    directions. `capture` and `live` then use them without being told.
    """
    from candy_bio.hardware.calibration.file import default_calibration_path

    if sphere and (simulate or rig or prompt):
        raise InputError(
            "--sphere reads stored pictures and no rig; leave out --rig, --simulate and --prompt"
        )
    if sphere and replace and not out:
        raise InputError("--sphere writes a file only with --out, so there is nothing to --replace")
    rig = rig or rig_options.DEFAULT_RIG
    if focal_px and not sphere:
        raise InputError("--focal-px goes with --sphere; a rig's focal lengths are in its file")
    out = out if sphere else out or default_calibration_path(rig, simulated=simulate)
    if out and out.exists() and not replace:
        raise InputError(f"{out} already exists; add --replace, or choose another --out")
    if out and (out.is_dir() or not out.parent.is_dir()):
        raise InputError(f"--out {out} is not a file in an existing folder")
    if out:
        require_writable(out.parent)
    if sphere:
        _from_pictures(sphere, focal_px, out, replace)
    elif out:
        _on_rig(rig, simulate, prompt, out, replace)


def _from_pictures(folder: Path, focal_px: float | None, out: Path | None, replace: bool) -> None:
    from candy_bio.hardware.calibration.sphere_pictures import directions_in

    lines = ["# towards each light: x right, y up, z towards the camera"]
    lines += [
        f"{x:8.5f} {y:8.5f} {z:8.5f}  # {name!a}"
        for name, (x, y, z) in directions_in(folder, focal_px).items()
    ]
    print(text := "\n".join(lines))
    if out:
        with atomic_file(out, overwrite=replace) as scratch:
            scratch.write_text(f"{text}\n")


def _on_rig(rig: str, simulate: bool, prompt: bool | None, out: Path, replace: bool) -> None:
    import numpy as np

    from candy_bio import hardware

    with stations.uncalibrated_station(rig, simulate) as station:
        station.calibration = hardware.calibrate(station, stations.operator_for(station, prompt))
        hardware.write_calibration(out, station, replace=replace)
    print(printable(f"Rig: {stations.rig_in_words(station)}"))
    print(f"{'camera':10} {'bank':10} {'nm':>4} {'x':>7} {'y':>7} {'z':>7} strength  degrees from nominal")
    worst = 0.0
    for camera, measured in station.calibration.items():
        for (bank, nm), (x, y, z) in measured.directions.items():
            degrees = np.degrees(np.arccos(min(np.dot((x, y, z), station.rig.bank(bank).direction), 1)))
            strength, worst = np.median(measured.flats[bank, nm]), max(worst, degrees)
            print(f"{camera:10} {bank:10} {nm:4} {x:7.3f} {y:7.3f} {z:7.3f} {strength:8.2f} {degrees:8.1f}")
    if worst > SUSPICIOUS_DEGREES:
        say(f"A bank is {worst:.0f} degrees from nominal. If that is a surprise, check which bank is which.")
    print(f"Wrote {out}")
