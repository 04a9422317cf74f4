"""Whether a protocol can give the views that are asked of it, known before any work."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.breakdowns import MAX_BREAKDOWN
from candy_bio.metrics.judging.discarding import discard_figures
from candy_bio.metrics.table import ScoreTable
from candy_bio.pipelines.preparation import without_attacks
from candy_bio.protocols.model import VerificationProtocol
from candy_bio.protocols.trials import trial_counts
from candy_bio.runs.persons import require_fusable


def require_columns(
    tables: Sequence[ScoreTable], name: str, by: Sequence[str], qualities: Sequence[str]
) -> None:
    """`tables` have the columns of a run of the protocol called `name`."""
    for table in (replace(table, name=name) for table in tables):
        for column in qualities:
            discard_figures(table, 0, column)  # it must hold numbers
        for column in by:
            if (count := len(table.column(column).names)) > MAX_BREAKDOWN:
                raise InputError(
                    f"{name}: --by {column} has {count} values, and a breakdown takes at most "
                    f"{MAX_BREAKDOWN}; choose a column that names groups"
                )


def require_galleries(protocol: Any, groups: Sequence[str]) -> None:
    """Identification compares every bona fide probe with every enrolled subject."""
    if not isinstance(protocol, VerificationProtocol):
        raise InputError("a detector identifies nobody; leave the rank out")
    for name in groups:
        if (group := protocol.groups[name]).pairs is None:
            continue
        searches = (
            without_attacks(group.probes)["template_id"].nunique() * group.references["subject_id"].nunique()
        )
        if sum(trial_counts(group)[:2]) + group.self_comparisons < searches:
            raise InputError(
                f"identification needs each probe of {protocol.name} compared with every enrolled subject; "
                "run it, or make its folder, with --impostors all"
            )


def require_several_subjects(protocols: Sequence[Any], degraded: bool) -> None:
    """Fusion needs people with more than one finger or hand, in one protocol or across them."""
    if not all(isinstance(protocol, VerificationProtocol) for protocol in protocols):
        raise InputError("a detector has no fingers or hands to fuse")
    enrolled = pd.concat([group.references for protocol in protocols for group in protocol.groups.values()])
    if enrolled.groupby("person")["subject_id"].nunique().max() < 2:
        raise InputError(
            "--fuse needs several fingers or hands of one person; give protocols for both hands, such as "
            "P1 and P5, or lists with a person column"
        )
    for protocol in protocols:
        require_fusable(protocol.name, max(len(group.plan) for group in protocol.groups.values()))
    if degraded and not all("eval" in protocol.groups for protocol in protocols):
        raise InputError("--fuse with --degrade needs other people to fit on; add an eval group or --folds")
