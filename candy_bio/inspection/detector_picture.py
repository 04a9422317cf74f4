"""Drawing what an attack detector saw, and why it gave its score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from candy_bio.baselines.pad.classifiers import LinearVote
from candy_bio.baselines.pad.cues import RANGE_DEVIATIONS, Cue
from candy_bio.baselines.pad.features import MaterialCues, NormalHistogram, OrientedGradients
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.descriptors.texture import ORIENTATIONS, laplacian_of_gaussian
from candy_bio.imaging.intensity import for_display
from candy_bio.imaging.photometric.surface import reconstruct
from candy_bio.inspection.choices import Opened
from candy_bio.inspection.picture import ROW_INCHES, draw_image, draw_text, draw_trace, titled_rows
from candy_bio.inspection.reasons import Reasons
from candy_bio.inspection.saliency import Saliency, planes_of
from candy_bio.inspection.stages import Trace

_ATTACK, _BONA_FIDE = "#B2182B", "#2166AC"
_BLOCK_COLOURS = ("#E69F00", "#009E73", "#CC79A7")
_LEAST_FULL_COLOUR = 0.05
"""An effect stays pale if it is under this share of the distance between a model's two classes."""
_ROUNDING = 1e-12
_WHY_INCHES = 4.8

Row = tuple[float, Callable[[SubFigure], None]]
"""A height in inches, and the function that draws the row."""


def draw_detector(opened: Opened, traced: Trace, reasons: Reasons | None, title: Sequence[str]) -> Figure:
    """Draw rows for what the detector saw, and a last row for its reasons if it gave a score."""
    [value] = traced.stages["input"]
    steps = [link.step for link in opened.links]
    rows: list[Row] = []
    if isinstance(value, LitFrames) and steps and isinstance(steps[0], NormalHistogram | MaterialCues):
        columns = max(4, len(value.images))
        rows.append((2 * ROW_INCHES, partial(_draw_capture, value, steps[0], traced.failure)))
    else:
        shown = _without_vectors(opened, traced, reasons)
        used = len(shown.stages) + bool(shown.failure)
        columns = max(4, used)
        rows.append((ROW_INCHES, partial(draw_trace, trace=shown, parts=[""], columns=used)))

    for place, link in enumerate(opened.links):
        if isinstance(link.step, OrientedGradients) and link.name in traced.stages:
            rows.append((ROW_INCHES + 0.4, partial(_draw_gradients, opened, traced, place, reasons)))
    if reasons and (reasons.saliency or reasons.cues):
        least = _LEAST_FULL_COLOUR * opened.model.scale if opened.model else 0.0
        rows.append((_WHY_INCHES, partial(_draw_reasons, reasons, least)))

    figure, subfigures = titled_rows(title, columns, [height for height, _ in rows])
    subfigures[0].suptitle(traced.key, fontsize=9, parse_math=False)
    for subfigure, (_, draw) in zip(subfigures, rows, strict=True):
        draw(subfigure)
    return figure


def _without_vectors(opened: Opened, traced: Trace, reasons: Reasons | None) -> Trace:
    """Return the trace without the feature vectors that a later row shows in a clearer form."""
    hidden = [link.name for link in opened.links if isinstance(link.step, OrientedGradients)]
    if reasons and reasons.cues:
        hidden.append(opened.links[-2].name)
    return replace(traced, stages={name: one for name, one in traced.stages.items() if name not in hidden})


def _draw_capture(frames: LitFrames, step: Any, failure: str, row: SubFigure) -> None:
    """Draw the frames of a photometric set, and below them what the detector computes from them."""
    grid = row.add_gridspec(2, max(4, len(frames.images)))
    for index, (image, light) in enumerate(zip(frames.images, frames.lights, strict=False)):
        title = "light ({:.2f}, {:.2f}, {:.2f})".format(*light)
        draw_image(row.add_subplot(grid[0, index]), image, title, vmax=1)
    try:
        surface = reconstruct(frames)
    except AcquisitionError:
        draw_text(row.add_subplot(grid[1, :]), failure)
        return

    normals, albedo, region = (row.add_subplot(grid[1, index]) for index in range(3))
    colours = np.clip(surface.normals + 1, 0, 2) / 2 * surface.region[..., None]
    draw_image(normals, colours, "normals (x, y, z as RGB)")
    draw_image(albedo, for_display(surface.albedo), "albedo", vmax=1)
    draw_image(region, surface.region, "region")
    last = row.add_subplot(grid[1, 3])
    if isinstance(step, NormalHistogram):
        shares = np.sqrt(surface.histogram(step.bins))
        last.imshow(shares, origin="lower", extent=(-90, 90, -90, 90), cmap="magma")
        last.set_title("histogram (square root)", fontsize=9)
        last.set_xlabel("degrees to the y-z plane", fontsize=8)
        last.set_ylabel("degrees to the x-y plane", fontsize=8)
        last.tick_params(labelsize=8)
    elif failure:
        draw_text(last, failure)
    else:
        ratio = frames.bands[950] / np.maximum(frames.bands[850], 1e-3)
        top = float(np.percentile(ratio[surface.region], 99))
        draw_image(last, ratio * surface.region, "950 nm over 850 nm", vmax=top)


def _draw_gradients(
    opened: Opened, traced: Trace, place: int, reasons: Reasons | None, row: SubFigure
) -> None:
    """Draw the filtered image, and the histograms of one block at each scale.

    These are Figures 2 and 5 of the dorsal-hand paper. `place` is the index of the gradients' step. The
    blocks are those nearest to where the map is strongest, or without a map those nearest to the middle.
    """
    step = opened.links[place].step
    [patch], [vectors] = list(traced.stages.values())[place : place + 2]
    filtered_axes, *histograms = row.subplots(1, 1 + len(step.cells))
    filtered = laplacian_of_gaussian(patch, step.sigma)
    reach = float(np.percentile(np.abs(filtered), 99))
    draw_image(filtered_axes, filtered, "Laplacian of Gaussian, and the blocks", vmin=-reach, vmax=reach)

    point = np.array(patch.shape) / 2
    if reasons and reasons.saliency and reasons.saliency.effects.shape == patch.shape:
        strength = np.abs(reasons.saliency.effects)
        point = np.argwhere(strength == strength.max()).mean(axis=0)
    classifier = opened.links[-1].step
    is_voting = reasons and isinstance(classifier, LinearVote) and place == len(opened.links) - 2
    margins = classifier.margins([vectors])[0] if is_voting else []

    for scale, (axes, cell, vector) in enumerate(zip(histograms, step.cells, vectors, strict=True)):
        blocks = vector.reshape(*(np.array(patch.shape) // cell - 1), 4 * ORIENTATIONS)
        top, left = np.clip(np.round(point / cell).astype(int) - 1, 0, np.array(blocks.shape[:2]) - 1)
        colour = _BLOCK_COLOURS[scale % len(_BLOCK_COLOURS)]
        corner = left * cell - 0.5, top * cell - 0.5
        outline = Rectangle(corner, 2 * cell, 2 * cell, fill=False, color=colour, linewidth=2, clip_on=False)
        filtered_axes.add_patch(outline)
        title = f"one block, with cells of {cell} pixels"
        if len(margins):
            vote = "bona fide" if margins[scale] >= 0 else "attack"
            title += f"\nthis scale's SVM votes {vote} ({margins[scale]:+.2f})"
        _draw_block(axes, blocks[top, left], colour, title)


def _draw_block(axes: Axes, block: Any, colour: str, title: str) -> None:
    """Draw the histograms of a block's four cells, side by side."""
    axes.bar(np.arange(len(block)) + 0.5, block, color=colour)
    for edge in range(ORIENTATIONS, len(block), ORIENTATIONS):
        axes.axvline(edge, color="0.6", linewidth=0.6)
    names = ["top\nleft", "top\nright", "bottom\nleft", "bottom\nright"]
    axes.set_xticks(ORIENTATIONS * (np.arange(4) + 0.5), names)
    axes.set_xlim(0, len(block))
    axes.set_xlabel("each cell's gradients, from 0° to 180°", fontsize=8)
    axes.set_title(title, fontsize=9)
    axes.tick_params(labelsize=7, bottom=False)


def _draw_reasons(reasons: Reasons, least_full_colour: float, row: SubFigure) -> None:
    """Draw the map and the cues side by side, or whichever of them there is."""
    panels = list(row.subplots(1, bool(reasons.saliency) + bool(reasons.cues), squeeze=False)[0])
    if reasons.saliency:
        _draw_map(panels[0], reasons.picture, reasons.saliency, least_full_colour)
    if reasons.cues:
        _draw_cues(panels[-1], reasons.cues)


def _draw_map(axes: Axes, picture: Any, saliency: Saliency, least_full_colour: float) -> None:
    """Draw the picture in pale grey, in red where it lowers the score and in blue where it raises it."""
    grey = planes_of(picture).mean(axis=0)
    axes.imshow(for_display(grey), cmap="gray")
    limit = max(float(np.abs(saliency.effects).max()), least_full_colour, _ROUNDING)
    colours = axes.imshow(saliency.effects, cmap="RdBu", vmin=-limit, vmax=limit, alpha=0.7)
    axes.set_title("which parts moved the score", fontsize=9)
    axes.set(xticks=[], yticks=[])

    if saliency.from_bona_fide:
        caption = [
            "Each part is compared with the same place in bona fide pictures.",
            f"With every part replaced, the score is {saliency.replaced_score:.3g}.",
        ]
    else:
        caption = [
            "Each part is compared with the rest of this picture,",
            "so marks that cover all of it do not show.",
        ]
    if saliency.refused:
        caption.append(f"The detector refused {saliency.refused} replacements, which are left out.")
    axes.set_xlabel("\n".join(caption), fontsize=8)

    bar = axes.figure.colorbar(colours, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    labels = [f"{-limit:+.2g}\ntowards\nattack", "0", f"{limit:+.2g}\ntowards\nbona fide"]
    bar.set_ticks([-limit, 0, limit], labels=labels, fontsize=8)


def _draw_cues(axes: Axes, cues: Sequence[Cue]) -> None:
    """Draw each cue as a line on one axis of standard deviations, with its value and range at the right."""
    places = np.arange(len(cues))
    deviations = [cue.deviations for cue in cues]
    colours = [_BONA_FIDE if cue.in_range else _ATTACK for cue in cues]
    axes.axvspan(-RANGE_DEVIATIONS, RANGE_DEVIATIONS, color=_BONA_FIDE, alpha=0.12, linewidth=0)
    axes.hlines(places, 0, deviations, colors=colours, linewidth=1)
    axes.scatter(deviations, places, c=colours, s=18)

    reach = 1.3 * max(10, *map(abs, deviations))  # a tick at 10 shows that the axis is not linear
    axes.set_xscale("symlog", linthresh=RANGE_DEVIATIONS, linscale=0.6)
    ticks = [0] + [sign * size for size in (3, 10, 30, 100, 1000) if size < reach for sign in (-1, 1)]
    axes.minorticks_off()
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.set(xlim=(-reach, reach), ylim=(len(cues) - 0.5, -0.5))
    axes.set_yticks(places, [cue.name for cue in cues], parse_math=False)
    axes.set_xlabel(
        f"standard deviations from the bona fide mean\n(logarithmic beyond ±{RANGE_DEVIATIONS:g})", fontsize=8
    )
    axes.set_title("each cue against the bona fide range (shaded)", fontsize=9)
    axes.tick_params(labelsize=8)

    values = axes.secondary_yaxis("right")
    values.set_yticks(places, [f"{cue.value:.3g}  ({cue.low:.3g} to {cue.high:.3g})" for cue in cues])
    values.set_ylabel("value (bona fide range)", fontsize=8)
    values.tick_params(labelsize=7, right=False)
