"""Pooling the evaluated trials of several folds or repeats, each decided at its own threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.arrays import concatenate
from candy_bio.metrics.table.blocks import blocks, joined
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.pairs import Pairs, PairSide
from candy_bio.metrics.table.presentations import PART
from candy_bio.metrics.table.roles import ROLES
from candy_bio.metrics.table.score_table import ScoreTable

_SAMPLE_COLUMNS = (*ROLES["probe"], "bio_ref_template_id", "bio_ref_key")


def pooled_table(
    tables: Sequence[ScoreTable], cuts: Sequence[float], pad_cuts: Sequence[float] = (), repeats: int = 1
) -> ScoreTable:
    """Join the tables' rows, with each table's threshold subtracted from its scores, so that 0 serves all.

    Parameters
    ----------
    tables : list of ScoreTable
    cuts, pad_cuts : list of float
        Each table's threshold on its `scores`, and on its `pad_scores` if those are to be kept.
    repeats : int
        How often the tables evaluate the same people. Repeats add to the counts, but narrow no interval.
    """
    pairs = _pooled_pairs(tables)
    columns = {}
    for name in tables[0].columns:
        if not all(name in table.columns for table in tables):
            continue
        parts = [table.columns[name] for table in tables]
        if repeats > 1 and name in _SAMPLE_COLUMNS:  # in each repeat, a sample is a new attempt
            parts = [_prefixed(labels, f"{number}/") for number, labels in enumerate(parts)]
        columns[name] = _end_to_end(parts, pairs)
    columns[PART] = _table_numbers(tables, pairs)

    pad_scores = None
    if pad_cuts:
        pad_scores = _measured_from([np.asarray(table.pad_scores) for table in tables], pad_cuts)
    return ScoreTable(
        task=tables[0].task,
        scores=_measured_from([table.scores for table in tables], cuts),
        kinds=concatenate(table.kinds for table in tables),
        columns=columns,
        name=f"the pooled scores of {tables[0].name} and the rest",
        pad_scores=pad_scores,
        pairs=pairs,
        repeats=repeats,
    )


def _pooled_pairs(tables: Sequence[ScoreTable]) -> Pairs | None:
    """The pairs of all the tables, if each has pairs with the same number of parts."""
    all_pairs = [table.pairs for table in tables if table.pairs is not None]
    if len(all_pairs) < len(tables) or len({pairs.parts for pairs in all_pairs}) > 1:
        return None
    return Pairs.concatenate(all_pairs)


def _prefixed(labels: Labels, prefix: str) -> Labels:
    return labels.renamed(lambda name: prefix + name)


def _table_numbers(tables: Sequence[ScoreTable], pairs: Pairs | None) -> Labels:
    """The column that says which table each pooled row came from. With `pairs`, it is held for each probe."""
    if pairs is None:
        sizes, side = [len(table) for table in tables], None
    else:
        sizes = [table.pairs.shape[0] * pairs.parts for table in tables if table.pairs is not None]
        side = PairSide(pairs, "probe")
    codes = np.repeat(np.arange(len(tables), dtype=np.int16), sizes)
    return Labels(codes, [str(number) for number in range(len(tables))], side)


def _end_to_end(parts: Sequence[Labels], pairs: Pairs | None) -> Labels:
    """One column from the tables' columns. If all of them describe one side's samples, so does the result."""
    sides = {part.spread and part.spread.side for part in parts}
    side = sides.pop() if len(sides) == 1 else None
    if pairs is None or not side:
        return Labels.concatenate(parts)
    samples = Labels.concatenate([replace(part, spread=None) for part in parts])
    return Labels(samples.stored.copy(), samples.distinct, PairSide(pairs, side))


def _measured_from(scores: Sequence[NDArray[np.floating]], cuts: Sequence[float]) -> NDArray[np.float64]:
    """The arrays of scores end to end, each less its own threshold."""
    with np.errstate(invalid="ignore", over="ignore"):  # a score and a threshold may both be infinite
        return joined(
            np.where(values[rows] == cut, 0.0, values[rows] - cut)
            for values, cut in zip(scores, np.asarray(cuts, np.float64), strict=True)
            for rows in blocks(values.size)
        )
