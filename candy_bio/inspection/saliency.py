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
    """Map how much each part of a picture, or of a photometric set, adds to its score.

    `score` takes a sample of the same form as `sample`, and may raise `AcquisitionError`. The replacements
    come from the pictures in `bona_fide`, or from the sample itself if none of those fits.

    A score that is squeezed between bounds hardly moves until nearly every part is replaced, so the last part
    would get all the credit. For such a score, `unsqueezed` is the function that removes the bounds.
    """
    rng = np.random.default_rng(seed)
    picture = planes_of(sample)
    side = max(2, round(math.sqrt(picture[0].size / PARTS)))
    donors = [planes_of(one) for one in bona_fide]
    donors = [donor for donor in donors if len(donor) == len(picture) and min(donor.shape[1:]) >= side]
    # Each row and each column of offsets is used once, so that the grids' lines spread evenly.
    offsets = np.column_stack([rng.permutation(ROUNDS), rng.permutation(ROUNDS)]) * side // ROUNDS

    darkest = min(planes.min() for planes in [picture, *donors])
    brightest = max(planes.max() for planes in [picture, *donors])

    def score_of(planes: Planes) -> float:
        return score(_in_form_of(sample, np.clip(planes, darkest, brightest)))

    original = score_of(picture)
    credits = np.zeros((ROUNDS, *picture.shape[1:]), np.float32)
    last_scores, refused = [], 0
    for number, offset in enumerate(offsets):
        progress("replacing parts of the picture", number, ROUNDS)
        graft = _Graft(picture, donors[number % len(donors)] if donors else None, side)
        boxes = _grid(picture.shape[1:], side, offset)
        order = [boxes[index] for index in rng.permutation(len(boxes))]

        changed = picture.copy()
        scores = [original]
        for box in order:
            area, change = graft.change(box)
            changed[:, *area] += change
            try:
                scores.append(score_of(changed))
            except AcquisitionError:
                changed[:, *area] -= change
                scores.append(scores[-1])
                refused += 1

        for box, (before, after) in zip(order, pairwise(_respaced(scores, unsqueezed)), strict=True):
            if math.isfinite(before - after):
                credits[number][box] = before - after
        last_scores.append(scores[-1])
    progress("replacing parts of the picture", ROUNDS, ROUNDS)

    return Saliency(_cautious_mean(credits, side), float(np.median(last_scores)), bool(donors), refused)


def _respaced(scores: list[float], unsqueezed: Callable[[float], float]) -> list[float]:
    """Respace one round's scores, so that their steps are in proportion to those of the unsqueezed scores.

    The first and the last score stay as they are. So does any score outside their range, since unsqueezing
    would magnify a passing dip, such as the seam of a replacement makes.
    """
    low, high = sorted([scores[0], scores[-1]])
    unsqueezed_range = unsqueezed(low), unsqueezed(high)
    if not 0 < unsqueezed_range[1] - unsqueezed_range[0] < math.inf:
        return scores
    return [
        float(np.interp(unsqueezed(score), unsqueezed_range, [low, high])) if low < score < high else score
        for score in scores
    ]


def _cautious_mean(credits: NDArray[np.float32], side: int) -> NDArray[np.float64]:
    """Return the mean of the rounds' maps, moved towards 0 by its standard error.

    Each map is blurred first, since a round says nothing about places smaller than its parts.
    """
    width = 2 * (side // 3) + 1
    blurred = np.array([cv2.blur(one, (width, width)) for one in credits])
    mean = blurred.mean(axis=0, dtype=np.float64)
    error = blurred.std(axis=0, ddof=1, dtype=np.float64) / math.sqrt(len(credits))
    return np.sign(mean) * np.maximum(np.abs(mean) - error, 0)


def planes_of(sample: NDArray[Any] | LitFrames) -> Planes:
    """Return a picture as (1, H, W), or a photometric set's frames and then its bands as (K, H, W)."""
    if isinstance(sample, LitFrames):
        return np.array([*sample.images, *(sample.bands[nm] for nm in sorted(sample.bands))], np.float32)
    return np.array([sample], np.float32)


def _in_form_of(sample: NDArray[Any] | LitFrames, planes: Planes) -> Any:
    """Convert planes back to the form and the type of `sample`."""
    if isinstance(sample, LitFrames):
        images, bands = np.split(planes, [len(sample.images)])
        return replace(sample, images=images, bands=dict(zip(sorted(sample.bands), bands, strict=True)))
    image = (planes[0] if sample.dtype.kind == "f" else planes[0].round()).astype(sample.dtype)
    if isinstance(sample, Region) and sample.mask is not None:
        return Region(image, sample.mask, sample.size_in_picture, sample.to_picture)
    return image


def _grid(shape: Sequence[int], side: int, offset: Sequence[int]) -> list[Box]:
    """Return squares that cover a picture, starting from `offset`. Those at the borders are cut short."""
    spans = []
    for length, start in zip(shape, offset, strict=True):
        lines = sorted({0, *range(start, length, side), length})
        spans.append([slice(*ends) for ends in pairwise(lines)])
    return list(product(spans[0], spans[1]))


class _Graft:
    """Finds and blends in the replacements for a picture's parts.

    The replacements come from the picture `donor`, or else from elsewhere in the picture itself. The
    difference in shading is faded in, so that no edge appears. The fine detail is switched at once, since a
    mean of two noisy pictures would be smoother than either.
    """

    def __init__(self, picture: Planes, donor: Planes | None, side: int) -> None:
        self.is_own = donor is None
        self.fade = max(1, side // 6)
        self.step = side / _SEARCH_SIDE
        self.picture = picture
        self.donor = picture if donor is None else donor
        self.small_picture, self.small_donor = self._small(self.picture), self._small(self.donor)

    def change(self, box: Box) -> tuple[Box, Planes]:
        """Return an area a little larger than the part, and what to add there to replace the part."""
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
        """Return the corner of the area in the donor whose surroundings are most like the part's.

        In another picture, the area must be near the part's own place. In the same picture, it must be away
        from it.
        """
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
        """Return the small grey picture in which replacements are searched for."""
        rows, columns = (max(1, round(length / self.step)) for length in planes.shape[1:])
        return cv2.resize(planes.mean(axis=0), (columns, rows), interpolation=cv2.INTER_AREA)

    def _in_small(self, box: Box, shape: Sequence[int]) -> Box:
        """Return the place of a box in the small picture, which has this shape."""
        spans = []
        for span, length in zip(box, shape, strict=True):
            start = min(round(span.start / self.step), length - 1)
            spans.append(slice(start, max(start + 1, min(round(span.stop / self.step), length))))
        return spans[0], spans[1]


def _grown(box: Box, margin: int, shape: Sequence[int]) -> Box:
    """Return the box with a margin, as far as the picture reaches."""
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, length in zip(box, shape, strict=True)
    )
    return rows, columns


def _mirrored(indices: NDArray[np.int_], length: int) -> NDArray[np.int_]:
    """Reflect the indices that lie beyond either end of an axis back into it."""
    folded = indices % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)
