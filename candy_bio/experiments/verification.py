"""A verification job, from a protocol and a pipeline to its score tables."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import parts_of
from candy_bio.experiments import keeping
from candy_bio.experiments.copies import copied_trials, without_copies
from candy_bio.experiments.region_checks import checked_regions
from candy_bio.experiments.score_tables import Side, trial_table, with_scores
from candy_bio.experiments.scoring import Scored, Setup, new_run
from candy_bio.metrics.fusion import Fusion
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.arrays import is_large
from candy_bio.metrics.table.pairs import Pairs
from candy_bio.models.people import Group, refuse_declared_leaks
from candy_bio.models.proof import Trial, matcher_trials
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.held_out import fitted_fusion, fused_out_of_fold, non_mated_tail
from candy_bio.pipelines.matching import Comparer, score_by_fold, score_trials
from candy_bio.pipelines.preparation import may_train, prepare
from candy_bio.protocols import verification_protocols
from candy_bio.protocols.model import Trials, VerificationProtocol, templates_of, without_attacks
from candy_bio.runs.job import ProtocolChoice
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import NonMatedTail, Thresholds
from candy_bio.runtime import extraction
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.failures import commonest_reason, refuse_mass_failure

_IN_SAMPLE = (
    "The fusion of fingers is fitted on the dev scores that set its threshold, so the dev figures for hands "
    "are optimistic."
)
_SUMMED = (
    "The development group has too few people to fit an SVM on some and test it on others, so the fingers' "
    "standardised scores are added."
)


class _Matched(NamedTuple):
    """One group's trials, once they are scored."""

    scores: NDArray[np.floating]
    """(trials, parts), where the parts are a hand's fingers. A picture of anything else has one part."""
    by_part: ScoreTable
    whole: ScoreTable | None
    """For hands, a row for each trial. Its scores are still to come from the fusion of the fingers."""
    proof: list[Trial]
    """A few of the trials, by which the model is proved when it is saved."""

    def with_fused(self, scores: NDArray[np.float64]) -> ScoreTable:
        """The table of whole hands, with these fused scores."""
        assert self.whole is not None
        return with_scores(self.whole, scores, self.whole.name)


def open_protocols(choice: ProtocolChoice, seed: int) -> list[VerificationProtocol]:
    """Every protocol that the choice's source stands for."""
    return verification_protocols(
        [choice.source],
        data=choice.data,
        anatomy=choice.anatomy,
        subjects=choice.subjects,
        seed=seed,
        impostors=choice.impostors,
    )


def score(setup: Setup, engine: Engine) -> Scored:
    """Fit the steps that learn, unless a model is given, and score every trial of the protocol.

    The stages are: fit, take every sample to its template, compare the templates, fuse the fingers of a hand,
    and keep the model.
    """
    protocol: VerificationProtocol = setup.protocol
    rows = {group: _rows_of(trials) for group, trials in protocol.groups.items()}
    refuse_declared_leaks(setup.pipeline.steps, protocol.name, rows)
    if setup.model:
        keeping.checked_for_leaks(setup.model, protocol, {group: (own, ()) for group, own in rows.items()})
        comparer = Comparer.of(keeping.with_fitted_steps(setup.start, setup.pipeline.steps))
    else:
        comparer = prepare(protocol, setup.pipeline, setup.start, engine)

    samples = {group: _extract(own, comparer.chain, engine, setup, group) for group, own in rows.items()}
    bona_fide = _bona_fide(rows, samples)
    # That an attack cannot be acquired is a result, and no sign of a wrong folder.
    refuse_mass_failure([sample for _, sample in bona_fide], protocol.name, comparer.chain.cache)
    samples = without_copies(samples)

    matched = {
        group: _match(trials, samples[group], comparer, engine, setup, group)
        for group, trials in protocol.groups.items()
    }
    if any(is_large(group.scores.size) for group in matched.values()):
        engine.stop_processes()  # their memory is needed for sorting the scores

    by_part = {name: group.by_part for name, group in matched.items()}
    region_notes, regions = checked_regions(comparer.chain, bona_fide)
    run = new_run("verification", setup, {protocol.anatomy: by_part}, samples)
    notes = (*region_notes, *_failures_within_templates(protocol, samples))
    run = replace(run, notes=notes, regions=regions, proof=matched["dev"].proof)
    fusion = None
    if comparer.parts > 1:
        fusion, run = _with_hands(run, matched, setup)

    groups = {group: (rows[group], samples[group]) for group in rows}
    scored = [sample for own in samples.values() for sample in own]
    if setup.model:
        run = keeping.with_given_model(run, protocol, setup.model, groups)
    else:
        steps = [(link.name, link.step) for link in (*comparer.chain.links, comparer.matcher)]
        trained = _training_group(setup, engine)
        if trained:
            run = replace(run, notes=(*run.notes, *_unused_in_training(trained, scored)))
        run = keeping.with_new_model(run, setup, steps, groups, trained, fusion=fusion)
    return Scored(run, partial(_score_more, setup, comparer, fusion), scored)


def _score_more(
    setup: Setup, comparer: Comparer, fusion: Fusion | None, protocol: VerificationProtocol, engine: Engine
) -> dict[str, ScoreTable]:
    """Score another evaluation group with fitted steps. Any number of its probes may fail."""
    trials = protocol.groups["eval"]
    samples = _extract(_rows_of(trials), comparer.chain, engine, setup, "further")
    matched = _match(trials, samples, comparer, engine, setup, "further")
    if fusion is None:
        return {protocol.anatomy: matched.by_part}
    return {"finger": matched.by_part, "hand": matched.with_fused(fusion(matched.scores))}


def _rows_of(trials: Trials) -> pd.DataFrame:
    """The references, and then the probes."""
    return pd.concat([trials.references, trials.probes], ignore_index=True)


def _extract(rows: pd.DataFrame, chain: Chain, engine: Engine, setup: Setup, group: str) -> list[Sample]:
    """Take the rows' samples through the chain. Their templates go to the cache."""
    return extraction.extract(engine, chain, extraction.samples_of(rows), f"{setup.label}: {group} templates")


def _bona_fide(
    rows: Mapping[str, pd.DataFrame], samples: Mapping[str, Sequence[Sample]]
) -> list[tuple[str, Sample]]:
    """The samples of every group that are not attacks, each with its subject."""
    return [
        (subject, samples[group][row])
        for group, own in rows.items()
        for row, subject in without_attacks(own)["subject_id"].items()
    ]


def _failures_within_templates(
    protocol: VerificationProtocol, samples: Mapping[str, Sequence[Sample]]
) -> list[str]:
    """A note on the samples that failed although their template did not. No score table shows them."""
    failed = []
    for group, trials in protocol.groups.items():
        enrolled = len(trials.references)
        sides = (trials.references, samples[group][:enrolled]), (trials.probes, samples[group][enrolled:])
        for rows, own in sides:
            members = list(zip(rows["template_id"], own, strict=True))
            usable = {template for template, sample in members if not sample.failure}
            failed += [sample for template, sample in members if sample.failure and template in usable]
    if not failed:
        return []
    return [
        f"Images that failed and were left out of a template of several images: {len(failed)}; "
        f'{commonest_reason(failed)}. Those templates use their other images, and do not count as "failed".'
    ]


def _match(
    trials: Trials, samples: Sequence[Sample], comparer: Comparer, engine: Engine, setup: Setup, group: str
) -> _Matched:
    """Score one group's trials. `samples` has its references, and then its probes."""
    enrolled, fingers = len(trials.references), parts_of(setup.pipeline)
    references = Side.of(trials.references, samples[:enrolled], len(fingers))
    probes = Side.of(trials.probes, samples[enrolled:], len(fingers))

    planned = references.templates, probes.templates, trials.plan
    stage = f"{setup.label}: {group} trials"
    if trials.partition is not None and len(trials.partition) > 1:
        folds = _probe_folds(trials.probes, trials.partition)
        scores = score_by_fold(engine, comparer, *planned, stage, folds)
    else:
        scores = score_trials(engine, comparer, *planned, stage)
    copies = copied_trials(*planned)
    scores[copies] = np.nan

    flags = {"simulated": setup.protocol.origin.simulated}
    if trials.each_pair_once:
        flags["symmetric"] = True
    table_of = partial(
        trial_table,
        (references, probes),
        trials.plan,
        copies=copies,
        flags=flags,
        name=f"{setup.label} ({group})",
    )
    whole = table_of(np.broadcast_to(np.nan, len(trials.plan))) if len(fingers) > 1 else None
    by_part = table_of(scores, fingers=fingers)
    proof = matcher_trials(by_part, trials.plan, references.templates, probes.templates)
    return _Matched(scores, by_part, whole, proof)


def _probe_folds(probes: pd.DataFrame, folds: Sequence[Collection[str]]) -> NDArray[np.intp]:
    """The number of each probe template's fold."""
    numbers = {person: number for number, people in enumerate(folds) for person in people}
    return np.array([numbers.get(person, -1) for person in templates_of(probes)["person"]], np.intp)


def _with_hands(run: Run, matched: Mapping[str, _Matched], setup: Setup) -> tuple[Fusion, Run]:
    """The fusion of a hand's fingers, and the run with the scores of whole hands as a second unit."""
    dev, notes = matched["dev"], []
    assert dev.whole is not None
    if setup.model and setup.model.fusion:
        fusion = setup.model.fusion
        dev_scores = fusion(dev.scores)
    elif setup.in_sample:
        fusion = fitted_fusion(dev.scores, dev.whole, "svm")
        dev_scores = fusion(dev.scores)
        notes.append(_IN_SAMPLE)
    else:
        fusion, dev_scores = fused_out_of_fold(dev.scores, dev.whole, "svm")
        if fusion.method == "sum":
            notes.append(_SUMMED)

    hands = {
        name: group.with_fused(dev_scores if name == "dev" else fusion(group.scores))
        for name, group in matched.items()
    }
    # The paper's way, in sample, knows only the development group's own hands.
    tail = None if setup.in_sample else non_mated_tail(fusion, dev.scores, hands["dev"])
    return fusion, replace(
        run,
        tables={"finger": run.tables[run.main_unit], "hand": hands},
        thresholds=Thresholds(hand_tail=NonMatedTail(*tail) if tail else None),
        provenance=run.provenance | {"fusion": fusion.method},
        notes=(*run.notes, *notes),
    )


def _training_group(setup: Setup, engine: Engine) -> Group | None:
    """The rows and samples on which steps were fitted, if any were."""
    if not any(learns(step) for _, step in setup.pipeline.steps):
        return None
    rows = without_attacks(setup.protocol.train)
    return rows, extraction.extract(engine, setup.start, extraction.samples_of(rows), f"{setup.label}: train")


def _unused_in_training(trained: Group, scored: Sequence[Sample]) -> list[str]:
    """A note on the training images that no step was given. The account counts them, and no table does."""
    rows, samples = trained
    is_used = may_train(samples, {sample.pixels for sample in scored})
    if all(is_used):
        return []
    failed = [sample for sample in samples if sample.failure]
    causes = [f"{len(failed):,} failed; {commonest_reason(failed)}"] if failed else []
    if copies := is_used.count(False) - len(failed):
        causes.append(f"Copies of images in dev or eval: {copies:,}")
    return [
        f"Training used only {sum(is_used):,} of its {len(samples):,} images, from "
        f"{rows['person'][is_used].nunique()} of {rows['person'].nunique()} people. {'. '.join(causes)}."
    ]


def blank_tables(protocol: VerificationProtocol, pipeline: Pipeline) -> list[ScoreTable]:
    """Tables with the columns that a run's will have, and no trials."""
    no_trials, fingers = np.empty(0, np.intp), parts_of(pipeline)
    flags = {"simulated": False}
    tables = []
    for trials in protocol.groups.values():
        references = Side.of(trials.references, extraction.samples_of(trials.references), len(fingers))
        probes = Side.of(trials.probes, extraction.samples_of(trials.probes), len(fingers))
        pairs = Pairs.of_spans(trials.plan.shape, [(no_trials, no_trials, no_trials)])
        sides = references, probes
        tables.append(trial_table(sides, pairs, np.empty(0), copies=no_trials, flags=flags, fingers=fingers))
    return tables


def for_tuning(protocol: VerificationProtocol) -> VerificationProtocol:
    """The protocol that a sweep runs on. It has no evaluation group."""
    return replace(protocol, groups={"dev": protocol.groups["dev"]})


def tuning_error(figures: Mapping[str, Any]) -> float:
    """Half the total error. Failed samples count, so that a sweep cannot win by rejecting hard ones."""
    return float(figures["far"].rate + figures["gfrr"].rate) / 2
