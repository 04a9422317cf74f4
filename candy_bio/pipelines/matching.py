"""Scoring a group's trials, a tile at a time."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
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
    """Tiles, and the templates that they need by their places."""

    references: Mapping[int, Template]
    probes: Mapping[int, Template]
    tiles: Sequence[Tile]
    cached: bool

    def __len__(self) -> int:
        return sum(int(tile.sizes.sum()) for tile in self.tiles)


@dataclass(frozen=True)
class Comparer:
    """A matcher, and the chain that makes its templates."""

    chain: Chain
    matcher: Link
    parts: int

    @classmethod
    def of(cls, chain: Chain) -> "Comparer":
        """From a chain of all of a pipeline's steps, the matcher included."""
        *transformers, matcher = chain.links
        parts = parts_of(link.step for link in chain.links)
        return cls(replace(chain, links=tuple(transformers)), matcher, len(parts))

    def __call__(self, task: MatchingTask) -> list[NDArray[np.float64]]:
        """For each tile, scores (trials, parts)."""
        found, load = [], cache(lambda: self._loaded(task))
        for tile in task.tiles:
            (probes, rows), (references, columns) = map(_numbered, tile.trials())
            contents = [
                "/".join(" ".join(sample.fingerprint for sample in side[place]) for place in places)
                for side, places in ((task.references, references), (task.probes, probes))
            ]
            firsts = np.cumsum(tile.sizes) - tile.sizes
            key = self.matcher.entry(
                *contents, np.array([rows[firsts], columns[firsts], tile.sizes]).tobytes()
            )
            if task.cached and (entry := self.chain.cache.read(key)) is not None:
                found.append(np.frombuffer(entry, np.float64).reshape(-1, self.parts))
                continue
            sides = [
                [side[place] for place in own] for side, own in zip(load(), (references, probes), strict=True)
            ]
            found.append(self._scores(sides[0], sides[1], rows * len(references) + columns, contents))
            if task.cached:
                self.chain.cache.write(key, found[-1].tobytes())
        return found

    def declares(self, name: str) -> bool:
        """Whether the matcher says so of itself. One that rewrites `compare` has to say it again."""
        return bool(declared(self.matcher.step, name))

    def _loaded(self, task: MatchingTask) -> list[dict[int, _Loaded]]:
        sides = task.references, task.probes
        samples = {one.fingerprint: one for side in sides for template in side.values() for one in template}
        values = dict(zip(samples, self.chain.values(list(samples.values())), strict=True))
        for array in arrays_in(list(values.values())):
            array.flags.writeable = False  # a matcher that wrote to a template would change later scores
        return [
            {
                place: [(one.key, values[one.fingerprint]) for one in template]
                for place, template in side.items()
            }
            for side in sides
        ]

    def _scores(
        self, references: list[_Loaded], probes: list[_Loaded], cells: Places, contents: list[str]
    ) -> NDArray[np.float64]:
        """Of these cells of the matrix of probes by references. NaN where a template has no usable sample."""
        wanted = np.zeros((len(probes), len(references)), bool)
        wanted.ravel()[cells] = True
        wanted &= np.outer(list(map(bool, probes)), list(map(bool, references)))
        fast = self.declares("fast")
        # How few of a rectangle's pairs may be trials, before smaller calls cost less than the wasted pairs.
        least_fill = getattr(
            self.matcher.step, "least_fill", 0.03 if fast else 0.4 if self.matcher.is_built_in else 0.9
        )

        def score(rows: Places, columns: Places) -> NDArray[np.float64]:
            return self._matrix([references[c] for c in columns.tolist()], [probes[r] for r in rows.tolist()])

        def first_score() -> bytes:
            with self.matcher.calling():
                return score(*np.argwhere(wanted)[0, :, None]).tobytes()

        require_fixed_matcher(self.matcher, self.chain.cache, itertools.chain(*references, *probes))
        if not self.matcher.is_built_in and wanted.any():
            require_repeatable(self.matcher.name, first_score)
        scores = np.full((*wanted.shape, self.parts), np.nan)
        with self.matcher.calling(*contents):
            for rows, columns in tiles.rectangles(wanted, least_fill, by_probe=fast):
                whole = (rows.size, columns.size) == wanted.shape
                scores[... if whole else np.ix_(rows, columns)] = score(rows, columns).swapaxes(0, 1)
        return scores.reshape(-1, self.parts).take(cells, axis=0)

    def _matrix(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        """Scores (references, probes, parts): the mean over a reference's samples, the best of a probe's."""
        samples = (list(itertools.chain.from_iterable(side)) for side in (references, probes))
        scores = compare(self.matcher.name, self.matcher.step, *samples)
        sizes, probe_sizes = (np.array([len(template) for template in side]) for side in (references, probes))
        if scores.shape[:2] == (len(references), len(probes)):
            return scores
        means = np.add.reduceat(scores, sizes.cumsum() - sizes, axis=0) / sizes[:, None, None]
        return np.maximum.reduceat(means, probe_sizes.cumsum() - probe_sizes, axis=1)


def score_trials(
    engine: Engine,
    comparer: Comparer,
    references: Sequence[Template],
    probes: Sequence[Template],
    pairs: Pairs,
    label: str,
) -> NDArray[np.float64]:
    """Scores (trials, parts); NaN where the reference or the probe has no usable sample."""
    parts, matcher = comparer.parts, comparer.matcher
    scores = arrays.filled(len(pairs) * parts, np.nan).reshape(-1, parts)
    if not (len(pairs) and any(references) and any(probes)):
        return scores
    mirror = Mirror(pairs, references, probes) if comparer.declares("symmetric") else None
    scored = pairs if mirror is None else mirror.one_way()
    fast, size = comparer.declares("fast"), _template_bytes(comparer.chain, [*references, *probes])
    dealt = tiles.tasks_of(scored, *tiles.shapes(scored, fast, size, parts, engine.workers))
    # What only this run may use is not worth much disk.
    cached = not matcher.tag or not arrays.is_large(scores.size)
    tasks = [_task(references, probes, own, cached) for own in dealt]

    def receive(index: int, found: list[NDArray[np.float64]]) -> None:
        for tile, values in zip(dealt[index], found, strict=True):
            firsts = tile.firsts if scored is pairs else pairs.find(tile.probes, tile.starts)
            arrays.put(scores, counted_from(firsts, tile.sizes), values)
            if mirror is not None and scored is not pairs:
                opposite = mirror.opposite(*tile.trials())
                arrays.put(scores, opposite[opposite >= 0], values[opposite >= 0])

    engine.map(label, comparer, tasks, [] if matcher.is_built_in else [matcher.name], receive)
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
        enrolled = [references[place] for place in own_references]
        probing = [probes[place] for place in own_probes]
        found = score_trials(engine, comparer, enrolled, probing, own_pairs, label)
        arrays.put(scores, counted_from(pairs.bounds[:-1][spans], sizes[spans]), found)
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
    """Judged by the first usable sample."""
    usable = list(filter(None, templates))
    return (
        sum(array.nbytes for array in arrays_in(chain.values(usable[0][:1])))
        * sum(map(len, usable))
        // len(usable)
    )


def _task(
    references: Sequence[Template], probes: Sequence[Template], own: list[Tile], cached: bool
) -> MatchingTask:
    whole = Tile(*map(np.concatenate, zip(*own, strict=True)))
    spans = np.unique(whole.starts * (len(references) + 1) + whole.sizes)
    enrolled = np.unique(counted_from(*np.divmod(spans, len(references) + 1)))
    return MatchingTask(
        {place: references[place] for place in enrolled.tolist()},
        {place: probes[place] for place in np.unique(whole.probes).tolist()},
        own,
        cached,
    )


def _numbered(places: Places) -> tuple[list[int], Places]:
    """As `np.unique` with its inverse, for places that lie close together."""
    offsets = places - (lowest := places.min())
    used = np.bincount(offsets) > 0
    return (np.flatnonzero(used) + lowest).tolist(), offsets if used.all() else (np.cumsum(used) - 1)[offsets]


def arrays_in(value: Any) -> Iterator[NDArray[Any]]:
    """Every array of a template, with a region's mask."""
    if isinstance(value, np.ndarray):
        yield value
        yield from arrays_in(value.mask if isinstance(value, Region) else None)
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)
