"""Every pipeline on every protocol: checking the request, and then running it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import pipeline_name
from candy_bio.baselines.user_code import return_to
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.experiments import sweep as sweeping
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runs.provenance import plain
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runtime.seeding import seeded_pipeline
from candy_bio.experiments.tasks import PROCEDURES
from candy_bio.experiments.vulnerability import Guard
from candy_bio.metrics import Criterion
from candy_bio.metrics.judging.evaluation import MAX_BREAKDOWN
from candy_bio.protocols.folders.layout import is_protocol_folder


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
    by: Sequence[str] = ()
    """The columns that the rates will be broken down by."""
    command: str | None = None
    """How to repeat the experiment, for the report."""

    def run(self, engine: Engine) -> list[Run]:
        """Check everything that can be checked first, and then do the work."""
        if self.detector_criterion and not self.detector:
            raise InputError("detector_criterion sets a detector's threshold; give the detector too")
        plan = [
            (protocol, *named) for protocol in self.open_protocols() for named in self._pipelines(protocol)
        ]
        sweeping.require_known([*self.settings, *self.sweep], [pipeline for *_, pipeline in plan])
        for protocol, *_, pipeline in plan if self.by else ():
            self._require_columns(protocol, pipeline)
        guards = {
            protocol: Guard.of(protocol, self.detector, self.detector_criterion, self.seed, self.in_sample)
            for protocol in dict.fromkeys(protocol for protocol, *_ in plan if self.detector)
        }
        runs = [self._run(engine, *planned) for planned in plan]
        if not guards:
            return runs
        self._begin(engine, self.detector)
        return [
            guards[protocol].added_to(run, engine) for run, (protocol, *_) in zip(runs, plan, strict=True)
        ]

    def open_protocols(self) -> list[Any]:
        for criterion in self.criteria:
            Criterion.parse(criterion, task=self.task)
        procedure = PROCEDURES[self.task]
        options = {
            key: getattr(self, key) for key in ("data", "anatomy", "subjects", "seed", procedure.own_option)
        }
        return [
            replace(protocol, criteria=tuple(self.criteria) or protocol.criteria)
            for protocol in procedure.open_protocols(self.protocols, **options)
        ]

    def _require_columns(self, protocol: Any, pipeline: Pipeline) -> None:
        for table in PROCEDURES[self.task].blank_tables(protocol, pipeline):
            for column in self.by:
                if (count := len(replace(table, name=protocol.name).column(column).names)) > MAX_BREAKDOWN:
                    raise InputError(
                        f"{protocol.name}: --by {column} has {count} values, and a breakdown takes at most "
                        f"{MAX_BREAKDOWN}; choose a column that names groups"
                    )

    def _begin(self, engine: Engine, spec: Any) -> None:
        engine.begin_run(self.seed)
        file, is_file, _ = str(spec).rpartition(".py") if isinstance(spec, str | Path) else ("", "", "")
        if is_file and return_to(Path(f"{file}.py").expanduser()):
            engine.stop_processes()  # they hold the modules from beside another file

    def _pipelines(self, protocol: Any) -> list[tuple[str, Any, Pipeline]]:
        specs = self.pipelines or [protocol.pipeline]
        named = specs if isinstance(specs, Mapping) else _by_name(specs)
        return [
            (name, spec, seeded_pipeline(spec, protocol.anatomy, self.task, self.seed))
            for name, spec in named.items()
        ]

    def _run(self, engine: Engine, protocol: Any, name: str, spec: Any, pipeline: Pipeline) -> Run:
        self._begin(engine, spec)
        procedure = PROCEDURES[self.task]

        def runner(protocol: Any, pipeline: Pipeline) -> Run:
            return procedure.run(protocol, pipeline, name, engine, self.in_sample)

        known = sweeping.parameter_names(pipeline)
        settings = {key: value for key, value in self.settings.items() if key in known}
        pipeline = sweeping.with_settings(pipeline, settings)
        record: dict[str, Any] = {
            "command": self.command,
            "seeds": dict.fromkeys(("protocol", "pipeline"), self.seed),
        }
        notes = [f"{name} runs with {_listed(settings)}."] if settings else []
        if grid := {key: values for key, values in self.sweep.items() if key in known}:
            best, tried = sweeping.choose(procedure, protocol, pipeline, grid, runner)
            pipeline, settings = sweeping.with_settings(pipeline, best), settings | best
            record["sweep"] = plain(tried)
            errors = "; ".join(f"{_listed(row['settings'])}: {row['dev_error']:.2%}" for row in tried)
            notes.append(f"The sweep chose {_listed(best)} for {name}, without looking at eval ({errors}).")
        record["request"] = {
            "pipeline": str(spec) if isinstance(spec, str | Path) else None,
            "settings": plain(settings),
            "protocols": [_lasting(item, _in_protocol_folder) for item in self.protocols],
            "data": _lasting(self.data, Path.exists),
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


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _in_protocol_folder(path: Path) -> bool:
    """A folder, or one of its variants, such as mine/leave-one-out."""
    return is_protocol_folder(path) or (len(path.parts) > 1 and is_protocol_folder(path.parent))


def _lasting(place: Any, is_path: Callable[[Path], bool]) -> str | None:
    """A name or a path that means the same from any directory; None for an object in memory."""
    if not isinstance(place, str | Path):
        return None
    path = Path(place).expanduser()
    return str(path.resolve()) if is_path(path) else str(place)
