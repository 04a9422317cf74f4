"""A verification experiment, from a protocol and a pipeline to its score tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import parts_of
from candy_bio.experiments import keeping
from candy_bio.experiments.copies import copied_trials, without_copies
from candy_bio.experiments.provenance import recorded_run
from candy_bio.experiments.run_regions import checked_regions
from candy_bio.experiments.score_tables import Side, trial_table, with_scores
from candy_bio.metrics.blocks import LARGE
from candy_bio.metrics.fusion import Fusion
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.pairs import Pairs
from candy_bio.models.model import Model
from candy_bio.models.people import Group, refuse_declared_leaks
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.held_out import fitted_fusion, fused_out_of_fold, stranger_tail
from candy_bio.pipelines.matching import Comparer, score_trials
from candy_bio.pipelines.preparation import prepare, with_training_group, without_attacks
from candy_bio.protocols.model import VerificationProtocol, is_condition
from candy_bio.runs.run import Run
from candy_bio.runtime import extraction
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine

FUSION_NOTES = {
    "in-sample": "The fusion of fingers is fitted on the dev scores that set its threshold, so the dev "
    "figures for hands are optimistic.",
    "sum": "Dev has too few people to hold some out from an SVM, so the fingers' z-scores are added.",
}


def run_verification(
    protocol: VerificationProtocol,
    pipeline: Pipeline,
    name: str,
    engine: Engine,
    in_sample: bool = False,
    model: Model | None = None,
) -> Run:
    """Score every trial of the protocol. `pipeline` is complete, as `load_pipeline` gives it.

    With a `model`, whose pipeline that is, nothing is fitted.
    """
    label, notes = f"{protocol.name} {name}", list[str]()
    rows = {
        group: pd.concat([t.references, t.probes], ignore_index=True) for group, t in protocol.groups.items()
    }
    refuse_declared_leaks(pipeline.steps, protocol.name, rows)
    if model is None:
        protocol, notes = with_training_group(protocol, pipeline)
        comparer = prepare(protocol, pipeline, engine)
    else:
        keeping.checked_for_leaks(model, protocol, {group: (own, ()) for group, own in rows.items()})
        chain = keeping.linked(model, engine)
        comparer = Comparer(replace(chain, links=chain.links[:-1]), chain.links[-1], len(parts_of(pipeline)))
    samples, bona_fide = _extracted(protocol, comparer.chain, engine, label)
    region_notes, regions = checked_regions(comparer.chain, samples.values(), bona_fide)
    notes += region_notes
    fingers = parts_of(pipeline)
    scores, by_part, whole = {}, {}, {}
    for group, trials in protocol.groups.items():
        enrolled = len(trials.references)
        sides = (
            Side.of(trials.references, samples[group][:enrolled]),
            Side.of(trials.probes, samples[group][enrolled:]),
        )
        pairs, templates = trials.plan, (sides[0].templates, sides[1].templates)
        scores[group] = score_trials(engine, comparer, *templates, pairs, f"{label}: {group} trials")
        copies = copied_trials(*templates, pairs)
        scores[group][copies] = np.nan
        flags = {"simulated": protocol.origin.simulated} | (
            {"symmetric": True} if trials.each_pair_once else {}
        )
        described = copies, flags, f"{label} ({group})"
        by_part[group] = trial_table(sides, pairs, scores[group], *described, fingers)
        if len(fingers) > 1:  # its scores come from the fusion
            whole[group] = trial_table(sides, pairs, np.broadcast_to(np.nan, len(pairs)), *described)
    if any(own.size > LARGE for own in scores.values()):
        engine.stop_processes()  # their memory is needed for sorting the scores
    tables, fusion = {protocol.anatomy: by_part}, model.fusion if model else None
    if whole and fusion:
        hands = {
            group: with_scores(t, fusion(scores[group]), f"{label} ({group})") for group, t in whole.items()
        }
        tables = {"finger": by_part, "hand": hands}
    elif whole:
        fusion, hands, fusion_notes = fused_hands(scores, whole, in_sample, label)
        tables, notes = {"finger": by_part, "hand": hands}, notes + fusion_notes
    learnt = fusion_record(fusion, scores["dev"], tables["hand"]["dev"], in_sample) if fusion else {}
    run = recorded_run("verification", protocol, pipeline, name, tables, samples, notes, regions, **learnt)
    groups = {group: (rows[group], samples[group]) for group in rows}
    if model:
        return keeping.with_given_model(run, protocol, model, groups)
    steps = [(link.name, link.step) for link in (*comparer.chain.links, comparer.matcher)]
    trained = _training_group(protocol, pipeline, comparer.chain, engine, label)
    fields = {"fusion": fusion, "seed": comparer.chain.seed, "unfitted": pipeline}
    return keeping.with_new_model(run, protocol, steps, groups, trained, **fields)


def _training_group(
    protocol: VerificationProtocol, pipeline: Pipeline, chain: Chain, engine: Engine, label: str
) -> Group | None:
    """The rows and samples on which steps were fitted, if any were."""
    first = next((place for place, (_, step) in enumerate(pipeline.steps) if learns(step)), None)
    if first is None:
        return None
    rows, cached = without_attacks(protocol.train), replace(chain, links=chain.links[:first])
    return rows, extraction.extract(engine, cached, extraction.samples_of(rows), f"{label}: train")


def fused_hands(
    scores: Mapping[str, NDArray[np.floating]],
    whole: Mapping[str, ScoreTable],
    in_sample: bool,
    label: str = "",
) -> tuple[Fusion, dict[str, ScoreTable], list[str]]:
    """A fusion fitted on dev's (trials, parts) scores, `whole` with the fused scores, and notes."""
    if in_sample:
        fusion = fitted_fusion(scores["dev"], whole["dev"], "svm")
        dev = fusion(scores["dev"])
    else:
        fusion, dev = fused_out_of_fold(scores["dev"], whole["dev"], "svm")
    hands = {
        group: with_scores(table, dev if group == "dev" else fusion(scores[group]), f"{label} ({group})")
        for group, table in whole.items()
    }
    note = FUSION_NOTES.get("in-sample" if in_sample else fusion.method)
    return fusion, hands, [note] if note else []


def fusion_record(
    fusion: Fusion, scores: NDArray[np.floating], dev: ScoreTable, in_sample: bool
) -> dict[str, Any]:
    """What a run's provenance says of its fusion. The paper's way knows only dev's own hands."""
    return {"fusion": fusion.method, "stranger_tail": {} if in_sample else stranger_tail(fusion, scores, dev)}


def _extracted(
    protocol: VerificationProtocol, chain: Chain, engine: Engine, label: str
) -> tuple[dict[str, list[Sample]], list[tuple[str, Sample]]]:
    """Each group's references and then its probes, and all the bona fide ones with their subjects."""
    samples, bona_fide = {}, []
    for group, trials in protocol.groups.items():
        rows = pd.concat([trials.references, trials.probes], ignore_index=True)
        samples[group] = extraction.extract(
            engine, chain, extraction.samples_of(rows), f"{label}: {group} templates"
        )
        if is_condition(group):
            continue
        # That an attack cannot be acquired is a result, and no sign of a wrong folder.
        bona_fide += [
            (subject, samples[group][row]) for row, subject in without_attacks(rows)["subject_id"].items()
        ]
    extraction.refuse_mass_failure([sample for _, sample in bona_fide], protocol.name)
    return without_copies(samples), bona_fide


def blank_tables(protocol: VerificationProtocol, pipeline: Pipeline) -> list[ScoreTable]:
    """Tables with the columns that a run's will have, and no trials."""
    none, tables = np.empty(0, np.intp), []
    for trials in protocol.groups.values():
        references, probes = (
            Side.of(s, extraction.samples_of(s)) for s in (trials.references, trials.probes)
        )
        pairs, flags = Pairs.of_spans(trials.plan.shape, [(none, none, none)]), {"simulated": False}
        tables.append(
            trial_table((references, probes), pairs, np.empty(0), none, flags, "", parts_of(pipeline))
        )
    return tables


def for_tuning(protocol: VerificationProtocol, pipeline: Pipeline) -> VerificationProtocol:
    """The protocol without eval."""
    protocol, _ = with_training_group(protocol, pipeline)
    return replace(protocol, groups={"dev": protocol.groups["dev"]})
