"""Taking one capture for a dataset, and checking the labels and the folder that it will be stored with."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.files import require_writable
from candy_bio.core.labels import BONA_FIDE_WORDS
from candy_bio.database import Capture
from candy_bio.database.captures.file import is_capture, stored_labels, stored_rig
from candy_bio.database.readers.hdf5 import opened
from candy_bio.database.readers.patterns import field_name
from candy_bio.database.readers.tree import NUMBER_COLUMNS
from candy_bio.hardware.acquisition import Operator, acquire
from candy_bio.hardware.devices.station import Frames, Presentation, Station
from candy_bio.hardware.quality import check_quality, in_view
from candy_bio.rigs import Rig

RESERVED = (
    *("person", "hand", "finger", "capture", "species", "camera", "role", "wavelength", "shot"),
    *("index", "score", "failure", "recorded", "quality"),
)
"""The fields that a dataset's catalogue or scores already use, and that metadata therefore cannot have."""


def take_capture(
    station: Station,
    presentation: Presentation,
    operator: Operator | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Capture:
    """Record until the quality is good. Raises `AcquisitionError` if the operator gives up.

    Attacks get the same checks and retakes as bona fide presentations. A crude instrument may never pass, so
    an attack's last recording is kept if anything is in view.

    Parameters
    ----------
    station : Station
        The open rig.
    presentation : Presentation
        Whose hand, or which attack, is shown.
    operator : Operator, optional
        Who decides on retakes. By default, up to three attempts are made at once.
    metadata : dict of str, optional
        Stored with the capture, as in ``{"gender": "f"}``.

    Returns
    -------
    Capture
        A poor recording that is kept has its problems in the metadata, under "quality".
    """
    fields = checked_metadata(metadata or {})
    checked_species(presentation.species)
    presentation = replace(presentation, finger=finger_for(station.rig, presentation.finger))

    def as_capture(frames: Frames, problems: str) -> Capture:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return Capture(
            station.rig,
            frames,
            presentation.person,
            presentation.hand,
            presentation.capture,
            presentation.species,
            simulated=station.simulated,
            calibration=station.calibration,
            metadata=fields | {"recorded": now, "quality": problems},
            finger=presentation.finger,
        )

    def as_good_capture(frames: Frames) -> Capture:
        check_quality(station.rig, frames)
        return as_capture(frames, "good")

    def is_crude_attack(frames: Frames) -> bool:
        return bool(presentation.species) and in_view(station.rig, frames)

    operator = operator or Operator()
    return acquire(
        station, presentation, operator, as_good_capture, keep=as_capture, keep_last=is_crude_attack
    )


def finger_for(rig: Rig, finger: str) -> str:
    """Return the name of the finger that is shown to a rig, or "" if the rig is not for single fingers.

    The default is the index finger. Naming a finger for any other kind of rig is an error.
    """
    if rig.anatomy == "finger":
        return finger or "index"
    if finger:
        raise InputError(f'a finger is named, but rig "{rig.name}" has anatomy {rig.anatomy}; leave it out')
    return ""


def checked_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    """Return the metadata as text, or refuse a field that a dataset could not hold.

    A capture is never changed once it is written, so a bad field must be refused now.
    """
    for key, value in metadata.items():
        if not key.isidentifier():
            raise InputError(f"metadata key {key!r} is not one word, as in gender=f")
        if field_name(key) in RESERVED:
            raise InputError(f'metadata key "{key}" already has a meaning in a dataset; choose another')
        if field_name(key) in NUMBER_COLUMNS and not re.fullmatch("[0-9]{1,9}", str(value)):
            raise InputError(f'metadata {key} is "{value}", but must be a whole number, as in {key}=2')
    return {key: str(value) for key, value in metadata.items()}


def checked_species(species: str) -> str:
    """Return the name of an attack species, or refuse a word that means bona fide."""
    if species.lower() in BONA_FIDE_WORDS:
        raise InputError(f'species "{species}" would be recorded as an attack; real hands have no species')
    return species


def require_fit_for(folder: Path, station: Station) -> None:
    """Refuse a folder that cannot take this station's captures.

    A folder holds one anatomy, and either real or simulated captures. So its first readable capture stands
    for all of them.
    """
    require_writable(folder)
    for path in folder.glob("[!.]*/[!.]*.h5"):
        with suppress(AcquisitionError), opened(path) as file:
            if not is_capture(file):
                continue
            if stored_labels(file)["simulated"] != station.simulated:
                held = "real" if station.simulated else "simulated"
                raise InputError(
                    f"{folder} holds {held} captures; keep real and simulated ones in two folders"
                )
            if (anatomy := stored_rig(file).anatomy) != station.rig.anatomy:
                raise InputError(
                    f"{folder} holds captures of anatomy {anatomy}, and this rig's is {station.rig.anatomy}; "
                    "keep each in its own folder"
                )
            return
