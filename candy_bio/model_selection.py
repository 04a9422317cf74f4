"""Verification pipelines in scikit-learn's `cross_val_score` and `GridSearchCV`.

Those tools take an estimator, a scorer and a splitter, which are `as_estimator`, `verification_scorer` and
`PersonKFold`. Their `X` is a dataset's catalogue, which has a row for each picture and names its person.

A user's own steps run in the calling process. Give scikit-learn `n_jobs` to work on several folds at once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import is_sampleset, parts_of
from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.database.dataset import as_dataset
from candy_bio.experiments.copies import copied_trials
from candy_bio.experiments.score_tables import Side, trial_table
from candy_bio.metrics.judging.chosen_figures import ChosenFigure
from candy_bio.metrics.judging.figures import Decisions
from candy_bio.metrics.table import ScoreTable
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.loading import seeded_pipeline
from candy_bio.pipelines.matching import Comparer, score_trials
from candy_bio.pipelines.preparation import fixed_start, prepare
from candy_bio.protocols import make_verification_protocol
from candy_bio.protocols.model import Trials, VerificationProtocol
from candy_bio.runs.job import PipelineLike
from candy_bio.runtime import extraction
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.failures import refuse_mass_failure

__all__ = ["PersonKFold", "VerificationEstimator", "as_estimator", "verification_scorer"]

_ANY_ANATOMY: Anatomy = "crop"
"""The anatomy only chooses a region step, and an estimator has its own."""


class VerificationEstimator(Pipeline):
    """A pipeline that is fitted as in a run: with the cache, and without failed samples.

    Make one with `as_estimator`.

    Parameters
    ----------
    steps, transform_input, memory, verbose
        As for `Pipeline`. Only `steps` has any effect on `fit`.

    Attributes
    ----------
    people_ : set of str
        The people who trained it. The set is empty if no step learns.
    """

    steps: list[tuple[str, Any]]

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Fit the steps that learn on a catalogue. If `y` is given, it tells a person's subjects apart."""
        pipeline = seeded_pipeline(Pipeline(self.steps), _ANY_ANATOMY, "verification", seed=0)
        protocol = _protocol_of(X, y, {})
        rows = protocol.groups["dev"].references
        no_trials = Trials(rows[:0], rows[:0])
        training = replace(protocol, train=rows, groups={"dev": no_trials})
        with _engine() as engine:
            start = fixed_start(pipeline, "verification", engine.empty_chain)
            comparer = prepare(training, pipeline, start, engine)

        has_learnt = any(learns(step) for _, step in pipeline.steps)
        self.people_ = set(rows["person"]) if has_learnt else set()
        self.steps = [(link.name, link.step) for link in (*comparer.chain.links, comparer.matcher)]
        return self


def as_estimator(pipeline: PipelineLike, anatomy: Anatomy, *, seed: int = 0) -> VerificationEstimator:
    """Return a verification pipeline as an estimator for scikit-learn's model selection.

    Parameters
    ----------
    pipeline : str, path, Pipeline, list of steps or function
        As for `candy_bio.verify`.
    anatomy : str
        What the pictures show. The pipeline gets this anatomy's region step unless it has its own.
    seed : int
        It is given to each built-in step that has a seed and leaves it unset.

    Returns
    -------
    VerificationEstimator
        Its parameters have the names that `--set` takes. `candy_bio.verify` takes it as a pipeline.

    Examples
    --------
    >>> "veins__sigma" in as_estimator("mc", "finger").get_params()
    True
    """
    loaded = seeded_pipeline(pipeline, checked_anatomy(anatomy, "anatomy"), "verification", seed)
    return VerificationEstimator(loaded.steps)


class PersonKFold(GroupKFold):
    """Folds that keep all of a person's samples together. It is `GroupKFold`, grouped by `X["person"]`.

    Parameters
    ----------
    n_splits, shuffle, random_state
        As for `GroupKFold`.
    """

    def split(
        self, X: Any, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield the training rows and the test rows of each fold. Give `groups` if `X` names no people."""
        if is_sampleset(X) and hasattr(X, "data_vars"):
            raise InputError("scikit-learn cannot split a sampleset; give a catalogue, or samples.image")
        if groups is None and not _names_people(X):
            raise InputError("X names no people; give a dataset's catalogue, or each row's person as groups")
        return super().split(X, y, np.asarray(X["person"], str) if groups is None else groups)


def verification_scorer(figure: str = "eer", **trials: object) -> "_Scorer":
    """Return a scorer that compares the test samples with each other. A failed sample counts as rejected.

    Parameters
    ----------
    figure : str
        A figure that needs no threshold, such as "eer", "fnmr@fmr=1%", "auc" or "rank-1".
    **trials
        Options of `make_verification_protocol`, such as ``enrol_where={"visit": 1}``. Without any, every
        pair of test samples is a trial.

    Returns
    -------
    callable
        For scikit-learn's `scoring`. Higher is better, so an error rate is negated. It also takes a plain
        `Pipeline` that ends in a matcher, with arrays as `X` and their subjects as `y`.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from candy_bio.baselines import CosineMatcher
    >>> vectors = np.array([[1, 0], [9, 1], [0, 1], [1, 9]])
    >>> verification_scorer("auc")(make_pipeline(CosineMatcher()), vectors, ["a", "a", "b", "b"])
    1.0
    """
    chosen = ChosenFigure.parse(figure, "verification")
    if chosen.at_threshold:
        raise InputError(f"{figure} depends on a threshold; score by eer, or by a point such as fnmr@fmr=1%")
    return _Scorer(chosen, trials)


@dataclass(frozen=True)
class _Scorer:
    """The scorer of `verification_scorer`. It is a class so that `n_jobs` can send it to other processes."""

    figure: ChosenFigure
    trials: Mapping[str, object]

    def __call__(self, estimator: Pipeline, X: Any, y: ArrayLike | None = None) -> float:
        """Return the figure on the test samples, negated if lower is better."""
        pipeline = getattr(estimator, "best_estimator_", estimator)  # a search within a cross-validation
        if _names_people(X):
            table = _protocol_scores(pipeline, _protocol_of(X, y, self.trials))
        elif y is None or self.trials:
            raise InputError("plain arrays need their subjects as y, and take no options for the trials")
        else:
            table = _array_scores(pipeline, X, np.asarray(y))
        if missing := table.missing_class():
            raise InputError(f"{missing}; give fewer folds")

        table = table.overwritten(~table.scored, -np.inf)  # so that no search wins by rejecting hard samples
        value = self.figure.value(Decisions(table, threshold=0.0))
        if value is None:
            raise InputError(f"the test samples do not give {self.figure.title}")
        return value if self.figure.figure.higher_is_better else -value


def _engine() -> Engine:
    """Return an engine that starts no worker processes.

    scikit-learn calls `fit` and the scorer once for each fold and candidate. Starting processes for each call
    would take longer than most of the calls do.
    """
    return Engine(scheduler="threads")


def _names_people(X: Any) -> bool:
    """Return whether `X` is a catalogue or a sampleset, and not a plain array."""
    return is_sampleset(X) or (isinstance(X, pd.DataFrame) and "source" in X)


def _protocol_of(X: Any, y: ArrayLike | None, trials: Mapping[str, Any]) -> VerificationProtocol:
    """Return a protocol with all the samples in its development group."""
    if not _names_people(X):
        raise InputError("X must be a dataset's catalogue; for plain arrays, use a plain Pipeline")
    catalogue = as_dataset(X).catalogue
    options = dict(trials)
    if y is not None:
        catalogue = catalogue.assign(subject=np.asarray(y, str))
        options["subject"] = ["subject"]
    chooses_the_trials = bool(options.keys() - {"subject", "where"})
    if not chooses_the_trials:
        options["all_pairs"] = True
    return make_verification_protocol(
        catalogue, anatomy=_ANY_ANATOMY, name="a fold", split=(0, 1, 0), **options
    )


def _protocol_scores(pipeline: Pipeline, protocol: VerificationProtocol) -> ScoreTable:
    """Return the scores that a run would give with these fitted steps. Each finger of a hand is a subject."""
    trials = protocol.groups["dev"]
    people = {*trials.references["person"], *trials.probes["person"]}
    if seen := people & getattr(pipeline, "people_", set()):
        raise InputError(f"{len(seen)} of the test people also trained the pipeline; split with PersonKFold")

    fingers = parts_of(step for _, step in pipeline.steps)
    with _engine() as engine:
        chain = engine.empty_chain
        for name, step in pipeline.steps:
            chain = chain.then(name, step, learnt=learns(step))
        comparer = Comparer.of(chain)

        def templates_of(rows: pd.DataFrame) -> Side:
            samples = extraction.extract(engine, comparer.chain, extraction.samples_of(rows), "templates")
            refuse_mass_failure(samples, protocol.name, comparer.chain.cache)
            return Side.of(rows, samples, len(fingers))

        references, probes = templates_of(trials.references), templates_of(trials.probes)
        scores = score_trials(engine, comparer, references.templates, probes.templates, trials.plan, "trials")
    copies = copied_trials(references.templates, probes.templates, trials.plan)
    scores[copies] = np.nan
    flags = {"symmetric": trials.each_pair_once}
    return trial_table(
        (references, probes), trials.plan, scores, copies=copies, flags=flags, name="a fold", fingers=fingers
    )


def _array_scores(pipeline: Pipeline, X: Any, subjects: NDArray[Any]) -> ScoreTable:
    """Return the score of every pair of samples, from the pipeline as scikit-learn itself calls it."""
    templates = list(pipeline[:-1].transform(X) if len(pipeline) > 1 else X)
    if len(templates) != len(subjects):
        raise InputError(f"{len(subjects)} samples gave {len(templates)} templates; use as_estimator")
    scores = np.asarray(pipeline[-1].compare(templates, templates), float)
    references, probes = np.triu_indices(len(subjects), k=1)
    trials = {
        "bio_ref_template_id": references,
        "bio_ref_subject_id": subjects[references],
        "probe_template_id": probes,
        "probe_subject_id": subjects[probes],
        "symmetric": True,
        "score": scores[references, probes],
    }
    return ScoreTable.of(pd.DataFrame(trials), "a fold")
