"""A verification experiment, from a protocol and a pipeline to its score tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import parts_of
from candy_bio.experiments.copies import self_comparisons, without_copies
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runs.provenance import recorded_run
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runs.score_tables import ScoredTrials, Side, planned_trials
from candy_bio.experiments.runtime import extraction
from candy_bio.experiments.runtime.chain import Chain, Sample
from candy_bio.experiments.runtime.matching import Comparer, score_trials
from candy_bio.experiments.runtime.preparation import prepare, with_training_group, without_attacks
from candy_bio.metrics import fit_fusion
from candy_bio.protocols.model import Trials, VerificationProtocol


def run_verification(protocol: VerificationProtocol, pipeline: Pipeline, name: str, engine: Engine) -> Run:
    """Score every trial of the protocol. `pipeline` is complete, as `load_pipeline` gives it."""
    protocol, notes = with_training_group(protocol, pipeline)
    comparer = prepare(protocol, pipeline, engine)
    samples = _surveyed(protocol, comparer.chain, engine, f"{protocol.name} {name}")
    scored = {
        group: _score(trials, samples[group], comparer, engine, f"{protocol.name} {name}: {group} trials")
        for group, trials in protocol.groups.items()
    }
    parts, simulated = parts_of(pipeline), protocol.origin.simulated
    tables: dict[str, dict[str, pd.DataFrame]]
    if len(parts) == 1:
        tables = {protocol.anatomy: {group: one.table(simulated) for group, one in scored.items()}}
    else:
        fusion = fit_fusion(*scored["dev"].bona_fide(), method="svm")
        tables = {
            "finger": {group: one.by_part(parts).table(simulated) for group, one in scored.items()},
            "hand": {
                group: replace(one, scores=fusion(one.scores)).table(simulated)
                for group, one in scored.items()
            },
        }
        notes.append("The fusion of fingers is fitted on dev, so the dev figures for hands are optimistic.")
    return recorded_run(protocol, pipeline, name, tables, samples, notes)


def _surveyed(
    protocol: VerificationProtocol, chain: Chain, engine: Engine, label: str
) -> dict[str, list[Sample]]:
    """Each group's references and then its probes, with their templates in the cache."""
    samples, bona_fide = {}, []
    for group, trials in protocol.groups.items():
        rows = pd.concat([trials.references, trials.probes], ignore_index=True)
        samples[group] = extraction.survey(
            engine, chain, extraction.samples_of(rows), f"{label}: {group} templates"
        )
        # That an attack cannot be acquired is a result, and no sign of a wrong folder.
        bona_fide += [samples[group][row] for row in without_attacks(rows).index]
    extraction.refuse_mass_failure(bona_fide, protocol.name)
    return without_copies(samples)


def _score(
    trials: Trials, samples: list[Sample], comparer: Comparer, engine: Engine, label: str
) -> ScoredTrials:
    enrolled = len(trials.references)
    references, probes = (
        Side.of(trials.references, samples[:enrolled]),
        Side.of(trials.probes, samples[enrolled:]),
    )
    planned = planned_trials(trials, references, probes)
    scores = score_trials(engine, comparer, references.templates, probes.templates, planned, label)
    leaking = self_comparisons(references.templates, probes.templates, planned)
    scores[leaking] = np.nan
    return ScoredTrials(references.table, probes.table, *planned, scores, leaking)
