"""The hardest trials: those that went furthest past the threshold, or came nearest to it."""

from collections.abc import Iterator
from typing import NamedTuple

from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, NON_MATED
from candy_bio.metrics.table.selecting import hardest_rows
from candy_bio.reports.lines import Entry, Line
from candy_bio.reports.thresholds import ShortThresholds
from candy_bio.runs.parts import part_of

SHOWN = 6


class HardTrial(NamedTuple):
    """One row of a table of the hardest trials."""

    keys: tuple[str, ...]
    """The key of the reference if there is one, and then of the probe. `inspect` takes them in this order."""
    subjects: str
    score: float
    threshold: float
    """As the report's tables round it."""
    accepted: bool
    wrong: bool
    margin: float
    """How far the score is on the right side of the threshold. It is negative for an error."""
    place: str
    """The trial's fold and repeat, if its line has several."""
    has_pictures: bool
    """Whether the report's pictures show this trial. They are clean, and if simulated of the first seed."""

    @property
    def score_text(self) -> str:
        """The score with six digits, or with all of them if six would put it across the threshold."""
        rounded = float(f"{self.score:.6g}")
        stays_above = rounded > self.threshold and self.score > self.threshold
        stays_below = rounded < self.threshold and self.score < self.threshold
        return f"{self.score:.6g}" if stays_above or stays_below else repr(self.score)


def hardest_trials(line: Line, thresholds: ShortThresholds) -> Iterator[tuple[str, list[HardTrial]]]:
    """For each class of the evaluated group, a title and its hardest trials among all folds and repeats.

    Each fold has a threshold of its own, so trials are ranked by their margins and not by their scores.
    """
    for kind in (MATED, NON_MATED, ATTACK):
        trials: list[HardTrial] = []
        for part in line.parts:
            trials += _hardest_of(part, kind, thresholds.of(part), is_one_of_many=line.pooled)
        each_once: dict[tuple[object, ...], HardTrial] = {}
        for trial in sorted(trials, key=lambda trial: trial.margin):
            each_once.setdefault((trial.keys, trial.subjects), trial)  # repeats evaluate the same trials
        if each_once:
            title = f"Hardest {KIND_NAMES[line.task][kind]} trials on {line.whole.group}"
            yield title, list(each_once.values())[:SHOWN]


def _hardest_of(entry: Entry, kind: int, threshold: float, *, is_one_of_many: bool) -> Iterator[HardTrial]:
    """The hardest trials of one class in one fold. There are none if the scores do not name their samples."""
    table, cut, part = entry.table, entry.result.cut, part_of(entry.run)
    key_columns = [column for role in ("reference_key", "probe_key") if (column := table.role(role))]
    if table.role("probe_key") is None:
        return
    roles = ["reference_subject", "probe_subject"]
    if kind == ATTACK:
        roles.append("species")
    subject_columns = [column for role in roles if (column := table.role(role))]
    is_simulated_repeat = entry.run.simulated and part.seed is not None

    for row in hardest_rows(table, kind, SHOWN):
        score = float(table.scores[row])
        accepted = score >= cut
        yield HardTrial(
            keys=tuple(column.at(row) for column in key_columns),
            subjects=" / ".join(column.at(row) for column in subject_columns),
            score=-score if table.distance else score,
            threshold=threshold,
            accepted=accepted,
            wrong=accepted != (kind == MATED),
            margin=score - cut if kind == MATED else cut - score,
            place=part.suffix if is_one_of_many else "",
            has_pictures=not part.condition and not is_simulated_repeat,
        )
