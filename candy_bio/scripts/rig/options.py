"""The options that `capture`, `calibrate` and `live` share."""

from pathlib import Path
from typing import Annotated

from candy_bio.scripts.options import option

DEFAULT_TEMPLATES = Path("templates")
DEFAULT_RIG = "sweet"
RIG = "The rig"
"""The heading of these options in --help."""

Rig = Annotated[
    str | None,
    option(
        "--rig",
        metavar="FILE",
        help=f"Your rig file, or a built-in rig: sweet, finger, dorsal or palm. Default: {DEFAULT_RIG}.",
        section=RIG,
    ),
]
Simulate = Annotated[
    bool, option("--simulate", help="Open no device, and simulate the frames of the rig.", section=RIG)
]
Replay = Annotated[
    list[Path] | None,
    option(
        metavar="FILE",
        help="Open no device, and replay this stored capture. Give it once for each presentation.",
        section=RIG,
    ),
]
Calibration = Annotated[
    Path | None,
    option(
        metavar="FILE",
        help="The file that `calibrate` wrote. Default: the one beside the rig file, if there is one.",
        section=RIG,
    ),
]
Prompt = Annotated[
    bool | None,
    option(
        "--prompt/--no-prompt",
        help="Wait for Enter before each recording, and ask about retakes. Default: on for a real rig, and "
        "at a terminal.",
        section=RIG,
    ),
]
Preview = Annotated[
    bool,
    option(
        "--preview",
        help="Show the live picture with its region and its problems, in a window or else in a file.",
        section=RIG,
    ),
]
