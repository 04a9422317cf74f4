"""Score tables out: as CSV files that Bob reads, or as Parquet."""

import itertools
import re
import shutil
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.tables import as_numpy, open_stream, spreadsheet_safe
from candy_bio.metrics.io.columnar import PARQUET, write_columnar
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.labels import Labels

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 2**13
_NEEDS_QUOTES = re.compile('[",\r\n]')


def write_scores(
    table: "ScoreTable | pd.DataFrame", path: str | PathLike[str], *, simulated: bool = False
) -> None:
    """Write a new file, whole or not at all. Scores keep all their digits, and higher is better.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
    path : path
        A CSV file in Bob's columns, compressed if it ends in `.gz` or `.bz2`; or a `.parquet` file.
    simulated : bool
        Whether to mark every row as simulated.
    """
    table, path = ScoreTable.of(table), Path(path)
    columns = table.stated_columns()
    if simulated:
        columns["simulated"] = Labels.repeat("True", len(table))
    with atomic_file(path) as scratch:
        if path.suffix.lower() in PARQUET:
            write_columnar(table, columns, scratch)
        else:
            texts = _joined_by_sample(list(columns.values()))
            if path.suffix.lower() not in (".gz", ".bz2"):
                _require_room(table, texts, path)
            with open_stream(scratch, "w") as stream:
                stream.write((",".join(map(_cell, [*columns, *table.numbers])) + "\n").encode())
                for rows in table.batches(_BLOCK_ROWS) if len(table) else ():
                    stream.write(_lines(table, texts, rows))


def _require_room(table: ScoreTable, texts: list[Labels], path: Path) -> None:
    if len(table) > _BLOCK_ROWS:
        size = len(_lines(table, texts, slice(0, _BLOCK_ROWS))) * len(table) / _BLOCK_ROWS
        if size > (free := shutil.disk_usage(path.parent).free):
            raise InputError(
                f"{path} would take {size / 1e9:.1f} GB for {len(table):,} trials, and its disk has "
                f"{free / 1e9:.1f} GB free; free some space, or write a .csv.gz or .parquet file"
            )


def _lines(table: ScoreTable, texts: list[Labels], rows: slice) -> pa.Buffer:
    cells = [labels.distinct.take(labels[rows].codes.astype(np.int32)) for labels in texts]
    for numbers in table.numbers.values():
        cells += [pa.array(numbers[rows].astype(float)).cast(pa.string()), ","]
    lines = pc.binary_join_element_wise(*cells[:-1], "\n", "")
    return lines.buffers()[2][: int(as_numpy(pc.binary_length(lines)).sum())]


def _joined_by_sample(columns: list[Labels]) -> list[Labels]:
    """Cells with their commas. Neighbouring columns of one sample become one, which is put together once."""
    joined = []
    for spread, neighbours in itertools.groupby(columns, lambda labels: labels.spread):
        own = [(labels.stored, [f"{_cell(name)}," for name in labels.names]) for labels in neighbours]
        if spread is not None:
            cells = zip(*([names[code] for code in codes.tolist()] for codes, names in own), strict=True)
            own = [(np.arange(own[0][0].size, dtype=np.int32), list(map("".join, cells)))]
        joined += [Labels(codes, pa.array(names, pa.string()), spread) for codes, names in own]
    return joined


def _cell(text: str) -> str:
    text = spreadsheet_safe(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
