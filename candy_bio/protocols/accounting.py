"""The account of a protocol's files: which enrol, probe or train, and why the others are not used.

The uses are read from the protocol's lists, so they cannot disagree with what a run does. A protocol only
records the rest, in `left_out`. A file with several frames counts as used if one of its frames is. Data that
is not in a folder, such as the simulator's, is counted in frames.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from candy_bio.core.accounts import Account
from candy_bio.core.samples import Source
from candy_bio.database.dataset import Dataset, Origin
from candy_bio.database.locations import files_root
from candy_bio.database.presentations import LitSet
from candy_bio.database.readers.images import ImageFile
from candy_bio.protocols.model import (
    AnyProtocol,
    PadProtocol,
    SomeProtocol,
    Trials,
    VerificationProtocol,
    without_attacks,
)

_IN_NO_TRIAL = "listed, but in no trial"
_ORDER_OF_USES = ("train", "dev", "eval", "enrol", "probe", "enrol and probe", "train the detector")


def account_of(protocol: VerificationProtocol | PadProtocol) -> Account:
    """Count the files that a protocol uses for each purpose, and those that it leaves out for each reason.

    Parameters
    ----------
    protocol : VerificationProtocol or PadProtocol
        The protocol whose files are counted.

    Returns
    -------
    Account
        Each file is in it once. Printing it gives one line.

    Examples
    --------
    >>> from candy_bio.database import Dorsal
    >>> from candy_bio.protocols import make_pad_protocol
    >>> print(account_of(make_pad_protocol(Dorsal(subjects=3), where={"hand": "left"})))
    72 frames: 12 train, 12 dev, 12 eval, 36 not used (left out by --where)
    """
    uses = file_uses(protocol)
    reasons = unused_files(protocol, uses)
    counts = Counter(uses.values())
    used = {use: counts[use] for use in _ORDER_OF_USES if counts[use]}
    left_out = dict(Counter(reasons.values()).most_common())
    items = "files" if protocol.origin.folder else "frames"
    total = len(uses.keys() | reasons.keys())
    return Account(items, total, used, left_out)


def file_uses(protocol: AnyProtocol) -> dict[str, str]:
    """Return the use of each file that the protocol uses, such as "enrol" or "train"."""
    origin = protocol.origin
    if isinstance(protocol, PadProtocol):
        return {name: group for group, rows in protocol.groups.items() for name in file_names(rows, origin)}

    enrolling: set[str] = set()
    probing: set[str] = set()
    for trials in protocol.groups.values():
        references, probes = _rows_in_trials(trials)
        enrolling.update(file_names(references, origin))
        probing.update(file_names(probes, origin))
        if protocol.pad and "pad_key" in probes:  # the detector reads other frames than the matcher
            detector_inputs = probes.assign(key=probes["pad_key"], source=probes["pad_source"])
            probing.update(file_names(detector_inputs, origin))

    # A later use replaces an earlier one.
    uses: dict[str, str] = {}
    detector_groups = protocol.pad.groups if protocol.pad else {}
    for group, rows in detector_groups.items():
        if group != "eval":
            uses |= dict.fromkeys(file_names(rows, origin), "train the detector")
    uses |= dict.fromkeys(enrolling, "enrol")
    uses |= dict.fromkeys(probing, "probe")
    uses |= dict.fromkeys(enrolling & probing, "enrol and probe")
    if protocol.train is not None:
        uses |= dict.fromkeys(file_names(without_attacks(protocol.train), origin), "train")
    return uses


def unused_files(protocol: AnyProtocol, uses: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the reason for each file that is not used. Give `uses` if `file_uses` was already called."""
    uses = file_uses(protocol) if uses is None else uses
    reasons = dict(protocol.left_out)
    if isinstance(protocol, VerificationProtocol):
        reasons = dict.fromkeys(listed_files(protocol), _IN_NO_TRIAL) | reasons
    return {name: reason for name, reason in reasons.items() if name not in uses}


def listed_files(protocol: AnyProtocol) -> list[str]:
    """Return the files that the protocol's groups name, whether or not they are used."""
    catalogues = protocol.catalogues
    if isinstance(protocol, VerificationProtocol):
        if protocol.train is not None:
            catalogues.append(protocol.train)
        if protocol.pad is not None:
            catalogues += protocol.pad.catalogues
    return [name for rows in catalogues for name in file_names(rows, protocol.origin)]


def with_reasons(
    protocol: SomeProtocol, candidates: Iterable[tuple[str, pd.DataFrame]], dataset: Dataset
) -> SomeProtocol:
    """Return the protocol with the dataset's notes, and a reason for each of its files that is not used.

    `candidates` pairs each reason with samples. A file gets the first reason whose samples include it, so the
    last samples should be the dataset's whole catalogue.
    """
    reasons = dict.fromkeys(dataset.unmatched, _why_unmatched(dataset))
    for reason, rows in reversed([*candidates, *dataset.set_aside.items()]):
        reasons |= dict.fromkeys(file_names(rows, protocol.origin), reason)
    for name in file_uses(protocol):
        reasons.pop(name, None)
    return replace(protocol, left_out=reasons, notes=(*protocol.notes, *dataset.notes))


def _why_unmatched(dataset: Dataset) -> str:
    """Return the reason for the files that are in the dataset's folder, but not in its catalogue."""
    description = dataset.description
    if description and (description.ignore or description.prefer):
        return "no pattern matches them, or dataset.toml's ignore or prefer leaves them out"
    return "no pattern matches them"


def narrowed(whole: AnyProtocol, part: SomeProtocol, reason: str) -> SomeProtocol:
    """Return `part`, which was cut from the protocol `whole`, with `reason` for the files that it lost."""
    uses = file_uses(whole)
    # Every file of the whole gets the reason. `unused_files` ignores it for those that the part still uses.
    return replace(part, left_out=unused_files(whole, uses) | dict.fromkeys(uses, reason))


def file_names(rows: pd.DataFrame, origin: Origin) -> list[str]:
    """Return the samples' files, relative to the data folder. With no folder, return their frames' keys."""
    keys, sources = _frames(rows)
    if origin.folder is None:
        return keys
    root = f"{files_root(origin.folder)}/"
    return [
        source.path.removeprefix(root) if isinstance(source, ImageFile) else key.partition("#")[0]
        for key, source in zip(keys, sources, strict=True)
    ]


def _frames(rows: pd.DataFrame) -> tuple[list[str], list[Source]]:
    """Return the keys and the sources of the samples' frames. A photometric set has several frames."""
    keys, sources = rows["key"].astype(str).tolist(), rows["source"].tolist()
    if LitSet not in set(map(type, sources)):
        return keys, sources
    frame_keys: list[str] = []
    frame_sources: list[Source] = []
    for key, source in zip(keys, sources, strict=True):
        if isinstance(source, LitSet) and source.keys:
            frame_keys += source.keys
            frame_sources += source.sources
        else:
            frame_keys.append(key)
            frame_sources.append(source)
    return frame_keys, frame_sources


def _rows_in_trials(trials: Trials) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the references and the probes that some trial compares."""
    references, probes = trials.references, trials.probes
    if trials.pairs is not None:
        references = references[references["template_id"].isin(trials.pairs["reference"].unique())]
        probes = probes[probes["template_id"].isin(trials.pairs["probe"].unique())]
    elif trials.partition is not None:
        people = [person for fold in trials.partition for person in fold]
        references = references[references["person"].isin(people)]
        probes = probes[probes["person"].isin(people)]
    return references, probes
