"""report.html: one file with no script and no link to the network, and no biometric image unless asked."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import NDArray

from candy_bio import __version__
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.tables.formats import Best
from candy_bio.reports.document import SIMULATED, build_document
from candy_bio.reports.html.contact_sheet import contact_sheet
from candy_bio.reports.html.hardest import hardest_trials
from candy_bio.reports.rendering import dump_json
from candy_bio.reports.study import Study
from candy_bio.reports.tables.grids import varying
from candy_bio.runs.run import Run

Images = Callable[[str], NDArray[Any] | None]
_THUMBNAIL = (240, 180)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["json"] = dump_json
    environment.tests["best"] = lambda cell: isinstance(cell, Best)
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _thumbnail(images: Images, key: str) -> str | None:
    from PIL import Image

    try:
        pixels = images(key)
    except AcquisitionError:
        return None
    if pixels is None:
        return None
    picture, png = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail(_THUMBNAIL)
    picture.save(png, "png")
    return _embedded(png.getvalue())


def report_page(
    study: Study, folder: Path, captions: Mapping[str, str], parts: Sequence[str], images: Images | None
) -> str:
    """`captions` names the pictures in `folder`, and `parts` the subfolder of each run."""
    labels = varying([line.labels for line in study.main_lines])
    hardest = [
        (" ".join(line.labels[name] for name in labels), tables)
        for line in study.main_lines
        if (tables := list(hardest_trials(line)))
    ]
    regions = study.runs[0].regions if len(study.runs) == 1 else None
    trials = [trial for _, tables in hardest for _, own in tables for trial in own]
    keys = {key for trial in trials if trial.is_pictured for key in trial.keys}
    return _template().render(
        page=True,
        title=study.title,
        document=build_document(study, details=True),
        has_regions=regions is not None,
        sheet=_embedded(contact_sheet(regions())) if regions and images else None,
        simulated=SIMULATED,
        pictures=[(_embedded((folder / name).read_bytes()), caption) for name, caption in captions.items()],
        hardest=hardest,
        thumbnails={key: _thumbnail(images, key) for key in keys} if images else {},
        runs=list(zip(study.runs, parts, strict=True)),
        commands=list(
            dict.fromkeys(run.provenance["command"] for run in study.runs if run.provenance.get("command"))
        ),
        version=__version__,
    )


def notebook_view(runs: Run | Study) -> str:
    """The tables of the runs as a piece of HTML, without the plots."""
    return _template().render(
        page=False, document=build_document(Study.of(runs)), simulated=SIMULATED, pictures=[]
    )
