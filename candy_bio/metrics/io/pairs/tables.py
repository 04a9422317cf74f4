"""What matrices and embeddings share: their samples, their limits, and a table that lists no pair."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK
from candy_bio.metrics.io.pairs.grids import Grid
from candy_bio.metrics.io.pairs.sample_labels import (
    Samples,
    finger_parts,
    in_order_of,
    read_samples,
    with_fingers,
    with_subjects,
)
from candy_bio.metrics.labels import Labels, code_type, same_names
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.arrays import concatenate
from candy_bio.metrics.table.pairs import MAX_TRIALS, Cells, Pairs
from candy_bio.metrics.table.validation import ATTACK_MARKS

DOUBLE_PAIRS = 20_000_000
"""More scores than this are kept in single precision."""


def labelled_samples(labels: Any, grid: Grid, count: int, names: Labels | None) -> Samples:
    """From `labels`, or else from the grid's own file."""
    if labels is not None:
        samples, where = read_samples(labels)
        samples = in_order_of(samples, names, where)
    elif not grid.samples:
        raise InputError(f"{grid.name} does not say whose its samples are; give their subjects with --labels")
    else:
        samples, where = grid.samples, grid.name
        if list(samples) == ["name"] and len(samples["name"].distinct) < count:
            samples = {"subject_id": samples["name"]}
    samples = with_subjects(samples, where)
    if (found := samples["subject_id"].codes.size) != count:
        hint = "; it has a column for each, so transpose it" if found == grid.values.shape[1] else ""
        hint = hint or ('; if its first line is a header, make that "subject"' if found == count + 1 else "")
        raise InputError(f"{where} has {found:,} labels but {grid.name} has {count:,} samples{hint}")
    return samples


def checked_pairs(pairs: Pairs, name: str) -> Pairs:
    if not 0 < len(pairs) <= MAX_TRIALS:
        raise InputError(
            f"{name} gives {len(pairs):,} pairs, and the limits are 1 and {MAX_TRIALS:,}; "
            "for fewer, split the samples into references and probes"
        )
    return pairs


def precision_for(pairs: Pairs) -> Any:
    return np.float64 if len(pairs) <= DOUBLE_PAIRS else np.float32


def trial_scores(rows: Iterable[NDArray[Any]], pairs: Pairs, cells: Cells) -> NDArray[Any]:
    """From blocks of a matrix's rows, which may lack columns at their left that hold no trial."""

    def pieces() -> Iterator[NDArray[Any]]:
        first = 0
        for block in rows:
            own = enumerate(block, first)
            if cells == "above diagonal":
                kept = [row[len(row) - pairs.shape[1] + probe + 1 :] for probe, row in own]
            else:
                kept = [np.delete(row, probe) if cells == "off diagonal" else row for probe, row in own]
            yield np.concatenate(kept, dtype=precision_for(pairs))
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
    if any(sides[1][column].where(mark).any() for column, mark in ATTACK_MARKS.items() if column in sides[1]):
        raise InputError(f"{name}: attacks cannot be references; give them as probes, with --probe-labels")
    if parts := finger_parts(*sides):
        sides = with_fingers(sides[0], parts), with_fingers(sides[1], parts)
        reading += f", with a subject for each {' and '.join(parts)}"
    columns = {}
    for side, samples, spread in zip(("probe", "bio_ref"), sides, pairs.sides, strict=True):
        places = np.arange(count := samples["subject_id"].codes.size, dtype=code_type(count))
        word = "sample" if cells != "all" else "probe" if side == "probe" else "reference"
        numbered = Labels(places, [f"{word} {place + 1}" for place in range(count)])
        for column, labels in (samples | {"template_id": numbered}).items():
            if column not in ATTACK_MARKS or side == "probe":
                called = {"name": f"{side}_key", "is_attack": column}.get(column, f"{side}_{column}")
                columns[called] = Labels(labels.codes, labels.distinct, spread)
    if cells == "above diagonal":
        columns["symmetric"] = Labels.repeat("True", len(pairs))
    numbers = {"score": np.negative(scores, out=scores) if distance else scores}
    table = ScoreTable.from_columns(columns, numbers, name, pairs=pairs)
    if (attacks := table.kinds == ATTACK).any():  # an attack is on the subject that it copies, not on all
        table = table[
            ~attacks | same_names(table.columns["probe_subject_id"], table.columns["bio_ref_subject_id"])
        ]
    return replace(table, reading=reading, distance=distance)
