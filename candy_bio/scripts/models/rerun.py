"""`candy-bio rerun`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from candy_bio.core.files import require_unused
from candy_bio.scripts import options
from candy_bio.scripts.console import harmless, prints_to_stderr, progress_bar, say
from candy_bio.scripts.models.deciding import REJECTED, Pipeline

app = typer.Typer()


@app.command()
def rerun(
    run: Annotated[
        Path, Argument(metavar="RUN", help="The folder of a `verify`, `pad` or `vulnerability` run.")
    ],
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Where its data is now. Default: where it was.")
    ] = None,
    train_data: Annotated[
        Path | None, Option(metavar="DIR", help="The same for the data of --train-on.")
    ] = None,
    pipeline: Pipeline = None,
    detector: Annotated[
        str | None, Option(metavar="P", help="The run's detector, if it is your own.")
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", metavar="DIR", help="Keep the new run here.")] = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Repeat a run from the start. Exits with 0 if the scores agree, and 3 if they differ."""
    if out:
        require_unused(out)
    from candy_bio.experiments import rerunning
    from candy_bio.reports import save_runs

    with prints_to_stderr(), progress_bar() as progress:
        repeated = rerunning.rerun(
            run,
            data=data,
            train_data=train_data,
            pipeline=pipeline,
            detector=detector,
            workers=workers,
            progress=progress,
        )
        if out:
            say(f"Wrote {save_runs([one.now for one in repeated], out)}")
    agree = all(one.agrees for one in repeated)
    figures = ("agrees", "scores", "differing", "largest_difference", "changes")
    runs = [
        {"protocol": one.then.protocol, "pipeline": one.then.pipeline, "simulated": one.now.simulated}
        | {name: getattr(one, name) for name in figures}
        for one in repeated
    ]
    print(
        json.dumps({"agrees": agree, "runs": runs}, indent=2)
        if as_json
        else harmless("\n".join(map(repr, repeated)))
    )
    if not agree:
        raise typer.Exit(REJECTED)
