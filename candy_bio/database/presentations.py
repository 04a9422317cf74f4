"""From a row per frame to a row per photometric set, which is what attack detection reads."""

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
    """Stands for frames that a capture lacks, so that it is counted as a failure and not dropped."""

    def load(self) -> NoReturn:
        raise AcquisitionError("missing frames")


@dataclass(frozen=True)
class LitSet(Source):
    """The source of a `LitFrames`."""

    frames: tuple[Source, ...]
    lights: tuple[tuple[float, ...], ...]
    bands: tuple[tuple[int, Source], ...]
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
        """Frames of one series are read with their file opened once, and any others one by one."""
        return self.frames[0] if len({source.series for source in self.sources}) == 1 else Source()


def capture_columns(catalogue: pd.DataFrame) -> list[str]:
    return [name for name in CAPTURE if name in catalogue]


def with_presentation_ids(catalogue: pd.DataFrame) -> pd.DataFrame:
    """The catalogue with a `presentation_id` that the shots of one capture share, if any capture has several.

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


def stand_in(frame: FrameRow, what: str) -> FrameRow:
    """A row that fails, for the capture that `frame` is in."""
    return frame | {"key": f"{frame['key'].partition('#')[0]}#{what}", "source": Missing()}


def presentations(catalogue: pd.DataFrame, camera: str) -> pd.DataFrame:
    """A row for each photometric set of one camera. Its source loads the set and a frame of each wavelength.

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
    seen = with_sources(catalogue[catalogue["camera"] == camera].sort_values("shot", kind="stable"))
    for frame in _records(seen):
        capture = tuple(frame[name] for name in columns)
        if frame["role"] == "photometric":
            sets[capture][frame["shot"]].append(frame)
        elif frame["role"] == "vein":
            bands[capture].setdefault(frame["wavelength"], frame)
    size = _usual_size([frames for shots in sets.values() for frames in shots.values()], camera)
    counts = Counter(wavelength for found in bands.values() for wavelength in found)
    wavelengths = sorted(wavelength for wavelength, count in counts.items() if 2 * count >= len(sets))
    rows = []
    for first in _records(catalogue.drop_duplicates(columns)):
        capture = tuple(first[name] for name in columns)
        for shot, frames in sets[capture].items() or [(1, [])]:
            row = stand_in(frames[0] if frames else first, f"{camera}/set{shot}")
            if len(frames) >= size and bands[capture].keys() >= set(wavelengths):
                lights = tuple(tuple(frame[name] for name in LIGHT_COLUMNS) for frame in frames)
                veins = [bands[capture][wavelength] for wavelength in wavelengths]
                lit = tuple((frame["wavelength"], frame["source"]) for frame in veins)
                keys = tuple(frame["key"] for frame in (*frames, *veins))
                sources = tuple(frame["source"] for frame in frames)
                row["source"] = LitSet(sources, lights, lit, sources[0].simulated, keys)
            rows.append(row | {"camera": camera, "shot": shot})
    return pd.DataFrame(rows).drop(columns=[*LIGHT_COLUMNS, "role", "wavelength", "frame"], errors="ignore")


def _records(table: pd.DataFrame) -> list[FrameRow]:
    names = list(table.columns)
    return [
        dict(zip(names, row, strict=True))
        for row in zip(*(table[name].tolist() for name in names), strict=True)
    ]


def _usual_size(sets: list[list[FrameRow]], camera: str) -> int:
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
