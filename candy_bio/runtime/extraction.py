"""From a catalogue and a pipeline's steps to cached features."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from candy_bio.database.readers.images import ImageFile
from candy_bio.runtime.chain import Chain, Sample, batch_size
from candy_bio.runtime.engine import Engine

_SAMPLES_PER_TASK = 24  # a multiple of the frames that one capture gives a protocol, which share work


def samples_of(catalogue: pd.DataFrame) -> list[Sample]:
    return list(map(Sample, catalogue["key"].astype(str), catalogue["source"]))


def extract(engine: Engine, chain: Chain, samples: Sequence[Sample], label: str) -> list[Sample]:
    """Take the samples through the chain, and return them with their digests and failures."""
    distinct = list({_identity(sample): sample for sample in samples}.values())
    batch = max((batch_size(link.step) for link in chain.links), default=1)
    tasks = _tasks(distinct, batch)
    ahead = chain.built_in_start.process if chain.users_steps and chain.built_in_start.links else None
    results = itertools.chain(*engine.map(label, chain.process, tasks, chain.users_steps, ahead=ahead))
    found = {_identity(sample): result for sample, result in zip(distinct, results, strict=True)}
    return [Sample(sample.key, sample.source, *found[_identity(sample)]) for sample in samples]


def _identity(sample: Sample) -> Hashable:
    """A file that two lists name is one sample. A user's own source need not be hashable."""
    return sample.source if type(sample.source) is ImageFile else id(sample.source)


def gather(engine: Engine, chain: Chain, samples: Sequence[Sample], label: str) -> list[list[Any]]:
    """The values of samples that `extract` found usable, all in memory."""
    return in_tasks(engine, label, chain.values, samples)


def in_tasks(engine: Engine, label: str, function: Any, samples: Sequence[Any]) -> list[Any]:
    """Join the lists that `function` gives for a few samples at a time."""
    return list(itertools.chain(*engine.map(label, function, _tasks(samples))))


def _tasks(samples: Sequence[Any], batch: int = 1) -> list[Sequence[Any]]:
    """Cut the samples into tasks, each of whole batches."""
    size = math.ceil(_SAMPLES_PER_TASK / batch) * batch
    return [samples[start : start + size] for start in range(0, len(samples), size)]
