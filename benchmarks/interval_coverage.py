"""How often the 95% intervals hold the true rate, when errors cluster by person.

Scores are normal with unit variance. A share of it belongs to the person, or for non-mated scores to the two
people and to the pair, so every true rate is known exactly. Beside an interval's median width stands the
spread of the middle 95% of the measured rates. Usage: interval_coverage.py [REPEATS]
"""

import sys
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from candy_bio.metrics import People, ScoreTable, half_total, paired_difference
from candy_bio.metrics.curves import equal_error_rate, rates_at
from candy_bio.metrics.rates import ErrorCounter, worst
from candy_bio.metrics.table.labels import Labels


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
    of_pairs: float = 0.5
    """The part of that share which, in a non-mated score, belongs to the pair and to neither person alone."""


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
DESIGNS += [
    Design(4, 18, 3, 0.01, 0.03, 0.5),
    Design(4, 50, 3, 0.001, 0.001, 0.5),
    Design(5, 30, 4, 0.03, 0.03, 0.0),
    Design(5, 30, 4, 0.03, 0.03, 0.5),
    Design(10, 40, 9, 0.003, 0.01, 0.5),
    Design(20, 20, 19, 0.01, 0.03, 0.5),
    Design(20, 20, 19, 0.01, 0.03, 0.5, of_pairs=0),
    Design(40, 20, 10, 0.004, 0.004, 0.2),
    Design(40, 20, 10, 0.004, 0.004, 0.5),
    Design(60, 20, 10, 0.001, 0.001, 0.5),
    Design(60, 20, 10, 0.03, 0.03, 0.5, of_pairs=0),
]
DETECTORS = (
    (6, (0.15, 0.12, 0.05, 0.01)),
    (10, (0.15, 0.12, 0.05, 0.01)),
    (10, (0.30, 0.05, 0.02, 0.01)),
    (10, (0.15, 0.15, 0.02, 0.01)),
    (10, (0.10,) * 4),
    (10, (0.03, 0.02, 0.01, 0.01)),
)
"""The number of targets, and each species' APCER."""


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
        in_mated, in_non_mated = rng.standard_normal((2, count))
        alike = rng.standard_normal(count * count)
        both = (1 - design.of_pairs) ** 0.5 * (in_non_mated[probes] + in_non_mated[references]) / 2**0.5
        shared = np.where(mated, in_mated[probes], both + design.of_pairs**0.5 * alike[pairs])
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


def holds(figure: Any, truth: float) -> bool:
    return bool(figure.interval[0] <= truth <= figure.interval[1])


def coverage(design: Design, repeats: int, seed: int) -> dict[str, str]:
    rng, held, widths = np.random.default_rng(seed), defaultdict(list), defaultdict(list)
    for _ in range(repeats):
        first, second = matchers(design, rng)
        [(fmr, fnmr)] = rates_at(first, [0])
        for name, figure, truth in (
            ("FMR", fmr, design.fmr),
            ("FNMR", fnmr, design.fnmr),
            ("HTER", half_total(fmr, fnmr), (design.fmr + design.fnmr) / 2),
            ("EER", equal_error_rate(first), ndtr((ndtri(design.fmr) + ndtri(design.fnmr)) / 2)),
            ("difference", paired_difference(first, second, thresholds=(0, 0)).half_total, 0),
        ):
            held[name].append(holds(figure, truth))
        for name, rate in (("FMR", fmr), ("FNMR", fnmr)):
            widths[name].append((rate.interval[1] - rate.interval[0], rate.rate))
    cells = {name: f"{100 * np.mean(outcomes):.1f}" for name, outcomes in held.items()}
    for name, found in widths.items():
        spread = np.ptp(np.quantile(np.array(found)[:, 1], (0.025, 0.975)))
        cells[f"{name} width/spread"] = f"{100 * np.median(np.array(found)[:, 0]):.2f}/{100 * spread:.2f}"
    return cells


def species_coverage(targets: int, apcers: tuple[float, ...], clustering: float, repeats: int) -> str:
    """Of the first species' APCER, and of the worst's, with 100 attacks of each."""
    rng, owners, held = np.random.default_rng(0), np.arange(100) % targets, []
    attacks = ErrorCounter(np.ones(100, dtype=bool), People.of(owners))
    for _ in range(repeats):
        noise = clustering**0.5 * rng.standard_normal((4, targets))[:, owners]
        noise += (1 - clustering) ** 0.5 * rng.standard_normal((4, 100))
        rates = [attacks.rate(accepted) for accepted in noise + ndtri(apcers)[:, None] >= 0]
        held.append((holds(rates[0], apcers[0]), holds(worst(rates), max(apcers))))
    return "/".join(f"{100 * share:.1f}" for share in np.mean(held, axis=0))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def main() -> None:
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for seed, design in enumerate(DESIGNS):
        found = coverage(design, repeats, seed)
        if seed == 0:
            print_header("people", "mated", "non-mated", "true FMR, FNMR", "clustering", *found)
        mated, rates = design.people * design.probes, f"{100 * design.fmr:g}%, {100 * design.fnmr:g}%"
        clustering = f"{design.clustering}{'' if design.of_pairs else '*'}"
        print_row(design.people, mated, mated * design.impostors, rates, clustering, *found.values())
    print()
    print_header("targets", "APCERs (%)", *(f"clustering {share}" for share in CLUSTERINGS))
    for targets, apcers in DETECTORS:
        shares = [species_coverage(targets, apcers, share, repeats) for share in CLUSTERINGS]
        print_row(targets, ", ".join(f"{100 * rate:g}" for rate in apcers), *shares)


if __name__ == "__main__":
    main()
