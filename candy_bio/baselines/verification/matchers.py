"""Matchers: Miura's for binary vein maps, the cosine for vectors, and any function of two templates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import Matcher
from candy_bio.core.errors import InputError
from candy_bio.core.ranges import require_within
from candy_bio.imaging.miura.overlap import best_overlaps
from candy_bio.imaging.miura.scores import Search, binary_maps, miura_match

ANGLE_STEP = 4.0
"""The largest step between angles, in degrees. Half a step moves a vein at a radius of 30 pixels by one."""


@dataclass(eq=False, repr=False)
class MiuraMatcher(Matcher):
    """Miura's score of two binary vein maps (H, W): their best overlap over shifts, from 0 to 0.5.

    Parameters
    ----------
    max_shift : (int, int), optional
        In rows and columns. By default a sixth of the height and an eighth of the width.
    max_angle : float
        In degrees. The reference is also turned about its centre, and the best score counts.
    device : str, optional
        A torch device, such as "cuda", to search on. The scores are the same. It pays on large blocks.

    Examples
    --------
    >>> veins = np.eye(24, dtype=bool)
    >>> MiuraMatcher().compare([veins], [np.roll(veins, 2, axis=1)])
    array([[0.5]])
    """

    max_shift: tuple[int, int] | None = None
    max_angle: float = 0.0
    device: str | None = None

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        if not len(references) or not len(probes):
            return np.zeros((len(references), len(probes)))
        return self._match(references, probes)[0].max(axis=1)

    def align(self, reference: NDArray[Any], probe: NDArray[Any]) -> NDArray[np.float64]:
        """The 2x3 affine matrix that takes a probe's (x, y) onto the reference."""
        scores, shifts = self._match([reference], [probe])
        best = scores.argmax()
        onto_probe = self._turns(np.shape(reference))[best]
        onto_probe[:, 2] += shifts[0, best, 0, ::-1]
        return np.asarray(cv2.invertAffineTransform(onto_probe), np.float64)

    def _match(
        self, references: Sequence[Any], probes: Sequence[Any]
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The (references, angles, probes) scores, and the shift in rows and columns that gave each."""
        maps = binary_maps(references).view(np.uint8)
        _, height, width = maps.shape
        turns = self._turns((height, width))
        if len(turns) > 1:
            warp = partial(cv2.warpAffine, dsize=(width, height), flags=cv2.INTER_NEAREST)
            maps = np.array([warp(one, turn) for one in maps for turn in turns])
        shift = (height // 6, width // 8) if self.max_shift is None else self.max_shift
        scores, shifts = miura_match(maps.view(bool), probes, shift, self._search())
        return scores.reshape(-1, len(turns), len(probes)), shifts.reshape(-1, len(turns), len(probes), 2)

    def _turns(self, shape: tuple[int, ...]) -> list[NDArray[Any]]:
        """The 2x3 matrix of each rotation that is tried, from the smallest angle up."""
        require_within(0.0, 180.0, max_angle=self.max_angle)
        each_way = int(np.ceil(self.max_angle / ANGLE_STEP))
        angles = np.linspace(-self.max_angle, self.max_angle, 2 * each_way + 1)
        centre = (shape[1] - 1) / 2, (shape[0] - 1) / 2
        return [cv2.getRotationMatrix2D(centre, angle, 1) for angle in sorted(angles, key=abs)]

    def _search(self) -> Search:
        """The function that finds the best overlaps: on the processor, or on the chosen torch device."""
        if self.device is None:
            return best_overlaps
        from candy_bio.imaging.miura.overlap_torch import best_overlaps_on

        return partial(best_overlaps_on, self.device)


class CosineMatcher(Matcher):
    """The cosine of the angle between two templates, read as flat vectors. A vector of zeros scores 0.

    Examples
    --------
    >>> CosineMatcher().compare([[3, 4]], [[1, 0], [6, 8]])
    array([[0.6, 1. ]])
    """

    symmetric = fast = True

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        if not len(references) or not len(probes):
            return np.zeros((len(references), len(probes)))
        _common_shape(references, probes)
        reference_rows, reference_lengths = _rows(references)
        probe_rows, probe_lengths = _rows(probes)
        return reference_rows @ probe_rows.T / np.outer(reference_lengths, probe_lengths)

    def stack(self, references: Sequence[Any]) -> Any:
        _common_shape(references, ())
        return np.asarray(references)


def _common_shape(references: Sequence[Any], probes: Sequence[Any]) -> tuple[int, ...]:
    """The shape that all the templates share. Raises `InputError` if they differ."""
    references = references[:1] if isinstance(references, np.ndarray) else references
    first, *others = sorted({np.shape(template) for template in (*references, *probes)})
    if others:
        raise InputError(f"the cosine needs templates of one shape, not {first} and {others[0]}")
    return first


def _rows(templates: Sequence[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The templates as the rows of a matrix, and the length of each row, with 1 in place of 0."""
    rows = np.asarray(templates, np.float64).reshape(len(templates), -1)
    lengths = np.sqrt(np.vecdot(rows, rows))
    return rows, np.where(lengths == 0, 1, lengths)


def _unit_rows(templates: Sequence[Any]) -> NDArray[np.float64]:
    """The templates as rows of length 1. A template of zeros stays zeros."""
    rows, lengths = _rows(templates)
    return rows / lengths[:, None]


@dataclass(eq=False, repr=False)
class ShiftedCosineMatcher(Matcher):
    """The best cosine of two feature maps (channels, rows, columns), over shifts of one against the other.

    What is shifted out of the map counts as 0, so a small overlap cannot score highly.

    Parameters
    ----------
    max_shift : float
        The largest shift along each axis, as a share of the map's side, from 0 to 0.5.

    Examples
    --------
    >>> reference, probe = np.zeros((2, 1, 5, 5))
    >>> reference[0, 2, 2] = probe[0, 2, 3] = 1
    >>> ShiftedCosineMatcher().compare([reference], [probe])
    array([[1.]])
    """

    max_shift: float = 0.2

    fast = True

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        require_within(0.0, 0.5, max_shift=self.max_shift)
        best = np.full((len(references), len(probes)), -np.inf)
        if not best.size:
            return best
        shape = _common_shape(references, probes)
        if len(shape) != 3:
            raise InputError(f"the shifted cosine takes feature maps (channels, rows, columns), not {shape}")
        rows, columns = shift_limits(shape, self.max_shift)
        margins = (0, 0), (0, 0), (rows, rows), (columns, columns)
        padded = np.pad(_unit_rows(references).reshape(-1, *shape), margins)
        probe_rows = _unit_rows(probes)
        for top, left in np.ndindex(2 * rows + 1, 2 * columns + 1):
            shifted = padded[..., top : top + shape[1], left : left + shape[2]]
            best = np.maximum(best, shifted.reshape(len(shifted), -1) @ probe_rows.T)
        return best


def shift_limits(shape: Sequence[int], share: float) -> tuple[int, int]:
    """The largest shift in rows and in columns, as this share of the last two sides of `shape`."""
    return round(share * shape[-2]), round(share * shape[-1])


class FunctionMatcher(Matcher):
    """Scores each pair of templates with a function.

    Parameters
    ----------
    function : callable
        ``function(reference, probe)`` returns a number that is higher for mated templates.

    Examples
    --------
    >>> FunctionMatcher(lambda reference, probe: -abs(reference - probe)).compare([1], [2, 4])
    array([[-1., -3.]])
    """

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        scores = [float(self.function(reference, probe)) for reference in references for probe in probes]
        return np.reshape(scores, (len(references), len(probes)))
