"""A pipeline's steps applied to a sampleset, lazily, by the chain and the cache that experiments use."""

import atexit
import functools
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline

from candy_bio.baselines.named import BUILT_IN, pipeline_of
from candy_bio.baselines.regions import WholePicture
from candy_bio.baselines.steps import Matcher, PreparedParts, RegionStep, parts_of
from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import History, Prepared, Region, Source
from candy_bio.core.tasks import SCORE_METHODS
from candy_bio.database.dataset import Data, as_dataset
from candy_bio.database.samplesets.building import Contents, headers_of, to_sampleset
from candy_bio.database.samplesets.prepared import first_usable, form_of, prepared_sample
from candy_bio.models.model import Model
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
    """A name for entries. A lazy sampleset has no end as a run has, so they are kept until Python exits."""
    atexit.register(cache.trim)
    atexit.register(cache.forget, name := secrets.token_hex(8))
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
        `Model` has made refuses to judge anyone with the name of a person who trained it.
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
    originals = dataset.catalogue["source"].tolist()
    history = originals[0].history
    trained_on: list[str] = []
    if isinstance(pipeline, Model):
        trained_on = [person for seen in pipeline.trained_on for person in seen.people]
        pipeline, seed = pipeline.pipeline, pipeline.seed
    steps = _transformers(pipeline, anatomy, seed, has_regions=history is not None)
    if history and any(isinstance(step, RegionStep) for _, step in steps):
        steps = remaining_steps(steps, history)
    if not steps and not history:
        raise InputError("the pipeline has no step with which to transform")

    # Going on from an earlier call's chain keeps the cache keys that a run of all the steps has.
    one_chain = all(isinstance(one, Transformed) and one.chain is originals[0].chain for one in originals)
    if one_chain and (cache is None or Cache.open(cache) == originals[0].chain.cache):
        chain, inputs = replace(originals[0].chain, seed=seed), [source.sample for source in originals]
    else:
        store = Cache.open(cache)
        chain = Chain(store, seed, "")
        chain = chain.then("ready_made", PreparedParts(history.parts)) if history else chain
        inputs = list(map(Sample, dataset.catalogue["key"].astype(str), originals))
    chain = replace(chain, run_tag=f"-{secrets.token_hex(4)}.{_until_exit(chain.cache)}")
    for name, step in steps:
        learnt = fitting.learns(step)
        chain = chain.then(name, step if learnt else fitting.untrained(name, step, seed), learnt=learnt)

    origin, before = dataset.origin, history or History()
    before = replace(before, trained_on=(*before.trained_on, *trained_on))
    sources = [Transformed(chain, sample, before, origin.simulated) for sample in inputs]
    try:
        made_by = _history(before, steps, first_usable(sources, origin.description).values[0])
        catalogue = dataset.catalogue.assign(source=[replace(one, made_by=made_by) for one in sources])
        contents = Contents(catalogue, origin.description, origin.simulated, anatomy)
        return to_sampleset(contents, ragged or _shapes_differ(chain, sources))
    except StepError as error:
        if isinstance(error.__cause__, NotFittedError):
            raise InputError(
                f"{str(error).partition(' failed')[0]} learns from data and has not been fitted; fit it "
                "first, or give a run's model"
            ) from None
        raise


def _transformers(spec: Any, anatomy: Anatomy | None, seed: int, has_regions: bool) -> Steps:
    """Flat, checked and seeded as a run's are."""
    if isinstance(spec, list | tuple):
        spec = pipeline_of(spec)
    elif not isinstance(spec, Pipeline) and (hasattr(spec, "transform") or hasattr(spec, "forward")):
        spec = make_pipeline(spec)
    finds_regions = _has_region_step(spec)
    last = spec.steps[-1][1] if isinstance(spec, Pipeline) and spec.steps else None
    is_detector = any(hasattr(last, method) for method in SCORE_METHODS) and not hasattr(last, "transform")
    if isinstance(spec, Pipeline) and not is_detector and not hasattr(last, "compare"):
        # Loose steps are loaded as a matcher's would be, and then lose what that has added.
        whole = seeded_pipeline(
            Pipeline([*spec.steps, ("end of steps", Matcher())]), "crop", "verification", seed
        )
        return whole.steps[0 if finds_regions else 1 : -1]
    is_detector = is_detector or (isinstance(spec, str) and spec.lower() in BUILT_IN["pad"])
    if anatomy is None and not (isinstance(spec, Pipeline) and (finds_regions or has_regions or is_detector)):
        raise InputError('the samples do not say what they show; give anatomy, as in anatomy="finger"')
    task: Any = "pad" if is_detector else "verification"
    return seeded_pipeline(spec, anatomy or "crop", task, seed).steps[:-1]


def _has_region_step(step: Any) -> bool:
    if isinstance(step, Pipeline):
        return any(_has_region_step(member) for _, member in step.steps)
    return isinstance(step, RegionStep)


def _history(before: History, steps: Steps, example: Any) -> History:
    done, kind = before.steps, before.kind
    for _, step in steps:
        done, kind = ((), "regions") if isinstance(step, RegionStep) else ((*done, described(step)), kind)
    if (
        not isinstance(example, np.ndarray)
        or example.ndim != 2
        or example.dtype == bool
        or (kind == "regions" and done and not isinstance(example, Region))
    ):
        kind = "templates"
    holders = [holder for _, step in steps for holder in (step, getattr(step, "module", None))]
    people = {
        *before.trained_on,
        *(str(one) for holder in holders for one in getattr(holder, "trained_on", ())),
    }
    parts = max(before.parts, parts_of(step for _, step in steps), key=len)
    return History(parts, done, kind, tuple(sorted(people)))


def _shapes_differ(chain: Chain, sources: Sequence[Transformed]) -> bool:
    steps = [link.step for link in chain.links]
    if getattr(steps[-1], "ragged", False):
        return True
    tried = list(sources[:: -(-len(sources) // _SAMPLES_TRIED)]) if chain.users_steps else []
    if not any(isinstance(step, RegionStep) and not isinstance(step, WholePicture) for step in steps):
        # With no canvas, only pictures of several sizes can show whether the steps even them out.
        series = {source.sample.source.series: source for source in sources}
        by_size = {frozenset(headers_of([source.sample.source])): source for source in series.values()}
        tried += list(by_size.values())[:_SAMPLES_TRIED] if len(by_size) > 1 else []
    forms = set()
    for source in tried:
        with suppress(AcquisitionError):
            forms |= set(map(form_of, source.load().values))
    return len(forms) > 1
