"""Whether a difference can be tested when the training of a method is random.

Two trainings of one network can differ by far more than chance in the choice of people explains. So a test
that involves a randomly trained method must include its spread over seeds, and with too few seeds there is
no test.
"""

from collections.abc import Iterable, Sequence

from candy_bio.core.names import first_few
from candy_bio.reports.lines import Entry, Line, distinct
from candy_bio.runs.parts import part_of

FEWEST_SEEDS = 3
"""The fewest trainings of a random method that allow a test.

Two are too few. If half of all trainings fail, then in 1 comparison of 8 both seeds fail on one side and
neither fails on the other, which looks like a large and steady difference.
"""


def is_random(*lines: Line) -> bool:
    """Whether the training of any of these methods is random."""
    return any(part.run.training_seeds for line in lines for part in line.parts)


def has_too_few_seeds(line: Line) -> bool:
    """Whether some step's training is random, and had too few different seeds to show its spread."""
    seeds: dict[str, set[int]] = {}
    for part in line.parts:
        for step, seed in part.run.training_seeds.items():
            seeds.setdefault(step, set()).add(seed)
    return any(len(own) < FEWEST_SEEDS for own in seeds.values())


def by_repeat(first: Line, second: Line) -> list[tuple[list[Entry], list[Entry]]]:
    """For each repeat, the folds of the first line and the same folds of the second."""
    repeats: dict[int | None, tuple[list[Entry], list[Entry]]] = {}
    for one, other in zip(first.parts, second.parts, strict=False):
        first_folds, second_folds = repeats.setdefault(part_of(one.run).seed, ([], []))
        first_folds.append(one)
        second_folds.append(other)
    return list(repeats.values())


def untested_methods(lines: Iterable[Line]) -> list[str]:
    """The names of the methods that have too few seeds."""
    return distinct(line.labels["pipeline"] for line in lines if has_too_few_seeds(line))


def why_untested(methods: Sequence[str]) -> str:
    """A sentence, without its full stop, that says why these methods get no verdict."""
    names = first_few([f'"{name}"' if "," in name else name for name in methods], 4)
    return (
        f"No difference is tested that involves {names}, whose training is random and had fewer than "
        f"{FEWEST_SEEDS} seeds"
    )
