"""Whom a model has seen, and refusing to judge it on them."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from candy_bio.core.errors import InputError
from candy_bio.core.labels import spelling_key
from candy_bio.core.names import first_few
from candy_bio.models.inputs import first_frame

if TYPE_CHECKING:
    import pandas as pd

    from candy_bio.database.dataset import Origin
    from candy_bio.runtime.chain import Sample

Group = tuple["pd.DataFrame", Sequence["Sample"]]
"""A catalogue, and a sample for each of its rows."""
_FILES_KEPT = 3


class LeakError(InputError):
    """A model would be judged on what it was trained on."""


@dataclass(frozen=True)
class Seen:
    """People of one dataset on whom a model was trained, or its thresholds and fusion were set.

    Attributes
    ----------
    protocol, data : str
        The protocol's name, and its data in words.
    simulated : bool
    people : list of str
    images : dict
        For each picture's digest, whose it is.
    simulation, files
        The simulator's seed, or the digests of a few of the folder's files. Person 001 of another dataset is
        someone else, and by these the dataset is known wherever it has been moved.
    """

    protocol: str
    data: str
    simulated: bool
    people: Sequence[str]
    images: Mapping[str, str] = field(repr=False)
    simulation: int | None = field(repr=False)
    files: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, protocol: Any, group: Group) -> "Seen":
        origin, (rows, samples) = protocol.origin, group
        images = {
            s.pixels: str(person) for s, person in zip(samples, rows["person"], strict=True) if s.pixels
        }
        files: dict[str, str] = {}
        if root := _root(origin):
            for path in map(
                Path,
                dict.fromkeys(
                    file for s in samples if s.pixels for file in getattr(first_frame(s.source), "files", ())
                ),
            ):
                if len(files) < _FILES_KEPT and path.is_relative_to(root):
                    files[path.relative_to(root).as_posix()] = file_digest(path)
        people = sorted(set(map(str, rows["person"])))
        return cls(protocol.name, origin.description, origin.simulated, people, images, _seed(origin), files)

    def only(self, people: Iterable[str]) -> "Seen":
        kept = set(people)
        images = {digest: person for digest, person in self.images.items() if person in kept}
        return replace(self, people=sorted(kept), images=images)

    def is_from(self, origin: "Origin") -> bool:
        if self.simulation is not None:
            return self.simulation == _seed(origin)
        root = _root(origin)
        return root is not None and any(
            digest and file_digest(root / name) == digest for name, digest in self.files.items()
        )

    def among(self, rows: "pd.DataFrame") -> list[str]:
        """The people of these rows who have the name of one of these."""
        return _named(self.people, rows)


def file_digest(path: Path) -> str:
    """SHA-256, or "" if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_leaks(
    trained: Sequence[Seen], tuned: Sequence[Seen], protocol: Any, groups: Mapping[str, Group]
) -> list[str]:
    """Refuse groups that hold anyone or anything in `trained`. Gives notes on lesser overlaps.

    Before the pictures have been read, give each group no samples: its people are still checked.
    A closed-set protocol may have the same people, but not the same pictures.
    """
    advice = "judge it on other people, since it would do better on these than on anyone else"
    records, notes = [*trained, *tuned], []
    owners = {
        sample.pixels: str(person)
        for rows, samples in groups.values()
        for sample, person in zip(samples, rows["person"], strict=False)
    }
    shared = {
        seen.data
        for seen in records
        if seen.is_from(protocol.origin) or any(owners.get(key) == name for key, name in seen.images.items())
    }
    for name, (rows, samples) in groups.items():
        where = f"{name} of {protocol.name}"
        for seen in trained:
            people = [] if protocol.closed_set else seen.among(rows)
            if people and seen.data in shared:
                raise LeakError(
                    f"leak: the model was trained on person {first_few(people)}, now in {where}; {advice}"
                )
            if copies := [sample.key for sample in samples if sample.pixels in seen.images]:
                raise LeakError(
                    f"leak: the model was trained on the image {first_few(copies)}, now in {where}; {advice}"
                )
            if people:
                notes.append(
                    f"People of {protocol.name} with the names of people who trained the model are taken for "
                    "others, since the two datasets share no picture."
                )
        for seen in tuned:
            if (seen.data in shared and seen.among(rows)) or any(s.pixels in seen.images for s in samples):
                notes.append(f"People of {name} set the kept threshold, so its figures there are optimistic.")
    return list(dict.fromkeys(notes))


def refuse_declared_leaks(
    steps: Iterable[tuple[str, Any]], protocol: str, groups: Mapping[str, "pd.DataFrame"]
) -> None:
    """A step that was trained elsewhere may list its people as `trained_on`."""
    for name, step in steps:
        for holder in (step, getattr(step, "module", None)):
            for group, rows in groups.items():
                if people := _named(getattr(holder, "trained_on", ()), rows):
                    raise LeakError(
                        f'leak: step "{name}" was trained on person {first_few(people)}, now in {group} of '
                        f"{protocol}; train it on the protocol's training group alone"
                    )


def _named(people: Iterable[Any], rows: "pd.DataFrame") -> list[str]:
    known = {spelling_key(str(person)) for person in people}
    return (
        sorted(str(one) for one in rows["person"].unique() if spelling_key(str(one)) in known)
        if known
        else []
    )


def _seed(origin: "Origin") -> int | None:
    return int(origin.simulation["seed"]) if origin.simulation else None


def _root(origin: "Origin") -> Path | None:
    from candy_bio.database.locations import files_root

    return files_root(origin.folder) if origin.folder else None
