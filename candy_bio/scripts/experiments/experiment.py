"""`candy-bio verify`, `pad` and `vulnerability`. Each makes a `Request`, and prints its runs."""

import faulthandler
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from candy_bio.core.tasks import Task
from candy_bio.experiments.request import Request
from candy_bio.scripts import options, output
from candy_bio.scripts.console import prints_to_stderr, progress_bar, say

app = typer.Typer()


@app.command()
@options.with_options(asked=options.of_request("verify"))
def verify(
    protocols: Annotated[
        list[str],
        typer.Argument(
            metavar="PROTOCOL", help="P1 to P8, all, another name from `protocols list`, or a folder."
        ),
    ],
    asked: dict[str, Any],
    json: options.Json = False,
    table_format: options.Format = None,
) -> None:
    """Run verification protocols and print their error rates.

    Built-in pipelines: ridge, candy, mc, wld, rlt, pc, gabor, sift, cnn and resnet.
    """
    _run_and_print("verification", protocols, asked, json, table_format)


@app.command()
@options.with_options(asked=options.of_request("pad"))
def pad(
    asked: dict[str, Any],
    protocols: Annotated[
        list[str] | None,
        typer.Argument(metavar="PROTOCOL", help="Names from `protocols list`, or folders. Default: candy."),
    ] = None,
    json: options.Json = False,
    table_format: options.Format = None,
) -> None:
    """Train and test presentation attack detection (PAD).

    Built-in pipelines: texture, texture-one-class, multicue, multicue-one-class, normals-gmm, hog-svm,
    lbp-svm, fourier, bsif, lpq, tv-lbp, iqm and resnet.
    """
    _run_and_print("pad", protocols or ["candy"], asked, json, table_format)


@app.command()
@options.with_options(asked=options.of_request("vulnerability"))
def vulnerability(
    dataset: Annotated[
        str,
        typer.Argument(
            metavar="DATASET", help="dorsal, candy, vera, or a folder from `protocols new --vulnerability`."
        ),
    ],
    asked: dict[str, Any],
    json: options.Json = False,
    table_format: options.Format = None,
) -> None:
    """Judge a matcher under attack, alone and behind a detector, which by default is the protocol's own."""
    from candy_bio.protocols.named import folder_of

    protocol = dataset if "/" in dataset or folder_of(dataset) else f"{dataset}/vulnerability"
    _run_and_print("verification", [protocol], {"detector": "default"} | asked, json, table_format)


def _run_and_print(
    task: Task, protocols: list[str], asked: dict[str, Any], json: bool, table_format: str | None
) -> None:
    table_format = output.checked_format(table_format, json, asked.get("out"))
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
    try:
        print(render(study, table_format))
    finally:
        say(f"Scores, plots and report.html are in {folder}")
