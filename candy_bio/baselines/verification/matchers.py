"""Matchers: Miura's for binary vein maps, the cosine for vectors, and any function of two templates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import Matcher
from candy_bio.core.errors import InputError
from candy_bio.imaging.miura.overlap import best_overlaps
from candy_bio.imaging.miura.scores import Search, binary_maps, miura_match
from candy_bio.imaging.veins.vein_maps import require_within

ANGLE_STEP = 4.0
"""Degrees. Half of it moves a vein 30 pixels from the centre by one pixel."""


class MiuraMatcher(Matcher):
    """`miura_scores` as a step.

    `max_shift` is in rows and columns; by default it follows the maps' size. With `max_angle`, in degrees,
    the reference is also turned about its centre and the best score counts. `device` names a torch device,
    such as "cuda", to search on; the scores are the same.
    """

    def __init__(
        self, max_shift: tuple[int, int] | None = None, max_angle: float = 0.0, device: str | None = None
    ) -> None:
        self.max_shift = max_shift
        self.max_angle = max_angle
        self.device = device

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
        """Scores and shifts by reference, angle and probe."""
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
        require_within(0.0, 180.0, max_angle=self.max_angle)
        each_way = int(np.ceil(self.max_angle / ANGLE_STEP))
        angles = np.linspace(-self.max_angle, self.max_angle, 2 * each_way + 1)
        centre = (shape[1] - 1) / 2, (shape[0] - 1) / 2
        return [cv2.getRotationMatrix2D(centre, angle, 1) for angle in sorted(angles, key=abs)]

    def _search(self) -> Search:
        if self.device is None:
            return best_overlaps
        from candy_bio.imaging.miura.overlap_torch import best_overlaps_on

        return partial(best_overlaps_on, self.device)


class CosineMatcher(Matcher):
    """The cosine of the angle between two templates, read as flat vectors. A vector of zeros scores 0."""

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        if not len(references) or not len(probes):
            return np.zeros((len(references), len(probes)))
        shapes = {np.shape(template) for template in (*references, *probes)}
        if len(shapes) > 1:
            raise InputError(
                f"the cosine needs templates of one shape, not {' and '.join(map(str, sorted(shapes)[:2]))}"
            )
        return _unit_rows(references) @ _unit_rows(probes).T


def _unit_rows(templates: Sequence[Any]) -> NDArray[np.float64]:
    rows = np.array(templates, np.float64).reshape(len(templates), -1)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths == 0, 1, lengths)


class FunctionMatcher(Matcher):
    """Scores each pair with `function(reference, probe)`, which returns a number that is higher for mated."""

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.float64]:
        scores = [float(self.function(reference, probe)) for reference in references for probe in probes]
        return np.reshape(scores, (len(references), len(probes)))
