"""The run folder. It appears whole or not at all, and never replaces another."""

import re
import shutil
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from candy_bio.core.files import atomic_folder
from candy_bio.metrics.io.writing import write_scores
from candy_bio.reports.pictures import draw_pictures
from candy_bio.reports.rendering import dump_json
from candy_bio.reports.study import Study
from candy_bio.runs.folder import MODEL, RESULTS, detector_file, score_file, slug
from candy_bio.runs.run import Run

if TYPE_CHECKING:
    from candy_bio.reports.html.page import Images


def _subfolders(runs: Sequence[Run]) -> list[str]:
    """A different name for each run. A minus sign is spelled out, since hyphens already join the words."""
    taken: dict[str, str] = {}
    for run in runs:
        name = stem = slug(re.sub(r"(?<!\w)-(?=[\d.])", "minus", run.name))
        copies = 1
        while name.lower() in taken:  # some file systems ignore case
            name = f"{stem}-{(copies := copies + 1)}"
        taken[name.lower()] = name
    return list(taken.values())


def save_runs(
    runs: Run | Sequence[Run] | Study, folder: str | PathLike[str], *, images: "Images | None" = None
) -> Path:
    """Write score files, results.json, plots, report.html and the model; with several runs, in subfolders.

    Parameters
    ----------
    runs : Run, sequence of Run, or Study
        A study's views, such as `by`, get their tables and plots.
    folder : path
        It must be new or empty.
    images : callable, optional
        Gives the (H, W) uint8 picture for a sample's key. With it, the report shows the regions and the
        hardest trials.

    Returns
    -------
    Path
        The folder.
    """
    study = Study.of(runs)
    with atomic_folder(Path(folder)) as scratch:
        parts = _subfolders(study.runs) if len(study.runs) > 1 else [""]
        if len(study.runs) > 1:
            _write_views(study, scratch, parts, None)
        for run, part in zip(study.runs, parts, strict=True):
            (scratch / part).mkdir(exist_ok=True)
            for unit, groups in run.score_tables.items():
                for group, table in groups.items():
                    write_scores(table, score_file(scratch / part, unit, group, run.main_unit, table))
                    if table.detector is not None:
                        write_scores(table.detector, detector_file(scratch / part, group))
            _write_model_and_inputs(run, scratch / part)
            _write_views(study.alone(run), scratch / part, [""], images)
    return Path(folder)


def _write_model_and_inputs(run: Run, folder: Path) -> None:
    if isinstance(run.kept, Path):
        if (run.kept / MODEL).is_dir():
            shutil.copytree(run.kept / MODEL, folder / MODEL)
    elif run.kept is not None:
        from candy_bio.models.folder import write_model

        write_model(run.model, folder / MODEL)
    for name, content in run.inputs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if callable(content):
            content(folder / name)
        else:
            (folder / name).write_bytes(content.read_bytes() if isinstance(content, Path) else content)


def _write_views(study: Study, folder: Path, parts: Sequence[str], images: "Images | None") -> None:
    from candy_bio.reports.html.page import report_page

    results = study.to_json()
    for description, part in zip(results["runs"], parts, strict=True):
        description["folder"] = part
    (folder / RESULTS).write_text(dump_json(results) + "\n", "utf-8")
    page = report_page(study, folder, draw_pictures(study, folder), parts, images)
    (folder / "report.html").write_text(page, "utf-8", "replace")  # a path need not be UTF-8
