"""The lines of counts that `protocols new` and `protocols show` print."""

from collections.abc import Iterator

import pandas as pd

from candy_bio.core.names import CLOSED_SET, first_few, natural_order
from candy_bio.metrics.table.arrays import is_large
from candy_bio.protocols.accounting import account_of, file_names, file_uses
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol
from candy_bio.protocols.trials import trial_counts

_CHANNEL = ("hand", "camera", "wavelength")
_BYTES_PER_SCORE = 8


def summarise(protocol: VerificationProtocol | PadProtocol) -> Iterator[str]:
    """Yield the protocol's settings, a line for each group, the account of its files, and its notes."""
    yield f"{protocol.name}: {protocol.origin.description}"
    if isinstance(protocol, PadProtocol):
        samples = pd.concat(protocol.catalogues)
        group_lines = _pad_lines(protocol)
    else:
        samples = pd.concat(trials.probes for trials in protocol.groups.values())
        group_lines = _verification_lines(protocol)
    constant = [name for name in _CHANNEL if name in samples and samples[name].nunique() == 1]
    settings = [
        f"anatomy {protocol.anatomy}",
        *(f"{name} {samples[name].iloc[0]}" for name in constant),
        f"pipeline {protocol.pipeline}",
        f"threshold at {' and '.join(protocol.criteria)}",
    ]
    yield f"  {', '.join(settings)}"
    yield from group_lines
    yield f"  {account_of(protocol)}"
    if protocol.closed_set:
        yield f"  {CLOSED_SET}"
    yield from (f"  {note}" for note in protocol.notes)


def _verification_lines(protocol: VerificationProtocol) -> Iterator[str]:
    """Yield a line for each group, and what a very large protocol will cost."""
    if protocol.train is not None:
        yield f"  train  {protocol.train['person'].nunique():,} people, {len(protocol.train):,} images"
    for name, trials in protocol.groups.items():
        yield f"  {name:<5}  {_group_counts(trials)}"

    # The account counts files, so it cannot show the unused frames of a file that is used.
    if protocol.spare is not None and protocol.origin.folder:
        uses = file_uses(protocol)
        unused_frames = sum(name in uses for name in file_names(protocol.spare, protocol.origin))
        if unused_frames:
            yield f"  {unused_frames:,} further frames of the files that enrol or probe are in no trial."

    trial_count = sum(len(trials.plan) for trials in protocol.groups.values())
    if is_large(trial_count):
        gigabytes = trial_count * _BYTES_PER_SCORE / 1e9
        minutes = trial_count * 1e-6 / 60
        yield (
            f"  That is {trial_count:,} trials: {gigabytes:.2f} GB of scores, and {minutes:.1f} minutes "
            "of one core for each microsecond that a comparison takes. For fewer, give `protocols new` "
            "--impostors N."
        )


def _group_counts(trials: Trials) -> str:
    """Return the numbers of a group's people, subjects, templates and trials, as text."""
    samples = pd.concat([trials.references, trials.probes])
    people = f"{samples['person'].nunique():,} people"
    if unenrolled := set(trials.probes["person"]) - set(trials.references["person"]):
        people += f" ({len(unenrolled):,} not enrolled)"
    subjects = f"{samples['subject_id'].nunique():,} subjects (such as {samples['subject_id'].iloc[0]})"
    references = f"{trials.references['template_id'].nunique():,} references"
    probes = f"{trials.probes['template_id'].nunique():,} probes"

    mated, non_mated, attacks = trial_counts(trials)
    kinds = f"{mated:,} mated, {non_mated:,} non-mated"
    if attacks:
        kinds += f", {attacks:,} attacks"
    return f"{people}, {subjects}, {references}, {probes}; trials: {kinds}"


def _pad_lines(protocol: PadProtocol) -> Iterator[str]:
    """Yield a line for each group of an attack detection protocol."""
    for name, rows in protocol.groups.items():
        attacks = rows["species"][rows["species"] != ""]
        species = first_few(sorted(attacks.unique(), key=natural_order), 14)
        yield (
            f"  {name:<5}  {rows['person'].nunique():,} people, {len(rows) - len(attacks):,} bona fide, "
            f"{len(attacks):,} attacks ({species or 'none'})"
        )
