"""The operator's view: each infrared camera's picture, with its regions and its problems drawn on it."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.files import atomic_file
from candy_bio.hardware.devices.station import Frames, Station
from candy_bio.hardware.quality import assess, region_mask
from candy_bio.rigs import Camera, Step

Picture = NDArray[np.uint8]
"""(H, W, 3), in RGB."""

TITLE = "candy-bio preview"
PANEL_HEIGHT, PANEL_WIDTH = 480, 640
CAPTION_LINES, LINE_HEIGHT, LINE_LENGTH = 5, 22, 68
GREEN, ORANGE, RED, WHITE = (60, 220, 90), (255, 170, 0), (255, 40, 40), (255, 255, 255)


class Preview:
    """Shows a station's frames in a window. If there is no screen, it keeps the picture `file` up to date."""

    def __init__(self, station: Station, file: Path) -> None:
        from matplotlib import pyplot

        self._station, self.file = station, file
        width = PANEL_WIDTH * len(station.rig.cameras_for(None))
        height = PANEL_HEIGHT + CAPTION_LINES * LINE_HEIGHT
        with pyplot.rc_context({"toolbar": "none"}):
            self._figure = pyplot.figure(TITLE, figsize=(width / 100, height / 100), dpi=100)
        # This also rules out matplotlib's web back end, which would open a port.
        self.has_window = self._figure.canvas.required_interactive_framework is not None
        if self.has_window:
            axes = self._figure.add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._shown = axes.imshow(np.zeros((height, width, 3), np.uint8))
            self._figure.show()

    def show(self, frames: Frames, steps: Sequence[Step] | None = None) -> None:
        """Draw one recording. It has a frame for each of `steps`, or by default for the rig's sequence."""
        rig = self._station.rig
        panels = [
            _panel(self._station, camera, steps or rig.steps_for(camera), frames[camera.name])
            for camera in rig.cameras_for(None)
        ]
        picture = np.hstack(panels)
        if self.has_window:
            self._shown.set_data(picture)
            self._figure.canvas.draw_idle()
            self.respond()
        else:
            self._write(picture)

    def respond(self) -> None:
        """Let the window be redrawn, moved or closed."""
        from matplotlib import pyplot

        if pyplot.fignum_exists(TITLE):
            self._figure.canvas.flush_events()

    def close(self) -> None:
        from matplotlib import pyplot

        pyplot.close(self._figure)

    def _write(self, picture: Picture) -> None:
        """Replace the preview file in one step, so that a viewer never reads half of a picture."""
        _, png = cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_file(self.file, overwrite=True, durable=False) as scratch:
            scratch.write_bytes(png.tobytes())


def _panel(
    station: Station, camera: Camera, steps: Sequence[Step], frames: Sequence[NDArray[Any]]
) -> Picture:
    """Draw one camera's picture above its caption.

    The brightness is not stretched, so that the operator sees the true exposure.
    """
    assessment = assess(station.rig, camera, steps, frames)
    colour = ORANGE if assessment.problems else GREEN
    grey = cv2.convertScaleAbs(assessment.frame, alpha=255 / camera.full_scale)
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    picture[assessment.frame >= camera.full_scale] = RED

    scale = min(PANEL_HEIGHT / grey.shape[0], PANEL_WIDTH / grey.shape[1])
    picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for placement in assessment.placements:
        region = cv2.resize(region_mask([placement], grey.shape).view(np.uint8), picture.shape[1::-1])
        outlines, _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, colour, 2)

    panel = np.zeros((PANEL_HEIGHT + CAPTION_LINES * LINE_HEIGHT, PANEL_WIDTH, 3), np.uint8)
    left = (PANEL_WIDTH - picture.shape[1]) // 2
    panel[: picture.shape[0], left : left + picture.shape[1]] = picture

    title = f"camera {camera.name}" + " (SIMULATED)" * station.simulated
    if assessment.level is not None:
        title += f": skin at {assessment.level:.0%} of full scale"
    _write_line(panel, 0, title, WHITE)
    verdict = textwrap.wrap(
        "; ".join(assessment.problems) or "good", LINE_LENGTH, max_lines=CAPTION_LINES - 1
    )
    for number, line in enumerate(verdict, 1):
        _write_line(panel, number, line, colour)
    return panel


def _write_line(panel: Picture, number: int, text: str, colour: tuple[int, int, int]) -> None:
    """Write line `number` of a panel's caption, counting from 0."""
    baseline = PANEL_HEIGHT + (number + 1) * LINE_HEIGHT - 5
    cv2.putText(panel, text, (8, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
