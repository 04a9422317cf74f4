"""How often the upper end of the EER's interval falls although the system has become worse.

    python benchmarks/eer_bound.py [SYSTEMS]

The scores are simulated. Each system is made worse ten times, by moving a few random scores the wrong way.
In every second system, the first change also moves all the mated scores of one person.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from candy_bio.metrics import ScoreTable
from candy_bio.metrics.curves import equal_error_rate

PEOPLE = (8, 20, 40)
CLUSTERINGS = (0.0, 0.3, 0.6, 0.9)
"""The share of the scores' variance that belongs to people."""
MATED_TRIALS = 10
"""For each person. Each person also meets each other person once as probe and once as reference."""


def upper_ends(seed: int, name_people: bool) -> Iterator[float]:
    """Yield the upper end for one system, and again after each change for the worse."""
    rng = np.random.default_rng(seed)
    people = PEOPLE[seed % len(PEOPLE)]
    clustering = CLUSTERINGS[seed // len(PEOPLE) % len(CLUSTERINGS)]
    more_mated = np.tile(np.arange(people), MATED_TRIALS - 1)
    probes, references = (np.r_[side, more_mated] for side in np.indices((people, people)).reshape(2, -1))
    mated = probes == references
    names = {"probe_subject_id": probes, "bio_ref_subject_id": references}
    table = ScoreTable.of(pd.DataFrame(names if name_people else {"label": mated}).assign(score=0.0))

    in_mated, in_non_mated = rng.normal(size=(2, people))
    of_people = np.where(mated, in_mated[probes], (in_non_mated[probes] + in_non_mated[references]) / 2**0.5)
    scores = clustering**0.5 * of_people + (1 - clustering) ** 0.5 * rng.normal(size=mated.size)
    scores += mated * rng.uniform(3, 8)
    for step in range(11):
        yield equal_error_rate(replace(table, scores=scores)).interval[1]
        moved = rng.random(mated.size) < 0.003 * (1 + step)
        if seed % 2 and step == 0:
            moved |= mated & (probes == 0)
        scores = scores + moved * np.where(mated, -1, 1) * rng.uniform(3, 12, mated.size)


def main(systems: int = 120) -> None:
    print("| People | Changes | The upper end fell | Largest fall |\n|---|---|---|---|")
    for name_people in (False, True):
        ends = np.array([list(upper_ends(seed, name_people)) for seed in range(systems)])
        falls = 1 - ends[:, 1:] / ends[:, :-1]
        people = "named" if name_people else "not named"
        print(f"| {people} | {falls.size} | {np.count_nonzero(falls > 1e-9)} | {max(falls.max(), 0):.0%} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
