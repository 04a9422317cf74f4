"""A fitted pipeline with its thresholds, which decides on samples by itself."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.plain import as_estimator
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.tasks import TASKS, Task
from candy_bio.experiments.models.inputs import InputForm, listed
from candy_bio.experiments.models.people import Seen
from candy_bio.experiments.runtime.chain import Link, through_links
from candy_bio.experiments.runtime.digest import is_ours
from candy_bio.experiments.runtime.scoring import compare, verdicts_of

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from candy_bio.metrics.fusion import Fusion


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """A run's fitted pipeline and thresholds. `run.model` and `load_model` give it.

    Attributes
    ----------
    task : {"verification", "pad"}
        A verification model can `compare`, and an attack detector can `detect`.
    name, anatomy : str
        The pipeline's name, and what its pictures show.
    steps : list of (str, step)
        Every step as the run used it, the region step included. `pipeline` gives them to scikit-learn.
    fusion : Fusion or None
        From the scores of a hand's fingers to the hand's.
    thresholds : dict
        By unit, such as "finger" and then "hand", and by criterion.
    trained_on, tuned_on : tuple of Seen
        Who fitted its steps, and who set its thresholds and its fusion.
    form : InputForm
        What the run's samples were like, by which frames are picked from a capture.
    seed : int
        The run's.
    cached_steps : int
        How many of a detector's steps come before the first that learns.
    scale : float
        How far apart the run's classes score, against which a change in its scores is measured.
    unfitted : Pipeline or None
        The pipeline as it was given. It has the user's classes and functions.

    Examples
    --------
    >>> import candy_bio
    >>> from candy_bio.database import Candy
    >>> model = candy_bio.verify("P5", "ridge", subjects=4).model
    >>> frames = Candy(subjects=4).samples().sel(person="004", hand="right", camera="left", role="vein")
    >>> model.compare(frames.isel(sample=0), frames.isel(sample=-1)) >= model.threshold
    True
    """

    task: Task
    name: str
    anatomy: str
    steps: Sequence[tuple[str, Any]]
    fusion: "Fusion | None" = None
    thresholds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    trained_on: tuple[Seen, ...] = ()
    tuned_on: tuple[Seen, ...] = ()
    form: InputForm
    seed: int
    cached_steps: int = 0
    scale: float
    unfitted: "Pipeline | None"

    @cached_property
    def pipeline(self) -> "Pipeline":
        """The fitted steps as a scikit-learn pipeline."""
        from sklearn.pipeline import Pipeline

        return Pipeline([(name, as_estimator(step)) for name, step in self.steps])

    @property
    def threshold(self) -> float:
        """A score at or above it is accepted. It is the run's first criterion's, for whole hands if fused."""
        return self.threshold_at()[1]

    def threshold_at(self, criterion: str | None = None) -> tuple[str, float]:
        """The name and the threshold of one of the run's criteria, or of "threshold=X"."""
        *_, known = self.thresholds.values()
        if criterion is None or criterion in known:
            return (name := criterion or next(iter(known))), known[name]
        from candy_bio.metrics.thresholds import Criterion

        rule = Criterion.parse(criterion, self.task)
        if (threshold := known.get(rule.text, rule.threshold)) is None:
            raise InputError(
                f"the model has no threshold at {rule.text}; use {', '.join(known)} or threshold=X"
            )
        return rule.text, threshold

    @property
    def simulated(self) -> bool:
        """Whether it was trained or tuned on simulated data."""
        return any(seen.simulated for seen in (*self.trained_on, *self.tuned_on))

    def compare(self, references: Any, probes: Any) -> Any:
        """Score references against probes. Higher means mated.

        Parameters
        ----------
        references, probes : sample, or list or sampleset of samples
            A sample is the path of an image or a capture, an (H, W) array, or a `Capture`.

        Returns
        -------
        float or array of float
            With an axis for each side that is a list or a sampleset, and NaN for its unusable samples.

        Raises
        ------
        AcquisitionError
            If a sample that is given alone cannot be used, as when it shows no hand.
        """
        self.require_task("verification")
        (left, rows), (right, columns) = (_each(self.features, side) for side in (references, probes))
        scores = np.full((*(rows or [1]), *(columns or [1])), np.nan)
        if left and right:
            fused = self.fused(self.part_scores(list(left.values()), list(right.values())))
            scores[np.ix_(list(left), list(right))] = fused
        return scores.reshape(rows + columns) if rows or columns else scores.item()

    def detect(self, samples: Any) -> Any:
        """Score presentations. Higher means bona fide.

        Parameters
        ----------
        samples : sample, or list or sampleset of samples
            As for `compare`. A photometric detector takes captures or `LitFrames`.

        Returns
        -------
        float or (N,) array of float
            Unusable samples are treated as by `compare`.
        """
        self.require_task("pad")
        found, shape = _each(lambda sample: self.verdict(self.features(sample)), samples)
        return np.array([found.get(row, np.nan) for row in range(*shape)]) if shape else found[0]

    def features(self, sample: Any) -> list[Any]:
        """What the matcher takes for each part of one sample. May raise `AcquisitionError`."""
        value = self.form.normalised(sample)
        links = self._links[: self.cached_steps if self.task == "pad" else -1]
        return through_links(links, value, "the sample")

    def part_scores(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        """Scores (references, probes, parts) of what `features` gave."""
        matcher = self._links[-1]
        with matcher.calling():
            sides = [("the reference", one) for one in references], [("the probe", one) for one in probes]
            return compare(matcher.name, matcher.step, *sides)

    def fused(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """From scores (..., parts) to (...)."""
        if self.fusion is None:
            return scores[..., 0]
        return self.fusion(scores.reshape(-1, scores.shape[-1])).reshape(scores.shape[:-1])

    def verdict(self, features: list[Any]) -> float:
        """A detector's score of what `features` gave. May raise `AcquisitionError`."""
        [score] = verdicts_of(self.steps[self.cached_steps :], [("the sample", features)], self.seed)
        if isinstance(score, str):
            raise AcquisitionError(score)
        return score

    def retuned(self, fusion: "Fusion | None", people: Sequence[str]) -> "Model":
        """The same steps, with a fusion and thresholds that are set on only some of dev's people."""
        return replace(self, fusion=fusion, tuned_on=(self.tuned_on[0].only(people),))

    def require_task(self, task: Task) -> None:
        if task != self.task:
            raise InputError(
                f"the model {self.name} is from a `{TASKS[self.task].command}` run; "
                f"this needs one from a `{TASKS[task].command}` run"
            )

    @property
    def history(self) -> str:
        """In words, what it was trained and tuned on."""
        return "; ".join(
            f"{verb} on {len(seen.people)} people of {seen.protocol} ({seen.data})"
            for verb, records in (("trained", self.trained_on), ("tuned", self.tuned_on))
            for seen in records
        )

    @cached_property
    def _links(self) -> list[Link]:
        return [Link(name, step, is_ours(step), "", "", self.seed) for name, step in self.steps]

    def __repr__(self) -> str:
        return f"<Model {self.name} for {self.anatomy}, {self.history}>"


def _each(function: Any, samples: Any) -> tuple[dict[int, Any], tuple[int, ...]]:
    """The function of each usable sample, by its place, and the shape of the samples."""
    if (many := listed(samples)) is None:
        return {0: function(samples)}, ()
    results = {}
    for place, sample in enumerate(many):
        with suppress(AcquisitionError):
            results[place] = function(sample)
    return results, (len(many),)
