"""Opening the protocols that a user names.

A name is a protocol folder if one exists at that path. Otherwise it is a built-in name, in any letter case,
or a family of them such as "all". An attack detection protocol may be followed by /without-SPECIES or by
/leave-one-out.
"""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from candy_bio.core.anatomies import checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.names import WITHOUT, first_few
from candy_bio.database.dataset import Data
from candy_bio.protocols.builtin import candy
from candy_bio.protocols.builtin.table import BUILT_IN, FAMILIES, Sources
from candy_bio.protocols.folders import layout, lists
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import AnyProtocol, PadProtocol, VerificationProtocol
from candy_bio.protocols.trials import impostor_count
from candy_bio.protocols.unseen import EACH_LEFT_OUT, leave_one_out

Name = str | PathLike[str] | AnyProtocol
_MEANINGS = {
    **{name.lower(): [name] for name in BUILT_IN},
    **{long_name.lower(): [name] for name, long_name in candy.LONG_NAMES.items()},
    **FAMILIES,
}
"""The built-in protocols that each name stands for, by the name in lower case."""


@dataclass(frozen=True)
class _UnseenSpecies:
    """A protocol with one species left out. Only `name` is compared, so one that is named twice runs once."""

    name: tuple[str, str]
    protocol: PadProtocol = field(compare=False)


def verification_protocols(
    names: Name | Iterable[Name],
    *,
    data: Data | None = None,
    anatomy: str | None = None,
    subjects: int | None = None,
    seed: int = 0,
    impostors: int | str = candy.PAPER_IMPOSTORS,
) -> list[VerificationProtocol]:
    """Open verification protocols by name or folder, and check them for leaks.

    Parameters
    ----------
    names : str, path or protocol, or several
        Protocol folders, built-in names such as "P5", or families such as "all".
    data : path, Dataset, catalogue or sampleset, optional
        By default the protocol's own or configured folder. The papers' protocols fall back on the simulator.
    anatomy : str, optional
        What the images show, for a folder that does not say.
    subjects : int, optional
        How many people to simulate, or to keep of a built-in protocol's data.
    seed : int
        Fixes simulated data and every random choice.
    impostors : int or "all"
        Non-mated trials for each probe of P1 to P8.

    Returns
    -------
    list of VerificationProtocol

    Examples
    --------
    >>> (protocol,) = verification_protocols("P5", subjects=4)
    >>> len(protocol.groups["eval"].pairs)
    48
    """
    return load_protocols(names, Sources(data, subjects, seed, impostor_count(impostors)), anatomy, pad=False)


def pad_protocols(
    names: Name | Iterable[Name] = "candy",
    *,
    data: Data | None = None,
    anatomy: str | None = None,
    subjects: int | None = None,
    seed: int = 0,
) -> list[PadProtocol]:
    """Open attack detection protocols by name or folder, and check them for leaks.

    Parameters
    ----------
    names : str, path or protocol, or several
        By default the Candy paper's. Any name or folder may be followed by ``/without-SPECIES``, or by
        ``/leave-one-out`` for each species in turn.
    data, anatomy, subjects, seed
        As for `verification_protocols`.

    Returns
    -------
    list of PadProtocol
    """
    return load_protocols(names or "candy", Sources(data, subjects, seed), anatomy, pad=True)


def load_protocols(
    names: Name | Iterable[Name], sources: Sources, anatomy: str | None, pad: bool | None
) -> list[Any]:
    """Open and check each protocol that the names stand for, once.

    `pad` says whether they must be for attack detection or for verification. None allows both.
    """
    names = [names] if isinstance(names, str | PathLike | AnyProtocol) else list(names)
    if not names:
        raise InputError("name a protocol; `candy-bio protocols list` shows the built-in ones")
    meanings: list[str | Path | _UnseenSpecies | AnyProtocol] = []
    for name in names:
        meanings += [name] if isinstance(name, AnyProtocol) else _meaning(name, sources, anatomy)
    return [_load(meant, sources, anatomy, pad) for meant in dict.fromkeys(meanings)]


def _load(
    meant: str | Path | _UnseenSpecies | AnyProtocol, sources: Sources, anatomy: str | None, pad: bool | None
) -> AnyProtocol:
    """Open and check one protocol. `meant` is a built-in name, a folder, or an open protocol."""
    wanted_anatomy = checked_anatomy(anatomy) if anatomy else None
    protocol: Any
    if isinstance(meant, Path):
        is_pad = layout.is_pad_folder(meant)
        _require_kind(meant, is_pad, pad)
        if sources.subjects is not None:
            raise InputError(
                f"--subjects does not apply to {meant}, whose lists name its people; leave it out"
            )
        read = lists.read_pad if is_pad else lists.read_verification
        protocol = read(meant, sources.data, wanted_anatomy)
    elif isinstance(meant, str):
        entry = BUILT_IN[meant]
        _require_kind(meant, entry.pad, pad)
        protocol = entry.make(sources, meant)
    else:
        protocol = meant.protocol if isinstance(meant, _UnseenSpecies) else meant
        _require_kind(protocol.name, isinstance(protocol, PadProtocol), pad)

    if wanted_anatomy not in (None, protocol.anatomy):
        raise InputError(
            f"--anatomy is {wanted_anatomy}, but {protocol.name} is a protocol for {protocol.anatomy}"
        )
    if notes := _notes_on_unused_options(meant, protocol, sources):
        protocol = replace(protocol, notes=tuple(dict.fromkeys([*protocol.notes, *notes])))
    return checked(protocol)


def _notes_on_unused_options(meant: object, protocol: AnyProtocol, sources: Sources) -> list[str]:
    """Return a note on each option that was given and changes nothing in this protocol."""
    if isinstance(meant, _UnseenSpecies):  # it has the notes of the protocol that it was made from
        return []
    notes = []
    has_impostors = "impostors" in sources.must_apply or sources.impostors != candy.PAPER_IMPOSTORS
    if has_impostors and meant not in candy.CHANNELS:
        notes.append(f"--impostors is for P1 to P8; {protocol.name} has its own trials.")
    if "seed" in sources.must_apply:
        draws_trials = meant in candy.CHANNELS and sources.impostors != "all"
        draws_people = isinstance(meant, str) and (meant.startswith("candy") or protocol.origin.simulation)
        if not (draws_trials or draws_people):
            notes.append(f"--seed has no effect, since {protocol.name} fixes its samples and trials.")
    return notes


def _require_kind(name: str | Path, is_pad: bool, wanted: bool | None) -> None:
    """Refuse an attack detection protocol where one for verification is wanted, and the reverse."""
    if wanted not in (None, is_pad):
        kind, command = ("an attack detection", "pad") if is_pad else ("a verification", "verify")
        raise InputError(f"{name} is {kind} protocol; run it with `candy-bio {command}`")


def folder_of(name: str | PathLike[str]) -> Path | None:
    """Return the protocol folder that a name such as "mine" or "mine/leave-one-out" refers to, if any."""
    path = Path(name).expanduser()
    folders = [path, path.parent] if len(path.parts) > 1 else [path]
    return next((folder.resolve() for folder in folders if layout.is_protocol_folder(folder)), None)


def _meaning(
    name: str | PathLike[str], sources: Sources, anatomy: str | None
) -> Sequence[Path | str | _UnseenSpecies]:
    """Return the folder, the built-in names or the unseen-attack protocols that one name stands for."""
    path = Path(name).expanduser()
    if layout.is_protocol_folder(path):
        return [path]

    base, _, ending = path.as_posix().replace("\\", "/").rpartition("/")
    leaves_out_each, leaves_out_one = ending.lower() == EACH_LEFT_OUT, ending.lower().startswith(WITHOUT)
    if base and (leaves_out_each or leaves_out_one) and not path.exists():
        species = ending[len(WITHOUT) :] if leaves_out_one else None
        return [
            _UnseenSpecies((base, unseen.name), unseen)
            for protocol in load_protocols(base, sources, anatomy, pad=True)
            for unseen in leave_one_out(protocol, species)
        ]

    word = Path(name).as_posix().replace("\\", "/").lower().removeprefix("protocols/").rstrip("/")
    if word in _MEANINGS:  # also when a data folder here happens to be called "candy" or "dorsal"
        return _MEANINGS[word]
    if path.exists():
        _refuse_path(name, path)
    similar = _similar_names(word)
    hint = f" (near it: {first_few(similar)})" if similar else ""
    raise InputError(
        f'protocol "{name}" is neither a folder nor built in{hint}; '
        "expected P1 to P8, all, candy, dorsal, or another name from `candy-bio protocols list`"
    )


def _refuse_path(name: str | PathLike[str], path: Path) -> NoReturn:
    """Say why a file or a folder that exists is not a protocol."""
    if not path.is_dir():
        raise InputError(f"{name} is a file, but a protocol is a folder of lists; unpack an archive first")
    inside = sorted(child.name for child in path.glob("[!.]*/") if layout.is_protocol_folder(child))
    if inside:
        raise InputError(
            f"{name} holds several protocols ({first_few(inside)}); name one, as in {path / inside[0]}"
        )
    layout.unread_lists(path)  # refuses a misnamed list, which is the likelier cause
    raise InputError(
        f"{name} has neither dev/{layout.REFERENCES} nor train.csv, so it is not a protocol; "
        "give a data folder with --data, or make a protocol for it with `candy-bio protocols new`"
    )


def _similar_names(word: str) -> list[str]:
    """Return the protocols of the dataset that `word` names, or else the names that are spelt like it."""
    if of_that_dataset := [name for name in BUILT_IN if name.startswith(f"{word}/")]:
        return of_that_dataset
    return [
        alias if len(_MEANINGS[alias]) > 1 else _MEANINGS[alias][0]
        for alias in difflib.get_close_matches(word, _MEANINGS)
    ]
