"""Making a verification pipeline ready to score: choosing who trains, and fitting the steps that learn."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import parts_of
from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.database.readers.tree import people_of
from candy_bio.pipelines import fitting
from candy_bio.pipelines.matching import Comparer
from candy_bio.pipelines.networks import counting
from candy_bio.protocols import trials
from candy_bio.protocols.model import VerificationProtocol, without_attacks
from candy_bio.runtime import extraction
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.failures import refuse_mass_failure


def with_training_group(
    protocol: VerificationProtocol, pipeline: Pipeline
) -> tuple[VerificationProtocol, list[str]]:
    """The protocol, with a training group if the pipeline needs one, and a note if one had to be made.

    Half of dev's people then train, with all of their images. They leave dev's trials, since a threshold set
    on them would let impostors through on eval.
    """
    learners = [name for name, step in pipeline.steps if fitting.learns(step)]
    if protocol.train is not None or not learners:
        return protocol, []
    dev = protocol.groups["dev"]
    people = people_of(dev.references)
    if "eval" not in protocol.groups or len(people) < 4:
        raise InputError(
            f'step "{learners[0]}" learns from data, and {protocol.name} has no training group. Half of dev '
            "could train instead if there were an eval group and four people in dev. Make the protocol with "
            "--split 50,25,25, or add train/for_background_model.csv. If the step learns nothing, have its "
            "fit only return self"
        )
    training = people[1::2]
    groups = {**protocol.groups, "dev": trials.without_people(dev, training)}
    note = (
        f"{len(training)} of dev's {len(people)} people train the pipeline, and the rest set the threshold."
    )
    return replace(trials.with_training_people(protocol, training), groups=groups), [note]


def fixed_start(pipeline: Pipeline, task: Task, chain: Chain) -> Chain:
    """The chain, followed by the pipeline's steps as far as the first that learns.

    A detector's last step is never among them, since it scores samples and does not transform them.
    """
    chain = chain.for_first_step(pipeline[0])
    steps = pipeline.steps[:-1] if task == "pad" else pipeline.steps
    for name, step in steps:
        if fitting.learns(step):
            break
        chain = chain.then(name, fitting.untrained(name, step, chain.seed))
    return chain


def prepare(protocol: VerificationProtocol, pipeline: Pipeline, start: Chain, engine: Engine) -> Comparer:
    """The pipeline ready to score. The steps after its `fixed_start` are fitted on `protocol.train`."""
    chain, steps = start, pipeline.steps[len(start.links) :]
    with counting(engine.fits, steps, f"{protocol.name}: starting"):
        for name, step in steps:
            if fitting.learns(step):
                chain = chain.then(name, _fit_step(name, step, chain, protocol, engine), learnt=True)
            else:
                chain = chain.then(name, fitting.untrained(name, step, chain.seed))
    return Comparer.of(chain)


def _fit_step(name: str, step: Any, chain: Chain, protocol: VerificationProtocol, engine: Engine) -> Any:
    """A copy of the step, fitted on what the chain makes of the training group."""
    label = f"{protocol.name}: fitting {name}"
    samples, labels, people = training_samples(chain, protocol, engine, label)
    values: Sequence[Any]
    if fitting.fits_lazily(step):
        values = fitting.training_set(engine, chain, samples, labels, people, name, step)
    else:
        by_sample = fitting.training_values(engine, chain, samples, name, label)
        values = [part for parts in by_sample for part in parts]
    return fitting.fit_copy(name, step, values, labels, chain.seed)


def training_samples(
    chain: Chain, protocol: VerificationProtocol, engine: Engine, label: str
) -> tuple[list[Sample], list[str], list[str]]:
    """The extracted samples that may train, the subject of each of their parts, and each one's person."""
    train = without_attacks(protocol.train)
    samples = extraction.extract(engine, chain, extraction.samples_of(train), label)
    refuse_mass_failure(samples, f"the training group of {protocol.name}", chain.cache)
    in_trials = _pictures_in_trials(protocol, chain.built_in_start, engine, label)
    usable = may_train(samples, in_trials)
    if not any(usable):
        raise InputError(f"the training group of {protocol.name} holds only copies of dev and eval images")
    parts = parts_of(link.step for link in chain.links)
    subjects = train["subject_id"][usable]
    labels = [f"{subject}_{part}" if part else subject for subject in subjects for part in parts]
    return list(compress(samples, usable)), labels, list(train["person"][usable])


def may_train(samples: Sequence[Sample], in_trials: set[str]) -> list[bool]:
    """Whether each sample may train. It must not have failed, or be one of the pictures `in_trials`."""
    return [not sample.failure and sample.pixels not in in_trials for sample in samples]


def _pictures_in_trials(protocol: VerificationProtocol, chain: Chain, engine: Engine, label: str) -> set[str]:
    """The digests of the pictures in trials. A copy of one under another name must not train."""
    rows = pd.concat(protocol.catalogues)
    is_training = rows["key"].isin(without_attacks(protocol.train)["key"])
    samples = extraction.samples_of(rows[~is_training].drop_duplicates("key"))
    return {sample.pixels for sample in extraction.extract(engine, chain, samples, label)}
