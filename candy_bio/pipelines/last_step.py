"""Calling a pipeline's last step, a matcher or a classifier, for its scores."""

import sys
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.tasks import SCORE_METHODS
from candy_bio.runtime.cache import Cache
from candy_bio.runtime.calls import (
    Batch,
    Outcome,
    apply,
    as_input,
    checked_scores,
    described,
    naming_faults,
    read_only,
)
from candy_bio.runtime.chain import Link
from candy_bio.runtime.repeatability import SAMPLES_TRIED, require_fixed
from candy_bio.runtime.seeding import seed_for, seeded

_DECISION_POINTS = {"decision_function": 0.0, "predict_proba": 0.5}


def declared(matcher: Any, name: str) -> Any:
    """What a matcher declares about its `compare`, such as `symmetric`, or None if it declares nothing.

    A subclass that rewrites `compare` does not inherit the declaration, which may no longer be true.
    """
    for owner in (matcher, *type(matcher).__mro__):
        attributes = getattr(owner, "__dict__", {})
        if name in attributes:
            return getattr(matcher, name)
        if "compare" in attributes:
            break
    return None


def compare(name: str, matcher: Any, references: Batch, probes: Batch) -> NDArray[np.float64]:
    """Compare each part of each reference with that of each probe. Returns (references, probes, parts)."""
    (reference_key, first_values), (probe_key, _) = references[0], probes[0]
    subject = f"{len(references)} x {len(probes)} samples, from {reference_key} and {probe_key}"
    parts = [[values[part] for _, values in references] for part in range(len(first_values))]
    return compare_by_part(name, matcher, parts, [values for _, values in probes], subject)


def compare_by_part(
    name: str, matcher: Any, parts: Sequence[Any], probes: Sequence[Sequence[Any]], subject: str
) -> NDArray[np.float64]:
    """As `compare`, given the references' templates for each part, and each probe's values.

    `subject` names the samples in the message if the matcher fails.
    """
    scores = []
    for part, references in enumerate(parts):
        with naming_faults(name, subject):
            result = matcher.compare(references, [values[part] for values in probes])
        scores.append(checked_scores(name, result, (len(references), len(probes)), subject))
    return np.stack(scores, axis=-1)


def require_fixed_matcher(matcher: Link, cache: Cache, templates: Iterable[tuple[str, Any]]) -> None:
    """Refuse a user's matcher whose score for a pair changes from call to call, or with the other templates.

    Each template is a sample's key and its values. The cache notes that a matcher has passed.
    """
    has_passed = matcher.entry("is fixed")
    if not matcher.needs_checking or cache.read(has_passed) is not None:
        return

    def pair_scores(pairs: list[Any]) -> list[NDArray[np.float64]]:
        references, probes = zip(*read_only(pairs), strict=True)
        scores = compare(matcher.name, matcher.step, references, probes)
        return [scores[place, place] for place in range(len(pairs))]

    pairs = list(islice(pairwise(templates), SAMPLES_TRIED))
    if pairs:
        require_fixed(matcher.name, matcher.step, pair_scores, pairs)
    if len(pairs) > 1:
        cache.write(has_passed, b"")


def verdicts_of(steps: Sequence[tuple[str, Any]], batch: Batch, seed: int) -> list[float | str]:
    """Take a batch through a detector's fitted steps. Returns each score, or the reason for a rejection."""
    *transformers, (last_name, classifier) = steps
    verdicts: dict[int, float | str] = {}
    remaining = dict(enumerate(batch))
    for name, step in transformers:
        outcomes = seeded_apply(name, step, list(remaining.values()), seed)
        for index, outcome in zip(list(remaining), outcomes, strict=True):
            key, _ = remaining.pop(index)
            if isinstance(outcome, str):
                verdicts[index] = outcome
            else:
                remaining[index] = key, outcome
    if remaining:
        scores = _seeded_classify(last_name, classifier, list(remaining.values()), seed)
        verdicts.update(zip(remaining, scores, strict=True))
    return [verdicts[index] for index in range(len(batch))]


def seeded_apply(name: str, step: Any, batch: Batch, seed: int) -> list[Outcome]:
    """Apply a transformer, with random numbers that follow from the seed and the samples' keys."""
    with seeded(seed_for(seed, name, *(key for key, _ in batch)), step):
        return apply(name, step, batch)


def score_method(classifier: Any) -> tuple[str, float | None]:
    """The name of the method that gives the classifier's scores, and its decision point on them, if any."""
    methods: Sequence[str] = SCORE_METHODS
    own_threshold = "auto"
    if _has_own_threshold(classifier):
        is_fixed = hasattr(classifier, "threshold")
        own_threshold = classifier.threshold if is_fixed else classifier.best_threshold_
        methods = (classifier.response_method, "predict_proba", *SCORE_METHODS)
    method = next(method for method in methods if hasattr(classifier, method))
    point = _DECISION_POINTS.get(method) if own_threshold == "auto" else float(own_threshold)
    return method, point


def _has_own_threshold(classifier: Any) -> bool:
    """Whether the classifier is one of scikit-learn's two wrappers that move the decision point."""
    module = sys.modules.get("sklearn.model_selection")  # it is slow to import, and seldom in use
    if module is None:
        return False
    return isinstance(classifier, module.TunedThresholdClassifierCV | module.FixedThresholdClassifier)


def _seeded_classify(name: str, classifier: Any, batch: Batch, seed: int) -> list[float]:
    """`classify`, with random numbers that follow from the seed and the samples' keys."""
    with seeded(seed_for(seed, name, *(key for key, _ in batch)), classifier):
        return classify(name, classifier, batch)


def classify(name: str, classifier: Any, batch: Batch) -> list[float]:
    """A classifier's score for each sample's features."""
    method, _ = score_method(classifier)
    subject = described(batch)
    with naming_faults(name, subject):
        features = as_input(classifier, [only_part for _, (only_part,) in batch])
        result = getattr(classifier, method)(features)
        if method == "predict_proba":
            result = np.asarray(result)[:, 1]  # the probability of bona fide
    return checked_scores(name, result, (len(batch),), subject).tolist()
