"""Grouping a catalogue's frames into presentations and photometric sets, for attack detection.

A *capture* is one presentation of a hand to the sensor. A *photometric set* is the frames of one camera in a
capture that are each lit from another direction. A capture may hold several sets, which `shot` numbers.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xxhash

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import LitFrames, Source
from candy_bio.database.own_sources import with_sources
from candy_bio.database.readers.tree import LIGHT_COLUMNS, FrameRow

CAPTURE = ("person", "hand", "finger", "species", "visit", "capture")
"""The columns that the frames of one presentation share."""
_OF_ONE_FRAME = ("key", "source", "shot", "frame", "camera", "wavelength", "role", *LIGHT_COLUMNS)
MIN_LIGHTS = 3


@dataclass(frozen=True)
class Missing(Source):
    """The source of frames that a capture lacks. It fails, so that the capture is counted and not dropped."""

    reason: str = "missing frames"

    def load(self) -> NoReturn:
        raise AcquisitionError(self.reason)


@dataclass(frozen=True)
class LitSet(Source):
    """The source of a photometric set. It loads a `LitFrames`."""

    frames: tuple[Source, ...]
    lights: tuple[tuple[float, ...], ...]
    """The direction towards the light of each of `frames`."""
    bands: tuple[tuple[int, Source], ...]
    """Each wavelength, with a vein frame of the same capture."""
    simulated: bool = False
    keys: tuple[str, ...] = ()
    """The key of each of `sources` in the dataset."""

    def load(self) -> LitFrames:
        loaded = self._reader.load_series(self.sources)
        if any(image.ndim != 2 or image.shape != loaded[0].shape for image in loaded):
            raise AcquisitionError("frames are not grey images of one size")
        count = len(self.frames)
        bands = dict(zip(dict(self.bands), loaded[count:], strict=True))
        return LitFrames(np.stack(loaded[:count]), np.array(self.lights), bands)

    def fingerprint(self) -> str:
        parts = self._reader.fingerprint_series(self.sources)
        return xxhash.xxh3_128_hexdigest(repr((parts, self.lights, list(dict(self.bands)))).encode())

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(file for source in self.sources for file in source.files))

    @property
    def sources(self) -> list[Source]:
        """The source of each lit frame, and then of each wavelength."""
        return [*self.frames, *dict(self.bands).values()]

    @property
    def _reader(self) -> Source:
        """The source that loads the set. Frames of one file are read together, and any others one by one."""
        return self.frames[0] if len({source.series for source in self.sources}) == 1 else Source()


def capture_columns(catalogue: pd.DataFrame) -> list[str]:
    """Return the columns of this catalogue that tell one capture from another."""
    return [name for name in CAPTURE if name in catalogue]


def with_presentation_ids(catalogue: pd.DataFrame) -> pd.DataFrame:
    """Return the catalogue with a `presentation_id` that a capture's shots share, if any has several.

    Rows that differ in a field of the user's own, such as a sensor, are different presentations.
    """
    numbers_its_frames = "capture" in catalogue and ("shot" in catalogue or "frame" in catalogue)
    if not numbers_its_frames or "presentation_id" in catalogue:
        return catalogue
    fields = [name for name in catalogue if name not in _OF_ONE_FRAME]
    numbers = catalogue.groupby(fields, sort=False, dropna=False, observed=True).ngroup() + 1
    if numbers.is_unique:
        return catalogue
    return catalogue.assign(presentation_id=numbers.astype(str))


def failing_row(frame: FrameRow, what: str) -> FrameRow:
    """Return a row that fails when it is loaded, for the part `what` of the capture that `frame` is in."""
    return frame | {"key": f"{frame['key'].partition('#')[0]}#{what}", "source": Missing()}


def presentations(catalogue: pd.DataFrame, camera: str) -> pd.DataFrame:
    """Make a row for each photometric set of one camera, which loads the set and a frame of each wavelength.

    Parameters
    ----------
    catalogue : pandas.DataFrame
        A row per frame, with `camera`, `role`, `shot`, `wavelength` and the lights' directions.
    camera : str
        The camera's name.

    Returns
    -------
    pandas.DataFrame
        Each source loads a `LitFrames`, whose images are (lights, H, W). A capture that lacks any frame that
        most others have still gets its rows, and their sources fail.
    """
    columns = capture_columns(catalogue)
    sets: dict[Any, defaultdict[int, list[FrameRow]]] = defaultdict(lambda: defaultdict(list))
    bands: dict[Any, dict[int, FrameRow]] = defaultdict(dict)
    of_camera = with_sources(catalogue[catalogue["camera"] == camera].sort_values("shot", kind="stable"))
    for frame in _records(of_camera):
        capture = tuple(frame[name] for name in columns)
        if frame["role"] == "photometric":
            sets[capture][frame["shot"]].append(frame)
        elif frame["role"] == "vein":
            bands[capture].setdefault(frame["wavelength"], frame)

    # A set is complete if it has the usual number of frames, and the wavelengths that most captures have.
    size = _usual_size([frames for shots in sets.values() for frames in shots.values()], camera)
    counts = Counter(wavelength for found in bands.values() for wavelength in found)
    wavelengths = sorted(wavelength for wavelength, count in counts.items() if 2 * count >= len(sets))
    rows = []
    for first in _records(catalogue.drop_duplicates(columns)):
        capture = tuple(first[name] for name in columns)
        # A capture with no set still gets one row.
        its_sets: dict[int, list[FrameRow]] = sets[capture] or {1: []}
        for shot, frames in its_sets.items():
            row = failing_row(frames[0] if frames else first, f"{camera}/set{shot}")
            if len(frames) >= size and bands[capture].keys() >= set(wavelengths):
                row["source"] = _lit_set(frames, [bands[capture][wavelength] for wavelength in wavelengths])
            rows.append(row | {"camera": camera, "shot": shot})
    return pd.DataFrame(rows).drop(columns=[*LIGHT_COLUMNS, "role", "wavelength", "frame"], errors="ignore")


def _lit_set(lit_frames: list[FrameRow], vein_frames: list[FrameRow]) -> LitSet:
    """Return the source of one complete set."""
    return LitSet(
        frames=tuple(frame["source"] for frame in lit_frames),
        lights=tuple(tuple(frame[name] for name in LIGHT_COLUMNS) for frame in lit_frames),
        bands=tuple((frame["wavelength"], frame["source"]) for frame in vein_frames),
        simulated=lit_frames[0]["source"].simulated,
        keys=tuple(frame["key"] for frame in (*lit_frames, *vein_frames)),
    )


def _records(table: pd.DataFrame) -> list[FrameRow]:
    """Return a dict for each row, as `to_dict("records")` does more slowly."""
    names = list(table.columns)
    return [
        dict(zip(names, row, strict=True))
        for row in zip(*(table[name].tolist() for name in names), strict=True)
    ]


def _usual_size(sets: list[list[FrameRow]], camera: str) -> int:
    """Return the commonest number of frames in a set. Refuse a set whose lights are missing or repeated."""
    if not sets:
        raise InputError(f"the data has no photometric frames from camera {camera}")
    for frames in sets:
        lights = [tuple(frame.get(name, np.nan) for name in LIGHT_COLUMNS) for frame in frames]
        for frame, light in zip(frames, lights, strict=True):
            if np.isnan(sum(light)):
                raise InputError(f"photometric frame {frame['key']} has no light; give it light = [x, y, z]")
            if lights.count(light) > 1:
                raise InputError(
                    f"{frame['key']} has the same light as another frame of its set; "
                    "give each set its own shot, and each capture its own number"
                )
    sizes = Counter(map(len, sets))
    return max(MIN_LIGHTS, max(sizes, key=lambda size: (sizes[size], size)))
