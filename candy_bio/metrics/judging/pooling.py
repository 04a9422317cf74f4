"""The judged trials of several folds or repeats as one table, each decided at its own threshold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.roles import ROLES

PART = "probe_pooled_part"
"""The column that says which of the tables a row came from."""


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
    columns = {}
    for name in tables[0].columns:
        if all(name in table.columns for table in tables):
            parts = [table.columns[name] for table in tables]
            if repeats > 1 and name in (*ROLES["probe"], *ROLES["reference"][:2]):  # each is a new attempt
                parts = [labels.renamed(f"{place}/".__add__) for place, labels in enumerate(parts)]
            columns[name] = Labels.concatenate(parts)
    parts_of_rows = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    columns[PART] = Labels(parts_of_rows, list(map(str, range(len(tables)))))
    return ScoreTable(
        tables[0].task,
        _measured_from([table.scores for table in tables], cuts),
        np.concatenate([table.kinds for table in tables]),
        columns,
        f"the pooled scores of {tables[0].name} and the rest",
        _measured_from([np.asarray(table.pad_scores) for table in tables], pad_cuts) if pad_cuts else None,
        repeats=repeats,
    )


def _measured_from(scores: Sequence[NDArray[np.floating]], cuts: Sequence[float]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore", over="ignore"):  # a score and a threshold may both be infinite
        pairs = zip(scores, np.asarray(cuts, np.float64), strict=True)
        return np.concatenate([np.where(values == cut, 0.0, values - cut) for values, cut in pairs])
