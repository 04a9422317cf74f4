"""`candy-bio capture`."""

from collections.abc import Sequence
from dataclasses import replace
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
    from candy_bio.hardware import Operator, Presentation, Station

app = typer.Typer()


@app.command()
def capture(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="The dataset to make or add to.")
    ] = None,
    people: Annotated[
        list[str] | None,
        typer.Argument(metavar="PERSON...", help="Whose hands. For attacks, whom they copy."),
    ] = None,
    hand: Annotated[
        Literal["left", "right", "both"], typer.Option(case_sensitive=False, help="Which hands to record.")
    ] = "both",
    finger: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="On a finger rig: thumb, index, middle, ring or little. Repeat it for more. Default: index.",
        ),
    ] = None,
    count: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="New captures of each hand or finger.")
    ] = 5,
    species: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Record attacks of this species, not hands.")
    ] = None,
    meta: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Stored with each capture, such as gender=f."),
    ] = None,
    rig: rig_options.Rig = None,
    simulate: rig_options.Simulate = False,
    replay: rig_options.Replay = None,
    calibration: rig_options.Calibration = None,
    prompt: rig_options.Prompt = None,
    preview: rig_options.Preview = False,
    show_rig: Annotated[
        bool,
        typer.Option(
            "--show-rig",
            help="Only print a rig file to start from. Follow it with sweet, finger, dorsal or palm.",
        ),
    ] = False,
) -> None:
    """Record presentations on a rig, one HDF5 file each."""
    if show_rig:
        _show_rig(context, str(folder or rig_options.DEFAULT_RIG))
        return
    if folder is None or not people:
        context.fail("give a folder and at least one person, as in `candy-bio capture hands ann`")

    from candy_bio.database import checked_name, next_capture
    from candy_bio.database.captures.file import PREVIEW_FILE, known_as
    from candy_bio.hardware import Presentation
    from candy_bio.hardware.session import checked_metadata, checked_species, finger_for, require_fit_for

    kinds = [checked_species(checked_name(name, "species")) for name in species] if species else [""]
    hands = ("left", "right") if hand == "both" else (hand,)
    fingers = [name.lower() for name in finger or [""]]
    wanted = list(product(people, kinds, hands, fingers))
    for person, kind, side, name in wanted:  # a bad name stops the session before anyone holds out a hand
        next_capture(folder, known_as(folder, person), side, kind, name)
    metadata = checked_metadata(_fields(meta or ()))

    with stations.ready_station(rig, simulate, replay, calibration) as station:
        require_fit_for(folder, station)
        plan = [
            Presentation(person, side, species=kind, finger=finger_for(station.rig, name))
            for person, kind, side, name in wanted
            for _ in range(count)
        ]
        with stations.preview_of(station, preview, folder / PREVIEW_FILE) as shown:
            skipped = _record(folder, station, plan, stations.operator_for(station, prompt, shown), metadata)
    if skipped:
        raise InputError(f"{skipped} of {len(plan)} captures were not good enough, and were skipped")


def _show_rig(context: typer.Context, name: str) -> None:
    from candy_bio.rigs.reading import BUILT_IN

    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if source and source.name == "COMMANDLINE" and parameter.name not in ("show_rig", "folder"):
            raise InputError("--show-rig only prints a file; give it one name at most, and no other option")
    if name.lower() not in BUILT_IN:
        raise InputError(f'--show-rig is followed by "{name}", but the rigs are {", ".join(BUILT_IN)}')
    print(BUILT_IN[name.lower()].read_text(), end="")


def _fields(texts: Sequence[str]) -> dict[str, str]:
    from candy_bio.database.readers.patterns import field_name

    fields: dict[str, str] = {}
    for text in texts:
        key, value = assignments.split(text, f"--meta is {text}, but must be KEY=VALUE, as in gender=f")
        if field_name(key) in map(field_name, fields):
            raise InputError(f"--meta gives {field_name(key)} twice; give it once")
        fields[key] = value
    return fields


def _record(
    folder: Path,
    station: "Station",
    plan: "Sequence[Presentation]",
    operator: "Operator",
    metadata: dict[str, str],
) -> int:
    """Take and store each presentation, numbered after those in the folder. Gives the number skipped."""
    from candy_bio.database import next_capture
    from candy_bio.database.captures.file import known_as
    from candy_bio.hardware import take_capture

    skipped = 0
    for place, planned in enumerate(plan, 1):
        say(f"Capture {place} of {len(plan)}")
        person = known_as(folder, planned.person)
        number = next_capture(folder, person, planned.hand, planned.species, planned.finger)
        try:
            taken = take_capture(station, replace(planned, person=person, capture=number), operator, metadata)
        except AcquisitionError as problem:
            skipped += 1
            say(f"Skipped a capture of the {planned.body_part} of {person}: {problem}")
            continue
        _store(folder, taken)
        if taken.metadata["quality"] != "good":
            say(f"  Kept, with this as its quality: {taken.metadata['quality']}")
    return skipped


def _store(folder: Path, taken: "Capture") -> None:
    from candy_bio.database import write_capture

    try:
        print(write_capture(folder, taken), flush=True)
    except OSError as error:
        outcome = "this capture is lost, the earlier ones are intact"
        raise InputError(f"{folder}: {error.strerror}; {outcome}") from None
