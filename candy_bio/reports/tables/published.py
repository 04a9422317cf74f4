"""The figures that the two papers print, from published.toml. They stand only beside a run on real data."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files

from candy_bio.core.tables.formats import Table
from candy_bio.runs.run import Run


def published_tables(runs: Sequence[Run]) -> list[Table]:
    """The rows of the papers' tables for each protocol that was run on a paper's own dataset."""
    on_real_data = [run for run in runs if run.published and not run.simulated]
    if not on_real_data:
        return []
    text = files("candy_bio.reports").joinpath("published.toml").read_text("utf-8")
    tables = []
    for table in tomllib.loads(text)["table"]:
        dataset_and_task = (table["dataset"], table["task"])
        protocols = {run.protocol for run in on_real_data if (run.published, run.task) == dataset_and_task}
        rows = [row for row in table["rows"] if table.get("protocol", row[0]) in protocols]
        if rows:
            columns = [_column(name) for name in table["columns"]]
            tables.append(Table(f"Published, not measured here (%). {table['title']}", columns, rows))
    return tables


def _column(name: str) -> tuple[str, str]:
    """The shared heading and the column's own, from "shared|own" or from "own"."""
    shared, _, own = name.rpartition("|")
    return shared, own
