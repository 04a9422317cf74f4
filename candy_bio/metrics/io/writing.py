"""Score tables out, as CSV files that Bob reads."""

import csv
import io
import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv

from candy_bio.core.files import atomic_file
from candy_bio.core.tables import open_stream, spreadsheet_safe
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table import ScoreTable

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 2**16


def write_scores(
    table: "ScoreTable | pd.DataFrame", path: str | PathLike[str], *, simulated: bool = False
) -> None:
    """Write a new file, whole or not at all. Scores keep all their digits, and higher is better.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
    path : path
        A CSV file in Bob's columns; compressed if it ends in `.gz` or `.bz2`.
    simulated : bool
        Whether to mark every row as simulated.
    """
    table = ScoreTable.of(table)
    columns = table.stated_columns()
    if simulated:
        columns["simulated"] = Labels.repeat("True", len(table))
    names = [[spreadsheet_safe(name) for name in labels.names] for labels in columns.values()]
    plain = not any(re.search('[",\r\n]', "".join(values)) for values in names)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none" if plain else "needed")
    dictionaries = [pa.array(values, pa.string()) for values in names]
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(map(spreadsheet_safe, [*columns, *table.numbers]))
    with atomic_file(Path(path)) as scratch, open_stream(scratch, "w") as stream:
        codes = [labels.codes for labels in columns.values()]
        stream.write(header.getvalue().encode())
        for start in range(0, len(table), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            cells = [
                values.take(places[rows].copy()) for values, places in zip(dictionaries, codes, strict=True)
            ]
            cells += [pa.array(numbers[rows].astype(float)) for numbers in table.numbers.values()]
            pyarrow.csv.write_csv(pa.record_batch(cells, names=[*columns, *table.numbers]), stream, options)
