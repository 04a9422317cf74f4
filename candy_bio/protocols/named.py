"""From what a user calls a protocol to the protocol: a folder if one exists, else a built-in name."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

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
    alias.lower(): names
    for alias, names in (
        {name: [name] for name in BUILT_IN}
        | {long: [name] for name, long in candy.LONG_NAMES.items()}
        | FAMILIES
    ).items()
}


@dataclass(frozen=True)
class _LeftOut:
    """A protocol less one species. Two names for it are equal, so that it runs once."""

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
    """Protocols of one kind, or with `pad=None` of either."""
    names = [names] if isinstance(names, str | PathLike | AnyProtocol) else list(names)
    if not names:
        raise InputError("name a protocol; `candy-bio protocols list` shows the built-in ones")
    meant = [
        one
        for name in names
        for one in ([name] if isinstance(name, AnyProtocol) else _meaning(name, sources, anatomy))
    ]
    return [_load(one, sources, anatomy, pad) for one in dict.fromkeys(meant)]


def _load(
    meant: str | Path | _LeftOut | AnyProtocol, sources: Sources, option: str | None, pad: bool | None
) -> AnyProtocol:
    anatomy = checked_anatomy(option) if option else None
    protocol: Any = meant.protocol if isinstance(meant, _LeftOut) else meant
    if isinstance(meant, Path):
        _require_kind(meant, is_pad := layout.is_pad_folder(meant), pad)
        if sources.subjects is not None:
            raise InputError(
                f"--subjects does not apply to {meant}, whose lists name its people; leave it out"
            )
        protocol = (lists.read_pad if is_pad else lists.read_verification)(meant, sources.data, anatomy)
    elif isinstance(meant, str):
        entry = BUILT_IN[meant]
        _require_kind(meant, entry.pad, pad)
        protocol = entry.make(sources, meant)
    else:
        _require_kind(protocol.name, isinstance(protocol, PadProtocol), pad)
    if anatomy not in (None, protocol.anatomy):
        raise InputError(f"--anatomy is {anatomy}, but {protocol.name} is a protocol for {protocol.anatomy}")
    if notes := _idle_options(meant, protocol, sources):
        protocol = replace(protocol, notes=tuple(dict.fromkeys([*protocol.notes, *notes])))
    return checked(protocol)


def _idle_options(meant: object, protocol: AnyProtocol, sources: Sources) -> list[str]:
    """A note on each option that was given and changes nothing in this protocol."""
    if isinstance(meant, _LeftOut):  # it has the notes of the protocol that it was made from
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
    if wanted not in (None, is_pad):
        kind, command = ("an attack detection", "pad") if is_pad else ("a verification", "verify")
        raise InputError(f"{name} is {kind} protocol; run it with `candy-bio {command}`")


def folder_of(name: str | PathLike[str]) -> Path | None:
    """The protocol folder that a name such as "mine" or "mine/leave-one-out" refers to, if there is one."""
    path = Path(name).expanduser()
    folders = [path, path.parent] if len(path.parts) > 1 else [path]
    return next((folder.resolve() for folder in folders if layout.is_protocol_folder(folder)), None)


def _meaning(
    name: str | PathLike[str], sources: Sources, anatomy: str | None
) -> Sequence[Path | str | _LeftOut]:
    path = Path(name).expanduser()
    if layout.is_protocol_folder(path):
        return [path]
    word = Path(name).as_posix().replace("\\", "/").lower().removeprefix("protocols/").rstrip("/")
    whole, _, last = path.as_posix().replace("\\", "/").rpartition("/")
    if whole and (last.lower() == EACH_LEFT_OUT or last.lower().startswith(WITHOUT)) and not path.exists():
        species = None if last.lower() == EACH_LEFT_OUT else last[len(WITHOUT) :]
        known = load_protocols(whole, sources, anatomy, pad=True)
        return [
            _LeftOut((whole, one.name), one) for protocol in known for one in leave_one_out(protocol, species)
        ]
    if word in _MEANINGS:  # also when a data folder here happens to be called "candy" or "dorsal"
        return _MEANINGS[word]
    if path.is_dir():
        inside = sorted(child.name for child in path.glob("[!.]*/") if layout.is_protocol_folder(child))
        if inside:
            raise InputError(
                f"{name} holds several protocols ({first_few(inside)}); name one, as in {path / inside[0]}"
            )
        layout.unread_lists(path)
        raise InputError(
            f"{name} has neither dev/{layout.REFERENCES} nor train.csv, so it is not a protocol; "
            "give a data folder with --data, or make a protocol for it with `candy-bio protocols new`"
        )
    if path.exists():
        raise InputError(f"{name} is a file, but a protocol is a folder of lists; unpack an archive first")
    near = [other for other in BUILT_IN if other.startswith(f"{word}/")]
    near = near or [
        other if len(_MEANINGS[other]) > 1 else _MEANINGS[other][0]
        for other in difflib.get_close_matches(word, _MEANINGS)
    ]
    hint = f" (near it: {first_few(near)})" if near else ""
    raise InputError(
        f'protocol "{name}" is neither a folder nor built in{hint}; '
        "expected P1 to P8, all, candy, dorsal, or another name from `candy-bio protocols list`"
    )
