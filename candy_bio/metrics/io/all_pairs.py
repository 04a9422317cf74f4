"""What the readers of matrices and of embeddings share: labelling the samples, and making the score table.

Both compare every probe with every reference. Their table therefore describes each sample once, and holds the
trials as `Pairs` in place of a list.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK
from candy_bio.metrics.io.grids import Grid
from candy_bio.metrics.io.numbers import number_in
from candy_bio.metrics.io.sample_labels import (
    SampleLabels,
    Samples,
    finger_parts,
    in_order_of,
    with_fingers,
    with_subjects,
)
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.arrays import concatenate
from candy_bio.metrics.table.labels import Labels, code_type, same_names
from candy_bio.metrics.table.pairs import MAX_TRIALS, Cells, Pairs, PairSide
from candy_bio.metrics.table.samples import require_mates_of_one_person
from candy_bio.metrics.table.self_comparisons import SELF_COMPARISON
from candy_bio.metrics.table.validation import ATTACK_MARKS, SIDES

DOUBLE_PAIRS = 20_000_000
"""More scores than this are kept in single precision, if that tells them apart."""
SAMPLED_ROWS = 128
NO_SUBJECT = "labelled -1, which is no subject"
"""The reason that an account gives."""


def labelled_samples(
    labels: SampleLabels | None, grid: Grid, count: int, names: Labels | None
) -> SampleLabels:
    """The labels of `count` rows or columns that have these `names`: those given, or else the grid's own."""
    labels = SampleLabels(grid.name, grid.samples) if labels is None else in_order_of(labels, names)
    samples = with_subjects(labels)
    if labels.size != count:
        hint = ""
        if labels.size == grid.values.shape[1]:
            hint = "; it has a column for each, so transpose it"
        elif labels.size == count + 1 and np.isnan(grid.values[[0, -1], [-1, 0]]).any():
            hint = "; if a row and a column of a matrix are wholly empty, fill its diagonal with 0"
        elif labels.size == count + 1:
            hint = '; if its first line is a header, make that "subject"'
        raise InputError(
            f"{labels.name} has {labels.size:,} labels but {grid.name} has {count:,} samples{hint}"
        )
    return labels._replace(samples=samples)


def have_subjects(samples: Samples) -> NDArray[np.bool_]:
    """Which samples have a subject. Datasets and clustering give the label -1 to junk and unknown people."""
    return samples["subject_id"].where(lambda name: number_in(name) != -1)


def checked_pairs(pairs: Pairs, name: str) -> Pairs:
    """Return the pairs, unless there are none or too many."""
    if not 0 < len(pairs) <= MAX_TRIALS:
        raise InputError(
            f"{name} gives {len(pairs):,} pairs, and the limits are 1 and {MAX_TRIALS:,}; "
            "for fewer, split the samples into references and probes"
        )
    return pairs


def sampled_rows(count: int) -> NDArray[np.intp]:
    """Rows from all over a matrix, for `resolves_in_single_precision`."""
    return np.unique(np.linspace(0, count - 1, SAMPLED_ROWS).astype(np.intp))


def resolves_in_single_precision(rows: NDArray[Any], size: float | None = None) -> bool:
    """Whether single precision tells apart the scores in some rows of a matrix, or nearly all of them.

    Scores are taken at ranks 1, 2, 4, ... from both ends of each row, since thresholds lie near an end.
    Rounding errors are relative to `size`, or by default to each score.
    """
    width = rows.shape[1]
    ranks = np.minimum(2 ** np.arange(width.bit_length()), width - 1)
    ordered = np.sort(rows.astype(float, copy=False), axis=1)
    scores = np.unique(ordered[:, np.r_[ranks, width - 1 - ranks]])
    scores = scores[np.isfinite(scores)]
    rounding = np.finfo(np.float32).eps * (np.abs(scores[1:]) if size is None else size)
    merged = np.count_nonzero(np.diff(scores) < rounding)
    return merged <= 0.02 * scores.size


def trial_scores(
    rows: Iterable[NDArray[Any]], pairs: Pairs, cells: Cells, precision: Any, distance: bool
) -> NDArray[Any]:
    """The trials' scores, from blocks of rows. A block may lack columns at its left that hold no trial.

    Distances are negated, so that a higher score is always the better one.
    """

    def trials(probe: int, row: NDArray[Any]) -> NDArray[Any]:
        if cells == "above diagonal":
            later_samples = pairs.shape[1] - probe - 1
            return row[len(row) - later_samples :]
        return np.delete(row, probe) if cells == "off diagonal" else row

    def pieces() -> Iterator[NDArray[Any]]:
        first = 0
        for block in rows:
            scores = np.concatenate([trials(*one) for one in enumerate(block, first)], dtype=precision)
            yield np.negative(scores, out=scores) if distance else scores
            first += len(block)

    return concatenate(pieces())


def pair_table(
    name: str,
    reading: str,
    pairs: Pairs,
    cells: Cells,
    scores: NDArray[Any],
    sides: tuple[Samples, Samples],
    distance: bool,
) -> ScoreTable:
    """The score table of `pairs`, from their `trial_scores`. `sides` has the probes and the references."""
    probes, references = sides
    for column, marks_attack in ATTACK_MARKS.items():
        if column in references and references[column].where(marks_attack).any():
            raise InputError(
                f"{name}: attacks cannot be references; give them as probes, with --probe-labels"
            )
    if parts := finger_parts(probes, references):
        probes, references = with_fingers(probes, parts), with_fingers(references, parts)
        reading += f", with a subject for each {' and '.join(parts)}"

    probe_side, reference_side = pairs.sides
    one_set = cells != "all"
    columns = _side_columns(probes, probe_side, one_set) | _side_columns(references, reference_side, one_set)
    if cells == "above diagonal":
        columns["symmetric"] = Labels.repeat("True", len(pairs))
    table = ScoreTable.from_columns(columns, {"score": scores}, name, pairs=pairs)
    require_mates_of_one_person(table)
    attacks = table.kinds == ATTACK
    if attacks.any():  # an attack is compared only with the subject that it copies
        on_target = same_names(table.columns["probe_subject_id"], table.columns["bio_ref_subject_id"])
        table = table[~attacks | on_target]
    return replace(table, reading=reading, distance=distance)


def _side_columns(samples: Samples, side: PairSide, one_set: bool) -> dict[str, Labels]:
    """The score table's columns that describe the probes or the references.

    The samples are numbered. If both sides are `one_set`, a sample has the same id on both.
    """
    prefix = SIDES[side.side]
    count = samples["subject_id"].size
    word = "sample" if one_set else side.side
    ids = Labels(np.arange(count, dtype=code_type(count)), [f"{word} {row + 1}" for row in range(count)])

    special_names = {"name": f"{prefix}_key", "is_attack": "is_attack"}
    columns = {}
    for column, labels in (samples | {"template_id": ids}).items():
        if side.side == "probe" or column not in ATTACK_MARKS:
            name = special_names.get(column, f"{prefix}_{column}")
            columns[name] = Labels(labels.codes, labels.distinct, side)
    return columns


def unused_pairs(table: ScoreTable, pairs: Pairs) -> Mapping[str, int]:
    """How many of the `pairs` a `pair_table` left out, for each reason."""
    return {
        SELF_COMPARISON: table.self_comparisons,
        "an attack against another subject": len(pairs) - len(table) - table.self_comparisons,
    }
