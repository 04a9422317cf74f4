"""Reports of runs: their tables in every format, their plots, and the run folder.

A `Study` holds the runs that are reported together, and pools their folds and repeats. `render` gives its
report as text, and `save_runs` writes a run folder with report.html. Both take the report's heading, tables
and notes from the module `document`.
"""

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
    """What printing a run gives."""
    return render(run)


@as_html.register
def _in_a_notebook(run: Run) -> str:
    """What a notebook shows for a run."""
    from candy_bio.reports.html.page import notebook_view  # the template's library is slow to import

    return notebook_view(run)
