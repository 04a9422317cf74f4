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
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runtime import extraction
from candy_bio.experiments.runtime.cache import key_of
from candy_bio.experiments.runtime.chain import Chain, Sample
from candy_bio.experiments.runtime.digest import installation_digest
from candy_bio.imaging.quality import vein_quality
from candy_bio.metrics.judging.discarding import VEIN_QUALITY
from candy_bio.metrics.labels import Labels, as_text
from candy_bio.metrics.table import ScoreTable


def read_samples(run: Run, protocol: Any, engine: Engine) -> dict[int, Sample]:
    """Each of the protocol's samples, by the id of its source, as far as the run's regions."""
    listed = [sample for rows in protocol.catalogues for sample in extraction.samples_of(rows)]
    found = extraction.extract(engine, _regions(run, engine), listed, f"{run.name}: quality")
    return {id(sample.source): sample for sample in found}


def with_quality(run: Run, protocol: Any, engine: Engine, samples: Mapping[int, Sample]) -> Run:
    """A matcher's samples are judged by their regions, and a detector's by their whole pictures."""
    chain = _regions(run, engine)
    usable = [
        one
        for one in samples.values()
        if not one.failure and getattr(as_source(one.source).history, "kind", "") != "templates"
    ]
    values = extraction.in_tasks(engine, f"{run.name}: quality", partial(_qualities, chain), usable)
    found = {id(sample.source): value for sample, value in zip(usable, values, strict=True)}
    parts = parts_of(link.step for link in chain.links)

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
            group: replace(
                table,
                columns={
                    **table.columns,
                    **columns(protocol.groups[group], table, len(parts) > 1 and unit == "finger"),
                },
            )
            for group, table in groups.items()
        }
        for unit, groups in run.score_tables.items()
    }
    return replace(run, tables=tables)


def _regions(run: Run, engine: Engine) -> Chain:
    return getattr(vars(run)["regions"], "chain", engine.empty_chain)


def _text(quality: float) -> str:
    return "" if np.isnan(quality) else f"{quality:.4g}"


def _qualities(chain: Chain, samples: Sequence[Sample]) -> list[list[float]]:
    given = ("qualities", *(sample.fingerprint for sample in samples))
    key = chain.links[-1].entry(*given) if chain.links else key_of(installation_digest(), *given)
    if (entry := chain.cache.read(key)) is not None:
        return arrays.loads(entry)
    qualities = [[_quality(value) for value in chain.values([sample])[0]] for sample in samples]
    chain.cache.write(key, arrays.dumps(qualities))
    return qualities


def _quality(value: Any) -> float:
    picture = value.images.mean(axis=0) if isinstance(value, LitFrames) else value
    return vein_quality(picture) if np.ndim(picture) == 2 else np.nan
