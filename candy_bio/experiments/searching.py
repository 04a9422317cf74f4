"""Identification under folds.

A fold's verification trials stay within the fold. Its probes would then search only a few subjects, and the
identification rate would grow with the number of folds. So they are also compared with everyone else.
"""

from dataclasses import replace

import pandas as pd

from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol, without_attacks


def trained_on_any(fold: VerificationProtocol | PadProtocol, everyone: Trials) -> bool:
    """Whether the fold trains on enrolled people. They would be easier to tell apart than strangers are."""
    assert isinstance(fold, VerificationProtocol)
    return fold.train is not None and bool(fold.train["person"].isin(everyone.references["person"]).any())


def search_protocol(fold: VerificationProtocol, everyone: Trials) -> VerificationProtocol:
    """The fold with one group, in which its bona fide probes meet the references of all the folds."""
    probes = without_attacks(fold.groups["eval"].probes).reset_index(drop=True)
    pairs, left_out = everyone.pairs, everyone.left_out
    if pairs is not None:
        pairs = pairs[pairs["probe"].isin(probes["template_id"])]
    if everyone.each_pair_once:
        # Each sample now probes all the others, and not only those before it.
        ids = probes["template_id"].unique()
        with_itself = pd.DataFrame({"reference": ids, "probe": ids})
        swapped = {"reference": "probe", "probe": "reference"}
        both_ways = [] if left_out is None else [left_out, left_out.rename(columns=swapped)]
        left_out = pd.concat([with_itself, *both_ways]).drop_duplicates(ignore_index=True)
    return replace(fold, groups={"eval": Trials(everyone.references, probes, pairs, left_out=left_out)})
