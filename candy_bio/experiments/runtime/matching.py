"""Scoring a list of trials in blocks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.samples import Region
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runtime.chain import Chain, Link, Sample
from candy_bio.experiments.runtime.scoring import compare
from candy_bio.experiments.runtime.workers import require_repeatable

Template = tuple[Sample, ...]
"""The usable samples of a reference or a probe."""
Indices = NDArray[np.int32]

_TILE = (64, 128)  # references by probes
_SPARSE_TRIALS_PER_BLOCK = 384
_DENSE = 0.4  # above this share of all pairs, a matcher's work on a whole matrix costs less than row by row


@dataclass(frozen=True)
class TrialBlock:
    references: Sequence[Template]
    probes: Sequence[Template]
    rows: NDArray[np.int16]
    columns: NDArray[np.int16]

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Comparer:
    """A matcher, and the chain that makes its templates."""

    chain: Chain
    matcher: Link
    parts: int

    def __call__(self, block: TrialBlock) -> NDArray[np.float64]:
        """Scores (trials, parts)."""
        contents = [
            "/".join(" ".join(sample.fingerprint for sample in template) for template in templates)
            for templates in (block.references, block.probes)
        ]
        key = self.matcher.entry(*contents, block.rows.tobytes(), block.columns.tobytes())
        if (entry := self.chain.cache.read(key)) is not None:
            return np.frombuffer(entry, np.float64).reshape(len(block), self.parts)
        references, probes = self._loaded(block.references), self._loaded(block.probes)

        def first_score() -> bytes:
            with self.matcher.calling():
                return self._matrix(references[:1], probes[:1]).tobytes()

        if not self.matcher.ours:
            require_repeatable(self.matcher.name, first_score)
        with self.matcher.calling(*contents):
            scores = self._score(block, references, probes)
        self.chain.cache.write(key, scores.tobytes())
        return scores

    def _score(
        self, block: TrialBlock, references: Sequence[Any], probes: Sequence[Any]
    ) -> NDArray[np.float64]:
        if len(block) >= _DENSE * len(references) * len(probes):
            return self._matrix(references, probes)[block.rows, block.columns]
        scores = np.empty((len(block), self.parts))
        for row, reference in enumerate(references):
            trials = np.flatnonzero(block.rows == row)
            its_probes = [probes[column] for column in block.columns[trials]]
            scores[trials] = self._matrix([reference], its_probes)[0]
        return scores

    def _loaded(self, templates: Sequence[Template]) -> list[list[tuple[str, list[Any]]]]:
        values = iter(self.chain.values([sample for template in templates for sample in template]))
        return [[(sample.key, _frozen(next(values))) for sample in template] for template in templates]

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
    trials: tuple[Indices, Indices],
    label: str,
) -> NDArray[np.float64]:
    """Scores (trials, parts); NaN where the reference or the probe has no usable sample."""
    rows, columns = trials
    enrolled, acquired = (np.array([len(template) > 0 for template in side]) for side in (references, probes))
    possible = np.flatnonzero(enrolled[rows] & acquired[columns]).astype(np.int32)
    partition = _partition(rows[possible], columns[possible], len(references), len(probes))
    members = [possible[positions] for positions in partition if len(positions)]
    del partition
    blocks = [_block(references, probes, rows[chosen], columns[chosen]) for chosen in members]
    scores = np.full((len(rows), comparer.parts), np.nan)
    users_steps = [] if comparer.matcher.ours else [comparer.matcher.name]
    for chosen, result in zip(members, engine.map(label, comparer, blocks, users_steps), strict=True):
        scores[chosen] = result
    return scores


def _partition(rows: Indices, columns: Indices, references: int, probes: int) -> list[NDArray[np.intp]]:
    if len(rows) < _DENSE * references * probes:
        order = np.argsort(rows, kind="stable")
        return np.split(order, range(_SPARSE_TRIALS_PER_BLOCK, len(order), _SPARSE_TRIALS_PER_BLOCK))
    tiles = rows // _TILE[0] * (probes // _TILE[1] + 1) + columns // _TILE[1]
    return np.split(np.argsort(tiles, kind="stable"), np.bincount(tiles).cumsum())


def _block(
    references: Sequence[Template], probes: Sequence[Template], rows: Indices, columns: Indices
) -> TrialBlock:
    used_rows, own_rows = np.unique(rows, return_inverse=True)
    used_columns, own_columns = np.unique(columns, return_inverse=True)
    chosen = [references[row] for row in used_rows], [probes[column] for column in used_columns]
    return TrialBlock(*chosen, own_rows.astype(np.int16), own_columns.astype(np.int16))


def _frozen(value: Any) -> Any:
    """A template serves many trials, so a matcher that wrote to it would change the later scores."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
        _frozen(value.mask if isinstance(value, Region) else None)
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _frozen(item)
    return value
