"""The vein quality of each sample, as columns of a run's score tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from candy_bio import arrays
from candy_bio.baselines.steps import parts_of
from candy_bio.core.samples import LitFrames
from candy_bio.database.own_sources import as_source
from candy_bio.metrics.judging.discarding import VEIN_QUALITY
from candy_bio.metrics.labels import Labels, as_text
from candy_bio.metrics.table import ScoreTable
from candy_bio.runs.run import Run
from candy_bio.runtime import extraction
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.digest import installation_digest
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.measures import qualities


def read_samples(run: Run, protocol: Any, engine: Engine) -> Mapping[int, Sample]:
    """The samples of the protocol's groups, by the id of their source, with their qualities."""
    if regions := vars(run)["regions"]:
        return regions.extracted
    listed = [sample for rows in protocol.catalogues for sample in extraction.samples_of(rows)]
    label, chain = f"{run.name}: quality", engine.empty_chain
    listed = extraction.extract(engine, chain, listed, label)
    found = extraction.in_tasks(engine, label, partial(_picture_qualities, chain), listed)
    return {
        id(sample.source): sample._replace(qualities=own) for sample, own in zip(listed, found, strict=True)
    }


def with_quality(run: Run, protocol: Any, engine: Engine, samples: Mapping[int, Sample]) -> Run:
    """A matcher's samples are judged by their regions, and a detector's by their whole pictures."""
    found = {
        source: one.qualities
        for source, one in samples.items()
        if one.qualities and getattr(as_source(one.source).history, "kind", "") != "templates"
    }
    parts = parts_of(link.step for link in getattr(vars(run)["regions"], "chain", engine.empty_chain).links)

    def of_rows(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            [found.get(id(source), [np.nan] * len(parts)) for source in rows["source"]], columns=parts
        )

    def columns(group: Any, table: ScoreTable, by_finger: bool) -> dict[str, Labels]:
        if run.task == "pad":
            return {VEIN_QUALITY: Labels.of([_text(value) for value in of_rows(group).mean(axis=1)])}
        added = {}
        for prefix, rows in (("probe", group.probes), ("bio_ref", group.references)):
            means = of_rows(rows).groupby([as_text(name) for name in rows["template_id"]]).mean()
            named = means.mean(axis=1).to_dict()
            if by_finger:
                named = {f"{name}_{part}": value for part in parts for name, value in means[part].items()}
            texts = {name: _text(value) for name, value in named.items()}
            added[f"{prefix}_{VEIN_QUALITY}"] = table.columns[f"{prefix}_template_id"].renamed(
                texts.__getitem__
            )
        return added

    tables = {
        unit: {
            group: table.with_metadata(
                columns(protocol.groups[group], table, len(parts) > 1 and unit == "finger")
            )
            for group, table in groups.items()
        }
        for unit, groups in run.score_tables.items()
    }
    return replace(run, tables=tables)


def _text(quality: float) -> str:
    return "" if np.isnan(quality) else f"{quality:.4g}"


def _picture_qualities(chain: Chain, samples: Sequence[Sample]) -> list[list[float]]:
    key = key_of(installation_digest(), "qualities", *(sample.fingerprint for sample in samples))
    if (entry := chain.cache.read(key)) is not None:
        return arrays.loads(entry)
    values = (None if sample.failure else chain.values([sample])[0][0] for sample in samples)
    found = [qualities([one.images.mean(axis=0) if isinstance(one, LitFrames) else one]) for one in values]
    chain.cache.write(key, arrays.dumps(found))
    return found
