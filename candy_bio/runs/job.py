"""A job: one protocol, pipeline, seed, fold, variant and condition, with nothing left to decide.

A job only describes work. `candy_bio.experiments.planning` makes jobs from a request, and
`candy_bio.experiments.running` turns each into a run. The run keeps its job in a form that JSON can hold,
so that `rerun` can do the same job again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.tasks import Task

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from candy_bio.database.dataset import Data
    from candy_bio.models.model import Model
    from candy_bio.protocols.model import PadProtocol, VerificationProtocol

ProtocolLike: TypeAlias = Union[str, PathLike[str], "VerificationProtocol", "PadProtocol"]
"""A built-in name, a protocol folder or a protocol."""
PipelineLike: TypeAlias = Union[str, PathLike[str], "Pipeline", Sequence[object], Callable[..., object]]
"""A built-in name, "file.py:object", a pipeline, its steps, or a function from the anatomy to those."""

IN_MEMORY = "(an object in memory)"
"""In a stored job, this stands for a pipeline, a model or data that was no file and had no name."""


@dataclass(frozen=True, kw_only=True)
class ProtocolChoice:
    """One protocol, and the options with which to open it."""

    name: str
    """What reports call it."""
    source: ProtocolLike
    """What the user named. It may stand for several protocols, as "all" does."""
    member: str
    """The name of this protocol among those of `source`."""
    data: Data | None = None
    anatomy: Anatomy | None = None
    subjects: int | None = None
    impostors: int | str = 3
    level: str | None = None
    criteria: Sequence[str] = ()
    """With none, the protocol's own criteria apply."""


@dataclass(frozen=True, kw_only=True)
class PipelineChoice:
    """One pipeline, and the changes to make to it."""

    name: str
    """What reports call it. A variant's name follows the pipeline's, as in "mc, wide"."""
    source: PipelineLike | None
    """For a job that evaluates a fitted model, this only supplies the code of the user's own steps."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Values for parameters, such as {"veins__sigma": 3}."""
    variant: Mapping[str, Any] = field(default_factory=dict)
    """More values, and "off" under the name of each step that is taken out."""
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Values for parameters, of which the best on the development group is used."""

    @property
    def removed_steps(self) -> list[str]:
        """The names of the steps that the variant takes out."""
        return [name for name in self.variant if "__" not in name]


class DetectorChoice(NamedTuple):
    """The attack detector that guards the matcher in a vulnerability study."""

    source: PipelineLike
    """A pipeline, or "default" for the protocol's own."""
    criterion: str | None = None
    settings: Mapping[str, Any] | None = None
    """Values for the detector's parameters."""


class Fold(NamedTuple):
    """Which fold of people is evaluated, counted from 1, and how many folds there are."""

    number: int
    total: int


class Condition(NamedTuple):
    """How the evaluated probes are made worse, such as by a blur of 2 pixels."""

    kind: str
    level: float

    @property
    def name(self) -> str:
        return f"{self.kind}={self.level:.10g}"


class Part(NamedTuple):
    """A run's place among the repeats, folds and conditions of its protocol."""

    protocol: str
    seed: int | None = None
    """Is set only if the experiment was repeated with several seeds."""
    fold: int | None = None
    condition: str | None = None

    @property
    def is_one_of_many(self) -> bool:
        """Whether the run is to be pooled with other folds or repeats."""
        return self.seed is not None or self.fold is not None

    @property
    def suffix(self) -> str:
        """The repeat and the fold, as in "seed-0/fold-1"."""
        places = {"seed": self.seed, "fold": self.fold}
        return "/".join(f"{name}-{value}" for name, value in places.items() if value is not None)

    @property
    def name(self) -> str:
        """The whole name, as in "P5/blur=2/fold-1"."""
        return "/".join(filter(None, (self.protocol, self.condition, self.suffix)))


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that is needed to make one run."""

    task: Task
    protocol: ProtocolChoice
    pipeline: PipelineChoice
    seed: int = 0
    is_repeat: bool = False
    """Whether other jobs differ from this one only in their seed."""
    fold: Fold | None = None
    condition: Condition | None = None
    in_sample: bool = False
    """Whether a detector, or the fusion of a hand's fingers, sets its threshold on its own training data."""
    as_published: bool = False
    """Whether the other fields were chosen to follow a paper, which the run then says."""
    measures_quality: bool = False
    """Whether a detector's scores get the column vein_quality. A matcher's always have it."""
    measures_cost: bool = False
    searches_everyone: bool = False
    """Whether the fold's probes are also compared with the other folds' references, for identification."""
    has_controls: bool = False
    """Whether the task is also tried from what should not matter, such as the background."""
    detector: DetectorChoice | None = None
    model: str | PathLike[str] | Model | None = None
    """A fitted model or its folder. It is evaluated as it is, and nothing is fitted."""
    allow_changed_code: bool = False
    """Whether `model` is used even if the user's code has changed since it was made."""
    training: Job | None = None
    """In place of `model`: the job that makes the model to be evaluated."""
    scores_eval: bool = True
    """A job that only makes a model for another need not score its evaluation group."""

    @property
    def part(self) -> Part:
        """The place of this job's run among the others of its protocol."""
        return Part(
            self.protocol.name,
            self.seed if self.is_repeat else None,
            self.fold.number if self.fold else None,
            self.condition.name if self.condition else None,
        )

    @property
    def has_given_model(self) -> bool:
        """Whether the job evaluates a model that was made elsewhere, and so fits nothing."""
        return self.model is not None or self.training is not None

    @property
    def undegraded(self) -> Job:
        """The same job on probes that are not degraded."""
        return replace(self, condition=None)

    @property
    def common_to_repeats(self) -> Job:
        """The job without the fields in which the folds and repeats of one method may differ.

        Those are its place among them, the fields that move no score, and where its files were. Every other
        field counts, and so does a new one.
        """
        return replace(
            self,
            protocol=replace(self.protocol, source="", data=None, criteria=()),
            pipeline=replace(self.pipeline, source=None),
            seed=0,
            fold=self.fold and self.fold._replace(number=1),
            measures_quality=False,
            measures_cost=False,
            has_controls=False,
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Job:
        """The job whose fields a run folder holds."""
        fields = dict(stored)
        fields["protocol"] = ProtocolChoice(**stored["protocol"])
        fields["pipeline"] = PipelineChoice(**stored["pipeline"])
        for name, kind in (("fold", Fold), ("condition", Condition), ("detector", DetectorChoice)):
            if stored.get(name):
                fields[name] = kind(*stored[name])
        if stored.get("training"):
            fields["training"] = cls.from_json(stored["training"])
        return cls(**fields)
