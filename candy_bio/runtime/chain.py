"""Taking samples through a pipeline's transformers, with each step's output cached.

A sample has one *value* for each of its *parts*. A picture is one part. The region step may cut it into
several, such as the three fingers of a hand, and the later steps treat each of those alike.
"""

import copy
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from candy_bio import arrays
from candy_bio.baselines.networks import TorchStep
from candy_bio.baselines.steps import RegionStep, wants_own_brightness
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import LitFrames, Prepared, Source, pixel_fingerprint
from candy_bio.database.own_sources import as_source
from candy_bio.imaging.intensity import divided_by_peak, normalise, normalise_frames, own_brightness
from candy_bio.runtime.cache import Cache, key_of
from candy_bio.runtime.calls import Outcome, apply, reason, transform
from candy_bio.runtime.digest import installation_digest, is_built_in, state_digest
from candy_bio.runtime.repeatability import require_fixed
from candy_bio.runtime.seeding import generators_put_back, seed_for, seeded
from candy_bio.runtime.workers import require_repeatable

_SAMPLES_AT_ONCE = 8
"""A step takes this many samples before the next step does, which keeps its code in the processor's cache."""
_LENGTH_BYTES = 4


class Sample(NamedTuple):
    """One picture of a catalogue, and what has been found out about it so far."""

    key: str
    source: Source
    fingerprint: str = ""
    """A digest of the stored file. It is empty until the sample has been read."""
    failure: str = ""
    """Why the sample cannot be used. It is empty if the sample can."""
    pixels: str = ""
    """A digest of the picture, which is the same however it was saved."""
    measures: Sequence[float] = ()
    qualities: Sequence[float] = ()
    """These two describe its regions, once a region step has found them."""
    input_digest: str = ""
    """A digest of what the first step was given, from which a user's steps get their random numbers."""


class _Result(NamedTuple):
    sample: Sample
    values: Any = None
    """A value for each part. None if the sample has failed, or they were not asked for."""


class _Output(NamedTuple):
    sample: Sample
    payload: bytes | None
    """The encoded values. It is empty if the step rejected the sample, and None if it had failed before."""


@dataclass(frozen=True)
class Link:
    """A step that is ready for use, and where its results are kept."""

    name: str
    step: Any
    is_built_in: bool
    key: str
    """A digest of this step and of all the steps before it."""
    tag: str
    """The end of the key of a temporary entry, which only this run may use. It is empty otherwise."""
    seed: int
    frozen: "Link | None" = None
    """The step's `frozen_part`, if it has one. Every fit of the step shares that part's cached results."""

    @property
    def needs_checking(self) -> bool:
        """Whether the step is a user's or runs a user's network, so that it may not be fixed."""
        return not self.is_built_in or isinstance(self.step, TorchStep)

    def entry(self, *given: str | bytes) -> str:
        """The cache's key for what the step makes of its input."""
        return key_of(self.key, *given) + self.tag

    def calling(self, *given: str) -> AbstractContextManager[None]:
        """The context of one call, in which random numbers follow from the seed and the input alone."""
        if self.is_built_in:
            return nullcontext()
        return seeded(seed_for(self.seed, self.name, *given), self.step)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Link":
        # Threads take turns with a user's step, since a copy would repeat its random numbers.
        return replace(self, step=copy.deepcopy(self.step, memo)) if self.is_built_in else self


def load(source: Source, first_step: Any = None) -> Any:
    """Load a source's picture, as a pipeline's first step is to be given it."""
    return normalised(source.load(), first_step)


def normalised(stored: Any, first_step: Any = None) -> Any:
    """A loaded picture as the first step is to be given it. A blank one is refused, whatever the step."""
    if isinstance(stored, Prepared):
        return stored
    scaling = _scaling_for(first_step)
    if scaling is own_brightness:
        divided_by_peak(stored)  # which refuses a blank picture
    return scaling(stored)


def _scaling_for(first_step: Any) -> Callable[[Any], Any]:
    """The function that turns a stored picture, or stored frames, into a first step's input."""
    if wants_own_brightness(first_step):
        return own_brightness
    if getattr(type(first_step), "transform", None) is RegionStep.transform:
        return divided_by_peak  # the step fills in the specks itself, and that is not to be done twice
    return _without_specks


def _without_specks(stored: Any) -> Any:
    return normalise_frames(stored) if isinstance(stored, LitFrames) else normalise(stored)


@dataclass(frozen=True)
class Chain:
    """The transformers of a pipeline, ready for use, with the cache that keeps their results."""

    cache: Cache
    seed: int
    run_tag: str
    """The `tag` for the links whose results only this run may use."""
    links: tuple[Link, ...] = ()
    on_load: Callable[[Sample, Any], object] | None = None
    """Is shown each sample that has to be loaded, and its stored values, before any step sees them."""
    scaling: Callable[[Any], Any] = _without_specks
    """Turns a stored picture into the first step's input."""

    def for_first_step(self, step: Any) -> "Chain":
        """This chain, loading pictures as the step wants them. One that has steps already stays as it is."""
        return self if self.links else replace(self, scaling=_scaling_for(step))

    def link(self, name: str, step: Any, *, learnt: bool = False) -> Link:
        """The link for a step that would come next in this chain. `learnt` says that it has been fitted.

        A user's code may depend on anything, so its results, and all that follow from them, serve one run
        only. A step with a `cache_version` promises that only its attributes and the seed matter.
        """
        key, tag = (self.links[-1].key, self.links[-1].tag) if self.links else (installation_digest(), "")
        if wants_own_brightness(step):  # it may be an attribute of the class, which the state leaves out
            key = key_of(key, "own brightness")
        state = state_digest(step)
        if state and is_built_in(step):
            frozen_part = getattr(step, "frozen_part", None)
            frozen = self.link(name, frozen_part) if frozen_part else None
            key = key_of(key, state)
            return Link(name, step, is_built_in=True, key=key, tag=tag, seed=self.seed, frozen=frozen)

        version = getattr(step, "cache_version", None)
        if state is None or version is None:
            tag = self.run_tag
            if state is None or learnt:  # what it has learnt need not be in its attributes
                state = secrets.token_hex()
        key = key_of(key, state, repr((name, version, self.seed)))
        return Link(name, step, is_built_in=False, key=key, tag=tag, seed=self.seed)

    def then(self, name: str, step: Any, *, learnt: bool = False) -> "Chain":
        """This chain and one more step."""
        return replace(self.for_first_step(step), links=(*self.links, self.link(name, step, learnt=learnt)))

    def then_frozen_part(self, name: str, step: Any) -> "Chain":
        """This chain and the part of a built-in network that learns nothing, if the step has such a part."""
        frozen_part = getattr(step, "frozen_part", None) if is_built_in(step) else None
        return self.then(name, frozen_part) if frozen_part else self

    @property
    def users_steps(self) -> list[str]:
        """The names of the steps that are not built in."""
        return [link.name for link in self.links if not link.is_built_in]

    @property
    def built_in_start(self) -> "Chain":
        """The part of the chain that comes before the user's first step."""
        return replace(self, links=tuple(takewhile(lambda link: link.is_built_in, self.links)))

    def process(self, samples: Sequence[Sample]) -> list[tuple[Any, ...]]:
        """Take the samples through every step and into the cache.

        Returns each sample's fields from `fingerprint` on. The caller has the key and the source already, so
        a worker need not send them back.
        """
        with generators_put_back() if self.users_steps else nullcontext():
            results = self._results(len(self.links), samples, with_values=False)
        return [result.sample[2:] for result in results]

    def outcomes(self, samples: Sequence[Sample]) -> list[Outcome]:
        """Each sample's values, or the reason why it has none."""
        return [sample.failure or values for sample, values in self._results(len(self.links), samples)]

    def values(self, samples: Sequence[Sample]) -> list[Any]:
        """The values of samples that `process` found usable. Any that have left the cache are made again."""
        outcomes = self.outcomes(samples)
        for sample, outcome in zip(samples, outcomes, strict=True):
            if isinstance(outcome, str):
                raise InputError(f"{sample.key} was usable earlier in this run, and now fails: {outcome}")
        return outcomes

    def _results(self, depth: int, samples: Sequence[Sample], with_values: bool = True) -> list[_Result]:
        """The samples after the first `depth` steps.

        A result is read from the cache if it is there. Otherwise it is computed from the result one step
        earlier, which is found in the same way.
        """
        samples = [fingerprinted(sample) for sample in samples]
        if depth == 0:
            return [self._load(sample, with_values) for sample in samples]

        link = self.links[depth - 1]
        results: list[Any] = [self._read_entry(link, sample, with_values) for sample in samples]
        missing = [index for index, result in enumerate(results) if result is None]
        size = batch_size(link.step)
        batches_at_once = max(1, _SAMPLES_AT_ONCE // size)
        for indices in _batches(missing, batches_at_once * size):
            outputs: Iterable[_Output] = self._compute(depth, [samples[index] for index in indices])
            if link.is_built_in:  # a user's step may be slow, so each of its results is stored as it comes
                outputs = list(outputs)
            for index, (sample, payload) in zip(indices, outputs, strict=True):
                if payload is None:
                    results[index] = _Result(sample)
                else:
                    results[index] = self._write_entry(link, sample, payload, with_values)
        return results

    def _compute(self, depth: int, samples: Sequence[Sample]) -> Iterator[_Output]:
        """Apply step number `depth`, counted from 1, to the samples, a batch at a time."""
        link = self.links[depth - 1]
        if link.frozen:
            earlier = replace(self, links=(*self.links[: depth - 1], link.frozen))._results(depth, samples)
        else:
            earlier = self._results(depth - 1, samples) if depth > 1 else []
        for batch in _batches(range(len(samples)), batch_size(link.step)):
            if earlier:
                inputs = [earlier[index] for index in batch]
            else:  # whole pictures are large, so each is read only when its turn comes
                inputs = [self._load(samples[index], with_values=True) for index in batch]
            self._check_step(link, inputs)
            yield from _outputs(link, inputs)

    def _check_step(self, link: Link, inputs: Sequence[_Result]) -> None:
        """Refuse a user's step that is not fixed. The cache notes a step that has passed, for all workers."""
        if not link.needs_checking:
            return
        has_passed = link.entry("is fixed")
        batch = [(sample.key, values) for sample, values in inputs if not sample.failure]
        if not batch or self.cache.read(has_passed) is not None:
            return
        outcomes = require_fixed(link.name, link.step, partial(apply, link.name, link.step), batch)
        usable = sum(not isinstance(outcome, str) for outcome in outcomes)
        if usable >= min(batch_size(link.step), 2):
            self.cache.write(has_passed, b"")

    def _write_entry(self, link: Link, sample: Sample, payload: bytes, with_values: bool) -> _Result:
        """Store what a step made of a sample, and return it as a later read would.

        An entry is the length of its header, the header, and the encoded values. The header has the sample's
        fields from `failure` on, as JSON.
        """
        has_regions = isinstance(link.step, RegionStep) and not sample.failure
        # Decoding gives the next step the same as a full cache would, with no views and no subclasses.
        values: Any = arrays.loads(payload) if payload and (has_regions or with_values) else None
        if has_regions:
            from candy_bio.runtime.measures import measure, qualities

            sample = sample._replace(measures=measure(values), qualities=qualities(values))
        header = json.dumps(sample[3:]).encode()
        length = len(header).to_bytes(_LENGTH_BYTES, "little")
        self.cache.write(link.entry(sample.fingerprint), length + header + payload)
        return _Result(sample, values if with_values else None)

    def _read_entry(self, link: Link, sample: Sample, with_values: bool) -> _Result | None:
        """What `_write_entry` stored for the sample, or None if the cache does not have it."""
        if sample.failure:
            return _Result(sample)
        entry = self.cache.read(link.entry(sample.fingerprint))
        if entry is None:
            return None
        header_end = _LENGTH_BYTES + int.from_bytes(entry[:_LENGTH_BYTES], "little")
        header = json.loads(bytes(entry[_LENGTH_BYTES:header_end]))
        sample = Sample(sample.key, sample.source, sample.fingerprint, *header)
        values = arrays.loads(entry[header_end:]) if with_values and not sample.failure else None
        return _Result(sample, values)

    def _load(self, sample: Sample, with_values: bool) -> _Result:
        """The sample before any step, with the digest of its pixels."""
        if sample.failure:
            return _Result(sample)
        # If only the digest is wanted, the cache may spare reading the file.
        digest_key = None if with_values else key_of(installation_digest(), "pixels", sample.fingerprint)
        if digest_key and (entry := self.cache.read(digest_key)) is not None:
            return _Result(sample._replace(pixels=bytes(entry).decode()))

        try:
            stored = sample.source.load()
            value = plain = stored if isinstance(stored, Prepared) else divided_by_peak(stored)
            if with_values and plain is not stored and self.scaling is not divided_by_peak:
                value = self.scaling(stored)
            is_unchanged = as_source(sample.source).fingerprint_after(stored) == sample.fingerprint
        except AcquisitionError as error:  # not cached: a file that cannot be read now may be next time
            return _Result(sample._replace(failure=reason(error)))
        if not is_unchanged:
            raise InputError(f"{sample.key} changed while the experiment was running; run it again")

        if self.on_load:
            self.on_load(sample, stored)
        sample = sample._replace(pixels=pixel_digest(plain))
        if digest_key:
            self.cache.write(digest_key, sample.pixels.encode())
        sample = sample._replace(input_digest=sample.pixels if value is plain else pixel_digest(value))
        return _Result(sample, [value] if with_values else None)


def batch_size(step: Any) -> int:
    """How many samples the step takes at once."""
    return getattr(step, "batch_size", None) or 1


def _batches(items: Sequence[int], size: int) -> list[Sequence[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _outputs(link: Link, inputs: Sequence[_Result]) -> list[_Output]:
    """Call the step on those of a batch's samples that have not failed, and give an output for every one."""
    usable = [one for one in inputs if not one.sample.failure]
    if usable and not link.is_built_in:
        first, values = usable[0]
        require_repeatable(link.name, lambda: _call(link, [_Result(first, copy.deepcopy(values))])[0].payload)
    outputs = iter(_call(link, usable) if usable else ())
    return [_Output(sample, None) if sample.failure else next(outputs) for sample, _ in inputs]


def _call(link: Link, inputs: Sequence[_Result]) -> list[_Output]:
    """Call the step once, on a batch of usable samples."""
    with link.calling(*(sample.input_digest for sample, _ in inputs)):
        outcomes = apply(link.name, link.step, [(sample.key, values) for sample, values in inputs])
    outputs = []
    for (sample, _), outcome in zip(inputs, outcomes, strict=True):
        if isinstance(outcome, str):
            outputs.append(_Output(sample._replace(failure=outcome, pixels=""), b""))
        else:
            outputs.append(_Output(sample, encoded(link.name, outcome)))
    return outputs


def through_links(links: Sequence[Link], value: Any, subject: str) -> list[Any]:
    """What a run would make of one normalised sample, without the cache. May raise `AcquisitionError`."""
    values, pixels = [value], pixel_digest(value)
    for link in links:
        with link.calling(pixels):
            values = arrays.loads(encoded(link.name, transform(link.name, link.step, values, subject)))
    return values


def pixel_digest(value: Any) -> str:
    """A digest of a normalised sample's picture alone, without its mask."""
    return value.digest if isinstance(value, Prepared) else pixel_fingerprint(np.asarray(value))


def encoded(step: str, outcome: Outcome) -> bytes:
    """A step's values as the cache holds them."""
    try:
        return arrays.dumps(outcome)
    except TypeError as error:
        raise StepError(f'step "{step}" returned something that cannot be stored: {error}') from None


def fingerprinted(sample: Sample) -> Sample:
    """The sample with its fingerprint, or with a failure if its file cannot be read."""
    if sample.fingerprint or sample.failure:
        return sample
    try:
        return sample._replace(fingerprint=sample.source.fingerprint())
    except AcquisitionError as error:
        return sample._replace(failure=reason(error))
