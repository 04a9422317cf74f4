"""A protocol in a few lines of counts."""

from collections.abc import Iterator

import pandas as pd

from candy_bio.core.names import CLOSED_SET, first_few, natural_order
from candy_bio.metrics.table.arrays import is_large
from candy_bio.protocols.accounting import account_of, file_names, file_uses
from candy_bio.protocols.model import PadProtocol, VerificationProtocol
from candy_bio.protocols.trials import trial_counts

_CHANNEL = ("hand", "camera", "wavelength")


def summarise(protocol: VerificationProtocol | PadProtocol) -> Iterator[str]:
    yield f"{protocol.name}: {protocol.origin.description}"
    rows = pd.concat(getattr(group, "probes", group) for group in protocol.groups.values())
    fixed = [
        f"{name} {rows[name].iloc[0]}" for name in _CHANNEL if name in rows and rows[name].nunique() == 1
    ]
    settings = f"anatomy {protocol.anatomy}", *fixed, f"pipeline {protocol.pipeline}"
    yield f"  {', '.join(settings)}, threshold at {' and '.join(protocol.criteria)}"
    yield from _pad(protocol) if isinstance(protocol, PadProtocol) else _verification(protocol)
    yield f"  {account_of(protocol)}"
    if protocol.closed_set:
        yield f"  {CLOSED_SET}"
    yield from (f"  {note}" for note in protocol.notes)


def _verification(protocol: VerificationProtocol) -> Iterator[str]:
    if protocol.train is not None:
        yield f"  train  {protocol.train['person'].nunique():,} people, {len(protocol.train):,} images"
    for name, trials in protocol.groups.items():
        both = pd.concat([trials.references, trials.probes])
        mated, non_mated, attacks = trial_counts(trials)
        references, probes = (rows["template_id"].nunique() for rows in (trials.references, trials.probes))
        strangers = set(trials.probes["person"]) - set(trials.references["person"])
        yield (
            f"  {name:<5}  {both['person'].nunique():,} people"
            + (f" ({len(strangers):,} not enrolled)" if strangers else "")
            + f", {both['subject_id'].nunique():,} subjects "
            f"(such as {both['subject_id'].iloc[0]}), {references:,} references, {probes:,} probes; "
            f"trials: {mated:,} mated, {non_mated:,} non-mated"
            + (f", {attacks:,} attacks" if attacks else "")
        )
    if protocol.spare is not None and protocol.origin.folder:
        uses = file_uses(protocol)
        if hidden := sum(name in uses for name in file_names(protocol.spare, protocol.origin)):
            yield f"  {hidden:,} further frames of the files that enrol or probe are in no trial."
    if is_large(count := sum(len(trials.plan) for trials in protocol.groups.values())):
        yield (
            f"  That is {count:,} trials: {count * 8 / 1e9:.2f} GB of scores, and {count / 6e7:.1f} minutes "
            "of one core for each microsecond that a comparison takes. For fewer, give `protocols new` "
            "--impostors N."
        )


def _pad(protocol: PadProtocol) -> Iterator[str]:
    for name, rows in protocol.groups.items():
        attacks = rows["species"][rows["species"] != ""]
        species = first_few(sorted(attacks.unique(), key=natural_order), 14)
        yield (
            f"  {name:<5}  {rows['person'].nunique():,} people, {len(rows) - len(attacks):,} bona fide, "
            f"{len(attacks):,} attacks ({species or 'none'})"
        )
