"""Finding a file's header, and reading the table below it."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from os import PathLike
from pathlib import Path

import pyarrow as pa

from candy_bio.core.errors import InputError
from candy_bio.core.tables.arrow import integers
from candy_bio.core.tables.cells import column_name, excerpt, split_cells
from candy_bio.core.tables.opening import MAX_WHOLE_BYTES, TextFile
from candy_bio.core.tables.rows import RowReader, read_head

DELIMITERS = (",", ";", "\t", "|", " ")
"""A space stands for any run of spaces and tabs."""


def _find_header(file: TextFile, head: list[str], accept: Callable[[list[str]], object]) -> RowReader | None:
    """A reader of the rows under the first line whose column names are accepted."""
    for (index, line), delimiter in product(enumerate(head), DELIMITERS):
        cells = split_cells(line.lstrip("# "), delimiter)
        names = [column_name(cell) for cell in cells]
        if not accept(names):
            continue
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(
                f'{file.path}, line {index + 1}: two columns are called "{twice[0]}"; rename one'
            )
        row = next((split_cells(row, delimiter) for row in head[index + 1 :] if row.strip()), [])
        if len(row) > len(names) and not any(row[len(names) :]):  # every row ends in a delimiter
            names += [""] * (len(row) - len(names))
        return RowReader(file, delimiter, names, index + 1, cells)
    return None


def _missing_columns(path: Path, head: list[str], required: Sequence[str]) -> InputError:
    """The error for a file without the `required` columns, which quotes the line most like a header."""
    candidates = [
        (index, [column_name(cell) for cell in split_cells(line[:10_000], delimiter)])
        for (index, line), delimiter in product(enumerate(head), DELIMITERS)
        if line.strip()
    ]
    index, names = max(candidates, key=lambda found: len(set(required) & set(found[1])))
    missing = ", ".join(name for name in required if name not in names)
    return InputError(
        f"{path}, line {index + 1}: no column {missing} in {excerpt(head[index])}; "
        f"the header must name {', '.join(required)}"
    )


def read_table(
    path: str | PathLike[str], required: Sequence[str], *, line_column: str | None = None
) -> pa.Table:
    """Every named column of a file as text ("" for an empty cell), under names made by `column_name`.

    `required` columns must exist; "filename|key" asks for either. `line_column` adds each row's line number.
    """
    path = Path(path)
    file = TextFile.at(path)
    head = read_head(file)
    alternatives = [column.split("|") for column in required]

    def has_required_columns(names: list[str]) -> bool:
        return all(set(choices) & set(names) for choices in alternatives)

    reader = _find_header(file, head, has_required_columns)
    if reader is None:
        raise _missing_columns(path, head, [choices[0] for choices in alternatives])
    batches = []
    for block in reader.blocks(limit=MAX_WHOLE_BYTES):
        line_numbers = {line_column: integers(block.lines)} if line_column else {}
        batches.append(pa.record_batch(block.columns | line_numbers))
    if not batches:
        raise InputError(f"{path}, line {reader.skipped}: there is a header but no row below it")
    return pa.Table.from_batches(batches)
