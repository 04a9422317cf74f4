"""A protocol's regions as image files, with a table that says what each is."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.steps import parts_of
from candy_bio.core.files import atomic_folder
from candy_bio.core.samples import mask_of
from candy_bio.core.tables import spreadsheet_safe
from candy_bio.protocols.model import AnyProtocol, PadProtocol, without_attacks
from candy_bio.runtime import extraction
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.failures import refuse_mass_failure
from candy_bio.transforms.training import region_chain, region_step

TABLE = "regions.csv"
_COPY = "a copy of a picture of dev or eval"
_FIRST_COLUMNS = ["path", "mask", "group", "use", "label", "subject_id", "person", "part", "key", "failure"]


def export_regions(
    protocol: AnyProtocol,
    folder: Path,
    engine: Engine,
    *,
    size: int | None = None,
    bits: int = 8,
    validation: float = 0.2,
    seed: int = 0,
) -> pd.DataFrame:
    """Write GROUP/LABEL/NUMBER.png for each region, the same under masks/, and the table, which is returned.

    It has a row for each part of each use of a sample. `validation` is the share of the training people who
    are put in a group of that name. For attack detection, the label is 1 for bona fide and 0 for an attack.
    """
    chain = region_chain(engine, protocol, region_step(protocol, size))
    parts = parts_of(link.step for link in chain.links)
    with atomic_folder(folder) as scratch:
        uses = _uses(protocol, validation, seed)
        samples = extraction.extract(engine, chain, extraction.samples_of(uses), f"{protocol.name}: regions")
        refuse_mass_failure([samples[row] for row in without_attacks(uses).index], protocol.name, chain.cache)
        uses = uses.assign(failure=_failures(uses, samples), simulated=protocol.origin.simulated)

        table = uses.drop(columns=["source", "pad_source", "part"], errors="ignore")
        table = table.merge(pd.DataFrame({"part": parts}), how="cross")
        table = _by_class(table) if isinstance(protocol, PadProtocol) else _by_subject(table)
        table = _with_paths(table)

        files = _files(samples, table["path"].to_numpy().reshape(-1, len(parts)))
        extraction.in_tasks(engine, f"{protocol.name}: files", partial(_write, chain, scratch, bits), files)
        cells = table.map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
        cells.to_csv(scratch / TABLE, index=False)
    return table


def _uses(protocol: AnyProtocol, validation: float, seed: int) -> pd.DataFrame:
    """The protocol's catalogues as one, with the `group` and the `use` of each row."""
    if isinstance(protocol, PadProtocol):
        train = protocol.groups["train"]
        others = {group: rows for group, rows in protocol.groups.items() if group != "train"}
        uses = [rows.assign(group=group, use="presentation") for group, rows in others.items()]
    else:
        train = None if protocol.train is None else without_attacks(protocol.train)
        uses = [
            rows.assign(group=group, use=use)
            for group, trials in protocol.groups.items()
            for use, rows in {"reference": trials.references, "probe": trials.probes}.items()
        ]
    if train is not None:
        train = train.assign(group="train", use="train")
        if validation and train["person"].nunique() > 1:
            _, held_out = TrainingSet.of(range(len(train)), train["person"]).split(validation, seed)
            train.loc[train["person"].isin(held_out.people), "group"] = "validation"
        uses.insert(0, train)
    return pd.concat([rows.convert_dtypes() for rows in uses], ignore_index=True)


def _failures(uses: pd.DataFrame, samples: Sequence[Sample]) -> list[str]:
    """Why each sample gets no file, or "". As in a run, a copy of a picture of dev or eval does not train."""
    is_training = (uses["use"] == "train").tolist()
    evaluated = {sample.pixels for sample, trains in zip(samples, is_training, strict=True) if not trains}
    failures = []
    for sample, trains in zip(samples, is_training, strict=True):
        is_copy = trains and sample.pixels in evaluated
        failures.append(sample.failure or (_COPY if is_copy else ""))
    return failures


def _by_class(table: pd.DataFrame) -> pd.DataFrame:
    """Give each presentation its label and folder. The folders sort by label, as `ImageFolder` needs."""
    is_bona_fide = (table["species"] == "").to_numpy(bool)
    folders = table["group"] + np.where(is_bona_fide, "/1-bona_fide", "/0-attack")
    return table.assign(label=is_bona_fide.astype(int), _folder=folders)


def _by_subject(table: pd.DataFrame) -> pd.DataFrame:
    """Give each region its subject's label and folder. Attacks go into groups of their own.

    Names come from the data, so a folder holds only their harmless characters, after the label.
    """
    table = table.assign(label=table.groupby(["subject_id", "part"], sort=False).ngroup())
    species = table["species"].fillna("") if "species" in table else [""] * len(table)
    folders = []
    for row, attack in zip(table.itertuples(), species, strict=True):
        group = f"{row.group}-attacks" if attack else row.group
        subject = re.sub(r"[^A-Za-z0-9]+", "_", f"{row.subject_id} {row.part}".strip())
        folders.append(f"{group}/{row.label:05}-{subject[:60]}")
    return table.assign(_folder=folders)


def _with_paths(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each region's files in place of its folder. All parts of a sample share a number."""
    sample_columns = [name for name in ("group", "subject_id", "key") if name in table]
    numbers = table.groupby(sample_columns, sort=False, dropna=False).ngroup()
    folders = table.pop("_folder")
    paths = [f"{folder}/{number:06}.png" for folder, number in zip(folders, numbers, strict=True)]
    table["path"] = np.where(table["failure"] == "", paths, "")
    table["mask"] = [f"masks/{path}" if path else "" for path in table["path"]]
    first = [name for name in _FIRST_COLUMNS if name in table]
    return table[first + [name for name in table if name not in first]]


def _files(samples: Sequence[Sample], paths: NDArray[Any]) -> list[tuple[Sample, Sequence[str]]]:
    """Each usable sample with the paths of its parts. One that both enrols and probes is listed once."""
    files = {}
    for sample, own_paths in zip(samples, paths, strict=True):
        if own_paths[0]:
            files[own_paths[0]] = sample, own_paths
    return list(files.values())


def _write(
    chain: Chain, folder: Path, bits: int, files: Sequence[tuple[Sample, Sequence[str]]]
) -> list[None]:
    """Write these samples' regions and masks. The empty result is what `in_tasks` expects."""
    for sample, paths in files:
        for region, path in zip(chain.values([sample])[0], paths, strict=True):
            levels = np.rint(np.clip(np.asarray(region), 0, 1) * (2**bits - 1)).astype(f"uint{bits}")
            for name, pixels in {path: levels, f"masks/{path}": mask_of(region) * np.uint8(255)}.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return []
