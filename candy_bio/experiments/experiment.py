"""Every pipeline on every protocol: checking the request, and then running it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import pipeline_name
from candy_bio.baselines.steps import parts_of
from candy_bio.baselines.user_code import return_to
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.experiments import sweep as sweeping
from candy_bio.experiments import transfer
from candy_bio.experiments.designs import checks, degrading, sizes
from candy_bio.experiments.designs.cutting import cut_fold, share_a_picture
from candy_bio.experiments.designs.folding import Folds, lending_folds, make_folds
from candy_bio.experiments.designs.qualities import read_samples, with_quality
from candy_bio.experiments.designs.variants import Changes, check_variants, fits, removed_steps, without_steps
from candy_bio.experiments.provenance import plain
from candy_bio.experiments.recording import with_record
from candy_bio.experiments.tasks import PROCEDURES
from candy_bio.experiments.vulnerability import Guard
from candy_bio.metrics import Criterion
from candy_bio.metrics.judging.discarding import VEIN_QUALITY
from candy_bio.metrics.judging.ranking import ChosenFigure
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.loading import seeded_pipeline
from candy_bio.pipelines.ready_made import starting_from_data
from candy_bio.protocols.folders.layout import is_protocol_folder
from candy_bio.runs.arranging import named_apart
from candy_bio.runs.fusing import fused_people
from candy_bio.runs.parts import Part, as_part, noting_identical_repeats
from candy_bio.runs.run import Run
from candy_bio.runtime.engine import Engine

MAX_REPEATS = 100


class _System(NamedTuple):
    name: str
    spec: Any
    pipeline: Pipeline
    changes: Changes
    """What makes it a variant."""


class _Design(NamedTuple):
    """What is run on one protocol."""

    protocol: Any
    folds: Folds | None
    parts: list[Any]
    """A protocol for each fold, or the only one, with a group for each condition."""
    guards: list[Guard | None]
    systems: list[_System]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A request. The fields are the options of `candy_bio.run_experiment`, which describes them."""

    task: Task
    protocols: Sequence[Any]
    pipelines: Sequence[Any] | Mapping[str, Any] = ()
    data: Any = None
    anatomy: Anatomy | None = None
    subjects: int | None = None
    seed: int = 0
    impostors: int | str = 3
    level: str | None = None
    criteria: Sequence[str] = ()
    in_sample: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    detector: Any = None
    detector_criterion: str | None = None
    model: Any = None
    train_on: Any = None
    train_data: Any = None
    folds: int | None = None
    repeats: int = 1
    degrade: Mapping[str, Any] = field(default_factory=dict)
    variants: Mapping[str, Changes] = field(default_factory=dict)
    fuse: bool = False
    quality: str | None = None
    by: Sequence[str] = ()
    rank: int | None = None
    figures: Sequence[str] = ()
    """These three are the views that will be asked of the runs, as `render` takes them."""
    command: str | None = None
    """How to repeat the experiment, for the report."""
    out: Path | None = None
    """Where the runs will be saved, so that its disk is checked for room."""

    def run(self, engine: Engine) -> list[Run]:
        """Check everything that can be checked first, and then do the work."""
        if self.detector_criterion and not self.detector:
            raise InputError("detector_criterion sets a detector's threshold; give the detector too")
        if not isinstance(self.repeats, int) or not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError(
                f"--repeats is {self.repeats}, but must be a whole number from 1 to {MAX_REPEATS}"
            )
        transfer.check_options(self)
        if self.train_on is not None:
            return with_record(self, transfer.trained_elsewhere(self, engine))
        model = None if self.model is None else transfer.given_model(self)
        repeats = [
            replace(self, model=model, seed=(self.seed + more) % 2**32) for more in range(self.repeats)
        ]
        plans = [repeat._plan() for repeat in repeats]
        tables = [rows for plan in plans for design in plan for rows in self._table_sizes(design)]
        regions = sum(
            sizes.region_bytes(design.protocol, [step for one in design.systems for step in one.pipeline])
            for design in plans[0]
        )
        sizes.require_room(tables, regions, engine.cache, self.out)
        runs = [
            run for repeat, plan in zip(repeats, plans, strict=True) for run in repeat._runs(plan, engine)
        ]
        return with_record(self, noting_identical_repeats(runs))

    def _plan(self) -> list[_Design]:
        conditions = degrading.conditions_of(self.degrade)
        ranked = [ChosenFigure.parse(text, self.task).rank for text in self.figures]
        plan = []
        for protocol in self.open_protocols():
            folds = None if self.folds is None else make_folds(protocol, self.folds, self.seed)
            parts = folds.protocols if folds else [protocol]
            for part in parts if self.rank or any(ranked) else ():
                checks.require_galleries(part, ["eval"] if folds else list(part.groups))
            parts = [degrading.with_conditions(part, conditions, self.seed) for part in parts]
            how = self.detector, self.detector_criterion, self.seed, self.in_sample
            guards = [Guard.of(part, *how) if self.detector else None for part in parts]
            plan.append(_Design(protocol, folds, parts, guards, self._systems(protocol)))
        pipelines = [system.pipeline for design in plan for system in design.systems]
        sweeping.require_known([*self.settings, *self.sweep], pipelines)
        check_variants(self.variants, pipelines)
        if self.fuse:
            checks.require_several_subjects([design.parts[0] for design in plan], bool(conditions))
        own_quality = [self.quality] if self.quality and self.quality != VEIN_QUALITY else []
        for design in plan if self.by or own_quality else ():
            for system in design.systems:
                tables = PROCEDURES[self.task].blank_tables(design.protocol, system.pipeline)
                checks.require_columns(tables, design.protocol.name, self.by, own_quality)
        return plan

    def _table_sizes(self, design: _Design) -> list[int]:
        return [
            rows
            for system in design.systems
            for variant in self._variants(system)
            for part in design.parts
            for rows in sizes.table_sizes(part, len(parts_of(variant.pipeline)))
        ]

    def _runs(self, plan: Sequence[_Design], engine: Engine) -> list[Run]:
        scored = [
            (design, place, run)
            for design in plan
            for system in design.systems
            for variant in self._variants(system)
            for place, run in enumerate(self._parts(design, variant, engine))
        ]
        if self.detector:
            self._begin(engine, self.detector)
        runs = []
        for design, place, run in scored:
            run = guard.added_to(run, engine) if (guard := design.guards[place]) else run
            part = Part(
                run.protocol, self.seed if self.repeats > 1 else None, place + 1 if design.folds else None
            )
            runs += [
                as_part(one, part._replace(condition=name))
                for name, one in degrading.by_condition(run).items()
            ]
        return runs + (fused_people(runs, self.seed) if self.fuse else [])

    def _parts(self, design: _Design, system: _System, engine: Engine) -> list[Run]:
        """A run for each fold, or the only one. What a user's steps make serves all the folds."""
        self._begin(engine, system.spec)
        folds, parts = design.folds, design.parts
        if folds and folds.everyone:
            if any(learns(step) for _, step in system.pipeline.steps):
                parts = [lending_folds(part, folds.people, place) for place, part in enumerate(parts)]
            elif not self._grid(system):
                everyone = degrading.with_conditions(
                    folds.everyone, degrading.conditions_of(self.degrade), self.seed
                )
                run = self._run(engine, everyone, system, in_sample=True)  # its fusion is not used
                samples = read_samples(run, everyone, engine)
                if not share_a_picture(folds, samples):
                    run = with_quality(run, everyone, engine, samples)
                    return [cut_fold(run, people, self.in_sample) for people in folds.people]
        runs = [self._run(engine, part, system, self.in_sample) for part in parts]
        if self.task == "pad" and self.quality != VEIN_QUALITY:  # it would read every picture again
            return runs
        return [
            with_quality(*one, engine, read_samples(*one, engine)) for one in zip(runs, parts, strict=True)
        ]

    def open_protocols(self) -> list[Any]:
        for criterion in self.criteria:
            Criterion.parse(criterion, task=self.task)
        procedure = PROCEDURES[self.task]
        options = {
            key: getattr(self, key) for key in ("data", "anatomy", "subjects", "seed", procedure.own_option)
        }
        protocols = procedure.open_protocols(self.protocols, **options)
        names = named_apart([one.name for one in protocols], [one.origin.description for one in protocols])
        return [
            replace(protocol, name=name, criteria=tuple(self.criteria) or protocol.criteria)
            for protocol, name in zip(protocols, names, strict=True)
        ]

    def _begin(self, engine: Engine, spec: Any) -> None:
        engine.begin_run(self.seed)
        file, is_file, _ = str(spec).rpartition(".py") if isinstance(spec, str | Path) else ("", "", "")
        if is_file and return_to(Path(f"{file}.py").expanduser()):
            engine.stop_processes()  # they hold the modules from beside another file

    def _systems(self, protocol: Any) -> list[_System]:
        if self.model is not None:
            transfer.require_same_anatomy(self.model.anatomy, protocol)
            return [_System(self.model.name, transfer.code_of(self), self.model.pipeline, {})]
        specs = self.pipelines or [protocol.pipeline]
        named = specs if isinstance(specs, Mapping) else _by_name(specs)
        loaded = partial(seeded_pipeline, anatomy=protocol.anatomy, task=self.task, seed=self.seed)
        return [
            _System(name, spec, starting_from_data(loaded(spec), protocol), {})
            for name, spec in named.items()
        ]

    def _variants(self, system: _System) -> list[_System]:
        """The pipeline as it is, which is the baseline, and then each variant that applies to it."""
        return [system] + [
            _System(
                f"{system.name}, {name}",  # `rerun` finds the variant by this name
                system.spec,
                without_steps(system.pipeline, removed_steps(changes)),
                changes,
            )
            for name, changes in self.variants.items()
            if fits(changes, system.pipeline)
        ]

    def _grid(self, system: _System) -> dict[str, Sequence[Any]]:
        known = set(sweeping.parameter_names(system.pipeline)) - set(system.changes)
        return {key: values for key, values in self.sweep.items() if key in known}

    def _run(self, engine: Engine, protocol: Any, system: _System, in_sample: bool) -> Run:
        procedure, (name, spec, pipeline, changes) = PROCEDURES[self.task], system

        def runner(protocol: Any, pipeline: Pipeline) -> Run:
            return procedure.run(protocol, pipeline, name, engine, in_sample, self.model)

        known = sweeping.parameter_names(pipeline)
        shared = {key: value for key, value in self.settings.items() if key in known and key not in changes}
        settings = shared | {key: value for key, value in changes.items() if key in known}
        pipeline = sweeping.with_settings(pipeline, settings)
        record: dict[str, Any] = {
            "command": self.command,
            "seeds": dict.fromkeys(("protocol", "pipeline"), self.seed),
        }
        notes = [f"{name} runs with {_as_assignments(shared)}."] if shared else []
        if grid := self._grid(system):
            best, tried = sweeping.choose(procedure, protocol, pipeline, grid, runner)
            pipeline, settings = sweeping.with_settings(pipeline, best), settings | best
            record["sweep"] = plain(tried)
        record["request"] = {
            "pipeline": str(spec) if isinstance(spec, str | Path) else None,
            "settings": plain(settings),
            "without": removed_steps(changes),
            "protocols": [_absolute(item, _in_protocol_folder) for item in self.protocols],
            "data": _absolute(self.data, Path.exists),
            **{key: getattr(self, key) for key in ("subjects", "seed", "impostors", "level", "in_sample")},
        }
        run = runner(protocol, pipeline)
        return replace(
            run, provenance={**run.provenance, **record}, notes=(*protocol.notes, *run.notes, *notes)
        )


def _by_name(specs: Sequence[Any]) -> dict[str, Any]:
    """Short names, except where two pipelines would share one."""
    short = Counter(map(pipeline_name, specs))
    seen: Counter[str] = Counter()
    named = {}
    for spec in specs:
        name = pipeline_name(spec)
        name = str(spec) if short[name] > 1 and isinstance(spec, str | Path) else name
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = spec
    return named


def _as_assignments(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _in_protocol_folder(path: Path) -> bool:
    """A folder, or one of its variants, such as mine/leave-one-out."""
    return is_protocol_folder(path) or (len(path.parts) > 1 and is_protocol_folder(path.parent))


def _absolute(place: Any, is_path: Callable[[Path], bool]) -> str | None:
    """A name or a path that means the same from any directory; None for an object in memory."""
    if not isinstance(place, str | Path):
        return None
    path = Path(place).expanduser()
    return str(path.resolve()) if is_path(path) else str(place)
