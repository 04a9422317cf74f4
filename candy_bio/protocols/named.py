"""From what a user calls a protocol to the protocol: a folder if one exists, else a built-in name."""

import difflib
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from candy_bio.core.anatomies import checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.database.dataset import Data
from candy_bio.protocols.builtin import candy
from candy_bio.protocols.builtin.table import BUILT_IN, EACH_LEFT_OUT, FAMILIES, WITHOUT, AnyProtocol, Request
from candy_bio.protocols.folders import layout, lists
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import PadProtocol, VerificationProtocol
from candy_bio.protocols.trials import impostor_count

Name = str | PathLike[str] | AnyProtocol
_MEANINGS = {
    alias.lower(): names
    for alias, names in (
        {name: [name] for name in BUILT_IN}
        | {long: [name] for name, long in candy.LONG_NAMES.items()}
        | FAMILIES
    ).items()
}


def verification_protocols(
    names: Name | Iterable[Name],
    *,
    data: Data | None = None,
    anatomy: str | None = None,
    subjects: int | None = None,
    seed: int = 0,
    impostors: int | str = candy.PAPER_IMPOSTORS,
) -> list[VerificationProtocol]:
    """The protocols that folders, built-in names or families stand for, checked for leaks.

    `data` is a folder or a sampleset; without it the papers' protocols use their configured folder, or else
    the simulator. `impostors` is the number of non-mated trials for each probe of P1-P8, or "all".
    """
    return load_protocols(names, Request(data, subjects, seed, impostor_count(impostors)), anatomy, pad=False)


def pad_protocols(
    names: Name | Iterable[Name] = "candy",
    *,
    data: Data | None = None,
    anatomy: str | None = None,
    subjects: int | None = None,
    seed: int = 0,
) -> list[PadProtocol]:
    """As `verification_protocols`, for attack detection. With no name it gives the Candy paper's."""
    return load_protocols(names or "candy", Request(data, subjects, seed), anatomy, pad=True)


def load_protocols(
    names: Name | Iterable[Name], request: Request, anatomy: str | None, pad: bool | None
) -> list[Any]:
    """Protocols of one kind, or with `pad=None` of either."""
    names = [names] if isinstance(names, str | PathLike | AnyProtocol) else list(names)
    if not names:
        raise InputError("name a protocol; `candy-bio protocols list` shows the built-in ones")
    meant = [
        one
        for name in names
        for one in ([name] if isinstance(name, AnyProtocol) else _meaning(name, request))
    ]
    return [_load(one, request, anatomy, pad) for one in dict.fromkeys(meant)]


def _load(
    meant: str | Path | AnyProtocol, request: Request, option: str | None, pad: bool | None
) -> AnyProtocol:
    anatomy = checked_anatomy(option) if option else None
    protocol: Any = meant
    if isinstance(meant, Path):
        _require_kind(meant, is_pad := layout.is_pad_folder(meant), pad)
        if request.subjects is not None:
            raise InputError(
                f"--subjects does not apply to {meant}, whose lists name its people; leave it out"
            )
        protocol = (lists.read_pad if is_pad else lists.read_verification)(meant, request.data, anatomy)
    elif isinstance(meant, str):
        entry = BUILT_IN[EACH_LEFT_OUT if meant.startswith(WITHOUT) else meant]
        _require_kind(meant, entry.pad, pad)
        protocol = entry.make(request, meant)
    else:
        _require_kind(meant.name, isinstance(meant, PadProtocol), pad)
    if anatomy not in (None, protocol.anatomy):
        raise InputError(f"--anatomy is {anatomy}, but {protocol.name} is a protocol for {protocol.anatomy}")
    if request.impostors != candy.PAPER_IMPOSTORS and meant not in candy.CHANNELS:
        note = f"--impostors is for P1 to P8; {protocol.name} has its own trials."
        protocol = replace(protocol, notes=(*protocol.notes, note))
    return checked(protocol)


def _require_kind(name: str | Path, is_pad: bool, wanted: bool | None) -> None:
    if wanted not in (None, is_pad):
        kind, command = ("an attack detection", "pad") if is_pad else ("a verification", "verify")
        raise InputError(f"{name} is {kind} protocol; run it with `candy-bio {command}`")


def _meaning(name: str | PathLike[str], request: Request) -> list[Path] | list[str]:
    path = Path(name).expanduser()
    if layout.is_protocol_folder(path):
        return [path]
    word = Path(name).as_posix().replace("\\", "/").lower().removeprefix("protocols/").rstrip("/")
    if word == EACH_LEFT_OUT or word.startswith(WITHOUT):  # the data says which species there are
        each = [f"{WITHOUT}{species}" for species in candy.judged_species(request.candy_pad)]
        return [one for one in each if word in (EACH_LEFT_OUT, one.lower())] or [word]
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
    near = [known for known in BUILT_IN if known.startswith(f"{word}/")]
    near = near or [
        known if len(_MEANINGS[known]) > 1 else _MEANINGS[known][0]
        for known in difflib.get_close_matches(word, _MEANINGS)
    ]
    hint = f" (near it: {first_few(near)})" if near else ""
    raise InputError(
        f'protocol "{name}" is neither a folder nor built in{hint}; '
        "expected P1 to P8, all, candy, dorsal, or another name from `candy-bio protocols list`"
    )
