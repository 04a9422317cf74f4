"""Making the catalogue of a folder of captures. Each file describes itself, so no dataset.toml is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Header, pixel_fingerprint
from candy_bio.database.captures import file as captures
from candy_bio.database.readers.hdf5 import Hdf5Frame, array, member, opened
from candy_bio.database.readers.patterns import field_name
from candy_bio.database.readers.tree import LIGHT_COLUMNS, FrameRow


@dataclass(frozen=True)
class CaptureFrame(Hdf5Frame):
    """A frame of a capture file, corrected by the calibration that is stored with it."""

    simulated: bool = False

    @property
    def camera(self) -> str:
        return self.dataset.removeprefix("frames/")

    def load_series(self, sources: Sequence[Any]) -> list[NDArray[Any]]:
        indices = [source.index for source in sources]
        with opened(self.path) as file:
            frames = list(map(self.frames(file).read, indices))
            calibration = captures.stored_calibration(file, captures.stored_rig(file), self.camera)
            if calibration is None:
                return frames
            steps = captures.stored_cameras(file)[self.camera]
            return [
                calibration.correct(frame, steps[index]) for frame, index in zip(frames, indices, strict=True)
            ]

    def fingerprint_series(self, sources: Sequence[Any]) -> list[str]:
        indices = [source.index for source in sources]
        with opened(self.path) as file:
            digests = list(map(self.frames(file).digest, indices))
            calibration = captures.stored_calibration(file, captures.stored_rig(file), self.camera)
            if calibration is None:
                return digests
            # The rig and the index say which flat field a frame is divided by, and where it clips.
            arrays = map(pixel_fingerprint, (calibration.dark, *calibration.flats.values()))
            correction = xxhash.xxh3_128_hexdigest("".join([file.attrs["rig"], *arrays]).encode())
            return [f"{digest}{correction}{index}" for digest, index in zip(digests, indices, strict=True)]

    def header(self) -> Header:
        with opened(self.path) as file:
            frames, calibrated = self.frames(file), member(file, f"calibration/{self.camera}")
            return frames.shape, np.dtype(np.float32) if calibrated else frames.dtype


class CaptureRows(NamedTuple):
    """The frames of a folder's captures."""

    rows: list[FrameRow]
    simulated: bool
    """Whether any of the captures is simulated."""
    anatomy: Anatomy


def capture_rows(root: Path, files: list[str]) -> CaptureRows | None:
    """Return a row for each frame of the captures among `files`, or None if there are no captures."""
    example_of: dict[Anatomy, str] = {}
    found: dict[str, tuple[dict[str, Any], list[FrameRow]]] = {}
    damaged: dict[str, AcquisitionError] = {}
    for name in files:
        try:
            with opened(root / name) as file:
                if captures.is_capture(file):
                    found[name] = captures.stored_labels(file), _frames(file)
                    example_of.setdefault(captures.stored_rig(file).anatomy, name)
        except AcquisitionError as error:
            damaged[name] = error
    if len(damaged) == len(files) and captures.FILE_NAME.fullmatch(Path(files[0]).name):
        raise InputError(f"no capture in {root} can be read; {files[0]}: {damaged[files[0]]}")
    if not found:
        return None
    if len(example_of) > 1:
        kinds = " and ".join(f"{anatomy} ({name})" for anatomy, name in example_of.items())
        raise InputError(f"{root} holds captures of {kinds}; keep each anatomy in its own folder")
    # A damaged capture keeps the rows that it should have had, so that it is counted as a failure.
    usual_frames = max((frames for _, frames in found.values()), key=len)
    for name, failure in damaged.items():
        found[name] = _labels_by_name(root / name, failure), usual_frames
    rows = []
    for name in files:
        if name in found:
            rows += _rows_of_capture(root, name, *found[name])
    simulated = any(labels["simulated"] for labels, _ in found.values())
    (anatomy,) = example_of
    return CaptureRows(rows, simulated, anatomy)


def _rows_of_capture(root: Path, name: str, labels: dict[str, Any], frames: list[FrameRow]) -> list[FrameRow]:
    """Return the catalogue's rows for the capture in the file `name`."""
    shared = {field_name(field): value for field, value in labels["metadata"].items()}
    shared |= {field: labels[field] for field in ("person", "hand", "capture", "species")}
    if labels["finger"]:
        shared["finger"] = labels["finger"]
    path = str(root / name)
    rows = []
    for frame in frames:
        camera, index = frame["camera"], frame["index"]
        source = CaptureFrame(path, f"frames/{camera}", index, labels["simulated"])
        row = shared | frame | {"key": f"{name}#{camera}/{index}", "source": source}
        del row["index"]
        rows.append(row)
    return rows


def _frames(file: h5py.File) -> list[FrameRow]:
    """Return the camera, the index and the lighting of each frame in a capture file."""
    rows = []
    for camera, steps in captures.stored_cameras(file).items():
        lights = array(file, f"frames/{camera}").attrs["lights"].astype(float).tolist()
        for index, (step, light) in enumerate(zip(steps, lights, strict=True)):
            row = {"camera": camera, "index": index, "role": step.role, "wavelength": step.wavelength}
            rows.append(row | {"shot": step.shot} | dict(zip(LIGHT_COLUMNS, light, strict=True)))
    return rows


def _labels_by_name(path: Path, error: AcquisitionError) -> dict[str, Any]:
    """Return the labels of a damaged capture from its file name. Refuse one whose name does not give them."""
    name = captures.FILE_NAME.fullmatch(path.name)
    if name is None:
        raise InputError(f"{path}: {error}, and its name does not say whose it is; restore or remove it")
    labels = {"person": path.parent.name, "hand": name["hand"], "capture": int(name["capture"])}
    labels |= {"species": name["species"] or "", "finger": name["finger"] or ""}
    return labels | {"simulated": False, "metadata": {}}
