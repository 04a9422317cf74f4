"""Whom a model has seen, and refusing to evaluate it on them."""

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
    """A model would be evaluated on what it was trained on."""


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
        """The record of one group of a protocol."""
        rows, samples = group
        people = [str(person) for person in rows["person"]]
        return cls(
            protocol=protocol.name,
            data=protocol.origin.description,
            simulated=protocol.origin.simulated,
            people=sorted(set(people)),
            images={one.pixels: person for one, person in zip(samples, people, strict=True) if one.pixels},
            simulation=_seed(protocol.origin),
            files=_first_files(protocol.origin, samples),
        )

    def only(self, people: Iterable[str]) -> "Seen":
        """The record of only these people."""
        kept = set(people)
        images = {digest: person for digest, person in self.images.items() if person in kept}
        return replace(self, people=sorted(kept), images=images)

    def is_from(self, origin: "Origin") -> bool:
        """Whether a dataset is the one that these people are from."""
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
    """Refuse groups that hold anyone or anything in `trained`. Return notes on lesser overlaps.

    Before the pictures have been read, give each group no samples: its people are still checked.
    A closed-set protocol may have the same people, but not the same pictures.
    """
    advice = "evaluate it on other people, since it would do better on these than on anyone else"
    shared = _same_datasets([*trained, *tuned], protocol.origin, groups)
    notes = []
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
            shares_people = seen.data in shared and seen.among(rows)
            if shares_people or any(sample.pixels in seen.images for sample in samples):
                notes.append(f"People of {name} set the kept threshold, so its figures there are optimistic.")
    return list(dict.fromkeys(notes))


def refuse_declared_leaks(
    steps: Iterable[tuple[str, Any]], protocol: str, groups: Mapping[str, "pd.DataFrame"]
) -> None:
    """Refuse groups that hold anyone whom a step, which was trained elsewhere, lists in `trained_on`."""
    for name, step in steps:
        for group, rows in groups.items():
            if people := _named(declared_people(step), rows):
                raise LeakError(
                    f'leak: step "{name}" was trained on person {first_few(people)}, now in {group} of '
                    f"{protocol}; train it on the protocol's training group alone"
                )


def unknown_people_notes(steps: Iterable[tuple[str, Any]], protocol: Any) -> list[str]:
    """A note for each step whose `trained_on` has names that the protocol lacks, which may hide a leak."""
    declared = {name: people for name, step in steps if (people := declared_people(step))}
    if not declared:
        return []
    catalogues = [*protocol.catalogues, getattr(protocol, "train", None)]
    people = sorted({str(person) for rows in catalogues if rows is not None for person in rows["person"]})
    known = {spelling_key(person) for person in people}
    notes = []
    for name, listed in declared.items():
        if unknown := [person for person in listed if spelling_key(person) not in known]:
            notes.append(
                f'The step "{name}" was trained on {first_few(unknown)}, but {protocol.name} has nobody of '
                f"that name. Its people are {first_few(people)}. If these are the same people, correct "
                "trained_on, since a leak would go unseen."
            )
    return notes


def declared_people(step: Any) -> list[str]:
    """The people whom a step lists in `trained_on`. A `TorchStep`'s module may list them too."""
    people: list[str] = []
    for holder in (step, getattr(step, "module", None)):
        listed = getattr(holder, "trained_on", ())
        people += [listed] if isinstance(listed, str) else map(str, listed)
    return people


def _same_datasets(records: Sequence[Seen], origin: "Origin", groups: Mapping[str, Group]) -> set[str]:
    """The `data` of those records whose dataset is the groups' own, so that a name means the same person.

    A dataset is recognised by its files or its seed, or by having one of the same pictures under one name.
    """
    owners = {}
    for rows, samples in groups.values():
        for sample, person in zip(samples, rows["person"], strict=False):
            owners[sample.pixels] = str(person)

    def shares_a_picture(seen: Seen) -> bool:
        return any(owners.get(digest) == person for digest, person in seen.images.items())

    return {seen.data for seen in records if seen.is_from(origin) or shares_a_picture(seen)}


def _first_files(origin: "Origin", samples: Sequence["Sample"]) -> dict[str, str]:
    """The digests of the first few files that the samples were read from, by their paths in the dataset."""
    root = _root(origin)
    if root is None:
        return {}
    digests: dict[str, str] = {}
    for sample in samples:
        files = getattr(first_frame(sample.source), "files", ()) if sample.pixels else ()
        for path in map(Path, files):
            name = path.relative_to(root).as_posix() if path.is_relative_to(root) else None
            if name and name not in digests:
                digests[name] = file_digest(path)
            if len(digests) == _FILES_KEPT:
                return digests
    return digests


def _named(people: Iterable[Any], rows: "pd.DataFrame") -> list[str]:
    """The people of the rows who have one of these names, however it is spelled."""
    known = {spelling_key(str(person)) for person in people}
    if not known:
        return []
    return sorted(str(one) for one in rows["person"].unique() if spelling_key(str(one)) in known)


def _seed(origin: "Origin") -> int | None:
    """The simulator's seed, or None for real data."""
    return int(origin.simulation["seed"]) if origin.simulation else None


def _root(origin: "Origin") -> Path | None:
    """The folder that holds a dataset's files, if it has one."""
    from candy_bio.database.locations import files_root

    return files_root(origin.folder) if origin.folder else None
