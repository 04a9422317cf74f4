"""Closing in: how both region finders get from a whole picture to a close view of what they seek.

A finder sees only 96 x 128 pixels at a time. Its answer for one view says where the next, closer view should
lie, and this is repeated until the view stays put. The caller then checks the answer against the one for a
mirror image. If that check fails, it tries again from another start.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.onnx_models import Networks
from candy_bio.imaging.regions.networks import TO_CELLS, Finder, class_shares
from candy_bio.imaging.regions.views import VIEW, Matrix, halved, warp

Found = TypeVar("Found")
Shares = NDArray[np.float32]
"""(classes, *CELLS), as `class_shares` gives them."""

_MOST_PIXELS = 2**19
"""A larger picture is halved once and for all, since every view would have to shrink it."""
_MOST_STEPS = 3
_STEADY = 10
"""A view stays put when the next step would move each of its corners by fewer pixels than this."""
_CORNERS = np.array([[0, VIEW[1], 0, VIEW[1]], [0, 0, VIEW[0], VIEW[0]], [1, 1, 1, 1]])


class View(NamedTuple):
    """A part of a picture, and a finder's answer for it."""

    from_image: Matrix
    """Takes the picture to `pixels`."""
    pixels: NDArray[Any]
    shares: Shares

    @property
    def to_cells(self) -> Matrix:
        """Takes the picture to the cells of `shares`."""
        return TO_CELLS @ self.from_image


class Search:
    """One finder at work on one picture."""

    def __init__(self, image: NDArray[np.float32], finder: Finder, networks: Networks) -> None:
        self.shape = image.shape
        self._small, to_small = halved(image, _MOST_PIXELS)
        self._from_small = np.linalg.inv(to_small)
        self._finder, self._networks = finder, networks

    def view(self, from_image: Matrix) -> View:
        """Run the finder on the view that this matrix gives. Beyond the picture, a view is black."""
        pixels = warp(self._small, from_image @ self._from_small, VIEW, cv2.BORDER_CONSTANT)
        return View(from_image, pixels, class_shares(self._finder, pixels, self._networks))

    def close_in(self, start: View, step_closer: Callable[[Shares], Matrix]) -> View:
        """Step from view to view until one stays put, at least once and at most three times.

        `step_closer` takes the shares of a view, and gives the matrix from that view to a better one.
        """
        view, step = start, step_closer(start.shares)
        for _ in range(_MOST_STEPS):
            view = self.view(step @ view.from_image)
            step = step_closer(view.shares)
            if np.abs(step @ _CORNERS - _CORNERS).max() < _STEADY:
                break
        return view

    def mirrored(self, view: View, axes: tuple[int, ...]) -> Shares:
        """The shares for a view that is flipped along these axes, flipped back to lie on the view's own."""
        shares = class_shares(self._finder, np.flip(view.pixels, axes), self._networks)
        return np.flip(shares, tuple(axis + 1 for axis in axes))


def first_success(attempts: Iterable[Callable[[], Found]]) -> Found:
    """The result of the first attempt that raises no `AcquisitionError`. If all do, the last is raised."""
    *earlier, last = attempts
    for attempt in earlier:
        try:
            return attempt()
        except AcquisitionError:
            continue
    return last()
