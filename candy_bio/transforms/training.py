"""A protocol's training group as a torch dataset, for a training loop outside of a run."""

import warnings
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.estimators import Cnn
from candy_bio.baselines.pad.features import PresentationRegion
from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import RegionStep, Step, parts_of
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.progress import Progress, silent
from candy_bio.imaging.devices import require_torch_extra
from candy_bio.pipelines import fitting
from candy_bio.pipelines.detector_training import extract_group
from candy_bio.pipelines.preparation import training_samples, with_training_group
from candy_bio.pipelines.ready_made import history_of, starting_from_data
from candy_bio.protocols.builtin.table import Sources
from candy_bio.protocols.model import AnyProtocol, PadProtocol, VerificationProtocol
from candy_bio.protocols.named import load_protocols
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine

if TYPE_CHECKING:
    from candy_bio.baselines.learning.torch_dataset import RegionDataset


def region_dataset(
    protocol: Any,
    *,
    size: int | None = None,
    region: RegionStep | Step | None = None,
    group: str = "train",
    data: Any = None,
    anatomy: Anatomy | None = None,
    subjects: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
) -> "RegionDataset":
    """The regions that a run would train on, as a lazy torch `Dataset` with labels.

    The regions are found now, on every core, and are read from the cache as they are needed. Failed samples
    are left out. For verification, so are attacks and copies of the pictures in trials.

    Parameters
    ----------
    protocol : str, path, VerificationProtocol or PadProtocol
        As for `verify` or `pad`. If it has no training group, half of dev's people stand in, with a warning.
    size : int, optional
        The longer side of each region in pixels, such as 224.
    region : RegionStep or Step, optional
        In place of the anatomy's own, or for attack detection in place of `PresentationRegion`.
    group : {"train", "dev"}
        For attack detection, "dev" gives the development group, as for early stopping.
    data, anatomy, subjects, seed, workers, cache, progress
        As for `verify`.

    Returns
    -------
    torch.utils.data.Dataset
        Each item is a float32 tensor (1, H, W) from 0 to 1 and a class number. For attack detection, 1 is
        bona fide and 0 is an attack. `classes` has each number's subject, and `people` has everyone in
        the set. `split(validation=0.2)` holds out that share of the people. `transform` may be set to a
        function of a tensor. `protocol` has none of the set's people in its trials.

    Examples
    --------
    >>> from candy_bio.database import Dorsal
    >>> from candy_bio.protocols import make_verification_protocol
    >>> protocol = make_verification_protocol(Dorsal(subjects=6), split=(34, 33, 33))
    >>> train, validation = region_dataset(protocol, size=64).split(0.5)
    >>> train[0][0].shape, set(train.people) & set(validation.people)
    (torch.Size([1, 64, 64]), set())
    """
    require_torch_extra()
    from candy_bio.baselines.learning.torch_dataset import RegionDataset

    protocol = open_protocol(protocol, Sources(data, subjects, seed), anatomy)
    groups = ["train", "dev"] if isinstance(protocol, PadProtocol) and "dev" in protocol.groups else ["train"]
    if group not in groups:
        raise InputError(
            f'group is "{group}", but a network learns only from {" and ".join(groups)} of {protocol.name}; '
            "the dataset's split() sets people aside for validation"
        )
    if region is not None and size is not None:
        raise InputError("give size to the region step itself, as in DorsalRegion(size=224)")
    if isinstance(protocol, VerificationProtocol):
        protocol, note = _with_training_group(protocol)
        if note:
            advice = "Evaluate your network on the dataset's .protocol, which is divided in that way."
            warnings.warn(f"{note} {advice}", stacklevel=2)

    with Engine(workers, None, cache, progress) as engine:
        engine.begin_run(seed)
        chain = region_chain(engine, protocol, region or region_step(protocol, size))
        if isinstance(protocol, PadProtocol):
            examples = _presentations(protocol, group, chain, engine)
        else:
            examples = training_samples(chain, protocol, engine, f"{protocol.name}: regions")
        samples = fitting.training_set(engine, chain, *examples, "network", None)
    without_engine = replace(samples, progress=silent, checkpoint=None, cached=None)
    return RegionDataset(without_engine, protocol=protocol)


def _presentations(
    protocol: PadProtocol, group: str, chain: Chain, engine: Engine
) -> tuple[list[Sample], list[Any], list[str]]:
    """A group's usable samples, with 1 for each bona fide one and 0 for each attack, and their people."""
    if len(parts_of(link.step for link in chain.links)) > 1:
        raise InputError("a presentation is one region; give a region step such as PresentationRegion")
    samples = extract_group(protocol, group, chain, engine, f"{protocol.name} regions")
    usable = [not sample.failure for sample in samples]
    rows = protocol.groups[group][usable]
    labels = [int(species == "") for species in rows["species"]]
    return list(compress(samples, usable)), labels, list(rows["person"])


def open_protocol(name: Any, sources: Sources, anatomy: Anatomy | None) -> AnyProtocol:
    """The one protocol of this name, for verification or for attack detection."""
    protocol: AnyProtocol = only_protocol(load_protocols([name], sources, anatomy, pad=None))
    return protocol


def only_protocol(protocols: list[Any]) -> Any:
    """The one protocol in the list. A name that stands for several is refused."""
    if len(protocols) != 1:
        raise InputError(f"that names {len(protocols)} protocols; name one, such as {protocols[0].name}")
    return protocols[0]


def region_step(protocol: AnyProtocol, size: int | None) -> RegionStep | Step:
    """The step that finds the protocol's regions. For attack detection it gives one for each presentation."""
    if isinstance(protocol, PadProtocol) and not history_of(protocol):
        return PresentationRegion(protocol.anatomy, size)
    return default_region(protocol.anatomy, size=size)


def _with_training_group(protocol: VerificationProtocol) -> tuple[VerificationProtocol, str]:
    """The protocol with the training group that a run would use, and a note if that had to come from dev."""
    protocol, notes = with_training_group(protocol, Pipeline([("network", Cnn())]))
    if not notes:
        return protocol, ""
    assert protocol.train is not None
    dev, training_people = protocol.groups["dev"], protocol.train["person"]
    references = dev.references[~dev.references["person"].isin(training_people)]
    probes = dev.probes[~dev.probes["person"].isin(training_people)]
    groups = {**protocol.groups, "dev": replace(dev, references=references, probes=probes)}
    return replace(protocol, groups=groups), "".join(notes)


def region_chain(engine: Engine, protocol: Any, region: RegionStep | Step) -> Chain:
    """The chain from the protocol's samples to their regions."""
    history = history_of(protocol)
    if history and history.kind == "templates":
        raise InputError("the samples are templates, and no regions can be made of them")
    chain = engine.empty_chain
    for name, step in starting_from_data(Pipeline([("region", region)]), protocol).steps:
        chain = chain.then(name, step)
    return chain
