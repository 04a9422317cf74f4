"""How much more often one group of people meets an error than another."""

import math
from collections.abc import Mapping
from itertools import permutations

from candy_bio.metrics.intervals import TAIL
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.rates import Estimate, Rate


def worst_to_best(rates: Mapping[str, Rate]) -> Figures | None:
    """The ratio of the highest error rate among some groups to the lowest.

    The interval is for the ratio of the highest true rate to the lowest, whichever groups those are.

    Parameters
    ----------
    rates : mapping from a group's name to its Rate
        Groups with no trials are left out.

    Returns
    -------
    dict or None
        The names `worst` and `best`, and `ratio`: an `Estimate`, infinite if only the best has no errors, and
        None if nobody has any. None with fewer than two groups.

    Examples
    --------
    >>> worst_to_best({"young": Rate(10, 80), "old": Rate(30, 80)})["ratio"]
    3.0
    """
    values = {name: rate.errors / rate.trials for name, rate in rates.items() if rate.trials}
    if len(values) < 2:
        return None
    best, *_, worst = sorted(values, key=values.__getitem__)
    if not values[worst]:
        return {"worst": worst, "best": best, "ratio": None}
    # The extremes of many groups are lucky ones, so all pairs share the chance of too high a lower end.
    tail = TAIL / math.comb(len(values), 2)
    wide = {name: (values[name], *rates[name].interval_at(tail)) for name in values}
    usual = {name: (values[name], *rates[name].interval_at(TAIL)) for name in values}
    low = max(1.0, *(_lowest_ratio(*pair) for pair in permutations(wide.values(), 2)))
    inverse = min(_lowest_ratio(*pair) for pair in permutations(usual.values(), 2))
    ratio = Estimate(_divided(values[worst], values[best]), (low, _divided(1, inverse)))
    return {"worst": worst, "best": best, "ratio": ratio}


def _divided(above: float, below: float) -> float:
    return above / below if below else math.inf


def _lowest_ratio(first: tuple[float, float, float], second: tuple[float, float, float]) -> float:
    """The r at which the interval of `first - r * second` begins at zero. Each is a rate and its two ends."""
    (a, low, _), (b, _, high) = first, second
    rest = low * (2 * a - low)
    return rest and rest / (a * b + math.sqrt(max((a * b) ** 2 - rest * high * (2 * b - high), 0)))
