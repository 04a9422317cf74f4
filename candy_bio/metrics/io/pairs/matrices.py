"""A matrix of scores as a score table."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling
from candy_bio.core.tables import excerpt
from candy_bio.metrics.io.pairs.grids import Grid, read_grid
from candy_bio.metrics.io.pairs.sample_labels import (
    Samples,
    read_samples,
)
from candy_bio.metrics.io.pairs.tables import (
    checked_pairs,
    labelled_samples,
    pair_table,
    trial_scores,
)
from candy_bio.metrics.labels import Labels, same_names
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.pairs import Cells, Pairs
from candy_bio.metrics.table.self_comparisons import score_as_copies

_BLOCK_ROWS = 256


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
        columns are the same samples: the diagonal is left out, and symmetric scores count once.
    probe_labels : (P,) array, pandas table or path, optional
        The same for the rows, where they are other samples.
    distance : bool
        Whether a lower score is better.

    Examples
    --------
    >>> read_matrix([[1, 0.8, 0.1], [0.8, 1, 0.3], [0.1, 0.3, 1]], ["a", "a", "b"]).counts()
    {'mated': 1, 'non-mated': 2, 'attack': 0}
    """
    grid = read_grid(matrix, "matrix")
    values, probes, references = _sides(grid, labels, probe_labels)
    reading = (
        "rows as probes and columns as references"
        if values is grid.values
        else "columns as probes and rows as references"
    )
    subjects = probes["subject_id"]
    cells: Cells = "all"
    lone = len(subjects.used()) == len(values)
    if values.shape[0] == values.shape[1] and not (lone and probe_labels is not None):
        if lone and references is not probes and subjects.names == references["subject_id"].names:
            order = np.argsort(references["subject_id"].codes)[subjects.codes]
            values, references = values[:, order], dict(probes)
        if same_names(subjects, references["subject_id"]).all():
            symmetric = _is_symmetric(values)
            if (
                probes is references
                or (symmetric and len(values) > 2)
                or _diagonal_is_copies(values, subjects)
            ):
                cells = "above diagonal" if symmetric else "off diagonal"
                reading = "all samples against all" + ", each symmetric pair once" * symmetric
    if lone and cells != "all":
        raise InputError(
            f"{grid.name}: its diagonal compares each sample with itself, and no two samples have the same "
            "label; give each sample's subject with --labels (and for rows of other samples, --probe-labels)"
        )
    pairs = checked_pairs(Pairs.of_matrix(len(values), values.shape[1], cells), grid.name)
    strips = (values[first : first + _BLOCK_ROWS] for first in range(0, len(values), _BLOCK_ROWS))
    scores = trial_scores(strips, pairs, cells)
    table = pair_table(grid.name, reading, pairs, cells, scores, (probes, references), distance)
    return table if cells == "all" else replace(table, self_comparisons=table.self_comparisons + len(values))


def _sides(grid: Grid, labels: Any, probe_labels: Any) -> tuple[NDArray[Any], Samples, Samples]:
    """The scores with a row for each probe, the probes and the references. One set is returned twice."""
    values, own = grid.values, grid.samples or {}
    rows, columns = values.shape
    if labels is None and probe_labels is None and "subject_id" not in own:
        return values, *_own_labels(grid)
    if probe_labels is None:
        named = own.get("name"), grid.references
        if rows != columns or (named[0] and named[1] and not same_names(named[0], named[1]).all()):
            raise InputError(
                f"the {rows} rows of {grid.name} are not the same samples as its {columns} columns; "
                "label the rows with --probe-labels"
            )
        samples = labelled_samples(labels, grid, rows, named[0] or named[1])
        return values, samples, samples
    if labels is None:
        raise InputError("--probe-labels labels the rows; label the columns with --labels")
    counts = tuple(next(iter(read_samples(one)[0].values())).codes.size for one in (labels, probe_labels))
    if counts == values.shape and rows != columns and not own:
        values = values.T
    probes = labelled_samples(probe_labels, grid, len(values), own.get("name"))
    return values, probes, labelled_samples(labels, grid, values.shape[1], grid.references)


def _own_labels(grid: Grid) -> tuple[Samples, Samples]:
    rows, columns = (grid.samples or {}).get("name"), grid.references
    if rows and columns:
        require_one_spelling(
            [*rows.names, *columns.names], "subject", grid.name, set(rows.names) & set(columns.names)
        )
    if (
        not rows
        or not columns
        or 2 * len(set(rows.names) & set(columns.names)) <= min(len(rows.names), len(columns.names))
    ):
        raise InputError(
            f"{grid.name} does not name the same subjects across the top and down the side; give each "
            "column's subject with --labels, and if the rows are other samples, theirs with --probe-labels"
        )
    if len(rows.names) == len(columns.names) == rows.codes.size == columns.codes.size and (
        odd := set(rows.names) - set(columns.names)
    ):
        raise InputError(
            f"{grid.name}: row {excerpt(min(odd))} has no column with the same label; if that is "
            "meant, give --labels and --probe-labels"
        )
    return {"subject_id": rows}, {"subject_id": columns}


def _is_symmetric(values: NDArray[Any]) -> bool:
    """Within the rounding of single precision, since a matrix product may add the two halves differently."""
    corner = np.abs(values[:_BLOCK_ROWS, :_BLOCK_ROWS], dtype=float)[
        ~np.eye(min(len(values), _BLOCK_ROWS), dtype=bool)
    ]
    slack = 1e-5 * float(np.median(corner[np.isfinite(corner)])) if np.isfinite(corner).any() else 0
    starts = range(0, len(values), _BLOCK_ROWS)
    tiles = ((slice(i, i + _BLOCK_ROWS), slice(j, j + _BLOCK_ROWS)) for i in starts for j in starts if j >= i)
    return all(_close(values[rows, columns], values[columns, rows].T, slack) for rows, columns in tiles)


def _close(first: NDArray[Any], second: NDArray[Any], slack: float) -> bool:
    return np.array_equal(first, second) or np.allclose(first, second, rtol=1e-6, atol=slack, equal_nan=True)


def _diagonal_is_copies(values: NDArray[Any], subjects: Labels) -> bool:
    corner, codes = np.array(values[:2000, :2000], dtype=float), subjects.codes[:2000]
    same = codes[:, None] == codes
    return score_as_copies(corner.diagonal(), corner[same & ~np.eye(len(same), dtype=bool)], corner[~same])
