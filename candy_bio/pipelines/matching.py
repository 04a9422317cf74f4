"""Scoring a group's trials with a matcher, a tile at a time.

References and probes go by their numbers in the group. A picture has one part, or for a hand one for each
finger, and each part gets its own score. A trial with no usable sample on one side scores NaN.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import parts_of
from candy_bio.core.samples import Region
from candy_bio.metrics.table import arrays
from candy_bio.metrics.table.pairs import Pairs, Places, counted_from
from candy_bio.pipelines import tiles
from candy_bio.pipelines.last_step import compare, declared, require_fixed_matcher
from candy_bio.pipelines.mirror import Mirror
from candy_bio.pipelines.tiles import Tile
from candy_bio.runtime.chain import Chain, Link, Sample
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.workers import require_repeatable

Template = tuple[Sample, ...]
"""The usable samples of a reference or a probe."""
_Loaded = list[tuple[str, list[Any]]]
"""A template's samples, each as its key and its values."""


@dataclass(frozen=True)
class MatchingTask:
    """Tiles, and the templates that they need, by their numbers."""

    references: Mapping[int, Template]
    probes: Mapping[int, Template]
    tiles: Sequence[Tile]
    cached: bool
    """Whether the tiles' scores are kept in the cache."""

    def __len__(self) -> int:
        """The number of trials."""
        return sum(int(tile.sizes.sum()) for tile in self.tiles)


@dataclass(frozen=True)
class Comparer:
    """A matcher, and the chain that makes its templates."""

    chain: Chain
    matcher: Link
    parts: int

    @classmethod
    def of(cls, chain: Chain) -> "Comparer":
        """Split a chain of all of a pipeline's steps into the transformers and the matcher."""
        *transformers, matcher = chain.links
        parts = parts_of(link.step for link in chain.links)
        return cls(replace(chain, links=tuple(transformers)), matcher, len(parts))

    def __call__(self, task: MatchingTask) -> list[NDArray[np.float64]]:
        """Score a task. Returns an array (trials, parts) for each tile."""
        load_templates = cache(lambda: self._load(task))  # if every tile is cached, none is needed
        return [self._tile_scores(tile, task, load_templates) for tile in task.tiles]

    def declares(self, name: str) -> bool:
        """Whether the matcher says that it is `symmetric`, or `fast`."""
        return bool(declared(self.matcher.step, name))

    def _tile_scores(
        self, tile: Tile, task: MatchingTask, load_templates: Callable[[], list[dict[int, _Loaded]]]
    ) -> NDArray[np.float64]:
        """One tile's scores (trials, parts), from the cache if they are there."""
        trial_probes, trial_references = tile.trials()
        probes, rows = _distinct(trial_probes)
        references, columns = _distinct(trial_references)

        # The key has the samples, and where each span lies among them.
        contents = [_fingerprints(task.references, references), _fingerprints(task.probes, probes)]
        span_starts = np.cumsum(tile.sizes) - tile.sizes
        layout = np.array([rows[span_starts], columns[span_starts], tile.sizes])
        key = self.matcher.entry(*contents, layout.tobytes())
        if task.cached and (entry := self.chain.cache.read(key)) is not None:
            return np.frombuffer(entry, np.float64).reshape(-1, self.parts)

        loaded_references, loaded_probes = load_templates()
        scores = self._cell_scores(
            [loaded_references[number] for number in references],
            [loaded_probes[number] for number in probes],
            rows * len(references) + columns,
            contents,
        )
        if task.cached:
            self.chain.cache.write(key, scores.tobytes())
        return scores

    def _load(self, task: MatchingTask) -> list[dict[int, _Loaded]]:
        """Read the task's references and its probes from the cache, each sample once."""
        templates = [*task.references.values(), *task.probes.values()]
        samples = {sample.fingerprint: sample for template in templates for sample in template}
        values = dict(zip(samples, self.chain.values(list(samples.values())), strict=True))
        for array in arrays_in(list(values.values())):
            array.flags.writeable = False  # a matcher that wrote to a template would change later scores

        def loaded(template: Template) -> _Loaded:
            return [(sample.key, values[sample.fingerprint]) for sample in template]

        sides = task.references, task.probes
        return [{number: loaded(template) for number, template in side.items()} for side in sides]

    def _cell_scores(
        self, references: list[_Loaded], probes: list[_Loaded], cells: Places, contents: list[str]
    ) -> NDArray[np.float64]:
        """The scores (cells, parts) of these cells of the flattened matrix of probes by references."""
        wanted = np.zeros((len(probes), len(references)), bool)
        wanted.ravel()[cells] = True
        wanted &= np.outer(list(map(bool, probes)), list(map(bool, references)))  # both have a usable sample

        def score(rows: Places, columns: Places) -> NDArray[np.float64]:
            chosen_references = [references[column] for column in columns.tolist()]
            chosen_probes = [probes[row] for row in rows.tolist()]
            return self._template_scores(chosen_references, chosen_probes).swapaxes(0, 1)

        def first_score() -> bytes:
            rows, columns = np.nonzero(wanted)
            with self.matcher.calling():
                return score(rows[:1], columns[:1]).tobytes()

        require_fixed_matcher(self.matcher, self.chain.cache, itertools.chain(*references, *probes))
        if not self.matcher.is_built_in and wanted.any():
            require_repeatable(self.matcher.name, first_score)

        scores = np.full((*wanted.shape, self.parts), np.nan)
        with self.matcher.calling(*contents):
            for rows, columns in tiles.rectangles(wanted, self._least_fill(), by_probe=self.declares("fast")):
                if (rows.size, columns.size) == wanted.shape:
                    scores[:] = score(rows, columns)  # this is much quicker than indexing
                else:
                    scores[np.ix_(rows, columns)] = score(rows, columns)
        return scores.reshape(-1, self.parts).take(cells, axis=0)

    def _least_fill(self) -> float:
        """The share of a call's pairs that must be trials. Below it, smaller calls cost less."""
        if hasattr(self.matcher.step, "least_fill"):
            return float(self.matcher.step.least_fill)
        if self.declares("fast"):
            return 0.03
        return 0.4 if self.matcher.is_built_in else 0.9

    def _template_scores(self, references: list[_Loaded], probes: list[_Loaded]) -> NDArray[np.float64]:
        """Scores (references, probes, parts): the mean over a reference's samples, the best of a probe's."""
        reference_samples = list(itertools.chain.from_iterable(references))
        probe_samples = list(itertools.chain.from_iterable(probes))
        scores = compare(self.matcher.name, self.matcher.step, reference_samples, probe_samples)
        if scores.shape[:2] == (len(references), len(probes)):  # each template is one sample
            return scores
        reference_sizes = np.array([len(template) for template in references])
        probe_sizes = np.array([len(template) for template in probes])
        sums = np.add.reduceat(scores, reference_sizes.cumsum() - reference_sizes, axis=0)
        means = sums / reference_sizes[:, None, None]
        return np.maximum.reduceat(means, probe_sizes.cumsum() - probe_sizes, axis=1)


def score_trials(
    engine: Engine,
    comparer: Comparer,
    references: Sequence[Template],
    probes: Sequence[Template],
    pairs: Pairs,
    label: str,
) -> NDArray[np.float64]:
    """Score the trials in `pairs`, on every worker. Returns an array (trials, parts)."""
    parts, matcher = comparer.parts, comparer.matcher
    scores = arrays.filled(len(pairs) * parts, np.nan).reshape(-1, parts)
    if not (len(pairs) and any(references) and any(probes)):
        return scores
    mirror = Mirror(pairs, references, probes) if comparer.declares("symmetric") else None
    computed = pairs if mirror is None else mirror.one_way()

    template_bytes = _template_bytes(comparer.chain, [*references, *probes])
    shapes = tiles.shapes(computed, comparer.declares("fast"), template_bytes, parts, engine.workers)
    cached = not matcher.tag or not arrays.is_large(scores.size)  # what serves one run is not worth much disk
    tasks = [_task(references, probes, own_tiles, cached) for own_tiles in tiles.tasks_of(computed, *shapes)]

    def receive(index: int, results: list[NDArray[np.float64]]) -> None:
        """Put a task's scores in their trials' rows, and in those of the mirrored trials."""
        for tile, values in zip(tasks[index].tiles, results, strict=True):
            firsts = tile.firsts if computed is pairs else pairs.find(tile.probes, tile.starts)
            arrays.put(scores, counted_from(firsts, tile.sizes), values)
            if mirror is not None and computed is not pairs:
                opposite = mirror.opposite(*tile.trials())
                arrays.put(scores, opposite[opposite >= 0], values[opposite >= 0])

    users_steps = [] if matcher.is_built_in else [matcher.name]
    engine.map(label, comparer, tasks, users_steps, receive)
    return scores


def score_by_fold(
    engine: Engine,
    comparer: Comparer,
    references: Sequence[Template],
    probes: Sequence[Template],
    pairs: Pairs,
    label: str,
    folds: Places,
) -> NDArray[np.float64]:
    """As `score_trials`, with the trials of each fold scored apart. `folds` has the fold of each probe.

    A fold's tiles are then the same in every job that has that fold, so the cache serves them all.
    """
    scores = arrays.filled(len(pairs) * comparer.parts, np.nan).reshape(-1, comparer.parts)
    sizes = np.diff(pairs.bounds)
    for fold in np.unique(folds[pairs.probes]):
        spans = folds[pairs.probes] == fold
        own_probes, own_references, own_pairs = _renumbered(
            pairs.probes[spans], pairs.starts[spans], sizes[spans]
        )
        fold_references = [references[number] for number in own_references]
        fold_probes = [probes[number] for number in own_probes]
        fold_scores = score_trials(engine, comparer, fold_references, fold_probes, own_pairs, label)
        rows = counted_from(pairs.bounds[:-1][spans], sizes[spans])
        arrays.put(scores, rows, fold_scores)
    return scores


def _renumbered(probes: Places, starts: Places, sizes: Places) -> tuple[Places, Places, Pairs]:
    """The probes and the references that these spans of trials use, and the same trials among only those."""
    used_probes, probes = np.unique(probes, return_inverse=True)
    distinct_spans = np.unique(np.column_stack([starts, sizes]), axis=0)
    used_references = np.unique(counted_from(*distinct_spans.T))
    starts = np.searchsorted(used_references, starts)

    # Spans that only the references of other folds kept apart become one.
    continues = (probes[1:] == probes[:-1]) & (starts[1:] == starts[:-1] + sizes[:-1])
    firsts = np.flatnonzero(np.r_[True, ~continues])
    spans = probes[firsts], starts[firsts], np.add.reduceat(sizes, firsts)
    return used_probes, used_references, Pairs.of_spans((used_probes.size, used_references.size), [spans])


def _template_bytes(chain: Chain, templates: Sequence[Template]) -> int:
    """Estimate the mean size of a template in memory, from the first usable sample."""
    usable = [template for template in templates if template]
    first_values = chain.values(usable[0][:1])
    sample_bytes = sum(array.nbytes for array in arrays_in(first_values))
    return sample_bytes * sum(map(len, usable)) // len(usable)


def _task(
    references: Sequence[Template], probes: Sequence[Template], own_tiles: list[Tile], cached: bool
) -> MatchingTask:
    """The task for these tiles, with only the templates that they use."""
    spans = Tile(*map(np.concatenate, zip(*own_tiles, strict=True)))
    # Many probes have the same span of references. One number for each span lets `unique` find them quickly.
    base = len(references) + 1
    starts, sizes = np.divmod(np.unique(spans.starts * base + spans.sizes), base)
    used_references = np.unique(counted_from(starts, sizes)).tolist()
    used_probes = np.unique(spans.probes).tolist()
    return MatchingTask(
        {number: references[number] for number in used_references},
        {number: probes[number] for number in used_probes},
        own_tiles,
        cached,
    )


def _fingerprints(templates: Mapping[int, Template], numbers: Sequence[int]) -> str:
    """The fingerprints of these templates' samples, as one text for a cache key."""
    return "/".join(" ".join(sample.fingerprint for sample in templates[number]) for number in numbers)


def _distinct(numbers: Places) -> tuple[list[int], Places]:
    """The distinct numbers in order, and the index of each number among them.

    This is `np.unique` with its inverse, but quicker for numbers that lie close together.
    """
    lowest = numbers.min()
    offsets = numbers - lowest
    is_used = np.bincount(offsets) > 0
    indices = offsets if is_used.all() else (np.cumsum(is_used) - 1)[offsets]
    return (np.flatnonzero(is_used) + lowest).tolist(), indices


def arrays_in(value: Any) -> Iterator[NDArray[Any]]:
    """Every array of a template, with a region's mask."""
    if isinstance(value, np.ndarray):
        yield value
        yield from arrays_in(value.mask if isinstance(value, Region) else None)
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)
