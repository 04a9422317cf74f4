"""The format of a run folder: how results.json describes a run, and reading a folder back."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from candy_bio.controls.control import Control
from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.json_values import json_ready
from candy_bio.metrics.io.reading import read_scores
from candy_bio.metrics.judging.failures import unenrolled_rows
from candy_bio.metrics.table import ATTACK, ScoreTable
from candy_bio.metrics.table.arrays import is_large
from candy_bio.runs.cost import Cost
from candy_bio.runs.job import Job, Part
from candy_bio.runs.migration import upgraded
from candy_bio.runs.run import Candidate, Run
from candy_bio.runs.thresholds import Thresholds

FORMAT_VERSION = 2
RESULTS, INPUTS, MODEL = "results.json", "inputs", "model"
CODE = f"{INPUTS}/code"
SEARCH = "search"
"""In the name of a score file, this stands in the place of a group for a fold's `searches`."""
_PLAIN_FIELDS = (
    "task",
    "protocol",
    "pipeline",
    "data",
    "simulated",
    "data_fingerprint",
    "published",
    "provenance",
    "model_history",
    "training_seeds",
    "closed_set",
)
"""The fields of a run that JSON holds as they are."""
_RATES_OVER_ALL_ROWS = ("fmr", "fnmr", "iapar_pooled", "apnrr", "bpnrr")


def slug(text: str) -> str:
    """The text as a name that any file system takes."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[-80:].strip("-") or "run"


def score_file(folder: Path, unit: str, group: str, main_unit: str, table: ScoreTable | None = None) -> Path:
    """The path to which `table` is to be written. Without a table, the path that it was written to."""
    prefix = "" if unit == main_unit else f"{slug(unit)}-"
    parquet = folder / f"{prefix}scores-{slug(group)}.parquet"
    if table is None:
        is_parquet = parquet.exists()
    else:
        is_parquet = table.pairs is not None and is_large(len(table))
    return parquet if is_parquet else parquet.with_suffix(".csv")


def detector_file(folder: Path, group: str) -> Path:
    """The path of a detector's own score file, whose rows need not be the matcher's probes."""
    return folder / f"detector-{slug(group)}.csv"


def describe(run: Run) -> dict[str, Any]:
    """All that results.json says of a run beside its figures."""
    return {name: getattr(run, name) for name in _PLAIN_FIELDS} | {
        "criteria": list(run.criteria),
        "notes": list(run.notes),
        "job": json_ready(asdict(run.job)) if run.job else None,
        "account": asdict(run.account) if run.account else None,
        "part": run.part._asdict() if run.part else None,
        "thresholds": run.thresholds.to_json(),
        "sweep": [json_ready(candidate._asdict()) for candidate in run.sweep],
        "searches": {unit: len(table) for unit, table in run.searches.items()},
        "loss_curves": json_ready(run.loss_curves),
        "cost": run.cost._asdict() if run.cost else None,
        "controls": [json_ready(asdict(control)) for control in run.controls],
        "distance": any(table.distance for table in run.score_tables[run.main_unit].values()),
        "pad_distance": any(table.pad_distance for table in run.score_tables[run.main_unit].values()),
        "units": {unit: list(groups) for unit, groups in run.tables.items()},
    }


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
        descriptions = results["runs"]
        if results["format_version"] == 1:
            descriptions = map(upgraded, descriptions)
        printed = iter(results["results"])  # by run, unit and criterion
        return [_load(Path(folder), description, printed) for description in descriptions]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, StopIteration) as error:
        raise InputError(
            f"{path} is damaged ({type(error).__name__}: {error}); give the score files beside it instead"
        ) from None


def _load(top: Path, description: dict[str, Any], printed: Iterator[dict[str, Any]]) -> Run:
    """The run that `describe` described. It takes its own results from the start of `printed`."""
    folder = top / Path(description["folder"]).name
    main_unit = next(iter(description["units"]))
    tables: dict[str, dict[str, ScoreTable]] = {}
    thresholds = {}
    for unit, groups in description["units"].items():
        results = [next(printed) for _ in description["criteria"]]
        thresholds[unit] = {result["criterion"]: float(result["threshold"]) for result in results}
        tables[unit] = {}
        for group in groups:
            table = _whole_table(score_file(folder, unit, group, main_unit), results[0]["groups"][group])
            if (detector := detector_file(folder, group)).is_file():
                table = replace(table, detector=read_scores(detector, pad=True))
            # The files hold the negatives of distances, since Bob reads nothing else.
            tables[unit][group] = replace(
                table, distance=description["distance"], pad_distance=description.get("pad_distance", False)
            )
    copies = [path for path in (folder / INPUTS).rglob("*") if path.is_file()]
    return Run(
        **{name: description[name] for name in _PLAIN_FIELDS},
        tables=tables,
        criteria=tuple(description["criteria"]),
        notes=tuple(description["notes"]),
        kept=folder.absolute(),
        inputs={path.relative_to(folder).as_posix(): path for path in copies},
        job=Job.from_json(description["job"]) if description["job"] else None,
        account=Account(**description["account"]) if description["account"] else None,
        part=Part(**description["part"]) if description["part"] else None,
        thresholds=replace(Thresholds.from_json(description["thresholds"]), printed=thresholds),
        sweep=tuple(Candidate(**candidate) for candidate in description["sweep"]),
        searches={
            unit: _searches(score_file(folder, unit, SEARCH, main_unit), count)
            for unit, count in description["searches"].items()
        },
        loss_curves=description.get("loss_curves", {}),
        cost=Cost(**description["cost"]) if description["cost"] else None,
        controls=tuple(map(Control.from_json, description.get("controls", ()))),
    )


def _searches(file: Path, count: int) -> ScoreTable:
    """The file's table, if it has the `count` trials that were written."""
    table = read_scores(file)
    if len(table) != count:
        raise InputError(f"{file} has {len(table):,} trials, and the run wrote {count:,}; copy it again")
    return table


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
        is_in_no_rate = unenrolled_rows(table) & (table.kinds == ATTACK)
        found -= int(np.count_nonzero(is_in_no_rate))
    if found != counted:
        fault = "was cut short" if found < counted else "was changed"
        raise InputError(
            f"{file} {fault}: it has {found:,} trials, and the run counted {counted:,}; {advice}"
        )
    return table
