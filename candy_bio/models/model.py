"""A fitted pipeline with its thresholds, which decides on samples by itself."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from candy_bio.baselines.pad.cues import Cue, explain_cues
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.parallel import core_count, map_in_threads
from candy_bio.core.tasks import TASKS, Task
from candy_bio.models.gallery import Gallery, GalleryBlock, read_gallery, require_same_model
from candy_bio.models.inputs import InputForm, listed, names_of
from candy_bio.models.people import Seen
from candy_bio.pipelines.last_step import compare_by_part, declared, verdicts_of
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.calls import naming_faults, read_only
from candy_bio.runtime.chain import Link, through_links
from candy_bio.runtime.digest import is_built_in
from candy_bio.runtime.workers import one_thread_each

if TYPE_CHECKING:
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
        The seed of the run.
    cached_steps : int
        How many of a detector's steps come before the first that learns.
    scale : float
        The gap between the median scores of the run's two classes. It says how much rounding matters.
    unfitted : Pipeline or None
        The pipeline as it was given. It has the user's classes and functions.
    changed : tuple of str
        What has changed since the run, if it was loaded with `allow_changed_code`.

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
    unfitted: Pipeline | None
    changed: tuple[str, ...] = ()

    @cached_property
    def pipeline(self) -> Pipeline:
        """The fitted steps as a scikit-learn pipeline."""
        return Pipeline(list(self.steps))

    @property
    def threshold(self) -> float:
        """A score at or above it is accepted. It is the run's first criterion's, for whole hands if fused."""
        return self.threshold_at()[1]

    def threshold_at(self, criterion: str | None = None) -> tuple[str, float]:
        """The name and the threshold of one of the run's criteria, or of "threshold=X"."""
        *_, known = self.thresholds.values()  # the last unit is the one that decides, such as the whole hand
        if criterion is None or criterion in known:
            name = criterion or next(iter(known))
            return name, known[name]
        from candy_bio.metrics.thresholds import Criterion

        rule = Criterion.parse(criterion, self.task)
        threshold = known.get(rule.text, rule.threshold)
        if threshold is None:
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
        references : sample, list or sampleset of samples, or Gallery
            A sample is the path of an image or a capture, an (H, W) array, or a `Capture`.
        probes : sample, or list or sampleset of samples

        Returns
        -------
        float or array of float
            With an axis for each side that is not one sample, and NaN for its unusable samples.

        Raises
        ------
        AcquisitionError
            If a sample that is given alone cannot be used, as when it shows no hand.
        """
        self.require_task("verification")
        if isinstance(references, Gallery):
            require_same_model(references.made_by, self._identity, "the gallery")
            gallery, reference_shape = references, [len(references)]
        else:
            reference_features, reference_shape = self._each(self.features, references)
            gallery = self._gallery([""] * math.prod(reference_shape), reference_features)
        probe_features, probe_shape = self._each(self.features, probes)

        scores = np.full((len(gallery), math.prod(probe_shape)), np.nan)
        usable_probes = np.array(list(probe_features), int)

        def search(block: GalleryBlock) -> None:
            by_part = self._scores(block.stacks, list(probe_features.values()))
            scores[np.ix_(block.rows, usable_probes)] = self.fused(by_part)

        self._map(search, gallery.blocks if probe_features else ())
        shape = reference_shape + probe_shape
        return scores.reshape(shape) if shape else scores.item()

    def enrol(self, samples: Any, names: Sequence[str] | None = None) -> Gallery:
        """Make templates once, on every core, so that `compare` can search them many times.

        Parameters
        ----------
        samples : sample, or list or sampleset of samples
            As for `compare`.
        names : sequence of str, optional
            One for each sample. By default its key or its path, or else its number.

        Returns
        -------
        Gallery

        Examples
        --------
        >>> import candy_bio
        >>> from candy_bio.database import Dorsal
        >>> model = candy_bio.verify("dorsal/vulnerability", "ridge", subjects=4).model
        >>> pictures = Dorsal(subjects=4).samples().sel(species="")
        >>> gallery = model.enrol(pictures)
        >>> int(model.compare(gallery, pictures.isel(sample=5)).argmax())
        5
        """
        self.require_task("verification")
        default_names = names_of(samples)
        if names is None:
            names = default_names
        if isinstance(names, str) or len(names) != len(default_names):
            raise InputError(f"names must be a list with one for each of the {len(default_names)} samples")
        features, _ = self._each(self.features, samples)
        return self._gallery(list(map(str, names)), features)

    def load_gallery(self, path: str | PathLike[str]) -> Gallery:
        """Read a gallery that this model enrolled, and that `Gallery.save` wrote.

        Parameters
        ----------
        path : path

        Returns
        -------
        Gallery
        """
        names, features = read_gallery(Path(path).expanduser(), self._identity)
        return self._gallery(names, {place: read_only(one) for place, one in features.items()})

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
        found, shape = self._each(lambda sample: self.verdict(self.features(sample)), samples)
        return np.array([found.get(row, np.nan) for row in range(*shape)]) if shape else found[0]

    def cues(self, sample: Any) -> list[Cue]:
        """What a detector measured of one presentation, with the cue that is furthest out first.

        Parameters
        ----------
        sample : sample
            As for `detect`.

        Returns
        -------
        list of Cue
            Each has a `name`, a `value`, the bona fide range from `low` to `high`, and its distance from the
            bona fide mean in standard `deviations`. Only `texture`, `multicue` and their one-class forms have
            named cues. For any other detector the list is empty.

        Raises
        ------
        AcquisitionError
            If the sample cannot be used.
        """
        self.require_task("pad")
        return self.cues_of(self.features(sample))

    def cues_of(self, features: list[Any]) -> list[Cue]:
        """A detector's named cues, from what `features` gave."""
        if self.cached_steps < len(self.steps) - 1:  # another step lies between these and the classifier
            return []
        return explain_cues([step for _, step in self.steps], features[0])

    def features(self, sample: Any) -> list[Any]:
        """What the matcher takes for each part of one sample. May raise `AcquisitionError`."""
        value = self.form.normalised(sample, self.steps[0][1])
        if self.task == "pad":
            return through_links(self._links[: self.cached_steps], value, "the sample")
        return read_only(through_links(self._links[:-1], value, "the sample"))

    def part_scores(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        """Scores (references, probes, parts) of what `features` gave."""
        return self._scores([list(part) for part in zip(*references, strict=True)], probes)

    def fused(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """One score for each trial, from scores whose last axis has the parts, such as a hand's fingers."""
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
        """Refuse to use a matcher as an attack detector, or the other way round."""
        if task != self.task:
            raise InputError(
                f"the model {self.name} is from a `{TASKS[self.task].command}` run; "
                f"this needs one from a `{TASKS[task].command}` run"
            )

    @property
    def history(self) -> str:
        """In words, who trained it, who set its threshold, and what has changed since."""
        events = [
            f"{verb} on {len(seen.people)} people of {seen.protocol} ({seen.data})"
            for verb, records in (("trained", self.trained_on), ("threshold set", self.tuned_on))
            for seen in records
        ]
        if self.changed:
            events.append(f"{', '.join(self.changed)} CHANGED since, so its threshold may not apply")
        return "; ".join(events)

    @cached_property
    def _links(self) -> list[Link]:
        """The steps as a run calls them. They have no cache keys, since a model uses no cache."""
        return [Link(name, step, is_built_in(step), "", "", self.seed) for name, step in self.steps]

    @cached_property
    def _identity(self) -> str:
        """A digest that tells this model from others. It stays the same in storage and in later releases."""
        return key_of(json.dumps([self.name, self.anatomy, self.seed, self.scale, self.thresholds]))

    def _gallery(self, names: Sequence[str], features: dict[int, Any]) -> Gallery:
        """A gallery of these names. `features` has the usable references, by their place in `names`."""
        name, matcher = self.steps[-1]
        with naming_faults(name, "the references"):
            empty = Gallery((), self._identity, (), stack=declared(matcher, "stack") or list)
            return empty.with_more(names, features)

    def _scores(self, parts: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        """Scores (references, probes, parts). `parts` has, for each part, the references' templates."""
        matcher = self._links[-1]
        with matcher.calling():
            return compare_by_part(matcher.name, matcher.step, parts, probes, "the references and the probes")

    def _each(self, function: Callable[[Any], Any], samples: Any) -> tuple[dict[int, Any], list[int]]:
        """The function's result for each usable sample, by its place, and the shape of the samples.

        The shape is [] for a single sample, whose `AcquisitionError` is raised, and else [their number].
        """
        many = listed(samples)
        if many is None:
            return {0: function(samples)}, []

        def unless_unusable(sample: Any) -> Any:
            with suppress(AcquisitionError):
                return function(sample)

        results = self._map(unless_unusable, many)
        return {place: one for place, one in enumerate(results) if one is not None}, [len(many)]

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Call a function on each item. Threads are used if the steps are built in and hold no network."""
        has_network = any(hasattr(step, "batch_size") for _, step in self.steps)
        if len(items) < 2 or has_network or not all(link.is_built_in for link in self._links):
            return list(map(function, items))
        with one_thread_each():
            return map_in_threads(function, items, threads=core_count())

    def __repr__(self) -> str:
        return f"<Model {self.name} for {self.anatomy}, {self.history}>"
