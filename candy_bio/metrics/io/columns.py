"""A score file's cells, as labels and numbers. A bad cell is reported with its line."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from candy_bio.core.errors import InputError
from candy_bio.core.tables import Block, Layout, as_numpy, excerpt
from candy_bio.metrics.io.layouts import ROW_LABELS
from candy_bio.metrics.io.numbers import NumberReader
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table import NUMBER_COLUMNS, ScoreTable
from candy_bio.metrics.words import truth_of

MAX_ROWS = 50_000_000
_REQUIRED_TEXT = ("probe_subject_id", "bio_ref_subject_id", "real_id", ROW_LABELS)
_SUMMARIES = ("total", "grand total", "sum", "mean", "average")
_VERDICTS = {"is_bonafide": "true or false", "label": "1 (mated) or -1 (non-mated)"}


def _blocks(layout: Layout, names: list[str], trials_per_row: int = 1) -> Iterable[Block]:
    rows = 0
    for block in layout.blocks(names):
        if (rows := rows + block.lines.size * trials_per_row) > MAX_ROWS:
            raise InputError(f"{layout.path} has more than the limit of {MAX_ROWS:,} scores")
        for name in set(_REQUIRED_TEXT).intersection(names):
            if not (lengths := as_numpy(pc.binary_length(block.columns[name]))).all():
                raise InputError(f"{layout.path}, line {block.lines[lengths.argmin()]}: {name} is empty")
        yield block
    if not rows:
        raise InputError(f"{layout.path}, line {layout.skipped}: there is a header but no score below it")


def read_columns(layout: Layout, names: list[str]) -> tuple[dict[str, Labels], dict[str, Any]]:
    reader = NumberReader(layout.path, layout.delimiter)
    numbers: dict[str, list[Any]] = {name: [] for name in names if name in NUMBER_COLUMNS}
    text: dict[str, list[Any]] = {name: [] for name in names if name not in numbers}
    by_ids = {"probe_subject_id", "real_id"} & text.keys()
    verdict = None if by_ids else next((name for name in _VERDICTS if name in text), None)
    for block in _blocks(layout, names):
        for name, parts in numbers.items():
            parts.append(reader.read(block.columns[name], block.lines, name))
        for name, parts in text.items():
            parts.append(block.columns[name].dictionary_encode())
        if verdict:
            _check_verdicts(layout, block, verdict, _labels(text[verdict][-1:]))
    reader.finish()
    columns = {name: _labels(text.pop(name)) for name in list(text)}
    return columns, {name: np.concatenate(parts) for name, parts in numbers.items()}


def _check_verdicts(layout: Layout, block: Block, column: str, labels: Labels) -> None:
    if (wrong := labels.where(lambda cell: truth_of(cell) is None)).any():
        row = int(wrong.argmax())
        found = f"{column} {excerpt(labels.at(row))}"
        raise InputError(f"{layout.path}, line {block.lines[row]}: {found} is not {_VERDICTS[column]}")


def _labels(parts: list[pa.DictionaryArray]) -> Labels:
    whole = pa.chunked_array(parts).combine_chunks()
    code_type = np.min_scalar_type(-len(whole.dictionary) - 1)
    labels = Labels(as_numpy(whole.indices).astype(code_type), whole.dictionary)
    return labels.renamed(_composed) if pc.string_is_ascii(whole.dictionary).false_count else labels


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def read_matrix(layout: Layout) -> ScoreTable:
    """Rows are probes and columns references."""
    names = [name for name in layout.names if name]
    reader, labels, parts = NumberReader(layout.path, layout.delimiter), [], []
    for block in _blocks(layout, names, len(names) - 1):
        labels.append(block.columns[ROW_LABELS].dictionary_encode())
        cells = pa.concat_arrays([block.columns[name] for name in names[1:]])
        parts.append(reader.read(cells, np.tile(block.lines, len(names) - 1)).reshape(len(names) - 1, -1).T)
    reader.finish()
    scores, rows = np.concatenate(parts), _labels(labels)
    if len(rows.distinct) < len(scores):
        twice = rows.names[int(np.bincount(rows.codes).argmax())]
        raise InputError(f"{layout.path}: two rows are labelled {excerpt(twice)}")
    names = [_composed(name) for name in names]
    odd = sorted(set(rows.names) - set(names))
    if totals := [name for name in odd if name.lower().rstrip("s:") in _SUMMARIES]:
        raise InputError(f"{layout.path}: row {excerpt(totals[0])} is a summary, not a probe; delete it")
    if odd and len(scores) == len(names) - 1:
        raise InputError(f"{layout.path}: row {excerpt(odd[0])} has no column with the same label")
    probes = Labels(np.repeat(rows.codes, scores.shape[1]), rows.distinct)
    references = Labels(np.tile(np.arange(scores.shape[1], dtype=np.int32), len(scores)), names[1:])
    columns = {"probe_template_id": probes, "probe_subject_id": probes}
    columns |= {"bio_ref_template_id": references, "bio_ref_subject_id": references}
    return ScoreTable.from_columns(columns, {"score": scores.ravel()}, str(layout.path))
