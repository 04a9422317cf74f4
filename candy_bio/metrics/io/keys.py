"""Labels from a separate list of trials, joined to the scores by the samples' names."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling
from candy_bio.core.tables import excerpt
from candy_bio.metrics.io.trial_lists import Roles, read_trial_list
from candy_bio.metrics.labels import Labels, shared_codes
from candy_bio.metrics.table.frames import Columns

_NAMES = (
    ("reference", "bio_ref_template_id", "bio_ref_key", "bio_ref_subject_id"),
    ("probe", "probe_template_id", "probe_key", "test_label", "key", "probe_subject_id"),
)


def with_key(scores: Columns, name: str, path: Path, roles: Roles) -> tuple[Columns, tuple[str, ...]]:
    """The key's trials with their scores, and a note if some have none: those are failures."""
    key, _ = read_trial_list(path, roles, None, scored=False)
    sides = [
        [next((one.text[column] for column in names if column in one.text), None) for one in (scores, key)]
        for names in _NAMES
    ]
    pairs: list[Any] = [side for side in sides if all(side)]
    if not all(sides[1]):
        lacking, option = (path, "--key-columns") if sides[1][0] else (name, "--columns")
        raise InputError(f"{lacking} does not name each trial's probe; say which column does with {option}")
    ours, theirs = _trial_numbers(pairs, f"{name} and {path}")
    for where, trials, side in ((name, ours, 0), (path, theirs, 1)):
        order = np.argsort(trials, kind="stable")
        if (twice := order[1:][np.diff(trials[order]) == 0]).size:
            raise InputError(f"{where} lists the trial {_trial(pairs, side, twice[0])} twice; remove one")
    rows = order[np.searchsorted(theirs, ours, sorter=order).clip(max=order.size - 1)]
    if (unknown := theirs[rows] != ours).any():
        raise InputError(
            f"{path} has no label for {np.count_nonzero(unknown):,} trials of {name}, such as "
            f"{_trial(pairs, 0, unknown.argmax())}; if its columns are in another order, give --key-columns"
        )
    text = {
        column: _placed(labels, rows, theirs.size)
        for column, labels in scores.text.items()
        if column not in key.text and not any(labels is pair[0] for pair in pairs)
    }
    numbers = {column: np.full(theirs.size, np.nan) for column in scores.numbers}
    for column, values in scores.numbers.items():
        numbers[column][rows] = values
    origins = {
        column: origin for column, origin in scores.origins.items() if column in text or column in numbers
    }
    origins |= {column: f"the key's {key.origins[column]}" for column in key.text}
    unscored = theirs.size - ours.size
    note = f"{unscored:,} trials of {path} have no score in {name}, and count as failures."
    return Columns(text | key.text, numbers, origins), (note,) if unscored else ()


def _trial_numbers(pairs: list[list[Labels]], where: str) -> list[NDArray[np.int64]]:
    """A number for each row of both files, which is the same for the same names."""
    numbers: list[Any] = [0, 0]
    for ours, theirs in pairs:
        if strangers := set(ours.names) - set(theirs.names):
            require_one_spelling(strangers | set(theirs.names), "sample", where, distinct=set(theirs.names))
        codes, names = shared_codes([ours, theirs])
        numbers = [
            number * len(names) + own.astype(np.int64) for number, own in zip(numbers, codes, strict=True)
        ]
    return numbers


def _trial(pairs: list[list[Labels]], side: int, row: Any) -> str:
    return excerpt(" ".join(pair[side].at(row) for pair in pairs))


def _placed(labels: Labels, rows: NDArray[np.intp], size: int) -> Labels:
    """In the key's order, and empty for the trials that have no score."""
    if rows.size == size:
        return labels[np.argsort(rows)]
    codes = np.full(size, len(labels.distinct))
    codes[rows] = labels.codes
    return Labels(codes, [*labels.names, ""]).renamed(str)
