"""Writing score tables as CSV files that Bob reads, or as Parquet."""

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
        The scores to write.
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
            return
        texts = _joined_by_sample(list(columns.values()))
        if path.suffix.lower() not in (".gz", ".bz2"):
            _require_room(table, texts, path)
        header = ",".join(map(_cell, [*columns, *table.numbers]))
        with open_stream(scratch, "w") as stream:
            stream.write(f"{header}\n".encode())
            for rows in table.batches(_BLOCK_ROWS) if len(table) else ():
                stream.write(_lines(table, texts, rows))


def _require_room(table: ScoreTable, texts: list[Labels], path: Path) -> None:
    """Refuse a CSV file that would not fit on its disk, by an estimate from its first rows."""
    if len(table) <= _BLOCK_ROWS:
        return
    bytes_in_a_row = len(_lines(table, texts, slice(0, _BLOCK_ROWS))) / _BLOCK_ROWS
    size = bytes_in_a_row * len(table)
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise InputError(
            f"{path} would take {size / 1e9:.1f} GB for {len(table):,} trials, and its disk has "
            f"{free / 1e9:.1f} GB free; free some space, or write a .csv.gz or .parquet file"
        )


def _lines(table: ScoreTable, texts: list[Labels], rows: slice) -> pa.Buffer:
    """The CSV lines of some rows, as bytes. `texts` are the text columns from `_joined_by_sample`."""
    cells = [labels.distinct.take(labels[rows].codes.astype(np.int32)) for labels in texts]
    for numbers in table.numbers.values():
        cells += [pa.array(numbers[rows].astype(float)).cast(pa.string()), ","]
    lines = pc.binary_join_element_wise(*cells[:-1], "\n", "")
    # Arrow keeps the text of all the lines end to end in its third buffer.
    size = int(as_numpy(pc.binary_length(lines)).sum())
    return lines.buffers()[2][:size]


def _joined_by_sample(columns: list[Labels]) -> list[Labels]:
    """The columns as CSV text, with a comma after each cell.

    Neighbouring columns that describe the same sample become one, so that its text is put together only once.
    """
    joined = []
    for side, neighbours in itertools.groupby(columns, lambda labels: labels.spread):
        quoted = [(labels.stored, [f"{_cell(name)}," for name in labels.names]) for labels in neighbours]
        if side is None:
            joined += [Labels(codes, pa.array(texts, pa.string())) for codes, texts in quoted]
            continue
        by_column = [[texts[code] for code in codes.tolist()] for codes, texts in quoted]
        by_sample = ["".join(cells) for cells in zip(*by_column, strict=True)]
        joined.append(
            Labels(np.arange(len(by_sample), dtype=np.int32), pa.array(by_sample, pa.string()), side)
        )
    return joined


def _cell(text: str) -> str:
    """Text as a CSV cell, which is quoted if it must be, and which no spreadsheet runs as a formula."""
    text = spreadsheet_safe(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
