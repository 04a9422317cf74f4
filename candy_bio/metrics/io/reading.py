"""Score files in, `ScoreTable` out. docs/metrics.md lists the formats."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from candy_bio.core.labels import ATTACK, MATED, NON_MATED, is_class_word, kind_of
from candy_bio.core.tables import column_name
from candy_bio.metrics.io.cells.layouts import read_start
from candy_bio.metrics.io.cells.stored_arrays import holds_arrays, load_arrays
from candy_bio.metrics.io.keys import with_key
from candy_bio.metrics.io.lists import read_plain_list
from candy_bio.metrics.io.pairs.grids import looks_like_matrix
from candy_bio.metrics.io.pairs.matrices import read_matrix
from candy_bio.metrics.io.trial_lists import Roles, read_trial_list
from candy_bio.metrics.io.writing import PARQUET
from candy_bio.metrics.table import ScoreTable

File = str | PathLike[str]


def read_scores(
    path: File,
    *,
    pad: bool = False,
    distance: bool = False,
    columns: Roles = None,
    key: File | None = None,
    key_columns: Roles = None,
    keep: Collection[str] | None = None,
) -> ScoreTable:
    """Read a file of scores: a table with a row for each trial, or a labelled matrix.

    Parameters
    ----------
    path : path
        Text, `.xlsx`, `.npy`, `.npz`, `.mat`, Parquet, or a tar of one text file. `book.xlsx:dev` names a
        sheet, an array or a member.
    pad : bool
        Whether a file that could be either holds an attack detector's scores.
    distance : bool
        Whether a lower score is better. A column called `distance` says so itself.
    columns : str or list of str, optional
        A role for each column, such as "reference,probe,label,score", where "-" skips one. Without it a
        header is read by its names, and a file with none only if a single reading fits it.
    key : path, optional
        A list of trials that has the labels. It is joined by the samples' names.
    key_columns : str or list of str, optional
        As `columns`, for the key.
    keep : list of str, optional
        The metadata to keep beside what the rates need. By default, all.

    Returns
    -------
    ScoreTable
        Its `describe()` says how the file was read.
    """
    path = Path(path)
    if not (columns or key):
        if path.suffix.lower() in PARQUET and not pad:
            from candy_bio.metrics.io.columnar import read_columnar

            if (table := read_columnar(path, distance)) is not None:
                return table
        if holds_arrays(path):
            if (table := _from_class_arrays(path, pad)) is not None:
                return _oriented(table, distance)
        elif not pad and looks_like_matrix(read_start(path)):
            return read_matrix(path, distance=distance)
    found, lines = read_trial_list(path, columns, keep, keyed=key is not None)
    notes: tuple[str, ...] = ()
    if key is not None:
        found, notes = with_key(found, str(path), Path(key), key_columns)
    table = ScoreTable.from_columns(
        found.text,
        found.numbers,
        f"{path} with {key}" if key else str(path),
        pad=pad,
        distance=distance,
        origins=found.origins,
        lines=None if key else lines,
    )
    return replace(table, notes=table.notes + notes) if notes else table


def read_score_lists(
    mated: File, non_mated: File, *, pad: bool = False, distance: bool = False
) -> ScoreTable:
    """Read two plain lists of scores.

    Parameters
    ----------
    mated, non_mated : path
        Each a score on every line, or a vector in a `.npy`, `.npz` or `.mat` file.
    pad : bool
        Whether they are a detector's scores of bona fide presentations and of attacks.
    distance : bool
        Whether a lower score is better.
    """
    first, second = read_plain_list(Path(mated)), read_plain_list(Path(non_mated))
    table = ScoreTable.from_arrays(first, (), second) if pad else ScoreTable.from_arrays(first, second)
    name, task = f"{mated} with {non_mated}", "pad" if pad else "verification"
    return _oriented(replace(table, name=name, task=task, reading="two lists of scores"), distance)  # type: ignore[arg-type]


def _oriented(table: ScoreTable, distance: bool) -> ScoreTable:
    return replace(table, scores=-table.scores, distance=True) if distance else table


def _from_class_arrays(path: Path, pad: bool) -> ScoreTable | None:
    """A file with a vector of scores for each class, such as `genuine` and `impostor_scores`."""
    arrays = load_arrays(path)
    words = {name: column_name(name).removesuffix("s").removesuffix("score") for name in arrays}
    kinds = {kind_of(word): name for name, word in words.items() if is_class_word(word)}
    if len(kinds) < 2 or len(kinds) < len(arrays):
        return None
    mated, non_mated, attacks = (arrays.get(kinds.get(kind, "?"), ()) for kind in (MATED, NON_MATED, ATTACK))
    table = (
        ScoreTable.from_arrays(mated, (), np.r_[non_mated, attacks])
        if pad
        else ScoreTable.from_arrays(mated, non_mated, attacks)
    )
    reading = f"the lists {', '.join(arrays)}"
    return replace(table, name=str(path), task="pad" if pad else "verification", reading=reading)
