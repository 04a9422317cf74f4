"""Which parts of a picture moved an attack detector's score, found by replacing them.

The usual probe covers a part with grey, or blurs it. A texture detector takes either for an attack, so that
map would show the probe. Here a part is replaced by real pixels that fit its surroundings, with their own
noise and with no seam. They come from the same place in a bona fide picture. If there is no such picture,
they come from another place in the picture itself.

The parts are replaced one after another, in a random order, and each is credited with the change that it
makes to the score. The mean over several orders estimates Shapley values (Štrumbelj and Kononenko, 2014). It
is moved towards 0 by its standard error, so that one ill-fitting replacement leaves no mark.

A picture is held as planes (K, H, W): one for a single image, and one for each frame of a photometric set.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.progress import Progress, silent
from candy_bio.core.samples import LitFrames, Region

ROUNDS = 8
"""Each round has its own grid of parts, its own order and its own bona fide picture."""
PARTS = 25
"""A grid has about this many whole parts."""
_SEARCH_SIDE = 8
"""Replacements are searched for in small pictures, in which a part is this many pixels wide."""

Planes = NDArray[np.float32]
Box = tuple[slice, slice]


@dataclass(frozen=True)
class Saliency:
    """What each place of a picture adds to its score."""

    effects: NDArray[np.float64]
    """(H, W): what a part at each place adds, against its replacement. It is negative towards attack."""
    replaced_score: float
    """The median score once every part is replaced."""
    from_bona_fide: bool
    """Whether the replacements came from bona fide pictures, and not from the picture itself."""
    refused: int
    """How many replacements the detector refused to score. Each was undone, and counts as no change."""


def saliency(
    score: Callable[[Any], float],
    sample: NDArray[Any] | LitFrames,
    bona_fide: Sequence[NDArray[Any] | LitFrames] = (),
    seed: int = 0,
    progress: Progress = silent,
    unsqueezed: Callable[[float], float] = float,
) -> Saliency:
    """Credit the parts of a picture or a photometric set with its score. See the module's description.

    A score that is squeezed between bounds hardly moves until nearly every part is replaced, so whichever
    part comes last would get all the credit. `unsqueezed` undoes that. A round's whole change in the score is
    then shared among the parts by their changes in the unsqueezed score.
    """
    rng = np.random.default_rng(seed)
    picture = planes_of(sample)
    side = max(2, round(math.sqrt(picture[0].size / PARTS)))
    donors = [planes_of(one) for one in bona_fide]
    donors = [donor for donor in donors if len(donor) == len(picture) and min(donor.shape[1:]) >= side]
    # Each row and each column of offsets is used once, so that the grids' lines spread evenly.
    offsets = np.column_stack([rng.permutation(ROUNDS), rng.permutation(ROUNDS)]) * side // ROUNDS

    limits = min(one.min() for one in [picture, *donors]), max(one.max() for one in [picture, *donors])

    def score_of(planes: Planes) -> float:
        return score(_like(sample, np.clip(planes, *limits)))

    original = score_of(picture)
    credits = np.zeros((ROUNDS, *picture.shape[1:]), np.float32)
    last_scores, refused = [], 0
    for number, offset in enumerate(offsets):
        progress("replacing parts of the picture", number, ROUNDS)
        graft = _Graft(picture, donors[number % len(donors)] if donors else None, side)
        boxes = _grid(picture.shape[1:], side, offset)
        changed, before = picture.copy(), original
        for index in rng.permutation(len(boxes)):
            area, change = graft.change(boxes[index])
            changed[:, *area] += change
            try:
                after = score_of(changed)
            except AcquisitionError:
                changed[:, *area] -= change
                refused += 1
                continue
            if math.isfinite(credit := unsqueezed(before) - unsqueezed(after)):
                credits[number][boxes[index]] = credit
            before = after
        whole_change = unsqueezed(original) - unsqueezed(before)
        if whole_change and math.isfinite(whole_change):
            credits[number] *= (original - before) / whole_change
        last_scores.append(before)
    progress("replacing parts of the picture", ROUNDS, ROUNDS)

    return Saliency(_agreed(credits, side), float(np.median(last_scores)), bool(donors), refused)


def _agreed(credits: NDArray[np.float32], side: int) -> NDArray[np.float64]:
    """The mean of the rounds' maps, less its standard error. It is blurred, to show no more than it knows."""
    width = 2 * (side // 3) + 1
    blurred = np.array([cv2.blur(one, (width, width)) for one in credits])
    mean = blurred.mean(axis=0, dtype=np.float64)
    error = blurred.std(axis=0, ddof=1, dtype=np.float64) / math.sqrt(len(credits))
    return np.sign(mean) * np.maximum(np.abs(mean) - error, 0)


def planes_of(sample: NDArray[Any] | LitFrames) -> Planes:
    """A picture as (1, H, W), or a photometric set's frames and then its bands as (K, H, W)."""
    if isinstance(sample, LitFrames):
        return np.array([*sample.images, *(sample.bands[nm] for nm in sorted(sample.bands))], np.float32)
    return np.array([sample], np.float32)


def _like(sample: NDArray[Any] | LitFrames, planes: Planes) -> Any:
    """The planes, in the form that the sample has."""
    if isinstance(sample, LitFrames):
        images, bands = np.split(planes, [len(sample.images)])
        return replace(sample, images=images, bands=dict(zip(sorted(sample.bands), bands, strict=True)))
    image = (planes[0] if sample.dtype.kind == "f" else planes[0].round()).astype(sample.dtype)
    if isinstance(sample, Region) and sample.mask is not None:
        return Region(image, sample.mask, sample.size_in_picture, sample.to_picture)
    return image


def _grid(shape: Sequence[int], side: int, offset: Sequence[int]) -> list[Box]:
    """Squares that cover a picture, and are cut short at its borders."""
    spans = []
    for length, start in zip(shape, offset, strict=True):
        lines = sorted({0, *range(start, length, side), length})
        spans.append([slice(*ends) for ends in pairwise(lines)])
    return list(product(spans[0], spans[1]))


class _Graft:
    """Finds and blends in the replacements for a picture's parts. With no donor, the picture is its own.

    Shading is faded in, so that no edge appears. Detail is switched at once, since a mean of two noisy
    pictures would be smoother than either.
    """

    def __init__(self, picture: Planes, donor: Planes | None, side: int) -> None:
        self.is_own = donor is None
        self.fade = max(1, side // 6)
        self.step = side / _SEARCH_SIDE
        self.picture = picture
        self.donor = picture if donor is None else donor
        self.small_picture, self.small_donor = self._small(self.picture), self._small(self.donor)

    def change(self, box: Box) -> tuple[Box, Planes]:
        """An area a little larger than the part, and what to add to it in order to replace the part."""
        shape = self.picture.shape[1:]
        area = _grown(box, self.fade, shape)
        source = self._best_place(box, area)
        rows, columns = (
            _mirrored(np.arange(start, start + span.stop - span.start), length)
            for start, span, length in zip(source, area, self.donor.shape[1:], strict=True)
        )
        difference = self.donor.take(rows, axis=1).take(columns, axis=2) - self.picture[:, *area]
        shading = np.array([cv2.blur(plane, (self.fade | 1,) * 2) for plane in difference])

        inside = np.zeros(shape, np.float32)
        inside[box] = 1
        faded = cv2.blur(inside[area], (2 * self.fade + 1,) * 2, borderType=cv2.BORDER_REPLICATE)
        return area, faded * shading + inside[area] * (difference - shading)

    def _best_place(self, box: Box, area: Box) -> tuple[int, int]:
        """The corner of the donor's area whose surroundings are most like the part's."""
        shape = self.small_picture.shape
        part = self._in_small(box, shape)
        window = _grown(part, _SEARCH_SIDE // 4, shape)
        surroundings = np.zeros(shape, np.float32)
        surroundings[window] = 1
        surroundings[part] = 0
        template = self.small_picture[window]
        missing = np.maximum(np.subtract(template.shape, self.small_donor.shape), 0)
        donor = np.pad(self.small_donor, [(0, more) for more in missing], "edge")
        misfit = cv2.matchTemplate(donor, template, cv2.TM_SQDIFF, mask=surroundings[window])

        # How far each candidate lies from the part's own place, which scales with the donor's size.
        corner = np.array([span.start for span in window])
        room = np.maximum(np.subtract(shape, template.shape), 1)
        home = corner / room * np.subtract(misfit.shape, 1)
        distance = np.abs(np.indices(misfit.shape) - home[:, None, None]).max(axis=0)
        allowed = distance >= _SEARCH_SIDE if self.is_own else distance <= _SEARCH_SIDE
        best = np.unravel_index(np.where(allowed, misfit, np.inf).argmin(), misfit.shape)
        row, column = np.round((best - corner) * self.step).astype(int)
        return area[0].start + row, area[1].start + column

    def _small(self, planes: Planes) -> NDArray[Any]:
        rows, columns = (max(1, round(length / self.step)) for length in planes.shape[1:])
        return cv2.resize(planes.mean(axis=0), (columns, rows), interpolation=cv2.INTER_AREA)

    def _in_small(self, box: Box, shape: Sequence[int]) -> Box:
        spans = []
        for span, length in zip(box, shape, strict=True):
            start = min(round(span.start / self.step), length - 1)
            spans.append(slice(start, max(start + 1, min(round(span.stop / self.step), length))))
        return spans[0], spans[1]


def _grown(box: Box, margin: int, shape: Sequence[int]) -> Box:
    """The box with a margin, as far as the picture reaches."""
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, length in zip(box, shape, strict=True)
    )
    return rows, columns


def _mirrored(indices: NDArray[np.int_], length: int) -> NDArray[np.int_]:
    """Indices that lie beyond either end of an axis, reflected back into it."""
    folded = indices % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)
