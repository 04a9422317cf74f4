"""What verification and attack detection have in common: what they are given, and what they give back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from candy_bio.core.tasks import Task
from candy_bio.metrics.table import ScoreTable
from candy_bio.models.model import Model
from candy_bio.pipelines.parameters import parameters
from candy_bio.runs.run import Run, Tables
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine


@dataclass(frozen=True)
class Setup:
    """A job, with its protocol and its pipeline opened."""

    name: str
    """The pipeline's name."""
    protocol: Any
    """A `VerificationProtocol` or a `PadProtocol`, as the task needs."""
    pipeline: Pipeline
    start: Chain
    """The pipeline's first steps, as far as they need no fitting."""
    in_sample: bool = False
    measures_quality: bool = False
    model: Model | None = None
    """If it is given, `pipeline` is this model's, and nothing is fitted."""

    @property
    def label(self) -> str:
        """The protocol and the pipeline, for progress and messages."""
        return f"{self.protocol.name} {self.name}"


class Scored(NamedTuple):
    """A run, and a way to score more samples with the steps that it fitted."""

    run: Run
    score_more: Callable[[Any, Engine], dict[str, ScoreTable]]
    """Given a protocol with only the group "eval", gives that group's score table for each unit."""
    samples: Sequence[Sample]
    """Those that were scored, with their fingerprints."""


def data_fingerprint(samples: Iterable[Sample]) -> str:
    """A digest of the samples' contents, in any order. Two runs can be compared only if they share it."""
    return key_of(*sorted({sample.fingerprint for sample in samples}))


def new_run(task: Task, setup: Setup, tables: Tables, samples: Mapping[str, Sequence[Sample]]) -> Run:
    """A run of these score tables, which says what data and what parameters they came from."""
    protocol = setup.protocol
    return Run(
        task=task,
        protocol=protocol.name,
        pipeline=setup.name,
        data=protocol.origin.description,
        simulated=protocol.origin.simulated,
        tables=tables,
        criteria=protocol.criteria,
        data_fingerprint=data_fingerprint(chain.from_iterable(samples.values())),
        closed_set=protocol.closed_set,
        published=protocol.origin.published,
        provenance={"parameters": parameters(setup.pipeline)},
    )
