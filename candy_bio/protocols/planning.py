"""A group's trials as places among its templates, so that all against all needs no list."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.metrics.table.pairs import Pairs, Places, Spans

if TYPE_CHECKING:
    from candy_bio.protocols.model import Trials


def templates_of(rows: pd.DataFrame) -> pd.DataFrame:
    """The first row of each template. Its position here is the template's place."""
    return rows.drop_duplicates("template_id")


def planned_pairs(trials: "Trials") -> Pairs:
    probes, references = templates_of(trials.probes), templates_of(trials.references)
    shape = len(probes), len(references)
    if trials.pairs is not None:
        listed = template_places(trials, trials.pairs)
        if min(side.min(initial=0) for side in listed) < 0:
            raise InputError("a pair names a template that is not among the references or the probes")
        return Pairs.of_list(shape, [listed])
    spans = [np.concatenate(values) for values in zip(*_spans(trials, probes, references), strict=True)]
    probe, starts, sizes = (values[np.argsort(spans[0], kind="stable")] for values in spans)
    if trials.each_pair_once:
        sizes = np.minimum(sizes, probe - starts)
    pairs = Pairs.of_spans(shape, [(probe, starts, sizes)])
    if trials.left_out is None:
        return pairs
    probe, reference = template_places(trials, trials.left_out)
    found = pairs.find(probe, reference)[(probe >= 0) & (reference >= 0)]
    return pairs.without(found[found >= 0])


def _spans(trials: "Trials", probes: pd.DataFrame, references: pd.DataFrame) -> Iterator[Spans]:
    for people in trials.partition or [{*probes["person"], *references["person"]}]:
        own, enrolled = (side["person"].isin(list(people)).to_numpy() for side in (probes, references))
        starts, ends = np.flatnonzero(np.diff(enrolled, prepend=False, append=False)).reshape(-1, 2).T
        count = np.count_nonzero(own)
        yield (
            np.repeat(np.flatnonzero(own), starts.size),
            np.tile(starts, count),
            np.tile(ends - starts, count),
        )


def template_places(trials: "Trials", pairs: pd.DataFrame) -> tuple[Places, Places]:
    """The places of the templates in the columns `probe` and `reference`; -1 for an unknown one."""
    probes, references = (
        pd.Index(templates_of(rows)["template_id"].astype(str)).get_indexer(pairs[name].astype(str))
        for rows, name in ((trials.probes, "probe"), (trials.references, "reference"))
    )
    return probes, references


def listed_pairs(trials: "Trials") -> pd.DataFrame:
    """List a group's trials, whether or not it holds a list of them.

    Parameters
    ----------
    trials : Trials

    Returns
    -------
    pandas.DataFrame
        A row for each trial, with its template ids in the columns `reference` and `probe`.
    """
    if trials.pairs is not None:
        return trials.pairs
    probes, references = trials.plan.places(np.arange(len(trials.plan)))
    names: Any = [templates_of(rows)["template_id"].array for rows in (trials.references, trials.probes)]
    return pd.DataFrame({"reference": names[0][references], "probe": names[1][probes]})
