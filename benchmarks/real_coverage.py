"""How often the 95% intervals hold the true rate, on real scores.

A dataset's people stand for a population, so its own error rate is the true one. A study draws some of those
people with replacement. Each cell is the lowest coverage at three thresholds. Usage: real_coverage.py [DRAWS]
"""

import sys

import numpy as np
from harness import prepared_data, real_data

import candy_bio
from candy_bio.metrics import ScoreTable, choose_threshold, read_scores
from candy_bio.metrics.curves import rates_at
from candy_bio.metrics.intervals import Tallies, clustered_interval
from candy_bio.metrics.rates import Rate

CRITERIA = ("fmr=0.1%", "fmr=1%", "eer")
STUDY_SIZES = (4, 8, 16, 32)


def populations() -> dict[str, ScoreTable]:
    """Each dataset's scores with each of its matchers. `ridge` makes too few errors to tell anything."""
    tables = {}
    for folder, protocol, anatomy, pipelines in (
        (real_data() / "dorsal_two_visits", "across", "crop", ("mc", "wld", "pc")),
        (prepared_data() / "finger_two_visits", "across", "finger", ("mc", "wld", "pc")),
        (real_data() / "dorsal", "all", "dorsal", ("sift",)),
    ):
        for pipeline in pipelines:
            lists, images = folder / "protocols" / protocol, folder / "images"
            run = candy_bio.verify(lists, pipeline, data=images, anatomy=anatomy)
            tables[f"{folder.name}, {pipeline}"] = run.score_tables[run.main_unit]["dev"]
    for matcher in ("mc", "wld"):
        rows = read_scores(real_data() / f"scores/vera/{matcher}-nom.txt.gz").to_frame()
        for side in ("bio_ref", "probe"):
            rows[f"{side}_person"] = rows[f"{side}_subject_id"].str.split("_").str[0]
        tables[f"VERA, {matcher}"] = ScoreTable.of(rows)

    # The hardest case that is known: three of these people cause nearly all the false non-matches.
    everyone = tables["dorsal_two_visits, wld"]
    probes, references, _ = everyone.persons()
    tables["dorsal_two_visits, wld, the first 20 people"] = everyone[(probes < 20) & (references < 20)]
    return tables


def coverage(population: Rate, size: int, draws: int, rng: np.random.Generator) -> float:
    """The share of studies of this many people whose interval holds the population's rate."""
    errors, trials = population.tallies.errors, population.tallies.trials
    held = []
    while len(held) < draws:
        people = rng.integers(len(trials), size=size)
        # A person who is drawn twice stands for two people, whom the data has never compared.
        is_known = (people[:, None] != people) | np.eye(size, dtype=bool)
        cells = np.ix_(people, people)
        study = Tallies(errors[cells] * is_known, trials[cells] * is_known, size)
        if study.trials.any():
            low, high = clustered_interval(study)
            held.append(low <= population.rate <= high)
    return float(np.mean(held))


def main() -> None:
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    rng = np.random.default_rng(0)
    print("| Scores | Rate |", " | ".join(f"{size} people" for size in STUDY_SIZES), "|")
    print("|---" * (2 + len(STUDY_SIZES)) + "|")
    for name, table in populations().items():
        mated, non_mated = table.classes.mated, table.classes.non_mated
        thresholds = sorted(choose_threshold(mated, non_mated, criterion) for criterion in CRITERIA)
        fmrs, fnmrs = zip(*rates_at(table, thresholds), strict=True)
        for title, rates in (("FMR", fmrs), ("FNMR", fnmrs)):
            lowest = [min(coverage(rate, size, draws, rng) for rate in rates) for size in STUDY_SIZES]
            print(f"| {name} | {title} |", " | ".join(f"{share:.1%}" for share in lowest), "|", flush=True)


if __name__ == "__main__":
    main()
