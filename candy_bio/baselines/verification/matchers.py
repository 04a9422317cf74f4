"""Matchers: Miura's for binary vein maps, the cosine for vectors, and any function of two templates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.plain import matchers as plain
from candy_bio.baselines.steps import Matcher


class MiuraMatcher(plain.PlainMiuraMatcher, Matcher):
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


class CosineMatcher(plain.PlainCosineMatcher, Matcher):
    """The cosine of the angle between two templates, read as flat vectors. A vector of zeros scores 0.

    Examples
    --------
    >>> CosineMatcher().compare([[3, 4]], [[1, 0], [6, 8]])
    array([[0.6, 1. ]])
    """


class ShiftedCosineMatcher(plain.PlainShiftedCosineMatcher, Matcher):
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
