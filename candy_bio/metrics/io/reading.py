"""Reading a score file as a `ScoreTable`. docs/reference/scores.md describes the formats."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED, NON_MATED
from candy_bio.core.tables import UnevenRowsError
from candy_bio.metrics.io.advice import FROM_PYTHON, with_advice
from candy_bio.metrics.io.columnar import is_columnar, read_columnar
from candy_bio.metrics.io.grids import has_matrix_labels
from candy_bio.metrics.io.lists import (
    class_arrays,
    class_columns,
    open_list,
    read_list,
    refuse_unclear_start,
    table_of_lists,
)
from candy_bio.metrics.io.matrices import read_matrix
from candy_bio.metrics.io.stored_arrays import holds_arrays, load_arrays
from candy_bio.metrics.io.tables import Table, open_table, stored_table
from candy_bio.metrics.io.trial_lists import GivenRoles, TrialFile, read_trials
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.roles import UnclearColumnsError

File = str | PathLike[str]
_WIDEST = 10
"""A table with more columns of numbers than this is no list of trials, unless it names the score."""


def read_scores(
    path: File,
    *,
    pad: bool = False,
    distance: bool = False,
    columns: GivenRoles = None,
    key: File | None = None,
    key_columns: GivenRoles = None,
    keep: Collection[str] | None = None,
) -> ScoreTable:
    """Read a file of scores: a row for each trial, a column for each class, or a labelled matrix.

    Parameters
    ----------
    path : path
        Text, `.xlsx`, `.npy`, `.npz`, `.mat`, HDF5, Parquet, or a tar of one text file. `book.xlsx:dev`
        names a sheet, an array or a member.
    pad : bool
        Whether a file that could be either holds an attack detector's scores.
    distance : bool
        Whether a lower score is better. A column called `distance` says so itself.
    columns : str or list of str, optional
        A role for each column, such as "reference,probe,label,score", where "-" skips one. Without it a
        header is read by its names, and a file with none only if a single reading fits it.
    key : path, optional
        A list of trials that has the labels. It is joined by the samples' names if both files have them, and
        otherwise by the order of the rows.
    key_columns : str or list of str, optional
        As `columns`, for the key.
    keep : list of str, optional
        The metadata to keep beside what the rates need. By default, all.

    Returns
    -------
    ScoreTable
        Its `describe()` says how the file was read, and its `accounts` count what was used and left out.
    """
    path = Path(path)
    unaided = not columns and key is None  # so the file alone must show what kind it is
    if key_columns and key is None:
        raise InputError("--key-columns is for a --key, and none was given")
    if unaided and not pad and is_columnar(path):
        return read_columnar(path, distance)

    if holds_arrays(path):
        stored = load_arrays(path)
        if unaided and (lists := class_arrays(stored)):
            return table_of_lists(lists, str(path), pad=pad, distance=distance)
        table: Table = stored_table(path, stored)
    elif key is None:
        table = open_table(path)
    else:
        table = open_list(path, columns)
    if unaided and (lists := class_columns(table)):
        return table_of_lists(lists, str(path), pad=pad, distance=distance)
    if unaided and not pad and has_matrix_labels(table):
        return read_matrix(path, distance=distance)

    if unaided and table.width == 1:
        raise InputError(
            f"{path} has one column; give its labels with --labels, or two plain lists of scores with "
            "--mated and --non-mated"
        )
    if not columns and _has_unnamed_numbers(table, more_than=_WIDEST):
        raise InputError(
            f"{path} has {table.width} columns; give it as --matrix or --embeddings. Add --labels only if "
            "the file does not name each sample's subject itself. If it has a row for each trial, give the "
            "columns' roles with --columns"
        )
    refuse_unclear_start(table)
    scores = TrialFile(table, columns, labelled=key is None)
    labels = None if key is None else TrialFile(open_table(Path(key)), key_columns, scored=False)
    try:
        return read_trials(scores, labels, pad=pad, distance=distance, keep=keep)
    except UnclearColumnsError as fault:
        files = [scores, labels] if labels else [scores]
        raise UnclearColumnsError(with_advice(fault, files, pad, distance)) from None
    except UnevenRowsError as error:
        raise InputError(f"{error}.\n{FROM_PYTHON}") from None


def is_matrix(path: Path) -> bool:
    """Whether a file that comes with `--labels` is a matrix, with more numbers than two ids and a score."""
    return _has_unnamed_numbers(open_table(path), more_than=3)


def _has_unnamed_numbers(table: Table, more_than: int) -> bool:
    """Whether a table has so many columns of numbers, and calls none of them the score."""
    if table.score_places():
        return False
    return sum(map(table.holds_numbers, table.places()[: 2 * _WIDEST])) > more_than


def read_score_lists(
    mated: File, non_mated: File, *, pad: bool = False, distance: bool = False, columns: GivenRoles = None
) -> ScoreTable:
    """Read two plain lists of scores.

    Parameters
    ----------
    mated, non_mated : path
        Each a score on every line, or a vector in a `.npy`, `.npz`, `.mat` or HDF5 file.
    pad : bool
        Whether they are a detector's scores of bona fide presentations and of attacks.
    distance : bool
        Whether a lower score is better.
    columns : str or list of str, optional
        Which of several columns is the score, as in "-,-,score".
    """
    lists = {MATED: read_list(Path(mated), columns), NON_MATED: read_list(Path(non_mated), columns)}
    return table_of_lists(lists, f"{mated} with {non_mated}", pad=pad, distance=distance)
