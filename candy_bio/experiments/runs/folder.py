"""The format of a run folder, and reading one back."""

import json
import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.experiments.runs.run import Run
from candy_bio.metrics.io.reading import read_scores

FORMAT_VERSION = 1
RESULTS = "results.json"


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[-80:].strip("-") or "run"


def score_file(unit: str, group: str, main_unit: str) -> str:
    return f"scores-{slug(group)}.csv" if unit == main_unit else f"{slug(unit)}-scores-{slug(group)}.csv"


def load_runs(folder: str | PathLike[str]) -> list[Run]:
    """The runs of a folder that `save_runs` wrote. Their figures come afresh from the score files."""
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
        return [_load(Path(folder), description) for description in results["runs"]]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration) as error:
        raise InputError(
            f"{path} is damaged ({type(error).__name__}: {error}); give the score files beside it instead"
        ) from None


def _load(folder: Path, description: dict[str, Any]) -> Run:
    units, part = description.pop("units"), description.pop("folder")
    distance = description.pop("distance")  # the files hold their negatives, since Bob reads nothing else
    folder = folder / Path(part).name
    tables = {
        unit: {
            group: replace(
                read_scores(folder / score_file(unit, group, next(iter(units)))), distance=distance
            )
            for group in groups
        }
        for unit, groups in units.items()
    }
    description.update(criteria=tuple(description["criteria"]), notes=tuple(description["notes"]))
    return Run(**description, tables=tables)
