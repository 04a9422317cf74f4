"""Joining scores to their key, which is a separate file of labels, by the samples' names or by row order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling
from candy_bio.core.tables import excerpt
from candy_bio.metrics.table.frames import Columns
from candy_bio.metrics.table.labels import Labels, shared_codes
from candy_bio.metrics.table.roles import UnclearColumnsError

_REFERENCE_NAMES = ("reference", "bio_ref_template_id", "bio_ref_key", "bio_ref_subject_id")
_PROBE_NAMES = ("probe", "probe_template_id", "probe_key", "test_label", "key", "probe_subject_id")
NAMES = _REFERENCE_NAMES + _PROBE_NAMES
"""The columns by which the two files may be joined."""


def names_probes(columns: Columns) -> bool:
    """Whether a file has a column by which its probes can be found in the other file."""
    return _first_of(columns, _PROBE_NAMES) is not None


def _first_of(columns: Columns, names: tuple[str, ...]) -> Labels | None:
    return next((columns.text[name] for name in names if name in columns.text), None)


def joined_in_order(scores: Columns, name: str, key: Columns, key_name: str) -> Columns:
    """Each score with the label in the same row of the key."""
    if not key.text:
        raise UnclearColumnsError(f"{key_name} has no column of labels")
    score_count = next(iter(scores.numbers.values())).size
    label_count = next(iter(key.text.values())).size
    if score_count != label_count:
        raise InputError(
            f"{name} has {score_count:,} scores but {key_name} has {label_count:,} labels. With no names in "
            "both they go by their order, so give a label for each score, and nan for a trial that failed"
        )
    return _with_key(scores, key)


def joined_by_name(scores: Columns, name: str, key: Columns, key_name: str) -> Columns:
    """The key's trials with their scores. A trial that has none gets NaN."""
    # For the references and for the probes, if both files name them: the column of each file.
    pairs: list[list[Labels]] = []
    for names in (_REFERENCE_NAMES, _PROBE_NAMES):
        in_scores, in_key = _first_of(scores, names), _first_of(key, names)
        if in_scores and in_key:
            pairs.append([in_scores, in_key])

    scored, listed = _trial_numbers(pairs, f"{name} and {key_name}")
    for file, (where, trials) in enumerate([(name, scored), (key_name, listed)]):
        order = np.argsort(trials, kind="stable")
        twice = order[1:][np.diff(trials[order]) == 0]
        if twice.size:
            raise InputError(f"{where} lists the trial {_trial(pairs, file, twice[0])} twice; remove one")

    # The key's row for each score.
    order = np.argsort(listed, kind="stable")
    rows = order[np.searchsorted(listed, scored, sorter=order).clip(max=order.size - 1)]
    unknown = listed[rows] != scored
    if unknown.any():
        raise UnclearColumnsError(
            f"{key_name} has no label for {np.count_nonzero(unknown):,} trials of {name}, such as "
            f"{_trial(pairs, 0, unknown.argmax())}; add them, unless its columns are in another order"
        )

    joining = [pair[0] for pair in pairs]
    text = {
        column: _placed(labels, rows, listed.size)
        for column, labels in scores.text.items()
        if labels not in joining
    }
    numbers = {column: np.full(listed.size, np.nan) for column in scores.numbers}
    for column, values in scores.numbers.items():
        numbers[column][rows] = values
    origins = {column: origin for column, origin in scores.origins.items() if column in text | numbers}
    return _with_key(Columns(text, numbers, origins), key)


def _with_key(scores: Columns, key: Columns) -> Columns:
    """The columns of both, whose rows are in one order. Where both have a column, the key's counts."""
    origins = scores.origins | {column: f"the key's {key.origins[column]}" for column in key.text}
    return Columns(scores.text | key.text, scores.numbers, origins)


def _trial_numbers(pairs: list[list[Labels]], where: str) -> list[NDArray[np.int64]]:
    """A number for each row of both files, which is the same for the same names."""
    numbers: list[Any] = [0, 0]
    for in_scores, in_key in pairs:
        listed = set(in_key.names)
        if unlisted := set(in_scores.names) - listed:
            require_one_spelling(unlisted | listed, "sample", where, distinct=listed)
        codes, names = shared_codes([in_scores, in_key])
        numbers = [
            number * len(names) + own.astype(np.int64) for number, own in zip(numbers, codes, strict=True)
        ]
    return numbers


def _trial(pairs: list[list[Labels]], file: int, row: Any) -> str:
    """The names in one row, for a message. `file` is 0 for the scores and 1 for the key."""
    return excerpt(" ".join(pair[file].at(row) for pair in pairs))


def _placed(labels: Labels, rows: NDArray[np.intp], size: int) -> Labels:
    """A column of the score file, moved to its `rows` in the key. It is empty for trials with no score."""
    if rows.size == size:
        return labels[np.argsort(rows)]
    codes = np.full(size, len(labels.distinct))
    codes[rows] = labels.codes
    return Labels(codes, [*labels.names, ""]).renamed(str)
