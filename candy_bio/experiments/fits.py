"""Counting beforehand how many times the jobs will fit a network, so that the user can be told."""

from collections.abc import Sequence

from sklearn.pipeline import Pipeline

from candy_bio.experiments.opening import Opener, as_hashable
from candy_bio.experiments.sweep import candidates_of
from candy_bio.experiments.vulnerability import detector_protocol, detector_source
from candy_bio.pipelines.detector_training import held_out_sets
from candy_bio.pipelines.networks import has_counted_fit
from candy_bio.pipelines.parameters import with_settings
from candy_bio.protocols.model import AnyProtocol, PadProtocol
from candy_bio.runs.job import Job


def planned_fits(jobs: Sequence[Job], opener: Opener) -> int:
    """The number of fits of a network. Jobs that share a fitted pipeline or detector count it once."""
    fitting = [(job.training or job).undegraded for job in jobs if job.model is None]
    pipelines = {as_hashable(job): job for job in fitting}
    detectors = {
        as_hashable((job.protocol, job.fold, job.seed, job.detector)): job for job in jobs if job.detector
    }
    pipeline_fits = sum(_pipeline_fits(job, opener) for job in pipelines.values())
    return pipeline_fits + sum(_detector_fits(job, opener) for job in detectors.values())


def _pipeline_fits(job: Job, opener: Opener) -> int:
    """The fits of the job's own pipeline, with one more for each combination of its sweep."""
    fits = _fits(opener.pipeline(job), opener.protocol(job), job.in_sample)
    if fits and job.pipeline.sweep:
        fits += len(list(candidates_of(job.pipeline.sweep)))
    return fits


def _detector_fits(job: Job, opener: Opener) -> int:
    """The fits of the attack detector that stands in front of the job's matcher."""
    assert job.detector
    protocol = detector_protocol(opener.protocol(job), job.detector)
    source = detector_source(protocol, job.detector)
    pipeline = opener.loaded_pipeline(source, protocol.anatomy, "pad", job.seed)
    return _fits(with_settings(pipeline, job.detector.settings or {}), protocol, job.in_sample)


def _fits(pipeline: Pipeline, protocol: AnyProtocol, in_sample: bool) -> int:
    """One fit, and more if a detector's threshold must come from held-out training people."""
    if not has_counted_fit(pipeline.steps):
        return 0
    if isinstance(protocol, PadProtocol) and "dev" not in protocol.groups and not in_sample:
        return 1 + len(held_out_sets(protocol.groups["train"], pipeline.steps))
    return 1
