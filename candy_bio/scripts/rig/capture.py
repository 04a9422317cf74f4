"""`candy-bio capture`."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from candy_bio.core import assignments
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.scripts.console import say
from candy_bio.scripts.rig import options as rig_options
from candy_bio.scripts.rig import stations

if TYPE_CHECKING:
    from candy_bio.database import Capture

app = typer.Typer()


def _show_rig(wanted: bool) -> None:
    if wanted:
        from candy_bio.rigs import rig_file

        print(rig_file("sweet").read_text(), end="")
        raise typer.Exit


@app.command()
def capture(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The dataset to make or add to.")],
    people: Annotated[
        list[str], typer.Argument(metavar="PERSON", help="Whose hands. For attacks, whom they copy.")
    ],
    hand: Annotated[
        Literal["left", "right", "both"], typer.Option(case_sensitive=False, help="Which hands to record.")
    ] = "both",
    count: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="New captures of each hand.")] = 5,
    species: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Record attacks of this species, not hands.")
    ] = None,
    meta: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Stored with each capture, such as gender=f."),
    ] = None,
    rig: rig_options.Rig = rig_options.DEFAULT_RIG,
    simulate: rig_options.Simulate = False,
    replay: rig_options.Replay = None,
    calibration: rig_options.Calibration = None,
    prompt: rig_options.Prompt = True,
    show_rig: Annotated[
        bool, typer.Option("--show-rig", is_eager=True, callback=_show_rig, help="Print sweet's rig file.")
    ] = False,
) -> None:
    """Record presentations on a rig, one HDF5 file each."""
    from candy_bio.database import checked_name, next_capture
    from candy_bio.database.captures.file import known_as
    from candy_bio.hardware import Presentation, take_capture
    from candy_bio.hardware.session import checked_metadata, checked_species, require_fit_for

    kinds = [checked_species(checked_name(name, "species")) for name in species] if species else [""]
    plan = list(product(people, kinds, ("left", "right") if hand == "both" else (hand,)))
    for person, kind, side in plan:  # a bad name stops the session before anyone has held out a hand
        next_capture(folder, person, side, kind)
    metadata, skipped = checked_metadata(dict(map(_field, meta or ()))), 0
    with stations.ready_station(rig, simulate, replay, calibration) as station:
        require_fit_for(folder, station)
        operator = stations.operator_for(station, prompt)
        for number, ((typed, kind, side), _) in enumerate(product(plan, range(count)), 1):
            person = known_as(folder, typed)
            say(f"Capture {number} of {len(plan) * count}")
            presentation = Presentation(person, side, next_capture(folder, person, side, kind), kind)
            try:
                _store(folder, take_capture(station, presentation, operator, metadata))
            except AcquisitionError as problem:
                skipped += 1
                say(f"Skipped a capture of the {side} hand of {person}: {problem}")
    if skipped:
        raise InputError(f"{skipped} of {len(plan) * count} captures were not good enough, and were skipped")


def _field(text: str) -> tuple[str, str]:
    return assignments.split(text, f"--meta is {text}, but must be KEY=VALUE, as in gender=f")


def _store(folder: Path, taken: "Capture") -> None:
    from candy_bio.database import write_capture

    try:
        print(write_capture(folder, taken), flush=True)
    except OSError as error:
        outcome = "this capture is lost, the earlier ones are intact"
        raise InputError(f"{folder}: {error.strerror}; {outcome}") from None
