"""Runs, their folders, and their tables for the terminal, JSON, Markdown, LaTeX, CSV and HTML."""

from candy_bio.core.tables.formats import FORMATS
from candy_bio.reports.folder import save_runs
from candy_bio.reports.rendering import render
from candy_bio.reports.study import Study
from candy_bio.runs.folder import load_runs
from candy_bio.runs.fusing import fuse_runs
from candy_bio.runs.run import Run, as_html, as_text

__all__ = ["FORMATS", "Run", "Study", "fuse_runs", "load_runs", "render", "save_runs"]


@as_text.register
def _printed(run: Run) -> str:
    return render(run)


@as_html.register
def _in_a_notebook(run: Run) -> str:
    from candy_bio.reports.html.page import notebook_view  # the template's library is slow to import

    return notebook_view(run)
