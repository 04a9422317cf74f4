"""Taking samples through a pipeline's transformers, with each step's output cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from candy_bio import arrays
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import LitFrames, Source
from candy_bio.experiments.runtime.cache import Cache, key_of
from candy_bio.experiments.runtime.calls import Outcome, apply, reason, transform
from candy_bio.experiments.runtime.digest import Digest, installation_digest
from candy_bio.imaging.intensity import normalise, normalise_frames


class Sample(NamedTuple):
    key: str
    source: Source
    fingerprint: str = ""
    """Empty until the sample has been read."""
    failure: str = ""


class Link(NamedTuple):
    name: str
    step: Any
    key: str
    """Covers this step and all before it."""


def load(source: Source) -> Any:
    """What a pipeline's first step is given."""
    stored = source.load()
    return normalise_frames(stored) if isinstance(stored, LitFrames) else normalise(stored)


@dataclass(frozen=True)
class Chain:
    cache: Cache
    links: tuple[Link, ...] = ()
    user_modules: frozenset[str] = frozenset()

    @property
    def key(self) -> str:
        return self.links[-1].key if self.links else installation_digest()

    def then(self, name: str, step: Any, code: Digest) -> "Chain":
        """This chain and one more step."""
        link = Link(name, step, key_of(self.key, code.text))
        return replace(self, links=(*self.links, link), user_modules=self.user_modules | code.user_modules)

    def survey(self, samples: Sequence[Sample]) -> list[tuple[str, str]]:
        """Process the samples into the cache, and give each one's fingerprint and reason for failing."""
        return [(sample.fingerprint, sample.failure) for sample, _ in self._process(samples)]

    def values(self, samples: Sequence[Sample]) -> list[list[Any]]:
        """The values of samples that `survey` found usable; made again if they have left the cache."""
        values = []
        for sample, outcome in self._process(samples):
            if isinstance(outcome, str):
                raise InputError(f"{sample.key} was usable earlier in this run, and now fails: {outcome}")
            values.append(outcome)
        return values

    def uncached(self, value: Any, subject: str) -> list[Any]:
        """The values of one normalised sample that has no source. May raise `AcquisitionError`."""
        values = [value]
        for link in self.links:
            values = transform(link.name, link.step, values, subject)
        return values

    def _process(self, samples: Sequence[Sample]) -> list[tuple[Sample, Outcome]]:
        samples = [fingerprinted(sample) for sample in samples]
        outcomes = self._through(len(self.links), samples)
        return [
            (sample._replace(failure=outcome) if isinstance(outcome, str) else sample, outcome)
            for sample, outcome in zip(samples, outcomes, strict=True)
        ]

    def _through(self, depth: int, samples: Sequence[Sample]) -> list[Outcome]:
        """Outcomes of the first `depth` steps, going back only as far as the cache makes necessary."""
        if depth == 0:
            return [_loaded(sample) for sample in samples]
        link = self.links[depth - 1]
        outcomes = [self._recall(link, sample) for sample in samples]
        missing = [index for index, outcome in enumerate(outcomes) if outcome is None]
        size = getattr(link.step, "batch_size", None) or 1
        for start in range(0, len(missing), size):
            batch = missing[start : start + size]
            inputs = self._through(depth - 1, [samples[index] for index in batch])
            for index, outcome in zip(batch, inputs, strict=True):
                outcomes[index] = outcome
            usable = [index for index in batch if not isinstance(outcomes[index], str)]
            made = apply(link.name, link.step, [(samples[index].key, outcomes[index]) for index in usable])
            for index, outcome in zip(usable, made, strict=True):
                entry = encoded(link.name, outcome)
                self.cache.write(key_of(link.key, samples[index].fingerprint), entry)
                # The next step gets the same from a full cache as from an empty one: no view, no subclass.
                outcomes[index] = arrays.loads(entry)
        return outcomes

    def _recall(self, link: Link, sample: Sample) -> Any:
        if sample.failure:
            return sample.failure
        entry = self.cache.read(key_of(link.key, sample.fingerprint))
        return None if entry is None else arrays.loads(entry)


def encoded(step: str, outcome: Outcome) -> bytes:
    try:
        return arrays.dumps(outcome)
    except TypeError as error:
        raise StepError(f'step "{step}" returned something that cannot be stored: {error}') from None


def fingerprinted(sample: Sample) -> Sample:
    try:
        return sample if sample.fingerprint else sample._replace(fingerprint=sample.source.fingerprint())
    except AcquisitionError as error:
        return sample._replace(failure=reason(error))


def _loaded(sample: Sample) -> Outcome:
    if sample.failure:
        return sample.failure
    try:
        value = load(sample.source)
        unchanged = sample.source.fingerprint() == sample.fingerprint
    except AcquisitionError as error:
        return reason(error)  # not cached: a file that cannot be read now may be readable next time
    if not unchanged:
        raise InputError(f"{sample.key} changed while the experiment was running; run it again")
    return [value]
