"""The options of `inspect`, and opening what they name: a model, a protocol, samples and a pipeline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import BUILT_IN, pipeline_name
from candy_bio.baselines.steps import parts_of
from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.progress import Progress, silent
from candy_bio.core.samples import Source
from candy_bio.core.tasks import Task
from candy_bio.database import ImageFile, presentations
from candy_bio.database.captures.folder import CaptureRows, capture_rows
from candy_bio.database.dataset import Data
from candy_bio.database.locations import any_simulated
from candy_bio.database.readers.images import HDF5_SUFFIXES
from candy_bio.database.readers.tree import to_catalogue
from candy_bio.experiments.library import Library
from candy_bio.experiments.opening import Opener
from candy_bio.models.folder import FOLDER, load_model
from candy_bio.models.model import Model
from candy_bio.pipelines.detector_training import Training
from candy_bio.pipelines.fitting import learns, untrained
from candy_bio.pipelines.loading import seeded_pipeline
from candy_bio.pipelines.parameters import require_known, with_settings
from candy_bio.pipelines.preparation import fixed_start, prepare, with_training_group
from candy_bio.pipelines.ready_made import starting_from_data
from candy_bio.protocols import pad_protocols, verification_protocols
from candy_bio.protocols.model import AnyProtocol, PadProtocol
from candy_bio.runs.folder import INPUTS, RESULTS, load_runs
from candy_bio.runs.job import PipelineLike, ProtocolLike
from candy_bio.runs.run import Run
from candy_bio.runtime.chain import Link, load
from candy_bio.runtime.digest import is_built_in
from candy_bio.runtime.engine import Engine
from candy_bio.transforms.training import only_protocol

_USUAL_PROTOCOL = {"verification": "P5", "pad": "candy"}


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The arguments of `inspect`. Its docstring describes them."""

    samples: Sequence[str] = ()
    protocol: ProtocolLike | None = None
    pad: bool = False
    model: str | PathLike[str] | Run | Model | None = None
    criterion: str | None = None
    allow_changed_code: bool = False
    pipeline: PipelineLike | None = None
    anatomy: Anatomy | None = None
    settings: Mapping[str, Any] | None = None
    cache: str | Path | None = None
    data: Data | None = None
    subjects: int | None = None
    seed: int | None = None
    progress: Progress = silent
    say: Callable[[str], None] = field(repr=False)
    """Shows the user a message at once, such as that a pipeline is being trained."""


class Sample(NamedTuple):
    """A sample to draw."""

    key: str
    source: Source | str
    """Its source, or the name of a file from which a model picks the frames."""
    simulated: bool


@dataclass(frozen=True)
class Opened:
    """Everything that the choices name, opened and ready for use."""

    task: Task
    samples: Sequence[Sample]
    name: str
    """The pipeline's name."""
    links: Sequence[Link]
    untrained_step: str
    """The name of a detector's step that had nothing to learn from. `links` then ends before it."""
    model: Model | None
    protocol: AnyProtocol | None
    seed: int

    def loaded(self, source: Source | str) -> Any:
        """Load a sample in the form that the first step takes. May raise `AcquisitionError`."""
        first_step = self.links[0].step if self.links else None
        if self.model:
            return self.model.form.normalised(source, first_step)
        assert not isinstance(source, str)
        return load(source, first_step)


def open_choices(choices: Choices) -> Opened:
    """Open everything, and fit the steps that learn unless a model is given."""
    model = _model(choices)
    asked_task: Task = "pad" if choices.pad else "verification"
    task = model.task if model else asked_task
    if len(choices.samples) > (1 if task == "pad" else 2):
        raise InputError(
            f"{len(choices.samples)} samples were named; give one, or to a matcher a reference and a probe"
        )
    protocol = _protocol(choices, task, model)
    samples = [_sample(name, protocol, task, model) for name in choices.samples or [""]]
    seed = model.seed if model else choices.seed or 0

    must_train, untrained_step = False, ""
    if model:
        name, steps = model.name, list(model.steps)
    else:
        name, pipeline = _pipeline(choices, task, protocol, samples[0])
        must_train = protocol is not None and any(learns(step) for _, step in pipeline.steps)
        if must_train:
            steps = _trained_steps(name, pipeline, protocol, choices)
        else:
            steps = _untrained_steps(pipeline, task, seed)
        if len(steps) < len(pipeline.steps):
            untrained_step, _ = pipeline.steps[len(steps)]
    if choices.cache is not None and not must_train:
        choices.say("--cache is not used, since nothing is fitted.")

    links = [Link(step_name, step, is_built_in(step), "", "", seed) for step_name, step in steps]
    return Opened(task, samples, name, links, untrained_step, model, protocol, seed)


def _model(choices: Choices) -> Model | None:
    """Load the kept model, if one is named, and refuse the options that contradict it."""
    given = choices.model
    if given is None:
        if choices.criterion or choices.allow_changed_code:
            option = "--criterion" if choices.criterion else "--allow-changed-code"
            raise InputError(f"{option} is for a kept model; give its run with --model")
        return None
    if choices.settings:
        raise InputError("--set cannot change a kept model; leave out --set or --model")

    folder = given.kept if isinstance(given, Run) else given
    if isinstance(folder, str | PathLike):
        model = load_model(folder, choices.pipeline, allow_changed_code=choices.allow_changed_code)
    elif choices.pipeline is not None or choices.allow_changed_code:
        raise InputError("pipeline and allow_changed_code are for a model in a folder; this one has its code")
    else:
        model = given.model if isinstance(given, Run) else given  # type: ignore[assignment]

    named = str(choices.pipeline).lower()
    if named in BUILT_IN[model.task] and named != model.name:
        raise InputError(f"the model is {model.name}, and --pipeline names {named}; leave out one of them")
    if choices.anatomy not in (None, model.anatomy):
        raise InputError(
            f"the model is for the anatomy {model.anatomy}, and --anatomy says {choices.anatomy}"
        )
    if choices.pad:
        model.require_task("pad")
    model.threshold_at(choices.criterion)  # refuses a criterion that the model lacks
    return model


def _protocol(choices: Choices, task: Task, model: Model | None) -> AnyProtocol | None:
    """Open the protocol in which keys and training samples are found, or return None if none is needed.

    It is the one that is named. Otherwise it is that of the model's run, or with no model the task's usual
    one.
    """
    are_files = [_file_of(name).is_file() for name in choices.samples]
    only_files = bool(are_files) and (all(are_files) if model else any(are_files))
    changes_data = choices.data is not None or choices.subjects is not None

    if choices.protocol is not None or not (model or only_files):
        open_protocols = pad_protocols if task == "pad" else verification_protocols
        usual_seed = model.seed if model else 0
        found: list[Any] = open_protocols(
            [choices.protocol or _USUAL_PROTOCOL[task]],
            anatomy=model.anatomy if model else choices.anatomy,
            data=choices.data,
            subjects=choices.subjects,
            seed=usual_seed if choices.seed is None else choices.seed,
        )
        return only_protocol(found)

    if model and (task == "pad" or not only_files):  # a detector's map needs bona fide pictures
        try:
            return _protocol_of_run(choices)
        except InputError as error:
            if not only_files and choices.samples:
                missing = choices.samples[are_files.index(False)]
                raise InputError(
                    f"there is no file {missing}, and it cannot be looked up as a key: {error}"
                ) from None
            if not only_files or changes_data:
                raise
            choices.say(f"No bona fide pictures are at hand: {error}.")
            return None

    if changes_data:
        raise InputError("--data and --subjects are for a protocol, and only files are named; add --protocol")
    if model and choices.seed is not None:
        choices.say("--seed is not used, since a kept model has its own.")
    return None


def _protocol_of_run(choices: Choices) -> AnyProtocol:
    """Open the protocol that the model's run was made on.

    `--data`, `--subjects` and `--seed` replace the run's own values.
    """
    run = choices.model
    if isinstance(run, str | PathLike):
        folder = Path(run).expanduser()
        if not (folder / FOLDER).is_dir():  # it is the model's own folder
            folder = folder.resolve().parent
        run = load_runs(folder)[0] if (folder / RESULTS).is_file() else None
    if not isinstance(run, Run) or run.job is None:
        raise InputError("the model comes without its run's protocol; give one with --protocol")

    job, choice = run.job, run.job.protocol
    if choices.data is not None:
        choice = replace(choice, data=choices.data)
    elif isinstance(choice.data, str | PathLike) and not Path(choice.data).exists():
        raise InputError(f"the run's data, {choice.data}, is not here; give it with --data")
    if choices.subjects is not None:
        choice = replace(choice, subjects=choices.subjects)
    if isinstance(run.kept, Path) and str(choice.source).startswith(f"{INPUTS}/"):
        choice = replace(choice, source=run.kept / str(choice.source))
    if job.condition:
        choices.say(
            f"The run's probes were degraded ({job.condition.name}). They are drawn as they are stored."
        )
    seed = job.seed if choices.seed is None else choices.seed
    return Opener().whole_protocol(replace(job, protocol=replace(choice, level=None), seed=seed))


def _file_of(name: str) -> Path:
    """Return the file that a name refers to. The name may add one of its frames, as in "FILE#left/2"."""
    return Path(name if Path(name).exists() else name.rpartition("#")[0] or name)


def _sample(name: str, protocol: AnyProtocol | None, task: Task, model: Model | None) -> Sample:
    """Find the sample that a file's name or a protocol's key stands for."""
    library = Library.of([protocol]) if protocol else None
    file = _file_of(name) if model else Path(name)
    source: Source | str
    if protocol and library and (library.has(name) or not file.is_file()):
        key, source = library.find(name)[:2]
        simulated = protocol.origin.simulated
    elif not file.is_file():
        raise InputError(f"there is no file {file.resolve()}; for a key, give its --protocol")
    elif file.suffix.lower() not in HDF5_SUFFIXES:
        key, source, simulated = name, ImageFile(name), any_simulated([str(file.resolve())])
    else:
        capture = _capture_in(file)
        simulated = capture is not None and capture.simulated
        key, source = (name, name) if model else _first_frames(file, capture, task)
    return Sample(key, source, simulated)


def _capture_in(file: Path) -> CaptureRows | None:
    """Read the labels of a file if it is a capture, and otherwise return None."""
    return capture_rows(file.resolve().parent, [file.name]) if file.suffix.lower() in HDF5_SUFFIXES else None


def _anatomy_of(file: Path) -> Anatomy:
    """Return the anatomy that a capture records. For any other file, ask for `--anatomy`."""
    if capture := _capture_in(file):
        return capture.anatomy
    raise InputError(f"say what the image shows with --anatomy, one of {ANATOMY_CHOICES}")


def _first_frames(file: Path, capture: CaptureRows | None, task: Task) -> tuple[str, Source]:
    """Return the key and the source of the frames to draw from a capture.

    A detector gets the first photometric set, if there is one. Otherwise it is the first vein frame.
    """
    if capture is None:
        raise InputError(
            f"{file} is not a readable capture; name one of its frames with --protocol and --data"
        )
    frames = to_catalogue(capture.rows)
    photometric = frames[frames["role"] == "photometric"]
    if task == "pad" and not photometric.empty:
        chosen = presentations(frames, photometric["camera"].iloc[0])
    else:
        chosen = frames[frames["role"] == "vein"]
    if chosen.empty:
        raise InputError(f"{file} has no vein frames")
    return chosen["key"].iloc[0], chosen["source"].iloc[0]


def _pipeline(
    choices: Choices, task: Task, protocol: AnyProtocol | None, sample: Sample
) -> tuple[str, Pipeline]:
    """Return the name of the pipeline that is asked for, and the pipeline itself, untrained."""
    if protocol:
        anatomy, usual = protocol.anatomy, protocol.pipeline
    else:
        anatomy = choices.anatomy or _anatomy_of(Path(choices.samples[0]))
        usual_detector = "normals-gmm" if hasattr(sample.source, "lights") else "texture"
        usual = usual_detector if task == "pad" else "ridge"
    source = choices.pipeline or usual
    pipeline = seeded_pipeline(source, anatomy, task, choices.seed or 0)
    if protocol:
        pipeline = starting_from_data(pipeline, protocol)
    if task == "pad" and len(parts_of(pipeline)) > 1:
        raise InputError("a PAD pipeline scores a whole presentation; its region step must give one region")
    require_known(list(choices.settings or {}), [pipeline])
    return pipeline_name(source), with_settings(pipeline, choices.settings or {})


def _trained_steps(name: str, pipeline: Pipeline, protocol: Any, choices: Choices) -> list[tuple[str, Any]]:
    """Train the pipeline as a run would, and return its named steps."""
    is_detector = isinstance(protocol, PadProtocol)
    if not is_detector:
        protocol, _ = with_training_group(protocol, pipeline)
    train = protocol.groups["train"] if is_detector else protocol.train
    choices.say(
        f"Fitting {name} on {len(train):,} training samples of {protocol.name} "
        f"({protocol.origin.description}). To spare this, and to see a threshold and a decision, give a "
        "finished run with --model."
    )
    with Engine(cache=choices.cache, progress=choices.progress) as engine:
        engine.begin_run(choices.seed or 0)
        start = fixed_start(pipeline, "pad" if is_detector else "verification", engine.empty_chain)
        if is_detector:
            detector = Training.of(protocol, pipeline, start, engine, protocol.name).fit()
            return [*((link.name, link.step) for link in start.links), *detector.steps]
        comparer = prepare(protocol, pipeline, start, engine)
    return [(link.name, link.step) for link in (*comparer.chain.links, comparer.matcher)]


def _untrained_steps(pipeline: Pipeline, task: Task, seed: int) -> list[tuple[str, Any]]:
    """Return the named steps without training any.

    A detector's steps end before the first one that learns. A matcher with such a step is refused.
    """
    steps = []
    for name, step in pipeline.steps:
        if not learns(step):
            steps.append((name, untrained(name, step, seed)))
        elif task == "pad":
            break
        else:
            raise InputError(
                f'step "{name}" learns from data; give a finished run with --model, or the protocol to '
                "fit it on with --protocol"
            )
    return steps
