"""A protocol's regions as image files, with a table that says what each is."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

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
_FIRST = ["path", "mask", "group", "use", "label", "subject_id", "person", "part", "key", "failure"]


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
        table = _with_paths(_by_class(table) if isinstance(protocol, PadProtocol) else _by_subject(table))
        paths = table["path"].to_numpy().reshape(-1, len(parts))
        files = list({row[0]: (one, row) for one, row in zip(samples, paths, strict=True) if row[0]}.values())
        work: Any = files
        extraction.in_tasks(engine, f"{protocol.name}: files", partial(_write, chain, scratch, bits), work)
        cells = table.map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
        cells.to_csv(scratch / TABLE, index=False)
    return table


def _uses(protocol: AnyProtocol, validation: float, seed: int) -> pd.DataFrame:
    """The protocol's catalogues as one, with the `group` and the `use` of each row."""
    if isinstance(protocol, PadProtocol):
        train = protocol.groups["train"]
        judged = {group: rows for group, rows in protocol.groups.items() if group != "train"}
        uses = [rows.assign(group=group, use="presentation") for group, rows in judged.items()]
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
    """As in a run, a copy of a judged picture does not train."""
    trains = (uses["use"] == "train").tolist()
    judged = {sample.pixels for sample, train in zip(samples, trains, strict=True) if not train}
    return [
        sample.failure or "a copy of a judged picture" * (train and sample.pixels in judged)
        for sample, train in zip(samples, trains, strict=True)
    ]


def _by_class(table: pd.DataFrame) -> pd.DataFrame:
    """Label and file presentations. The folders sort in the order of the labels, as `ImageFolder` needs."""
    is_bona_fide = (table["species"] == "").to_numpy(bool)
    folders = table["group"] + np.where(is_bona_fide, "/1-bona_fide", "/0-attack")
    return table.assign(label=is_bona_fide.astype(int), _folder=folders)


def _by_subject(table: pd.DataFrame) -> pd.DataFrame:
    """Label and file each subject's regions, with attacks in groups of their own.

    Names come from the data, so a folder holds only their harmless characters, after a number of our own.
    """
    table = table.assign(label=table.groupby(["subject_id", "part"], sort=False).ngroup())
    species = table["species"].fillna("") if "species" in table else [""] * len(table)
    folders = [
        f"{row.group}{'-attacks' * bool(attack)}/{row.label:05}-"
        + re.sub(r"[^A-Za-z0-9]+", "_", f"{row.subject_id} {row.part}".strip())[:60]
        for row, attack in zip(table.itertuples(), species, strict=True)
    ]
    return table.assign(_folder=folders)


def _with_paths(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each region's files in place of its folder. All parts of a sample share a number."""
    sample = [name for name in ("group", "subject_id", "key") if name in table]
    numbers = table.groupby(sample, sort=False, dropna=False).ngroup()
    paths = [
        f"{folder}/{number:06}.png" for folder, number in zip(table.pop("_folder"), numbers, strict=True)
    ]
    table["path"] = np.where(table["failure"] == "", paths, "")
    table["mask"] = [path and f"masks/{path}" for path in table["path"]]
    first = [name for name in _FIRST if name in table]
    return table[first + [name for name in table if name not in first]]


def _write(
    chain: Chain, folder: Path, bits: int, files: Sequence[tuple[Sample, Sequence[str]]]
) -> list[None]:
    for sample, paths in files:
        for region, path in zip(chain.values([sample])[0], paths, strict=True):
            levels = np.rint(np.clip(np.asarray(region), 0, 1) * (2**bits - 1)).astype(f"uint{bits}")
            for name, pixels in {path: levels, f"masks/{path}": mask_of(region) * np.uint8(255)}.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return []
