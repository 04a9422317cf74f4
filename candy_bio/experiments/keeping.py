"""Giving a run that has just been scored its model.

A model records who trained it and who set its threshold, so that a later run cannot evaluate it on them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from candy_bio.experiments.scoring import Setup
from candy_bio.models.folder import no_model_note
from candy_bio.models.inputs import InputForm
from candy_bio.models.model import Model
from candy_bio.models.people import Group, Seen, refuse_leaks
from candy_bio.models.storage.definitions import Definitions
from candy_bio.models.storage.states import Writer
from candy_bio.models.storage.steps import UnstorableError, written_steps
from candy_bio.pipelines.fitting import learns
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import KEPT
from candy_bio.runtime.chain import Chain
from candy_bio.runtime.digest import is_built_in


def with_new_model(
    run: Run,
    setup: Setup,
    steps: Sequence[tuple[str, Any]],
    groups: Mapping[str, Group],
    trained: Group | None,
    **fields: Any,
) -> Run:
    """The run with a model of its fitted `steps`.

    `trained` has the samples that they were fitted on, if any learns. `fields` are the model's other fields.
    """
    protocol = setup.protocol
    tuning = "dev" if "dev" in groups else "train"
    example = next(
        sample.source for _, samples in groups.values() for sample in samples if not sample.failure
    )
    trained_on = (Seen.of(protocol, trained),) if trained else ()
    tuned = Seen.of(protocol, groups[tuning])
    if trained_on and tuning == "dev":  # people who were taken from dev for training are still in its lists
        tuned = tuned.only(set(tuned.people) - set(trained_on[0].people))
    model = Model(
        task=run.task,
        name=run.pipeline,
        anatomy=protocol.anatomy,
        steps=list(steps),
        trained_on=trained_on,
        tuned_on=(tuned,),
        form=InputForm.of(protocol.catalogues, example, pad=run.task == "pad"),
        scale=_gap_between_classes(run.score_tables[run.main_unit][tuning]),
        seed=setup.start.seed,
        unfitted=setup.pipeline,
        **fields,
    )
    return replace(run, kept=model, notes=(*run.notes, *_notes_on_storing(model)))


def _notes_on_storing(model: Model) -> list[str]:
    """A note if one of the user's own steps cannot be stored, which is found out by trying."""
    if all(is_built_in(step) for _, step in model.steps):
        return []
    try:
        written_steps(model.steps, Writer(Definitions(model.unfitted)))
    except UnstorableError as error:
        return [no_model_note(str(error))]
    return []


def with_given_model(run: Run, protocol: Any, model: Model, groups: Mapping[str, Group]) -> Run:
    """The run with the model that it was given, whose own threshold becomes its first criterion."""
    notes = checked_for_leaks(model, protocol, groups)
    criterion, _ = model.threshold_at()
    kept = {unit: float(known[criterion]) for unit, known in model.thresholds.items()}
    history = model.history
    notes.append(f'"{KEPT}" is the threshold that the model came with.')
    if model.simulated and not run.simulated:
        notes.append("The model was made on SIMULATED data.")
    tuning = next((groups[name] for name in ("dev", "train") if name in groups), None)
    if tuning:
        model = replace(model, tuned_on=(*model.tuned_on, Seen.of(protocol, tuning)))
    return replace(
        run,
        kept=model,
        criteria=(KEPT, *(run.criteria if tuning else ())),
        thresholds=replace(run.thresholds, kept=kept),
        model_history=history,
        notes=(*run.notes, *notes),
    )


def with_fitted_steps(chain: Chain, steps: Sequence[tuple[str, Any]]) -> Chain:
    """The chain, followed by steps of a model."""
    for name, step in steps:
        chain = chain.then(name, step, learnt=learns(step))
    return chain


def checked_for_leaks(model: Model, protocol: Any, groups: Mapping[str, Group]) -> list[str]:
    """Refuse groups that hold the model's training people or pictures. Return notes on lesser overlaps."""
    notes = refuse_leaks(model.trained_on, model.tuned_on, protocol, groups)
    if model.fusion is not None and "eval" in groups:  # the first people who tuned it trained its fusion
        refuse_leaks(model.tuned_on[:1], (), protocol, {"eval": groups["eval"]})
    return notes


def _gap_between_classes(table: Any) -> float:
    """The distance between the median scores of the class that should be accepted and of the others."""
    if table.missing_class():
        return 0.0
    medians = []
    for scores in (table.classes.mated, table.classes.non_mated):  # they are sorted, and may be on disk
        finite = scores[np.searchsorted(scores, -np.inf, "right") : np.searchsorted(scores, np.inf)]
        medians.append(finite[finite.size // 2] if finite.size else np.nan)
    return float(np.nan_to_num(abs(medians[0] - medians[1])))
