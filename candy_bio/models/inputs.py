"""What a model is given: from a path, an array or a sampleset to the frames that its run would have read."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import LitFrames, Prepared
from candy_bio.database.own_sources import as_source
from candy_bio.database.readers.images import HDF5_SUFFIXES, read_image
from candy_bio.runtime.chain import normalised

if TYPE_CHECKING:
    import pandas as pd

    from candy_bio.database import Capture


@dataclass(frozen=True)
class InputForm:
    """What a run's samples were like.

    Attributes
    ----------
    channels : dict
        The values of "camera" and "wavelength" that its data names.
    shape : list of int
        Of one frame.
    lights, bands : list
        For a photometric detector, each light's direction, and the wavelengths in nm.
    calibrated : bool or None
        Whether a detector's frames were corrected. A matcher takes both kinds.
    single_frames : bool
        Whether every template was made of one frame.
    """

    channels: Mapping[str, Sequence[Any]]
    shape: Sequence[int]
    lights: Sequence[Sequence[float]] = ()
    bands: Sequence[int] = ()
    calibrated: bool | None = None
    single_frames: bool = True

    @classmethod
    def of(cls, catalogues: Sequence["pd.DataFrame"], example: Any, *, pad: bool) -> "InputForm":
        """The form of a run's samples. `example` is the source of one that could be read."""

        def values_of(column: str) -> set[Any]:
            return {
                value for rows in catalogues if column in rows for value in rows[column].dropna().unique()
            }

        frame = first_frame(example)
        shape, dtype = as_source(frame).header()
        if len(shape) == 3 and shape[2] > 4:  # a source of the user's that loads `LitFrames`
            example, shape = frame.load(), shape[1:]
        return cls(
            channels={
                "camera": sorted(set(map(str, values_of("camera")))),
                "wavelength": sorted(set(map(int, values_of("wavelength")))),
            },
            shape=list(shape),
            lights=np.asarray(getattr(example, "lights", ()), float).tolist(),
            bands=sorted(map(int, dict(getattr(example, "bands", ())))),
            calibrated=dtype.kind == "f" if pad else None,  # only corrected frames are floats
            single_frames=pad or not any(rows["template_id"].duplicated().any() for rows in catalogues),
        )

    def channel(self) -> dict[str, Any]:
        """The one camera and wavelength, where the data names them."""
        for name, values in self.channels.items():
            if len(values) > 1:
                raise InputError(f"the run mixes more than one {name}, so its threshold fits none of them")
        return {name: values[0] for name, values in self.channels.items() if values}

    def camera(self, capture: "Capture") -> str:
        """The name of the capture's camera that the run would have used."""
        camera = self.channel().get("camera", capture.rig.cameras_for(None)[0].name)
        if camera not in capture.frames:
            raise InputError(f'the run used camera "{camera}", which rig "{capture.rig.name}" lacks')
        return camera

    def vein_index(self, capture: "Capture") -> int:
        """The number of that camera's first vein frame at the run's wavelength."""
        wanted = self.channel().get("wavelength")
        for index, step in enumerate(capture.steps(self.camera(capture))):
            if step.role == "vein" and wanted in (None, step.wavelength):
                return index
        raise InputError(f'the run used vein frames at {wanted} nm, which rig "{capture.rig.name}" lacks')

    def normalised(self, sample: Any, first_step: Any) -> Any:
        """What the pipeline's first step is given. May raise `AcquisitionError`."""
        if isinstance(sample, str | os.PathLike):
            sample = self._from_file(os.fspath(sample))
        elif "person" in getattr(sample, "coords", ()):  # one of a sampleset, with its padding and its mask
            sample = _sources(_as_sampleset(sample))[0].load()
        elif hasattr(sample, "rig"):
            sample = self._from_capture(sample)
        elif hasattr(sample, "fingerprint"):
            sample = sample.load()
        if isinstance(sample, Prepared):
            return sample

        needed = _in_words(self.lights, self.bands)
        if isinstance(sample, LitFrames):
            given, hint = _in_words(sample.lights, sample.bands), ""
        else:
            given, hint = _in_words((), ()), "; give a capture file or LitFrames"
        if given != needed:
            raise InputError(f"the model was trained on {needed}, and is given {given}{hint}")
        return normalised(sample, first_step)

    def _from_file(self, name: str) -> Any:
        """Read an image or a capture. As in a run's keys, "FILE#left/2" is one frame of an HDF5 file."""
        path, part = name, ""
        if "#" in name and not Path(name).exists():
            path, part = name.rsplit("#", 1)
        if Path(path).suffix.lower() not in HDF5_SUFFIXES:
            return read_image(name)
        from candy_bio.database.captures.file import is_capture, read_capture
        from candy_bio.database.readers.hdf5 import Hdf5Frame, opened

        place, _, index = part.rpartition("/")
        try:
            with opened(path) as file:
                captured = is_capture(file)
            if captured:
                return self._from_capture(read_capture(path), place, index)
            if not part:
                raise AcquisitionError(
                    "it is no capture; name its frame, as in FILE#dataset or FILE#dataset/0"
                )
            if place and index.isdecimal():
                return Hdf5Frame(path, place, int(index)).load()
            return Hdf5Frame(path, part).load()
        except AcquisitionError as error:
            raise InputError(f"{name}: {error}") from None

    def _from_capture(self, capture: "Capture", camera: str = "", index: str = "") -> Any:
        """The frame or the photometric set that is named, or else the one that the run would have used."""
        if self.calibrated is False:
            capture = replace(capture, calibration={})
        elif self.calibrated and not capture.calibration:
            raise InputError("the detector was trained on calibrated captures; run `candy-bio calibrate`")
        if not (camera or index):
            camera = self.camera(capture)
            if self.lights:
                return capture.lit_frames(camera)
            return capture.frame(camera, self.vein_index(capture))
        if self.lights and camera in capture.frames and re.fullmatch(r"set\d+", index):
            return capture.lit_frames(camera, int(index.removeprefix("set")))
        if camera not in capture.frames or not index.isdecimal() or int(index) >= len(capture.frames[camera]):
            raise AcquisitionError(f'the capture has no frame "{camera}/{index}"')
        return capture.frame(camera, int(index))


def first_frame(source: Any) -> Any:
    """The source of a photometric set's first frame. Any other source is returned as it is."""
    return source.frames[0] if hasattr(source, "lights") else source


def listed(samples: Any) -> list[Any] | None:
    """The samples of a list, a stack of pictures or a sampleset. None if it is one sample."""
    if hasattr(samples, "coords"):
        return _sources(samples) if "sample" in samples.dims else None
    if isinstance(samples, np.ndarray):
        is_colour_picture = samples.ndim == 3 and samples.shape[2] <= 4
        return list(samples) if samples.ndim > 2 and not is_colour_picture else None
    return list(samples) if isinstance(samples, list | tuple) else None


def names_of(samples: Any) -> list[str]:
    """Each sample's key or path, or else its number."""
    if "key" in getattr(samples, "coords", ()):
        return list(map(str, np.ravel(samples.coords["key"].values)))
    many = listed(samples)
    if many is None:
        many = [samples]
    return [str(one if isinstance(one, str | os.PathLike) else number) for number, one in enumerate(many)]


def _as_sampleset(sample: Any) -> Any:
    """One sample that was picked from a sampleset, as a sampleset of length 1."""
    labels = {name: ("sample", one.values[None]) for name, one in sample.coords.items() if not one.dims}
    labels = {name: one for name, one in labels.items() if name not in ("sample", "simulated", "anatomy")}
    return sample.drop_vars(list(labels)).expand_dims("sample").assign_coords(labels)


def _sources(sampleset: Any) -> list[Any]:
    """The source of each sample of a sampleset."""
    from candy_bio.database.samplesets.reading import from_sampleset

    return list(from_sampleset(sampleset).catalogue["source"])


def _in_words(lights: Any, bands: Any) -> str:
    """A kind of input, as messages name it."""
    return f"{len(lights)} lights and {sorted(bands)} nm" if len(lights) else "single pictures"
