"""From a catalogue and a pipeline's steps to cached features."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from candy_bio.baselines.named import fresh_copy
from candy_bio.core.errors import InputError
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runtime.calls import apply
from candy_bio.experiments.runtime.chain import Chain, Sample, encoded
from candy_bio.experiments.runtime.digest import digest

_SAMPLES_PER_TASK = 24  # a multiple of the frames that one capture gives a protocol, which share work
_TRIAL_SAMPLES = 3


def samples_of(catalogue: pd.DataFrame) -> list[Sample]:
    return list(map(Sample, catalogue["key"].astype(str), catalogue["source"]))


def survey(engine: Engine, chain: Chain, samples: Sequence[Sample], label: str) -> list[Sample]:
    """Take the samples through the chain, and return them with their fingerprints and failures."""
    distinct = list({id(sample.source): sample for sample in samples}.values())
    results = _in_tasks(engine, label, chain.survey, chain, distinct)
    found = {id(sample.source): result for sample, result in zip(distinct, results, strict=True)}
    return [Sample(sample.key, sample.source, *found[id(sample.source)]) for sample in samples]


def gather(engine: Engine, chain: Chain, samples: Sequence[Sample], label: str) -> list[list[Any]]:
    """The values of usable samples, all in memory."""
    return _in_tasks(engine, label, chain.values, chain, samples)


def _in_tasks(
    engine: Engine, label: str, function: Any, chain: Chain, samples: Sequence[Sample]
) -> list[Any]:
    starts = range(0, len(samples), _SAMPLES_PER_TASK)
    tasks = [samples[start : start + _SAMPLES_PER_TASK] for start in starts]
    results = engine.map(label, function, tasks, chain.user_modules)
    return list(itertools.chain.from_iterable(results))


def refuse_mass_failure(samples: Sequence[Sample], where: str) -> None:
    failures = Counter(sample.failure for sample in samples if sample.failure)
    if 2 * failures.total() > len(samples):
        ((reason, count),) = failures.most_common(1)
        example = next(sample.key for sample in samples if sample.failure == reason)
        raise InputError(
            f"{failures.total()} of {len(samples)} samples of {where} failed; the commonest reason is "
            f'"{reason}" ({count}, such as {example}). Check the data folder and the anatomy'
        )


def trial_values(chain: Chain, samples: Sequence[Sample]) -> list[tuple[str, list[Any]]]:
    """The keys and values of a few usable samples."""
    first = samples[:_SAMPLES_PER_TASK]
    usable = (sample for sample in first if not chain.survey([sample])[0][1])
    return [(sample.key, chain.values([sample])[0]) for sample in itertools.islice(usable, _TRIAL_SAMPLES)]


def extend(chain: Chain, name: str, step: Any, samples: Sequence[Sample]) -> Chain:
    """Add a step to the chain. A user's step is tried on a few samples, and its key covers the result."""

    def trial() -> bytes:
        copy = fresh_copy(step)  # a step may change as it is used
        return encoded(name, [apply(name, copy, [sample]) for sample in trial_values(chain, samples)])

    return chain.then(name, step, digest(step, trial))
