"""Pairing two systems' scores trial by trial, in whatever order their tables list the trials."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.metrics.table import KIND_NAMES, ScoreTable
from candy_bio.metrics.table.labels import Labels, same_names, shared_codes
from candy_bio.metrics.table.samples import directions, numbered_samples

_ROW_NUMBER = re.compile(r"(sample|probe|reference) \d+")
"""The id that a sample gets from its place among embeddings or in a matrix."""
_TRIAL_ROLES = ("probe", "probe_subject", "reference", "reference_subject", "species")
"""The columns that together name a trial."""


def align(baseline: ScoreTable, other: ScoreTable) -> ScoreTable:
    """Return `other` with its rows in the order of `baseline`.

    Parameters
    ----------
    baseline, other : ScoreTable
        Two systems' scores of the same trials. Tables of different trials are refused.
    """
    _require_same_counts(baseline, other)
    whole = other
    baseline, other = _by_file_names(baseline, other)
    name_columns = _columns_that_name_trials(baseline, other)
    if np.array_equal(baseline.kinds, other.kinds) and all(same_names(*pair).all() for pair in name_columns):
        return whole
    if baseline.role("probe") is None:
        raise _different_trials(
            baseline, other, "their rows differ in order, and have no probe names to pair them by"
        )

    # Sorted by class and by name, the two tables must be the same.
    if baseline.says("symmetric") and other.says("symmetric"):
        codes = _codes_of_unordered_pairs(baseline, other)
    else:
        codes = [shared_codes(pair)[0] for pair in name_columns]
    baseline_keys = [baseline.kinds, *(of_baseline for of_baseline, _ in codes)]
    other_keys = [other.kinds, *(of_other for _, of_other in codes)]
    baseline_order, other_order = np.lexsort(baseline_keys), np.lexsort(other_keys)
    differs = np.zeros(len(baseline), bool)
    for baseline_key, other_key in zip(baseline_keys, other_keys, strict=True):
        differs |= baseline_key[baseline_order] != other_key[other_order]
    if differs.any():
        first = _trial_name(baseline, baseline_order[differs.argmax()])
        second = _trial_name(other, other_order[differs.argmax()])
        reason = f"where one has {first}, the other has {second}"
        if _ROW_NUMBER.search(reason):
            reason += '; list both systems\' samples in one order, or name them in a column "file"'
        raise _different_trials(baseline, other, reason)

    rows = np.empty(len(other), dtype=np.intp)
    rows[baseline_order] = other_order
    return whole[rows]


def _by_file_names(baseline: ScoreTable, other: ScoreTable) -> tuple[ScoreTable, ScoreTable]:
    """Return both tables without the samples' row numbers, wherever the user's own names can pair them.

    Names of which the tables share none, as with two file endings, cannot. The row numbers then stay.
    """
    unwanted = set()
    for side in ("probe", "bio_ref"):
        ids, names = f"{side}_template_id", f"{side}_key"
        if not all({ids, names} <= table.columns.keys() for table in (baseline, other)):
            continue
        is_numbered = any(_ROW_NUMBER.fullmatch(table.columns[ids].at(0)) for table in (baseline, other))
        shared_names = set(baseline.columns[names].names) & set(other.columns[names].names) - {""}
        if is_numbered and shared_names:
            unwanted.add(ids)

    def without_numbers(table: ScoreTable) -> ScoreTable:
        columns = {name: labels for name, labels in table.columns.items() if name not in unwanted}
        return replace(table, columns=columns)

    return without_numbers(baseline), without_numbers(other)


def _codes_of_unordered_pairs(baseline: ScoreTable, other: ScoreTable) -> list[Any]:
    """Return both tables' codes for the lower sample of each pair, and both tables' codes for the higher.

    Where each pair is compared once, the order of the samples decides which of the two is called the probe.
    """
    samples = numbered_samples([*directions(baseline), *directions(other)], "probe")
    assert samples is not None
    first, second, others_first, others_second = (side.codes for side in samples)
    return [(pick(first, second), pick(others_first, others_second)) for pick in (np.minimum, np.maximum)]


def _require_same_counts(baseline: ScoreTable, other: ScoreTable) -> None:
    """Refuse two tables unless they have the same task, and equally many rows of each class."""
    if baseline.task != other.task:
        raise _different_trials(baseline, other, "one is verification and the other PAD")
    for kind, name in KIND_NAMES[baseline.task].items():
        first, second = np.count_nonzero(baseline.kinds == kind), np.count_nonzero(other.kinds == kind)
        if first != second:
            advice = "if a system gave no score, keep that row and leave its score empty"
            if name == "attack" and not min(first, second):
                advice = "make both runs with `metrics --attacks`, or both without"
            reason = f"one has {first} {name} rows and the other {second}; {advice}"
            raise _different_trials(baseline, other, reason)


def _columns_that_name_trials(baseline: ScoreTable, other: ScoreTable) -> list[tuple[Labels, Labels]]:
    """Return both tables' columns for each part of a trial's name. One table may lack the species."""
    pairs = []
    for role in _TRIAL_ROLES:
        first, second = baseline.role(role), other.role(role)
        if first is not None and second is not None:
            pairs.append((first, second))
        elif (first or second) and role != "species":
            raise _different_trials(baseline, other, f"only one of them names its {role.replace('_', ' ')}s")
    return pairs


def _different_trials(baseline: ScoreTable, other: ScoreTable, reason: str) -> InputError:
    """Return the error that refuses to compare two tables."""
    return InputError(f"{baseline.name} and {other.name} are not on the same trials: {reason}")


def _trial_name(table: ScoreTable, row: int) -> str:
    """Return a row's probe and reference in words, for a message."""
    names = []
    for side in ("probe", "reference"):
        samples, subjects = table.role(side), table.role(f"{side}_subject")
        if samples:
            whose = f" of {excerpt(subjects.at(row))}" if subjects and subjects is not samples else ""
            names.append(f"{side} {excerpt(samples.at(row))}{whose}")
    return " against ".join(names)
