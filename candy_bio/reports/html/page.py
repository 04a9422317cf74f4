"""report.html, and the view of a run in a notebook. Both are made from the template beside this module.

The report is one file with no script and no link to the network. It holds no biometric image unless asked.
"""

import base64
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import NDArray

from candy_bio import __version__
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.names import CLOSED_SET
from candy_bio.core.tables.formats import Best, Document
from candy_bio.imaging.contact_sheet import contact_sheet
from candy_bio.reports.document import SIMULATED, build_document
from candy_bio.reports.html.hardest import hardest_trials
from candy_bio.reports.html.summary import summary_sentence
from candy_bio.reports.lines import distinct, varying_labels
from candy_bio.reports.rendering import dump_json
from candy_bio.reports.study import Study
from candy_bio.reports.terms import ABBREVIATIONS, WORDS, Term, terms_in
from candy_bio.reports.thresholds import ShortThresholds
from candy_bio.runs.run import Run

Images = Callable[[str], NDArray[Any] | None]
"""Gives the picture of the sample with this key, or None if there is none."""
_THUMBNAIL_SIZE = (240, 180)
_WARNINGS = (SIMULATED, CLOSED_SET)
"""The lines of a heading that stand out."""


def report_page(
    study: Study, folder: Path, captions: Mapping[str, str], subfolders: Sequence[str], images: Images | None
) -> str:
    """The whole of report.html. `captions` names the plots in `folder`, and each run has its subfolder."""
    document = build_document(study, details=True)
    summary = summary_sentence(study)

    labels = varying_labels(study.main_lines)
    thresholds = ShortThresholds(study.entries)
    hardest = []
    for line in study.main_lines:
        if tables := list(hardest_trials(line, thresholds)):
            hardest.append((" ".join(line.cells(labels)), tables))
    trials = [trial for _, tables in hardest for _, own in tables for trial in own]
    pictured_keys = {key for trial in trials if trial.has_pictures for key in trial.keys}
    regions = study.runs[0].regions if len(study.runs) == 1 else None

    other_texts = [summary, *captions.values()]
    if any(len(trial.keys) == 2 for trial in trials):
        other_texts.append("probe reference")  # the headings of the hardest trials
    return _template().render(
        page=True,
        title=study.title,
        summary=summary,
        document=document,
        warnings=_WARNINGS,
        pictures=[(_embedded((folder / name).read_bytes()), caption) for name, caption in captions.items()],
        terms=_terms_used(document, other_texts),
        has_regions=regions is not None,
        sheet=_embedded(contact_sheet(regions())) if regions and images else None,
        hardest=hardest,
        thumbnails={key: _thumbnail(images, key) for key in pictured_keys} if images else {},
        runs=[(run, subfolder, _record(run)) for run, subfolder in zip(study.runs, subfolders, strict=True)],
        commands=distinct(run.provenance.get("command") for run in study.runs),
        version=__version__,
    )


def notebook_view(runs: Run | Study) -> str:
    """The tables of the runs as a piece of HTML, without the plots."""
    document = build_document(Study.of(runs))
    return _template().render(page=False, document=document, warnings=_WARNINGS)


@cache
def _template() -> jinja2.Template:
    """The template, which escapes every name that comes from the data."""
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.tests["best"] = lambda cell: isinstance(cell, Best)
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))


def _terms_used(document: Document, other_texts: Iterable[str]) -> list[Term]:
    """The abbreviations and the words of the field that the page uses, or that their own meanings use."""
    texts = [*other_texts, *document.notes]
    for table in document.tables:
        texts.append(table.title)
        texts += [name for column in table.columns for name in column]
        texts += [cell for row in table.rows for cell in row[: table.labels]]

    terms: list[Term] = []
    while (found := terms_in(texts, [*ABBREVIATIONS, *WORDS])) != terms:
        terms = found
        texts += [f"{term.in_full} {term.meaning}" for term in terms]
    return terms


def _record(run: Run) -> str:
    """How the run was made, as JSON. Its detector's threshold is left out, since the tables round that."""
    record = {name: value for name, value in run.provenance.items() if name != "pad_threshold"}
    return dump_json(record | {"data_fingerprint": run.data_fingerprint})


def _embedded(png: bytes) -> str:
    """A PNG file's content as the source of an image in the page."""
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _thumbnail(images: Images, key: str) -> str | None:
    """A small embedded picture of a sample, or None if the sample cannot be read."""
    from PIL import Image

    try:
        pixels = images(key)
    except AcquisitionError:
        return None
    if pixels is None:
        return None
    picture = Image.fromarray(pixels)
    picture.thumbnail(_THUMBNAIL_SIZE)
    png = io.BytesIO()
    picture.save(png, "png")
    return _embedded(png.getvalue())
