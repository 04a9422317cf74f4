"""Embeddings compared in all pairs, as a score table."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED
from candy_bio.metrics.io.pairs.grids import read_grid
from candy_bio.metrics.io.pairs.tables import (
    checked_pairs,
    labelled_samples,
    pair_table,
    precision_for,
    trial_scores,
)
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.pairs import Cells, Pairs

_BLOCK_ROWS = 256


def score_embeddings(
    embeddings: Any,
    labels: Any = None,
    probes: Any = None,
    probe_labels: Any = None,
    *,
    metric: Literal["cosine", "euclidean"] = "cosine",
) -> ScoreTable:
    """Compare embeddings: each pair once, or every probe with every reference.

    Parameters
    ----------
    embeddings : (N, D) array, pandas table or path
        A row for each sample. A row with NaN, or for the cosine all zeros, is a sample that failed.
    labels : (N,) array, pandas table or path, optional
        Each sample's subject, or a table with `subject`, `person` and metadata. It may be left out where
        `embeddings` is a table or a file that holds them.
    probes : (P, D) array, pandas table or path, optional
        A second set. `embeddings` are then the references.
    probe_labels : (P,) array, pandas table or path, optional
        As `labels`, for the probes. A `species` column marks attacks.
    metric : {"cosine", "euclidean"}
        Euclidean scores are distances, and so are their thresholds.

    Examples
    --------
    >>> score_embeddings([[1, 0], [3, 4], [0, 1]], ["a", "a", "b"]).scores.round(6).tolist()
    [0.6, 0.0, 0.8]
    """
    if metric not in ("cosine", "euclidean"):
        raise InputError(f'"{metric}" is not a metric; choose cosine or euclidean')
    if probes is None and probe_labels is not None:
        raise InputError("--probe-labels labels a second set of embeddings; give it with --probe-embeddings")
    enrolled = read_grid(embeddings, "embeddings")
    probing = enrolled if probes is None else read_grid(probes, "embeddings")
    references = labelled_samples(
        labels, enrolled, len(enrolled.values), (enrolled.samples or {}).get("name")
    )
    if probes is not None and probe_labels is None and not probing.samples:
        raise InputError(
            f"{probing.name} does not say whose its samples are; give their subjects with --probe-labels"
        )
    samples = (
        references
        if probes is None
        else labelled_samples(probe_labels, probing, len(probing.values), (probing.samples or {}).get("name"))
    )
    (count, size), (_, other) = enrolled.values.shape, probing.values.shape
    if size != other:
        raise InputError(
            f"{enrolled.name} has {size} features and {probing.name} has {other}; they must be alike"
        )
    name = enrolled.name if probes is None else f"{probing.name} against {enrolled.name}"
    cells: Cells = "above diagonal" if probes is None else "all"
    pairs = checked_pairs(Pairs.of_matrix(len(probing.values), count, cells), name)
    scores = trial_scores(_compared(probing.values, enrolled.values, metric, pairs, cells), pairs, cells)
    reading = f"embeddings of {size} features by {metric}" + (", each pair once" if probes is None else "")
    table = pair_table(name, reading, pairs, cells, scores, (samples, references), metric == "euclidean")
    return table if probes is None else _without_copies(table, probing.values, enrolled.values)


def _compared(
    probes: NDArray[Any], references: NDArray[Any], metric: str, pairs: Pairs, cells: Cells
) -> Iterator[NDArray[Any]]:
    """The matrix of scores, a block of rows at a time."""
    left, right = (
        np.where(np.isfinite(side).all(axis=1)[:, None], side, np.nan).astype(float)
        for side in (probes, references)
    )
    if metric == "cosine":
        precision = np.float64 if probes.dtype == np.float64 else precision_for(pairs)
        with np.errstate(invalid="ignore"):
            left, right = (
                (side / np.linalg.norm(side, axis=1, keepdims=True)).astype(precision)
                for side in (left, right)
            )
    else:  # far from the origin, |a|² + |b|² - 2ab would lose the digits that matter
        centre = np.nan_to_num(right[np.isfinite(right[:, 0]).argmax()])
        left, right = left - centre, right - centre
        squares = [np.square(side).sum(axis=1) for side in (left, right)]
    for start in range(0, len(left), _BLOCK_ROWS):
        rows, first = slice(start, start + _BLOCK_ROWS), start if cells == "above diagonal" else 0
        block = left[rows] @ right[first:].T
        if metric == "euclidean":
            block *= -2
            block += squares[0][rows, None]
            block += squares[1][first:]
            np.sqrt(np.maximum(block, 0, out=block), out=block)
        yield block


def _without_copies(table: ScoreTable, probes: NDArray[Any], references: NDArray[Any]) -> ScoreTable:
    """A probe with its reference's very embedding is that sample, unless they are codes of whole numbers."""
    if not (references % 1 > 0).any():
        return table
    rows = np.flatnonzero((table.kinds == MATED) & table.scored)
    both = np.ascontiguousarray(np.concatenate([probes, references]), dtype=np.float32)
    contents = np.unique(both.view(f"V{both[0].nbytes}").ravel(), return_inverse=True)[1]
    left, right = (table.columns[f"{side}_template_id"][rows].codes for side in ("probe", "bio_ref"))
    copies = rows[contents[: len(probes)][left] == contents[len(probes) :][right]]
    return table.without_copies(copies) if copies.size else table
