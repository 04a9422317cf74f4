"""Experiments by name: what the command line does, for Python."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import Task, load_pipeline, pipeline_name
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.experiments import sweep as sweeping
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.pad import judging_level, run_pad
from candy_bio.experiments.runs.provenance import plain
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.verification import run_verification
from candy_bio.experiments.vulnerability import Guard
from candy_bio.metrics import Criterion
from candy_bio.protocols import pad_protocols, verification_protocols
from candy_bio.protocols.folders.layout import is_protocol_folder


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Every pipeline on every protocol. The fields are the options of `candy-bio verify` and `pad`."""

    task: Task
    protocols: Sequence[Any]
    """Names, folders or protocol objects."""
    pipelines: Sequence[Any] | Mapping[str, Any] = ()
    """Whatever `load_pipeline` takes, or a dict of them by name. By default, each protocol's own."""
    data: Any = None
    """A folder or a sampleset."""
    anatomy: Anatomy | None = None
    subjects: int | None = None
    seed: int = 0
    impostors: int | str = 3
    level: str | None = None
    criteria: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    detector: Any = None
    """For a vulnerability study, a PAD pipeline that guards the matcher, or "default" for the protocol's."""
    command: str | None = None
    """How to repeat the experiment, for the report."""

    def run(self, engine: Engine) -> list[Run]:
        """Check everything that can be checked first, and then do the work."""
        plan = [
            (protocol, *named) for protocol in self.open_protocols() for named in self._pipelines(protocol)
        ]
        sweeping.require_known([*self.settings, *self.sweep], [pipeline for *_, pipeline in plan])
        guards = {protocol: Guard.of(protocol, self.detector) for protocol, *_ in plan if self.detector}
        runs = [self._run(engine, *planned) for planned in plan]
        if not guards:
            return runs
        return [
            guards[protocol].added_to(run, engine) for run, (protocol, *_) in zip(runs, plan, strict=True)
        ]

    def open_protocols(self) -> list[Any]:
        for criterion in self.criteria:
            Criterion.parse(criterion, task=self.task)
        options: dict[str, Any] = {key: getattr(self, key) for key in ("data", "anatomy", "subjects", "seed")}
        opened: list[Any]
        if self.task == "verification":
            opened = verification_protocols(self.protocols, impostors=self.impostors, **options)
        else:
            opened = pad_protocols(self.protocols, **options)
            opened = [judging_level(protocol, self.level) if self.level else protocol for protocol in opened]
        return [replace(protocol, criteria=tuple(self.criteria) or protocol.criteria) for protocol in opened]

    def _pipelines(self, protocol: Any) -> list[tuple[str, Any, Pipeline]]:
        specs = self.pipelines or [protocol.pipeline]
        named = specs if isinstance(specs, Mapping) else _by_name(specs)
        return [
            (name, spec, load_pipeline(spec, protocol.anatomy, self.task)) for name, spec in named.items()
        ]

    def _run(self, engine: Engine, protocol: Any, name: str, spec: Any, pipeline: Pipeline) -> Run:
        runner: Callable[..., Run] = run_verification if self.task == "verification" else run_pad
        known = sweeping.parameter_names(pipeline)
        settings = {key: value for key, value in self.settings.items() if key in known}
        pipeline = sweeping.with_settings(pipeline, settings)
        record: dict[str, Any] = {"command": self.command, "seeds": {"protocol": self.seed}}
        notes = [f"{name} runs with {_listed(settings)}."] if settings else []
        if grid := {key: values for key, values in self.sweep.items() if key in known}:
            best, tried = sweeping.choose(protocol, pipeline, grid, lambda *both: runner(*both, name, engine))
            pipeline, settings = sweeping.with_settings(pipeline, best), settings | best
            record["sweep"] = plain(tried)
            errors = "; ".join(f"{_listed(row['settings'])}: {row['dev_error']:.2%}" for row in tried)
            notes.append(f"The sweep chose {_listed(best)} for {name}, without looking at eval ({errors}).")
        record["request"] = {
            "pipeline": str(spec) if isinstance(spec, str | Path) else None,
            "settings": plain(settings),
            "protocols": [_lasting(item, is_protocol_folder) for item in self.protocols],
            "data": _lasting(self.data, Path.exists),
            **{key: getattr(self, key) for key in ("subjects", "seed", "impostors", "level")},
        }
        run = runner(protocol, pipeline, name, engine)
        return replace(
            run, provenance={**run.provenance, **record}, notes=(*protocol.notes, *run.notes, *notes)
        )


def verify(protocol: Any, pipeline: Any = None, **options: Any) -> Run:
    """Run one verification experiment, such as `verify("P5", "ridge", subjects=20)`.

    `options` are the fields of `Experiment` and the arguments of `Engine`.
    """
    return _only(run_experiment("verification", [protocol], _alone(pipeline), **options))


def pad(protocol: Any = "candy", pipeline: Any = None, **options: Any) -> Run:
    """Run one attack detection experiment, such as `pad(level="B")`. `options` are as for `verify`."""
    return _only(run_experiment("pad", [protocol], _alone(pipeline), **options))


def run_experiment(
    task: Task, protocols: Sequence[Any], pipelines: Sequence[Any] | Mapping[str, Any] = (), **options: Any
) -> list[Run]:
    """Run every pipeline on every protocol. `options` are as for `verify`."""
    if task not in get_args(Task):
        raise InputError(f'the task is "{task}"; use "verification" or "pad"')
    options |= {"protocols": protocols, "pipelines": pipelines}
    for name in options.keys() & {"protocols", "pipelines", "criteria"}:
        if isinstance(options[name], str | Path | Pipeline):
            options[name] = [options[name]]
    with Engine.from_options(options) as engine:
        return Experiment(task=task, **options).run(engine)


def _alone(pipeline: Any) -> Sequence[Any] | Mapping[str, Any]:
    if isinstance(pipeline, Mapping):
        return pipeline
    return [] if pipeline is None else [pipeline]


def _only(runs: list[Run]) -> Run:
    if len(runs) != 1:
        raise InputError(f"that makes {len(runs)} runs; use run_experiment for more than one")
    return runs[0]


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


def _lasting(place: Any, is_path: Callable[[Path], bool]) -> str | None:
    """A name or a path that means the same from any directory; None for an object in memory."""
    if not isinstance(place, str | Path):
        return None
    path = Path(place).expanduser()
    return str(path.resolve()) if is_path(path) else str(place)
