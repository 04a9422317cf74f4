"""The judged trials of several folds or repeats as one table, each decided at its own threshold."""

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


def pooled_table(
    tables: Sequence[ScoreTable], cuts: Sequence[float], pad_cuts: Sequence[float] = (), repeats: int = 1
) -> ScoreTable:
    """All the rows, with each table's scores measured from its threshold, so that 0 is the threshold of all.

    Parameters
    ----------
    tables : list of ScoreTable
    cuts, pad_cuts : list of float
        Each table's threshold on its `scores`, and on its `pad_scores` if those are to be kept.
    repeats : int
        How often the tables judge the same people. Repeats add to the counts, but narrow no interval.
    """
    laid_out = [table.pairs for table in tables if table.pairs is not None]
    alike = len(laid_out) == len(tables) and len({one.parts for one in laid_out}) == 1
    pairs, columns = Pairs.concatenate(laid_out) if alike else None, {}
    for name in tables[0].columns:
        if all(name in table.columns for table in tables):
            parts = [table.columns[name] for table in tables]
            if repeats > 1 and name in (*ROLES["probe"], *ROLES["reference"][:2]):  # each is a new attempt
                parts = [labels.renamed(f"{place}/".__add__) for place, labels in enumerate(parts)]
            columns[name] = _end_to_end(parts, pairs)
    sizes = [one.shape[0] * one.parts for one in laid_out] if alike else list(map(len, tables))
    places = np.repeat(np.arange(len(tables), dtype=np.int16), sizes)
    spread = None if pairs is None else PairSide(pairs, "probe")
    columns[PART] = Labels(places, list(map(str, range(len(tables)))), spread)
    return ScoreTable(
        tables[0].task,
        _measured_from([table.scores for table in tables], cuts),
        concatenate(table.kinds for table in tables),
        columns,
        f"the pooled scores of {tables[0].name} and the rest",
        _measured_from([np.asarray(table.pad_scores) for table in tables], pad_cuts) if pad_cuts else None,
        pairs=pairs,
        repeats=repeats,
    )


def _end_to_end(parts: Sequence[Labels], pairs: Pairs | None) -> Labels:
    sides = {part.spread and part.spread.side for part in parts}
    if pairs is None or len(sides) > 1 or not (side := sides.pop()):
        return Labels.concatenate(parts)
    samples = Labels.concatenate([replace(part, spread=None) for part in parts])
    return Labels(samples.stored.copy(), samples.distinct, PairSide(pairs, side))


def _measured_from(scores: Sequence[NDArray[np.floating]], cuts: Sequence[float]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore", over="ignore"):  # a score and a threshold may both be infinite
        return joined(
            np.where(values[rows] == cut, 0.0, values[rows] - cut)
            for values, cut in zip(scores, np.asarray(cuts, np.float64), strict=True)
            for rows in blocks(values.size)
        )
