"""Writing a run folder. It appears whole or not at all, and never replaces another."""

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


def save_runs(
    runs: Run | Sequence[Run] | Study, folder: str | PathLike[str], *, images: "Images | None" = None
) -> Path:
    """Write a run folder: score files, results.json, plots, report.html and the model.

    With several runs, each gets a subfolder.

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
    """Write a run folder. Returns the study, with a note on each run whose model could not be kept."""
    with atomic_folder(folder) as scratch:
        subfolders = _subfolders(study.runs) if len(study.runs) > 1 else [""]
        saved_runs = []
        for run, name in zip(study.runs, subfolders, strict=True):
            (scratch / name).mkdir(exist_ok=True)
            _write_scores(run, scratch / name)
            _write_inputs(run, scratch / name)
            saved_runs.append(_write_model(run, scratch / name))
        if saved_runs != list(study.runs):  # a new study must work its results out again
            study = replace(study, runs=saved_runs)

        if len(study.runs) > 1:
            _write_report(study, scratch, subfolders, images)
        for run, name in zip(study.runs, subfolders, strict=True):
            _write_report(study.alone(run), scratch / name, [""], images)
    return study


def _subfolders(runs: Sequence[Run]) -> list[str]:
    """A different folder name for each run, even on a file system that ignores case."""
    names: list[str] = []
    taken = set()
    for run in runs:
        # Hyphens join the words of a name, so the minus sign of a level such as turn=-5 is spelled out.
        stem = slug(re.sub(r"(?<!\w)-(?=[\d.])", "minus", run.name))
        name, copies = stem, 1
        while name.lower() in taken:
            copies += 1
            name = f"{stem}-{copies}"
        taken.add(name.lower())
        names.append(name)
    return names


def _write_scores(run: Run, folder: Path) -> None:
    """Write a score file for each unit and group, and any scores of a detector or of searches."""
    for unit, groups in run.score_tables.items():
        for group, table in groups.items():
            write_scores(table, score_file(folder, unit, group, run.main_unit, table))
            if table.detector is not None:
                write_scores(table.detector, detector_file(folder, group))
    for unit, table in run.searches.items():
        write_scores(table, score_file(folder, unit, SEARCH, run.main_unit, table))


def _write_model(run: Run, folder: Path) -> Run:
    """Write the run's model, if it has one. Returns the run, with a note if the model could not be kept."""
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
    """Write the copies of protocols and code that `rerun` needs."""
    for name, content in run.inputs.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if callable(content):
            content(path)
        elif isinstance(content, Path):
            path.write_bytes(content.read_bytes())
        else:
            path.write_bytes(content)


def _write_report(study: Study, folder: Path, subfolders: Sequence[str], images: "Images | None") -> None:
    """Write results.json, the plots and report.html. `subfolders` says where each run's own files are."""
    from candy_bio.reports.html.page import report_page

    results = study.to_json()
    for description, subfolder in zip(results["runs"], subfolders, strict=True):
        description["folder"] = subfolder
    (folder / RESULTS).write_text(dump_json(results) + "\n", "utf-8")
    captions = draw_pictures(study, folder)
    page = report_page(study, folder, captions, subfolders, images)
    (folder / "report.html").write_text(page, "utf-8", "replace")  # a path need not be UTF-8
