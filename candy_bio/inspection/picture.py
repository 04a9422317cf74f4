"""Drawing what each step of a pipeline makes of a sample, and two templates laid over each other."""

import textwrap
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

from candy_bio.core.samples import LitFrames, mask_of
from candy_bio.imaging.specks import white_level
from candy_bio.inspection.stages import Match, Trace, is_image

COLUMN_INCHES, ROW_INCHES = 3.0, 2.7
_OUTLINE = "#E69F00"
_REFERENCE, _PROBE = np.array([0.9, 0.45, 0.0]), np.array([0.1, 0.55, 1.0])  # they add up to white
_LETTERS_PER_COLUMN = 34


def titled_rows(
    title: Sequence[str], columns: int, heights: Sequence[float]
) -> tuple[Figure, list[SubFigure]]:
    """Make a figure with these lines as its title, and a row of each height in inches."""
    lines = [part for line in title for part in textwrap.wrap(line, columns * _LETTERS_PER_COLUMN)]
    inches = columns * COLUMN_INCHES, sum(heights) + 0.2 * (len(lines) + 1)
    figure = Figure(figsize=inches, layout="constrained")
    figure.suptitle("\n".join(lines), fontsize=11, parse_math=False)
    return figure, list(figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0])


def draw_stages(
    traces: Sequence[Trace], matches: Sequence[Match], parts: Sequence[str], title: Sequence[str]
) -> Figure:
    """Draw a row for each sample, with a column for each step. Add a row of overlaid templates for a pair."""
    columns = max(2, *(len(trace.stages) + bool(trace.failure) for trace in traces))
    heights = [ROW_INCHES] * len(traces)
    if matches:
        heights.append(2.0 if len(parts) > 1 else ROW_INCHES)
    figure, rows = titled_rows(title, columns, heights)
    roles = ("reference: ", "probe: ") if len(traces) == 2 else ("",)
    for row, role, trace in zip(rows, roles, traces, strict=False):
        row.suptitle(role + trace.key, fontsize=9, parse_math=False)
        draw_trace(row, trace, parts, columns)
    if matches:
        rows[-1].suptitle("reference in orange, probe in blue, both in white", fontsize=9)
        cells = rows[-1].subplots(1, len(parts), squeeze=False)[0]
        pairs = zip(*(trace.templates for trace in traces), strict=True)
        for axes, part, match, pair in zip(cells, parts, matches, pairs, strict=True):
            _overlay(axes, pair, match, part)
    return figure


def draw_trace(row: SubFigure, trace: Trace, parts: Sequence[str], columns: int) -> None:
    """Draw each step's output in a column. If a step rejected the sample, add a column with the reason."""
    grid = row.add_gridspec(len(parts), columns)
    for column, (name, values) in enumerate(trace.stages.items()):
        for index, value in enumerate(values):
            axes = row.add_subplot(grid[:, column] if len(values) == 1 else grid[index, column])
            _show(axes, value, f"{name}: {parts[index]}" if len(values) > 1 else name)
    if trace.failure:
        draw_text(row.add_subplot(grid[:, len(trace.stages)]), trace.failure)


def _picture(value: Any) -> NDArray[Any] | None:
    """Return the array to draw for a step's output: the output itself, or the first array that it holds."""
    if isinstance(value, LitFrames):
        return value.images.mean(axis=0)
    if isinstance(value, np.ndarray):
        return value if value.ndim and value.size else None
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return next((picture for picture in map(_picture, value) if picture is not None), None)
    return None


def _show(axes: Axes, value: Any, title: str) -> None:
    """Draw a step's output as a picture with its mask outlined, or as a curve if it is a vector."""
    picture = _picture(value)
    if picture is None:
        draw_text(axes, f"{title}: nothing to draw")
    elif is_image(picture):
        mask = mask_of(picture)
        inside = np.asarray(picture, np.float32)[mask if mask.any() else ...]
        low, high = (0, 1) if picture.dtype == bool else np.nanpercentile(inside, [1, 99.9])
        high = min(high, white_level(inside, float(high)))  # specks must not darken the rest
        draw_image(axes, picture, title, vmin=low, vmax=high)
        if mask.any() and not mask.all():
            axes.contour(mask, [0.5], colors=_OUTLINE, linewidths=0.7)
    else:
        axes.plot(np.abs(picture.ravel()) if np.iscomplexobj(picture) else picture.ravel(), linewidth=0.6)
        axes.set_title(f"{title} {picture.shape}", fontsize=9, parse_math=False)
        axes.tick_params(labelsize=7)


def _overlay(axes: Axes, templates: Sequence[Any], match: Match, part: str) -> None:
    """Draw a reference's template and a probe's on top of each other, aligned if the matcher says how."""
    title = f"{part} score {match.score:.4f}".strip()
    pictures = [_picture(template) for template in templates]
    if not all(map(is_image, pictures)):
        return draw_text(axes, title)
    reference, probe = map(_strength, pictures)
    aligned = match.probe_to_reference is not None
    matrix = np.asarray(match.probe_to_reference if aligned else np.eye(2, 3), np.float64)
    probe = cv2.warpAffine(probe, matrix, reference.shape[::-1])
    blend = np.clip(reference[..., None] * _REFERENCE + probe[..., None] * _PROBE, 0, 1)
    draw_image(axes, blend, title if aligned else f"{title} (not aligned)")


def _strength(picture: Any) -> NDArray[Any]:
    """Scale a template's positive values to the range from 0 to 1, for blending."""
    positive = np.clip(np.nan_to_num(np.asarray(picture, np.float32)), 0, None) * mask_of(picture)
    return np.clip(positive / np.percentile(positive[positive > 0], 95), 0, 1) if positive.any() else positive


def draw_image(
    axes: Axes, image: NDArray[Any], title: str, vmin: float = 0, vmax: float | None = None
) -> None:
    """Draw a grey or RGB picture with a title and no axes."""
    axes.imshow(np.asarray(image, np.float32), cmap="gray", vmin=vmin, vmax=vmax)
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set_axis_off()


def draw_text(axes: Axes, text: str) -> None:
    """Write a message in place of a picture."""
    lines = [textwrap.fill(line, _LETTERS_PER_COLUMN) for line in text.replace(": ", ":\n").splitlines()]
    axes.text(0.5, 0.5, "\n".join(lines), ha="center", va="center", parse_math=False)
    axes.set_axis_off()
