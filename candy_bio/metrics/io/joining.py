"""More scores for a table from other files: a matcher's of attacks, or a detector's of the probes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.metrics.io.lists import is_plain_list, read_plain_list
from candy_bio.metrics.io.reading import File, read_scores
from candy_bio.metrics.labels import Labels, shared_codes
from candy_bio.metrics.table import ATTACK, ROLES, ScoreTable


def add_attacks(table: ScoreTable, path: File) -> ScoreTable:
    """Add a matcher's scores of attacks to its table.

    Parameters
    ----------
    table : ScoreTable
    path : path
        A plain list, or a score file: the rows that it marks as attacks, or all of them if it marks none.
    """
    if table.task == "pad":
        raise InputError(f"{table.name} holds PAD scores, which have their own attacks; leave out {path}")
    if is_plain_list(Path(path)):
        scores = read_plain_list(Path(path))
        return _joined(table, ScoreTable.from_arrays((), (), -scores if table.distance else scores))
    attacks = read_scores(path, distance=table.distance, keep=table.columns.keys())
    if attacks.distance != table.distance:
        raise InputError(f"{path} holds distances and {table.name} does not; give scores of one matcher")
    if attacks.task == "pad":
        raise InputError(f"{path} holds a detector's scores, not the matcher's scores of attacks")
    if (attacks.kinds == ATTACK).any():
        attacks = attacks[attacks.kinds == ATTACK]
    elif np.ptp(attacks.kinds):
        raise InputError(
            f"{path} has mated and non-mated rows and marks none as an attack; keep only the attacks"
        )
    return _joined(table, replace(attacks, kinds=np.full(len(attacks), ATTACK, dtype=np.int8)))


def add_pad_scores(table: ScoreTable, detector: ScoreTable) -> ScoreTable:
    """Give each row the detector's score of its probe, found by the sample's key.

    Parameters
    ----------
    table : ScoreTable
        A matcher's scores.
    detector : ScoreTable
        A detector's scores, with one for each of those probes.
    """
    probes, keys = table.role("probe_key"), detector.role("probe_key")
    if probes is None or keys is None:
        raise InputError(
            f"{(detector if probes else table).name} does not name its samples, so no PAD score can be paired"
        )
    (wanted, given), names = shared_codes([probes, keys])
    counts = np.bincount(given, minlength=len(names))
    if (wrong := counts[wanted] != 1).any():
        code = wanted[wrong.argmax()]
        raise InputError(
            f"{detector.name} has {counts[code]} scores for probe {excerpt(names[code])}; it needs one"
        )
    scores = np.empty(len(names))
    scores[given] = detector.scores
    return replace(table, pad_scores=scores[wanted])


def _joined(table: ScoreTable, attacks: ScoreTable) -> ScoreTable:
    """The rows of both, in the table's columns. A column that the attacks lack is empty for them."""
    if (table.pad_scores is None) != (attacks.pad_scores is None):
        raise InputError(f"only one of {table.name} and {attacks.name} has a pad_score column; both need it")
    pairs: dict[str, tuple[Labels | None, Labels | None]] = {
        name: (labels, attacks.columns.get(name)) for name, labels in table.columns.items()
    }
    if attacks.role("species"):
        pairs[ROLES["species"][0]] = table.role("species"), attacks.role("species")
    blanks = Labels.repeat("", len(table)), Labels.repeat("", len(attacks))
    return replace(
        table,
        scores=np.r_[table.scores, attacks.scores],
        pairs=None,
        kinds=np.r_[table.kinds, attacks.kinds],
        columns={
            name: Labels.concatenate([first or blanks[0], second or blanks[1]])
            for name, (first, second) in pairs.items()
        },
        pad_scores=None if table.pad_scores is None else np.r_[table.pad_scores, attacks.pad_scores],
    )
