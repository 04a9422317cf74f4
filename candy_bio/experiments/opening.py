"""Opening what jobs name: their protocols, pipelines and models.

Planning opens all of them to check them, and running needs them again. Many jobs name the same ones, so each
is opened once.

A job's protocol is narrowed in stages, each of which is a method of `Opener`:

1. `protocols_of` applies all the options of the job's `ProtocolChoice`. Every later stage starts from this.
2. `whole_protocol` picks the job's own protocol out of those.
3. `fold` picks the job's fold. The controls run on this, since it is the same for every pipeline.
4. `protocol` sets people aside to train the job's pipeline. The pipeline is fitted and scored on this.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, cast

from sklearn.pipeline import Pipeline

from candy_bio.core.accounts import Account
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.experiments.conditions import degraded
from candy_bio.experiments.fold_trials import everyones_trials, search_protocol
from candy_bio.experiments.folds import Folds, make_folds, with_training_folds
from candy_bio.experiments.published import AS_PUBLISHED
from candy_bio.experiments.tasks import PROCEDURES
from candy_bio.models.folder import load_model
from candy_bio.models.model import Model
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.loading import seeded_pipeline
from candy_bio.pipelines.parameters import with_settings, without_steps
from candy_bio.pipelines.preparation import with_training_group
from candy_bio.pipelines.ready_made import starting_from_data
from candy_bio.protocols.accounting import account_of, narrowed
from candy_bio.protocols.model import AnyProtocol, PadProtocol, Trials, VerificationProtocol
from candy_bio.runs.job import Job, PipelineChoice, PipelineLike, ProtocolChoice

_UNTRAINED = "for training, and this run fits nothing on them"
_NO_DETECTOR = "for a detector, and this run has none"
_Result = TypeVar("_Result")


class Memo:
    """Results that are worked out once, and kept under keys that are made of jobs and their parts."""

    def __init__(self) -> None:
        self._found: dict[Hashable, tuple[Any, Any]] = {}

    def get(self, key: tuple[Any, ...], work: Callable[[], _Result]) -> _Result:
        """What `work` gave when this key was first used."""
        hashable = as_hashable(key)
        if hashable not in self._found:
            self._found[hashable] = key, work()  # the key is kept, so that no other object takes its ids
        return cast(_Result, self._found[hashable][1])


def as_hashable(value: Any) -> Hashable:
    """A key that is equal for equal jobs. An object such as a sampleset or a step equals only itself."""
    if isinstance(value, Job | ProtocolChoice | PipelineChoice) and is_dataclass(value):
        return tuple(as_hashable(getattr(value, one.name)) for one in fields(value))
    if isinstance(value, dict):
        return tuple((key, as_hashable(item)) for key, item in value.items())
    if isinstance(value, tuple | list):
        return tuple(map(as_hashable, value))
    return repr(value) if isinstance(value, str | int | float | Path | None) else id(value)


class Opener:
    """Opens the protocols, pipelines and models of one experiment."""

    def __init__(self) -> None:
        self._memo = Memo()

    def protocols_of(self, choice: ProtocolChoice, task: Task, seed: int) -> list[AnyProtocol]:
        """Every protocol that the choice's source stands for, under its own name."""
        unnamed = replace(choice, name="", member="")
        return self._memo.get(
            ("source", unnamed, seed), lambda: PROCEDURES[task].open_protocols(choice, seed)
        )

    def whole_protocol(self, job: Job) -> AnyProtocol:
        """The job's protocol, before it is divided into folds."""
        choice = job.protocol
        found = self.protocols_of(choice, job.task, job.seed)
        if len(found) > 1:
            found = [protocol for protocol in found if protocol.name == choice.member]
        if not found:
            raise InputError(f"{choice.source} no longer has the protocol {choice.member}; is this its data?")
        return replace(found[0], name=choice.name, criteria=tuple(choice.criteria) or found[0].criteria)

    def fold(self, job: Job) -> AnyProtocol:
        """The job's fold of its protocol, or the whole if it has none. It is the same for every pipeline."""
        if job.fold is None:
            return self.whole_protocol(job)
        return self._folds(job).protocols[job.fold.number - 1]

    def protocol(self, job: Job) -> AnyProtocol:
        """The protocol that the job's pipeline is fitted and scored on, with clean probes."""
        return self._memo.get(("protocol", job.undegraded), lambda: self._protocol_for_pipeline(job))

    def account(self, job: Job) -> Account:
        """The account of the job's files. A training group counts as used only if something is fitted."""
        return self._memo.get(("account", job.undegraded), lambda: account_of(self._as_used(job.undegraded)))

    def degraded_protocol(self, job: Job) -> AnyProtocol:
        """Only the evaluated group of the job's protocol, with its probes degraded."""
        assert job.condition
        return degraded(self.protocol(job), job.condition, job.seed)

    def everyones_trials(self, job: Job) -> Trials:
        """The trials of a verification job's protocol, with all its groups as one."""
        protocol = cast(VerificationProtocol, self.whole_protocol(job))
        return self._memo.get(
            ("everyone", job.protocol, job.seed), lambda: everyones_trials(protocol, job.seed)
        )

    def search_protocol(self, job: Job) -> VerificationProtocol:
        """The clean probes of the job's fold, against the references of all the folds."""
        return search_protocol(cast(VerificationProtocol, self.protocol(job)), self.everyones_trials(job))

    def loaded_pipeline(self, source: PipelineLike, anatomy: Anatomy, task: Task, seed: int) -> Pipeline:
        """A pipeline as its source defines it. It is shared, so it must not be changed."""
        key = ("source", source, anatomy, task, seed)
        return self._memo.get(key, lambda: seeded_pipeline(source, anatomy, task, seed))

    def pipeline(self, job: Job) -> Pipeline:
        """The job's unfitted pipeline, with its settings and its variant. It must not be changed."""
        key = ("pipeline", job.protocol, job.pipeline, job.seed)
        return self._memo.get(key, lambda: self._changed_pipeline(job))

    def model(self, job: Job) -> Model:
        """The fitted model that the job names."""
        if not isinstance(job.model, str | PathLike):
            return cast(Model, job.model)
        folder, code = job.model, job.pipeline.source
        load = partial(load_model, folder, code, allow_changed_code=job.allow_changed_code)
        return self._memo.get(("model", folder, code), load)

    def steps(self, job: Job) -> Pipeline:
        """The steps that will score the job's samples, whether or not they have been fitted yet."""
        if job.model is not None:
            return self.model(job).pipeline
        return self.pipeline(job.training or job)

    def _changed_pipeline(self, job: Job) -> Pipeline:
        """Load the job's pipeline, and apply its variant and its settings."""
        protocol, choice = self.whole_protocol(job), job.pipeline
        assert choice.source is not None
        pipeline = self.loaded_pipeline(choice.source, protocol.anatomy, job.task, job.seed)
        pipeline = starting_from_data(pipeline, protocol)
        pipeline = without_steps(pipeline, choice.removed_steps)
        return with_settings(pipeline, {**choice.settings, **choice.variant})

    def _protocol_for_pipeline(self, job: Job) -> AnyProtocol:
        """The job's fold of the protocol, with people to train on if its pipeline needs them."""
        protocol = self.fold(job)
        if job.as_published:
            protocol = replace(protocol, notes=(*protocol.notes, AS_PUBLISHED))
        if job.has_given_model:
            return protocol

        if isinstance(protocol, VerificationProtocol) and self._learns(job):
            if job.fold:
                protocol = with_training_folds(protocol, self._folds(job).people, job.fold.number - 1)
            protocol, notes = with_training_group(protocol, self.pipeline(job))
            protocol = replace(protocol, notes=(*protocol.notes, *notes))
        if not job.scores_eval and "dev" in protocol.groups:
            protocol = replace(protocol, groups=_without(protocol.groups, "eval"))
        return protocol

    def _as_used(self, job: Job) -> AnyProtocol:
        """The job's protocol, without the groups that the job has no use for."""
        protocol = self.protocol(job)
        if isinstance(protocol, PadProtocol):
            if job.has_given_model and "dev" in protocol.groups:
                without_training = replace(protocol, groups=_without(protocol.groups, "train"))
                return narrowed(protocol, without_training, _UNTRAINED)
            return protocol

        if protocol.pad and not job.detector:
            protocol = narrowed(protocol, replace(protocol, pad=None), _NO_DETECTOR)
        if protocol.train is not None and (job.has_given_model or not self._learns(job)):
            protocol = narrowed(protocol, replace(protocol, train=None), _UNTRAINED)
        return protocol

    def _learns(self, job: Job) -> bool:
        """Whether any step of the job's pipeline needs training."""
        return any(learns(step) for _, step in self.pipeline(job).steps)

    def _folds(self, job: Job) -> Folds:
        """All the folds of the job's protocol."""
        assert job.fold
        count = job.fold.total
        key = ("folds", job.protocol, count, job.seed)
        return self._memo.get(key, lambda: make_folds(self.whole_protocol(job), count, job.seed))


def _without(groups: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {other: group for other, group in groups.items() if other != name}
