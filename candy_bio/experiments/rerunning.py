"""Repeating a stored run, and saying whether its scores agree."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.named import BUILT_IN, pipeline_file
from candy_bio.core.errors import InputError
from candy_bio.core.files import scratch_folder
from candy_bio.core.progress import Progress
from candy_bio.core.tasks import Task
from candy_bio.database.dataset import Data
from candy_bio.experiments.checks import check_job
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.running import Runner
from candy_bio.metrics.judging.aligning import align
from candy_bio.metrics.table import arrays
from candy_bio.models.folder import FOLDER, unfitted_pipeline
from candy_bio.models.people import file_digest
from candy_bio.models.weights import FILES
from candy_bio.reports import load_runs
from candy_bio.runs.folder import CODE, INPUTS
from candy_bio.runs.fusing import fuse_by_person
from candy_bio.runs.job import IN_MEMORY, Job, PipelineChoice, PipelineLike, ProtocolChoice
from candy_bio.runs.run import Run
from candy_bio.runtime.engine import Engine

TOLERANCE = 1e-4
"""As a share of the range of a table's scores: room for another processor's rounding."""


@dataclass(frozen=True)
class Repetition:
    """A stored run, and the same run made again.

    Attributes
    ----------
    then, now : Run
    scores, differing : int
        How many scores the stored run has, and how many differ by over 0.01% of their table's range. A
        failure agrees only with a failure.
    largest_difference : float
        Among the trials that both runs scored.
    changes : tuple of str
        What else differs: the data, code, weights, parameters, versions and machine.
    """

    then: Run
    now: Run
    scores: int
    differing: int
    largest_difference: float
    changes: tuple[str, ...]

    @property
    def agrees(self) -> bool:
        """Whether every score is the same, within the tolerance."""
        return self.differing == 0

    def __repr__(self) -> str:
        verdict = (
            f"all {self.scores:,} scores agree"
            if self.agrees
            else f"{self.differing:,} of {self.scores:,} scores DIFFER"
        )
        heading = f"{self.then.name}: {verdict} (largest difference {self.largest_difference:.3g})"
        if self.now.simulated:
            heading += " [simulated]"
        return "\n  ".join([heading, *self.changes])


def rerun(
    folder: str | PathLike[str],
    *,
    data: Data | None = None,
    train_data: Data | None = None,
    pipeline: PipelineLike | None = None,
    detector: PipelineLike | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> list[Repetition]:
    """Repeat the runs of a folder from the start, with an empty cache, and compare their scores.

    Parameters
    ----------
    folder : path
        A run folder.
    data, train_data : path or xarray.Dataset, optional
        Where the data, and that of `train_on`, is now. By default, where it was.
    pipeline, detector : str, path or Pipeline, optional
        The run's own, where they have your code. The copy in the folder runs only if you name it.
    workers, progress : optional
        As for `verify`.

    Returns
    -------
    list of Repetition

    Examples
    --------
    >>> from candy_bio import verify
    >>> from candy_bio.reports import save_runs
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     [again] = rerun(save_runs(verify("P5", "ridge", subjects=4), folder))
    >>> again.agrees
    True
    """
    stored = load_runs(Path(folder).expanduser())
    jobs = [run.job for run in stored if run.job]
    if not jobs:
        raise InputError(
            f"{folder} records no experiment; only runs of `verify`, `pad` and `vulnerability` do"
        )
    restorer = _Restorer(data, train_data, pipeline, detector)
    restorer.require_used(jobs)
    restored = {run: restorer.job(run) for run in stored if run.job}
    opener = Opener()
    for job in restored.values():
        check_job(job, opener)

    with scratch_folder() as cache, Engine(workers, cache=cache, progress=progress) as engine:
        made = dict(zip(restored, Runner(opener, engine).run_all(list(restored.values())), strict=True))
    made |= _fused_again(stored, made, jobs[0].seed)
    return [_compared(then, _named_as(then, made[then])) for then in stored]


class _Restorer:
    """Gives stored jobs what a run folder cannot hold: the data, and the user's code."""

    def __init__(
        self,
        data: Data | None,
        train_data: Data | None,
        pipeline: PipelineLike | None,
        detector: PipelineLike | None,
    ) -> None:
        self._data, self._train_data = data, train_data
        self._pipeline, self._detector = pipeline, detector
        self._copies: dict[Hashable, Path] = {}

    def require_used(self, jobs: Sequence[Job]) -> None:
        """Refuse what was given if no job has a use for it, or if it would stand for several things."""
        if self._train_data is not None and not any(job.training for job in jobs):
            raise InputError("--train-data is for a run that was made with --train-on; leave it out")
        if self._detector is not None and not any(job.detector for job in jobs):
            raise InputError("--detector is for a run of `candy-bio vulnerability`; leave it out")
        if self._pipeline is None:
            return
        sources = {str(job.pipeline.source) for job in jobs}
        own = {str(job.pipeline.source) for job in jobs if not _is_built_in(job.pipeline.source, job.task)}
        if len(own) > 1:
            raise InputError(
                f"--pipeline names one pipeline, and these runs used {' and '.join(sorted(own))}; "
                "repeat each run's own subfolder"
            )
        if not own and str(self._pipeline) not in sources:
            raise InputError(
                "--pipeline is for a run of your own steps, and these are built in; leave it out"
            )

    def job(self, run: Run) -> Job:
        """The run's job, ready to be run again."""
        job = run.job
        assert job is not None
        protocol = self._protocol(job.protocol, run, self._data, "--data")
        if job.detector:
            source = self._detector or job.detector.source
            if self._detector is None and source != "default" and not _is_built_in(source, "pad"):
                raise _unnamed(run, source, "--detector")
            job = replace(job, detector=job.detector._replace(source=source))

        if job.model is not None:
            code = replace(job.pipeline, source=self._pipeline)
            return replace(job, protocol=protocol, pipeline=code, model=_folder_of(run))
        if job.training is None:
            return replace(job, protocol=protocol, pipeline=self._pipeline_choice(job, run))

        shares_data = job.training.protocol.data == job.protocol.data
        train_data = self._data if self._train_data is None and shares_data else self._train_data
        training = replace(
            job.training,
            protocol=self._protocol(job.training.protocol, run, train_data, "--train-data"),
            pipeline=self._pipeline_choice(job.training, run),
        )
        code = replace(job.pipeline, source=training.pipeline.source)
        return replace(job, protocol=protocol, pipeline=code, training=training)

    def _protocol(self, choice: ProtocolChoice, run: Run, data: Data | None, option: str) -> ProtocolChoice:
        """The stored choice, with its data and the folder's copy of its lists. `option` gives the data."""
        if data is None and choice.data is not None and not Path(str(choice.data)).exists():
            raise InputError(f"{run.name} ran on {choice.data}, which is not here; give it with {option}")
        choice = choice if data is None else replace(choice, data=data)
        source = str(choice.source)
        if not source.startswith(f"{INPUTS}/"):
            return choice
        # Each run has its own copy of the lists. Jobs share their work only if they name the same copy.
        place = "/".join(source.split("/")[:2]) + "/"
        files = sorted(name for name in run.inputs if name.startswith(place))
        content = tuple(file_digest(_folder_of(run) / name) for name in files)
        return replace(choice, source=self._copies.setdefault((source, content), _folder_of(run) / source))

    def _pipeline_choice(self, job: Job, run: Run) -> PipelineChoice:
        """The stored choice, with the steps that it stands for and the run's own copies of weight files."""
        choice, folder = job.pipeline, _folder_of(run)
        if not _is_built_in(choice.source, job.task) and self._pipeline is None:
            steps = unfitted_pipeline(folder)
            if steps is None:
                raise _unnamed(run, choice.source, "--pipeline")
            # The stored steps have the settings and the variant in them.
            return replace(choice, source=steps, settings={}, variant={})
        settings = {name: _with_weights(value, folder) for name, value in choice.settings.items()}
        return replace(
            choice,
            source=choice.source if _is_built_in(choice.source, job.task) else self._pipeline,
            settings=settings | _backbone_revisions(run, choice),
            variant={name: _with_weights(value, folder) for name, value in choice.variant.items()},
        )


def _backbone_revisions(run: Run, choice: PipelineChoice) -> dict[str, str]:
    """The settings that ask for the same pretrained weights as the run had.

    A backbone that a sweep chose is left out, since its revision would not fit the other candidates.
    """
    parameters = run.provenance.get("parameters", {})
    revisions = {}
    for name in parameters:
        step, _, parameter = name.rpartition("__")
        revision = parameters.get(f"{step}__revision")
        if parameter == "backbone" and revision and name not in choice.sweep:
            revisions[f"{step}__revision"] = revision
    return revisions


def _is_built_in(source: object, task: Task) -> bool:
    return str(source).lower() in BUILT_IN[task]


def _folder_of(run: Run) -> Path:
    """The folder from which a stored run was read."""
    assert isinstance(run.kept, Path)
    return run.kept


def _with_weights(value: Any, folder: Path) -> Any:
    """A setting's value, or the model's own copy if it names a file of weights."""
    if isinstance(value, str):
        for copy in (folder / FOLDER / FILES).glob("*/*"):
            if copy.name == Path(value).name:
                return str(copy)
    return value


def _unnamed(run: Run, source: object, option: str) -> InputError:
    """The refusal to run a user's code that was not named, with the place of the folder's copy of it."""
    how = f"if you trust it, name it with {option}"
    file = pipeline_file(source)
    copy = _folder_of(run) / CODE / file.name if file else None
    if copy and copy.is_file():
        _, _, attribute = str(source).rpartition(".py")  # such as ":pipeline"
        how = f"read its copy, and if you trust it give {option} {copy}{attribute}"
    return InputError(f"{run.name} used {source or IN_MEMORY}, and a run never runs code by itself; {how}")


def _fused_again(stored: Sequence[Run], made: Mapping[Run, Run], seed: int) -> dict[Run, Run]:
    """The stored runs that have no job, each with the same fusion of the runs that were just made."""
    without_job = [run for run in stored if run not in made]
    if not without_job:
        return {}
    is_by_person = all(run.main_unit == "person" for run in without_job)
    fused = {run.name: run for run in fuse_by_person(list(made.values()), seed)} if is_by_person else {}
    for run in without_job:
        if run.name not in fused:
            raise InputError(
                f"{run.name} was made from scores, and has no job to repeat; name another subfolder"
            )
    return {run: fused[run.name] for run in without_job}


def _named_as(then: Run, now: Run) -> Run:
    """The new run with the names and the request of the stored one, which `compare` may have relabelled."""
    provenance = then.provenance | now.provenance
    return replace(now, protocol=then.protocol, pipeline=then.pipeline, part=then.part, provenance=provenance)


def _compared(then: Run, now: Run) -> Repetition:
    """Compare every score of a stored run with that of its repetition."""
    scores, differing, largest = 0, 0, 0.0
    for old, new in _score_columns(then, now):
        scores += len(old)
        if new is None or len(new) != len(old):
            differing += len(old)
            continue
        count, difference = _differences(old, new)
        differing += count
        largest = max(largest, difference)
    return Repetition(then, now, scores, differing, largest, tuple(_changes(then, now)))


def _score_columns(then: Run, now: Run) -> Iterator[tuple[NDArray[Any], NDArray[Any] | None]]:
    """Each column of scores in the stored run, with the same column of the new run if it has one."""
    for unit, groups in then.score_tables.items():
        for group, old in groups.items():
            new = now.score_tables.get(unit, {}).get(group)
            if new:
                with suppress(InputError):  # tables of other trials are compared as they stand
                    new = align(old, new)
            yield old.scores, new.scores if new else None
            if old.pad_scores is not None:
                yield old.pad_scores, new.pad_scores if new else None


def _differences(old: NDArray[Any], new: NDArray[Any]) -> tuple[int, float]:
    """How many scores differ by more than the tolerance, and the largest difference between two numbers."""
    largest = max(arrays.largest(lambda then, now: np.abs(now - then), old, new), 0.0)
    highest, lowest = arrays.largest(np.positive, old), -arrays.largest(np.negative, old)
    tolerance = TOLERANCE * max(highest - lowest, 0)
    is_close = partial(np.isclose, rtol=0, atol=tolerance, equal_nan=True)
    return old.size - arrays.count(is_close, new, old), largest


def _changes(then: Run, now: Run) -> Iterator[str]:
    """What differs between the records of two runs."""
    if then.data_fingerprint != now.data_fingerprint:
        yield "the data's files differ"
    records: list[Mapping[str, Any]] = [then.provenance, now.provenance]
    for kind in ("code", "weights", "parameters", "versions", "machine"):
        old, new = (record.get(kind, {}) for record in records)
        for name in old:
            if name in new and old[name] != new[name]:
                is_digest = kind in ("code", "weights")
                yield f"{name} differs" if is_digest else f"{name} was {old[name]}, and is {new[name]}"
