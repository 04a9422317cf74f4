"""Runs from what a user has on disk: run folders, or anyone's score files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from candy_bio.core.errors import InputError
from candy_bio.metrics.io.attacks import add_attacks, add_pad_scores, through_convert
from candy_bio.metrics.io.embeddings import score_embeddings
from candy_bio.metrics.io.matrices import read_matrix
from candy_bio.metrics.io.reading import is_matrix, read_score_lists, read_scores
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.samples import require_mates_of_one_person
from candy_bio.metrics.thresholds import Criterion
from candy_bio.runs.folder import load_runs
from candy_bio.runs.parts import part_of, pool_of
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import Thresholds


@dataclass(frozen=True)
class ScoreInput:
    """One group's scores: a file or a run folder, and the companion files that say what its rows are."""

    path: Path
    kind: Literal["scores", "embeddings", "matrix", "mated"] = "scores"
    non_mated: Path | None = None
    key: Path | None = None
    labels: Path | None = None
    probe_labels: Path | None = None
    probe_embeddings: Path | None = None


COMPANIONS = {
    "key": ("scores",),
    "labels": ("scores", "embeddings", "matrix"),
    "probe_labels": ("embeddings", "matrix"),
    "probe_embeddings": ("embeddings",),
}
"""The kinds of source that each other file goes with."""
Paths = Sequence[Path] | None
_MATCHER_ALONE = (
    "The rates at the threshold are the matcher's alone; add --pad-threshold for those with the PAD."
)


def list_sources(
    files: Paths,
    embeddings: Paths,
    matrices: Paths,
    mated: Paths = (),
    non_mated: Paths = (),
    evals: Paths = (),
    **companions: Paths,
) -> list[list[ScoreInput]]:
    """Each system's dev source, and its eval source of the same kind if there are `evals`.

    A companion, such as `labels`, is given once for all, once for dev and once for eval, or once for each.
    """
    if len(mated or ()) != len(non_mated or ()):
        raise InputError(
            f"got {len(mated or ())} --mated and {len(non_mated or ())} --non-mated lists; they go in pairs"
        )
    # Labels belong to the score files only if there are no embeddings or matrices for them to label.
    files_are_labelled = bool(companions.get("labels")) and not embeddings and not matrices
    sources = []
    for path in files or ():
        holds_matrix = files_are_labelled and not path.is_dir() and is_matrix(path)
        sources.append(ScoreInput(path, "matrix" if holds_matrix else "scores"))
    sources += [ScoreInput(path, "embeddings") for path in embeddings or ()]
    sources += [ScoreInput(path, "matrix") for path in matrices or ()]
    sources += [
        ScoreInput(one, "mated", other) for one, other in zip(mated or (), non_mated or (), strict=True)
    ]
    systems = [[source] for source in sources]
    of_files = [system for system in systems if not system[0].path.is_dir()]
    if evals and len(evals) != len(of_files):
        raise InputError(
            f"got {len(evals)} --eval for {len(of_files)} score files; give one for each, in order"
        )
    for system, path in zip(of_files, evals or (), strict=False):
        system.append(ScoreInput(path, "scores" if system[0].kind == "mated" else system[0].kind))
    for name, paths in companions.items():
        kinds = set(COMPANIONS[name])
        if name == "labels" and not files_are_labelled:
            kinds.remove("scores")
        if paths:
            _hand_out(name, paths, [system for system in of_files if system[0].kind in kinds])
    return systems


def _hand_out(name: str, paths: Sequence[Path], systems: list[list[ScoreInput]]) -> None:
    """Give the systems' sources their companion files: one for all, one for each group, or one for each."""
    groups = len(systems[0]) if systems else 1
    slots = [(system, group) for group in range(groups) for system in systems]
    if not slots or len(paths) not in (1, groups, len(slots)):
        raise InputError(
            f"got {len(paths)} --{name.replace('_', '-')} for {len(slots)} files of "
            f"{' or '.join(COMPANIONS[name])}; give one for all, or one for each in order"
        )
    for place, (system, group) in enumerate(slots):
        path = paths[place if len(paths) == len(slots) else min(group, len(paths) - 1)]
        system[group] = replace(system[group], **{name: path})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Reading:
    """How score files are to be read and evaluated."""

    criteria: Sequence[str] = ()
    pad: bool = False
    distance: bool = False
    keep: Sequence[str] | None = ()
    """The metadata to keep; None for all."""
    pad_threshold: float | None = None
    columns: str | None = None
    key_columns: str | None = None
    metric: Any = None
    features: str | None = None

    def table(self, source: ScoreInput) -> ScoreTable:
        """Read one source into a score table."""
        if source.non_mated:
            return read_score_lists(
                source.path, source.non_mated, pad=self.pad, distance=self.distance, columns=self.columns
            )
        if source.kind == "scores":
            if source.key and source.labels:
                raise InputError(f"--key and --labels both label {source.path}; give one")
            return read_scores(
                source.path,
                pad=self.pad,
                distance=self.distance,
                columns=self.columns,
                key=source.key or source.labels,
                key_columns=self.key_columns if source.key or source.labels else None,
                keep=self.keep,
            )
        if self.pad:
            raise InputError(f"{source.path} compares samples, which a detector does not; leave out --pad")
        if source.kind == "matrix":
            return read_matrix(source.path, source.labels, source.probe_labels, distance=self.distance)
        if self.distance and self.metric != "euclidean":
            raise InputError(
                "leave out --distance; for distances between embeddings, give --metric euclidean"
            )
        return score_embeddings(
            source.path,
            source.labels,
            source.probe_embeddings,
            source.probe_labels,
            metric=self.metric or "cosine",
            features=self.features,
        )

    def require_used(self, sources: Sequence[ScoreInput]) -> None:
        """Refuse an option that applies to none of the sources, since it was misunderstood."""
        files = [source for source in sources if not source.path.is_dir()]
        kinds = {source.kind for source in files}
        keyed = any(source.kind == "scores" and (source.key or source.labels) for source in files)
        for given, used, fault in (
            (self.columns, kinds & {"scores", "mated"}, "--columns is for a score file"),
            (self.key_columns, keyed, "--key-columns is for the --key or --labels of a score file"),
            (self.metric, "embeddings" in kinds, "--metric is for --embeddings"),
            (self.features, "embeddings" in kinds, "--features is for --embeddings"),
        ):
            if given is not None and not used:
                raise InputError(f"{fault}, and none was given")


def run_from_files(
    sources: Sequence[ScoreInput],
    reading: Reading,
    attacks: Sequence[Path] = (),
    pad_scores: Sequence[Path] = (),
) -> Run:
    """One system's dev and perhaps eval scores.

    A single file of `attacks` or `pad_scores` belongs to the last group.
    """
    for criterion in reading.criteria:
        Criterion.parse(criterion)
    if not 1 <= len(sources) <= 2:
        raise InputError(
            f"give dev and perhaps eval scores, not {len(sources)} files; for several systems use compare"
        )
    if max(len(attacks), len(pad_scores)) > len(sources):
        raise InputError("give --attacks and --pad-scores once for each group, dev first")
    tables = [reading.table(source) for source in sources]
    for place, path in enumerate(attacks, len(tables) - len(attacks)):
        other_group = tables[1 - place] if len(tables) == 2 else None
        tables[place] = add_attacks(tables[place], path, other_group=other_group)
    for place, path in enumerate(pad_scores, len(tables) - len(pad_scores)):
        with through_convert(path):
            detector = read_scores(path, pad=True, keep=())
        tables[place] = _with_detector(tables[place], detector, is_paired=reading.pad_threshold is not None)
    for table in tables:
        require_mates_of_one_person(table)
        if reason := table.missing_class():
            raise InputError(reason)
        if reading.pad_threshold is not None and table.pad_scores is None:
            raise InputError(
                f"{table.name} has no pad_score column; give the detector's scores with --pad-scores, "
                "once for each group"
            )
    groups = dict(zip(("dev", "eval"), tables, strict=False))
    lacks_pad_threshold = tables[-1].has_detector and reading.pad_threshold is None
    return Run(
        task=tables[0].task,
        protocol="",
        pipeline=sources[-1].path.name,
        data=", ".join(f"{table.name} ({group})" for group, table in groups.items()),
        simulated=any(table.simulated for table in tables),
        closed_set=any(table.says("closed_set") for table in tables),
        tables={"": groups},
        criteria=tuple(reading.criteria) or ("eer",),
        data_fingerprint="",
        thresholds=Thresholds(detector=reading.pad_threshold),
        notes=(_MATCHER_ALONE,) if lacks_pad_threshold else (),
    )


def _with_detector(table: ScoreTable, detector: ScoreTable, *, is_paired: bool) -> ScoreTable:
    """The matcher's table with the detector's scores for the tandem EER, and if paired, each probe's."""
    if table.task == "pad" or table.pad_scores is not None:
        raise InputError(f"{table.name} has a detector's scores already; leave out {detector.name}")
    lacking = detector.missing_class()
    if not table.species():
        lacking = f"{table.name} has none of the matcher's scores of attacks, which --attacks adds"
    if lacking and not is_paired:
        raise InputError(
            f"--pad-scores gives no tandem EER, because {lacking}. For the rates at one threshold of the "
            "detector, add --pad-threshold"
        )
    paired = add_pad_scores(table, detector) if is_paired else table
    if lacking:
        return paired
    return replace(paired, detector=detector, accounts=table.accounts + detector.accounts)


def runs_from_folder(folder: Path, reading: Reading) -> list[Run]:
    """The runs of a run folder, with the criteria and the detector's threshold that `reading` gives."""
    if reading.distance:
        raise InputError(
            f"{folder} is a run folder, where a higher score is always better; leave out --distance"
        )
    runs = load_runs(folder)
    if len(runs) == 1 and _is_named_after_a_file(runs[0]):
        runs = [replace(runs[0], pipeline=folder.resolve().name)]
    if reading.pad and any(run.task != "pad" for run in runs):
        raise InputError(f"{folder} holds a matcher's run, and not a detector's; leave out --pad")
    tables = [table for run in runs for table in run.score_tables[run.main_unit].values()]
    if reading.pad_threshold is not None and all(table.pad_scores is None for table in tables):
        raise InputError(f"{folder} has no detector's scores beside the matcher's; leave out --pad-threshold")
    runs = [replace(run, criteria=tuple(reading.criteria) or run.criteria) for run in runs]
    if reading.pad_threshold is None:
        return runs
    return [replace(run, thresholds=replace(run.thresholds, detector=reading.pad_threshold)) for run in runs]


def _is_named_after_a_file(run: Run) -> bool:
    """Whether a run is of score files, and has no better name than that of one of them."""
    return not run.protocol and bool(re.search(rf"(^|[/\\ ]){re.escape(run.pipeline)} ", run.data))


def runs_of_one_system(
    sources: Sequence[ScoreInput], reading: Reading, attacks: Sequence[Path], pad_scores: Sequence[Path]
) -> list[Run]:
    """The run of one system's dev and perhaps eval scores, or every run of one folder."""
    if len({source.kind for source in sources}) > 1:
        raise InputError("give only one of score files, --embeddings, --matrix, and --mated with --non-mated")
    if not any(source.path.is_dir() for source in sources):
        return [run_from_files(sources, reading, attacks, pad_scores)]
    if len(sources) > 1 or attacks or pad_scores:
        raise InputError("a run folder holds all of its scores, so give it alone; for several use compare")
    return runs_from_folder(sources[0].path, reading)


def runs_of_systems(
    systems: Sequence[Sequence[ScoreInput]],
    reading: Reading,
    attacks: Sequence[Path] = (),
    labels: Sequence[str] = (),
) -> list[Run]:
    """A run for each system of `list_sources`, and every run of a folder. `attacks` pair with the files."""
    if not systems:
        raise InputError("give at least one score file or run folder")
    of_files = [system for system in systems if not system[0].path.is_dir()]
    if len(attacks) not in (0, len(of_files), sum(map(len, of_files))):
        raise InputError(
            f"got {len(attacks)} --attacks for {len(of_files)} systems; "
            "give one for each in order, or two: dev and eval"
        )
    found: list[tuple[Path, Run]] = []
    remaining = iter(attacks)
    for system in systems:
        path = system[0].path
        if path.is_dir():
            found += [(path, run) for run in runs_from_folder(path, reading)]
        else:
            own_attacks = list(islice(remaining, len(attacks) // len(of_files)))
            found.append((path, run_from_files(system, reading, own_attacks)))
    return _labelled(found, labels)


def _labelled(found: Sequence[tuple[Path, Run]], labels: Sequence[str]) -> list[Run]:
    """The runs, each of which was found at a path, with their systems' labels as their pipelines' names.

    The folds, repeats and conditions of one system share its label.
    """
    if not labels:
        return _with_paths_in_names(found)
    seen: Counter[Any] = Counter()
    systems = []
    for path, run in found:
        seen[path, run.name] += 1
        systems.append((path, part_of(run).protocol, run.pipeline, seen[path, run.name]))
    distinct = list(dict.fromkeys(systems))
    if len(labels) != len(distinct):
        raise InputError(
            f"got {len(labels)} --label for {len(distinct)} systems; give one for each, in order"
        )
    label_of = dict(zip(distinct, labels, strict=True))
    return [replace(run, pipeline=label_of[system]) for (_, run), system in zip(found, systems, strict=True)]


def _with_paths_in_names(found: Sequence[tuple[Path, Run]]) -> list[Run]:
    """The runs, with its path in the name of each one that could not be told from another.

    Folds and repeats of one name are later pooled. So they keep that name only if no two of them are the same
    fold and repeat, and all were made in the same way.
    """
    uses = Counter((run.name, run.data_fingerprint) for _, run in found)
    methods: dict[tuple[str, ...], list[object]] = {}
    ambiguous_pools = set()
    for _, run in found:
        if part_of(run).is_one_of_many:
            pool = pool_of(run)
            methods.setdefault(pool, []).append(_method_of(run))
            if uses[run.name, run.data_fingerprint] > 1 or methods[pool][-1] != methods[pool][0]:
                ambiguous_pools.add(pool)

    runs = []
    for path, run in found:
        in_ambiguous_pool = part_of(run).is_one_of_many and pool_of(run) in ambiguous_pools
        if in_ambiguous_pool or uses[run.name, run.data_fingerprint] > 1:
            run = replace(run, pipeline=f"{run.pipeline} ({path})" if path.is_dir() else str(path))
        runs.append(run)
    return runs


def _method_of(run: Run) -> object:
    """What must be equal in two runs of one name, if they are to be folds or repeats of the same method."""
    return run.job and (run.job.common_to_repeats, run.provenance.get("code"))
