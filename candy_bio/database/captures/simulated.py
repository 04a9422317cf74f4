"""Writing the simulator's data to disk. It reads back as the same frames, and is marked as simulated."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_folder, require_unused
from candy_bio.core.parallel import map_in_threads
from candy_bio.core.progress import Progress, silent
from candy_bio.database.locations import DESCRIPTION, FORMAT_VERSION
from candy_bio.database.presentations import capture_columns
from candy_bio.database.public import papers
from candy_bio.database.readers.tree import LIGHT_COLUMNS, select

PERSONAL = ["gender", "age_group"]
PEOPLE_FILE = "people.csv"


def write_simulated(
    folder: str | PathLike[str],
    part: int | str = "all",
    *,
    images: bool = False,
    subjects: int | None = None,
    seed: int = 0,
    hand: str | None = None,
    camera: str | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Write Candy Part 1, Part 2 or both, or the dorsal set, and give the catalogue of what was written.

    Parameters
    ----------
    folder : path
        A new or empty folder.
    part : {1, 2, "all", "dorsal"}
        What to write.
    images : bool
        PNG files and a dataset.toml in place of capture files. The dorsal set is always PNG files.
    subjects : int, optional
        How many people. By default, as many as the paper has.
    seed : int
        Fixes the hands.
    hand, camera : str, optional
        Only that hand, or that camera.
    progress : callable, optional
        It is called with a label, the number of captures written so far, and their total.

    Returns
    -------
    pandas.DataFrame
        A row for each frame.
    """
    require_unused(Path(folder))
    only = {name: value for name, value in (("hand", hand), ("camera", camera)) if value}
    catalogue = select(_catalogue(str(part), subjects, seed), only, "the simulator")
    captures = [rows for _, rows in catalogue.groupby(capture_columns(catalogue), sort=False)]
    as_images = images or part == "dorsal"
    with atomic_folder(Path(folder)) as scratch:
        if as_images:
            _describe(scratch, catalogue, dorsal=part == "dorsal")
        write = _write_images if as_images else _write_capture
        map_in_threads(partial(write, scratch), captures, "rendering", progress)
    return catalogue


def _catalogue(part: str, subjects: int | None, seed: int) -> pd.DataFrame:
    """Return the simulator's catalogue for a value of --part."""
    if part == "dorsal":
        return papers.simulated("dorsal", subjects, seed).catalogue
    if part not in ("1", "2", "all"):
        raise InputError(f'--part is "{part}", but must be 1, 2, all or dorsal')
    parts = [
        papers.simulated("candy", subjects, seed, number).catalogue
        for number in (1, 2)
        if part in (str(number), "all")
    ]
    return pd.concat(parts).drop_duplicates("key")


def _write_capture(folder: Path, rows: pd.DataFrame) -> None:
    """Render the frames of one presentation, and write them as a capture file."""
    from candy_bio.database.captures.file import Capture, write_capture

    first = rows.iloc[0]
    frames = {
        str(camera): [source.load() for source in its_rows["source"]]
        for camera, its_rows in rows.groupby("camera", sort=False)
    }
    capture = Capture(
        first["source"].scene.rig,
        frames,
        person=first["person"],
        hand=first["hand"],
        capture=int(first["capture"]),
        species=first["species"],
        simulated=True,
        metadata=first[PERSONAL].to_dict(),
    )
    write_capture(folder, capture)


def _write_images(folder: Path, rows: pd.DataFrame) -> None:
    """Render the frames of one presentation, and write each as a PNG file."""
    import cv2

    for row in rows.to_dict("records"):
        stem = f"{row['person']}/{row['species'] or 'bonafide'}/{row['hand']}_{row['capture']}"
        path = folder / (
            f"{stem}/{row['camera']}_{_frame_name(row)}.png" if "camera" in row else f"{stem}.png"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        frame = row["source"].load()
        _, encoded = cv2.imencode(".png", frame[..., ::-1] if frame.ndim == 3 else frame)  # OpenCV takes BGR
        path.write_bytes(encoded.tobytes())


def _frame_name(row: Any) -> str:
    """Return the frame's number in the rig's sequence, so that files sort in the order of their taking."""
    return f"{row['source'].scene.rig.sequence.index(row['source'].step) + 1:02}"


def _frame_fields(row: Any) -> dict[str, Any]:
    """Return what dataset.toml says that a frame's number means."""
    fields = {name: row[name] for name in ("role", "wavelength", "shot")}
    if row["role"] == "photometric":
        fields["light"] = [row[name] for name in LIGHT_COLUMNS]
    return fields


def _describe(folder: Path, catalogue: pd.DataFrame, *, dorsal: bool) -> None:
    """Write the dataset.toml and the people file that go with the PNG files."""
    stem = "{person}/{species}/{hand}_{capture}"
    keys: dict[str, Any] = {"format_version": FORMAT_VERSION, "simulated": True, "people": PEOPLE_FILE}
    if dorsal:
        keys |= {"name": "dorsal hands", "anatomy": "dorsal", "pattern": f"{stem}.png"}
        keys["fields"] = {"wavelength": int(catalogue["wavelength"].iloc[0])}
    else:
        steps = catalogue.drop_duplicates(["role", "wavelength", "shot", *LIGHT_COLUMNS])
        frames = {_frame_name(row): _frame_fields(row) for row in steps.to_dict("records")}
        pattern = f"{stem}/{{camera}}_{{frame}}.png"
        keys |= {"name": "Candy", "anatomy": "hand", "pattern": pattern, "values": {"frame": frames}}
    keys["expected"] = {"files": len(catalogue), "people": catalogue["person"].nunique()}
    (folder / DESCRIPTION).write_text(tomli_w.dumps(keys), encoding="utf-8")
    catalogue[["person", *PERSONAL]].drop_duplicates().to_csv(folder / PEOPLE_FILE, index=False)
