"""Where a command's results go: the format that it prints, and its run folder."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from candy_bio.core.errors import InputError
from candy_bio.core.files import require_unused
from candy_bio.core.tables import printable
from candy_bio.core.tables.formats import FORMATS
from candy_bio.scripts.console import say

if TYPE_CHECKING:
    from candy_bio.reports.study import Study
    from candy_bio.runs.run import Run

REJECTED = 3
"""The exit status for a rejection, or for scores that differ. 1 is for an error, and 2 for a usage error."""
DATA_FORMATS = ("json", "csv")
"""The formats that hold figures and no tables."""


def chosen_format(name: str | None, json: bool) -> str:
    """The format that --format and --json ask for."""
    if name not in (None, *FORMATS):
        raise InputError(f'"{name}" is not a format; choose from {", ".join(FORMATS)}')
    if json and name not in (None, "json"):
        raise InputError(f"--json and --format {name} disagree; give one")
    return "json" if json else name or "terminal"


def check_run_folder(out: Path | None) -> None:
    """Refuse an --out that could not become a run folder, before any work is done."""
    if out is None:
        return
    if out.suffix.lower() in (".png", ".svg", ".pdf"):
        raise InputError(f"--out names a folder here, not a picture like {out}; use `candy-bio plot`")
    require_unused(out)


def check_table_options(
    format: str,
    figures: Sequence[str] | None,
    details: bool,
    *,
    intervals: bool = False,
    figures_have_other_use: bool,
) -> None:
    """Refuse --details, --intervals and --figure with JSON or CSV, which have no tables to change.

    --figure only gets a note if it still does something, such as choosing the table of a report.html.
    """
    if format not in DATA_FORMATS:
        return
    name = format.upper()
    if details:
        raise InputError(f"--details adds tables, and {name} always holds all the figures; leave it out")
    if intervals:
        raise InputError(f"--intervals changes a table, and {name} always holds the intervals; leave it out")
    if figures and not figures_have_other_use:
        raise InputError(
            f"--figure chooses the columns of a table, and {name} always holds the same figures; leave it "
            "out, or give --format markdown or latex"
        )
    if figures:
        from candy_bio.runs.cost import split_figures

        rates, _ = split_figures(figures)  # a cost is measured only on request, and is then in the JSON
        if rates or format == "csv":
            say(f"note: --figure does not change the {name}, which always holds the same figures.")


def note_unused_criterion(study: "Study") -> None:
    """Say so if none of the printed figures depends on the threshold that --criterion sets."""
    from candy_bio.metrics.judging.chosen_figures import ChosenFigure
    from candy_bio.runs.cost import split_figures

    if not study.figures or study.details or study.by or study.quality:
        return
    names, _ = split_figures(study.figures)
    figures = [ChosenFigure.parse(name, study.tasks[0]) for name in names]
    # A pooled EER measures each score from the threshold of its own fold or repeat.
    is_pooled = study.intervals and any(line.pooled for line in study.lines)
    if not any(figure.at_threshold or (is_pooled and figure.name == "eer") for figure in figures):
        say("note: --criterion is not used, because none of the chosen figures depends on the threshold.")


def command_line() -> str:
    """The command that is running, to be recorded in its run folder.

    It is without --out, since that folder will then exist and the command would be refused.
    """
    words = ["candy-bio"]
    given = iter(sys.argv[1:])
    for word in given:
        if word in ("-o", "--out"):
            next(given, None)
        elif not word.startswith(("-o", "--out=")):
            words.append(word)
    return shlex.join(words)


def save(study: "Study", out: Path | None) -> None:
    """Write the run folder, if there is one. Runs from another run folder keep the command that made them."""
    if out is None:
        return
    from candy_bio.reports import save_runs
    from candy_bio.runs.run import Provenance

    command = Provenance(command=command_line())
    runs = [replace(run, provenance=command | run.provenance) for run in study.runs]
    save_runs(replace(study, runs=runs), out)
    say(f"Wrote {out}")


def say_readings(runs: Sequence["Run"]) -> None:
    """Say on stderr how each score file was read."""
    from candy_bio.reports.document import readings

    for line in readings(runs):
        say(printable(line))


def show(text: str, runs: Sequence["Run"], format: str) -> None:
    """Print a result. CSV has no place for how the files were read, so that goes to stderr."""
    if format == "csv":
        say_readings(runs)
    print(text)
