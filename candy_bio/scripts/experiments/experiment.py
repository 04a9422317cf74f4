"""`candy-bio verify`, `pad` and `vulnerability`. Each makes a `Request`, and `carry_out` does the work.

Their options are declared in `experiments/request.py`.
"""

import faulthandler
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from candy_bio.core.tasks import Task
from candy_bio.experiments.request import DEFAULTS, Request
from candy_bio.scripts import options, output
from candy_bio.scripts.console import prints_to_stderr, progress_bar, say

if TYPE_CHECKING:
    from candy_bio.runs.run import Run


@options.with_options(asked=options.request_options("verify"))
def verify(
    protocols: Annotated[
        list[str],
        Argument(
            metavar="PROTOCOL",
            help="One or more folders from `candy-bio protocols new`, or built-in names such as P5. "
            "`candy-bio protocols list` shows the names, and all stands for P1 to P8.",
        ),
    ],
    asked: dict[str, Any],
    json: options.Json = False,
    table_format: options.Format = None,
) -> None:
    """Measure how well a matcher tells hands or fingers apart.

    It compares the protocol's probes with its references, sets a threshold on the dev group, and prints the
    error rates on the eval group. The scores, the plots and report.html go into a run folder.

    Built-in pipelines: ridge, candy, mc, wld, rlt, pc, gabor, sift, cnn, resnet and dinov2.
    """
    _run_and_print("verification", protocols, asked, output.chosen_format(table_format, json))


@options.with_options(asked=options.request_options("pad"))
def pad(
    asked: dict[str, Any],
    protocols: Annotated[
        list[str] | None,
        Argument(
            metavar="PROTOCOL",
            help="One or more folders from `candy-bio protocols new --pad`, or names from `candy-bio "
            "protocols list`. Default: candy.",
        ),
    ] = None,
    json: options.Json = False,
    table_format: options.Format = None,
) -> None:
    """Train and test presentation attack detection (PAD).

    It trains a detector to tell real hands from copies, sets its threshold, and prints the error rates on the
    eval group. The scores, the plots and report.html go into a run folder.

    Built-in pipelines: texture, texture-one-class, multicue, multicue-one-class, normals-gmm, hog-svm,
    lbp-svm, fourier, bsif, lpq, tv-lbp, iqm, resnet and dinov2.
    """
    _run_and_print("pad", protocols or ["candy"], asked, output.chosen_format(table_format, json))


@options.with_options(asked=options.request_options("vulnerability"))
def vulnerability(
    dataset: Annotated[
        str,
        Argument(
            metavar="DATASET",
            help="A folder from `candy-bio protocols new --vulnerability`, or dorsal, candy or vera.",
        ),
    ],
    asked: dict[str, Any],
    json: options.Json = False,
    table_format: options.Format = None,
) -> None:
    """Measure how often attacks get past a matcher.

    The rates are given for the matcher alone, and with an attack detector in front of it. The detector is the
    protocol's own unless you give --detector.
    """
    from candy_bio.protocols.named import folder_of

    is_whole_name = "/" in dataset or folder_of(dataset)
    protocol = dataset if is_whole_name else f"{dataset}/vulnerability"
    asked.setdefault("detector", "default")
    _run_and_print("verification", [protocol], asked, output.chosen_format(table_format, json))


def _run_and_print(task: Task, protocols: list[str], asked: dict[str, Any], format: str) -> None:
    """Carry out the experiment with the options that were `asked`, and print its report."""
    output.check_run_folder(asked.get("out"))
    output.check_table_options(format, asked.get("figures"), asked["details"], figures_have_other_use=True)
    from candy_bio.experiments.api import carry_out
    from candy_bio.reports import render

    faulthandler.enable(sys.__stderr__ or 2)  # a crash in a step's native code then says where it was
    with prints_to_stderr(), progress_bar() as progress:
        request = Request(
            task=task,
            protocols=protocols,
            command=output.command_line(),
            runs_folder=Path("runs"),
            progress=progress,
            **asked,
        )
        study, folder = carry_out(request)
    if asked.get("impostors") == str(DEFAULTS["impostors"]):
        _note_unused_impostors(study.runs)
    try:
        print(render(study, format))
    finally:  # even if stdout is closed, the user must learn where the work was saved
        say(f"Scores, plots and report.html are in {folder}")


def _note_unused_impostors(runs: Sequence["Run"]) -> None:
    """Name the protocols that have their own trials.

    A protocol notes an unused --impostors itself, but it cannot tell the default from a 3 that was typed.
    """
    from candy_bio.protocols.builtin.candy import CHANNELS

    for name in dict.fromkeys(run.job.protocol.name for run in runs if run.job):
        if name not in CHANNELS:
            say(f"note: --impostors is for P1 to P8; {name} has its own trials.")
