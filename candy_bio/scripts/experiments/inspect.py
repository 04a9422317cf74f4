"""`candy-bio inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.core import assignments
from candy_bio.core.errors import InputError
from candy_bio.scripts import options
from candy_bio.scripts.console import say

app = typer.Typer()


@app.command()
def inspect(
    samples: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SAMPLE [PROBE]",
            help="Image or capture files, or keys or template ids of a protocol. Default: its first.",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Where keys are looked up. Default: P5, or candy with --pad."),
    ] = None,
    pad: Annotated[bool, typer.Option("--pad", help="Show what attack detection sees.")] = False,
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    pipeline: Annotated[
        str | None,
        typer.Option(
            "--pipeline", "-p", metavar="P", help="As for `verify` or `pad`. Default: the protocol's."
        ),
    ] = None,
    settings: options.Settings = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Ends in .png, .svg or .pdf.")
    ] = Path("inspect.png"),
    subjects: options.Subjects = None,
    seed: options.Seed = 0,
    cache: options.Cache = None,
) -> None:
    """Draw one sample, or one pair, stage by stage."""
    from candy_bio.inspection.api import inspect
    from candy_bio.metrics.plots.drawing import check_picture_name, save_figure

    check_picture_name(out)
    if any(out.resolve() == Path(sample).resolve() for sample in samples or ()):
        raise InputError(f"{out} is the image to inspect; choose another name for the picture")
    figure = inspect(
        *samples or (),
        protocol=protocol,
        pad=pad,
        data=data,
        anatomy=anatomy,
        pipeline=pipeline,
        settings=assignments.settings(settings),
        subjects=subjects,
        seed=seed,
        cache=cache,
    )
    save_figure(figure, out, dpi=130, overwrite=True)
    say(f"Wrote {out}")
