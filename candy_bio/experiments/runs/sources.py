"""Runs from what a user has on disk: run folders, or anyone's score files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from candy_bio.core.errors import InputError
from candy_bio.metrics.io.joining import add_attacks, add_pad_scores
from candy_bio.metrics.io.reading import read_score_lists, read_scores
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.thresholds import Criterion
from candy_bio.experiments.runs.folder import load_runs
from candy_bio.experiments.runs.run import Run

Source = Path | tuple[Path, Path]
"""A score file, or a list of mated scores with one of non-mated scores."""


@dataclass(frozen=True)
class Reading:
    """How score files are to be read and judged."""

    criteria: Sequence[str] = ()
    pad: bool = False
    distance: bool = False
    columns: Sequence[str] | None = ()
    """The metadata to keep; None for all."""
    pad_threshold: float | None = None

    def table(self, source: Source) -> ScoreTable:
        if isinstance(source, tuple):
            return read_score_lists(*source, pad=self.pad, distance=self.distance)
        return read_scores(source, pad=self.pad, distance=self.distance, columns=self.columns)


def list_pairs(mated: Sequence[Path], non_mated: Sequence[Path]) -> list[Source]:
    if len(mated) != len(non_mated):
        raise InputError(f"got {len(mated)} --mated and {len(non_mated)} --non-mated lists; they go in pairs")
    return list(zip(mated, non_mated, strict=True))


def _path(source: Source) -> Path:
    return source[0] if isinstance(source, tuple) else source


def run_from_files(
    sources: Sequence[Source], reading: Reading, attacks: Sequence[Path] = (), pad_scores: Sequence[Path] = ()
) -> Run:
    """One system's dev and perhaps eval scores. A single `attacks` file belongs to the last group."""
    for criterion in reading.criteria:
        Criterion.parse(criterion)
    if not 1 <= len(sources) <= 2:
        raise InputError(
            f"give dev and perhaps eval scores, not {len(sources)} files; for several systems use compare"
        )
    if len(attacks) > len(sources) or len(pad_scores) not in (0, len(sources)):
        raise InputError("give --attacks and --pad-scores once for each group, dev first")
    tables = [reading.table(source) for source in sources]
    for place, path in enumerate(attacks, len(tables) - len(attacks)):
        tables[place] = add_attacks(tables[place], path)
    for place, path in enumerate(pad_scores):
        tables[place] = add_pad_scores(tables[place], read_scores(path, pad=True, columns=()))
    for table in tables:
        if reason := table.missing_class():
            raise InputError(reason)
        if reading.pad_threshold is not None and table.pad_scores is None:
            raise InputError(
                f"{table.name} has no pad_score column; give the detector's scores with --pad-scores"
            )
    if pad_scores and reading.pad_threshold is None:
        raise InputError(
            "--pad-scores needs --pad-threshold; candy-bio metrics --pad prints one for the detector's scores"
        )
    groups = dict(zip(("dev", "eval"), tables, strict=False))
    unused = tables[0].pad_scores is not None and reading.pad_threshold is None
    return Run(
        task=tables[0].task,
        protocol="",
        pipeline=_path(sources[-1]).name,
        data=", ".join(f"{table.name} ({group})" for group, table in groups.items()),
        simulated=any(table.simulated for table in tables),
        tables={"": groups},
        criteria=tuple(reading.criteria) or ("eer",),
        data_fingerprint="",
        provenance={} if reading.pad_threshold is None else {"pad_threshold": reading.pad_threshold},
        notes=("These are the matcher's rates alone; add --pad-threshold for those with the PAD.",)
        if unused
        else (),
    )


def runs_from_folder(folder: Path, reading: Reading) -> list[Run]:
    if reading.distance:
        raise InputError(
            f"{folder} is a run folder, where a higher score is always better; leave out --distance"
        )
    changed = {} if reading.pad_threshold is None else {"pad_threshold": reading.pad_threshold}
    return [
        replace(
            run, criteria=tuple(reading.criteria) or run.criteria, provenance={**run.provenance, **changed}
        )
        for run in load_runs(folder)
    ]


def gather(
    sources: Sequence[Source],
    reading: Reading,
    evals: Sequence[Path] = (),
    attacks: Sequence[Path] = (),
    labels: Sequence[str] = (),
) -> list[Run]:
    """A run for each score file, and every run of each folder. `evals` and `attacks` pair with the files."""
    files = [source for source in sources if not _path(source).is_dir()]
    if not sources:
        raise InputError("give at least one score file or run folder")
    for option, paths in (("--eval", evals), ("--attacks", attacks)):
        if paths and len(paths) != len(files):
            raise InputError(
                f"got {len(paths)} {option} for {len(files)} score files; give one for each, in order"
            )
    found: list[tuple[Path, Run]] = []
    place = 0
    for source in sources:
        if _path(source).is_dir():
            found += [(_path(source), run) for run in runs_from_folder(_path(source), reading)]
        else:
            own = slice(place, place := place + 1)
            found.append((_path(source), run_from_files([source, *evals[own]], reading, attacks[own])))
    if labels and len(labels) != len(found):
        raise InputError(f"got {len(labels)} --label for {len(found)} systems; give one for each, in order")
    names = Counter(run.name for _, run in found)
    labels = labels or [
        run.pipeline if names[run.name] == 1 else f"{run.pipeline} ({path})" if path.is_dir() else str(path)
        for path, run in found
    ]
    return [replace(run, pipeline=label) for (_, run), label in zip(found, labels, strict=True)]


def for_comparison(runs: Sequence[Run]) -> list[Run]:
    """The runs at the first one's criteria, arranged so that every one has a baseline or is one."""
    if len(runs) < 2:
        raise InputError("a comparison needs at least two runs or score files; the first is the baseline")
    first = runs[0]
    if odd := [run for run in runs if run.task != first.task]:
        raise InputError(
            f"{first.name} is {first.task} and {odd[0].name} is {odd[0].task}, so they cannot be compared"
        )
    counts = Counter(run.protocol for run in runs)
    if min(counts.values()) == 1:  # the names differ, so let the trials say whether the protocols do
        runs = [
            replace(
                run,
                protocol=first.protocol,
                pipeline=run.pipeline if run.protocol == first.protocol else run.name,
            )
            for run in runs
        ]
    baselines: dict[str, Run] = {}
    arranged = []
    for run in runs:
        baseline = baselines.setdefault(run.protocol, run)
        tables = {
            baseline.main_unit if unit == run.main_unit else unit: groups
            for unit, groups in run.tables.items()
        }
        arranged.append(replace(run, criteria=baseline.criteria, tables=tables))
    return arranged
