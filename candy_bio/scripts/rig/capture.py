"""`candy-bio capture`. `candy_bio.hardware` takes each capture, and `candy_bio.database` stores it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from candy_bio.core import assignments
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.scripts.console import say
from candy_bio.scripts.options import option
from candy_bio.scripts.rig import options as rig_options
from candy_bio.scripts.rig import stations

if TYPE_CHECKING:
    from candy_bio.database import Capture
    from candy_bio.hardware import Operator, Presentation, Station

_WHAT = "What to record"

Folder = Annotated[Path | None, typer.Argument(metavar="DIR", help="The dataset's folder, new or not.")]
People = Annotated[
    list[str] | None,
    typer.Argument(metavar="PERSON", help="One or more people. For attacks, the people whom they copy."),
]
Hand = Annotated[
    Literal["left", "right", "both"],
    option(case_sensitive=False, metavar="left|right|both", help="Which hands to record.", section=_WHAT),
]
Fingers = Annotated[
    list[str] | None,
    option(
        metavar="NAME",
        help="On a finger rig: thumb, index, middle, ring or little. Default: index. May be repeated.",
        section=_WHAT,
    ),
]
Count = Annotated[
    int,
    option(min=1, max=1000, metavar="N", help="How many new captures of each hand or finger.", section=_WHAT),
]
Species = Annotated[
    list[str] | None,
    option(
        metavar="NAME",
        help="Record attacks of this kind, and not real hands. May be repeated.",
        section=_WHAT,
    ),
]
Meta = Annotated[
    list[str] | None,
    option(
        metavar="KEY=VALUE",
        help="Store this with each capture, as in gender=f. May be repeated.",
        section=_WHAT,
    ),
]
ShowRig = Annotated[
    bool,
    option(
        "--show-rig",
        help="Only print a rig file to start from. Follow it with sweet, finger, dorsal or palm.",
        section=rig_options.RIG,
    ),
]


def capture(
    context: typer.Context,
    folder: Folder = None,
    people: People = None,
    hand: Hand = "both",
    finger: Fingers = None,
    count: Count = 5,
    species: Species = None,
    meta: Meta = None,
    rig: rig_options.Rig = None,
    simulate: rig_options.Simulate = False,
    replay: rig_options.Replay = None,
    calibration: rig_options.Calibration = None,
    prompt: rig_options.Prompt = None,
    preview: rig_options.Preview = False,
    show_rig: ShowRig = False,
) -> None:
    """Record hands, fingers or attacks on a rig.

    Each presentation is stored as one HDF5 file, numbered after those that the folder already holds.
    """
    if show_rig:
        _show_rig(context, str(folder or rig_options.DEFAULT_RIG))  # the rig's name stands in place of DIR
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
            operator = stations.operator_for(station, prompt, shown)
            skipped = _record(folder, station, plan, operator, metadata)
    if skipped:
        raise InputError(f"{skipped} of {len(plan)} captures were not good enough, and were skipped")


def _show_rig(context: typer.Context, name: str) -> None:
    """Print a built-in rig file. Any other option is refused, since nothing is recorded."""
    from candy_bio.rigs.reading import BUILT_IN

    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if source and source.name == "COMMANDLINE" and parameter.name not in ("show_rig", "folder"):
            raise InputError("--show-rig only prints a file; give it one name at most, and no other option")
    if name.lower() not in BUILT_IN:
        raise InputError(f'--show-rig is followed by "{name}", but the rigs are {", ".join(BUILT_IN)}')
    print(BUILT_IN[name.lower()].read_text(), end="")


def _fields(texts: Sequence[str]) -> dict[str, str]:
    """The fields that --meta gives."""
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
    """Take and store each presentation, numbered after those in the folder. Returns the number skipped."""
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
    """Write a capture, and print its path."""
    from candy_bio.database import write_capture

    try:
        print(write_capture(folder, taken), flush=True)
    except OSError as error:
        outcome = "this capture is lost, the earlier ones are intact"
        raise InputError(f"{folder}: {error.strerror}; {outcome}") from None
