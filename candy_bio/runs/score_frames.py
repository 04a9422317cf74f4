"""A run's score tables as pandas tables, with numbers as numbers.

A score table holds all its metadata as text, whether it was just made or was read from a file. A column's
type is therefore decided from its text alone, and only where the number says all that the text did.
"""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from candy_bio.metrics.judging.discarding import VEIN_QUALITY
from candy_bio.metrics.table import ScoreTable

if TYPE_CHECKING:
    import pandas as pd

_SIDE = re.compile("^(probe|bio_ref)_")
_ALWAYS_TEXT = re.compile(r"(.*_)?id|key|person|test_label|attack_type|level|failure|simulated|is_bonafide")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,20})?(e[+-][0-9]{1,2})?")
"""Neither takes a leading zero, as in 001, or more whole digits than a float holds."""


def score_frame(table: ScoreTable, all_groups: Collection[ScoreTable]) -> "pd.DataFrame":
    """The table as a data frame. A field has one type in all the groups, for probes and references alike."""
    import pandas as pd

    frame = table.to_frame()
    for column, labels in table.columns.items():
        field = _SIDE.sub("", column)
        if _ALWAYS_TEXT.fullmatch(field):
            continue
        dtype = "float64" if field == VEIN_QUALITY else _number_type(_values(field, all_groups))
        if dtype is not None:
            numbers: list[Any] = [float(text) if _DECIMAL.fullmatch(text) else None for text in labels.names]
            frame[column] = pd.Series(numbers, dtype="float64").take(labels.codes).astype(dtype).array
    return frame


def _values(field: str, tables: Iterable[ScoreTable]) -> set[str]:
    """Every text that a row has for the field."""
    values: set[str] = set()
    for table in tables:
        for column, labels in table.columns.items():
            if _SIDE.sub("", column) == field:
                values.update(labels.used())
    return values


def _number_type(values: set[str]) -> str | None:
    """The pandas type that holds these texts as numbers, or None if they are to stay text."""
    filled = values - {""}
    if not filled or not all(map(_DECIMAL.fullmatch, filled)):
        return None
    if len(set(map(float, filled))) < len(filled):  # such as the versions 1.1 and 1.10
        return None
    if all(map(_INTEGER.fullmatch, filled)):
        return "Int64" if "" in values else "int64"
    return "float64"
