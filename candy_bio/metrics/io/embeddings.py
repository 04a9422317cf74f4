"""Embeddings compared in all pairs, as a score table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED
from candy_bio.metrics.io import all_pairs
from candy_bio.metrics.io.grids import read_grid
from candy_bio.metrics.io.sample_labels import Samples, read_labels, rows_of
from candy_bio.metrics.io.tables import leaving_out
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.pairs import Cells, Pairs

_BLOCK_ROWS = 256


class _Embeddings(NamedTuple):
    """One set of embeddings, with a row of `values` and of `samples` for each sample."""

    name: str
    values: NDArray[Any]
    samples: Samples
    accounts: tuple[Account, ...]
    feature_names: Sequence[str]


def score_embeddings(
    embeddings: Any,
    labels: Any = None,
    probes: Any = None,
    probe_labels: Any = None,
    *,
    metric: Literal["cosine", "euclidean"] = "cosine",
    features: str | None = None,
) -> ScoreTable:
    """Compare embeddings: each pair once, or every probe with every reference.

    Parameters
    ----------
    embeddings : (N, D) array, pandas table or path
        A row for each sample. A row with NaN, or for the cosine all zeros, is a sample that failed.
    labels : (N,) array, pandas table or path, optional
        Each sample's subject, or a table with `subject`, `person` and metadata. It may be left out where
        `embeddings` is a table or a file that holds them. A sample labelled -1 is left out.
    probes : (P, D) array, pandas table or path, optional
        A second set. `embeddings` are then the references.
    probe_labels : (P,) array, pandas table or path, optional
        As `labels`, for the probes. A `species` column marks attacks.
    metric : {"cosine", "euclidean"}
        Euclidean scores are distances, and so are their thresholds.
    features : str, optional
        The numbers of the columns that are features, counting from 1, such as "2-9,12". By default they are
        all columns of numbers but labels and metadata.

    Examples
    --------
    >>> score_embeddings([[1, 0], [3, 4], [0, 1]], ["a", "a", "b"]).scores.round(6).tolist()
    [0.6, 0.0, 0.8]
    """
    if metric not in ("cosine", "euclidean"):
        raise InputError(f'"{metric}" is not a metric; choose cosine or euclidean')
    if probes is None and probe_labels is not None:
        raise InputError("--probe-labels labels a second set of embeddings; give it with --probe-embeddings")
    references = _read(embeddings, labels, features, "--labels")
    if probes is None:
        probing, name, accounts = references, references.name, references.accounts
    else:
        probing = _read(probes, probe_labels, features, "--probe-labels")
        name, accounts = f"{probing.name} against {references.name}", references.accounts + probing.accounts
    _require_same_features(references, probing)

    cells: Cells = "above diagonal" if probes is None else "all"
    pairs = all_pairs.checked_pairs(Pairs.of_matrix(len(probing.values), len(references.values), cells), name)
    scores = _scores(probing.values, references.values, metric, pairs, cells)
    reading = f"embeddings of {references.values.shape[1]} features by {metric}"
    if probes is None:
        reading += ", each pair once"
    sides = probing.samples, references.samples
    table = all_pairs.pair_table(name, reading, pairs, cells, scores, sides, metric == "euclidean")
    if probes is not None:
        table = _without_copies(table, probing.values, references.values)
    unused = all_pairs.unused_pairs(table, pairs)
    pairs_account = Account("pairs", len(pairs), {"used": len(table)}, unused, source=name)
    return replace(table, accounts=(*accounts, pairs_account))


def _read(source: Any, labels: Any, features: str | None, option: str) -> _Embeddings:
    """One set of embeddings with its labels, without the samples that have no subject."""
    given = None if labels is None else read_labels(labels)
    grid = read_grid(source, "embeddings", given, features)
    if given is None and not grid.samples.keys() & {"subject_id", "person"}:
        raise InputError(f"{grid.name} does not say whose its samples are; give their subjects with {option}")
    count = len(grid.values)
    found = all_pairs.labelled_samples(given, grid, count, grid.samples.get("name"))
    kept = all_pairs.have_subjects(found.samples)
    accounts = leaving_out(grid.accounts, count, int(kept.sum()), all_pairs.NO_SUBJECT)
    values = grid.values if kept.all() else grid.values[kept]
    return _Embeddings(
        grid.name, values, rows_of(found.samples, kept), accounts + found.accounts, grid.feature_names
    )


def _require_same_features(references: _Embeddings, probes: _Embeddings) -> None:
    """Refuse two sets that differ in the number or the order of their features."""
    size, probe_size = references.values.shape[1], probes.values.shape[1]
    if size != probe_size:
        raise InputError(
            f"{references.name} has {size} features and {probes.name} has {probe_size}; they must be alike"
        )
    names, probe_names = references.feature_names, probes.feature_names
    if names != probe_names and set(names) == set(probe_names):
        raise InputError(
            f"{probes.name} has the features of {references.name} in another order; sort them alike"
        )


def _scores(
    probes: NDArray[Any], references: NDArray[Any], metric: str, pairs: Pairs, cells: Cells
) -> NDArray[Any]:
    """The score of each pair. A great many are in single precision, unless that would make ties of them."""
    left, right = _prepared(probes, references, metric)
    precision: Any = np.float64
    if len(pairs) > all_pairs.DOUBLE_PAIRS:
        sample = _compare(left[all_pairs.sampled_rows(len(left))], right, metric)
        if all_pairs.resolves_in_single_precision(sample, 1 if metric == "cosine" else None):
            precision = np.float32
    if metric == "cosine" and probes.dtype != np.float64:  # a product in single precision is twice as fast
        left, right = left.astype(precision, copy=False), right.astype(precision, copy=False)
    right_squares = np.square(right).sum(axis=1)

    def blocks() -> Iterator[NDArray[Any]]:
        for start in range(0, len(left), _BLOCK_ROWS):
            first = start if cells == "above diagonal" else 0
            yield _compare(left[start : start + _BLOCK_ROWS], right[first:], metric, right_squares[first:])

    return all_pairs.trial_scores(blocks(), pairs, cells, precision, metric == "euclidean")


def _prepared(
    probes: NDArray[Any], references: NDArray[Any], metric: str
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both sets in double precision, and for the cosine of unit length. A sample that failed is all NaN."""
    # Far from the origin, |a|² + |b|² - 2ab would lose the digits that matter.
    centre = np.nan_to_num(references[np.isfinite(references).all(axis=1).argmax()])

    def prepared(side: NDArray[Any]) -> NDArray[Any]:
        side = side.astype(float)
        side[~np.isfinite(side).all(axis=1)] = np.nan
        if metric == "euclidean":
            side -= centre
        else:
            with np.errstate(invalid="ignore"):
                side /= np.linalg.norm(side, axis=1, keepdims=True)
        return side

    right = prepared(references)
    return right if probes is references else prepared(probes), right


def _compare(
    left: NDArray[Any], right: NDArray[Any], metric: str, right_squares: NDArray[Any] | None = None
) -> NDArray[Any]:
    """The matrix of scores between rows that are `_prepared`."""
    scores = left @ right.T
    if metric == "euclidean":
        scores *= -2
        scores += np.square(left).sum(axis=1, keepdims=True)
        scores += np.square(right).sum(axis=1) if right_squares is None else right_squares
        np.sqrt(np.maximum(scores, 0, out=scores), out=scores)
    return scores


def _without_copies(table: ScoreTable, probes: NDArray[Any], references: NDArray[Any]) -> ScoreTable:
    """The table without the mated trials whose two embeddings are equal, since those are of one sample.

    Codes of whole numbers can be equal for two samples, so their trials are all kept.
    """
    if not (references % 1 > 0).any():
        return table
    both = np.ascontiguousarray(np.concatenate([probes, references]), dtype=np.float32)
    as_bytes = both.view(f"V{both[0].nbytes}").ravel()
    contents = np.unique(as_bytes, return_inverse=True)[1]  # equal embeddings get the same number

    rows = np.flatnonzero((table.kinds == MATED) & table.scored)
    left = table.columns["probe_template_id"][rows].codes
    right = table.columns["bio_ref_template_id"][rows].codes
    copies = rows[contents[: len(probes)][left] == contents[len(probes) :][right]]
    return table.without_copies(copies) if copies.size else table
