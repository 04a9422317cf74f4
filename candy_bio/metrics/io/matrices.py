"""Reading a matrix of scores, which has a row for each probe and a column for each reference."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling
from candy_bio.core.tables import excerpt
from candy_bio.metrics.io import all_pairs
from candy_bio.metrics.io.grids import Grid, read_grid
from candy_bio.metrics.io.sample_labels import SampleLabels, Samples, read_labels, rows_of
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.labels import Labels, same_names
from candy_bio.metrics.table.pairs import Cells, Pairs
from candy_bio.metrics.table.self_comparisons import SELF_COMPARISON, score_as_copies

_BLOCK_ROWS = 256
_MIRRORED = "the same pair again"
_EMPTY = "the empty triangle"


class _Matrix(NamedTuple):
    """Scores with a row for each probe. If the user says that both sides are one set, they are one object."""

    values: NDArray[Any]
    probes: Samples
    references: Samples
    label_accounts: tuple[Account, ...] = ()
    reading: str = "rows as probes and columns as references"


def read_matrix(
    matrix: Any, labels: Any = None, probe_labels: Any = None, *, distance: bool = False
) -> ScoreTable:
    """The trials in a matrix of scores, which has a row for each probe and a column for each reference.

    Parameters
    ----------
    matrix : (P, R) array, pandas table or path
        Without `labels`, its own row and column labels name the subjects.
    labels : (R,) array, pandas table or path, optional
        Each column's subject, or a table with `subject`, `person` and metadata. Alone, it says that rows and
        columns are the same samples: the diagonal is left out, and each pair counts once if the scores are
        symmetric or one triangle is empty. A sample labelled -1 is left out.
    probe_labels : (P,) array, pandas table or path, optional
        The same for the rows, where they are other samples.
    distance : bool
        Whether a lower score is better.

    Examples
    --------
    >>> read_matrix([[1, 0.8, 0.1], [0.8, 1, 0.3], [0.1, 0.3, 1]], ["a", "a", "b"]).counts()
    {'mated': 1, 'non-mated': 2, 'attack': 0}
    """
    if labels is None and probe_labels is not None:
        raise InputError("--probe-labels labels the rows; label the columns with --labels")
    column_labels = None if labels is None else read_labels(labels)
    row_labels = None if probe_labels is None else read_labels(probe_labels)
    grid = read_grid(matrix, "matrix", row_labels or column_labels)
    labelled = _with_labels(grid, column_labels, row_labels)
    known = _without_unknown_subjects(labelled)
    found, cells, other_half = _trial_cells(known, grid.name, two_sets=probe_labels is not None)
    values = found.values
    if cells == "all" and _is_blank_below(values) != _is_blank_below(values.T):
        raise InputError(
            f"{grid.name} has an empty triangle, but its rows and columns are not labelled as the same "
            "samples; give one --labels for both, or list its trials in a score file"
        )

    pairs = all_pairs.checked_pairs(Pairs.of_matrix(len(values), values.shape[1], cells), grid.name)
    rows = (values[first : first + _BLOCK_ROWS] for first in range(0, len(values), _BLOCK_ROWS))
    scores = all_pairs.trial_scores(rows, pairs, cells, _precision(values, pairs), distance)
    sides = found.probes, found.references
    table = all_pairs.pair_table(grid.name, found.reading, pairs, cells, scores, sides, distance)

    diagonal = 0 if cells == "all" else len(values)
    left_out = {all_pairs.NO_SUBJECT: grid.values.size - values.size, **all_pairs.unused_pairs(table, pairs)}
    left_out[SELF_COMPARISON] += diagonal
    if other_half:
        left_out[other_half] = len(pairs)
    account = Account("cells", grid.values.size, {"used": len(table)}, left_out, source=grid.name)
    accounts = (*grid.accounts, account, *found.label_accounts)
    return replace(table, self_comparisons=left_out[SELF_COMPARISON], accounts=accounts)


def _precision(values: NDArray[Any], pairs: Pairs) -> Any:
    """The type to keep the scores in: single precision for a great many, unless that would make ties."""
    if len(pairs) <= all_pairs.DOUBLE_PAIRS:
        return np.float64
    if np.can_cast(values.dtype, np.float32):
        return np.float32
    sample = values[all_pairs.sampled_rows(len(values))]
    return np.float32 if all_pairs.resolves_in_single_precision(sample) else np.float64


def _with_labels(grid: Grid, given: SampleLabels | None, probe_labels: SampleLabels | None) -> _Matrix:
    """The matrix with its samples' labels: those `given` for its columns and perhaps its rows, or its own."""
    values = grid.values
    rows, columns = values.shape
    row_names, column_names = grid.samples.get("name"), grid.references
    if given is None and "subject_id" not in grid.samples:
        return _Matrix(values, *_own_labels(grid))

    if given is None or probe_labels is None:
        if rows != columns or (row_names and column_names and not same_names(row_names, column_names).all()):
            raise InputError(
                f"the {rows} rows of {grid.name} are not the same samples as its {columns} columns; "
                "label the rows with --probe-labels, or if each is one trial, give their labels with --key"
            )
        both = all_pairs.labelled_samples(given, grid, rows, row_names or column_names)
        return _Matrix(values, both.samples, both.samples, both.accounts)

    probes = all_pairs.labelled_samples(probe_labels, grid, rows, row_names)
    references = all_pairs.labelled_samples(given, grid, columns, column_names)
    return _Matrix(values, probes.samples, references.samples, references.accounts + probes.accounts)


def _without_unknown_subjects(matrix: _Matrix) -> _Matrix:
    """The matrix without the rows and columns that are labelled -1."""
    rows, columns = all_pairs.have_subjects(matrix.probes), all_pairs.have_subjects(matrix.references)
    if rows.all() and columns.all():
        return matrix
    probes = rows_of(matrix.probes, rows)
    references = probes if matrix.references is matrix.probes else rows_of(matrix.references, columns)
    return matrix._replace(values=matrix.values[np.ix_(rows, columns)], probes=probes, references=references)


def _trial_cells(matrix: _Matrix, name: str, *, two_sets: bool) -> tuple[_Matrix, Cells, str | None]:
    """Decide which cells of a matrix are trials.

    Returns the matrix as it is to be read, its cells that are trials, and the reason for leaving out the
    cells below the diagonal, if they are left out. With `two_sets`, the user has labelled the rows apart.
    """
    values, subjects = matrix.values, matrix.probes["subject_id"]
    one_sample_each = len(subjects.used()) == len(values)
    if values.shape[0] != values.shape[1] or (one_sample_each and two_sets):
        return matrix, "all", None
    references = matrix.references["subject_id"]
    if one_sample_each and references is not subjects and subjects.names == references.names:
        values = values[:, np.argsort(references.codes)[subjects.codes]]  # so that the diagonal is mated
        matrix = matrix._replace(values=values, references=dict(matrix.probes))
    elif not same_names(subjects, references).all():
        return matrix, "all", None

    # The rows and the columns have the same subjects in the same order. Are they also the same samples?
    one_set = matrix.probes is matrix.references
    empty_below, empty_above = _is_blank_below(values), _is_blank_below(values.T)
    if empty_below != empty_above:
        values = values if empty_below else values.T
        other_half = _EMPTY
    elif (one_set or len(values) > 2) and _is_symmetric(values):
        other_half = _MIRRORED
    elif one_set or _diagonal_is_copies(values, subjects):
        other_half = None
    else:
        return matrix, "all", None
    if one_sample_each:
        raise InputError(
            f"{name}: its diagonal compares each sample with itself, and no two samples have the same "
            "label. If its rows are other samples than its columns, give it as --matrix with --labels and "
            "--probe-labels. If they are the same samples, --labels must give each one's subject"
        )
    if other_half is None:
        return matrix._replace(reading="all samples against all"), "off diagonal", None
    reading = "all samples against all, each pair once"
    return matrix._replace(values=values, reading=reading), "above diagonal", other_half


def _is_blank_below(values: NDArray[Any]) -> bool:
    """Whether a square matrix has just one filler below its diagonal, such as NaN, 0 or -1."""
    if not 3 <= len(values) == values.shape[1]:
        return False
    filler = values[1, 0]
    rows = (values[row, :row] for row in range(1, len(values)))
    return all(np.isnan(cells).all() if np.isnan(filler) else (cells == filler).all() for cells in rows)


def _own_labels(grid: Grid) -> tuple[Samples, Samples]:
    """The subjects that a matrix names down its side and across its top."""
    rows, columns = grid.samples.get("name") or Labels.of([]), grid.references or Labels.of([])
    down, across = set(rows.names), set(columns.names)
    require_one_spelling(down | across, "subject", grid.name, down & across)
    advice = (
        "give it as --matrix, with each column's subject in --labels, and if the rows are other samples, "
        "theirs in --probe-labels"
    )
    if 2 * len(down & across) <= min(len(down), len(across)):
        raise InputError(
            f"{grid.name} does not name the same subjects across the top and down the side; {advice}"
        )
    if down != across and len(down) == len(across) == rows.size == columns.size:
        raise InputError(
            f"{grid.name}: row {excerpt(min(down - across))} has no column with the same label; if that is "
            f"meant, {advice}"
        )
    return {"subject_id": rows}, {"subject_id": columns}


def _is_symmetric(values: NDArray[Any]) -> bool:
    """Whether a square matrix equals its transpose, within the rounding of single precision.

    A matrix product may add up the two halves in different orders, so they need not be exactly equal.
    """
    corner = np.abs(values[:_BLOCK_ROWS, :_BLOCK_ROWS], dtype=float)
    sizes = corner[~np.eye(len(corner), dtype=bool) & np.isfinite(corner)]
    slack = 1e-5 * float(np.median(sizes)) if sizes.size else 0

    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(values), _BLOCK_ROWS)]
    for rows, columns in combinations_with_replacement(blocks, 2):
        tile, mirrored = values[rows, columns], values[columns, rows].T
        if np.array_equal(tile, mirrored):  # much faster than the next test
            continue
        if not np.allclose(tile, mirrored, rtol=1e-6, atol=slack, equal_nan=True):
            return False
    return True


def _diagonal_is_copies(values: NDArray[Any], subjects: Labels) -> bool:
    """Whether the diagonal scores as samples against themselves do."""
    corner, codes = np.array(values[:2000, :2000], dtype=float), subjects.codes[:2000]
    same = codes[:, None] == codes
    return score_as_copies(corner.diagonal(), corner[same & ~np.eye(len(same), dtype=bool)], corner[~same])
