"""The capture format: one HDF5 file for each presentation, with the rig that recorded it."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.labels import spelling_key
from candy_bio.core.samples import LitFrames
from candy_bio.core.toml_files import require_version
from candy_bio.database.readers.hdf5 import Frames, array, member, opened
from candy_bio.rigs import Rig, Step
from candy_bio.rigs.calibration import Calibration

FORMAT = "candy-bio capture"
FORMAT_VERSION = 2
FINGERS = ("thumb", "index", "middle", "ring", "little")
FILE_NAME = re.compile(
    rf"(?P<hand>left|right)(?:-(?P<finger>{'|'.join(FINGERS)}))?_(?P<capture>\d{{1,9}})(?:_(?P<species>.+))?\.h5"
)
PREVIEW_FILE = ".preview.png"
"""Where `capture --preview` draws if there is no screen. Its dot keeps it out of the dataset."""
CALIBRATION_ARRAYS = ("dark", "directions", "flats")
MAX_CAPTURE_BYTES = 2**32


@dataclass(frozen=True, eq=False)
class Capture:
    """One presentation to a rig.

    Parameters
    ----------
    rig : Rig
        What recorded it.
    frames : mapping of str to sequence of (H, W) or (H, W, 3) arrays
        Each camera's raw frames, in the order of ``rig.steps_for(camera)``. Colour is RGB.
    person : str
        For an attack, the person whom it copies.
    hand : {"left", "right"}
        Which hand.
    capture : int
        The number of the presentation, from 1.
    species : str
        The attack, or "" if it is bona fide.
    simulated : bool
        Whether the frames were rendered.
    calibration : mapping of str to Calibration
        That of each camera which has one.
    metadata : mapping of str to str
        Further fields, such as gender.
    finger : {"", "thumb", "index", "middle", "ring", "little"}
        Which finger, on a rig for single fingers.
    """

    rig: Rig
    frames: Mapping[str, Sequence[NDArray[Any]]]
    person: str
    hand: str
    capture: int = 1
    species: str = ""
    simulated: bool = False
    calibration: Mapping[str, Calibration] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    finger: str = ""

    def __repr__(self) -> str:
        kind = f"attack {self.species}" if self.species else "bona fide"
        if self.simulated:
            kind = f"simulated {kind}"
        frames = ", ".join(f"{len(own)} frames from {camera}" for camera, own in self.frames.items())
        shown = f"{self.person}'s {self.hand} {self.finger or 'hand'}"
        return f"<Capture {self.capture} of {shown}, {kind}: {frames}>"

    def steps(self, camera: str) -> tuple[Step, ...]:
        """Return the steps of the rig's sequence in which a camera takes a frame."""
        return self.rig.steps_for(self.rig.camera(camera))

    def frame(self, camera: str, index: int) -> NDArray[Any]:
        """Return a frame as a dataset gives it, which is corrected if its camera is calibrated."""
        raw, calibration = self.frames[camera][index], self.calibration.get(camera)
        return calibration.correct(raw, self.steps(camera)[index]) if calibration else raw

    def lights(self, camera: str) -> NDArray[np.float64]:
        """Return the direction of each frame's light, as (frames, 3). It is NaN unless photometric."""
        lights = np.full((len(self.steps(camera)), 3), np.nan)
        for index, step in enumerate(self.steps(camera)):
            if step.role == "photometric":
                measured = self.calibration.get(camera)
                lights[index] = (
                    measured.direction(step) if measured else self.rig.bank(step.banks[0]).direction
                )
        return lights

    def lit_frames(self, camera: str, shot: int = 1) -> LitFrames:
        """Return one photometric set, as an attack detection protocol gives it."""
        steps = list(enumerate(self.steps(camera)))
        lit = [index for index, step in steps if step.role == "photometric" and step.shot == shot]
        if not lit:
            raise InputError(f"camera {camera} of rig {self.rig.name} records no photometric set {shot}")
        # In the dict below, a later entry replaces an earlier one, so each wavelength keeps its first shot.
        latest_first = sorted(steps, key=lambda pair: -pair[1].shot)
        bands = {step.wavelength: index for index, step in latest_first if step.role == "vein"}
        return LitFrames(
            np.stack([self.frame(camera, index) for index in lit]),
            self.lights(camera)[lit],
            {wavelength: self.frame(camera, bands[wavelength]) for wavelength in sorted(bands)},
        )


def checked_name(text: str, what: str) -> str:
    """Refuse a name that could not be a file's, or could lead outside its folder.

    Parameters
    ----------
    text : str
        The name.
    what : str
        What it names, such as "person", for the message.

    Returns
    -------
    str
        `text`, unchanged.
    """
    if not re.fullmatch(r"\w(?:[\w .-]{0,58}[\w-])?", text):
        raise InputError(
            f"{what} {text!r} cannot be used as a name; use up to 60 letters, digits, spaces, dots and "
            "hyphens, starting with a letter or digit"
        )
    return text


def capture_path(
    folder: str | PathLike[str], person: str, hand: str, number: int, species: str = "", finger: str = ""
) -> Path:
    """Return the path at which a capture belongs. Refuse a name that would put it anywhere else."""
    if hand not in ("left", "right"):
        raise InputError(f'hand {hand!r} is neither "left" nor "right"')
    if finger and finger not in FINGERS:
        raise InputError(f"finger {finger!r} is not one of {', '.join(FINGERS)}")
    body_part = f"{hand}-{finger}" if finger else hand
    ending = f"_{checked_name(species, 'species')}" if species else ""
    path = Path(folder, checked_name(person, "person"), f"{body_part}_{number:d}{ending}.h5")
    if path.parent.is_symlink():
        raise InputError(f"{path.parent} is a link, and captures are only written inside {folder}")
    if not path.parent.exists() and (known := known_as(Path(folder), person)) != person:
        raise InputError(f"{folder} already has person {known}; write {person} so, or choose another name")
    return path


def known_as(folder: Path, person: str) -> str:
    """Return a person's name as the folder already spells it, so that their captures stay together."""
    names = (path.name for path in sorted(folder.glob("*/")))
    return next((name for name in names if spelling_key(name) == spelling_key(person)), person)


def next_capture(
    folder: str | PathLike[str], person: str, hand: str, species: str = "", finger: str = ""
) -> int:
    """Find the number for the next capture of a hand or a finger.

    Parameters
    ----------
    folder : path
        A folder of captures. It need not exist.
    person, hand, species, finger : str
        As for `Capture`.

    Returns
    -------
    int
        One more than the highest number there, or 1.
    """
    files = capture_path(folder, person, hand, 1, species, finger).parent.glob("[!.]*.h5")
    highest = 0
    for path in files:
        name = FILE_NAME.fullmatch(path.name)
        if name and (name["hand"], name["species"] or "", name["finger"] or "") == (hand, species, finger):
            highest = max(highest, int(name["capture"]))
    return highest + 1


def write_capture(folder: str | PathLike[str], capture: Capture) -> Path:
    """Add a capture to a folder.

    The file appears whole or not at all, only its owner can read it, and it never replaces another.

    Parameters
    ----------
    folder : path
        It is made if it does not exist.
    capture : Capture
        What to store.

    Returns
    -------
    Path
        The new file, ``<person>/<hand>[-<finger>]_<capture>[_<species>].h5``.
    """
    path = capture_path(
        folder, capture.person, capture.hand, capture.capture, capture.species, capture.finger
    )
    content = _encode(capture)
    Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with atomic_file(path) as scratch:
        scratch.write_bytes(content)
    return path


def _encode(capture: Capture) -> memoryview:
    """Return the content of a capture's file.

    It is made in memory, because HDF5 cannot close a file cleanly once the disk is full.
    """
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, rig=capture.rig.model_dump_json())
        file.attrs.update(person=capture.person, hand=capture.hand, capture=capture.capture)
        file.attrs.update(finger=capture.finger, species=capture.species, simulated=int(capture.simulated))
        file.attrs["metadata"] = json.dumps(dict(capture.metadata))
        for camera, frames in capture.frames.items():
            if len(frames) != len(steps := capture.steps(camera)):
                raise InputError(
                    f"camera {camera} has {len(frames)} frames, but its rig has {len(steps)} steps"
                )
            stack = np.stack(frames)
            packing = {"chunks": (1, *stack.shape[1:]), "compression": 1, "shuffle": True}
            file.create_dataset(f"frames/{camera}", data=stack, **packing)
            file[f"frames/{camera}"].attrs["lights"] = capture.lights(camera)
        for camera, calibration in capture.calibration.items():
            calibration.write(file.create_group(f"calibration/{camera}"), capture.rig)
    return buffer.getbuffer()


def read_capture(path: str | PathLike[str]) -> Capture:
    """Read a capture file whole.

    Parameters
    ----------
    path : path
        A file that `write_capture` made.

    Returns
    -------
    Capture
        With its raw frames. `Capture.frame` gives them corrected.
    """
    try:
        with opened(path) as file:
            if not is_capture(file):
                raise AcquisitionError("not a candy-bio capture")
            rig = stored_rig(file)
            cameras = stored_cameras(file)
            if sum(array(file, f"frames/{name}").nbytes for name in cameras) > MAX_CAPTURE_BYTES:
                raise AcquisitionError(f"capture is over the limit of {MAX_CAPTURE_BYTES // 2**30} GiB")
            frames = {
                name: list(map(Frames(file, f"frames/{name}").read, range(len(steps))))
                for name, steps in cameras.items()
            }
            measured = {name: found for name in cameras if (found := stored_calibration(file, rig, name))}
            return Capture(rig, frames, calibration=measured, **stored_labels(file))
    except AcquisitionError as error:
        raise InputError(f"{path}: {error}") from None


def is_capture(file: h5py.File) -> bool:
    """Say whether an HDF5 file is a capture. Refuse one of a newer format version."""
    if str(file.attrs.get("format")) != FORMAT:
        return False
    require_version(int(file.attrs["format_version"]), FORMAT_VERSION, file.filename)
    return True


def stored_labels(file: h5py.File) -> dict[str, Any]:
    """Return what a capture file says of itself, under the names of `Capture`'s fields."""
    attributes = file.attrs
    metadata = dict(json.loads(attributes["metadata"]))
    return {
        "person": str(attributes["person"]),
        "hand": str(attributes["hand"]),
        "species": str(attributes["species"]),
        "finger": str(attributes.get("finger", "")),  # version 1 has none
        "capture": int(attributes["capture"]),
        "simulated": bool(attributes["simulated"]),
        "metadata": {name: str(value) for name, value in metadata.items()},
    }


def stored_rig(file: h5py.File) -> Rig:
    """Return the rig that recorded a capture file."""
    rig, _ = _parsed_rig(file.attrs["rig"])
    return rig


def stored_cameras(file: h5py.File) -> dict[str, tuple[Step, ...]]:
    """Return the steps of each camera that has frames in a capture file."""
    with_frames = set(member(file, "frames") or ())
    _, steps_by_camera = _parsed_rig(file.attrs["rig"])
    return {camera: steps for camera, steps in steps_by_camera.items() if camera in with_frames}


@lru_cache(maxsize=16)
def _parsed_rig(text: str) -> tuple[Rig, dict[str, tuple[Step, ...]]]:
    """Return the rig in a file's JSON, and each camera's steps. Most files of a folder share one rig."""
    rig = Rig.model_validate_json(text)
    return rig, {camera.name: rig.steps_for(camera) for camera in rig.cameras}


def stored_calibration(file: h5py.File, rig: Rig, camera: str) -> Calibration | None:
    """Return the calibration that a capture file holds for a camera, or None."""
    group = member(file, f"calibration/{camera}")
    if group is None:
        return None
    for name in CALIBRATION_ARRAYS:
        array(group, name)  # refuses one that is not safe to read
    return Calibration.read(group, rig, rig.camera(camera))
