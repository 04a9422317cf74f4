"""Many scores as one Parquet file, in which each sample is described once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.tables import as_numpy
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.arrays import concatenate
from candy_bio.metrics.table.labels import Labels, code_type
from candy_bio.metrics.table.pairs import MAX_TRIALS, Pairs, PairSide, Places
from candy_bio.metrics.table.self_comparisons import SELF_COMPARISON

PARQUET = (".parquet", ".pq")
FORMAT_VERSION = 1
KEY = b"candy-bio scores"
_SIDES = ("probe", "reference")
_GROUP_TRIALS = 2**18


def write_columnar(table: ScoreTable, columns: dict[str, Labels], path: Path) -> None:
    """Write a table with these text `columns` as Parquet. A table without `pairs` is written row by row."""
    import pyarrow.parquet as pq

    pairs = table.pairs
    if pairs is None:
        pq.write_table(pa.Table.from_pandas(replace(table, columns=columns).to_frame()), path)
        return

    # The header describes every column. Only those that have a code for each row are stored as columns too.
    of_rows: dict[str, Labels] = {}
    for side, count in zip(pairs.sides, pairs.shape, strict=True):
        of_rows[side.side] = Labels(np.arange(count * pairs.parts, dtype=np.int32), [], side)
    described: dict[str, Any] = {}
    for name, labels in columns.items():
        described[name] = {"of": "all" if labels.is_repeated else "row", "names": labels.names}
        if labels.spread is not None:
            described[name] |= {"of": labels.spread.side, "codes": labels.stored.tolist()}
        elif not labels.is_repeated:
            of_rows[name] = labels
    header = {
        "format_version": FORMAT_VERSION,
        "shape": pairs.shape,
        "parts": pairs.parts,
        "columns": described,
    }
    fields = [(name, pa.int32()) for name in of_rows]
    fields += [(name, pa.from_numpy_dtype(values.dtype)) for name, values in table.numbers.items()]
    schema = pa.schema(fields, {KEY: json.dumps(header)})
    with pq.ParquetWriter(
        path,
        schema,
        use_dictionary=False,
        column_encoding=dict.fromkeys(of_rows, "DELTA_BINARY_PACKED"),
        compression={name: "zstd" if name in of_rows else "none" for name in schema.names},
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for rows in table.batches(_GROUP_TRIALS * pairs.parts):
            codes = [labels[rows].codes.astype(np.int32, copy=False) for labels in of_rows.values()]
            numbers = [values[rows] for values in table.numbers.values()]
            writer.write_batch(pa.record_batch([*codes, *numbers], schema))


def is_columnar(path: Path) -> bool:
    """Whether `write_columnar` wrote a file from a table's `pairs`, as against any other file."""
    if path.suffix.lower() not in PARQUET or not path.is_file():
        return False
    with _opened(path) as file:
        return KEY in (file.metadata.metadata or {})


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Open a Parquet file. Any error while it is open is reported as damage to the file."""
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except (OSError, ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is damaged or was cut short ({error}); copy it again") from None


def read_columnar(path: Path, distance: bool = False) -> ScoreTable:
    """The table in a file that `is_columnar`."""
    with _opened(path) as file:
        columns, numbers, pairs = _read(file, json.loads(file.metadata.metadata[KEY]), path)
    origins = {name: name for name in (*columns, *numbers)}
    table = ScoreTable.from_columns(
        columns, numbers, str(path), distance=distance, origins=origins, pairs=pairs
    )
    copies = {SELF_COMPARISON: table.self_comparisons}
    accounts = (
        Account("rows", len(pairs), {"used": len(table)}, copies, source=str(path)),
        Account.of_names("columns", len(origins), {"used": list(origins)}, {}, str(path)),
    )
    return replace(table, accounts=accounts)


def _read(file: Any, header: dict[str, Any], path: Path) -> tuple[dict[str, Labels], dict[str, Any], Pairs]:
    """The text columns, the columns of numbers and the pairs of an open file."""
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {header['format_version']}, and this candy-bio reads up to "
            f"{FORMAT_VERSION}; upgrade it"
        )
    if file.metadata.num_rows > MAX_TRIALS:
        raise InputError(f"{path} has {file.metadata.num_rows:,} trials, and the limit is {MAX_TRIALS:,}")
    described, parts = header["columns"], header["parts"]
    counts = {side: count * parts for side, count in zip(_SIDES, header["shape"], strict=True)}

    def pieces(name: str) -> Iterator[Places]:
        for group in range(file.num_row_groups):
            cells = file.read_row_group(group, [name], use_threads=False)
            yield as_numpy(cells[name].combine_chunks())

    def samples(side: str) -> Iterator[Places]:
        return (_codes(piece[::parts], counts[side]) // parts for piece in pieces(side))

    trials = zip(samples(_SIDES[0]), samples(_SIDES[1]), strict=True)
    pairs = replace(Pairs.of_list(tuple(header["shape"]), trials), parts=parts)
    columns = {}
    for name, column in described.items():
        names, owner = list(map(str, column["names"])), column["of"]
        if owner == "all":
            columns[name] = Labels.repeat(names[0], len(pairs))
        elif owner == "row":
            columns[name] = Labels(concatenate(_codes(piece, len(names)) for piece in pieces(name)), names)
        else:
            codes = _codes(np.array(column["codes"]).reshape(counts[owner]), len(names))
            columns[name] = Labels(codes, names, PairSide(pairs, owner))
    if len(pairs) != file.metadata.num_rows:
        raise ValueError("a trial lacks some of its parts")
    numbers = [name for name in file.schema_arrow.names if name not in (*_SIDES, *described)]
    return columns, {name: concatenate(pieces(name)) for name in numbers}, pairs


def _codes(values: Places, count: int) -> Places:
    """Check that stored codes index a list of `count` names, and return them in the smallest type."""
    if values.size and not 0 <= values.min() <= values.max() < count:
        raise ValueError("a number stands for no name")
    return values.astype(code_type(count))
