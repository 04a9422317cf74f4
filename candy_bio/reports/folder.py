"""The run folder. It appears whole or not at all, and never replaces another."""

import re
import shutil
import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from candy_bio.core.files import atomic_folder
from candy_bio.metrics.io.writing import write_scores
from candy_bio.reports.pictures import draw_pictures
from candy_bio.reports.rendering import dump_json
from candy_bio.reports.study import Study
from candy_bio.runs.folder import CODE, MODEL, RESULTS, SEARCH, detector_file, score_file, slug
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

    Warns
    -----
    UserWarning
        If a stored model does not give its run's scores. The folder then holds no model, and says why.
    """
    study = Study.of(runs)
    saved = save_study(study, Path(folder), images)
    for before, after in zip(study.runs, saved.runs, strict=True):
        for note in after.notes[len(before.notes) :]:
            warnings.warn(f"{after.name}: {note}", stacklevel=2)
    return Path(folder)


def save_study(study: Study, folder: Path, images: "Images | None") -> Study:
    """Write a run folder. Gives the study, with a note on each run whose model could not be kept."""
    with atomic_folder(folder) as scratch:
        parts = _subfolders(study.runs) if len(study.runs) > 1 else [""]
        runs = []
        for run, part in zip(study.runs, parts, strict=True):
            (scratch / part).mkdir(exist_ok=True)
            for unit, groups in run.score_tables.items():
                for group, table in groups.items():
                    write_scores(table, score_file(scratch / part, unit, group, run.main_unit, table))
                    if table.detector is not None:
                        write_scores(table.detector, detector_file(scratch / part, group))
            for unit, table in run.searches.items():
                write_scores(table, score_file(scratch / part, unit, SEARCH, run.main_unit, table))
            _write_inputs(run, scratch / part)
            runs.append(_write_model(run, scratch / part))
        if runs != list(study.runs):
            study = replace(study, runs=runs)

        if len(study.runs) > 1:
            _write_views(study, scratch, parts, images)
        for run, part in zip(study.runs, parts, strict=True):
            _write_views(study.alone(run), scratch / part, [""], images)
    return study


def _write_model(run: Run, folder: Path) -> Run:
    """Write the run's model, if it has one. Gives the run, with a note if the model could not be kept."""
    if isinstance(run.kept, Path) and (run.kept / MODEL).is_dir():
        shutil.copytree(run.kept / MODEL, folder / MODEL)
    if run.kept is None or isinstance(run.kept, Path):
        return run
    from candy_bio.models.folder import no_model_note, write_model

    source = str(run.job.pipeline.source) if run.job else None
    code = {
        name.removeprefix(f"{CODE}/"): text
        for name, text in run.inputs.items()
        if name.startswith(f"{CODE}/") and isinstance(text, bytes)
    }
    reason = write_model(run.model, folder / MODEL, run.proof, source, code)
    if not reason or no_model_note(reason) in run.notes:
        return run
    return replace(run, notes=(*run.notes, no_model_note(reason)))


def _write_inputs(run: Run, folder: Path) -> None:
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
