"""The verification trials of cross-validation.

A protocol's groups are first joined into one, and only the trials that stay within a fold are kept.

Identification is the exception. If a fold's probes searched only the few subjects of their own fold, the
identification rate would grow with the number of folds. So they are also compared with everyone else.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.protocols import trials as lists
from candy_bio.protocols.model import Trials, VerificationProtocol, listed_pairs, without_attacks


def all_groups_as_one(protocol: VerificationProtocol) -> Trials:
    """The templates and the trials of all the protocol's groups, as a single group."""
    groups = list(protocol.groups.values())
    prefixes = [f"{name}/" if _share_template_ids(groups) else "" for name in protocol.groups]
    # Without a list, one rule must give the trials of every group.
    are_all_against_all = all(group.pairs is None and group.partition is None for group in groups)
    needs_no_list = are_all_against_all and len({group.each_pair_once for group in groups}) == 1

    references, probes, pairs, left_out = [], [], [], []
    for prefix, group in zip(prefixes, groups, strict=True):
        references.append(_with_id_prefix(group.references, prefix))
        probes.append(_with_id_prefix(group.probes, prefix))
        if not needs_no_list:
            pairs.append(prefix + listed_pairs(group)[["reference", "probe"]].astype(str))
        elif group.left_out is not None:
            left_out.append(prefix + group.left_out.astype(str))
    return Trials(
        references=pd.concat(references, ignore_index=True),
        probes=pd.concat(probes, ignore_index=True),
        pairs=pd.concat(pairs, ignore_index=True) if pairs else None,
        each_pair_once=needs_no_list and groups[0].each_pair_once,
        left_out=pd.concat(left_out, ignore_index=True) if left_out else None,
    )


def trials_within_folds(
    whole: Trials, people: list[list[str]], protocol: VerificationProtocol, seed: int
) -> tuple[Trials, bool]:
    """Trials that never join two folds, and whether any of them were drawn at random.

    `whole` is the protocol's groups as one, and `people` has the people of each fold.
    """
    if whole.pairs is not None:
        return _listed_within_folds(whole, people, protocol, seed)

    def fold_by_fold(rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with those of each fold together, so that the fold's trials need no list."""
        return pd.concat([lists.among(rows, fold) for fold in people], ignore_index=True)

    references, probes = fold_by_fold(whole.references), fold_by_fold(whole.probes)
    return replace(whole, references=references, probes=probes, partition=people), False


def trials_among(group: Trials, people: Collection[str]) -> Trials:
    """The part of a group that belongs to these people, who must make up whole folds."""
    references = lists.among(group.references, people)
    probes = lists.among(group.probes, people)
    pairs = group.pairs
    if pairs is not None:
        pairs = pairs[pairs["probe"].isin(probes["template_id"])]
    return replace(group, references=references, probes=probes, pairs=pairs)


def everyones_trials(protocol: VerificationProtocol, seed: int) -> Trials:
    """The trials that a single fold of all the people would have."""
    whole = all_groups_as_one(protocol)
    if whole.pairs is None:
        return whole
    trials, _ = _listed_within_folds(whole, [sorted(_people_of(whole))], protocol, seed)
    return trials


def trains_on_any(fold: VerificationProtocol, everyone: Trials) -> bool:
    """Whether the fold trains on any enrolled person. Such people are easier to tell apart than others."""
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


def _listed_within_folds(
    whole: Trials, people: list[list[str]], protocol: VerificationProtocol, seed: int
) -> tuple[Trials, bool]:
    """`trials_within_folds` for a protocol that lists its trials.

    Trials within one person stay as they are listed. Each probe gets as many impostors from its own fold as
    it had in the list, or all of them if it had all. If the list compares a left hand only with left hands,
    or an index finger only with index fingers, so do the folds.
    """
    references, probes = _by_template_id(whole.references), _by_template_id(whole.probes)
    listed = listed_pairs(whole)
    listed_references, listed_probes = references.loc[listed["reference"]], probes.loc[listed["probe"]]

    def listed_trials_agree_in(column: str) -> NDArray[np.bool_]:
        return np.asarray(listed_references[column].to_numpy() == listed_probes[column].to_numpy())

    is_within_person = listed_trials_agree_in("person")
    must_agree = [
        column
        for column in ("hand", "finger")
        if column in references and column in probes and len(listed) and listed_trials_agree_in(column).all()
    ]
    listed_counts = listed["probe"][~is_within_person].value_counts().reindex(probes.index, fill_value=0)

    wanted_counts = pd.Series(np.inf, probes.index)  # infinity stands for all that there are
    for group in protocol.groups.values():
        group_references, group_probes = _of_people(_people_of(group), references, probes)
        possible = _possible_impostors(group_references, group_probes, must_agree).sum(axis=1)
        counts = listed_counts[group_probes.index]
        had_all = (counts >= possible) & (counts > 0)
        wanted_counts[group_probes.index] = counts.where(~had_all, np.inf)

    pairs = [listed[is_within_person]]
    for fold in people:
        fold_references, fold_probes = _of_people(fold, references, probes)
        allowed = _possible_impostors(fold_references, fold_probes, must_agree)
        chosen = lists.sampled_pairs(
            fold_references, fold_probes, allowed, wanted_counts[fold_probes.index], seed
        )
        pairs.append(lists.pairs_where(fold_references, fold_probes, chosen))
    trials = replace(whole, pairs=pd.concat(pairs, ignore_index=True).astype(str), partition=people)
    were_drawn = bool(wanted_counts.between(0, np.inf, inclusive="neither").any())
    return trials, were_drawn


def _possible_impostors(
    references: pd.DataFrame, probes: pd.DataFrame, must_agree: Sequence[str]
) -> NDArray[np.bool_]:
    """(probes, references): whether the two are of different people, and agree in these columns."""
    possible = ~lists.pairs_with_same(references, probes, "person")
    for column in must_agree:
        possible &= lists.pairs_with_same(references, probes, column)
    return possible


def _people_of(group: Trials) -> set[str]:
    return {*group.references["person"], *group.probes["person"]}


def _of_people(
    people: Collection[str], references: pd.DataFrame, probes: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The references and the probes of these people, with their index."""
    return references[references["person"].isin(people)], probes[probes["person"].isin(people)]


def _by_template_id(rows: pd.DataFrame) -> pd.DataFrame:
    """The first row of each template, indexed by the template's id."""
    return rows.drop_duplicates("template_id").set_index("template_id", drop=False)


def _share_template_ids(groups: Sequence[Trials]) -> bool:
    """Whether the groups use the same id for different templates, as lists that each count from 1 do."""
    ids = [set(pd.concat([group.references, group.probes])["template_id"].astype(str)) for group in groups]
    return len(ids) > 1 and bool(set.intersection(*ids))


def _with_id_prefix(rows: pd.DataFrame, prefix: str) -> pd.DataFrame:
    return rows.assign(template_id=prefix + rows["template_id"].astype(str))
