"""From a catalogue and a pipeline's steps to cached features."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runtime.chain import Chain, Sample

_SAMPLES_PER_TASK = 24  # a multiple of the frames that one capture gives a protocol, which share work


def samples_of(catalogue: pd.DataFrame) -> list[Sample]:
    return list(map(Sample, catalogue["key"].astype(str), catalogue["source"]))


def extract(engine: Engine, chain: Chain, samples: Sequence[Sample], label: str) -> list[Sample]:
    """Take the samples through the chain, and return them with their digests and failures."""
    distinct = list({id(sample.source): sample for sample in samples}.values())
    if chain.users_steps and chain.our_start.links:  # on every core, even if the user's steps must take turns
        distinct = extract(engine, chain.our_start, distinct, label)
    results = in_tasks(engine, label, chain.process, distinct, chain.users_steps)
    found = {id(sample.source): result for sample, result in zip(distinct, results, strict=True)}
    return [Sample(sample.key, sample.source, *found[id(sample.source)]) for sample in samples]


def gather(engine: Engine, chain: Chain, samples: Sequence[Sample], label: str) -> list[list[Any]]:
    """The values of samples that `extract` found usable, all in memory."""
    return in_tasks(engine, label, chain.values, samples)


def in_tasks(
    engine: Engine, label: str, function: Any, samples: Sequence[Sample], users_steps: Sequence[str] = ()
) -> list[Any]:
    starts = range(0, len(samples), _SAMPLES_PER_TASK)
    tasks = [samples[start : start + _SAMPLES_PER_TASK] for start in starts]
    return list(itertools.chain.from_iterable(engine.map(label, function, tasks, users_steps)))


def refuse_mass_failure(samples: Sequence[Sample], where: str) -> None:
    failures = Counter(sample.failure for sample in samples if sample.failure)
    if 2 * failures.total() > len(samples):
        ((reason, count),) = failures.most_common(1)
        example = next(sample.key for sample in samples if sample.failure == reason)
        raise InputError(
            f"{failures.total()} of {len(samples)} samples of {where} failed; the commonest reason is "
            f'"{reason}" ({count}, such as {example}). Check the data folder and the anatomy'
        )
