"""Pictures of what a pipeline makes of a sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames, mask_of
from candy_bio.imaging.photometric.surface import reconstruct

_OUTLINE = "#E69F00"
_REFERENCE, _PROBE = np.array([0.9, 0.45, 0.0]), np.array([0.1, 0.55, 1.0])  # they add up to white
_COLUMN_INCHES = 3.0


@dataclass(frozen=True)
class Trace:
    key: str
    stages: Mapping[str, Sequence[Any]]
    """By step, starting with "input": the output for each part."""
    failure: str = ""

    @property
    def templates(self) -> list[Any]:
        return list(list(self.stages.values())[-1])


@dataclass(frozen=True)
class Match:
    score: float
    probe_to_reference: NDArray[np.floating] | None
    """A 2x3 affine matrix."""


def draw_stages(
    traces: Sequence[Trace], matches: Sequence[Match], parts: Sequence[str], title: str
) -> Figure:
    """A row for each sample and a column for each step; with matches, a last row of overlaid templates."""
    columns = max(2, *(len(trace.stages) + bool(trace.failure) for trace in traces))
    heights = [2.7] * len(traces) + [2.0 if len(parts) > 1 else 2.7] * bool(matches)
    figure = _figure(title, (columns * _COLUMN_INCHES, sum(heights) + 0.4))
    rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    roles = ("reference: ", "probe: ") if len(traces) == 2 else ("",)
    for row, role, trace in zip(rows, roles, traces, strict=False):
        row.suptitle(role + trace.key, fontsize=9, parse_math=False)
        grid = row.add_gridspec(len(parts), columns)
        for column, (name, values) in enumerate(trace.stages.items()):
            for index, value in enumerate(values):
                axes = row.add_subplot(grid[:, column] if len(values) == 1 else grid[index, column])
                _show(axes, value, f"{name}: {parts[index]}" if len(values) > 1 else name)
        if trace.failure:
            _say(row.add_subplot(grid[:, len(trace.stages)]), trace.failure)
    if matches:
        rows[-1].suptitle("reference in orange, probe in blue, both in white", fontsize=9)
        cells = rows[-1].subplots(1, len(parts), squeeze=False)[0]
        for axes, part, match, *pair in zip(
            cells, parts, matches, *(t.templates for t in traces), strict=True
        ):
            _overlay(axes, pair, match, part)
    return figure


def draw_capture(frames: LitFrames, title: str) -> Figure:
    """The frames of a photometric set, and the normals, albedo, region and histogram that they give."""
    columns = max(4, len(frames.images))
    figure = _figure(title, (columns * _COLUMN_INCHES, 5.4))
    grid = figure.add_gridspec(2, columns)
    for index, (image, light) in enumerate(zip(frames.images, frames.lights, strict=True)):
        _image(
            figure.add_subplot(grid[0, index]), image, "light ({:.2f}, {:.2f}, {:.2f})".format(*light), vmax=1
        )
    try:
        surface = reconstruct(frames)
    except AcquisitionError as error:
        _say(figure.add_subplot(grid[1, :]), f"no response: {error}")
        return figure
    normals, albedo, region, histogram = (figure.add_subplot(grid[1, index]) for index in range(4))
    _image(
        normals,
        np.clip(surface.normals + 1, 0, 2) / 2 * surface.region[..., None],
        "normals (x, y, z as RGB)",
    )
    _image(albedo, surface.albedo, "albedo", vmax=float(np.percentile(surface.albedo, 99.9)))
    _image(region, surface.region, "region")
    histogram.imshow(np.sqrt(surface.histogram()), origin="lower", extent=(-90, 90, -90, 90), cmap="magma")
    histogram.set_title("histogram (square root)", fontsize=9)
    histogram.set_xlabel("degrees to the y-z plane", fontsize=8)
    histogram.set_ylabel("degrees to the x-y plane", fontsize=8)
    histogram.tick_params(labelsize=8)
    return figure


def _figure(title: str, inches: tuple[float, float]) -> Figure:
    figure = Figure(figsize=inches, layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    return figure


def _picture(value: Any) -> NDArray[Any] | None:
    """The array to draw for a step's output: itself, or the first that it holds."""
    if isinstance(value, LitFrames):
        return value.images.mean(axis=0)
    if isinstance(value, np.ndarray):
        return value if value.ndim and value.size else None
    items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()
    return next((picture for picture in map(_picture, items) if picture is not None), None)


def _is_image(picture: NDArray[Any] | None) -> bool:
    return picture is not None and picture.ndim == 2 and min(picture.shape) >= 8


def _show(axes: Axes, value: Any, title: str) -> None:
    picture = _picture(value)
    if picture is None:
        _say(axes, f"{title}: nothing to draw")
    elif _is_image(picture):
        mask = mask_of(picture)
        inside = np.asarray(picture, np.float32)[mask if mask.any() else ...]
        low, high = (0, 1) if picture.dtype == bool else np.nanpercentile(inside, [1, 99.9])
        _image(axes, picture, title, vmin=low, vmax=high)
        if mask.any() and not mask.all():
            axes.contour(mask, [0.5], colors=_OUTLINE, linewidths=0.7)
    else:
        axes.plot(np.abs(picture.ravel()) if np.iscomplexobj(picture) else picture.ravel(), linewidth=0.6)
        axes.set_title(f"{title} {picture.shape}", fontsize=9, parse_math=False)
        axes.tick_params(labelsize=7)


def _overlay(axes: Axes, templates: Sequence[Any], match: Match, part: str) -> None:
    title = f"{part} score {match.score:.4f}".strip()
    pictures = [_picture(template) for template in templates]
    if not all(map(_is_image, pictures)):
        return _say(axes, title)
    reference, probe = map(_strength, pictures)
    aligned = match.probe_to_reference is not None
    matrix = np.asarray(match.probe_to_reference if aligned else np.eye(2, 3), np.float64)
    probe = cv2.warpAffine(probe, matrix, reference.shape[::-1])
    blend = np.clip(reference[..., None] * _REFERENCE + probe[..., None] * _PROBE, 0, 1)
    _image(axes, blend, title if aligned else f"{title} (not aligned)")


def _strength(picture: Any) -> NDArray[Any]:
    positive = np.clip(np.nan_to_num(np.asarray(picture, np.float32)), 0, None) * mask_of(picture)
    return np.clip(positive / np.percentile(positive[positive > 0], 95), 0, 1) if positive.any() else positive


def _image(axes: Axes, image: NDArray[Any], title: str, vmin: float = 0, vmax: float | None = None) -> None:
    axes.imshow(np.asarray(image, np.float32), cmap="gray", vmin=vmin, vmax=vmax)
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set_axis_off()


def _say(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text.replace(": ", ":\n"), ha="center", va="center", wrap=True, parse_math=False)
    axes.set_axis_off()
