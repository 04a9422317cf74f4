"""The controls of a job: reading what they see of its protocol's samples, and evaluating them.

Controls depend on the data and not on the pipeline. A sample can be costly to load, so it is measured at the
moment when a pipeline's chain loads it, and the measurements wait in the cache. Only a sample that no chain
had to load is loaded here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from candy_bio import arrays
from candy_bio.controls import judging, measuring
from candy_bio.controls.control import Control
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.tasks import Task
from candy_bio.database.own_sources import as_source
from candy_bio.imaging.intensity import divided_by_peak
from candy_bio.metrics.judging.evaluation import evaluated_group
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol, templates_of, without_attacks
from candy_bio.runtime import extraction
from candy_bio.runtime.cache import Cache, key_of
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.digest import installation_digest
from candy_bio.runtime.engine import Engine

_NAMES: Mapping[Task, Sequence[str]] = {
    "pad": ("file", "background", "brightness"),
    "verification": ("background", "outline"),
}
_MOST_TRIALS = 20_000
"""Of each kind. If a protocol has more, so many are drawn at random."""

_Measured = dict[str, Any]
"""What the controls see of one sample, and its fingerprint. It is empty if the sample cannot be read."""


def measuring_chain(chain: Chain, task: Task) -> Chain:
    """The same chain, which also measures each sample that it loads for the task's controls."""
    return replace(chain, on_load=partial(_keep_measurements, chain.cache, task))


def run_controls(
    protocol: PadProtocol | VerificationProtocol, engine: Engine, already_read: Sequence[Sample]
) -> tuple[Control, ...]:
    """The controls of a protocol. `already_read` are samples whose fingerprints need not be taken again."""
    task: Task = "pad" if isinstance(protocol, PadProtocol) else "verification"
    if any(as_source(source).history for rows in protocol.catalogues for source in rows["source"][:1]):
        return tuple(Control(name, not_run="the samples have been through steps") for name in _NAMES[task])
    fingerprints = {id(sample.source): sample.fingerprint for sample in already_read}

    def measure(rows: pd.DataFrame) -> list[_Measured]:
        samples = [
            sample._replace(fingerprint=fingerprints.get(id(sample.source), ""))
            for sample in extraction.samples_of(rows)
        ]
        work = partial(_measurements, engine.cache, task)
        return extraction.in_tasks(engine, f"{protocol.name}: controls", work, samples)

    if isinstance(protocol, PadProtocol):
        rows = _presentations(protocol)
        return _detector_controls(rows, measure(rows), protocol.anatomy)
    rows, trials = _drawn_trials(protocol.groups[evaluated_group(protocol.groups)])
    return _matcher_controls(trials, measure(rows), protocol.anatomy)


def _presentations(protocol: PadProtocol) -> pd.DataFrame:
    """The rows that a detector's controls use, with whether each `trains`.

    A control sets no threshold, so dev is free. Its people add to the evidence if it has the attacks that the
    result is about. Those may be spare attacks, as of a species that is left out of dev. If the training
    group has no attacks, dev supplies them. Even in a closed set, a control is evaluated on other people
    than it learnt from.
    """
    evaluated = protocol.groups[evaluated_group(protocol.groups)]
    learning, others = [protocol.groups["train"]], [evaluated]
    if "dev" in protocol.groups and "eval" in protocol.groups:
        dev, species = protocol.groups["dev"], set(evaluated["species"])
        of_dev_people = replace(protocol, groups={"dev": dev}).with_spare()
        of_dev_people = of_dev_people[of_dev_people["person"].isin(dev["person"])]
        if (protocol.groups["train"]["species"] == "").all():
            learning.append(dev)
        elif species <= set(of_dev_people["species"]):
            others.append(of_dev_people[of_dev_people["species"].isin(species)])
    train, unseen = pd.concat(learning), pd.concat(others)
    if protocol.closed_set:
        train = train[train["person"].isin(judging.third_of_the_people(train))]
    unseen = unseen[~unseen["person"].isin(train["person"])]
    return pd.concat([train.assign(trains=True), unseen.assign(trains=False)], ignore_index=True)


def _detector_controls(rows: pd.DataFrame, measured: list[_Measured], anatomy: str) -> tuple[Control, ...]:
    """A detector's controls, from the rows of `_presentations` and the measurements of each."""
    # A control would know a copy of a training sample by heart.
    learnt = {one.get("fingerprint") for one, trains in zip(measured, rows["trains"], strict=True) if trains}
    measured = [
        one if trains or one.get("fingerprint") not in learnt else {}
        for one, trains in zip(measured, rows["trains"], strict=True)
    ]
    controls = []
    for name in _NAMES["pad"]:
        properties = [one.get(name, {}) for one in measured]
        if name == "file" and not any(properties):
            controls.append(Control(name, not_run="the samples have no files"))
        elif name == "background" and anatomy == "crop":
            controls.append(Control(name, not_run="a crop has no background"))
        else:
            controls.append(judging.detect_attacks(name, rows, properties))
    return tuple(controls)


def _drawn_trials(group: Trials) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some of a group's mated and non-mated trials, each between the first samples of its two templates.

    Returns the samples and the trials. A trial names its probe and its reference by their row numbers.
    """
    probes, references = (
        templates_of(side).reset_index(drop=True) for side in (group.probes, group.references)
    )
    probe_subjects, reference_subjects = (side["subject_id"].to_numpy() for side in (probes, references))
    rng, plan = np.random.default_rng(0), group.plan

    # Mated trials are rare among all against all, so they are looked up and not drawn.
    sides = (side[["subject_id"]].reset_index() for side in (probes, references))
    mates = pd.merge(*sides, on="subject_id", suffixes=("_probe", "_reference"))
    mated = plan.find(mates["index_probe"].to_numpy(), mates["index_reference"].to_numpy())
    mated = rng.permutation(mated[mated >= 0])[:_MOST_TRIALS]
    drawn = rng.choice(len(plan), min(len(plan), _MOST_TRIALS), replace=False)

    probe, reference = plan.places(np.union1d(mated, drawn))
    trials = pd.DataFrame(
        {
            "probe": probe,
            "reference": reference + len(probes),
            "person": probes["person"].to_numpy()[probe],
            "is_mated": probe_subjects[probe] == reference_subjects[reference],
        }
    )
    trials = trials[trials["probe"].isin(without_attacks(probes).index)]
    used, places = np.unique(trials[["probe", "reference"]].to_numpy(), return_inverse=True)
    trials[["probe", "reference"]] = places.reshape(-1, 2)
    return pd.concat([probes, references]).iloc[used], trials


def _matcher_controls(trials: pd.DataFrame, measured: list[_Measured], anatomy: str) -> tuple[Control, ...]:
    """A matcher's controls, from the trials of `_drawn_trials` and the measurements of their samples."""
    if anatomy == "crop":
        return tuple(Control(name, not_run=f"a crop has no {name}") for name in _NAMES["verification"])
    layouts = {place: measuring.Layout(*one["layout"]) for place, one in enumerate(measured) if one}
    fingerprints = np.array([one.get("fingerprint", "") for one in measured])
    probes, references = fingerprints[trials["probe"]], fingerprints[trials["reference"]]
    is_usable = (probes != "") & (references != "") & (probes != references)
    controls = judging.match(trials[is_usable], layouts)
    return tuple(replace(control, left_out=len(measured) - len(layouts)) for control in controls)


def _measurements(cache: Cache, task: Task, samples: Sequence[Sample]) -> list[_Measured]:
    """What the task's controls see of each sample."""
    found: list[_Measured] = []
    for sample in samples:
        source = as_source(sample.source)
        try:
            sample = sample._replace(fingerprint=sample.fingerprint or source.fingerprint())
            entry = cache.read(_key(task, sample))
            if entry is None:
                stored = source.load()
                divided_by_peak(stored)  # it refuses a blank picture, as a chain does
                entry = _keep_measurements(cache, task, sample, stored)
        except AcquisitionError:
            found.append({})
            continue
        measured = arrays.loads(entry)
        if "file" in measured:  # the same pixels may be in another file by now
            measured["file"] |= measuring.file_properties(source.files)
        found.append(measured | {"fingerprint": sample.fingerprint})
    return found


def _keep_measurements(cache: Cache, task: Task, sample: Sample, stored: Any) -> memoryview:
    """Measure the pixels of a sample that has just been loaded, unless the cache has that already."""
    key, source = _key(task, sample), as_source(sample.source)
    if (entry := cache.read(key)) is not None:
        return entry
    measured: _Measured = {}
    if not source.history:
        picture = measuring.picture_of(stored)
        layout = measuring.layout_of(picture)
        if task == "verification":
            measured["layout"] = tuple(layout)
        else:
            measured["background"] = measuring.background_properties(layout)
            measured["brightness"] = measuring.brightness_properties(picture)
            if source.files or not source.simulated:  # a picture in memory may have come from a file
                measured["file"] = measuring.pixel_properties(picture)
    encoded = arrays.dumps(measured)
    cache.write(key, encoded)
    return memoryview(encoded)


def _key(task: Task, sample: Sample) -> str:
    """The key of a sample's measurements in the cache."""
    return key_of(installation_digest(), "controls", task, sample.fingerprint)
