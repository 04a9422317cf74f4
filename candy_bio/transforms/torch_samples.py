"""A sampleset as a torch dataset."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from loky import wrap_non_picklable_objects

from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.core.accounts import Account
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.parallel import core_count, map_in_threads
from candy_bio.core.samples import History, Prepared, Source
from candy_bio.database.dataset import Data, as_dataset
from candy_bio.imaging.devices import require_torch_extra
from candy_bio.runtime.chain import load
from candy_bio.transforms.transforming import Transformed

if TYPE_CHECKING:
    from candy_bio.baselines.learning.torch_dataset import RegionDataset


def torch_dataset(samples: Data, *, label: str | Sequence[str] | None = None) -> "RegionDataset":
    """Pictures, or what `transform` has made of them, as a lazy torch `Dataset` with labels.

    Every sample is computed once now, so that a `DataLoader`'s workers only read the cache. Samples that fail
    are left out, and a warning counts them.

    Parameters
    ----------
    samples : xarray.Dataset, Dataset, catalogue or folder
        Each result must be one array. Each finger of a hand is an item of its own.
    label : str or sequence of str, optional
        The coordinates whose values make the classes. By default a class is a subject, which is a person's
        hand or finger, and attacks are left out.

    Returns
    -------
    torch.utils.data.Dataset
        As `region_dataset` gives it. Each item is a float32 tensor and a class number, and a picture or a
        region has the shape (1, H, W).

    Examples
    --------
    >>> import candy_bio
    >>> from candy_bio.baselines import DorsalRegion
    >>> from candy_bio.database import Dorsal
    >>> regions = candy_bio.transform(DorsalRegion(size=64), Dorsal(subjects=2).samples().sel(species=""))
    >>> dataset = torch_dataset(regions)
    >>> dataset[0][0].shape, dataset.classes.tolist()
    (torch.Size([1, 64, 64]), ['001_left', '001_right', '002_left', '002_right'])
    """
    require_torch_extra()
    rows = as_dataset(samples).catalogue
    classes = _class_names(rows, label)
    usable = _usable_rows(rows, with_attacks=label is not None)

    sources = rows["source"][usable].tolist()
    parts = (sources[0].history or History()).parts
    labels = [
        f"{name}_{part}" if part and label is None else name for name in classes[usable] for part in parts
    ]
    people = np.repeat(rows["person"][usable].to_numpy(str), len(parts))
    # Workers that are spawned get the dataset by plain pickle, which refuses a user's lambdas.
    read = wrap_non_picklable_objects(partial(_item, sources, len(parts)))
    first = read(0)
    if not isinstance(first, np.ndarray):
        raise InputError(f"each result is a {type(first).__name__}; add a step that makes it one array")
    return TrainingSet(read, np.arange(len(labels)), np.array(labels), people).to_torch()


def _usable_rows(rows: pd.DataFrame, with_attacks: bool) -> pd.Series:
    """Which rows go into the dataset. A warning counts the others, and it is an error if none is left."""
    reasons = pd.Series("", rows.index)
    if not with_attacks and "species" in rows:
        reasons[rows["species"].fillna("") != ""] = "attacks"
    wanted = reasons == ""
    reasons[wanted] = _failures(rows["source"][wanted].tolist())
    usable = reasons == ""
    if not usable.all():
        left_out = reasons[~usable].value_counts().to_dict()
        account = Account("samples", len(rows), {"in the dataset": int(usable.sum())}, left_out)
        if not usable.any():
            raise InputError(str(account))
        warnings.warn(str(account), stacklevel=3)
    return usable


def _class_names(rows: pd.DataFrame, label: str | Sequence[str] | None) -> pd.Series:
    """Each row's class, which is its values of the `label` columns, or by default its subject."""
    if label is None:
        label = [name for name in ("person", "hand", "finger") if name in rows]
    columns = [label] if isinstance(label, str) else list(label)
    if not columns or not set(columns) <= set(rows):
        known = ", ".join(rows.columns.drop("source"))
        raise InputError(f"label is {label!r}; the samples have {known}")
    return rows[columns].apply(lambda row: "_".join(map(str, row)), axis=1)


def _failures(sources: Sequence[Source]) -> list[str]:
    """Why each sample has no result, or "" if it has one."""

    def failure(source: Source) -> str:
        try:
            load(source)
        except AcquisitionError as error:
            return str(error)
        return ""

    # A user's own steps need not be safe on threads.
    is_built_in = all(isinstance(one, Transformed) and not one.chain.users_steps for one in sources)
    return map_in_threads(failure, sources, threads=core_count() if is_built_in else 1)


def _item(sources: Sequence[Source], parts: int, index: int) -> Any:
    """One item of the dataset, which has an item for each part of each sample."""
    sample, part = divmod(index, parts)
    loaded = load(sources[sample])
    return loaded.values[part] if isinstance(loaded, Prepared) else np.asarray(loaded)
