"""A protocol's training group as a torch dataset, for a training loop outside of a run."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.estimators import Cnn
from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import RegionStep
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.progress import Progress
from candy_bio.imaging.devices import require_torch_extra
from candy_bio.pipelines import fitting
from candy_bio.pipelines.preparation import training_samples, with_training_group
from candy_bio.pipelines.ready_made import history_of, starting_from_data
from candy_bio.protocols import VerificationProtocol, verification_protocols
from candy_bio.runtime.chain import Chain
from candy_bio.runtime.engine import Engine

if TYPE_CHECKING:
    from candy_bio.baselines.learning.torch_dataset import RegionDataset


def region_dataset(
    protocol: Any,
    *,
    size: int | None = None,
    region: RegionStep | None = None,
    data: Any = None,
    anatomy: Anatomy | None = None,
    subjects: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
) -> "RegionDataset":
    """The regions that a run would train on, as a lazy torch `Dataset` with labels.

    The regions are found now, on every core, and are read from the cache as they are needed. Attacks, failed
    samples and copies of judged pictures are left out.

    Parameters
    ----------
    protocol : str, path or VerificationProtocol
        As for `verify`. If it has no training group, half of dev's people stand in, with a warning.
    size : int, optional
        The longer side of each region in pixels, such as 224.
    region : RegionStep, optional
        In place of the anatomy's own.
    data, anatomy, subjects, seed, workers, cache, progress
        As for `verify`.

    Returns
    -------
    torch.utils.data.Dataset
        Each item is a float32 tensor (1, H, W) from 0 to 1 and a class number. `classes` has each number's
        subject, and `people` everyone in the set. `split(validation=0.2)` holds out that share of the people.
        `transform` may be set to a function of a tensor. `protocol` judges none of the set's people.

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

    opened = verification_protocols([protocol], data=data, anatomy=anatomy, subjects=subjects, seed=seed)
    protocol, lent = with_trainers(only_protocol(opened))
    if lent:
        warnings.warn(f"{lent} Judge your network on the dataset's .protocol, which does so.", stacklevel=2)
    if region is not None and size is not None:
        raise InputError("give size to the region step itself, as in DorsalRegion(size=224)")
    with Engine(workers, None, cache, progress) as engine:
        engine.begin_run(seed)
        chain = region_chain(engine, protocol, region or default_region(protocol.anatomy, size=size))
        samples, labels, people = training_samples(chain, protocol, engine, f"{protocol.name}: regions")
        found = fitting.training_set(engine, chain, samples, labels, people, "network", None)
    return RegionDataset(replace(found, checkpoint=None), protocol=protocol)


def only_protocol(protocols: list[Any]) -> Any:
    if len(protocols) != 1:
        raise InputError(f"that names {len(protocols)} protocols; name one, such as {protocols[0].name}")
    return protocols[0]


def with_trainers(protocol: VerificationProtocol) -> tuple[VerificationProtocol, str]:
    """The protocol as a run with a step that learns has it, and a note if dev has had to lend people."""
    protocol, notes = with_training_group(protocol, Pipeline([("network", Cnn())]))
    if not notes:
        return protocol, ""
    dev, lent = protocol.groups["dev"], protocol.train["person"]  # type: ignore[index]
    references, probes = (rows[~rows["person"].isin(lent)] for rows in (dev.references, dev.probes))
    groups = {**protocol.groups, "dev": replace(dev, references=references, probes=probes)}
    return replace(protocol, groups=groups), "".join(notes)


def region_chain(engine: Engine, protocol: Any, region: RegionStep) -> Chain:
    """The chain from the protocol's samples to their regions."""
    history = history_of(protocol)
    if history and history.kind == "templates":
        raise InputError("the samples are templates, and no regions can be made of them")
    chain = engine.empty_chain
    for name, step in starting_from_data(Pipeline([("region", region)]), protocol).steps:
        chain = chain.then(name, step)
    return chain
