"""How often the 95% intervals hold the true rate, when errors cluster by person.

Scores are normal with unit variance. A share of it belongs to the person, or for non-mated scores to the two
people and to the pair, so every true rate is known exactly. Usage: interval_coverage.py [REPEATS]
"""

import sys
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from candy_bio.metrics import ScoreTable, evaluate, paired_difference
from candy_bio.metrics.judging.figures import pad_figures
from candy_bio.metrics.labels import Labels


class Design(NamedTuple):
    people: int
    probes: int
    """For each person."""
    impostors: int
    """For each probe."""
    fmr: float
    fnmr: float
    clustering: float
    """The share of the scores' variance that belongs to people."""


CLUSTERINGS = (0.0, 0.2, 0.5)
DESIGNS = [
    Design(people, probes, impostors, fmr, fnmr, clustering)
    for people, probes, impostors, fmr, fnmr in (
        (6, 20, 5, 0.10, 0.15),
        (20, 10, 10, 0.05, 0.10),
        (60, 36, 3, 0.002, 0.02),
        (60, 12, 30, 0.01, 0.05),
        (300, 4, 20, 0.001, 0.03),
    )
    for clustering in CLUSTERINGS
]
SPECIES_APCER = (0.15, 0.12, 0.05, 0.01)
OTHER_APCERS = ((0.30, 0.05, 0.02, 0.01), (0.15, 0.15, 0.02, 0.01), (0.10,) * 4, (0.03, 0.02, 0.01, 0.01))


def people_labels(codes: Any, count: int) -> Labels:
    return Labels(codes, [f"{person:03}" for person in range(count)])


def matchers(design: Design, rng: np.random.Generator) -> list[ScoreTable]:
    """Two equally good matchers on the same trials, whose scores have a correlation of 0.7."""
    count, share = design.people, design.clustering
    probes = np.repeat(np.arange(count), design.probes * (1 + design.impostors))
    mated = np.arange(probes.size) % (1 + design.impostors) == 0
    references = np.where(mated, probes, (probes + rng.integers(1, count, probes.size)) % count)
    pairs = np.minimum(probes, references) * count + np.maximum(probes, references)

    def noise() -> Any:
        goats, lambs = rng.standard_normal((2, count))
        alike = rng.standard_normal(count * count)
        shared = np.where(
            mated, goats[probes], (lambs[probes] + lambs[references] + alike[pairs] * 2**0.5) / 2
        )
        return share**0.5 * shared + (1 - share) ** 0.5 * rng.standard_normal(probes.size)

    means, first = np.where(mated, -ndtri(design.fnmr), ndtri(design.fmr)), noise()
    columns = {
        "probe_subject_id": people_labels(probes, count),
        "bio_ref_subject_id": people_labels(references, count),
    }
    return [
        ScoreTable.from_columns(columns, {"score": means + scores}, "simulated")
        for scores in (first, 0.7 * first + 0.51**0.5 * noise())
    ]


def detector(
    design: Design, rng: np.random.Generator, apcers: tuple[float, ...] = SPECIES_APCER
) -> ScoreTable:
    """Bona fide scores of everyone, and ten attacks of each species on each of up to ten targets."""
    kinds = np.r_[np.zeros(design.people * design.probes, dtype=int), np.repeat(np.arange(1, 5), 100)]
    people = np.r_[
        np.repeat(np.arange(design.people), design.probes),
        np.tile(np.arange(100) % min(10, design.people), 4),
    ]
    shared = rng.standard_normal((5, design.people))[kinds, people]
    noise = design.clustering**0.5 * shared + (1 - design.clustering) ** 0.5 * rng.standard_normal(kinds.size)
    columns = {
        "person": people_labels(people, design.people),
        "is_bonafide": Labels((kinds == 0).astype(int), ["False", "True"]),
        "attack_type": Labels(kinds, ["", "a", "b", "c", "d"]),
    }
    return ScoreTable.from_columns(
        columns, {"score": ndtri([1 - design.fnmr, *apcers])[kinds] + noise}, "simulated"
    )


def coverage(design: Design, repeats: int, seed: int = 0) -> dict[str, float]:
    rng, held = np.random.default_rng(seed), defaultdict(list)
    for _ in range(repeats):
        first, second = matchers(design, rng)
        figures = evaluate({"dev": first}, "threshold=0").groups["dev"]
        pad = evaluate({"dev": detector(design, rng)}, "threshold=0").groups["dev"]
        for name, figure, truth in (
            ("FMR", figures["fmr"], design.fmr),
            ("FNMR", figures["fnmr"], design.fnmr),
            ("HTER", figures["hter"], (design.fmr + design.fnmr) / 2),
            ("EER", figures["eer"], ndtr((ndtri(design.fmr) + ndtri(design.fnmr)) / 2)),
            ("difference", paired_difference(first, second, thresholds=(0, 0)).half_total, 0),
            ("one species", pad["species"]["a"], SPECIES_APCER[0]),
            ("worst species", pad["apcer"], SPECIES_APCER[0]),
        ):
            held[name].append(figure.interval[0] <= truth <= figure.interval[1])
    return {name: 100 * float(np.mean(outcomes)) for name, outcomes in held.items()}


def worst_coverage(apcers: tuple[float, ...], clustering: float, repeats: int) -> float:
    rng, design = np.random.default_rng(0), Design(20, 10, 0, 0, 0.1, clustering)
    intervals = [pad_figures(detector(design, rng, apcers), 0)["apcer"].interval for _ in range(repeats)]
    return 100 * float(np.mean([low <= max(apcers) <= high for low, high in intervals]))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def worst_species_table(repeats: int) -> None:
    print_header("APCERs (%)", *(f"clustering {share}" for share in CLUSTERINGS))
    for apcers in OTHER_APCERS:
        found = [worst_coverage(apcers, share, repeats) for share in CLUSTERINGS]
        print_row(", ".join(f"{100 * rate:g}" for rate in apcers), *(f"{share:.1f}" for share in found))


def main() -> None:
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for seed, design in enumerate(DESIGNS):
        found = coverage(design, repeats, seed)
        if seed == 0:
            print_header("people", "mated", "non-mated", "true FMR, FNMR", "clustering", *found)
        mated, rates = design.people * design.probes, f"{100 * design.fmr:g}%, {100 * design.fnmr:g}%"
        shares = [f"{share:.1f}" for share in found.values()]
        print_row(design.people, mated, mated * design.impostors, rates, design.clustering, *shares)
    print()
    worst_species_table(repeats)


if __name__ == "__main__":
    main()
