"""The format of a run folder, and reading one back."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.metrics.blocks import LARGE
from candy_bio.metrics.io.reading import read_scores
from candy_bio.metrics.judging.failures import unenrolled_rows
from candy_bio.metrics.table import ATTACK, ScoreTable
from candy_bio.runs.run import Run, StoredGroups

FORMAT_VERSION = 1
RESULTS, INPUTS, MODEL = "results.json", "inputs", "model"
_RATES_OVER_ALL_ROWS = ("fmr", "fnmr", "iapar_pooled", "apnrr", "bpnrr")


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[-80:].strip("-") or "run"


def score_file(folder: Path, unit: str, group: str, main_unit: str, table: ScoreTable | None = None) -> Path:
    """Where the `table` is to be written, or with none, where it was."""
    path = folder / f"{f'{slug(unit)}-' * (unit != main_unit)}scores-{slug(group)}.parquet"
    large = path.exists() if table is None else table.pairs is not None and len(table) > LARGE
    return path if large else path.with_suffix(".csv")


def load_runs(folder: str | PathLike[str]) -> list[Run]:
    """The runs of a folder that `save_runs` wrote. Their figures come afresh from the score files.

    Parameters
    ----------
    folder : path
        A run folder. It is refused if a score file has lost rows.

    Returns
    -------
    list of Run
        Each keeps the thresholds that it printed.
    """
    path = Path(folder) / RESULTS
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {RESULTS}")
    try:
        results = json.loads(path.read_text("utf-8-sig"))
        if results["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {results['format_version']}, and this candy-bio reads up to "
                f"{FORMAT_VERSION}; upgrade it"
            )
        printed = iter(results["results"])  # by run, unit and criterion
        return [_load(Path(folder), description, printed) for description in results["runs"]]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration) as error:
        raise InputError(
            f"{path} is damaged ({type(error).__name__}: {error}); give the score files beside it instead"
        ) from None


def _load(folder: Path, description: dict[str, Any], printed: Iterator[dict[str, Any]]) -> Run:
    units, part = description.pop("units"), description.pop("folder")
    distance = description.pop("distance")  # the files hold their negatives, since Bob reads nothing else
    folder = folder / Path(part).name
    tables = {}
    for unit, groups in units.items():
        results = [next(printed) for _ in description["criteria"]]
        files = {group: score_file(folder, unit, group, next(iter(units))) for group in groups}
        tables[unit] = StoredGroups(
            {
                group: replace(_whole_table(file, results[0]["groups"][group]), distance=distance)
                for group, file in files.items()
            },
            {result["criterion"]: float(result["threshold"]) for result in results},
        )
    description.update(criteria=tuple(description["criteria"]), notes=tuple(description["notes"]))
    inputs = {
        path.relative_to(folder).as_posix(): path for path in (folder / INPUTS).rglob("*") if path.is_file()
    }
    return Run(**description, tables=tables, kept=folder.absolute(), inputs=inputs)


def _whole_table(file: Path, figures: dict[str, Any]) -> ScoreTable:
    """The file's table, if it has every trial that the run counted in `figures`."""
    advice = "copy the run folder again, or repeat the run"
    if file.suffix == ".csv" and file.is_file():
        with file.open("rb") as stream:
            stream.seek(max(file.stat().st_size - 1, 0))
            if stream.read() != b"\n":
                raise InputError(f"{file} was cut short: its last line has no end; {advice}")
    table = read_scores(file)
    counted = sum(figures.get(rate, {}).get("trials", 0) for rate in _RATES_OVER_ALL_ROWS)
    found = len(table)
    if unscored := figures.get("unscored"):
        counted += unscored["mated"] + unscored["non_mated"]
        found -= int(
            np.count_nonzero(unenrolled_rows(table) & (table.kinds == ATTACK))
        )  # they are in no rate
    if found != counted:
        fault = "was cut short" if found < counted else "was changed"
        raise InputError(
            f"{file} {fault}: it has {found:,} trials, and the run counted {counted:,}; {advice}"
        )
    return table
