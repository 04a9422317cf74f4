"""The options that `capture`, `calibrate` and `live` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_RIG = "sweet"

Rig = Annotated[
    str | None,
    Option(
        "--rig",
        metavar="FILE",
        help=f"Your rig file, or a built-in rig that `capture --show-rig` prints. Default: {DEFAULT_RIG}.",
    ),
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
Prompt = Annotated[
    bool | None,
    Option(
        "--prompt/--no-prompt",
        help="Wait for Enter before each recording, and ask about retakes. "
        "Default: on a real rig, or at a terminal.",
    ),
]
Preview = Annotated[
    bool,
    Option(
        "--preview", help="Show the live picture with its region and problems, in a window or else a file."
    ),
]
