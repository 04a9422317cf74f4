"""`candy-bio inspect`."""

from pathlib import Path
from typing import Annotated, cast

import typer

from candy_bio.core import assignments
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.scripts import options
from candy_bio.scripts.console import harmless, prints_to_stderr, progress_bar, say
from candy_bio.scripts.models.deciding import AllowChangedCode, Criterion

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
        typer.Option(
            metavar="NAME",
            help="Where keys are looked up, and what is fitted on. "
            "Default: the model's, or P5, or candy with --pad.",
        ),
    ] = None,
    pad: Annotated[
        bool, typer.Option("--pad", help="Show what an attack detector sees, and why it decides.")
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Use this run's model, and show its decision. Nothing is fitted."),
    ] = None,
    criterion: Criterion = None,
    allow_changed_code: AllowChangedCode = False,
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    pipeline: Annotated[
        str | None,
        typer.Option(
            "--pipeline",
            "-p",
            metavar="P",
            help="As for `verify` or `pad`. Default: the protocol's. With --model, only your own code.",
        ),
    ] = None,
    settings: options.Settings = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Ends in .png, .svg or .pdf.")
    ] = Path("inspect.png"),
    subjects: options.Subjects = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=2**32 - 1, help="As for `verify`. Default: the model's, or 0."),
    ] = None,
    cache: options.Cache = None,
) -> None:
    """Draw one sample, or one pair, stage by stage, and why a detector decided."""
    from candy_bio.inspection.api import examine
    from candy_bio.inspection.choices import Choices
    from candy_bio.metrics.plots.drawing import check_picture_name, save_figure

    check_picture_name(out)
    if any(out.resolve() == Path(sample).resolve() for sample in samples or ()):
        raise InputError(f"{out} is the image to inspect; choose another name for the picture")
    with prints_to_stderr(), progress_bar() as progress:
        choices = Choices(
            samples=samples or (),
            protocol=protocol,
            pad=pad,
            model=model,
            criterion=criterion,
            allow_changed_code=allow_changed_code,
            data=data,
            anatomy=cast("Anatomy | None", anatomy),
            pipeline=pipeline,
            settings=assignments.settings(settings),
            subjects=subjects,
            seed=seed,
            cache=cache,
            progress=progress,
            say=say,
        )
        inspection = examine(choices)
    for line in inspection.findings:
        print(harmless(line))
    save_figure(inspection.figure, out, dpi=130, overwrite=True)
    say(f"Wrote {out}")
