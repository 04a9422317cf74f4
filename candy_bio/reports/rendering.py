"""A report as text: for the terminal, or as Markdown, LaTeX, JSON or CSV."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.core.tables.formats import FORMATS, Document, latex, markdown, terminal
from candy_bio.reports.csv_rows import study_as_csv
from candy_bio.reports.document import build_document
from candy_bio.reports.study import Study
from candy_bio.reports.terms import ABBREVIATIONS, terms_in
from candy_bio.runs.run import Run


def render(
    runs: Run | Sequence[Run] | Study,
    format: str = "terminal",
    by: Sequence[str] = (),
    rank: int | None = None,
    *,
    quality: str | None = None,
    figures: Sequence[str] = (),
    details: bool = False,
    intervals: bool = False,
) -> str:
    """The report of some runs, as text.

    Pipelines on one protocol are compared with the first. Folds and repeats are pooled.

    Parameters
    ----------
    runs : Run, list of Run, or Study
        What to report.
    format : {"terminal", "json", "markdown", "latex", "csv"}
        LaTeX gives the table of methods by protocols. JSON and CSV always hold all the details.
    by : list of str
        Columns of the score tables by which to break the rates down.
    rank : int, optional
        Adds the rates of identification within this rank.
    quality : str, optional
        Adds how the errors fall when the samples that are worst in this column are discarded. The column
        "vein_quality" is built in.
    figures : list of str
        Gives the table of methods by protocols with these figures, such as "eer", "fnmr@fmr=0.1%" or
        "rank-1". JSON and CSV have no such table, so a warning says that `figures` is not used.
    details : bool
        Adds every other table and note.
    intervals : bool
        Gives the table of methods by protocols with 95% intervals. Folds and repeats are then pooled, and
        not averaged.

    Returns
    -------
    str
        The report, without a final line break.
    """
    if format not in FORMATS:
        raise InputError(f'"{format}" is not a format; choose from {", ".join(FORMATS)}')
    if figures and format in ("json", "csv"):
        warnings.warn(f"figures is not used, because {format} has no table of methods", stacklevel=2)
    study = Study.of(
        runs, by=by, rank=rank, quality=quality, figures=figures, details=details, intervals=intervals
    )
    if format == "json":
        return dump_json(study.to_json())
    if format == "csv":
        return study_as_csv(study)
    if format == "latex":
        return latex(build_document(study, for_paper=True))
    document = _with_abbreviations(build_document(study))
    return markdown(document) if format == "markdown" else terminal(document)


def dump_json(value: Any) -> str:
    """JSON as results.json holds it."""
    return json.dumps(value, indent=1, default=str)


def _with_abbreviations(document: Document) -> Document:
    """The document with a line before its notes that spells out the abbreviations of its tables."""
    headings = [name for table in document.tables for _, name in table.columns]
    row_names = [row[0] for table in document.tables for row in table.rows]
    terms = terms_in([*headings, *row_names], ABBREVIATIONS)
    if not terms:
        return document
    key = "; ".join(f"{term.word} = {term.in_full}" for term in terms)
    return replace(document, notes=[f"key: {key}", *document.notes])
