"""The options that `capture`, `calibrate` and `live` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_RIG = "sweet"

Rig = Annotated[
    str, Option("--rig", metavar="FILE", help="Your rig file; `capture --show-rig` prints one to fill in.")
]
Simulate = Annotated[bool, Option("--simulate", help="Render the rig's frames; no device is opened.")]
Replay = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Take the frames from this stored capture, once for each presentation."),
]
Calibration = Annotated[
    Path | None,
    Option(metavar="FILE", help="What `calibrate` wrote. Default: the one beside the rig file, if any."),
]
Prompt = Annotated[bool, Option(help="Wait for Enter before each recording, and ask about retakes.")]
