"""A text file's cells, as labels and numbers. A bad cell is reported with its line."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import as_numpy
from candy_bio.metrics.io.cells.layouts import Head
from candy_bio.metrics.io.cells.numbers import NumberReader
from candy_bio.metrics.labels import Labels, as_text

MAX_SCORES = 50_000_000


class Cells(NamedTuple):
    text: dict[int, Labels]
    """By the column's place in a row."""
    numbers: NDArray[np.float64]
    """(columns, rows)"""
    lines: NDArray[np.integer]


def read_cells(head: Head, text: Sequence[int], numbers: Sequence[int], called: str = "score") -> Cells:
    """All rows of the columns at these places."""
    layout = head.layout([str(place) for place in range(head.width)])
    reader, rows = NumberReader(head.path, head.delimiter), 0
    words: dict[int, list[Any]] = {place: [] for place in text}
    values, lines = [], []
    for batch in layout.blocks([str(place) for place in (*text, *numbers)]):
        if (rows := rows + batch.lines.size) * (len(numbers) if len(numbers) > 2 else 1) > MAX_SCORES:
            raise InputError(f"{head.path} has more than the limit of {MAX_SCORES:,} numbers")
        if numbers:
            cells = pa.concat_arrays([batch.columns[str(place)] for place in numbers])
            values.append(
                reader.read(cells, np.tile(batch.lines, len(numbers)), called).reshape(len(numbers), -1)
            )
        for place, parts in words.items():
            parts.append(batch.columns[str(place)].dictionary_encode())
        lines.append(batch.lines.astype(np.int32))
    if not rows:
        raise InputError(f"{head.path}, line {layout.skipped}: there is a header but no score below it")
    reader.finish()
    labels = {place: _labels(words.pop(place)) for place in text}
    return Cells(
        labels, np.concatenate(values, axis=1) if values else np.zeros((0, rows)), np.concatenate(lines)
    )


def _labels(parts: list[pa.DictionaryArray]) -> Labels:
    whole = pa.chunked_array(parts).combine_chunks()
    code_type = np.min_scalar_type(-len(whole.dictionary) - 1)
    labels = Labels(as_numpy(whole.indices).astype(code_type), whole.dictionary)
    return labels.renamed(as_text) if pc.string_is_ascii(whole.dictionary).false_count else labels
