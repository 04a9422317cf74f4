"""Four fingers without a network: the Candy paper's outline of the hand, cut along the grooves in it.

The outline comes from Otsu's threshold and an opening. It has a notch between each two fingertips, and from
each notch a dark groove runs to the palm. The picture is first turned and scaled, so that the fingers point
to the right and are about `_WIDTH` pixels wide. Points are rows of (x, y).
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.regions.fingers import NOT_FOUND, Fingers
from candy_bio.imaging.regions.foreground import disc, largest_blob, largest_outline, otsu_level, thumbnail
from candy_bio.imaging.regions.views import resizing

_WIDTH = 24
"""Roughly the width of a finger in the pixels that it is traced in."""

Points = NDArray[np.float64]


def follow_grooves(image: NDArray[np.float32]) -> Fingers:
    """The fingers of a left or right hand on a darker background, whichever way they point."""
    small = thumbnail(image, 320 * 240)
    level = otsu_level(small)
    outline = largest_outline(cv2.blur(small, (3, 3)) > level, opening=2)
    width = np.sqrt(cv2.contourArea(outline)) / 5.5  # of a finger, as hands are usually built
    if width < 4:
        raise AcquisitionError("no hand found")
    turn, notches = _notches(outline.astype(float), width)
    turn *= _WIDTH / width
    points = outline @ turn.T
    notches, tips = _four_tips(points, notches)

    # Only the fingers and the edge of the palm are worth looking at.
    reach = points[tips, 0].max()
    near = points[points[:, 0] > reach - 7 * _WIDTH]
    corner = near.min(axis=0) - (0, 6)
    size = tuple(np.ceil(near.max(axis=0) + 6 - corner).astype(int))
    from_small = np.c_[turn, -corner]
    picture = cv2.warpAffine(small, from_small, size)
    # OpenCV takes fractions of a pixel as whole sixteenths.
    sixteenths = (16 * (points - corner)).astype(np.int32)
    hand = cv2.fillPoly(np.zeros(picture.shape, np.uint8), [sixteenths], 1, shift=4)
    labels = _separate(picture, hand.view(bool), points[notches] - corner, points[tips] - corner)
    labels *= (cv2.dilate(hand, disc(2)) > 0) & (picture > 0.6 * level)  # skin dims where it curves away
    for outer in 1, 4:  # a thumb may reach into either one's part of the picture
        own = labels == outer
        labels[own & ~largest_blob(own, opening=0)] = 0
    from_image = np.vstack([from_small, (0, 0, 1)]) @ resizing(image.shape, small.shape)
    return Fingers(_name(labels), from_image)


def _notches(outline: Points, width: float) -> tuple[Points, NDArray[np.intp]]:
    """The rotation that makes the fingers point right, and the indices where the outline turns inwards."""
    arm = max(2, round(0.35 * width))
    z = outline[:, 0] + 1j * outline[:, 1]
    before, after = z - np.roll(z, arm), np.roll(z, -arm) - z
    bend = _bend(z, arm)
    around = np.arange(-2 * arm, 2 * arm + 1)
    sharp = np.flatnonzero(bend > 35)
    neighbourhoods = bend[(sharp[:, None] + around) % len(z)]
    notches = sharp[neighbourhoods.argmax(axis=1) == 2 * arm]  # the sharpest point of each bend
    deep = np.maximum(bend, _bend(z, 3 * arm))[notches] > 90  # as those between a fist's knuckles are not
    if not 3 <= len(notches) <= 12 or deep.sum() < 2:
        raise AcquisitionError(NOT_FOUND)

    # Most of the outline runs along the fingers. Squaring makes opposite directions count as one.
    axis = np.exp(0.5j * np.angle(np.sum(after**2)))
    if np.sum((after - before)[notches] * axis.conj()).real < 0:  # the notches open towards the fingertips
        axis = -axis
    farthest_tip = z[(z / axis).real.argmax()]
    fingers = abs(z - farthest_tip) < 4 * width  # without the thumb, which points elsewhere
    axis *= np.exp(0.5j * np.angle(np.sum((after[fingers] / axis) ** 2)))
    return np.array([[axis.real, axis.imag], [-axis.imag, axis.real]]), notches


def _bend(outline: NDArray[Any], arm: int) -> NDArray[Any]:
    """By how many degrees an outline of complex numbers turns inwards between `arm` points back and ahead."""
    turn = (np.roll(outline, -arm) - outline) * (outline - np.roll(outline, arm)).conj()
    degrees = np.angle(turn, deg=True)
    return cv2.blur(np.where(degrees < -175, 180, degrees), (1, 3)).ravel()  # a slit turns right round


def _four_tips(points: Points, notches: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The three notches in a row whose four fingertips lie closest together, and those tips, from the top.

    This leaves a thumb out.
    """
    count, reach = len(points), points[:, 0]

    def tip(start: int, stop: int) -> int:
        """The point that lies farthest to the right on this stretch of the outline."""
        arc = np.arange(start, stop) % count
        return arc[reach[arc].argmax()]

    # The outline is a loop, so the notches are repeated before its start and after its end.
    around = np.r_[notches - count, notches, notches + count]
    choices = []
    for first in range(len(notches), 2 * len(notches)):
        before, a, b, c, after = around[first - 1 : first + 4]
        inner = tip(a, b), tip(b, c)
        # An outer finger is not much longer than its neighbour; beyond that the outline leads round the palm.
        left = tip(max(before, a - (inner[0] - a) % count - 2 * _WIDTH), a)
        right = tip(c, min(after, c + (c - inner[1]) % count + 2 * _WIDTH))
        tips = np.array([left, *inner, right])
        if (np.diff(points[tips, 1]) < -0.4 * _WIDTH).all():
            spread = np.ptp(points[tips], axis=0).sum()
            choices.append((spread, first, np.array([c, b, a]) % count, tips[::-1]))
    if not choices:
        raise AcquisitionError(NOT_FOUND)
    _, _, chosen_notches, chosen_tips = min(choices)
    return chosen_notches, chosen_tips


def _separate(
    picture: NDArray[Any], inside: NDArray[np.bool_], notches: Points, tips: Points
) -> NDArray[np.uint8]:
    """Number the fingers from the top. Each runs from its tip to where the grooves beside it end."""
    # A groove is a dark line along the rows, so the second derivative down the columns is high in it.
    depth = cv2.Sobel(cv2.GaussianBlur(picture, (11, 11), 2.2), -1, 0, 2)
    rows, columns = np.ogrid[: inside.shape[0], : inside.shape[1]]
    labels, webs = np.ones(inside.shape, np.uint8), []
    leeway = 0.4 * (notches[2, 1] - notches[0, 1])  # less than the way to the next groove
    for x, y in np.clip(notches.round().astype(int), 0, np.array(inside.shape[::-1]) - 1):
        gain = np.minimum(depth, 0.12) * (inside & (abs(rows - y) < leeway))
        gain[:, x:] = -picture[:, x:]  # beyond the notch, keep to the background
        gain[:, x:] -= inside[:, x:]
        gain[y, x] = 1000  # the groove must pass through its notch
        groove = best_path(gain, 0.06)

        # The web is where the groove fades out, on the way from the notch to the palm.
        along = depth[groove, columns[0]][x::-1]
        faint = np.clip(0.55 * np.median(along[: 2 * _WIDTH]), 0.012, 0.06)
        webs.append(x - np.cumsum(np.minimum(along - faint, 0.4 * faint)).argmax())
        end = min(webs[-1] + _WIDTH // 3, x)
        groove[:end] = groove[end]  # or it would turn along the crease at a finger's base
        labels += rows > groove
    if tips[:, 0].min() < np.median(webs) + 0.8 * _WIDTH:  # a thumb stands in for a finger
        raise AcquisitionError(NOT_FOUND)
    webs = np.maximum(webs, np.median(webs) - 0.7 * _WIDTH).tolist()  # one may run on into a line of the palm
    webs = [webs[0] - 0.7 * _WIDTH, *webs, webs[2] - 0.7 * _WIDTH]  # the palm's edge falls away at each side
    bases = np.convolve(webs, [0.5, 0.5], "valid")
    first_column, last_column = np.r_[0, bases], np.r_[0, tips[:, 0] + 2]  # of each label
    return labels * ((columns >= first_column[labels]) & (columns <= last_column[labels]))


def _name(labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Renumber so that the little finger, the shorter outer one, is last. Refuse what is not a hand."""
    widths = np.array([np.count_nonzero(labels == finger, axis=0) for finger in range(1, 5)])
    lengths = np.count_nonzero(widths, axis=1)
    width = widths.sum(axis=1) / np.maximum(lengths, 1)
    typical = np.median(width)
    stubby = lengths.min() <= 1.2 * typical or np.median(lengths) < 2 * typical
    if stubby or width.min() < 0.45 * typical or width.max() > 1.6 * typical:
        raise AcquisitionError(NOT_FOUND)

    # How far each tip reaches to the right, in widths of a finger.
    reach = -(widths[:, ::-1] > 0).argmax(axis=1) / typical
    # Perspective slants the row of tips, so the lengths count too, though a finger's base is less certain.
    lead = reach[0] - reach[3] + np.clip((lengths[0] - lengths[3]) / typical, -0.4, 0.4)
    index, middle, ring, little = reach if lead > 0 else reach[::-1]
    if index > middle + 0.5 or not -0.2 < ring - little < 3:
        raise AcquisitionError(NOT_FOUND)
    if abs(lead) < 0.2:
        raise AcquisitionError("index and little finger are equally long")
    return labels if lead > 0 else (5 - labels) * (labels > 0)


@kernel
def best_path(gain: NDArray[Any], bend: float) -> NDArray[np.int64]:
    """The row in each column of the path that gathers most `gain`. Each step up or down costs `bend`."""
    height, width = gain.shape
    # The best sum up to each pixel, column by column, between two rows that no path may enter.
    total = np.zeros((width + 1, height + 2), np.float32)
    total[:, 0] = total[:, -1] = -np.inf
    for x in range(width):
        for y in range(height):
            total[x + 1, y + 1] = gain[y, x] + max(total[x, y + 1], max(total[x, y], total[x, y + 2]) - bend)

    # Trace the path back from its best end.
    path = np.empty(width, np.int64)
    y = 1
    for row in range(1, height + 1):
        if total[width, row] > total[width, y]:
            y = row
    for x in range(width - 1, -1, -1):
        path[x] = y - 1
        if max(total[x, y - 1], total[x, y + 1]) - bend > total[x, y]:
            y += 1 if total[x, y + 1] > total[x, y - 1] else -1
    return path
