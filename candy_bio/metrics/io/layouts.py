"""Which kind of score file this is, judged from its first lines and never from its name."""

import re
from collections import Counter
from pathlib import Path

from candy_bio.core.errors import InputError
from candy_bio.core.tables import (
    Layout,
    column_name,
    excerpt,
    find_header,
    missing_columns,
    read_head,
    split_cells,
)
from candy_bio.metrics.io.numbers import is_number, is_score
from candy_bio.metrics.words import truth_of

ROW_LABELS = "row labels"
"""The name of a matrix's first column, which no header can give."""
_HEADERS = (
    ("probe_subject_id", "bio_ref_subject_id", "score"),
    ("is_bonafide", "score"),
    ("claimed_id", "real_id", "score"),
    ("label", "score"),
)
_MARKS = (
    ({"probe_subject_id", "bio_ref_subject_id", "probe_template_id"}, _HEADERS[0]),
    ({"is_bonafide", "attack_type"}, _HEADERS[1]),
)
"""Any of these columns shows which header an incomplete one was meant to be."""
_HEADERLESS = {
    2: ("label", "score"),
    4: ("claimed_id", "real_id", "probe_label", "score"),
    5: ("claimed_id", "model_label", "real_id", "probe_label", "score"),
}
_DELIMITERS = (";", "\t", "|", " ", ",")
"""The comma comes last, since it may be a decimal one."""


def score_layout(path: Path) -> Layout:
    head = read_head(path)
    layout = find_header(path, head, lambda names: any(set(header) <= set(names) for header in _HEADERS))
    if layout := layout or _matrix(path, head):
        return layout
    for marks, required in _MARKS:
        if find_header(path, head, marks.intersection):
            raise missing_columns(path, head, required)
    if layout := _headerless(path, head):
        return layout
    index, line = next((index, line) for index, line in enumerate(head) if line.strip())
    if is_number(head[min(index + 1, len(head) - 1)].strip() or line.strip()):
        raise InputError(
            f"{path} is a plain list of scores; give two such lists with --mated and --non-mated"
        )
    raise InputError(
        f"{path}, line {index + 1}: {excerpt(line)} starts no known score file; expected a header with "
        "probe_subject_id, bio_ref_subject_id and score (for PAD, is_bonafide and score), rows of 2, 4 or 5 "
        "cells that end in a score, or a matrix with the same labels across the top and down the side"
    )


def is_plain_list(path: Path) -> bool:
    lines = [text for line in read_head(path) if (text := line.strip().strip('"'))]
    numbers = [line for line in lines if is_number(line.rstrip(",;"))]
    if 2 * len(numbers) < len(lines):
        return False
    if not any(map(_is_list_header, lines)) and all(_is_trial(line.split(",")) for line in numbers):
        raise InputError(
            f"{path}: {excerpt(numbers[0])} could be a score with a decimal comma, or a label and a score; "
            'put the header "score" or "label,score" above it'
        )
    return True


def _is_list_header(line: str) -> bool:
    return column_name(line.strip(' ",;')) in ("score", "scores")


def _starts_list(line: str) -> bool:
    """A score, or a damaged one, which must be reported and not skipped as a title."""
    text = line.strip(' \t",;')
    return bool(text) and (is_score(text) or bool(re.match(r"[^\w#]?[\d.]|#[A-Z/0]+[!?]$", text)))


def list_layout(path: Path) -> Layout:
    """A score on each line, perhaps under a title or header."""
    head = read_head(path)
    for index, line in enumerate(head):
        if _is_list_header(line) or _starts_list(line):
            start = index + _is_list_header(line)
            if (end := line.rstrip()[-1:]) in (",", ";"):
                return Layout(path, end, ("score", ""), start)
            return Layout(path, "|", ("score",), start)
    raise InputError(f"{path} holds no scores; expected one number on each line")


def _rows(head: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    rows = [(index, split_cells(line, delimiter)) for index, line in enumerate(head)]
    return [(index, cells) for index, cells in rows if any(cells)]


def _matrix(path: Path, head: list[str]) -> Layout | None:
    """A header of labels, which also start the rows below it. The corner cell may be anything, or absent."""
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in head):
            continue
        rows = _rows(head[:12], delimiter)
        if trailing := not any(cells[-1] for _, cells in rows):
            rows = [(index, cells[:-1]) for index, cells in rows]
        for place, (index, header) in enumerate(rows[:-2]):
            below = [cells for _, cells in rows[place + 1 :]]
            labels, starts = header[-(len(below[0]) - 1) :], [cells[0] for cells in below]
            if (
                len(header) - len(below[0]) in (0, -1)
                and len(below[0]) > 2
                and len(set(starts)) == len(starts)
                and 2 * len(set(starts) & set(labels)) > len(starts)
                and (header[0] not in labels or len(header) == len(labels))
                and 2 * sum(map(is_score, below[0][1:])) >= len(labels)
            ):
                if twice := [label for label, count in Counter(labels).items() if label and count > 1]:
                    raise InputError(
                        f"{path}, line {index + 1}: two columns are labelled {excerpt(twice[0])}"
                    )
                return Layout(path, delimiter, (ROW_LABELS, *labels, *[""] * trailing), index + 1)
    return None


def _is_trial(cells: list[str]) -> bool:
    if len(cells) not in _HEADERLESS or cells[0].startswith("#") or not is_score(cells[-1]):
        return False
    return truth_of(cells[0]) is not None if len(cells) == 2 else all(cells[:-1])


def _headerless(path: Path, head: list[str]) -> Layout | None:
    """Of the delimiters, the one that makes trials of the most lines."""
    found = [layout for delimiter in _DELIMITERS if (layout := _trials_by(delimiter, path, head))]
    return max(found, key=lambda pair: pair[0])[1] if found else None


def _trials_by(delimiter: str, path: Path, head: list[str]) -> tuple[int, Layout] | None:
    rows = _rows(head, delimiter)
    if trailing := all(len(cells) - 1 in _HEADERLESS and not cells[-1] for _, cells in rows):
        rows = [(index, cells[:-1]) for index, cells in rows]
    trials = [cells for _, cells in rows if _is_trial(cells)]
    if not trials or 2 * len(trials) < len(rows) - 3 or (delimiter == " " and trials[0][0].endswith(",")):
        return None
    width = Counter(map(len, trials)).most_common(1)[0][0]
    known = {cell for cells in trials if len(cells) == width for cell in cells[:-1]}
    # A faulty first row must be reported, not skipped as a title.
    start = next(
        index for index, cells in rows if cells[0] in known or (len(cells) == width and _damaged(cells))
    )
    header = [column_name(cell) for index, cells in rows if index == start - 1 for cell in cells]
    if len(header) == width and "score" in header[:-1]:
        raise InputError(f"{path}, line {start}: without Bob's column names, the score must be the last cell")
    return len(trials), Layout(path, delimiter, _HEADERLESS[width] + ("",) * trailing, start)


def _damaged(cells: list[str]) -> bool:
    return not cells[0].startswith("#") and (cells[0] == cells[1] or bool(re.match(r"[+-]?[\d.]", cells[-1])))
