"""Taking samples through a pipeline's transformers, with each step's output cached."""

import copy
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from candy_bio import arrays
from candy_bio.baselines.networks import TorchStep
from candy_bio.baselines.steps import RegionStep, wants_own_brightness
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import LitFrames, Prepared, Source, pixel_fingerprint
from candy_bio.database.own_sources import as_source
from candy_bio.imaging.intensity import normalise, normalise_frames, own_brightness
from candy_bio.runtime.cache import Cache, key_of
from candy_bio.runtime.calls import Outcome, apply, reason, transform
from candy_bio.runtime.digest import installation_digest, is_ours, state_digest
from candy_bio.runtime.repeatability import require_fixed
from candy_bio.runtime.seeding import generators_put_back, seed_for, seeded
from candy_bio.runtime.workers import require_repeatable

_SAMPLES_IN_HAND = 8
"""A step takes this many in turn before the next step does, which keeps its code in the processor's cache."""


class Sample(NamedTuple):
    key: str
    source: Source
    fingerprint: str = ""
    """Of what is stored. Empty until the sample has been read."""
    failure: str = ""
    pixels: str = ""
    """A digest of the picture, which is the same however it was saved."""
    measures: Sequence[float] = ()
    qualities: Sequence[float] = ()
    """These two describe its regions, once a region step has found them."""


class _Result(NamedTuple):
    sample: Sample
    values: Any = None
    """A value for each part. None if the sample has failed, or they were not asked for."""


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

    @property
    def needs_checking(self) -> bool:
        """Whether the step is a user's or runs a user's network, so that it may not be fixed."""
        return not self.ours or isinstance(self.step, TorchStep)

    def entry(self, *given: str | bytes) -> str:
        """The cache's key for what the step makes of its input."""
        return key_of(self.key, *given) + self.tag

    def calling(self, *given: str) -> AbstractContextManager[None]:
        """The context of one call, in which random numbers follow from the seed and the input alone."""
        return nullcontext() if self.ours else seeded(seed_for(self.seed, self.name, *given), self.step)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Link":
        # Threads take turns with a user's step, since a copy would repeat its random numbers.
        return replace(self, step=copy.deepcopy(self.step, memo)) if self.ours else self


def load(source: Source, first_step: Any = None) -> Any:
    """What a pipeline's first step is given."""
    return normalised(source.load(), first_step)


def normalised(stored: Any, first_step: Any = None) -> Any:
    """The same, from what a source has loaded. A blank picture is refused, whatever the step."""
    if isinstance(stored, Prepared):
        return stored
    scaled = normalise_frames(stored) if isinstance(stored, LitFrames) else normalise(stored)
    return own_brightness(stored) if wants_own_brightness(first_step) else scaled


@dataclass(frozen=True)
class Chain:
    cache: Cache
    seed: int
    run_tag: str
    links: tuple[Link, ...] = ()
    on_load: Callable[[Sample, Any], object] | None = None
    """Is shown each sample that has to be loaded, and its stored values, before any step sees them."""
    keeps_brightness: bool = False
    """Whether pictures are loaded at their own brightness, as the pipeline's first step may ask."""

    def for_first_step(self, step: Any) -> "Chain":
        """This chain, loading pictures as the step wants them. One that has steps already stays as it is."""
        return self if self.links else replace(self, keeps_brightness=wants_own_brightness(step))

    def link(self, name: str, step: Any, *, learnt: bool = False) -> Link:
        """The step as the next of this chain.

        A user's code may depend on anything, so what it makes, and all that follows, serves one run only.
        A step with a `cache_version` vouches that nothing else matters but its attributes and the seed.
        """
        key, tag = (self.links[-1].key, self.links[-1].tag) if self.links else (installation_digest(), "")
        if wants_own_brightness(step):  # it may be an attribute of the class, which the state leaves out
            key = key_of(key, "own brightness")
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
        return replace(self.for_first_step(step), links=(*self.links, self.link(name, step, learnt=learnt)))

    @property
    def users_steps(self) -> list[str]:
        return [link.name for link in self.links if not link.ours]

    @property
    def our_start(self) -> "Chain":
        """The chain as far as the first step of the user's."""
        first = next((place for place, link in enumerate(self.links) if not link.ours), None)
        return replace(self, links=self.links[:first])

    def process(self, samples: Sequence[Sample]) -> list[tuple[Any, ...]]:
        """Take the samples into the cache. Gives each one's fields from `fingerprint` on."""
        with generators_put_back() if self.users_steps else nullcontext():
            return [sample[2:] for sample, _ in self._through(len(self.links), samples, with_values=False)]

    def outcomes(self, samples: Sequence[Sample]) -> list[Outcome]:
        """Each sample's values, or the reason why it has none."""
        return [sample.failure or values for sample, values in self._through(len(self.links), samples)]

    def values(self, samples: Sequence[Sample]) -> list[Any]:
        """The values of samples that `process` found usable; made again if they have left the cache."""
        outcomes = self.outcomes(samples)
        for sample, outcome in zip(samples, outcomes, strict=True):
            if isinstance(outcome, str):
                raise InputError(f"{sample.key} was usable earlier in this run, and now fails: {outcome}")
        return outcomes

    def _through(self, depth: int, samples: Sequence[Sample], with_values: bool = True) -> list[_Result]:
        """Results of the first `depth` steps, going back only as far as the cache makes necessary."""
        samples = [_fingerprinted(sample) for sample in samples]
        if depth == 0:
            return [self._loaded(sample, with_values) for sample in samples]
        link = self.links[depth - 1]
        results: list[Any] = [self._recalled(link, sample, with_values) for sample in samples]
        missing = [index for index, result in enumerate(results) if result is None]
        size = batch_size(link.step)
        for group in _batches(missing, max(size, _SAMPLES_IN_HAND // size * size)):
            made: Iterable[Any] = self._made(depth, [samples[index] for index in group], size)
            if link.ours:  # a user's step may be slow, so its results are kept one by one
                made = list(made)
            for index, (sample, payload) in zip(group, made, strict=True):
                results[index] = (
                    _Result(sample) if payload is None else self._kept(link, sample, payload, with_values)
                )
        return results

    def _made(
        self, depth: int, samples: Sequence[Sample], size: int
    ) -> Iterator[tuple[Sample, bytes | None]]:
        # Whole pictures are large, so each is read only when its turn comes.
        earlier = self._through(depth - 1, samples) if depth > 1 else []
        for batch in _batches(range(len(samples)), size):
            inputs = [earlier[at] if earlier else self._loaded(samples[at], True) for at in batch]
            self._check_step(self.links[depth - 1], inputs)
            yield from _applied(self.links[depth - 1], inputs)

    def _check_step(self, link: Link, inputs: Sequence[_Result]) -> None:
        """Refuse a user's step that is not fixed. The cache notes a step that has passed, for all workers."""
        if not link.needs_checking or self.cache.read(passed := link.entry("is fixed")) is not None:
            return
        batch = [(sample.key, values) for sample, values in inputs if not sample.failure]
        if not batch:
            return
        outcomes = require_fixed(link.name, link.step, partial(apply, link.name, link.step), batch)
        usable = sum(not isinstance(outcome, str) for outcome in outcomes)
        if usable >= min(batch_size(link.step), 2):
            self.cache.write(passed, b"")

    def _kept(self, link: Link, sample: Sample, payload: bytes, with_values: bool) -> _Result:
        """An entry holds the sample's last fields, as JSON with its length before it, and then the values."""
        measured = isinstance(link.step, RegionStep) and not sample.failure
        # The next step gets the same from a full cache as from an empty one: no view, no subclass.
        values: Any = arrays.loads(payload) if payload and (measured or with_values) else None
        if measured:
            from candy_bio.runtime.measures import measure, qualities

            sample = sample._replace(measures=measure(values), qualities=qualities(values))
        header = json.dumps(sample[3:]).encode()
        self.cache.write(link.entry(sample.fingerprint), len(header).to_bytes(4, "little") + header + payload)
        return _Result(sample, values if with_values else None)

    def _recalled(self, link: Link, sample: Sample, with_values: bool) -> _Result | None:
        if sample.failure:
            return _Result(sample)
        if (entry := self.cache.read(link.entry(sample.fingerprint))) is None:
            return None
        end = 4 + int.from_bytes(entry[:4], "little")
        sample = Sample(*sample[:3], *json.loads(bytes(entry[4:end])))
        return _Result(sample, arrays.loads(entry[end:]) if with_values and not sample.failure else None)

    def _loaded(self, sample: Sample, with_values: bool) -> _Result:
        if sample.failure:
            return _Result(sample)
        key = "" if with_values else key_of(installation_digest(), "pixels", sample.fingerprint)
        if key and (entry := self.cache.read(key)) is not None:
            return _Result(sample._replace(pixels=bytes(entry).decode()))
        try:
            value = normalised(stored := sample.source.load())
            unchanged = as_source(sample.source).fingerprint_after(stored) == sample.fingerprint
        except AcquisitionError as error:  # not cached: a file that cannot be read now may be next time
            return _Result(sample._replace(failure=reason(error)))
        if not unchanged:
            raise InputError(f"{sample.key} changed while the experiment was running; run it again")
        if self.on_load:
            self.on_load(sample, stored)
        sample = sample._replace(pixels=pixel_digest(value))
        if key:
            self.cache.write(key, sample.pixels.encode())
        if self.keeps_brightness and not isinstance(stored, Prepared):
            value = own_brightness(stored)
        return _Result(sample, [value] if with_values else None)


def batch_size(step: Any) -> int:
    """How many samples the step takes at once."""
    return getattr(step, "batch_size", None) or 1


def _batches(items: Sequence[int], size: int) -> list[Sequence[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _applied(link: Link, inputs: Sequence[_Result]) -> list[tuple[Sample, bytes | None]]:
    """Each sample with its encoded values: empty if the step rejects it, and None if it had failed before."""

    def call(given: Sequence[_Result]) -> list[tuple[Sample, bytes]]:
        with link.calling(*(sample.pixels for sample, _ in given)):
            made = apply(link.name, link.step, [(sample.key, values) for sample, values in given])
        return [
            (sample._replace(failure=one, pixels=""), b"")
            if isinstance(one, str)
            else (sample, encoded(link.name, one))
            for (sample, _), one in zip(given, made, strict=True)
        ]

    usable = [one for one in inputs if not one.sample.failure]
    if usable and not link.ours:
        first = usable[0]
        require_repeatable(
            link.name, lambda: call([first._replace(values=copy.deepcopy(first.values))])[0][1]
        )
    results = iter(call(usable) if usable else ())
    return [(sample, None) if sample.failure else next(results) for sample, _ in inputs]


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


def encoded(step: str, outcome: Outcome) -> bytes:
    try:
        return arrays.dumps(outcome)
    except TypeError as error:
        raise StepError(f'step "{step}" returned something that cannot be stored: {error}') from None


def _fingerprinted(sample: Sample) -> Sample:
    try:
        known = sample.fingerprint or sample.failure
        return sample if known else sample._replace(fingerprint=sample.source.fingerprint())
    except AcquisitionError as error:
        return sample._replace(failure=reason(error))
