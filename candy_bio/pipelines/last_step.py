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
    """A matcher's attribute, or None if it is inherited by a class that has since rewritten `compare`."""
    owners = (getattr(owner, "__dict__", {}) for owner in (matcher, *type(matcher).__mro__))
    nearest = next((own for own in owners if {name, "compare"} & own.keys()), ())
    return getattr(matcher, name) if name in nearest else None


def compare(name: str, matcher: Any, references: Batch, probes: Batch) -> NDArray[np.float64]:
    """Scores (references, probes, parts)."""
    subject = f"{len(references)} x {len(probes)} samples, from {references[0][0]} and {probes[0][0]}"
    parts = [[values[part] for _, values in references] for part in range(len(references[0][1]))]
    return compare_by_part(name, matcher, parts, [values for _, values in probes], subject)


def compare_by_part(
    name: str, matcher: Any, parts: Sequence[Any], probes: Sequence[Sequence[Any]], subject: str
) -> NDArray[np.float64]:
    """The same, given the references' templates for each part, and each probe's values."""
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
    if not matcher.needs_checking or cache.read(passed := matcher.entry("is fixed")) is not None:
        return

    def pair_scores(pairs: list[Any]) -> list[NDArray[np.float64]]:
        references, probes = zip(*read_only(pairs), strict=True)
        scores = compare(matcher.name, matcher.step, references, probes)
        return [scores[place, place] for place in range(len(pairs))]

    pairs = list(islice(pairwise(templates), SAMPLES_TRIED))
    if pairs:
        require_fixed(matcher.name, matcher.step, pair_scores, pairs)
    if len(pairs) > 1:
        cache.write(passed, b"")


def verdicts_of(fitted: Sequence[tuple[str, Any]], batch: Batch, seed: int) -> list[float | str]:
    """From the features that the first of these steps takes, to scores or reasons for rejection."""
    *transformers, (name, classifier) = fitted
    verdicts: dict[int, float | str] = {}
    left = dict(enumerate(batch))
    for step in transformers:
        for index, outcome in zip(list(left), seeded_apply(*step, list(left.values()), seed), strict=True):
            key, _ = left.pop(index)
            if isinstance(outcome, str):
                verdicts[index] = outcome
            else:
                left[index] = key, outcome
    if left:
        verdicts.update(zip(left, _classify(name, classifier, list(left.values()), seed), strict=True))
    return [verdicts[index] for index in range(len(batch))]


def seeded_apply(name: str, step: Any, batch: Batch, seed: int) -> list[Outcome]:
    with seeded(seed_for(seed, name, *(key for key, _ in batch)), step):
        return apply(name, step, batch)


def score_method(classifier: Any) -> tuple[str, float | None]:
    """The method that gives the classifier's scores, and its decision point on them."""
    methods: Sequence[str] = SCORE_METHODS
    cut = "auto"
    tuned = sys.modules.get("sklearn.model_selection")  # it is slow to import, and seldom in use
    if tuned and isinstance(classifier, tuned.TunedThresholdClassifierCV | tuned.FixedThresholdClassifier):
        cut = classifier.threshold if hasattr(classifier, "threshold") else classifier.best_threshold_
        methods = (classifier.response_method, "predict_proba", *SCORE_METHODS)
    method = next(method for method in methods if hasattr(classifier, method))
    return method, _DECISION_POINTS.get(method) if cut == "auto" else float(cut)


def _classify(name: str, classifier: Any, batch: Batch, seed: int) -> list[float]:
    with seeded(seed_for(seed, name, *(key for key, _ in batch)), classifier):
        return classify(name, classifier, batch)


def classify(name: str, classifier: Any, batch: Batch) -> list[float]:
    """A classifier's score for each sample's features."""
    method, _ = score_method(classifier)
    subject = described(batch)
    with naming_faults(name, subject):
        result = getattr(classifier, method)(as_input(classifier, [value for _, (value,) in batch]))
        result = np.asarray(result)[:, 1] if method == "predict_proba" else result
    return checked_scores(name, result, (len(batch),), subject).tolist()
