"""A pipeline's steps applied to a sampleset, lazily, by the chain and the cache that experiments use."""

import atexit
import functools
import math
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline

from candy_bio.baselines.named import BUILT_IN, pipeline_of
from candy_bio.baselines.regions import WholePicture
from candy_bio.baselines.steps import Matcher, PreparedParts, RegionStep, parts_of
from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import History, Prepared, Region, Source
from candy_bio.core.tasks import SCORE_METHODS, Task
from candy_bio.database.dataset import Data, as_dataset
from candy_bio.database.samplesets.building import Contents, headers_of, to_sampleset
from candy_bio.database.samplesets.prepared import first_usable, form_of, prepared_sample
from candy_bio.models.model import Model
from candy_bio.models.people import declared_people
from candy_bio.pipelines import fitting
from candy_bio.pipelines.loading import seeded_pipeline
from candy_bio.pipelines.ready_made import Steps, described, remaining_steps
from candy_bio.runtime.cache import Cache
from candy_bio.runtime.chain import Chain, Sample

_SAMPLES_TRIED = 3


@dataclass(frozen=True, eq=False)
class Transformed(Source):
    """Another source's sample, after the steps of a chain."""

    chain: Chain
    sample: Sample
    made_by: History
    simulated: bool = False

    @property
    def history(self) -> History:
        return self.made_by

    def load(self) -> Prepared:
        self.chain.cache.trim_now_and_then()
        [outcome] = self.chain.outcomes([self.sample])
        if isinstance(outcome, str):
            raise AcquisitionError(outcome)
        return prepared_sample(outcome)

    def fingerprint(self) -> str:
        return self.chain.links[-1].entry(self.sample.source.fingerprint())


@functools.cache
def _until_exit(cache: Cache) -> str:
    """A name under which the cache keeps temporary entries until Python exits.

    A lazy sampleset may be read at any time, so its entries cannot be deleted earlier, as a run's are.
    """
    name = secrets.token_hex(8)
    atexit.register(cache.trim)
    atexit.register(cache.forget, name)
    return name


def transform(
    pipeline: Any,
    samples: Data,
    *,
    anatomy: Anatomy | None = None,
    seed: int = 0,
    ragged: bool = False,
    cache: str | Path | None = None,
) -> xr.Dataset:
    """Take samples through a pipeline's steps, lazily, as an experiment does and with the same cache.

    One sample is computed at once, to learn the shape of the results, or three with a step of your own.

    Parameters
    ----------
    pipeline : str, path, Pipeline, list of steps, step or Model
        Any steps, with those that learn already fitted. A last matcher or classifier is left out. A whole
        verification pipeline gets the anatomy's region step if it lacks one, as in `verify`. A run on what a
        `Model` has made refuses to evaluate anyone with the name of a person who trained it.
    samples : xarray.Dataset, Dataset, catalogue or folder
        Pictures, or what an earlier call made of them.
    anatomy : str, optional
        What the pictures show, if they do not say.
    seed : int
        Fixes the steps' random numbers.
    ragged : bool
        Keep each result whole, as an object in `template`. That is chosen for you if the first results
        differ in shape.
    cache : path, optional
        As for `verify`.

    Returns
    -------
    xarray.Dataset
        With the coordinates of `samples`, and the lazy coordinate `failure`: "" or why the sample has no
        result, in which case its values are NaN, or 0 if they are not floats. Results with two dimensions
        are `image` (sample, y, x), and regions also have `mask`. Others are `template`, such as
        (sample, feature), or for a tuple or dict `template_KEY`. For a hand, `part` follows `sample`.

    Examples
    --------
    >>> from candy_bio.baselines import HandRegion
    >>> from candy_bio.database import Candy
    >>> samples = Candy(subjects=2).samples().sel(role="vein", camera="left", wavelength=850, shot=1)
    >>> regions = transform(HandRegion(), samples)
    >>> regions.image.dims
    ('sample', 'part', 'y', 'x')
    >>> regions.sel(person="001", part="ring").sizes["sample"]
    10
    """
    dataset = as_dataset(samples)
    anatomy = checked_anatomy(anatomy, "anatomy") if anatomy else dataset.anatomy
    history = dataset.catalogue["source"].iloc[0].history
    trained_on: list[str] = []
    if isinstance(pipeline, Model):
        trained_on = [person for seen in pipeline.trained_on for person in seen.people]
        pipeline, seed = pipeline.pipeline, pipeline.seed
    steps = _transformers(pipeline, anatomy, seed, has_regions=history is not None)
    if history and any(isinstance(step, RegionStep) for _, step in steps):
        steps = remaining_steps(steps, history)
    if not steps and not history:
        raise InputError("the pipeline has no step with which to transform")

    chain, inputs = _starting_point(dataset.catalogue, seed, cache)
    chain = replace(chain, run_tag=f"-{secrets.token_hex(4)}.{_until_exit(chain.cache)}")
    for name, step in steps:
        learnt = fitting.learns(step)
        chain = chain.then(name, step if learnt else fitting.untrained(name, step, seed), learnt=learnt)

    origin = dataset.origin
    before = history or History()
    before = replace(before, trained_on=(*before.trained_on, *trained_on))
    sources = [Transformed(chain, sample, before, origin.simulated) for sample in inputs]
    try:
        example = first_usable(sources, origin.description).values[0]
        made_by = _history(before, steps, example)
        catalogue = dataset.catalogue.assign(source=[replace(one, made_by=made_by) for one in sources])
        contents = Contents(catalogue, origin.description, origin.simulated, anatomy)
        return to_sampleset(contents, ragged or _shapes_differ(chain, sources))
    except StepError as error:
        if isinstance(error.__cause__, NotFittedError):
            which_step, _, _ = str(error).partition(" failed")
            raise InputError(
                f"{which_step} learns from data and has not been fitted; fit it first, or give a run's model"
            ) from None
        raise


def _starting_point(
    catalogue: pd.DataFrame, seed: int, cache: str | Path | None
) -> tuple[Chain, list[Sample]]:
    """The chain that the new steps are added to, and the samples that go through it.

    Samples that come from one earlier call go on with its chain. They then have the same cache keys as in a
    run of all the steps.
    """
    sources = catalogue["source"].tolist()
    first = sources[0]
    share_chain = all(isinstance(source, Transformed) and source.chain is first.chain for source in sources)
    if share_chain and (cache is None or Cache.open(cache) == first.chain.cache):
        return replace(first.chain, seed=seed), [source.sample for source in sources]
    chain = Chain(Cache.open(cache), seed, run_tag="")
    if first.history:
        chain = chain.then("ready_made", PreparedParts(first.history.parts))
    return chain, list(map(Sample, catalogue["key"].astype(str), sources))


def _transformers(spec: Any, anatomy: Anatomy | None, seed: int, has_regions: bool) -> Steps:
    """The transformers that `spec` stands for: flattened, checked and seeded as a run's are."""
    if isinstance(spec, list | tuple):
        spec = pipeline_of(spec)
    elif not isinstance(spec, Pipeline) and (hasattr(spec, "transform") or hasattr(spec, "forward")):
        spec = make_pipeline(spec)

    if isinstance(spec, Pipeline):
        last = spec.steps[-1][1] if spec.steps else None
        has_scores = any(hasattr(last, method) for method in SCORE_METHODS)
        is_detector = has_scores and not hasattr(last, "transform")
        if not is_detector and not hasattr(last, "compare"):
            return _loose_steps(spec, seed)
        needs_anatomy = not (is_detector or has_regions or _has_region_step(spec))
    else:
        is_detector = isinstance(spec, str) and spec.lower() in BUILT_IN["pad"]
        needs_anatomy = True
    if needs_anatomy and anatomy is None:
        raise InputError('the samples do not say what they show; give anatomy, as in anatomy="finger"')
    task: Task = "pad" if is_detector else "verification"
    return seeded_pipeline(spec, anatomy or "crop", task, seed).steps[:-1]


def _loose_steps(steps: Pipeline, seed: int) -> Steps:
    """Load steps that end in no matcher or classifier.

    They are loaded as a whole verification pipeline, and then lose the matcher and any region step that
    this has added.
    """
    whole = Pipeline([*steps.steps, ("end of steps", Matcher())])
    loaded = seeded_pipeline(whole, "crop", "verification", seed).steps[:-1]
    return loaded if _has_region_step(steps) else loaded[1:]


def _has_region_step(step: Any) -> bool:
    """Whether the step is a region step, or a pipeline with one at any depth."""
    if isinstance(step, Pipeline):
        return any(_has_region_step(member) for _, member in step.steps)
    return isinstance(step, RegionStep)


def _history(before: History, steps: Steps, example: Any) -> History:
    """The history of samples after these further steps. `example` is one of their results."""
    done, kind = before.steps, before.kind
    for _, step in steps:
        if isinstance(step, RegionStep):
            done, kind = (), "regions"
        else:
            done = (*done, described(step))
    is_grey_image = isinstance(example, np.ndarray) and example.ndim == 2 and example.dtype != bool
    is_no_longer_region = kind == "regions" and bool(done) and not isinstance(example, Region)
    if not is_grey_image or is_no_longer_region:
        kind = "templates"

    people = set(before.trained_on)
    for _, step in steps:
        people.update(declared_people(step))
    parts = max(before.parts, parts_of(step for _, step in steps), key=len)
    return History(parts, done, kind, tuple(sorted(people)))


def _shapes_differ(chain: Chain, sources: Sequence[Transformed]) -> bool:
    """Whether the results have several shapes, as far as the last step or a few samples show."""
    steps = [link.step for link in chain.links]
    if getattr(steps[-1], "ragged", False):
        return True
    tried: list[Transformed] = []
    if chain.users_steps:
        tried += sources[:: math.ceil(len(sources) / _SAMPLES_TRIED)]
    has_fixed_canvas = any(
        isinstance(step, RegionStep) and not isinstance(step, WholePicture) for step in steps
    )
    if not has_fixed_canvas:
        tried += _of_several_sizes(sources)
    forms = set()
    for source in tried:
        with suppress(AcquisitionError):
            forms |= set(map(form_of, source.load().values))
    return len(forms) > 1


def _of_several_sizes(sources: Sequence[Transformed]) -> list[Transformed]:
    """A few samples whose pictures differ in size, or none if all the pictures are alike."""
    by_series = {source.sample.source.series: source for source in sources}
    by_size = {frozenset(headers_of([source.sample.source])): source for source in by_series.values()}
    return list(by_size.values())[:_SAMPLES_TRIED] if len(by_size) > 1 else []
