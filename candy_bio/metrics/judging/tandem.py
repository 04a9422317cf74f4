"""The concurrent tandem equal error rate (EER) of a matcher and an attack detector (Kinnunen et al., 2023).

A presentation passes if both accept it. Their decisions are taken to be independent within each class, so
each of the tandem's error rates is a product of their own rates. The two need therefore share no trials.

    mated rejected     = 1 - (bona fide accepted by the detector) (mated accepted by the matcher)
    non-mated accepted =     (bona fide accepted by the detector) (non-mated accepted by the matcher)
    attacks accepted   =     (attacks accepted by the detector)   (attacks accepted by the matcher)

The concurrent tandem EER is their common value, at the pair of thresholds where all three are equal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.failures import unenrolled_rows
from candy_bio.metrics.table import ATTACK, BONA_FIDE, MATED, NON_MATED, ScoreTable
from candy_bio.metrics.table.arrays import as_scores
from candy_bio.metrics.table.presentations import PART, PRESENTATION

Shares = NDArray[np.float64]
Ranges = NDArray[np.intp]
"""N ranges of neighbouring thresholds, as a (2, N) array of the numbers of their first and last ones."""
_DECIMALS = 13
"""Rates that differ only by rounding are equal."""


class TandemPoint(NamedTuple):
    """The tandem's error rates at one pair of thresholds."""

    rates: tuple[float, float, float]
    """Mated rejected, non-mated accepted and attacks accepted."""

    @property
    def eer(self) -> float:
        """The highest of the three rates."""
        return max(self.rates)


def tandem_eer(
    mated: ArrayLike,
    non_mated: ArrayLike,
    attacks: ArrayLike,
    *,
    pad_bona_fide: ArrayLike,
    pad_attacks: ArrayLike,
) -> float:
    """Return the concurrent tandem equal error rate (EER) of a matcher behind an attack detector.

    Both thresholds move, until the shares of mated trials rejected, of non-mated trials accepted and of
    attacks accepted are closest. The result is the highest of the three there, with no interpolation.

    Parameters
    ----------
    mated, non_mated, attacks : 1-D array of float
        The matcher's similarity scores. NaN is a failure, which counts as a rejection.
    pad_bona_fide, pad_attacks : 1-D array of float
        The detector's scores, one for each presentation. Higher is bona fide, and NaN is a rejection. They
        need not be of the matcher's probes.

    Returns
    -------
    float
        A fraction.

    References
    ----------
    Kinnunen, Lee, Tak, Evans and Nautsch, "t-EER: Parameter-Free Tandem Evaluation of Countermeasures and
    Biometric Comparators", IEEE Transactions on Pattern Analysis and Machine Intelligence, 2023.

    Examples
    --------
    >>> tandem_eer([2, 5, 6, 7], [0, 1, 1, 3], [6, 6], pad_bona_fide=[8, 9], pad_attacks=[1, 2, 3, 9])
    0.25
    """
    given = {
        "mated": mated,
        "non-mated": non_mated,
        "attack": attacks,
        "detector's bona fide": pad_bona_fide,
        "detector's attack": pad_attacks,
    }
    classes = [as_scores(scores) for scores in given.values()]
    for name, scores in zip(given, classes, strict=True):
        if not scores.size:
            raise InputError(f"there are no {name} scores, which the tandem EER needs")
    return closest_point(classes[:3], classes[3:]).eer


def tandem_point(table: ScoreTable) -> TandemPoint | None:
    """Return the point of the tandem EER for a matcher's table, or None if it lacks a detector or a class.

    As in FAR, FRR and IAPAR, trials on a reference that failed to enrol are left out.
    """
    if not table.has_detector:
        return None
    frames = _probes_as_presentations(table) if table.detector is None else table.detector
    detector = frames.by_presentation()
    enrolled = ~unenrolled_rows(table)
    of_matcher = [table.scores[table.rows_of(kind) & enrolled] for kind in (MATED, NON_MATED, ATTACK)]
    of_detector = [detector.scores[detector.rows_of(kind)] for kind in (BONA_FIDE, ATTACK)]
    if not all(scores.size for scores in (*of_matcher, *of_detector)):
        return None
    return closest_point(of_matcher, of_detector)


def _probes_as_presentations(table: ScoreTable) -> ScoreTable:
    """Return the `pad_scores` as a detector's table, in which a probe's rows are one presentation."""
    names = table.role("presentation") or table.role("probe_key")
    # A name may be used again in another fold, or for another person or species.
    owners = (PART, "probe_person", "probe_attack_type")
    columns = {name: table.columns[name] for name in owners if name in table.columns}
    if "probe_person" not in columns and (subjects := table.role("probe_subject")):
        columns["probe_person"] = subjects
    if names is not None:
        columns[PRESENTATION] = names
    kinds = np.where(table.kinds == ATTACK, ATTACK, BONA_FIDE).astype(np.int8)
    return ScoreTable("pad", np.asarray(table.pad_scores), kinds, columns)


def closest_point(
    of_matcher: Sequence[NDArray[np.floating]], of_detector: Sequence[NDArray[np.floating]]
) -> TandemPoint:
    """Return the three rates at the pair of thresholds where they have the least spread.

    Among pairs with the same spread, the one with the lowest rates is taken. `of_matcher` has the mated,
    non-mated and attack scores, and `of_detector` has the bona fide and attack scores.

    A million scores make too many pairs to try. But each rate moves only one way as either threshold rises,
    so the two corners of a rectangle of pairs bound the rates inside it. Rectangles that cannot hold a better
    pair are dropped, and the others are cut into four, until none is left. The result is exact.
    """
    matcher, detector = _shares_accepted(of_matcher), _shares_accepted(of_detector)

    def rates_at(matcher_thresholds: NDArray[np.intp], detector_thresholds: NDArray[np.intp]) -> Shares:
        """The three rates, as (3, N), at N pairs of thresholds that are given by their numbers."""
        mated, non_mated, attacks = matcher[:, matcher_thresholds]
        bona_fide, undetected = detector[:, detector_thresholds]
        return np.stack([1 - bona_fide * mated, bona_fide * non_mated, undetected * attacks])

    # A rectangle is a range of the matcher's thresholds and one of the detector's. The first holds them all.
    matcher_ranges = np.array([[0], [matcher.shape[1] - 1]])
    detector_ranges = np.array([[0], [detector.shape[1] - 1]])
    best_spread = best_highest = np.inf
    best_rates = np.ones(3)
    while matcher_ranges.size:
        at_first_corner = rates_at(matcher_ranges[0], detector_ranges[0])
        at_last_corner = rates_at(matcher_ranges[1], detector_ranges[1])

        corners = np.hstack([at_first_corner, at_last_corner])
        spreads, highest = _least_spread_and_highest(corners, corners)
        winner = np.lexsort((highest, spreads))[0]
        if (spreads[winner], highest[winner]) < (best_spread, best_highest):
            best_spread, best_highest, best_rates = spreads[winner], highest[winner], corners[:, winner]

        lowest_rates = np.minimum(at_first_corner, at_last_corner)
        highest_rates = np.maximum(at_first_corner, at_last_corner)
        spreads, highest = _least_spread_and_highest(lowest_rates, highest_rates)
        promising = (spreads < best_spread) | ((spreads == best_spread) & (highest < best_highest))

        matcher_ranges, detector_ranges = _halved(matcher_ranges[:, promising], detector_ranges[:, promising])
        detector_ranges, matcher_ranges = _halved(detector_ranges, matcher_ranges)

    rejected, non_mated_accepted, attacks_accepted = best_rates.tolist()
    return TandemPoint((rejected, non_mated_accepted, attacks_accepted))


def _shares_accepted(classes: Sequence[NDArray[np.floating]]) -> Shares:
    """Return the share of each class that each threshold accepts, as (classes, thresholds).

    The thresholds are the distinct scores in rising order, and then one that rejects everything.
    """
    ordered = [np.sort(scores[~np.isnan(scores)]) for scores in classes]
    thresholds = np.unique(np.concatenate(ordered))
    shares = np.zeros((len(classes), thresholds.size + 1))
    for row, (scores, trials) in enumerate(zip(ordered, classes, strict=True)):
        shares[row, :-1] = (scores.size - np.searchsorted(scores, thresholds)) / trials.size
    return shares


def _least_spread_and_highest(low: Shares, high: Shares) -> tuple[Shares, Shares]:
    """Return lower bounds on the spread and on the highest of three rates that lie from `low` to `high`."""
    highest = low.max(axis=0)
    spread = np.maximum(highest - high.min(axis=0), 0)
    return spread.round(_DECIMALS), highest.round(_DECIMALS)


def _halved(ranges: Ranges, others: Ranges) -> tuple[Ranges, Ranges]:
    """Return the rectangles cut in two along `ranges`. A range of one threshold stays whole."""
    first, last = ranges
    middle = (first + last) // 2
    has_second_half = middle < last
    first_halves = np.stack([first, middle])
    second_halves = np.stack([middle + 1, last])[:, has_second_half]
    return np.hstack([first_halves, second_halves]), np.hstack([others, others[:, has_second_half]])
