"""How often a randomly trained method is called significantly different from itself, and from a worse one.

    python benchmarks/seeds.py [DRAWS]

The scores are simulated. Each training has a separation of its own between mated and non-mated scores.
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from candy_bio.core.tables.formats import WORSE
from candy_bio.metrics import ScoreTable
from candy_bio.metrics.table import MATED
from candy_bio.reports import Run, Study
from candy_bio.reports.tables.methods import methods_table
from candy_bio.runs.job import Part
from candy_bio.runs.parts import as_part

PEOPLE, PROBES = 30, 8
Separation = Callable[[np.random.Generator], float]
TRAININGS: dict[str, Separation] = {
    "varies": lambda rng: rng.normal(3, 0.5),
    "fails half of the time": lambda rng: rng.choice([1.5, 3.5]),
}


def trials() -> ScoreTable:
    probe, reference = np.indices((PEOPLE * PROBES, PEOPLE)).reshape(2, -1)
    columns = {"probe_key": probe, "probe_subject_id": probe // PROBES, "bio_ref_subject_id": reference}
    return ScoreTable.of(pd.DataFrame(columns | {"score": 0.0}))


def draw(
    table: ScoreTable, rng: np.random.Generator, training: Separation, seeds: int, loss: float
) -> list[Run]:
    """Two methods on the same people. The second one's separation is less by `loss`."""
    mated = table.kinds == MATED
    people = rng.normal(0, 0.5, PEOPLE)[table.columns["probe_subject_id"].codes]
    shared = people * mated + rng.normal(0, 0.8, len(table))
    runs = []
    for name, less in (("first", 0), ("second", loss)):
        for seed in range(seeds):
            scores = shared + rng.normal(0, 0.6, len(table)) + (training(rng) - less) * mated
            tables = {"finger": {"dev": replace(table, scores=scores)}}
            run = Run(
                "verification", "P", name, "", True, tables, ("fmr=1%",), "", training_seeds={"net": seed}
            )
            runs.append(as_part(run, Part("P", seed=seed)))
    return runs


def verdicts(runs: list[Run]) -> tuple[bool, bool]:
    """Whether the table of results has a mark, and whether the comparison is significant."""
    study = Study(runs)
    rows = methods_table(study.lines, ["fnmr"]).rows
    return any(WORSE in cell for row in rows for cell in row), bool(study.line_comparisons[0].significant)


def main(draws: int = 200) -> None:
    print("| Training | Seeds | Second method | Marked | Significant |\n|---|---|---|---|---|")
    table, rng = trials(), np.random.default_rng(0)
    cases = [("varies", 1, 0.0), ("varies", 3, 0.0), ("varies", 5, 0.0), ("fails half of the time", 3, 0.0)]
    for name, seeds, loss in [*cases, ("varies", 3, 1.5), ("varies", 5, 1.5)]:
        found = []
        for _ in range(draws):
            runs = draw(table, rng, TRAININGS[name], seeds, loss)
            if seeds == 1:  # this shows what a test that knows nothing of seeds would say
                runs = [replace(run, training_seeds={}) for run in runs]
            found.append(verdicts(runs))
        marked, significant = np.mean(found, axis=0)
        count, second = seeds if seeds > 1 else "1, ignored", "worse" if loss else "the same"
        print(f"| {name} | {count} | {second} | {marked:.1%} | {significant:.1%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
