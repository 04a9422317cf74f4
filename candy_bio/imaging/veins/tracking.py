"""Repeated line tracking (Miura, Nagasaka and Miyatake, 2004)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.ranges import require_within
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.veins.vein_maps import above_median, checked_input, require_length

_STEPS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])
"""(x, y) of the eight neighbours, clockwise from the right."""


def repeated_line_tracking(
    image: ArrayLike, mask: ArrayLike, iterations: int = 3000, profile_width: float = 21, seed: int = 0
) -> NDArray[np.bool_]:
    """The pixels that random tracks along dark lines visit more often than the median.

    A track steps to the neighbour with the deepest cross-section, `profile_width` pixels wide, and ends where
    no cross-section is a valley.
    """
    grey, inside = checked_input(image, mask)
    require_length(profile_width=profile_width)
    require_within(1, 10**7, iterations=iterations)
    require_within(0, 2**32, seed=seed)
    if not inside.any():
        return inside
    half = max((profile_width - 1) / 2, 1)
    border = int(np.ceil(half)) + 1
    grey, inside = np.pad(grey, border, "edge"), np.pad(inside, border)
    to_flat = 1, grey.shape[1]
    sideways = _STEPS[:, ::-1] * (-1, 1) / np.hypot(*_STEPS.T)[:, None]
    flanks = np.rint(half * sideways).astype(np.int64) @ to_flat
    random = np.random.default_rng(seed)
    starts = np.resize(random.permutation(np.flatnonzero(inside)), iterations)
    visits = _track(grey.ravel(), inside.ravel(), starts, _STEPS @ to_flat, flanks, random)
    return above_median(visits.reshape(grey.shape)[border:-border, border:-border])


@kernel
def _track(
    grey: NDArray[np.float32],
    inside: NDArray[np.bool_],
    starts: NDArray[np.int64],
    steps: NDArray[np.int64],
    flanks: NDArray[np.int64],
    random: np.random.Generator,
) -> NDArray[np.float32]:
    """Run a track from each of `starts`, and return how often each pixel was visited.

    Pixels are flat indices. `steps` leads to each of the eight neighbours, and `flanks` from there to the
    side of its cross-section.
    """
    visits = np.zeros(len(grey), np.float32)
    last_track = np.full(len(grey), -1, np.int32)
    for track, here in enumerate(starts):
        # Each track prefers left or right, and up or down. These are places in `_STEPS`.
        across, along = 4 * (random.random() < 0.5), 2 + 4 * (random.random() < 0.5)
        while here >= 0:
            visits[here] += 1
            last_track[here] = track
            draw = random.random()
            if draw < 0.5:
                first, count = across - 1, 3
            elif draw < 0.75:
                first, count = along - 1, 3
            else:
                first, count = 0, 8
            deepest, best = np.float32(0), -1
            for turn in range(first, first + count):
                there, flank = here + steps[turn & 7], flanks[turn & 7]
                depth = (grey[there + flank] - grey[there]) + (grey[there - flank] - grey[there])
                if (depth > deepest) & inside[there] & (last_track[there] != track):
                    deepest, best = depth, there
            here = best
    return visits
