"""Taking samples through a pipeline's transformers, with each step's output cached."""

import copy
import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from candy_bio import arrays
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import LitFrames, Prepared, Source, pixel_fingerprint
from candy_bio.experiments.runtime.cache import Cache, key_of
from candy_bio.experiments.runtime.calls import Outcome, apply, reason, transform
from candy_bio.experiments.runtime.digest import installation_digest, is_ours, state_digest
from candy_bio.experiments.runtime.seeding import seed_for, seeded
from candy_bio.experiments.runtime.workers import require_repeatable
from candy_bio.imaging.intensity import normalise, normalise_frames


class Sample(NamedTuple):
    key: str
    source: Source
    fingerprint: str = ""
    """Of what is stored. Empty until the sample has been read."""
    failure: str = ""
    pixels: str = ""
    """A digest of the picture, which is the same however it was saved."""


@dataclass(frozen=True)
class Link:
    """A step that is ready for use, and where its results are kept."""

    name: str
    step: Any
    ours: bool
    key: str
    """Covers this step and all before it."""
    tag: str
    """Marks results that only this run may use. Empty for those that last."""
    seed: int

    def entry(self, *given: str | bytes) -> str:
        """The cache's key for what the step makes of its input."""
        return key_of(self.key, *given) + self.tag

    def calling(self, *given: str) -> AbstractContextManager[None]:
        """The context of one call, in which random numbers follow from the seed and the input alone."""
        return nullcontext() if self.ours else seeded(seed_for(self.seed, self.name, *given), self.step)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Link":
        # Threads take turns with a user's step, since a copy would repeat its random numbers.
        return replace(self, step=copy.deepcopy(self.step, memo)) if self.ours else self


def load(source: Source) -> Any:
    """What a pipeline's first step is given."""
    stored = source.load()
    if isinstance(stored, Prepared):
        return stored
    return normalise_frames(stored) if isinstance(stored, LitFrames) else normalise(stored)


@dataclass(frozen=True)
class Chain:
    cache: Cache
    seed: int
    run_tag: str
    links: tuple[Link, ...] = ()

    def link(self, name: str, step: Any, *, learnt: bool = False) -> Link:
        """The step as the next of this chain.

        A user's code may depend on anything, so what it makes, and all that follows, serves one run only.
        A step with a `cache_version` vouches that nothing else matters but its attributes and the seed.
        """
        key, tag = (self.links[-1].key, self.links[-1].tag) if self.links else (installation_digest(), "")
        state, version = state_digest(step), getattr(step, "cache_version", None)
        if state and is_ours(step):
            return Link(name, step, True, key_of(key, state), tag, self.seed)
        if state is None or version is None:
            tag = self.run_tag
            if state is None or learnt:  # what it has learnt need not be in its attributes
                state = secrets.token_hex()
        return Link(name, step, False, key_of(key, state, repr((name, version, self.seed))), tag, self.seed)

    def then(self, name: str, step: Any, *, learnt: bool = False) -> "Chain":
        """This chain and one more step."""
        return replace(self, links=(*self.links, self.link(name, step, learnt=learnt)))

    @property
    def users_steps(self) -> list[str]:
        return [link.name for link in self.links if not link.ours]

    @property
    def our_start(self) -> "Chain":
        """The chain as far as the first step of the user's."""
        first = next((place for place, link in enumerate(self.links) if not link.ours), None)
        return replace(self, links=self.links[:first])

    def process(self, samples: Sequence[Sample]) -> list[tuple[str, str, str]]:
        """Take the samples into the cache. Gives each one's fingerprint, failure and digest of pixels."""
        processed = (self._with_pixels(sample) for sample, _ in self._outcomes(samples))
        return [(sample.fingerprint, sample.failure, sample.pixels) for sample in processed]

    def values(self, samples: Sequence[Sample]) -> list[list[Any]]:
        """The values of samples that `process` found usable; made again if they have left the cache."""
        values = []
        for sample, outcome in self._outcomes(samples):
            if isinstance(outcome, str):
                raise InputError(f"{sample.key} was usable earlier in this run, and now fails: {outcome}")
            values.append(outcome)
        return values

    def _outcomes(self, samples: Sequence[Sample]) -> list[tuple[Sample, Outcome]]:
        samples = [_fingerprinted(sample) for sample in samples]
        outcomes = self._through(len(self.links), samples)
        return [
            (sample._replace(failure=outcome) if isinstance(outcome, str) else sample, outcome)
            for sample, outcome in zip(samples, outcomes, strict=True)
        ]

    def _through(self, depth: int, samples: Sequence[Sample]) -> list[Outcome]:
        """Outcomes of the first `depth` steps, going back only as far as the cache makes necessary."""
        if depth == 0:
            return [self._loaded(sample) for sample in samples]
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
            made = self._made(link, [samples[index] for index in usable], [outcomes[i] for i in usable])
            for index, entry in zip(usable, made, strict=True):
                self.cache.write(link.entry(samples[index].fingerprint), entry)
                # The next step gets the same from a full cache as from an empty one: no view, no subclass.
                outcomes[index] = arrays.loads(entry)
        return outcomes

    def _made(self, link: Link, samples: Sequence[Sample], inputs: list[Any]) -> list[bytes]:
        given = [] if link.ours else [self._with_pixels(sample).pixels for sample in samples]

        def make(values: list[Any]) -> list[bytes]:
            """Of as many of the first samples as there are values."""
            with link.calling(*given[: len(values)]):
                made = apply(
                    link.name, link.step, [(s.key, v) for s, v in zip(samples, values, strict=False)]
                )
            return [encoded(link.name, outcome) for outcome in made]

        if samples and not link.ours:
            require_repeatable(link.name, lambda: make(copy.deepcopy(inputs[:1])))
        return make(inputs)

    def _recall(self, link: Link, sample: Sample) -> Any:
        if sample.failure:
            return sample.failure
        entry = self.cache.read(link.entry(sample.fingerprint))
        return None if entry is None else arrays.loads(entry)

    def _loaded(self, sample: Sample) -> Outcome:
        if sample.failure:
            return sample.failure
        try:
            value = load(sample.source)
            unchanged = sample.source.fingerprint() == sample.fingerprint
        except AcquisitionError as error:
            return reason(error)  # not cached: a file that cannot be read now may be readable next time
        if not unchanged:
            raise InputError(f"{sample.key} changed while the experiment was running; run it again")
        self.cache.write(_pixels_key(sample), pixel_digest(value).encode())
        return [value]

    def _with_pixels(self, sample: Sample) -> Sample:
        if sample.failure or sample.pixels:
            return sample
        if (entry := self.cache.read(_pixels_key(sample))) is not None:
            return sample._replace(pixels=bytes(entry).decode())
        outcome = self._loaded(sample)
        if isinstance(outcome, str):
            return sample._replace(failure=outcome)
        return sample._replace(pixels=pixel_digest(outcome[0]))


def through_links(links: Sequence[Link], value: Any, subject: str) -> list[Any]:
    """What a run would make of one normalised sample, without the cache. May raise `AcquisitionError`."""
    values, pixels = [value], pixel_digest(value)
    for link in links:
        with link.calling(pixels):
            values = arrays.loads(encoded(link.name, transform(link.name, link.step, values, subject)))
    return values


def pixel_digest(value: Any) -> str:
    """Of a normalised sample's picture alone, without its mask."""
    return value.digest if isinstance(value, Prepared) else pixel_fingerprint(np.asarray(value))


def _pixels_key(sample: Sample) -> str:
    return key_of(installation_digest(), "pixels", sample.fingerprint)


def encoded(step: str, outcome: Outcome) -> bytes:
    try:
        return arrays.dumps(outcome)
    except TypeError as error:
        raise StepError(f'step "{step}" returned something that cannot be stored: {error}') from None


def _fingerprinted(sample: Sample) -> Sample:
    try:
        return sample if sample.fingerprint else sample._replace(fingerprint=sample.source.fingerprint())
    except AcquisitionError as error:
        return sample._replace(failure=reason(error))
