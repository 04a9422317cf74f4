"""Where a command's results go: the format of its tables, and its run folder."""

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


def checked_format(name: str | None, json: bool, out: Path | None) -> str:
    """Check the output options before any work."""
    if name not in (None, *FORMATS):
        raise InputError(f'"{name}" is not a format; choose from {", ".join(FORMATS)}')
    if json and name not in (None, "json"):
        raise InputError(f"--json and --format {name} disagree; give one")
    if out:
        if out.suffix.lower() in (".png", ".svg", ".pdf"):
            raise InputError(f"--out names a folder here, not a picture like {out}; use `candy-bio plot`")
        require_unused(out)
    return "json" if json else name or "terminal"


def command_line() -> str:
    """Without its output folder, which now exists and would be refused."""
    words, given = ["candy-bio"], iter(sys.argv[1:])
    for word in given:
        if word in ("-o", "--out"):
            next(given, None)
        elif not word.startswith(("-o", "--out=")):
            words.append(word)
    return shlex.join(words)


def kept_columns(
    by: Sequence[str] | None, quality: str | None = None, out: Path | None = None
) -> list[str] | None:
    """The metadata that a score file's reader must keep; None for all."""
    return None if out or quality else list(by or ())


def save(study: "Study", out: Path | None) -> None:
    """Runs that were read from a run folder keep the command that made them."""
    if out:
        from candy_bio.reports import save_runs
        from candy_bio.runs.run import Provenance

        command = Provenance(command=command_line())
        runs = [replace(run, provenance=command | run.provenance) for run in study.runs]
        save_runs(replace(study, runs=runs), out)
        say(f"Wrote {out}")


def say_readings(runs: Sequence["Run"]) -> None:
    """Say how each score file was read."""
    from candy_bio.reports.document import readings

    for line in readings(runs):
        say(printable(line))


def show(text: str, runs: Sequence["Run"], format: str) -> None:
    """Print a result. CSV has no place for how the files were read, so that is said beside it."""
    if format == "csv":
        say_readings(runs)
    print(text)
